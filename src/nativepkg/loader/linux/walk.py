"""glibc's loader, as a model: one process from its root to its last `dlopen`."""

from collections import ChainMap, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nativepkg.archive.exact import ExactTree
from nativepkg.loader.graph import Edge, LoadKind, Module, Need, Process, Provider, Resolution, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.linux.binding import Binder
from nativepkg.loader.linux.distribution import distribution
from nativepkg.loader.linux.images import LoadedObject, closure, expand, search_path
from nativepkg.loader.process import OnMissing, ProcessWalk, Root, is_picked
from nativepkg.loader.target import Target
from nativepkg.util.text import base_name, folder_of, join


class _Scope(NamedTuple):
    """One call into the loader: a library and those that it brings in."""

    loaded: "ChainMap[str, LoadedObject]"
    """By name and soname. A later load can count on the loads that led to it, and on no others."""
    at_start: bool
    optional: bool


class GlibcWalk(ProcessWalk):
    """Searches for libraries as glibc does. A stray may be loaded into an `earlier` process."""

    def __init__(
        self,
        installation: Installation,
        target: Target,
        root: Root,
        on_missing: OnMissing | None,
        earlier: Sequence[Process],
    ) -> None:
        super().__init__(installation, target, root, on_missing)
        assert isinstance(installation.tree, ExactTree)
        self.tree, self.system = installation.tree, distribution(target.system.name)
        first = installation.module(root.path)
        machine = first.binary.machine if first.binary else target.machine
        self.process = Process(first, root.role, machine)
        self._first = LoadedObject(first.name, first, origin=first.folder)
        self._program = self._first if root.role == Role.PROGRAM else None
        self._executable = self._program
        """The program of the process, if it is known: every load inherits its DT_RPATH."""
        self._images = {first: self._first}
        self._around = {
            name: module
            for process in (earlier if root.role == Role.STRAY else ())
            if process.role != Role.STRAY and process.machine == machine
            for module, binary in process.binaries()
            for name in (module.name, binary.own_name or module.name)
        }
        """What has been loaded by the time that a stray library is."""
        self._imports: deque[LoadedObject] = deque()
        self._deferred: deque[tuple[LoadedObject, Need, _Scope]] = deque()
        self._optional: deque[tuple[LoadedObject, Need, _Scope]] = deque()
        """Run-time loads wait in `_deferred`, or here if the program can do without them."""

    def run(self) -> Process:
        scope = _Scope(ChainMap(), at_start=True, optional=False)
        host = [LoadedObject(name, provider=Provider.SYSTEM) for name in self._of_the_host()]
        self.process.via[self.process.root] = None
        self._start_interpreter(scope)
        self._register(self._first, None, scope)
        self._imports.append(self._first)
        fresh = self._finish_load(scope)
        everywhere = closure([self._first, *host])
        binder = Binder(self.installation, self.system, self.process, self._exporting())
        binder.bind(fresh, everywhere, scope.loaded)
        while queue := self._deferred or self._optional:
            caller, need, outer = queue.popleft()
            assert caller.module
            for choice in self._alternatives(caller.module, need):
                inner = _Scope(outer.loaded.new_child(), False, outer.optional or need.is_optional)
                opened = self._load(caller, choice, inner)
                fresh = self._finish_load(inner)
                binder.bind(fresh, closure([*everywhere, opened]), inner.loaded)
        binder.finish([*everywhere, *self._images.values()])
        self._forget_absent()
        return self.process

    def _exporting(self) -> list[Module]:
        """The modules that are loaded before the root, and whose symbols it may use."""
        return list(self._around.values())

    def _of_the_host(self) -> list[str]:
        """The system's libraries that are loaded before a root which is no program."""
        if self._program:
            return []
        pythons = self.installation.catalog.pythons() if self.root.role == Role.EXTENSION else []
        brought = (name for python in pythons for name in python.brings)
        return [*self.system.in_every_process(self.process.machine), *brought]

    def _start_interpreter(self, scope: _Scope) -> None:
        usual = self.system.interpreter(self.process.machine)
        scope.loaded[base_name(usual)] = LoadedObject(base_name(usual), provider=Provider.SYSTEM)
        named = self._first.elf.interpreter
        if self._program and named is not None and named.removeprefix("/usr") != usual:
            self.process.edges.append(
                Edge(self.process.root, Need(named, LoadKind.IMPORT), True, False)
            )

    def _finish_load(self, scope: _Scope) -> list[LoadedObject]:
        """Bring in DT_NEEDED libraries breadth first, and return the images that are new."""
        fresh = []
        while self._imports:
            fresh.append(image := self._imports.popleft())
            for need in self._needs(image):
                if need.kind == LoadKind.IMPORT:
                    image.needs[need.library] = self._load(image, need, scope)
                else:
                    optional = scope.optional or need.is_optional
                    (self._optional if optional else self._deferred).append((image, need, scope))
        return fresh

    def _needs(self, image: LoadedObject) -> Iterator[Need]:
        module, binary = image.module, image.binary
        if module and binary:
            for item in binary.imports:
                versions = binary.elf.needed_versions.get(item.library, ())
                yield Need(item.library, LoadKind.IMPORT, versions=versions)
            if not module.host:
                yield from self._loads(module, {item.library for item in binary.imports})
        elif image.provider == Provider.SYSTEM:
            names = self.system.brings(image.name, self.process.machine)
            yield from (Need(name, LoadKind.IMPORT) for name in names)

    def _loads(self, module: Module, imported: set[str]) -> Iterator[Need]:
        assert module.binary
        declared = self.installation.binaries.loads(module, module.binary, self.process.root.folder)
        own = self._recorded.get(module.path, ())
        recorded = (n for n in own if not is_picked(n.library, declared.values()))
        for need in [*declared.values(), *(n for n in recorded if n.library not in declared)]:
            cancelled = need.rule is not None and need.rule.need == "never"
            if not cancelled and need.library not in (*imported, module.binary.own_name):
                yield need

    def _load(self, importer: LoadedObject, need: Need, scope: _Scope) -> LoadedObject:
        """Load a library. Only loads by or of the bundle's files become edges."""
        owner = importer
        while (owner.module is None or owner.module.host) and owner.loader:
            owner = owner.loader
        edge = Edge(owner.module or self.process.root, need, scope.at_start, scope.optional)
        image = scope.loaded.get(need.library) if need.folders is None else None
        if image is None:
            image = self._open(importer, edge, self._resolve(importer, edge))
            if not (edge.unsearched or image.is_broken):
                self._register(image, need.library if need.folders is None else None, scope)
        edge.target, edge.provider = edge.target or image.module, image.provider
        ours = importer.module is not None and not importer.module.host
        if ours or edge.shadow or (edge.target and not edge.target.host):
            self.process.edges.append(edge)
            importer.edges.setdefault(image, edge)
            if edge.target:
                self.process.via.setdefault(edge.target, edge)
        return image

    def _register(self, image: LoadedObject, name: str | None, scope: _Scope) -> None:
        for alias in filter(None, (name, image.binary.own_name if image.binary else None)):
            if alias not in scope.loaded:
                scope.loaded[alias] = image

    def _open(self, importer: LoadedObject, edge: Edge, folder: str | None) -> LoadedObject:
        module, name = edge.target, base_name(edge.need.library)
        if module in self._images:
            return self._images[module]
        if module and not self._fits(module):
            self.process.foreign.append(edge)
            return LoadedObject(name)
        loader = importer if edge.need.kind == LoadKind.IMPORT else None
        image = LoadedObject(name, module, edge.provider, folder, loader)
        if module:
            self._images[module] = image
        self._imports.append(image)
        return image

    def _fits(self, module: Module) -> bool:
        return module.binary is None or module.binary.machine == self.process.machine

    def _resolve(self, importer: LoadedObject, edge: Edge) -> str | None:
        """Set the edge's target or provider, and return the folder that the name was found in."""
        if (found := self._before_search(edge)) is None:
            folder = self._locate(importer, edge)
            if (found := self._after_search(importer, edge)) is None:
                return folder
        edge.resolve(found)
        return found.target.folder if found.target else None

    def _before_search(self, edge: Edge) -> Resolution | None:
        """A subclass's answer that spares the search, such as a library that Python has loaded."""
        return None

    def _after_search(self, importer: LoadedObject, edge: Edge) -> Resolution | None:
        """A subclass's answer that replaces the result of the search."""
        return None

    def _locate(self, importer: LoadedObject, edge: Edge) -> str | None:
        installation, name = self.installation, edge.need.library
        if edge.need.member:  # It is unpacked to a folder outside the tree.
            edge.target = edge.need.member
            return None
        if "/" in name:
            return self._by_path(importer, edge)
        match = installation.catalog.recipe_match(name)
        supplier = match.library.supplied_by if match else None
        of_system = self.system.has(name, self.process.machine) and edge.need.folders is None
        of_system = of_system and not importer.elf.no_default_folders
        folders = self._folders(importer, edge.need, of_system)
        if supplier == "driver" or (of_system and self.system.is_fixed(name)):
            edge.provider = Provider(supplier or Provider.SYSTEM)
            edge.shadow = next(filter(None, (self.tree.find(join(f, name)) for f in folders)), None)
            return None
        if name in installation.hosted and not self._program:
            edge.target = self.installation.hosted_module(name)
            return None
        folder = self._search(edge, folders)
        home = edge.importer.folder if edge.importer.member else importer.origin
        if folder is None and name not in installation.hosted and home is not None:
            self._ask(edge.importer, edge.need, folders[0] if folders else home)
            folder = self._search(edge, folders)
        if folder is not None:
            return folder
        if name in self._around:
            edge.target = self._around[name]
            return edge.target.folder
        if name in installation.hosted:
            edge.target = self.installation.hosted_module(name)
        elif of_system or (supplier == "python" and self.root.role == Role.EXTENSION):
            edge.target, edge.provider = None, Provider.SYSTEM if of_system else Provider.PYTHON
        elif importer.module and (importer.module.host):
            edge.target, edge.provider = None, Provider.HOST
        elif edge.target is None and edge.need.folders is None:
            return self._out_of_reach(edge)
        return None

    def _folders(self, importer: LoadedObject, need: Need, of_system: bool) -> list[str]:
        """The tree's folders that are searched before the system's copy would be found."""
        if need.folders is not None:
            return list(need.folders)
        folders = []
        for owner, entry in search_path(importer, self._executable):
            if of_system and self.system.is_default_folder(entry):
                break
            path = expand(entry, owner.origin)
            if path is not None and (folder := self.tree.resolve(path)) is not None:
                folders.append(folder)
        return folders

    def _search(self, edge: Edge, folders: Sequence[str]) -> str | None:
        """A file for another machine is skipped, and stays the target if none follows."""
        for folder in folders:
            if path := self.tree.find(join(folder, base_name(edge.need.library))):
                edge.target = self.installation.module(path)
                if self._fits(edge.target):
                    return folder
        return None

    def _by_path(self, importer: LoadedObject, edge: Edge) -> str | None:
        folder, _, name = edge.need.library.rpartition("/")
        if (path := expand(folder, importer.origin)) is not None:
            real = self.tree.resolve(path)
            return None if real is None else self._search(edge, [real])
        if edge.need.library == self.system.interpreter(self.process.machine):
            edge.provider = Provider.SYSTEM
            return None
        self._ask(edge.importer, edge.need._replace(library=name), edge.importer.folder)
        return self._out_of_reach(edge)

    def _copies(self, edge: Edge) -> list[str]:
        """The files of a library's name, wherever they lie."""
        self.tree.find(edge.importer.path)  # A neighbourhood lists a folder on demand.
        return self.tree.named(base_name(edge.need.library))

    def _out_of_reach(self, edge: Edge) -> str | None:
        """Follow a copy that the loader does not find, for the faults that lie behind it."""
        folder = self._search(edge, [folder_of(path) for path in self._copies(edge)])
        if folder is None:
            edge.target = None
        edge.unsearched = folder is not None
        return folder
