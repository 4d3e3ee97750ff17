"""Finding the libraries that the loader model asks for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from nativepkg.archive.entry import Entry, same_content
from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.libraries.cuda_filter import CudaFilter
from nativepkg.bundle.libraries.environments import EnvironmentSearch
from nativepkg.bundle.libraries.fetching import Fetcher, WalkResult
from nativepkg.bundle.libraries.locations import (
    Found,
    SearchLocation,
    folder_location,
    search_location,
)
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Edge, Graph, LoadKind, Module, Need
from nativepkg.loader.target import Target
from nativepkg.recipe.catalog import RecipeMatch
from nativepkg.sources.packages import Packages
from nativepkg.util.text import base_name, join, matches


class Vendor(ABC):
    """Knows what may supply a file, and adds the files that the loader model asks for."""

    def __init__(
        self,
        contents: BundleContents,
        binaries: BinaryCache,
        target: Target,
        packages: Packages,
        sdks: Sdks,
        search: Sequence[Path] = (),
        excluded: Sequence[str] = (),
    ) -> None:
        self._contents, self._binaries, self._target = contents, binaries, target
        self._sdks, self._excluded = sdks, excluded
        self.used_exclusions: set[str] = set()
        self._progress, self._cache = packages.downloads.progress, packages.downloads.cache
        self.environments = EnvironmentSearch(contents.origins, target)
        self._searched = [
            location
            for folder in search
            for location in (search_location(folder), *self.environments.at(folder))
        ]
        self._own_folders: dict[Path, SearchLocation] = {}
        self._cuda_filter = CudaFilter(target.variant, binaries, self._progress.say)
        self.fetcher = Fetcher(packages, binaries, target.variant, sdks)

    @abstractmethod
    def supply(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        """Add a library to the contents, if a location has it. This is `walk`'s `on_missing`."""

    def fetch_missing(self, graph: Graph) -> bool:
        """Fetch packages for what the graph misses. False once there is nothing more to try."""
        spare = graph.only_for(self._contents.incidental())
        edges = [
            (process, edge)
            for process, edge in graph.edges()
            if self._wants(edge.need)
            and not (edge.importer in spare and self.is_withheld(edge.need.library))
        ]
        lacking = [
            (process.machine, edge.need.library, match)
            for process, edge in edges
            if (match := self._binaries.catalog.recipe_match(edge.need.library))
            and (self._lacks(edge) or self._hides_pin(edge, match))
        ]
        on_disk = [location for location in self.locations() if not location.package]
        needed = [edge.need.library for _, edge in edges]
        return self.fetcher.fetch_missing(WalkResult(graph, needed, lacking, on_disk))

    def is_withheld(self, name: str) -> bool:
        """Whether a library is downloaded by default, unless only incidental plugins need it."""
        match = self._binaries.catalog.recipe_match(name)
        return bool(
            match and match.provides.fetchable and match.library.choose in ("cuda", "newest")
        )

    def locations(self) -> Iterator[SearchLocation]:
        """Everywhere that a library may come from, the preferred first."""
        yield from self.fetcher.named
        yield from self._searched
        yield from self._program_folders()
        yield from self._run_path_locations()
        for program in self._contents.programs:
            if file := self._contents.file_of(program):
                yield from self.environments.around(file)
        yield from self._sdks.locations
        yield from self._prefixes
        yield from self._compilers
        yield from self.fetcher.chosen

    @cached_property
    def _prefixes(self) -> list[SearchLocation]:
        return [
            location
            for folder in self._sdks.prefixes()
            for location in (
                *self.environments.at(folder),
                folder_location(folder, "a folder of CMAKE_PREFIX_PATH", deep=True),
            )
        ]

    @cached_property
    def _compilers(self) -> list[SearchLocation]:
        folders = self._sdks.compiler_folders()
        return [folder_location(folder, "the compiler that CMake used") for folder in folders]

    def _program_folders(self) -> list[SearchLocation]:
        return [home for home in self._contents.program_locations if home.is_own]

    def _run_path_locations(self) -> Iterable[SearchLocation]:
        return ()

    def overriding(self) -> list[SearchLocation]:
        """The locations whose copy is meant to replace the one that a file was built with."""
        return [*self.fetcher.named, *self._searched]

    def built_with(
        self, file: Path, module: Module, loaders: Sequence[Path]
    ) -> list[SearchLocation]:
        """Where `file` finds libraries on this machine. `loaders` led to it, the nearest first."""
        home = self._location_of(module)
        own = [self._own_folder(file.parent)] if home and home.is_own else []
        return [*own, *self.environments.around(file)]

    def _own_folder(self, folder: Path) -> SearchLocation:
        if folder not in self._own_folders:
            self._own_folders[folder] = self._own_location(folder.resolve())
        return self._own_folders[folder]

    def _own_location(self, folder: Path) -> SearchLocation:
        locations = (item.location for item in self._contents.items.values())
        for location in (*self._program_folders(), *locations):
            if (
                location
                and location.is_own
                and location.root
                and location.root / location.folders[0] == folder
            ):
                return location
        return folder_location(folder, "the program's folder", is_own=True)

    def _loaders(self, module: Module) -> Sequence[Path]:
        return ()

    def _is_excluded(self, name: str) -> bool:
        patterns = [pattern for pattern in self._excluded if matches(name, [pattern])]
        self.used_exclusions.update(patterns)
        return bool(patterns)

    def _wants(self, need: Need) -> bool:
        return not self._is_excluded(need.library) and not (
            need.rule and need.rule.need == "optional"
        )

    def _lacks(self, edge: Edge) -> bool:
        """Whether a further location could answer the edge."""
        return edge.is_missing

    def _hides_pin(self, edge: Edge, match: RecipeMatch) -> bool:
        """Whether a file that the recipe ships answers for a release that is yet to be fetched."""
        home = self._location_of(edge.target) if edge.target else None
        return bool(
            home
            and home.is_own
            and match.library.name in self.fetcher.awaited | self.fetcher.pinned
        )

    def _supply_each(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        """The need is a pattern: the importer picks one of its own files when it runs."""
        if home := self._location_of(importer):
            for name in home.names(need.library):
                self.supply(importer, need._replace(library=name), folder, machine)

    def fix_graph(self, graph: Graph) -> bool:
        """Make the changes that only a whole graph shows the need for. Whether there were any."""
        return False

    def find(self, importer: Module, name: str) -> Found | None:
        """The copy of a library that an import of it would get."""
        need, machine = Need(name, LoadKind.RUNTIME), self._target.machine
        return self._best(self._candidates(importer, need, machine), machine)

    def log_edits(self) -> None:  # noqa: B027
        """Tell the user which files are no longer byte-identical."""

    def plugins(self, pattern: str) -> dict[str, Found]:
        """Files in the subfolders of a location, by the path that they need below the program."""
        layouts = [library.plugins for library in self._binaries.catalog.libraries.values()]
        roots = ["", *(root for layout in layouts for root in layout.roots)]
        folders = [""] if "/" in pattern else [f for layout in layouts for f in layout.folders]
        for location in self.locations():
            files = {
                path: found
                for folder in folders
                for path, found in location.below(join(folder, pattern), roots).items()
                if not self._is_excluded(base_name(path))
            }
            if files:
                return files
        return {}

    def _location_of(self, module: Module) -> SearchLocation | None:
        item = self._contents.items.get(module.path)
        return item.location if item else None

    def _candidates(self, importer: Module, need: Need, machine: str) -> Iterator[Found]:
        """Yield the copies of a library that may ship, the preferred first.

        A compiler's runtime comes from the one location chosen for it, and the driver's files from
        nowhere. A library that a package carries, or that is asked for or pinned, comes only from a
        package. Any other is looked for everywhere, starting where its importer came from.
        """
        match = self._binaries.catalog.recipe_match(need.library)
        home = self._location_of(importer)
        # What a library needs comes from where that library came from, so releases never mix.
        locations = (
            [home] if home and (home.package or (importer.recipe_match and not home.is_own)) else []
        )
        if match and match.library.choose == "toolset" and match.provides.fetchable:
            locations = [self.fetcher.runtimes[machine]] if machine in self.fetcher.runtimes else []
        elif match and match.library.supplied_by == "driver":
            locations = []
        elif match and match.library.name in self.fetcher.carried:
            locations = [self.fetcher.carried[match.library.name].location]
        elif match and match.library.name in self.fetcher.awaited:
            locations = [location for location in locations if location.package]
        elif match and match.library.name in self.fetcher.pinned and match.provides.fetchable:
            locations = [
                location for location in (*locations, *self.locations()) if location.package
            ]
        else:
            locations = [
                *(p for p in locations if p.package),
                *self._packages_of(match),
                *locations,
            ]
            barred = self.fetcher.foreign if match and match.library.choose == "cuda" else ()
            file = self._contents.file_of(importer.path)
            own = self.built_with(file, importer, self._loaders(importer)) if file else []
            ranked = dict.fromkeys([*self.overriding(), *own, *self.locations()])
            locations += [*(p for p in ranked if p not in barred), *filter(None, [home])]
        below = need.rule.folders if need.rule and need.rule.folders else ("",)
        copies = (found for location in locations for found in location.find(need.library, below))
        return filter(self._cuda_filter.accepts, copies)

    def _renamed(self, importer: Module, need: Need, machine: str) -> Found | None:
        """A package's file that the user's build linked to, which the linker knew by another name.

        A wheel may keep `sndfile.dll` as `libsndfile_x64.dll`. Of different files, none is taken.
        """
        home = self._location_of(importer)
        if not (home and home.is_own) or self._binaries.catalog.recipe_match(need.library):
            return None
        copies = [
            found
            for found in self.environments.renamed(self.locations(), need.library)
            if (binary := found.binary(self._binaries)) and binary.machine == machine
        ]
        is_one = copies and all(same_content(copies[0].entry, found.entry) for found in copies)
        return copies[0] if is_one else None

    def _packages_of(self, match: RecipeMatch | None) -> Iterator[SearchLocation]:
        """The fetched releases of a file's library. A recipe that lists no files owns any."""
        for location in (*self.fetcher.named, *self.fetcher.chosen):
            library = location.package.release.library if location.package else None
            if library and (not library.provides or (match and match.library is library)):
                yield location

    def _best(self, candidates: Iterable[Found], machine: str) -> Found | None:
        """Failing one for this machine, any: the check then says what is wrong with it."""
        first = None
        for found in candidates:
            binary = found.binary(self._binaries)
            if binary is None or binary.machine in (machine, "any"):
                return found
            first = first or found
        return first

    def beside_origin(self, module: Module, name: str) -> Entry | None:
        """A file in the package or folder that a module was taken from."""
        home = self._location_of(module)
        return next((found.entry for found in home.find(name)), None) if home else None
