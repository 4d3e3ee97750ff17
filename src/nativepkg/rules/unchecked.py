"""What a check could not see, and the leads that it has."""

from collections.abc import Iterator

from nativepkg.binary.facts import Binary, GpuCode
from nativepkg.loader.graph import Edge, Module
from nativepkg.rules.case import Case, library_name
from nativepkg.rules.dialect import dialect_of
from nativepkg.rules.report import Finding, Requirements, Unchecked
from nativepkg.text import base_name, quoted

_SUPPLIERS = {
    "driver": "the customer's NVIDIA driver",
    "python": "Python",
    "vcredist": "the installed Visual C++ Redistributable",
    "host": "the host",
}


def unchecked(case: Case, needs: Requirements) -> Iterator[Unchecked]:
    for process, module, binary in case.loaded():
        if process.role != "stray":
            reasons = _blind_spots(case, module, binary, needs)
            yield from (Unchecked(module.path, reason) for reason in reasons)
    edges = [edge for process in case.graph.rooted for edge in process.edges]
    yield from dialect_of(case).unchecked(case, edges)
    yield from _doubtful_edges(edges)
    yield from _trusted_symbols(case, [edge for edge in edges if not edge.doubt])
    processes = case.graph.processes
    if case.settings.gpus and processes and all(b.gpu == GpuCode() for *_, b in case.loaded()):
        yield Unchecked(processes[0].root.path, "`--gpu` had no effect: no GPU code was found")


def _blind_spots(case: Case, module: Module, binary: Binary, needs: Requirements) -> Iterator[str]:
    if binary.gpu is None:
        yield "GPU support is unknown: its CUDA section is packed"
    elif needs.driver is None and (binary.gpu.sass or binary.gpu.ptx):
        yield "its driver floor is unknown: nothing tells its CUDA release"
    yield from case.catalog.unseen(module.name)
    yield from dialect_of(case).blind_spots(case, module, binary)


def _doubtful_edges(edges: list[Edge]) -> Iterator[Unchecked]:
    names: dict[tuple[str, str], dict[str, None]] = {}
    for edge in edges:
        if edge.doubt:
            names.setdefault((edge.importer.path, edge.doubt), {})[library_name(edge)] = None
    for (importer, doubt), libraries in names.items():
        yield Unchecked(importer, f"for {quoted(libraries, 12)}: {doubt}")


def _trusted_symbols(case: Case, edges: list[Edge]) -> Iterator[Unchecked]:
    importers: dict[str, dict[str, str]] = {}
    for edge in edges:
        if edge.provider and edge.symbols and dialect_of(case).is_trusted(case, edge):
            supplier = _SUPPLIERS.get(edge.provider, case.world.system.title)
            name = case.world.os.key(edge.need.library)
            importers.setdefault(supplier, {}).setdefault(name, edge.importer.path)
    for supplier, names in importers.items():
        reason = f"the symbols of {quoted(names, 6)} are taken on trust from {supplier}"
        yield Unchecked(next(iter(names.values())), reason)


def named_libraries(case: Case) -> Iterator[Finding]:
    """A library that a module of the user's only names as a string may be one that it loads."""
    seen = {module.name.lower() for module in case.graph.modules}
    seen |= {edge.need.library.lower() for _, edge in case.graph.edges()}
    tree, held = case.world.tree, {module.path for module in case.graph.modules}
    seen |= {base_name(path).lower() for path in tree.paths() if tree.find(path) in held}
    for process, module, binary in case.loaded():
        if module.known or process.role == "stray":
            continue
        leads: dict[str, list[str]] = {}
        for name in sorted(binary.mentions):
            is_new = name.lower() not in seen and name.lower() != (binary.own_name or "").lower()
            if is_new and (owner := _lead(case, module, name, process.machine)):
                seen.add(name.lower())
                leads.setdefault(owner, []).append(name)
        for names in leads.values():
            yield Finding(
                code="missing-library",
                severity="note",
                module=module.path,
                library=names[0],
                kind="runtime",
                importers=(module.path,),
                chain=tuple(process.chain(module)),
                message=f"`{module.name}` names {quoted(names)}, which the bundle does not hold",
                help=f'if it loads such a library, add `include = ["{names[0]}"]` to the recipe',
            )


def _lead(case: Case, module: Module, name: str, machine: str) -> str | None:
    """For a name that stands for a real file: its recipe, or else the name itself."""
    known = case.catalog.known(name)
    if "%" in name or "*" in name or case.world.system.has(case.world.os.key(name), machine):
        return None
    if known and known.library.sources and known.library.choose != "toolset":
        return known.library.name
    return name if case.beside_origin(module, name) else None
