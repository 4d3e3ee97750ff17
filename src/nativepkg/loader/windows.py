"""The Windows loader, as a model: one process from its root to its last run-time load."""

from collections import ChainMap, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import BINARY_SUFFIXES
from nativepkg.binary.facts import Binary
from nativepkg.binary.pe import read_binary
from nativepkg.loader import assemblies
from nativepkg.loader.graph import Edge, Module, Need, Process
from nativepkg.loader.modules import file_name
from nativepkg.loader.operating import OperatingSystem
from nativepkg.loader.settings_file import moved_folders
from nativepkg.loader.system import System, system
from nativepkg.loader.world import Root, World
from nativepkg.recipe.knowledge import Loads
from nativepkg.text import base_name, folder_of, join, matches

# The flags of LoadLibraryEx, and of a module's DependentLoadFlags.
ALTERED = 0x8
OWN_FOLDER = 0x100
_PROGRAM_FOLDER = 0x200
ADDED_FOLDERS = 0x400
_SYSTEM32 = 0x800
DEFAULTS = 0x1000
SEARCH_FLAGS = OWN_FOLDER | _PROGRAM_FOLDER | ADDED_FOLDERS | _SYSTEM32 | DEFAULTS
"""Those that replace the search path."""


def search_flags(edge: Edge) -> int:
    """The importer's DependentLoadFlags, which only govern its plain imports."""
    binary = edge.importer.binary
    return binary.pe.load_flags & SEARCH_FLAGS if binary and edge.need.kind == "import" else 0


@dataclass(frozen=True)
class Scope:
    """One call into the loader: a library and the imports that it brings in."""

    loaded: "ChainMap[str, Module]"
    """By name. A later load can count on the loads that led to it, and on no others."""
    folders: tuple[str, ...]
    redirected: Mapping[str, str]
    at_start: bool
    optional: bool


