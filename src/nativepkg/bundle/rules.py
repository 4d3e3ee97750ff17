"""The rules that need to know where a bundle's files came from."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, same_content
from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.check.context import CheckContext, Hint, InputRules, Use, on_edges
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Edge, Module, Process
from nativepkg.loader.installation import Installation
from nativepkg.origins.package import Manager
from nativepkg.recipe.codes import Code
from nativepkg.recipe.manifest import Component


class BundleRules(InputRules):
    """Adds to the check what only the collecting of a bundle shows."""

    def __init__(self, contents: BundleContents, vendor: Vendor) -> None:
        self._contents, self._vendor = contents, vendor

    def findings(self, context: CheckContext) -> Iterator[Finding]:
        @cache  # Each importer in each process asks about the same few files.
        def is_shipped_as(own: Path, path: str) -> bool:
            is_itself = own == self._contents.file_of(path)
            return is_itself or same_content(DiskEntry(own), self._contents.original(path))

        binaries = context.installation.binaries
        for process in context.graph.processes:
            yield from _clashes(process, self._contents, self._vendor, binaries, is_shipped_as)
        yield from _skipped_scripts(self._contents, self._vendor)

    def third_party(self, installation: Installation) -> dict[str, Component]:
        items = self._contents.items.values()
        return {item.path: item.attribution.package for item in items if item.attribution}

    def hint(self, library: str) -> Hint:
        return self._vendor.fetcher.hints.get(library, Hint())

    def is_from_conda(self, module: Module) -> bool:
        item = self._contents.items.get(module.path)
        return bool(item and item.owner and (item.owner.purl or "").startswith("pkg:conda/"))

    def beside_origin(self, module: Module, name: str) -> Entry | None:
        return self._vendor.beside_origin(module, name)


def _skipped_scripts(contents: BundleContents, vendor: Vendor) -> Iterator[Finding]:
    """Warn of each shipped conda package whose post-link script nativepkg did not run."""
    installed = [package for package in vendor.fetcher.opened if package.environment]
    names = {item.owner.name for item in contents.items.values() if item.owner} if installed else ()
    for name in sorted(names):
        scripts = (f"bin/.{name}-post-link.sh", f"Scripts/.{name}-post-link.bat")
        for script in {path for path in scripts for p in installed if path in p.file_of}:
            yield Finding(
                code=Code.OPTIONAL_FEATURE,
                severity=Severity.WARNING,
                library=name,
                message=f"the post-link script of {name} was not run, so what it writes is missing",
                notes=(f"conda runs `{script}` when it installs the package",),
                help="if that matters, install the package with conda, and bundle from there",
            )


def _clashes(
    process: Process,
    contents: BundleContents,
    vendor: Vendor,
    binaries: BinaryCache,
    is_shipped_as: Callable[[Path, str], bool],
) -> Iterator[Finding]:
    """Find the importers that would get another's library in place of their own.

    It follows the files that are loaded on this machine: equal ones may differ in what they find.
    A system's copy does not clash with one that the same process finds here too. Only one of them
    is loaded here as well, and the check of symbols tells whether it serves all.
    """
    overriding = vendor.overriding()
    chains: dict[Module, list[Path]] = {}
    found_here: set[Module] = set()

    def is_systems(file: Path) -> bool:
        package = contents.origins.package_of(file)
        return bool(package and package.manager is Manager.DEB)

    def chain_of(module: Module) -> list[Path]:
        return chains.get(module) or list(filter(None, [contents.file_of(module.path)]))

    for edge in process.edges:
        target, chain = edge.target, chain_of(edge.importer)
        if not target or target.host or edge.need.folders is not None:
            continue
        shipped = contents.file_of(target.path)
        if not shipped or target.is_msvc_runtime:
            continue
        own = None
        if chain and contents.items[target.path].location not in overriding:
            own = _own_copy(edge, chain, process.machine, vendor, binaries)
        if target is not process.root:
            chains.setdefault(target, [own.path if own else shipped, *chain])
        if own and is_shipped_as(own.path, target.path):
            found_here.add(target)
        elif own and not (target in found_here and (is_systems(own.path) or is_systems(shipped))):
            yield on_edges([Use(process, edge)], _finding(edge, own.path, shipped))


def _own_copy(
    edge: Edge, chain: list[Path], machine: str, vendor: Vendor, binaries: BinaryCache
) -> DiskEntry | None:
    for location in vendor.built_with(chain[0], edge.importer, chain[1:]):
        for found in location.find(edge.need.library):
            binary, entry = found.binary(binaries), found.entry
            if binary and binary.machine in (machine, "any") and isinstance(entry, DiskEntry):
                return entry
    return None


def _finding(edge: Edge, own: Path, shipped: Path) -> Finding:
    return Finding(
        code=Code.DUPLICATE_RUNTIME,
        severity=Severity.ERROR,
        library=own.name,
        message=f"two different files are named `{own.name}`: `{shipped}` and `{own}`",
        notes=(f"`{edge.importer.name}` has the second here, and would get the first",),
        help="give them different names, or make a bundle for each; if one file serves all "
        "its importers, name its folder with `--search`",
    )
