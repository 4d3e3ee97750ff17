"""What a check could not see, and libraries that a module may load by name."""

from collections.abc import Iterator

from nativepkg.binary.facts import Binary, GpuCode
from nativepkg.check.context import CheckContext, library_name
from nativepkg.check.packs import absent_packs, unchecked_packs
from nativepkg.check.report import Finding, Requirements, Severity, Unchecked
from nativepkg.loader.graph import Edge, LoadKind, Module, Provider, Role
from nativepkg.recipe.codes import Code
from nativepkg.recipe.gpus import is_ptx_too_new
from nativepkg.util.text import base_name, dotted, matches, quoted

_SUPPLIERS = {
    Provider.DRIVER: "the customer's NVIDIA driver",
    Provider.PYTHON: "Python",
    Provider.VCREDIST: "the installed Visual C++ Redistributable",
    Provider.HOST: "the host",
}


def unchecked(context: CheckContext, needs: Requirements) -> Iterator[Unchecked]:
    """Yield everything about the load graph that was taken on trust."""
    for process, module, binary in context.loaded():
        if process.role != Role.STRAY:
            reasons = _blind_spots(context, module, binary, needs)
            yield from (Unchecked(module.path, reason) for reason in reasons)
    edges = [edge for process in context.graph.rooted for edge in process.edges]
    yield from context.platform_rules.unchecked(context, edges)
    yield from _doubtful_edges(edges)
    yield from unchecked_packs(context)
    yield from _trusted_symbols(context, [edge for edge in edges if not edge.doubt])
    processes = context.graph.processes
    if context.target.gpus and processes and all(b.gpu == GpuCode() for *_, b in context.loaded()):
        yield Unchecked(processes[0].root.path, "`--gpu` had no effect: no GPU code was found")


def _blind_spots(
    context: CheckContext, module: Module, binary: Binary, needs: Requirements
) -> Iterator[str]:
    if binary.gpu is None:
        yield "GPU support is unknown: its CUDA section is packed"
    elif is_ptx_too_new(binary.gpu.ptx_isa):
        yield f"the driver for its PTX {dotted(binary.gpu.ptx_isa)} is unknown: it is too new"
    elif needs.driver is None and (binary.gpu.sass or binary.gpu.ptx):
        yield "its driver floor is unknown: nothing tells its CUDA release"
    yield from _unseen(context, module)
    yield from context.platform_rules.blind_spots(context, module, binary)


def _unseen(context: CheckContext, module: Module) -> Iterator[str]:
    """What the recipes say that a module may load, without advising files that already ship."""
    for group in context.catalog.groups(module.name):
        absent = [
            f'"{name}"'
            for name in group.unseen_include
            if not any(matches(path, [name, f"**/{name}"]) for path in context.tree.paths())
        ]
        if absent:
            yield f"{group.unseen}, such as `include = [{', '.join(absent)}]`"
        elif group.unseen and not group.unseen_include:
            yield group.unseen


def _doubtful_edges(edges: list[Edge]) -> Iterator[Unchecked]:
    names: dict[tuple[str, str], dict[str, None]] = {}
    for edge in edges:
        if edge.doubt:
            names.setdefault((edge.importer.path, edge.doubt), {})[library_name(edge)] = None
    for (importer, doubt), libraries in names.items():
        yield Unchecked(importer, f"for {quoted(libraries, 12)}: {doubt}")


def _trusted_symbols(context: CheckContext, edges: list[Edge]) -> Iterator[Unchecked]:
    importers: dict[str, dict[str, str]] = {}
    for edge in edges:
        if edge.provider and edge.symbols and context.platform_rules.is_trusted(context, edge):
            supplier = _SUPPLIERS.get(edge.provider, context.target.system.title)
            name = context.target.os.key(edge.need.library)
            importers.setdefault(supplier, {}).setdefault(name, edge.importer.path)
    for supplier, names in importers.items():
        reason = f"the symbols of {quoted(names, 6)} are taken on trust from {supplier}"
        yield Unchecked(next(iter(names.values())), reason)


def named_libraries(context: CheckContext) -> Iterator[Finding]:
    """Note libraries that the user's modules name in a string, and so may load."""
    seen = {module.name.lower() for module in context.graph.modules}
    seen |= {edge.need.library.lower() for _, edge in context.graph.edges()}
    seen |= {base_name(path).lower() for absent in absent_packs(context) for path in absent.paths}
    tree, loaded = context.tree, {module.path for module in context.graph.modules}
    seen |= {base_name(path).lower() for path in tree.paths() if tree.find(path) in loaded}
    for process, module, binary in context.loaded():
        if module.recipe_match or process.role == Role.STRAY:
            continue
        by_owner: dict[str, list[str]] = {}
        for name in sorted(binary.mentions):
            is_new = name.lower() not in seen and name.lower() != (binary.own_name or "").lower()
            if is_new and (owner := _owner_of(context, module, name, process.machine)):
                seen.add(name.lower())
                by_owner.setdefault(owner, []).append(name)
        for names in by_owner.values():
            yield Finding(
                code=Code.MISSING_LIBRARY,
                severity=Severity.NOTE,
                module=module.path,
                library=names[0],
                kind=LoadKind.RUNTIME,
                importers=(module.path,),
                chain=tuple(process.chain(module)),
                message=f"`{module.name}` names {quoted(names)}, which the bundle does not hold",
                help=f'if it loads such a library, add `include = ["{names[0]}"]` to the recipe',
            )


def _owner_of(context: CheckContext, module: Module, name: str, machine: str) -> str | None:
    """Return a name's recipe, or the name itself, if it stands for a real file."""
    match = context.catalog.recipe_match(name)
    if (
        "%" in name
        or "*" in name
        or context.target.system.has(context.target.os.key(name), machine)
    ):
        return None
    if match and match.library.sources and match.library.choose != "toolset":
        return match.library.name
    return name if context.input_rules.beside_origin(module, name) else None
