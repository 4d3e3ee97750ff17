"""Fetching what was asked for, and what is still missing where the choice is safe."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.tree import Tree
from nativepkg.bundle.contents import Item
from nativepkg.bundle.libraries.cuda import CudaSet, Releases
from nativepkg.bundle.libraries.cuda_filter import carried_in, refuse_another
from nativepkg.bundle.libraries.locations import (
    Found,
    SearchLocation,
    folder_location,
    package_location,
)
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.check.context import Hint
from nativepkg.check.windows.runtimes import toolset_of
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Graph
from nativepkg.origins.finder import Origins
from nativepkg.recipe.catalog import RecipeMatch
from nativepkg.recipe.library import Library
from nativepkg.recipe.variant import Spec, Variant, describe_cuda
from nativepkg.sources.packages import Package, Packages
from nativepkg.sources.query import Release, ReleaseQuery
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError, UnavailableError
from nativepkg.util.text import dotted, numbers, quoted

_Missing = dict[str, RecipeMatch]
"""By the name that is asked for."""


class WalkResult(NamedTuple):
    """What one walk of the load graph showed."""

    graph: Graph
    needed: Sequence[str]
    """The name of each library that the bundle should hold."""
    lacking: Sequence[tuple[str, str, RecipeMatch]]
    """The machine and name of each of them that was not found, and that a recipe knows."""
    on_disk: Sequence[SearchLocation]
    """The folders that were searched."""


class Fetcher:
    """Chooses releases and opens their packages. `Vendor` searches the locations that result."""

    def __init__(
        self, packages: Packages, binaries: BinaryCache, variant: Variant, sdks: Sdks
    ) -> None:
        self._packages, self._binaries = packages, binaries
        self._catalog, self._variant = binaries.catalog, variant
        self._say = packages.downloads.progress.say
        self._cuda, self._sdks = CudaSet(packages, variant, sdks), sdks
        self._asked: dict[str, ReleaseQuery] = {}
        self._tried: set[str] = set()
        self.opened: list[Package] = []
        self.hints: dict[str, Hint] = {}
        """By lower-case file name, why a library could not be fetched."""
        self.named: list[SearchLocation] = []
        """From `--with` and the recipe's requirements."""
        self._environments: dict[Path, list[SearchLocation]] = {}
        """The library folders of each environment that named packages are installed in."""
        self._with_own_names: set[Path] = set()
        self.chosen: list[SearchLocation] = []
        """Fetched because nothing else had them."""
        self.awaited: set[str] = set()
        """Libraries that were asked for by name, and whose release waits on the closure."""
        locked = filter(None, (self._catalog.libraries.get(pin.name) for pin in packages.pins))
        self.pinned = {library.name for library in locked if library.choose in ("cuda", "newest")}
        """Libraries that the lock file pins, and that are only fetched once they are needed."""
        self.carried: dict[str, Found] = {}
        """By name, the CUDA libraries inside a named package. No other copy of them is taken."""
        self.foreign: list[SearchLocation] = []
        """The locations of another CUDA release than theirs."""
        self.runtimes: dict[str, SearchLocation] = {}
        """By machine, the only location that the toolset's runtime is taken from."""

    def request(self, specs: Iterable[Spec], build: Callable[[Spec], Package]) -> None:
        """Fetch or build the requirements.

        Of two specs for one library, the later wins. Some wait until the closure is known.
        """
        latest = {}
        for spec in specs:
            library, sources = self._catalog.named(spec.name)
            latest[library.name] = spec
            self._asked[library.name] = ReleaseQuery(library, sources, spec.versions, self._variant)
        built = {name for name, spec in latest.items() if spec.built}
        waiting = {
            n
            for n, w in self._asked.items()
            if w.library.choose in ("cuda", "toolset") and w.library.provides and n not in built
        }
        self.awaited = waiting
        self.pinned -= latest.keys()
        # Fetching comes first: it fails sooner than a build does.
        ready = (query for name, query in self._asked.items() if name not in waiting | built)
        self._open(self._packages.releases(list(ready)))
        self._keep_to_carried()
        self._to_locations([build(spec) for spec in latest.values() if spec.built])

    @property
    def is_cuda_named(self) -> bool:
        """Whether the user named a CUDA release, or one of its libraries."""
        named = (query.library.choose for query in self._asked.values())
        return bool(self._variant.cuda or self.carried) or "cuda" in named

    def _keep_to_carried(self) -> None:
        """A package that holds its own CUDA was built with that one, and works with no other."""
        self.carried = carried_in(self.named, self._catalog)
        self.pinned -= self.carried.keys()
        for name in self.carried.keys() & self.awaited:
            found = self.carried[name]
            refuse_another(self._asked.pop(name).spec, found, found.binary(self._binaries))
            self.awaited.discard(name)
        own = next(iter(self.carried.values()), None)
        if own and own.location.package and (variant := own.location.package.release.variant).cuda:
            self._cuda = CudaSet(self._packages, variant, self._sdks)
            if numbers((self._sdks.cuda() or ("",))[0])[:2] not in variant.cuda_releases:
                self.foreign = self._sdks.locations

    def fetch_now(self, spec: Spec) -> SearchLocation:
        """Fetch a requirement without waiting for the closure."""
        library, _ = self._catalog.named(spec.name)
        for package in self.opened:
            if package.environment and package.release.library is library:
                return package_location(package)
        if carried := self.carried.get(library.name):
            return carried.location
        if library.name in self.awaited:
            query = self._asked[library.name]
            if library.choose == "cuda":
                self._cuda.settle({}, [query])
                query = self._cuda.matching(query)
            self._open([self._packages.release(query)])
        return next(p for p in self.named if p.package and p.package.release.library is library)

    def unused(self, items: Collection[Item]) -> list[Spec]:
        """The requirements that none of the items comes from."""
        taken = {package.pin.name for package in self.opened if supplies(package, items)}
        return [query.spec for name, query in self._asked.items() if name not in taken]

    def _open(self, releases: Sequence[Release]) -> list[SearchLocation]:
        return self._to_locations(self._packages.open(releases))

    def _to_locations(self, packages: Iterable[Package]) -> list[SearchLocation]:
        locations = []
        for package in packages:
            name = package.pin.name
            self.opened.append(package)
            self.awaited.discard(name)
            self.pinned.discard(name)
            if package.environment:
                self._search_environment(package.environment, package.release.source.kind)
                continue
            location = package_location(package)
            rank = self.named if name in self._asked else self.chosen
            rank.append(location)
            locations.append(location)
        return locations

    def _search_environment(self, prefix: Path, manager: str) -> None:
        """Its files count as installed ones, so their packages give licences, plugins and data."""
        if prefix not in self._environments:
            environment, os = Origins().environments_at(prefix)[0], self._catalog.os
            self._environments[prefix] = [
                folder_location(prefix / folder, f"a named {manager} package")
                for folder in environment.library_folders(os)
            ]
            self.named += self._environments[prefix]

    def fetch_missing(self, walked: WalkResult) -> bool:
        """Fetch packages for what the closure lacks. False once there is nothing more to try."""
        if self._offer_own_names(walked.graph):
            return True
        self._note_absent(walked)
        libraries, runtimes = self._untried(walked)
        if libraries:
            self._tried.update(libraries)
            releases = [self._release(walked, names) for names in libraries.values()]
            self._open([release for release in releases if release])
            return True
        # The runtime comes last, when every toolset in the closure is known.
        self._tried.update(runtimes)
        for machine, names in runtimes.items():
            if location := self._runtime(walked, machine, names):
                self.runtimes[machine] = location
        return bool(runtimes)

    def _offer_own_names(self, graph: Graph) -> bool:
        """On a miss, let named packages' libraries answer to the names that linkers record.

        A wheel may keep `libsndfile.so.1` as `libsndfile_x86_64.so`. Whether any was added.
        """
        waiting = [prefix for prefix in self._environments if prefix not in self._with_own_names]
        if not waiting or not any(edge.is_missing for _, edge in graph.edges()):
            return False
        self._with_own_names.update(waiting)
        before = len(self.named)
        for locations in map(self._environments.__getitem__, waiting):
            if renamed := _by_own_name(locations, self._binaries):
                locations.append(SearchLocation(Tree(renamed), [""], locations[0].origin))
                self.named.append(locations[-1])
        return len(self.named) > before

    def _untried(self, walked: WalkResult) -> tuple[dict[str, _Missing], dict[str, _Missing]]:
        """What may be fetched unasked: libraries by their name, and runtimes by machine."""
        libraries: dict[str, _Missing] = {}
        runtimes: dict[str, _Missing] = {}
        for machine, name, match in walked.lacking:
            library = match.library
            group, key = (
                (runtimes, machine) if library.choose == "toolset" else (libraries, library.name)
            )
            usable = match.provides.fetchable or library.name in self.awaited
            if usable and library.choose != "ask" and key not in self._tried:
                group.setdefault(key, {})[name] = match
        return libraries, runtimes

    def _note_absent(self, walked: WalkResult) -> None:
        """A library that was fetched and lacks the file is the wrong release."""
        pins = {package.pin.name: package.pin for package in self.opened}
        for _, name, match in walked.lacking:
            if match.provides.fetchable and (pin := pins.get(match.library.name)):
                spec = pin.name + (match.provides.versions or "==VERSION")
                help = f'name a release that has it, as in `--with "{spec}"`, or pass `--search`'
                self.hints[name.lower()] = Hint(f"{pin} has no such file", help)

    def _release(self, walked: WalkResult, names: _Missing) -> Release | None:
        library = _library(names)
        if carried := self.carried.get(library.name):
            owner = carried.location.origin
            note = f"{owner} comes with its own {library.name}, which has no such file"
            self._hint(
                names, NativepkgError(note, "build against the CUDA release of that package")
            )
            return None
        asked = self._asked.get(library.name)
        present = self._present(walked)
        ranges = ",".join(
            dict.fromkeys(filter(None, (k.provides.versions for k in names.values())))
        )
        query = asked or ReleaseQuery(library, library.sources, ranges, self._variant)
        if not asked and library.name in present and next(iter(names.values())).provides.family:
            query = present[library.name]
        is_pinned = library.name in self.pinned
        try:
            if library.choose == "cuda":
                fixed = [w for w in self._asked.values() if w.library.choose == "cuda"]
                self._cuda.settle(self._cuda_names(walked), [*fixed, *present.values()])
                self._refuse_other_cuda(names)
                query = self._cuda.for_release(query)
            if is_pinned and not self._packages.pinned(query):
                self._unpin(library)
                return None
            if library.choose == "cuda":
                query = self._cuda.matching(query)
            release = self._packages.release(query)
        except UnavailableError as error:
            if is_pinned:
                self._unpin(library)
                return None
            if asked:
                raise NativepkgError(f"{asked.spec}: {error.message}", error.help) from None
            self._hint(names, error)
            return None
        if not asked and not self._packages.pinned(query):
            self._say(f"chose {library.name} {release.version} for {quoted(names)}")
        return release

    def _unpin(self, library: Library) -> None:
        """The closure has moved on from the pin, so the library is looked for as if it had none."""
        self.pinned.discard(library.name)
        self._tried.discard(library.name)

    def _hint(self, names: Iterable[str], error: NativepkgError) -> None:
        self.hints |= dict.fromkeys(map(str.lower, names), Hint(error.message, error.help))

    def _present(self, walked: WalkResult) -> dict[str, ReleaseQuery]:
        """The releases of the CUDA components that were found in folders."""
        fetched = {package.pin.name for package in self.opened}
        fetched |= self.pinned | self.awaited
        found = {}
        for module in walked.graph.modules:
            if module.recipe_match and module.binary and (release := module.binary.version.release):
                library = module.recipe_match.library
                if (
                    library.choose == "cuda"
                    and library.name not in fetched
                    and module.recipe_match.provides.fetchable
                ):
                    versions = f"=={dotted(release)}" + (".*" if len(release) < 4 else "")
                    found[library.name] = ReleaseQuery(
                        library, library.sources, versions, self._variant
                    )
        return found

    def _cuda_names(self, walked: WalkResult) -> dict[str, Releases]:
        found = ((name, self._catalog.recipe_match(name)) for name in walked.needed)
        ranges = {name: match.provides.cuda_releases(name) for name, match in found if match}
        return {name: releases for name, releases in ranges.items() if releases}

    def _refuse_other_cuda(self, names: _Missing) -> None:
        for name, match in names.items():
            releases = match.provides.cuda_releases(name)
            if releases and not releases & self._cuda.releases:
                raise UnavailableError(
                    f"`{name}` is from CUDA {describe_cuda(releases)}, "
                    f"and the bundle is for CUDA {describe_cuda(self._cuda.releases)}",
                    "pass the `--cuda` that the program and its libraries were built for",
                )

    def _runtime(self, walked: WalkResult, machine: str, names: _Missing) -> SearchLocation | None:
        """One location with all of the runtime, as new as the newest toolset that uses it."""
        library = _library(names)
        importers = (e.importer for _, e in walked.graph.edges() if e.need.library in names)
        floor = max((toolset_of(importer.binary) for importer in importers), default=())
        platform = platforms.windows_for(machine)
        variant = self._variant._replace(platform=platform.name if platform else machine)
        for location in self.named:
            if location.package and location.package.release.library is library:
                return location
        if asked := self._asked.get(library.name):
            return self._open([self._packages.release(asked._replace(variant=variant))])[0]
        new_enough = f">={dotted(floor)}" if floor else ""
        query = ReleaseQuery(library, library.sources, new_enough, variant)
        if pinned := self._pinned_runtime(query, machine, names):
            return pinned
        older = None
        for location, release in _local_runtimes(walked.on_disk, self._binaries, machine, names):
            if not release or release[:2] >= floor:
                return location
            older = older or location
            self._say(
                f"skipped the runtime {dotted(release[:3])} in {location.origin}: "
                f"toolset {dotted(floor)} needs a newer one"
            )
        ranges = [new_enough]
        if floor and not older:
            ranges.append("")  # Any is better than none: the check then says that it is too old.
        for versions in ranges:
            query = ReleaseQuery(library, library.sources, versions, variant)
            try:
                chosen = self._packages.release(query)
            except UnavailableError as error:
                self._hint(names, error)
                continue
            if not self._packages.pinned(query):
                why = f"toolset {dotted(floor)}" if floor else quoted(names)
                self._say(f"chose {library.name} {chosen.version} for {why}")
            return self._open([chosen])[0]
        return older

    def _pinned_runtime(
        self, query: ReleaseQuery, machine: str, names: _Missing
    ) -> SearchLocation | None:
        """A pin does not say which machine it is for: its files do."""
        for release in self._packages.every_pinned(query):
            (package,) = self._packages.open([release])
            copies = (found for name in names for found in package_location(package).find(name))
            if any(
                b and b.machine == machine for b in (copy.binary(self._binaries) for copy in copies)
            ):
                return self._to_locations([package])[0]
        return None


