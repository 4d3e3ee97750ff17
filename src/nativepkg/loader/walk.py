"""Choosing the roots of a set of files, and walking each."""

from collections.abc import Mapping, Sequence

from nativepkg.archive.tree import Tree
from nativepkg.loader.containers import member_loads
from nativepkg.loader.graph import Graph, HostedApp, LoadKind, Module, Need, Process, Role
from nativepkg.loader.hosts import applications, loaded_first, native_modules
from nativepkg.loader.installation import DeclaredRoots, Installation
from nativepkg.loader.plugin_hosts import plugin_hosts
from nativepkg.loader.process import OnMissing, Root
from nativepkg.loader.target import Target, operating_system
from nativepkg.loader.windows.walk import WindowsWalk
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, folder_of, matches


def binaries_in(tree: Tree, os: OsName = OsName.WINDOWS) -> list[str]:
    """List the programs and libraries of a tree."""
    is_binary = operating_system(os).is_binary
    return [path for path, entry in tree.entries.items() if is_binary(path, entry)]


def walk(installation: Installation, target: Target, on_missing: OnMissing | None = None) -> Graph:
    """Load every program, extension and declared root, and then the libraries that are left."""
    candidates, declared, as_plugin = (
        installation.candidates,
        installation.declared,
        target.as_plugin,
    )
    named = [path for path in map(installation.tree.find, declared.programs) if path]
    kinds = {path: target.os.role_of(path, installation.module) for path in [*named, *candidates]}
    programs = [path for path, kind in kinds.items() if kind == Role.PROGRAM]
    apps = applications(installation, programs)
    modules, foreign = native_modules(installation, target, apps, kinds)
    kinds = {path: kind for path, kind in kinds.items() if path not in foreign}
    needed, spare = (
        {*named, *(app.program for app in apps)},
        [p for a in apps for p in a.host.helpers],
    )
    kinds |= {
        p: Role.LIBRARY for p in programs if p in kinds and p not in needed and matches(p, spare)
    }
    homes = tuple(dict.fromkeys(folder_of(path) for path in kinds if kinds[path] == Role.PROGRAM))
    has_extensions = programs and Role.EXTENSION in kinds.values()
    python_homes = _python_homes(installation, candidates) if has_extensions else ()
    preloaded: dict[HostedApp, tuple[Module, ...]] = {}

    def root(path: str, role: Role) -> Root:
        own, app = (folder_of(path),), modules.get(path)
        if role in (Role.PROGRAM, Role.STRAY):
            around = [app for app in apps if app.program and app.holds(path)]
            app = max(around, key=lambda app: (app.program == path, len(app.top)), default=None)
        if app:
            return _hosted(path, role, app, preloaded.get(app, ()), homes)
        if role == Role.EXTENSION:
            return Root(path, role, own + python_homes, python_homes)
        if role == Role.STRAY:
            return Root(path, role, own + homes, homes or own)
        if role == Role.LIBRARY and as_plugin:
            return Root(path, Role.PLUGIN, (), ())
        return Root(path, role, own, own)

    started: dict[str, Root] = {}

    def load(root: Root, earlier: Sequence[Process] = ()) -> Process:
        started[root.path] = root
        if target.platform.is_windows:
            return WindowsWalk(installation, target, root, on_missing).run()
        if root.app:
            from nativepkg.loader.hosted_linux import HostedGlibcWalk

            return HostedGlibcWalk(installation, target, root, on_missing, earlier).run()
        from nativepkg.loader.linux.walk import GlibcWalk

        return GlibcWalk(installation, target, root, on_missing, earlier).run()

    roots = [
        root(path, kind)
        for path, kind in kinds.items()
        if path not in modules and (kind != Role.LIBRARY or path in named)
    ]
    loaded = (*declared.plugins, *declared.included)
    hosts = plugin_hosts(loaded, roots, installation, target)
    processes = [load(_with_loads(start, hosts, declared, installation.tree)) for start in roots]
    for process in processes:
        if process.app and process.app.program == process.root.path:
            preloaded[process.app] = _loaded_at_start(process)
    reached = {module.path for process in processes for module in process.via}
    for path in importers_first(installation, list(modules)):
        is_extension = kinds[path] == Role.EXTENSION
        if is_extension or not (path in reached or is_system_copy(installation, target, path)):
            roots.append(root(path, Role.EXTENSION if is_extension else Role.PLUGIN))
            processes.append(load(roots[-1], processes))
            reached.update(module.path for module in processes[-1].via)

    def open_containers() -> None:
        """Walk those processes again that unpack libraries. Only a walk shows which they are."""
        for process, loads in member_loads(installation, processes).items():
            start = started[process.root.path]
            processes[processes.index(process)] = load(start._replace(loads=(*start.loads, *loads)))

    open_containers()
    # With no root, every library is one. Those that nothing imports go first and cover the rest.
    # A program beside a plugin is only its helper, and does not make the plugin a stray.
    settled = [start for start in roots if start.role == Role.PLUGIN or not as_plugin]
    role = Role.STRAY if settled else Role.LIBRARY
    reached = {module.path for process in processes for module in process.via}
    for path in importers_first(installation, [path for path in kinds if path not in reached]):
        if path not in reached and not is_system_copy(installation, target, path):
            processes.append(load(root(path, role), processes))
            reached.update(module.path for module in processes[-1].via)
    if not roots:
        open_containers()
    return Graph(processes, target.os.owner)


