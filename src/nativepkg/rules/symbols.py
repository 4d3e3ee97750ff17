"""missing-symbol: the library that would be loaded lacks a name or an ordinal."""

from collections.abc import Iterable, Iterator, Sequence

from nativepkg.binary.names import demangle, nearest_symbols
from nativepkg.loader.graph import Module
from nativepkg.loader.system import System
from nativepkg.rules.case import Case, Use, by_library, grouped, library_name, on_edges
from nativepkg.rules.report import Finding
from nativepkg.text import base_name, count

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
        help = _cure(target, importer)
        yield _finding(uses, absent, target.binary.exports.names(), "error", notes, help)


def _cure(target: Module, importer: Module) -> str:
    linked = f"that `{importer.name}` was linked against"
    if target.known is None:
        return f"ship the `{target.name}` {linked}, or link it again"
    library = target.known.library
    if library.choose == "toolset":
        return f"ship a newer {library.name}"
    return f"ship the {library.name} release {linked}"


def missing_system_symbols(case: Case) -> Iterator[Finding]:
    system = case.world.system
    from_system = [use for use in case.uses() if use.edge.provider == "system"]
    yield from _without_assembly(system, from_system)
    by_table = grouped(from_system, lambda u: (u.edge.importer, by_library(u), u.edge.need.kind))
    for (_, name, kind), uses in by_table.items():
        symbols = {symbol: None for use in uses for symbol in use.edge.symbols}
        absent = _unlisted(system, name, symbols)
        if not absent:
            continue
        named = [symbol for symbol in absent if not _is_ordinal(symbol)]
        sure = bool(named) and system.host_of(name) in system.complete
        note = f"nativepkg's data for {system.title} does not list them"
        help = "look them up with GetProcAddress, or pass `--os` for a Windows that has them"
        newer = system.successor
        if any(_is_foreign(system, name, s) for s in absent) or _ships(case, name, absent):
            sure, note = True, f"Windows loads a `{name}` of its own"
            help = "rename yours" + ("" if system.is_fixed(name) else ", or put it by the program")
        elif newer and len(_unlisted(newer, name, absent)) < len(absent):
            sure, note = True, f"it takes {newer.title} to have them"
            help = f"look them up with GetProcAddress, or pass `--os {newer.name}`"
        # Programs delay-load newer functions precisely so as to do without them.
        severity = "error" if sure and kind != "delay" else "warning"
        yield _finding(uses, absent, sorted(system.exports(name) or ()), severity, (note,), help)


def _ships(case: Case, name: str, symbols: Sequence[str]) -> bool:
    """Whether the bundle has a library of this name that the symbols were meant for."""
    if case.world.system.is_api_set(name):
        return False
    paths = [path for path in case.world.tree.entries if base_name(path).lower() == name]
    binaries = filter(None, (case.world.module(path).binary for path in paths))
    return any(all(map(binary.exports.find, symbols)) for binary in binaries)


def _unlisted(system: System, name: str, symbols: Iterable[str]) -> list[str]:
    """The symbols that a system's library lacks, as far as there is data to tell."""
    exports = system.exports(name)
    if exports is None:
        return [symbol for symbol in symbols if _is_foreign(system, name, symbol)]
    absent = [s for s in symbols if s not in exports and not system.assembly_for(name, s)]
    if absent and not system.lists_ordinals(name):
        return [symbol for symbol in absent if not _is_ordinal(symbol)]
    return absent


def _is_ordinal(symbol: str) -> bool:
    return symbol.startswith("#") and symbol[1:].isdecimal()


def _is_foreign(system: System, name: str, symbol: str) -> bool:
    return symbol.startswith(("?", "_ZN")) and name not in system.cpp_libraries


def _without_assembly(system: System, from_system: Sequence[Use]) -> Iterator[Finding]:
    """Exports that only a side-by-side version of a system library has."""

    def unasked(use: Use) -> dict[str, str]:
        special = system.assembly_exports(by_library(use))
        wanted = {symbol: special[symbol] for symbol in use.edge.symbols if symbol in special}
        return {s: one for s, one in wanted.items() if one.lower() not in use.process.assemblies}

    lacking = (use for use in from_system if use.process.role == "program" and unasked(use))
    for (_, name), uses in grouped(lacking, lambda u: (u.edge.importer, by_library(u))).items():
        symbols = unasked(uses[0])
        assembly = next(iter(symbols.values()))
        notes = (f"only the `{name}` of the assembly {assembly} has them",)
        help = f"add a dependency on {assembly} to the manifest of `{uses[0].process.root.name}`"
        yield _finding(uses, list(symbols), (), "error", notes, help)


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
        details.append(f"ordinal {symbol[1:]}" if _is_ordinal(symbol) else demangle(symbol))
        if nearest.get(symbol, symbol) != symbol:
            details.append(f"  nearest export: {demangle(nearest[symbol])}")
    if len(absent) > len(shown):
        details.append(f"and {len(absent) - len(shown):,} more")
    verb = "forwards to it" if edge.need.kind == "forward" else "imports"
    library, lacked = library_name(edge), count(len(absent), "symbol")
    finding = Finding(
        code="missing-symbol",
        severity=severity,
        library=library,
        symbols=tuple(absent),
        message=f"`{library}` lacks {lacked} that `{edge.importer.name}` {verb}",
        details=tuple(details),
        notes=notes,
        help=help,
    )
    return on_edges(uses, finding)
