"""The members of a wheel while it is being repaired."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nativepkg.archive.documents import read_whole
from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.licences.texts import add_licences
from nativepkg.bundle.output.payload import with_manifest
from nativepkg.bundle.result import BundledFile
from nativepkg.check.licences import shipped_packages, unknown_licences
from nativepkg.check.pipeline import analyze, run_checks
from nativepkg.check.report import Report
from nativepkg.formats.sbom import sbom
from nativepkg.inputs.site import SiteEnvironment
from nativepkg.loader.target import Target
from nativepkg.pyimport.site import LARGEST_SOURCE
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.manifest import Manifest
from nativepkg.recipe.variant import Variant, cuda_releases
from nativepkg.util.files import scratch_folder
from nativepkg.util.text import base_name, folder_of, join, matches
from nativepkg.wheel.closure import Additions
from nativepkg.wheel.hooks import hook_file, patched, stand_in
from nativepkg.wheel.renaming import Renamer
from nativepkg.wheel.request import Repaired, RepairRequest
from nativepkg.wheel.writing import copy_wheel, write_wheel


class RepairedWheel:
    """A wheel's own members, with the vendored libraries added and its packages patched."""

    def __init__(
        self, request: RepairRequest, environment: SiteEnvironment, info: str, additions: Additions
    ) -> None:
        self._request, self._info = request, info
        self._environment, self._additions = environment, additions
        self._site, self._session = environment.site, environment.session
        self._name, self._version = request.name_and_version
        self._items = additions.items
        self._executables: set[str] = set()
        self._entries = dict(environment.entries)
        self._entries |= {self._member(item.path): item.entry for item in self._items}
        self._patch_packages()

    def check(self, target: Target) -> Report:
        """Check the members as they are now."""
        site = self._environment.new_site(self._entries)
        origins = {item.path: item.source for item in self._items}
        owners = {item.path: item.attribution.package for item in self._items if item.attribution}
        context = replace(self._environment.context(site, origins), target=target)
        opened = self._environment.as_input(context, self._additions.hints)
        report = run_checks(analyze(*opened), unknown_licences(owners))
        return replace(report, third_party=shipped_packages(owners))

    def finish(self, file_name: str, target: Target) -> Repaired:
        """Rename the libraries, add their licences, check the result, and write it if it passes."""
        environment, output = self._environment, self._request.output / file_name
        # Recipes know a library by its own name, so these two come before the renaming.
        licences = self._licences()
        alternative = _instead_of_vendoring(self._items, self._site.catalog, environment.variant)
        self._rename_libraries()
        files = self._add_credits(licences)
        report = self.check(target)
        if not report.ok:
            return Repaired(self._name, self._version, report, (), {})
        if is_changed := self._entries != environment.entries:
            write_wheel(output, self._entries, self._info, self._session.cache, self._executables)
        else:
            copy_wheel(self._request.wheel, self._entries, output)
        return Repaired(
            self._name,
            self._version,
            report,
            files,
            {"wheel": [output]},
            patched=tuple(self._additions.hooks),
            alternative=tuple(alternative),
            rewritten=is_changed,
        )

    def _rename_libraries(self) -> None:
        """Add a hash to the name of each vendored library that may be renamed."""
        loads = [join(*load) for hook in self._additions.hooks.values() for load in hook.loads]
        vendored = [item.path for item in self._items]
        loaded = {path for path in vendored if matches(path, loads) or "[" in path}
        scratch = self._session.cleanup.enter_context(scratch_folder())
        renamer = Renamer(self._additions.graph, self._site.catalog, self._session)
        self._replace(*renamer.rename(vendored, loaded, scratch))

    def _replace(self, paths: Mapping[str, str], rewritten: Mapping[str, Entry]) -> None:
        """Take in edited files, and move renamed ones. Both are given by their old paths."""
        self._entries |= {self._member(path): entry for path, entry in rewritten.items()}
        for old, new in paths.items():
            self._entries[self._member(new)] = self._entries.pop(self._member(old))
        self._items = [
            replace(
                item,
                path=paths.get(item.path, item.path),
                entry=rewritten.get(item.path, item.entry),
                needed_by=paths.get(item.needed_by or "", item.needed_by),
            )
            for item in self._items
        ]

    def _licences(self) -> list[Item]:
        """The licence texts of the vendored libraries, at their paths in the wheel."""
        contents = BundleContents()
        for item in self._items:
            contents.put(item)
        where = "to `license-files` in your `pyproject.toml`"
        add_licences(contents, self._site.catalog, self._session.progress, where)
        texts = (item for item in contents.items.values() if item.kind == FileKind.LICENCE)
        return [replace(item, path=f"{self._info}/{item.path}") for item in texts]

    def _add_credits(self, licences: Sequence[Item]) -> tuple[BundledFile, ...]:
        """Add licence texts and a bill of materials. Return the files that the bill lists."""
        if not self._items:
            return ()
        self._entries = {item.path: item.entry for item in licences} | self._entries
        items = [*self._items, *licences]
        paths = {item.path for item in items}
        listed = [
            item if item.needed_by in paths else replace(item, needed_by=None) for item in items
        ]
        settings, pins = self._environment.settings, self._additions.pins
        header = Manifest(self._name, self._version, settings, (), pins)
        _, manifest = with_manifest(listed, header, self._session.cache)
        bill = MemoryEntry(sbom(manifest, self._site.catalog))
        stem = f"{self._info}/sboms/nativepkg"
        earlier = sum(path.startswith(stem) for path in self._entries)
        self._entries[f"{stem}{earlier + 1 if earlier else ''}.cdx.json"] = bill
        return tuple(
            BundledFile(
                file.path, file.size, file.sha256, item.source, file.kind, file.reason, file.package
            )
            for item, file in zip(items, manifest.files, strict=True)
        )

    def _patch_packages(self) -> None:
        site, processes = self._site, self._additions.graph.processes
        roots = {hook_file(site, process.root.path): process.root.path for process in processes}
        for file, hook in self._additions.hooks.items():
            is_new = file not in site.tree.entries
            source = stand_in(roots[file]) if is_new else self._source(file)
            text = patched(source, hook.code(file), self._environment.path / file)
            self._entries[self._member(file)] = MemoryEntry(text)
            if is_new and (stub := site.tree.find(f"{folder_of(file)}.pyi")):
                self._entries[self._member(f"{file}i")] = MemoryEntry(self._source(stub))

    def _source(self, file: str) -> bytes:
        return read_whole(
            self._site.tree.entries[file], self._environment.path / file, LARGEST_SOURCE
        )

    def _member(self, path: str) -> str:
        """The name in the wheel for an installed path. A new file joins its neighbours."""
        members = self._site.members
        if path in members:
            return members[path]
        beside = (members[p] for p in self._site.tree.files_in(folder_of(path)) if p in members)
        return join(folder_of(next(beside, path)), base_name(path))


def _instead_of_vendoring(items: Sequence[Item], catalog: Catalog, variant: Variant) -> list[str]:
    """The requirements that would bring the CUDA libraries among `items`."""
    named = [
        (item, recipe) for item in items if (recipe := catalog.recipe_match(base_name(item.path)))
    ]
    parts = [(item, recipe) for item, recipe in named if recipe.library.choose == "cuda"]
    ranges = (recipe.provides.cuda_releases(base_name(item.path)) for item, recipe in parts)
    releases = (variant.cuda_releases or cuda_releases("")).intersection(*filter(None, ranges))
    found = {}
    for item, (library, provides) in parts:
        package = item.location.package if item.location else None
        exact = package is not None and package.release.library is library
        sources = [s for s in library.sources if s.pypi_project and s.when.cuda_releases & releases]
        if package and package.release.source in sources:
            sources = [package.release.source]
        if len(sources) == 1 and provides.fetchable:
            versions = f"=={package.pin.version}" if package and exact else provides.versions
            found[library.name] = sources[0].target + versions
    return sorted(found.values())