def _hosted(
    path: str, role: Role, app: HostedApp, loaded: tuple[Module, ...], homes: tuple[str, ...]
) -> Root:
    """The root for a host's program, a program that it starts, or a library that it may load."""
    own, added = (folder_of(path),), app.host.added
    if role == Role.PROGRAM:
        return Root(path, role, own if path == app.program else own + added, own + added, app=app)
    home = homes if app.program is None else (folder_of(app.program),)
    how = "first" if role == Role.STRAY else app.host.own_folder
    first = {"no": home, "first": own + home, "instead": own}[how]
    return Root(path, role, first + added, home + added, app=app, loaded=loaded)


def _loaded_at_start(host: Process) -> tuple[Module, ...]:
    """A host's program, the libraries that its recipe says it loads, and their imports."""
    loaded = {host.root: None}
    for module, edge in host.via.items():
        is_first = edge and edge.need.kind != LoadKind.DELAY and edge.need.rule is None
        if edge and is_first and edge.importer in loaded and not edge.unsearched:
            loaded[module] = None
    return tuple(loaded)


def is_system_copy(installation: Installation, target: Target, path: str) -> bool:
    """Whether a file is a copy of the driver's or the system's, which is not walked."""
    name = target.os.key(base_name(path))
    match = installation.catalog.recipe_match(name)
    return target.system.is_fixed(name) or bool(match and match.library.supplied_by == "driver")


def _python_homes(installation: Installation, candidates: Sequence[str]) -> tuple[str, ...]:
    """The folders in which a bundle has a Python of its own."""
    by_path = ((path, installation.catalog.recipe_match(base_name(path))) for path in candidates)
    pythons = (path for path, match in by_path if match and match.library.supplied_by == "python")
    return tuple(dict.fromkeys(map(folder_of, pythons)))


def _with_loads(
    root: Root, hosts: Mapping[str, Sequence[Root]], declared: DeclaredRoots, tree: Tree
) -> Root:
    """Add the declared loads to a root."""

    def belongs(path: str) -> bool:
        return root in hosts[path]

    loads: list[tuple[str | None, Need]] = [
        (
            importer,
            Need(
                base_name(path),
                LoadKind.RUNTIME,
                folders=(folder_of(path),) if "/" in path else None,
            ),
        )
        for importer, path in declared.loads
    ]
    first = loaded_first(root.app, tree) if root.app and root.app.program == root.path else ()
    for path in (*first, *filter(belongs, declared.plugins)):
        loads.append((None, Need(base_name(path), LoadKind.RUNTIME, folders=(folder_of(path),))))
    loads += [
        (None, Need(base_name(path), LoadKind.RUNTIME))
        for path in filter(belongs, declared.included)
    ]
    return root._replace(loads=tuple(loads))


def importers_first(installation: Installation, paths: Sequence[str]) -> list[str]:
    """Sort paths so that libraries which none of the others imports come first."""
    if len(paths) < 2:
        return list(paths)
    needed: set[str] = set()
    for path in paths:
        module = installation.module(path)
        if module.binary:
            needs = installation.binaries.needs(module, module.binary, module.folder)
            needed.update(need.library.lower() for need in needs)
    # A link may stand between the name that is asked for and the file.
    asked = {
        installation.tree.find(p) or p
        for p in installation.tree.paths()
        if base_name(p).lower() in needed
    }
    return sorted(
        paths,
        key=lambda path: (path in asked or base_name(path).lower() in needed, path.count("/")),
    )
