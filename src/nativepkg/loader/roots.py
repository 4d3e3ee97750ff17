"""Choosing the roots of a set of files, and walking each."""

from collections.abc import Sequence
from typing import NamedTuple

from nativepkg.archive.opening import BINARY_SUFFIXES
from nativepkg.archive.tree import Tree
from nativepkg.loader.graph import Graph, Need
from nativepkg.loader.windows import Root, Walk, World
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


def is_binary(path: str) -> bool:
    return path.lower().endswith(BINARY_SUFFIXES) and not base_name(path).startswith("._")


def binaries_in(tree: Tree) -> list[str]:
    return list(filter(is_binary, tree.entries))


def load_graph(
    world: World, candidates: Sequence[str], declared: Declared, *, as_plugin: bool
) -> Graph:
    """Walk every program, extension and declared root among `candidates`, then the rest."""
    named = [path for path in map(world.tree.find, declared.programs) if path]
    kinds = {path: _kind(world, path) for path in [*named, *candidates]}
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
    processes = [Walk(world, _with_loads(one, roots, declared)).run() for one in roots]
    # With no root, every library is one. Those that nothing imports go first and cover the rest.
    # A program beside a plugin is only its helper, and does not make the plugin a stray.
    settled = [one for one in roots if one.role == "plugin" or not as_plugin]
    role = "stray" if settled else "library"
    reached = {module.path for process in processes for module in process.via}
    for path in importers_first(world, [path for path in kinds if path not in reached]):
        if path not in reached and not belongs_to_the_machine(world, path):
            processes.append(Walk(world, root(path, role)).run())
            reached.update(module.path for module in processes[-1].via)
    return Graph(processes)


def _kind(world: World, path: str) -> str:
    if path.lower().endswith(".pyd"):
        return "extension"
    if path.lower().endswith(".exe"):
        return "program"
    if path.lower().endswith(BINARY_SUFFIXES):
        return "library"
    binary = world.module(path).binary
    return "program" if binary and binary.is_program else "library"


def belongs_to_the_machine(world: World, path: str) -> bool:
    """Copies of the driver's and the system's files are a finding, and are not walked."""
    name = base_name(path).lower()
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
    wanted: set[str] = set()
    for path in paths:
        module = world.module(path)
        if module.binary:
            needs = world.modules.needs(module, module.binary, module.folder)
            wanted.update(need.library.lower() for need in needs)
    return sorted(paths, key=lambda path: (base_name(path).lower() in wanted, path.count("/")))
