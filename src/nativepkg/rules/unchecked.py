"""What a check could not see, and the leads that it has."""

from collections.abc import Iterator

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Module
from nativepkg.rules.case import Case
from nativepkg.rules.report import Finding, Requirements, Unchecked
from nativepkg.rules.runtimes import is_toolset_edge
from nativepkg.text import quoted

_LOADERS = ("LoadLibraryA", "LoadLibraryW")
_SUPPLIERS = {
    "driver": "the customer's NVIDIA driver",
    "python": "Python",
    "vcredist": "the installed Visual C++ Redistributable",
    "host": "the host",
}


def unchecked(case: Case, needs: Requirements) -> Iterator[Unchecked]:
    for _, module, binary in case.loaded():
        if binary.gpu is None:
            yield Unchecked(module.path, "GPU support is unknown: its CUDA section is packed")
        elif needs.driver is None and (binary.gpu.sass or binary.gpu.ptx):
            yield Unchecked(
                module.path, "its driver floor is unknown: nothing tells its CUDA release"
            )
        if binary.managed:
            yield Unchecked(
                module.path, "it is .NET code, whose runtime and references are not followed"
            )
        elif _loads_by_name(case, module, binary):
            reason = (
                "it calls LoadLibrary, and no recipe says for what: `nativepkg test` shows that"
            )
            yield Unchecked(module.path, reason)
    yield from _unchecked_symbols(case)
    if (
        case.settings.gpus
        and needs.gpus == ()
        and not any(b.gpu and any(b.gpu) for _, _, b in case.loaded())
    ):
        yield Unchecked(
            case.graph.processes[0].root.path, "`--gpu` had no effect: no GPU code was found"
        )


def _loads_by_name(case: Case, module: Module, binary: Binary) -> bool:
    if module.known or case.catalog.loads(module.name):
        return False
    return any(map(binary.imports_symbol, _LOADERS))


def _unchecked_symbols(case: Case) -> Iterator[Unchecked]:
    system = case.world.system
    outside: dict[str, dict[str, str]] = {}
    for process in case.graph.rooted:
        for edge in process.edges:
            name, target = edge.need.library.lower(), edge.target
            if edge.provider == "system":
                exports = system.exports(name)
                ordinals = [s for s in edge.symbols if s[0] == "#" and s not in (exports or ())]
                if (exports is None and edge.symbols) or ordinals:
                    outside.setdefault(system.title, {}).setdefault(name, edge.importer.path)
            elif edge.provider and edge.symbols:
                outside.setdefault(_SUPPLIERS[edge.provider], {}).setdefault(
                    name, edge.importer.path
                )
            elif (
                target
                and target.binary
                and is_toolset_edge(case, edge)
                and not target.binary.version.file
            ):
                yield Unchecked(target.path, "it has no version resource, so its age is unknown")
            elif (
                target
                and edge.need.rule
                and edge.need.rule.moved_by
                and target.folder not in (edge.need.folders or ())
            ):
                reason = f"it is only found if `{edge.need.rule.moved_by}` names its folder"
                yield Unchecked(target.path, reason)
    for supplier, names in outside.items():
        reason = f"the symbols of {quoted(names, 6)} are taken on trust from {supplier}"
        yield Unchecked(next(iter(names.values())), reason)


def named_libraries(case: Case) -> Iterator[Finding]:
    """A library that a module of the user's only names as a string may be one that it loads."""
    present = {module.name.lower() for module in case.graph.modules}
    present |= {edge.need.library.lower() for _, edge in case.graph.edges()}
    for process, module, binary in case.loaded():
        if module.known or process.role == "stray":
            continue
        for name in sorted(binary.mentions):
            if name.lower() in present or name.lower() == (binary.own_name or "").lower():
                continue
            known = case.catalog.known(name)
            fetchable = known and known.library.sources and known.library.choose != "toolset"
            beside = not case.world.system.has(
                name.lower(), process.machine
            ) and case.beside_origin(module, name)
            if (fetchable or beside) and "%" not in name and "*" not in name:
                present.add(name.lower())
                finding = Finding(
                    code="missing-library",
                    severity="note",
                    module=module.path,
                    library=name,
                    kind="runtime",
                    importers=(module.path,),
                    chain=tuple(process.chain(module)),
                    message=f"`{module.name}` holds the name `{name}`, which is not in the bundle",
                    help=f'if it loads that library, add `include = ["{name}"]` to the recipe',
                )
                yield finding