def supplies(package: Package, items: Iterable[Item]) -> bool:
    """Whether any of the items comes from a package, or from a dependency that it brought."""
    if not package.environment:
        return any(item.location and item.location.package is package for item in items)
    own = {package.environment / path for path in package.file_of}
    entries = (item.original or item.entry for item in items)
    return any(isinstance(entry, DiskEntry) and entry.path in own for entry in entries)


def _library(names: _Missing) -> Library:
    return next(iter(names.values())).library


def _by_own_name(locations: Sequence[SearchLocation], binaries: BinaryCache) -> dict[str, Entry]:
    """The libraries whose soname or DLL name is that of no file, by that name."""
    files = {
        name: next(location.find(name))
        for location in reversed(locations)
        for name in location.names("*")
        if binaries.os.has_binary_name(name)
    }
    taken, renamed = set(map(binaries.os.key, files)), dict[str, Entry]()
    for _, found in sorted(files.items()):
        binary = found.binary(binaries)
        name = binary.own_name if binary else None
        if name and "/" not in name and binaries.os.key(name) not in taken:
            renamed.setdefault(name, found.entry)
    return renamed


def _local_runtimes(
    folders: Iterable[SearchLocation], binaries: BinaryCache, machine: str, names: Collection[str]
) -> Iterator[tuple[SearchLocation, tuple[int, ...]]]:
    """Each folder that has these files and what they import, with their oldest version, if any.

    Copies inside other libraries' packages do not count: they come without the runtime's licence.
    """
    for location in folders:
        waiting, releases = [name.lower() for name in names], {}
        while waiting:
            name = waiting.pop()
            copies = (found.binary(binaries) for found in location.find(name))
            binary = next((copy for copy in copies if copy and copy.machine == machine), None)
            if binary is None:
                break
            releases[name] = binary.version.file
            for item in (item for item in binary.imports if not item.delayed):
                match = binaries.catalog.recipe_match(item.library)
                is_new = item.library.lower() not in releases
                if is_new and match and match.library.choose == "toolset":
                    waiting.append(item.library.lower())
        else:
            yield location, min(filter(None, releases.values()), default=())
