"""The Windows loader, as a model: one process from its root to its last run-time load."""

from collections import ChainMap, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Edge, LoadKind, Module, Need, Process, Provider, Resolution, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.operating import file_name
from nativepkg.loader.process import IF_ADDED, OnMissing, ProcessWalk, Root, is_picked
from nativepkg.loader.target import Target
from nativepkg.loader.windows import assemblies
from nativepkg.loader.windows.settings_file import moved_folders
from nativepkg.loader.windows.system import WindowsSystem
from nativepkg.recipe.knowledge import Loads
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, folder_of, join, matches

# The flags of LoadLibraryEx, and of a module's DependentLoadFlags.
ALTERED = 0x8
OWN_FOLDER = 0x100
_PROGRAM_FOLDER = 0x200
ADDED_FOLDERS = 0x400
_SYSTEM32 = 0x800
DEFAULTS = 0x1000
SEARCH_FLAGS = OWN_FOLDER | _PROGRAM_FOLDER | ADDED_FOLDERS | _SYSTEM32 | DEFAULTS
"""Those that replace the search path."""
_ADDS_FOLDER = ("SetDllDirectoryA", "SetDllDirectoryW", "AddDllDirectory")


def search_flags(edge: Edge) -> int:
    """The importer's DependentLoadFlags, which only govern its plain imports."""
    binary = edge.importer.binary
    return (
        binary.pe.load_flags & SEARCH_FLAGS if binary and edge.need.kind == LoadKind.IMPORT else 0
    )


@frozen()
class LoadScope:
    """One call into the loader: a library and the imports that it brings in."""

    loaded: "ChainMap[str, Module]"
    """By name. A later load can count on the loads that led to it, and on no others."""
    folders: tuple[str, ...]
    redirected: Mapping[str, str]
    at_start: bool
    optional: bool


