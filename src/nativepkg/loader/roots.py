"""Choosing the roots of a set of files, and walking each."""

from collections.abc import Sequence
from typing import NamedTuple

from nativepkg.archive.tree import Tree
from nativepkg.loader.graph import Graph, Need
from nativepkg.loader.operating import operating_system
from nativepkg.loader.world import Root, World
from nativepkg.text import base_name, folder_of


class Declared(NamedTuple):
    """What a recipe or a manifest adds to what the binaries show."""

    programs: Sequence[str] = ()
    plugins: Sequence[str] = ()
    """Libraries that a program loads by full path."""
    included: Sequence[str] = ()
    """Libraries that a program loads by name."""
    loads: Sequence[tuple[str, str]] = ()
    """Run-time loads as (importer, library), for recipes that the checker may not have."""


def binaries_in(tree: Tree, os: str = "windows") -> list[str]:
    is_binary = operating_system(os).is_binary
    return [path for path, entry in tree.entries.items() if is_binary(path, entry)]


def load_graph(
    world: World, candidates: Sequence[str], declared: Declared, *, as_plugin: bool
) -> Graph:
    """Walk every program, extension and declared root among `candidates`, then the rest."""
    named = [path for path in map(world.tree.find, declared.programs) if path]
    kinds = {path: world.os.role_of(world, path) for path in [*named, *candidates]}
    programs = [path for path, kind in kinds.items() if kind == "program"]
    homes = tuple(dict.fromkeys(map(folder_of, programs)))

    def root(path: str, role: str) -> Root:
        own = (folder_of(path),)
        if role == "extension":
            hosts = _python_homes(world, candidates) if programs else ()
            return Root(path, role, own + hosts, hosts)
        if role == "stray":
            return Root(path, role, own + homes, own + homes)
        if role == "library" and as_plugin:
            return Root(path, "plugin", (), ())
        return Root(path, role, own, own)

    roots = [root(path, kind) for path, kind in kinds.items() if kind != "library" or path in named]
    processes = [world.os.walk(world, _with_loads(one, roots, declared)) for one in roots]
    # With no root, every library is one. Those that nothing imports go first and cover the rest.
    # A program beside a plugin is only its helper, and does not make the plugin a stray.
    settled = [one for one in roots if one.role == "plugin" or not as_plugin]
    role = "stray" if settled else "library"
    reached = {module.path for process in processes for module in process.via}
    for path in importers_first(world, [path for path in kinds if path not in reached]):
        if path not in reached and not belongs_to_the_machine(world, path):
            processes.append(world.os.walk(world, root(path, role), processes))
            reached.update(module.path for module in processes[-1].via)
    return Graph(processes, world.os.owner)


def belongs_to_the_machine(world: World, path: str) -> bool:
    """Copies of the driver's and the system's files are a finding, and are not walked."""
    name = world.os.key(base_name(path))
    known = world.modules.catalog.known(name)
    return world.system.is_fixed(name) or bool(known and known.library.supplied_by == "driver")


def _python_homes(world: World, candidates: Sequence[str]) -> tuple[str, ...]:
    """The folders in which a bundle has a Python of its own."""
    known = ((path, world.modules.catalog.known(base_name(path))) for path in candidates)
    return tuple({folder_of(p): None for p, k in known if k and k.library.supplied_by == "python"})


def _with_loads(root: Root, roots: Sequence[Root], declared: Declared) -> Root:
    """Plugins belong to the programs above them, or to every root if there is no such program."""

    def belongs(path: str) -> bool:
        hosts = [one for one in roots if one.role == "program"] or roots
        above = [
            one for one in hosts if path.startswith(one.path.removesuffix(base_name(one.path)))
        ]
        return root in (above or hosts)

    loads: list[tuple[str | None, Need]] = [
        (
            importer,
            Need(base_name(path), "runtime", folders=(folder_of(path),) if "/" in path else None),
        )
        for importer, path in declared.loads
    ]
    for path in filter(belongs, declared.plugins):
        loads.append((None, Need(base_name(path), "runtime", folders=(folder_of(path),))))
    loads += [
        (None, Need(base_name(path), "runtime")) for path in filter(belongs, declared.included)
    ]
    return root._replace(loads=tuple(loads))


def importers_first(world: World, paths: Sequence[str]) -> list[str]:
    if len(paths) < 2:
        return list(paths)
    wanted: set[str] = set()
    for path in paths:
        module = world.module(path)
        if module.binary:
            needs = world.modules.needs(module, module.binary, module.folder)
            wanted.update(need.library.lower() for need in needs)
    # A link may stand between the name that is asked for and the file.
    asked = {world.tree.find(p) or p for p in world.tree.paths() if base_name(p).lower() in wanted}
    return sorted(
        paths,
        key=lambda path: (path in asked or base_name(path).lower() in wanted, path.count("/")),
    )
