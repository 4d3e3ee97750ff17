"""Answering the loader model's requests for libraries from the places in reach."""

from collections.abc import Iterable, Iterator, Sequence

from nativepkg.archive.entry import Entry
from nativepkg.binary.facts import Binary
from nativepkg.bundle.places import Found, Place
from nativepkg.bundle.sdk import Sdks
from nativepkg.bundle.shipment import Shipment
from nativepkg.loader.assemblies import parse
from nativepkg.loader.graph import Module, Need
from nativepkg.loader.modules import Modules
from nativepkg.loader.system import System
from nativepkg.text import base_name, folder_of, join, matches

_WINDOWS_VERSIONS = ((6,), (10,))


class Supplier:
    def __init__(
        self,
        shipment: Shipment,
        modules: Modules,
        system: System,
        sdks: Sdks,
        excluded: Sequence[str],
    ) -> None:
        self._shipment, self._modules, self._system, self._sdks = shipment, modules, system, sdks
        self._excluded = excluded
        self.named: list[Place] = []
        """From `--with` and the recipe's requirements."""
        self.local: list[Place] = []
        """`--search`, then the programs' own folders."""
        self.chosen: list[Place] = []
        """Fetched because nothing else had them."""
        self.awaited: set[str] = set()
        """Libraries that were asked for by name, and whose release waits on the closure."""
        self.carried: dict[str, Found] = {}
        """By name, the CUDA libraries inside a named package. No other copy of them is taken."""
        self.foreign: list[Place] = []
        """The places of another CUDA release than theirs."""
        self.runtimes: dict[str, Place] = {}
        """By machine, the one place that the toolset's runtime is taken from."""

    def places(self) -> Iterator[Place]:
        yield from self.named
        yield from self.local
        yield from self._sdks.places
        yield from self.chosen

    def wants(self, need: Need) -> bool:
        return not matches(need.library, self._excluded) and not (
            need.rule and need.rule.need == "optional"
        )

    def __call__(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        if not self.wants(need):
            return
        if need.assembly:
            self._assembly(need.library, folder)
        elif need.rule and need.library == need.rule.one_of:
            home = self._place_of(importer)
            for name in home.names(need.library) if home else ():
                self(importer, need._replace(library=name), folder, machine)
        elif found := self._best(self._candidates(importer, need, machine), machine):
            of_windows = self._system.has(need.library.lower(), machine)
            if not of_windows or self._is_namesake(found, need):
                self._shipment.take(join(folder, base_name(found.path)), found)

    def plugins(self, pattern: str) -> dict[str, Found]:
        """Files in the subfolders of a place, by the path that they need below the program."""
        layouts = [library.plugins for library in self._modules.catalog.libraries.values()]
        roots = ["", *(root for layout in layouts for root in layout.roots)]
        folders = [""] if "/" in pattern else [f for layout in layouts for f in layout.folders]
        for place in self.places():
            files = {
                path: found
                for folder in folders
                for path, found in place.below(join(folder, pattern), roots).items()
                if not matches(base_name(path), self._excluded)
            }
            if files:
                return files
        return {}

    def _place_of(self, module: Module) -> Place | None:
        item = self._shipment.items.get(module.path)
        return item.place if item else None

    def _candidates(self, importer: Module, need: Need, machine: str) -> Iterator[Found]:
        known = self._modules.catalog.known(need.library)
        home = self._place_of(importer)
        # What a library needs comes from where that library came from, so releases never mix.
        places = [home] if home and (home.package or (importer.known and not home.is_own)) else []
        if known and known.library.choose == "toolset" and known.provides.fetchable:
            places = [self.runtimes[machine]] if machine in self.runtimes else []
        elif known and known.library.supplied_by == "driver":
            places = []
        elif known and known.library.name in self.carried:
            places = [self.carried[known.library.name].place]
        elif not (known and known.library.name in self.awaited):
            barred = self.foreign if known and known.library.choose == "cuda" else ()
            places += [*(p for p in self.places() if p not in barred), *filter(None, [home])]
        below = need.rule.folders if need.rule and need.rule.folders else ("",)
        return (found for place in places for found in place.find(need.library, below))

    def binary(self, found: Found) -> Binary | None:
        return self._modules.facts(base_name(found.path), found.entry)[0]

    def _best(self, candidates: Iterable[Found], machine: str) -> Found | None:
        """Failing one for this machine, any: the check then says what is wrong with it."""
        first = None
        for found in candidates:
            binary = self.binary(found)
            if binary is None or binary.machine in (machine, "any"):
                return found
            first = first or found
        return first

    def _is_namesake(self, found: Found, need: Need) -> bool:
        """Whether a file is the user's own library, which happens to have a name of Windows."""
        binary, exports = self.binary(found), self._system.exports(need.library.lower())
        if binary is None or binary.version.file[:1] in _WINDOWS_VERSIONS:
            return False
        return exports is None or any(
            s not in exports and binary.exports.find(s) for s in need.symbols
        )

    def _assembly(self, name: str, folder: str) -> None:
        """A private assembly is a manifest and the files that it lists, in a folder of its name."""
        for place in self.places():
            manifests = (*place.find(f"{name}.manifest"), *place.find(f"{name}.manifest", [name]))
            for found in manifests[:1]:
                for file in (base_name(found.path), *parse(found.entry.read()).files):
                    if path := place.tree.find(join(folder_of(found.path), file)):
                        kind = "" if path.lower().endswith(".dll") else "data"
                        reason = f"part of the assembly {name}"
                        self._shipment.take(
                            join(folder, f"{name}/{file}"), Found(place, path), kind, reason
                        )
                return
            for found in list(place.find(f"{name}.dll"))[:1]:
                self._shipment.take(join(folder, base_name(found.path)), found)
                return

    def beside_origin(self, module: Module, name: str) -> Entry | None:
        home = self._place_of(module)
        return next((found.entry for found in home.find(name)), None) if home else None
