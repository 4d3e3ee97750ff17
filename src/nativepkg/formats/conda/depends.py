"""What a conda package can leave to other packages, and what it asks of the driver."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nativepkg.archive.conda import CondaRecord
from nativepkg.archive.tree import Tree
from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import FileKind
from nativepkg.bundle.layout import LIB
from nativepkg.bundle.libraries.locations import package_location
from nativepkg.check.report import Requirements
from nativepkg.check.windows.runtimes import toolset_of
from nativepkg.formats.conda.naming import bounds
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Edge, Module
from nativepkg.recipe import gpus
from nativepkg.recipe.library import Library
from nativepkg.recipe.source import Source
from nativepkg.recipe.variant import Variant
from nativepkg.sources.conda import Conda
from nativepkg.sources.downloads import Downloads
from nativepkg.sources.packages import Package, Packages
from nativepkg.sources.query import ReleaseQuery
from nativepkg.sources.releases import newest
from nativepkg.sources.solve import SolvedPackage
from nativepkg.util.platforms import EVERY
from nativepkg.util.text import dotted, matches, numbers


class Supplied(NamedTuple):
    """Files that need not be vendored, with the dependencies that take their place."""

    title: str
    specs: tuple[str, ...]
    paths: frozenset[str]
    channels: tuple[str, ...]
    offline_packages: Callable[[], list[SolvedPackage]]
    """The packages at the lower bound, for a check without the network."""
    is_runtime: bool = False


def supplied_libraries(
    plan: Plan, variant: Variant, taken: Collection[str], downloads: Downloads
) -> Iterator[Supplied]:
    """Find the libraries whose recipes name a conda package that can supply them.

    All of a library's files are left to its conda package, or none: releases never mix. Those
    among the paths in `taken` have a dependency already.
    """
    roots = {item.path for item in plan.items if item.kind in (FileKind.PROGRAM, FileKind.PLUGIN)}
    platform, tree = EVERY[variant.platform], plan.installation.tree
    for library, group in _by_library(plan, platform.machine).items():
        source, paths = library.conda.supplier, {module.path for module in group}
        if source is None or paths & {*roots, *taken}:
            continue
        source = source if platform.is_windows else replace(source, libraries=(LIB,))
        edges = [e for _, e in plan.graph.edges() if e.target in group and e.importer not in group]
        versions = _usable_range(plan, library, group, edges)
        where = "in the cache" if downloads.offline else f"on {source.channel}"
        fault = f"no {source.target} that is new enough is {where}"
        fault = fault if versions else "its release is not known"
        for package in _candidates(library, source, versions, variant, downloads):
            if not (fault := _first_missing(package, edges, plan.installation.binaries)):
                record = CondaRecord(source.target, package.pin.version, "any", variant.platform)
                files = {p: e for p, e in package.tree.entries.items() if not p.startswith("info/")}
                yield Supplied(
                    title=library.name,
                    specs=(f"{source.target} {bounds(package.pin.version, library.conda.pin)}",),
                    paths=frozenset(i.path for i in plan.items if tree.find(i.path) in paths),
                    channels=(source.channel,),
                    offline_packages=[SolvedPackage(record, Tree(files))].copy,
                    is_runtime=library.choose == "toolset",
                )
                break
        else:
            downloads.progress.say(f"vendoring {library.name} in the conda package: {fault}")


def _by_library(plan: Plan, machine: str) -> dict[Library, list[Module]]:
    groups: dict[Library, list[Module]] = {}
    for module in plan.graph.modules:
        if module.library and module.binary and module.binary.machine == machine:
            groups.setdefault(module.library, []).append(module)
    return groups


def _usable_range(
    plan: Plan, library: Library, group: Sequence[Module], edges: Sequence[Edge]
) -> str | None:
    """The range of releases that could stand in; None where the vendored one is not known."""
    if library.choose == "toolset":
        floors = [toolset_of(edge.importer.binary) for edge in edges] + [
            numbers(crash.older_than)
            for crash in library.crashes
            for edge in edges
            if matches(edge.need.library, [crash.file])
            and crash.imports in edge.symbols
            and crash.without not in edge.symbols
        ]
        return f">={dotted(max(floors, default=()) or (0,))}"
    releases = [numbers(pin.version) for pin in plan.pins if pin.name == library.name]
    releases = releases or [module.binary.version.release for module in group if module.binary]
    if not any(map(any, releases)):  # A Linux library tells no version, but its wheel does.
        paths = {module.path for module in group}
        owners = (i.attribution.package for i in plan.items if i.path in paths and i.attribution)
        releases = [numbers(owner.version or "") for owner in owners if not owner.carried_by]
    release = max(releases, default=())
    return bounds(dotted(release), library.conda.pin) if any(release) else None


def _candidates(
    library: Library, source: Source, versions: str | None, variant: Variant, downloads: Downloads
) -> Iterator[Package]:
    """The oldest first. Only the runtime is small enough to try more than one release of."""
    if versions is None:
        return
    files = downloads.shared(Conda, source.channel).listed(
        source.target, variant.platform, versions
    )
    releases = list(dict.fromkeys(file.version for file in reversed(files)))
    for version in releases if library.choose == "toolset" else releases[:1]:
        if release := newest(
            downloads, ReleaseQuery(library, (source,), f"=={version}", variant), source
        ):
            yield from Packages(downloads).open([release])


def _first_missing(package: Package, edges: Sequence[Edge], modules: BinaryCache) -> str:
    """The first file or symbol that is asked for and that the package does not have."""
    location = package_location(package)
    what = f"{package.release.source.target} {package.pin.version}"
    for edge in edges:
        found = next(location.find(edge.need.library), None)
        binary = modules.facts(edge.need.library, found.entry)[0] if found else None
        if binary is None:
            return f"{what} has no `{edge.need.library}`"
        for symbol in edge.symbols:
            if binary.exports.find(symbol) is None:
                return f"`{edge.need.library}` of {what} lacks `{symbol}`"
    return ""


def driver_specs(needs: Requirements, cuda: str | None) -> tuple[list[str], list[str]]:
    """`__cuda` for `depends` and for `constrains`. It is the newest CUDA that a driver runs."""
    if not needs.uses_driver:
        return [], []
    driver = needs.driver or (cuda and gpus.driver_for_cuda(numbers(cuda)))
    floor = gpus.cuda_of_driver(driver) if driver else None
    if not needs.starts_without_driver:
        return [f"__cuda >={floor}" if floor else "__cuda"], []
    return [], [f"__cuda >={floor}"] if floor else []