class WindowsWalk(ProcessWalk):
    """Searches for DLLs in the order that Windows does."""

    def __init__(
        self, installation: Installation, target: Target, root: Root, on_missing: OnMissing | None
    ) -> None:
        super().__init__(installation, target, root, on_missing)
        self.system = windows_of(target)
        first = installation.module(root.path)
        machine = first.binary.machine if first.binary else "any"
        self.process = Process(first, root.role, target.machine if machine == "any" else machine)
        self.process.app, self.process.preloaded = root.app, root.loaded
        self._program_folder = root.runtime_folders[0] if root.runtime_folders else first.folder
        self._imports: deque[tuple[Module, Binary, LoadScope]] = deque()
        self._deferred: deque[tuple[Module, Need, LoadScope]] = deque()
        self._optional: deque[tuple[Module, Need, LoadScope]] = deque()
        """Delay and run-time loads wait in `_deferred`, or here if they are optional."""
        self._forwards: dict[tuple[Module, str], Edge] = {}

    def run(self) -> Process:
        loaded = ChainMap({}, {module.name.lower(): module for module in self.root.loaded})
        scope = LoadScope(loaded, self.root.startup_folders, {}, at_start=True, optional=False)
        self._admit(self.process.root, None, scope)
        self._finish_load()
        while queue := self._deferred or self._optional:
            importer, need, outer = queue.popleft()
            for choice in self._alternatives(importer, need):
                scope = LoadScope(
                    outer.loaded.new_child(),
                    (importer.folder,)
                    if need.rule and need.rule.beside
                    else self.root.runtime_folders,
                    outer.redirected,
                    at_start=False,
                    optional=outer.optional or need.is_optional,
                )
                self._bind(self._edge(importer, choice, scope), scope)
                self._finish_load()
        self._credit_host()
        self._forget_absent()
        return self.process

    def _admit(self, module: Module, edge: Edge | None, scope: LoadScope) -> None:
        if edge is None or not edge.unsearched:
            scope.loaded.maps[0].setdefault(module.name.lower(), module)
        if edge and module.binary and not self._fits(module.binary):
            self.process.foreign.append(edge)
        if module not in self.process.via:
            self.process.via[module] = edge
            if module.binary and self._is_walked(module) and self._fits(module.binary):
                self._imports.append((module, module.binary, scope))

    def _is_walked(self, module: Module) -> bool:
        return not module.host

    def _fits(self, binary: Binary) -> bool:
        if binary.machine in (self.process.machine, "any"):
            return True
        return binary.pe.hybrid and binary.machine == "arm64" == self.target.machine

    def _finish_load(self) -> None:
        while self._imports:
            module, binary, scope = self._imports.popleft()
            scope = self._activate(module, binary, scope)
            needs = list(self.installation.binaries.needs(module, binary, self._program_folder))
            needs = list(map(self.root.app.relaxed, needs)) if self.root.app else needs
            own = {need.library.lower() for need in needs}
            recorded = [
                n for n in self._recorded.get(module.path, ()) if not is_picked(n.library, needs)
            ]
            for need in [*needs, *(n for n in recorded if n.library.lower() not in own)]:
                if need.kind == LoadKind.IMPORT:
                    self._bind(self._edge(module, need, scope), scope)
                else:
                    optional = scope.optional or need.is_optional
                    (self._optional if optional else self._deferred).append((module, need, scope))

    def _activate(self, module: Module, binary: Binary, scope: LoadScope) -> LoadScope:
        """Apply a module's side-by-side manifest to its imports."""
        declared = assemblies.declared_by(module, binary, self.installation.tree)
        redirected = assemblies.redirections(declared, module.folder)
        for identity in declared.dependencies:
            name = identity.name
            self.process.assemblies.add(name.lower())
            if self.system.has_assembly(name):
                continue
            need = Need(name, LoadKind.IMPORT, assembly=True)
            files = assemblies.private_assembly(identity, module.folder, self.installation.tree)
            if files is None:
                self._ask(module, need, module.folder)
                files = assemblies.private_assembly(identity, module.folder, self.installation.tree)
            if files is None:
                self.process.edges.append(Edge(module, need, scope.at_start, scope.optional))
            redirected |= files or {}
        return (
            replace(scope, redirected={**scope.redirected, **redirected}) if redirected else scope
        )

    def _edge(self, importer: Module, need: Need, scope: LoadScope) -> Edge:
        edge = Edge(importer, need, scope.at_start, scope.optional)
        edge.symbols = dict.fromkeys(need.symbols)
        self.process.edges.append(edge)
        if (found := self._before_search(edge, scope)) is None:
            self._resolve(edge, scope)
            found = self._after_search(edge, scope)
        if found:
            edge.resolve(found)
        if edge.target:
            self._admit(edge.target, edge, scope)
        return edge

    def _before_search(self, edge: Edge, scope: LoadScope) -> Resolution | None:
        """A subclass's answer that spares the search, such as a library that Python has loaded."""
        return None

    def _after_search(self, edge: Edge, scope: LoadScope) -> Resolution | None:
        """A subclass's answer that replaces the result of the search."""
        return None

    def _resolve(self, edge: Edge, scope: LoadScope) -> None:
        installation, need, name = self.installation, edge.need, edge.need.library.lower()
        match = installation.catalog.recipe_match(name)
        supplier = match.library.supplied_by if match else None
        folders, system32 = self._search_path(edge, scope)
        if need.member:
            edge.target = need.member
        elif need.folders is not None:
            folders = self._after_settings(need.rule, need.folders)
            edge.target = self._in_application(edge, folders) or self._search(edge, folders)
        elif self.system.is_api_set(name):
            edge.provider = Provider.SYSTEM
        elif name in scope.redirected:
            edge.target = self._search(edge, [folder_of(scope.redirected[name])])
            return
        elif name in scope.loaded:
            edge.target = scope.loaded[name]
        elif self.system.is_fixed(name):
            edge.provider = Provider.SYSTEM
        elif supplier == "driver":
            edge.provider = Provider.DRIVER
            edge.shadow = installation.tree.find(join(self.process.root.folder, name))
        elif name in installation.hosted and self.root.role != Role.PROGRAM:
            edge.target = self.installation.hosted_module(name)
        elif self.root.app and self.root.app.supplies(need):
            edge.provider = Provider.HOST
        elif match and match.provides.assembly:
            pass  # A loose copy of such a library refuses to start.
        else:
            edge.provider = self._outside(name, system32)
            edge.target = (
                self._in_application(edge, folders)
                or self._in_added_folder(edge, folders, scope)
                or self._search(edge, folders)
                or self._on_path(edge)
            )
            if edge.target or (installation.path and edge.provider == Provider.PYTHON):
                edge.provider = None
        if edge.is_missing and name in installation.hosted:
            edge.target = self.installation.hosted_module(name)
        if edge.is_missing and need.folders is None:
            self._out_of_reach(edge, searches_bundle=bool(folders))
        if edge.is_missing and edge.target is None and not scope.at_start:
            edge.target = self._opened_by_program(edge)

    def _opened_by_program(self, edge: Edge, using: Sequence[str] = ()) -> Module | None:
        """A plugin may import one from another folder that the program names, and so loads.

        With `using`, the module that names it must also import one of these functions.
        """
        name = edge.need.library.lower()
        plugins = (need for _, need in self.root.loads if need.library.lower() == name)
        folders = [folder for need in plugins for folder in need.folders or ()]
        if edge.need.kind != LoadKind.IMPORT or not folders:
            return None
        hosts = (m.binary for m, via in self.process.via.items() if via is None or via.at_start)
        for host in filter(None, hosts):
            is_named = matches(name, [text for text in host.mentions if text[0].isalnum()])
            if is_named and (not using or any(map(host.imports_symbol, using))):
                found = self._search(edge, folders, supply=False)
                edge.doubt = IF_ADDED if found else None
                return found
        return None

    def _in_added_folder(
        self, edge: Edge, folders: Iterable[str], scope: LoadScope
    ) -> Module | None:
        """Ask for no second copy of a library whose folder the program adds to the search path.

        A copy beside the program would be found first, and would not find its own data.
        """
        if scope.at_start or edge.provider:
            return None
        found = self._search(edge, folders, supply=False)
        return found or self._opened_by_program(edge, _ADDS_FOLDER)

    def _in_application(self, edge: Edge, folders: Iterable[str]) -> Module | None:
        """Find a library that a host's application holds, before any is added to it."""
        app, need = self.root.app, edge.need
        if app is None or (edge.importer.path == app.program and need.kind == LoadKind.IMPORT):
            return None
        found = self._search(edge, folders, supply=False)
        if found or edge.provider == Provider.SYSTEM:
            return found
        if need.folders is None and not search_flags(edge):
            found = self._search(edge, app.host.path, supply=False)
        if not found and app.host.adds_folders and self.root.role != Role.PROGRAM:
            name, paths = need.library.lower(), filter(app.holds, self.installation.candidates)
            copies = [folder_of(path) for path in paths if base_name(path).lower() == name]
            copies.sort(key=lambda folder: folder != edge.importer.folder)
            found = self._search(edge, copies, supply=False)
            edge.doubt = IF_ADDED if found else None
        return found

    def _out_of_reach(self, edge: Edge, *, searches_bundle: bool) -> None:
        """Follow a copy that the loader does not find, for the faults that lie behind it."""
        if searches_bundle:
            edge.target = self._search(edge, [edge.importer.folder], supply=False)
        else:
            edge.target = self._search(edge, [edge.importer.folder, self.process.root.folder])
        edge.unsearched = edge.target is not None

    def _on_path(self, edge: Edge) -> Module | None:
        """PATH comes after System32, and DependentLoadFlags leave it out."""
        installation, flags = self.installation, search_flags(edge)
        if not installation.path or edge.provider in (Provider.SYSTEM, Provider.VCREDIST):
            return None
        if self.root.role == Role.EXTENSION:
            added = not flags or flags & (ADDED_FOLDERS | DEFAULTS)
            return self._search(edge, installation.python_path) if added else None
        return None if flags else self._search(edge, installation.path)

    def _outside(self, name: str, system32: bool) -> Provider | None:
        """Who has a library if the bundle does not."""
        catalog = self.installation.catalog
        match = catalog.recipe_match(name)
        if system32 and self.system.has(name, self.process.machine):
            return Provider.SYSTEM
        own_python = self.root.role == Role.EXTENSION and bool(self.root.runtime_folders)
        if match and match.library.supplied_by == "python" and self.root.role != Role.PROGRAM:
            return None if own_python else Provider.PYTHON
        pythons = catalog.pythons() if self.root.role == Role.EXTENSION else []
        if any(matches(name, python.brings) for python in pythons):
            return Provider.PYTHON
        redistributed = match and match.is_in_vcredist
        return (
            Provider.VCREDIST if self.target.has_vcredist and system32 and redistributed else None
        )

    def _search_path(self, edge: Edge, scope: LoadScope) -> tuple[tuple[str, ...], bool]:
        """The bundle's folders that are searched, and whether System32 is."""
        flags = search_flags(edge)
        if edge.need.kind in (LoadKind.DELAY, LoadKind.RUNTIME):
            return self.root.runtime_folders, True
        if not flags:
            return scope.folders, True
        folders: tuple[str, ...] = (edge.importer.folder,) if flags & OWN_FOLDER else ()
        if flags & (_PROGRAM_FOLDER | DEFAULTS):
            folders += self.root.runtime_folders
        return folders, bool(flags & (_SYSTEM32 | DEFAULTS))

    def _after_settings(self, rule: Loads | None, usual: tuple[str, ...]) -> tuple[str, ...]:
        """The folders of a load by full path. A settings file may leave none in the bundle."""
        moved = moved_folders(self.installation.tree, rule, self._program_folder) if rule else None
        return usual if moved is None else moved

    def _search(self, edge: Edge, folders: Iterable[str], *, supply: bool = True) -> Module | None:
        installation, folders = self.installation, list(folders)
        paths = [join(folder, edge.need.library.replace("\\", "/")) for folder in folders]
        path = next(filter(None, map(installation.tree.find, paths)), None)
        elsewhere = (
            edge.provider not in (None, Provider.SYSTEM)
            or edge.need.library.lower() in installation.hosted
        )
        if path is None and folders and supply and not elsewhere:
            # An application that loads libraries itself only finds them in the host's own folder.
            app = self.root.app
            shared = app.host.added if app and app.host.adds_folders else ()
            at = next((at for at, folder in enumerate(folders) if folder in shared), 0)
            self._ask(edge.importer, edge.need, folders[at])
            path = installation.tree.find(paths[at])
        return installation.module(path) if path else None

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
                    waiting += (
                        [self.installation.hosted_module(name)]
                        if name in self.installation.hosted
                        else []
                    )
        for edge in self.process.edges:
            if edge.target is None and edge.is_missing and edge.need.library.lower() in names:
                edge.provider = Provider.HOST

    def _bind(self, edge: Edge, scope: LoadScope) -> None:
        target, need = edge.target, edge.need
        if not (target and target.binary and self._fits(target.binary)):
            return
        for symbol in self.installation.binaries.irregular_imports(edge.importer, need, target):
            self._follow(edge, symbol, scope)

    def _follow(self, start: Edge, imported: str, scope: LoadScope) -> None:
        """Follow a symbol through forwarders to the library that holds it, or lacks it."""
        edge, symbol = start, imported
        seen: set[tuple[Module, str]] = set()
        while (module := edge.target) and module.binary and self._fits(module.binary):
            export = module.binary.exports.find(symbol)
            if export is None:
                edge.absent[symbol] = None
            if export is None or export.forward is None or module.host:
                return
            if (module, symbol) in seen:
                start.absent[imported], start.circular = None, True
                return
            seen.add((module, symbol))
            library, symbol = export.forward
            key = (module, library.lower())
            if key not in self._forwards:
                need = Need(file_name(library), LoadKind.FORWARD)
                self._forwards[key] = self._edge(module, need, scope)
            edge = self._forwards[key]
            edge.symbols[symbol] = None


def windows_of(target: Target) -> WindowsSystem:
    """The target's system, for code that only runs for Windows."""
    assert isinstance(target.system, WindowsSystem)
    return target.system