class Walk:
    def __init__(self, world: World, root: Root) -> None:
        self.world, self.root, self.system = world, root, windows_of(world)
        first = world.module(root.path)
        machine = first.binary.machine if first.binary else "any"
        self.process = Process(first, root.role, world.machine if machine == "any" else machine)
        self._program_folder = root.later[0] if root.later else first.folder
        self._now: deque[tuple[Module, Binary, Scope]] = deque()
        self._later: deque[tuple[Module, Need, Scope]] = deque()
        self._last: deque[tuple[Module, Need, Scope]] = deque()
        """Delay and run-time loads wait in `_later`, or here if they are optional."""
        self._forwards: dict[tuple[Module, str], Edge] = {}
        self._recorded: dict[str, list[Need]] = {}
        for importer, need in root.loads:
            self._recorded.setdefault(importer or root.path, []).append(need)

    def run(self) -> Process:
        scope = Scope(ChainMap(), self.root.first, {}, at_start=True, optional=False)
        self._admit(self.process.root, None, scope)
        self._finish_load()
        while queue := self._later or self._last:
            importer, need, outer = queue.popleft()
            for one in self.world.alternatives(importer, need, self.process.machine):
                scope = Scope(
                    outer.loaded.new_child(),
                    (importer.folder,) if need.rule and need.rule.beside else self.root.later,
                    outer.redirected,
                    at_start=False,
                    optional=outer.optional or need.is_optional,
                )
                self._bind(self._edge(importer, one, scope), scope)
                self._finish_load()
        self._credit_host()
        return self.process

    def _admit(self, module: Module, edge: Edge | None, scope: Scope) -> None:
        if edge is None or not edge.unsearched:
            scope.loaded.maps[0].setdefault(module.name.lower(), module)
        if edge and module.binary and not self._fits(module.binary):
            self.process.foreign.append(edge)
        if module not in self.process.via:
            self.process.via[module] = edge
            if module.binary and self._is_walked(module) and self._fits(module.binary):
                self._now.append((module, module.binary, scope))

    def _is_walked(self, module: Module) -> bool:
        return not module.host

    def _fits(self, binary: Binary) -> bool:
        if binary.machine in (self.process.machine, "any"):
            return True
        return binary.pe.hybrid and binary.machine == "arm64" == self.world.machine

    def _finish_load(self) -> None:
        while self._now:
            module, binary, scope = self._now.popleft()
            scope = self._activate(module, binary, scope)
            needs = list(self.world.modules.needs(module, binary, self._program_folder))
            own = {need.library.lower() for need in needs}
            recorded = self._recorded.get(module.path, ())
            for need in [*needs, *(n for n in recorded if n.library.lower() not in own)]:
                if need.kind == "import":
                    self._bind(self._edge(module, need, scope), scope)
                else:
                    optional = scope.optional or need.is_optional
                    (self._last if optional else self._later).append((module, need, scope))

    def _activate(self, module: Module, binary: Binary, scope: Scope) -> Scope:
        """Apply a module's side-by-side manifest to its imports."""
        declared = assemblies.declared_by(module, binary, self.world.tree)
        redirected = assemblies.redirections(declared, module.folder)
        for wanted in declared.dependencies:
            name = wanted.name
            self.process.assemblies.add(name.lower())
            if self.system.has_assembly(name):
                continue
            need = Need(name, "import", assembly=True)
            files = assemblies.private_assembly(wanted, module.folder, self.world.tree)
            if files is None and self.world.supply:
                self.world.supply(module, need, module.folder, self.process.machine)
                files = assemblies.private_assembly(wanted, module.folder, self.world.tree)
            if files is None:
                self.process.edges.append(Edge(module, need, scope.at_start, scope.optional))
            redirected |= files or {}
        return (
            replace(scope, redirected={**scope.redirected, **redirected}) if redirected else scope
        )

    def _edge(self, importer: Module, need: Need, scope: Scope) -> Edge:
        edge = Edge(importer, need, scope.at_start, scope.optional)
        edge.symbols = dict.fromkeys(need.symbols)
        self.process.edges.append(edge)
        self._resolve(edge, scope)
        if edge.target:
            self._admit(edge.target, edge, scope)
        return edge

    def _resolve(self, edge: Edge, scope: Scope) -> None:
        world, need, name = self.world, edge.need, edge.need.library.lower()
        known = world.modules.catalog.known(name)
        supplier = known.library.supplied_by if known else None
        folders, system32 = self._search_path(edge, scope)
        if need.folders is not None:
            edge.target = self._search(edge, self._after_settings(need.rule, need.folders))
        elif self.system.is_api_set(name):
            edge.provider = "system"
        elif name in scope.redirected:
            edge.target = self._search(edge, [folder_of(scope.redirected[name])])
            return
        elif name in scope.loaded:
            edge.target = scope.loaded[name]
        elif self.system.is_fixed(name):
            edge.provider = "system"
        elif supplier == "driver":
            edge.provider = "driver"
            edge.shadow = world.tree.find(join(self.process.root.folder, name))
        elif name in world.hosted and self.root.role != "program":
            edge.target = self.world.hosted_module(name)
        elif known and known.provides.assembly:
            pass  # A loose copy of such a library refuses to start.
        else:
            edge.provider = self._outside(name, system32)
            edge.target = self._search(edge, folders) or self._on_path(edge)
            if edge.target or (world.path and edge.provider == "python"):
                edge.provider = None
        if edge.is_missing and name in world.hosted:
            edge.target = self.world.hosted_module(name)
        if edge.is_missing and need.folders is None:
            self._out_of_reach(edge, searches_bundle=bool(folders))

    def _out_of_reach(self, edge: Edge, *, searches_bundle: bool) -> None:
        """Follow a copy that the loader does not find, for the faults that lie behind it."""
        if searches_bundle:
            edge.target = self._search(edge, [edge.importer.folder], supply=False)
        else:
            edge.target = self._search(edge, [edge.importer.folder, self.process.root.folder])
        edge.unsearched = edge.target is not None

    def _on_path(self, edge: Edge) -> Module | None:
        """PATH comes after System32, and DependentLoadFlags leave it out."""
        world, flags = self.world, search_flags(edge)
        if not world.path or edge.provider in ("system", "vcredist"):
            return None
        if self.root.role == "extension":
            added = not flags or flags & (ADDED_FOLDERS | DEFAULTS)
            return self._search(edge, world.python_path) if added else None
        return None if flags else self._search(edge, world.path)

    def _outside(self, name: str, system32: bool) -> str | None:
        """Who has a library if the bundle does not."""
        world, catalog = self.world, self.world.modules.catalog
        known = catalog.known(name)
        if system32 and self.system.has(name, self.process.machine):
            return "system"
        own_python = self.root.role == "extension" and bool(self.root.later)
        if known and known.library.supplied_by == "python" and self.root.role != "program":
            return None if own_python else "python"
        pythons = catalog.pythons() if self.root.role == "extension" else []
        if any(matches(name, python.brings) for python in pythons):
            return "python"
        redistributed = known and known.is_in_vcredist
        return "vcredist" if world.vcredist and system32 and redistributed else None

    def _search_path(self, edge: Edge, scope: Scope) -> tuple[tuple[str, ...], bool]:
        """The bundle's folders that are searched, and whether System32 is."""
        flags = search_flags(edge)
        if edge.need.kind in ("delay", "runtime"):
            return self.root.later, True
        if not flags:
            return scope.folders, True
        folders: tuple[str, ...] = (edge.importer.folder,) if flags & OWN_FOLDER else ()
        if flags & (_PROGRAM_FOLDER | DEFAULTS):
            folders += self.root.later
        return folders, bool(flags & (_SYSTEM32 | DEFAULTS))

    def _after_settings(self, rule: Loads | None, usual: tuple[str, ...]) -> tuple[str, ...]:
        """The folders of a load by full path. A settings file may leave none in the bundle."""
        moved = moved_folders(self.world.tree, rule, self._program_folder) if rule else None
        return usual if moved is None else moved

    def _search(self, edge: Edge, folders: Iterable[str], *, supply: bool = True) -> Module | None:
        world, folders = self.world, list(folders)
        paths = [join(folder, edge.need.library.replace("\\", "/")) for folder in folders]
        path = next(filter(None, map(world.tree.find, paths)), None)
        elsewhere = (
            edge.provider not in (None, "system") or edge.need.library.lower() in world.hosted
        )
        if path is None and folders and supply and world.supply and not elsewhere:
            world.supply(edge.importer, edge.need, folders[0], self.process.machine)
            path = world.tree.find(paths[0])
        return world.module(path) if path else None

    def _credit_host(self) -> None:
        """What the host's own libraries import, the host has loaded already."""
        waiting = [module for module in self.process.via if module.host]
        names: set[str] = set()
        while waiting:
            binary = waiting.pop().binary
            for item in binary.imports if binary else ():
                name = file_name(item.library).lower()
                if not item.delayed and name not in names:
                    names.add(name)
                    waiting += [self.world.hosted_module(name)] if name in self.world.hosted else []
        for edge in self.process.edges:
            if edge.target is None and edge.is_missing and edge.need.library.lower() in names:
                edge.provider = "host"

    def _bind(self, edge: Edge, scope: Scope) -> None:
        target, need = edge.target, edge.need
        if not (target and target.binary and self._fits(target.binary)):
            return
        key = (edge.importer, need.library, need.kind, target)
        if key not in self.world.irregular:
            found = map(target.binary.exports.find, need.symbols, need.hints)
            self.world.irregular[key] = [
                symbol
                for symbol, export in zip(need.symbols, found, strict=True)
                if export is None or export.forward
            ]
        for symbol in self.world.irregular[key]:
            self._follow(edge, symbol, scope)

    def _follow(self, start: Edge, wanted: str, scope: Scope) -> None:
        """Follow a symbol through forwarders to the library that holds it, or lacks it."""
        edge, symbol = start, wanted
        seen: set[tuple[Module, str]] = set()
        while (module := edge.target) and module.binary and self._fits(module.binary):
            export = module.binary.exports.find(symbol)
            if export is None:
                edge.absent[symbol] = None
            if export is None or export.forward is None or module.host:
                return
            if (module, symbol) in seen:
                start.absent[wanted], start.circular = None, True
                return
            seen.add((module, symbol))
            library, symbol = export.forward
            key = (module, library.lower())
            if key not in self._forwards:
                need = Need(file_name(library), "forward")
                self._forwards[key] = self._edge(module, need, scope)
            edge = self._forwards[key]
            edge.symbols[symbol] = None


class Windows(OperatingSystem):
    name = "windows"
    title = owner = "Windows"
    variable = "PATH"
    is_exact = False

    def read(self, stream: BinaryIO, *, mentions: bool = False) -> Binary:
        return read_binary(stream, mentions=mentions)

    def key(self, library: str) -> str:
        return file_name(library).lower()

    def has_binary_name(self, path: str) -> bool:
        return path.lower().endswith(BINARY_SUFFIXES)

    def is_binary(self, path: str, entry: Entry) -> bool:
        return self.has_binary_name(path) and not base_name(path).startswith("._")

    def role_by_name(self, path: str) -> str | None:
        role = {".exe": "program", ".pyd": "extension"}.get(path[-4:].lower())
        return role or ("library" if self.has_binary_name(path) else None)

    def role_of(self, world: World, path: str) -> str:
        if role := self.role_by_name(path):
            return role
        binary = world.module(path).binary
        return "program" if binary and binary.is_program else "library"

    def system(self, name: str) -> System:
        return system(name)

    def walk(self, world: World, root: Root, earlier: Sequence[Process] = ()) -> Process:
        return Walk(world, root).run()


OS = Windows()


def windows_of(world: World) -> System:
    """The target system, for code that only serves Windows."""
    return system(world.system.name)
