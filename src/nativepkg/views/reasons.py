"""Why a library is loaded: the paths to it from each root."""

from typing import Any, NamedTuple

from nativepkg.check.context import CheckContext
from nativepkg.loader.graph import Provider, Role
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, dotted
from nativepkg.views.loads import (
    Load,
    Location,
    Node,
    ProcessView,
    all_nodes,
    chain_to,
    shortest_paths,
    views_of,
)


class Chain(NamedTuple):
    """The loads from a root to a library."""

    role: Role
    """The role of its root."""
    loads: list[Load]

    def to_json(self) -> dict[str, Any]:
        last = self.loads[-1]
        return {
            "root": self.loads[0].importer.name,
            "role": self.role,
            "loads": [load.to_json() for load in self.loads],
            "symbols": list(last.symbols),
            "absent": list(last.absent),
        }


@frozen(kw_only=True)
class Reason:
    """What `why` shows of one library. The fields are keys of `--json`."""

    name: str
    place: Location | Provider
    where: str
    """`place` in words."""
    size: int | None
    version: str | None
    damage: str | None
    recipe: str | None
    """The library that a file of this name belongs to."""
    origin: str | None
    shipped_as: str | None
    """The manifest's reason why it is in the bundle."""
    role: Role | None
    """What it is, if it is a root."""
    chains: list[Chain]

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "where"}
        return {**facts, "chains": [chain.to_json() for chain in self.chains]}


class Reasons:
    """Explains why any file of an input, or any library that it needs, is loaded."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._views = views_of(context, system=True)
        self._nodes = all_nodes(self._views)
        walked = {node.name for node in self._nodes if node.location == Location.BUNDLE}
        self._nodes += [Node(p, Location.BUNDLE) for p in context.tree.entries if p not in walked]

    def names(self) -> list[str]:
        """List the file names that can be asked about."""
        return [base_name(node.name) for node in self._nodes]

    def about(self, library: str) -> list[Reason]:
        """Explain each library of that name or path, in any letter case. `.dll` is optional."""
        query = library.lower().replace("\\", "/").removeprefix("./")
        spellings = [
            (node, "/" + node.name.lower().replace("\\", "/")) for node in self._nodes if query
        ]
        for suffixes in (("", ".dll"), (".exe", ".pyd")):
            endings = tuple(f"/{query}{suffix}" for suffix in suffixes)
            if found := [node for node, path in spellings if path.endswith(endings)]:
                return [self._reason(node) for node in found]
        # A link's name leads to its file, and `libfoo` or `libfoo.so` to `libfoo.so.1`.
        tree = self._context.tree
        linked = {tree.find(path) for path in tree.paths() if f"/{path}".endswith(f"/{library}")}
        stem = f"/{query.removesuffix('.so')}.so"
        return [
            self._reason(node)
            for node, path in spellings
            if node.name in linked or f"{stem}." in f"{path}."
        ]

    def _reason(self, node: Node) -> Reason:
        context, module, bundled = self._context, node.module, node.location == Location.BUNDLE
        match = context.catalog.recipe_match(base_name(node.name))
        files = (
            context.installation.manifest.files if context.installation.manifest and bundled else ()
        )
        listed = next((file for file in files if file.path == node.name), None)
        release = module.binary.version.release if module and module.binary else ()
        host = module.host if module else None
        return Reason(
            name=node.name,
            place=node.location,
            where=node.where,
            size=context.tree.entries[node.name].size if bundled else node.size,
            version=dotted(release) or None,
            damage=module.damage if module else None,
            recipe=match.library.name if match else None,
            origin=context.installation.origins.get(node.name) if bundled else host,
            shipped_as=(listed.reason or listed.kind) if listed else None,
            role=next((view.role for view in self._views if view.root == node), None),
            chains=[chain for view in self._views for chain in _chains(view, node)],
        )


def _chains(view: ProcessView, node: Node) -> list[Chain]:
    """The shortest chain through each importer, required ones first."""
    arriving = [load for load in view.loads if load.library == node]
    paths = shortest_paths([view.root], view.loads) if arriving else {}
    chains = [[*chain_to(load.importer, paths), load] for load in arriving]
    chains.sort(key=lambda chain: (chain[-1].optional, len(chain)))
    return [Chain(view.role, chain) for chain in chains]
