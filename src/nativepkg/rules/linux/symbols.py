"""missing-symbol: a symbol version that a library lacks, and symbols that point at no library."""

from collections.abc import Iterator

from nativepkg.loader.linux.distribution import runtime_of
from nativepkg.rules.case import Case, grouped, library_name, on_edges, on_module
from nativepkg.rules.report import Finding
from nativepkg.rules.symbols import listed
from nativepkg.text import count, quoted


def missing_versions(case: Case) -> Iterator[Finding]:
    """Those of the C and C++ runtime are `old-runtime`."""
    lacking = (use for use in case.uses() if not all(map(runtime_of, use.edge.lacked)))
    for uses in grouped(lacking, lambda use: (use.edge.importer, use.edge.need.library)).values():
        edge = uses[0].edge
        library, importer = library_name(edge), edge.importer.name
        whose = "" if edge.target else f" on {case.world.system.title}"
        finding = Finding(
            code="missing-symbol",
            severity="error",
            library=library,
            symbols=tuple(edge.absent),
            message=f"`{library}`{whose} lacks {count(len(edge.lacked), 'symbol version')} "
            f"that `{importer}` needs: {quoted(edge.lacked)}",
            details=listed(list(edge.absent), ()),
            notes=case.origin_notes(edge.target),
            help=f"ship the `{library}` that `{importer}` was linked against, or link it again",
        )
        yield on_edges(uses, finding)


def unbound_symbols(case: Case) -> Iterator[Finding]:
    for process in case.graph.processes:
        for module, symbols in process.unbound.items():
            help = f"link `{module.name}` with the library that has them; `-Wl,-z,defs` checks that"
            if process.role != "program":
                help += ". If its host defines them, name the host with `--against`"
            finding = Finding(
                code="missing-symbol",
                severity="error",
                module=module.path,
                library=module.name,
                symbols=tuple(symbols),
                message=f"no library that is loaded defines {count(len(symbols), 'symbol')} "
                f"that `{module.name}` imports",
                details=listed(symbols, ()),
                notes=case.origin_notes(module),
                help=help,
            )
            yield on_module(process, module, finding)
