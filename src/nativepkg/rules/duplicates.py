"""duplicate-runtime: two of what a process should have one of."""

from collections.abc import Iterator

from nativepkg.archive.entry import same_content
from nativepkg.loader.graph import Module, Process
from nativepkg.recipe.knowledge import Singleton
from nativepkg.rules.case import Case, on_module
from nativepkg.rules.report import Finding
from nativepkg.text import join, quoted


def duplicate_runtimes(case: Case) -> Iterator[Finding]:
    singletons = [one for library in case.catalog.libraries.values() for one in library.singletons]
    singletons.sort(key=lambda one: one.aborts is None)
    kinds: dict[Module, Singleton | None] = {}
    for process in case.graph.processes:
        for module in process.via:
            if module not in kinds:
                kinds[module] = _singleton(module, singletons)
        runtimes = {module: kind for module in process.via if (kind := kinds[module])}
        yield from _two_runtimes(case, process, runtimes)
        yield from _two_files(case, process, runtimes)


def _singleton(module: Module, singletons: list[Singleton]) -> Singleton | None:
    for one in singletons if module.binary else ():
        export = module.binary.exports.find(one.exports) if module.binary else None
        if export is not None and export.forward is None:
            return one
    return None


def _two_runtimes(
    case: Case, process: Process, runtimes: dict[Module, Singleton]
) -> Iterator[Finding]:
    for kind in dict.fromkeys(one.kind for one in runtimes.values()):
        alike = [module for module, one in runtimes.items() if one.kind == kind]
        fatal = [module for module in alike if runtimes[module].aborts]
        modules = fatal if len(fatal) > 1 else alike
        if len(modules) < 2 or all(module.host for module in modules):
            continue
        effect = runtimes[fatal[0]].aborts if len(fatal) > 1 else None
        finding = Finding(
            code="duplicate-runtime",
            severity="error" if effect else "warning",
            library=modules[-1].name,
            message=f"one process loads more than one {kind}: {quoted(m.path for m in modules)}",
            notes=(
                effect or "each starts its own threads, and they compete for the cores",
                *case.origin_notes(*modules),
            ),
            help=f"build every library against one {kind}, and ship that one only",
        )
        yield on_module(process, modules[-1], finding)


def _two_files(
    case: Case, process: Process, runtimes: dict[Module, Singleton]
) -> Iterator[Finding]:
    """A name stands for one module in a process, whichever folder wins."""
    tree = case.world.tree
    folders = dict.fromkeys(module.folder for module in process.via if not module.host)
    imported = {edge.target for edge in process.edges if edge.need.folders is None}
    for module in process.via:
        if module not in imported or (len(folders) < 2 and not module.host):
            continue
        for path in filter(None, (tree.find(join(folder, module.name)) for folder in folders)):
            twin = case.world.module(path)
            if twin is module or (twin in runtimes and module in runtimes):
                continue
            if not same_content(module.entry, twin.entry):
                effect = runtimes[module].aborts if module in runtimes else None
                winner = f"{module.host}'s" if module.host else f"`{module.path}`"
                finding = Finding(
                    code="duplicate-runtime",
                    severity="error" if effect else "warning",
                    library=module.name,
                    message=f"two different files are named `{module.name}`: {winner} and `{path}`",
                    notes=(
                        f"if both come to be loaded, {effect}"
                        if effect
                        else "whichever is loaded first serves every importer",
                    ),
                    help="ship one file under this name, new enough for all its importers",
                )
                yield on_module(process, module, finding)
