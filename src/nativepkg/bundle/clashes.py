"""duplicate-runtime: an importer that would get another's library in place of its own."""

from collections.abc import Iterator
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, same_content
from nativepkg.bundle.shipment import Shipment
from nativepkg.bundle.supplier import Supplier
from nativepkg.loader.graph import Edge, Graph, Module, Process
from nativepkg.rules.case import Use, on_edges
from nativepkg.rules.report import Finding


def clashes(graph: Graph, shipment: Shipment, supplier: Supplier) -> Iterator[Finding]:
    for process in graph.processes:
        yield from _in_process(process, shipment, supplier)


def _in_process(process: Process, shipment: Shipment, supplier: Supplier) -> Iterator[Finding]:
    """Follows the files that it loads on this machine: equal ones may differ in what they find."""
    overriding = supplier.overriding()
    chains: dict[Module, list[Path]] = {}

    def chain_of(module: Module) -> list[Path]:
        return chains.get(module) or list(filter(None, [shipment.file_of(module.path)]))

    for edge in process.edges:
        target, chain = edge.target, chain_of(edge.importer)
        if not target or target.host or edge.need.folders is not None:
            continue
        shipped = shipment.file_of(target.path)
        if not shipped or (target.known and target.known.library.choose == "toolset"):
            continue
        own = None
        if chain and shipment.items[target.path].place not in overriding:
            own = _own_copy(edge, chain, process.machine, supplier)
        if target is not process.root:
            chains.setdefault(target, [own.path if own else shipped, *chain])
        if own and not same_content(own, shipment.originals[target.path]):
            yield on_edges([Use(process, edge)], _finding(edge, own.path, shipped))


def _own_copy(edge: Edge, chain: list[Path], machine: str, supplier: Supplier) -> DiskEntry | None:
    for place in supplier.built_with(chain[0], edge.importer, chain[1:]):
        for found in place.find(edge.need.library):
            binary, entry = supplier.binary(found), found.entry
            if binary and binary.machine in (machine, "any") and isinstance(entry, DiskEntry):
                return entry
    return None


def _finding(edge: Edge, own: Path, shipped: Path) -> Finding:
    return Finding(
        code="duplicate-runtime",
        severity="error",
        library=own.name,
        message=f"two different files are named `{own.name}`: `{shipped}` and `{own}`",
        notes=(f"`{edge.importer.name}` has the second here, and would get the first",),
        help="give them different names, or make a bundle for each; if one file serves all "
        "its importers, name its folder with `--search`",
    )
