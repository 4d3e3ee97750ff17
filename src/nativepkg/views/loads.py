"""The load graph as its views need it: one node per library, one load per pair and kind."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from nativepkg.check.context import CheckContext, library_name
from nativepkg.check.packs import absent_packs
from nativepkg.loader.graph import Edge, LoadKind, Module, Process, Provider, Role
from nativepkg.util.frozen import frozen
from nativepkg.util.text import count


class Location(StrEnum):
    """Where a library is, if no `Provider` has it."""

    BUNDLE = "bundle"
    MISSING = "missing"


_LOCATIONS: dict[Location | Provider, str] = {
    Location.BUNDLE: "in the bundle",
    Location.MISSING: "missing",
    Provider.SYSTEM: "part of {}",
    Provider.DRIVER: "from the NVIDIA driver",
    Provider.PYTHON: "from Python",
    Provider.VCREDIST: "from the Visual C++ Redistributable",
    Provider.HOST: "from the host",
}
KINDS = {
    LoadKind.IMPORT: "import",
    LoadKind.DELAY: "delay load",
    LoadKind.FORWARD: "forwarder",
    LoadKind.RUNTIME: "run time",
}
ROLES = {
    Role.PROGRAM: "program",
    Role.EXTENSION: "Python extension",
    Role.LIBRARY: "library",
    Role.PLUGIN: "plugin",
    Role.STRAY: "no program loads it",
}


class Node(NamedTuple):
    """A program or library in the graph."""

    name: str
    """Its path, if it is in the bundle."""
    location: Location | Provider
    module: Module | None = None
    owner: str = ""
    """Whose it is, if it is the system's."""
    members: "tuple[Node, ...]" = ()
    """The libraries that it stands for, if it is a package."""

    @property
    def where(self) -> str:
        return _LOCATIONS[self.location].format(self.owner)

    @property
    def size(self) -> int | None:
        if self.members:
            return sum(member.size or 0 for member in self.members)
        return self.module.entry.size if self.module else None

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "place": self.location, "size": self.size}


@frozen()
class Load:
    """One module's request for one library."""

    importer: Node
    library: Node
    kind: LoadKind
    optional: bool
    """It, or a load on the way to it, is one that the program can do without."""
    fault: str | None
    """Why it fails, in a few words."""
    purpose: str | None = field(compare=False)
    symbols: tuple[str, ...] = field(compare=False)
    absent: tuple[str, ...] = field(compare=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "importer": self.importer.name,
            "library": self.library.name,
            "place": self.library.location,
            "kind": self.kind,
            "optional": self.optional,
            "fault": self.fault,
            "purpose": self.purpose,
        }


class ProcessView(NamedTuple):
    """The loads of one process."""

    root: Node
    role: Role
    loads: tuple[Load, ...]


def views_of(context: CheckContext, *, system: bool) -> list[ProcessView]:
    """Build a view for each root. Without `system`, the system's libraries are left out."""
    spellings: dict[str, str] = {}
    graph, absent, views = context.graph, absent_packs(context), []
    for process in graph.processes:
        loads: dict[Load, Load] = {}
        for edge in process.edges:
            if system or edge.provider != Provider.SYSTEM:
                load = _load(process, edge, spellings, graph.owner)
                if edge.is_missing and (
                    pack := next((a.pack for a in absent if a.explains(edge)), None)
                ):
                    load = replace(load, fault=f"in the absent pack {pack.label}")
                earlier = loads.get(load)
                loads[load] = _merged(earlier, load) if earlier else load
        views.append(ProcessView(_node(process.root), process.role, tuple(loads.values())))
    return views


def _node(module: Module) -> Node:
    return Node(module.path, Provider.HOST if module.host else Location.BUNDLE, module)


def _load(process: Process, edge: Edge, spellings: dict[str, str], owner: str) -> Load:
    if edge.target:
        library = _node(edge.target)
    else:
        name = spellings.setdefault(edge.need.library.lower(), library_name(edge))
        library = Node(name, edge.provider or Location.MISSING, None, owner)
    return Load(
        importer=_node(edge.importer),
        library=library,
        kind=edge.need.kind,
        optional=edge.optional,
        fault=_fault(process, edge),
        purpose=edge.need.rule.purpose if edge.need.rule else None,
        symbols=tuple(edge.symbols),
        absent=tuple(edge.absent),
    )


