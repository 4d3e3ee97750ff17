"""missing-symbol: the library that would be loaded lacks a name or an ordinal."""

from collections.abc import Iterable, Iterator, Sequence

from nativepkg.binary.names import demangle, nearest_symbols
from nativepkg.rules.case import Case, Use, grouped, library_name, on_edges
from nativepkg.rules.report import Finding
from nativepkg.text import count

_MOST_SHOWN = 12


def missing_symbols(case: Case) -> Iterator[Finding]:
    lacking = (use for use in case.uses() if use.edge.absent)
    for uses in grouped(lacking, lambda use: (use.edge.importer, use.edge.target)).values():
        edge = uses[0].edge
        target, importer = edge.target, edge.importer
        assert target and target.binary
        absent = list({symbol: None for use in uses for symbol in use.edge.absent})
        notes = case.origin_notes(target)
        if any(use.edge.circular for use in uses):
            notes += ("its forwarders lead in a circle and never reach code",)
        if target.known and target.known.library.choose == "toolset":
            help = f"ship a newer {target.known.library.name}"
        elif target.known:
            help = f"ship the {target.known.library.name} release that `{importer.name}` was linked against"
        else:
            help = f"ship the `{target.name}` that `{importer.name}` was linked against, or link it again"
        yield _finding(uses, absent, target.binary.exports.names(), "error", notes, help)


def missing_system_symbols(case: Case) -> Iterator[Finding]:
    system = case.world.system
    from_system = (use for use in case.uses() if use.edge.provider == "system")
    for uses in grouped(from_system, lambda u: (u.edge.importer, u.edge.need.library)).values():
        process, edge = uses[0]
        name = edge.need.library.lower()
        symbols = {symbol: None for use in uses for symbol in use.edge.symbols}
        special = {s: assembly for s in symbols if (assembly := system.assembly_for(name, s))}
        unasked = {s: one for s, one in special.items() if one.lower() not in process.assemblies}
        if unasked and process.role == "program":
            assembly = next(iter(unasked.values()))
            notes = (f"only the `{name}` of the assembly {assembly} has them",)
            help = f"add a dependency on {assembly} to the manifest of `{process.root.name}`"
            yield _finding(uses, list(unasked), (), "error", notes, help)
        exports = system.exports(name)
        if exports is None:
            continue
        absent = [
            symbol
            for symbol in symbols
            if symbol not in exports and symbol[0] != "#" and symbol not in special
        ]
        if absent:
            # Programs delay-load newer functions precisely so as to do without them.
            sure = system.host_of(name) in system.complete and edge.need.kind != "delay"
            notes = (f"nativepkg's data for {system.title} does not list them",)
            help = "look such functions up with GetProcAddress, or pass `--os` for a Windows that has them"
            yield _finding(
                uses, absent, sorted(exports), "error" if sure else "warning", notes, help
            )


def _finding(
    uses: Sequence[Use],
    absent: Sequence[str],
    exports: Iterable[str],
    severity: str,
    notes: tuple[str, ...],
    help: str,
) -> Finding:
    edge = uses[0].edge
    shown = absent[:_MOST_SHOWN]
    nearest = nearest_symbols(shown, exports)
    details = []
    for symbol in shown:
        details.append(
            f"ordinal {symbol[1:]}"
            if symbol[1:].isdecimal() and symbol[0] == "#"
            else demangle(symbol)
        )
        if nearest.get(symbol, symbol) != symbol:
            details.append(f"  nearest export: {demangle(nearest[symbol])}")
    if len(absent) > len(shown):
        details.append(f"and {len(absent) - len(shown):,} more")
    verb = "forwards to it" if edge.need.kind == "forward" else "imports"
    library = library_name(edge)
    finding = Finding(
        code="missing-symbol",
        severity=severity,
        library=library,
        symbols=tuple(absent),
        message=f"`{library}` lacks {count(len(absent), 'symbol')} that `{edge.importer.name}` {verb}",
        details=tuple(details),
        notes=notes,
        help=help,
    )
    return on_edges(uses, finding)