def _fault(process: Process, edge: Edge) -> str | None:
    if edge.is_missing:
        return "not where the loader looks" if edge.target else "missing"
    if edge.target and edge.target.binary is None:
        return "damaged"
    if edge in process.foreign:
        return "wrong machine"
    if edge.lacked:
        return f"lacks {', '.join(edge.lacked)}"
    return f"lacks {count(len(edge.absent), 'symbol')}" if edge.absent else None


def _merged(first: Load, second: Load) -> Load:
    """Combine two import tables of one module for the same library."""
    return replace(
        first,
        symbols=tuple(dict.fromkeys(first.symbols + second.symbols)),
        absent=tuple(dict.fromkeys(first.absent + second.absent)),
    )


def all_loads(views: Iterable[ProcessView]) -> list[Load]:
    """List each load once. One that is required in any process counts as required."""
    loads = dict.fromkeys(load for view in views for load in view.loads)
    return [
        load for load in loads if not (load.optional and replace(load, optional=False) in loads)
    ]


def all_nodes(views: Iterable[ProcessView]) -> list[Node]:
    """List each root and library once."""
    found: dict[Node, None] = {}
    for view in views:
        found |= dict.fromkeys([view.root, *(load.library for load in view.loads)])
    return list(found)


def by_importer(loads: Iterable[Load]) -> dict[Node, list[Load]]:
    """Group loads by their importer."""
    groups: dict[Node, list[Load]] = {}
    for load in loads:
        groups.setdefault(load.importer, []).append(load)
    return groups


def leading_to(nodes: Iterable[Node], loads: Iterable[Load]) -> set[Node]:
    """Return these nodes, and all that load one of them directly or indirectly."""
    importers: dict[Node, list[Node]] = {}
    for load in loads:
        importers.setdefault(load.library, []).append(load.importer)
    found = set(nodes)
    waiting = list(found)
    while waiting:
        new = set(importers.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def only_faults(views: Iterable[ProcessView]) -> list[ProcessView]:
    """Keep only the loads that fail, and those that lead to them."""
    kept = []
    for view in views:
        affected = leading_to((load.importer for load in view.loads if load.fault), view.loads)
        loads = tuple(load for load in view.loads if load.fault or load.library in affected)
        if loads or (view.root.module and view.root.module.damage):
            kept.append(view._replace(loads=loads))
    return kept


def shortest_paths(roots: Iterable[Node], loads: Iterable[Load]) -> dict[Node, Load | None]:
    """Map each node to the last load on its shortest path, preferring required loads."""
    children = by_importer(loads)
    paths: dict[Node, Load | None] = dict.fromkeys(roots)
    for optional in (False, True):
        waiting = deque(paths)
        while waiting:
            for load in children.get(waiting.popleft(), ()):
                if load.library not in paths and (optional or not load.optional):
                    paths[load.library] = load
                    waiting.append(load.library)
    return paths


def chain_to(node: Node, paths: Mapping[Node, Load | None]) -> list[Load]:
    """List the loads from a root to a node, given the result of `shortest_paths`."""
    chain = []
    while load := paths[node]:
        chain.append(load)
        node = load.importer
    return chain[::-1]


def graph_json(views: list[ProcessView]) -> dict[str, Any]:
    """Describe the graph in flat lists: nesting would be deeper than most JSON readers go."""
    return {
        "roots": [
            {
                "name": view.root.name,
                "role": view.role,
                "loads": [load.to_json() for load in view.loads],
            }
            for view in views
        ],
        "libraries": [node.to_json() for node in all_nodes(views)],
    }


def by_package(
    views: Sequence[ProcessView], package_of: Callable[[Module], str | None]
) -> list[ProcessView]:
    """Merge the nodes of each package. Programs and faulty libraries keep their own."""
    apart = {load.library for load in all_loads(views) if load.fault}
    apart |= {view.root for view in views if view.role is Role.PROGRAM}
    members: dict[str, list[Node]] = {}
    for node in all_nodes(views):
        is_sound = node.location == Location.BUNDLE and node not in apart
        if is_sound and node.module and node.module.binary and (name := package_of(node.module)):
            members.setdefault(name, []).append(node)
    merged = {
        node: Node(name, Location.BUNDLE, members=tuple(nodes))
        for name, nodes in members.items()
        for node in nodes
        if len(nodes) > 1
    }

    def moved(view: ProcessView) -> ProcessView:
        loads = (
            replace(
                load,
                importer=merged.get(load.importer, load.importer),
                library=merged.get(load.library, load.library),
            )
            for load in view.loads
        )
        return view._replace(root=merged.get(view.root, view.root), loads=tuple(loads))

    return list(map(moved, views))
