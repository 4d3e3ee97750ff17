"""old-runtime, debug-runtime, mixed-runtime: the C and C++ runtime."""

import re
from collections.abc import Iterator

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Edge, Module, Process
from nativepkg.recipe.knowledge import Crash
from nativepkg.rules.case import Case, grouped, library_name, on_edges, on_module
from nativepkg.rules.report import Finding
from nativepkg.text import dotted, matches, numbers, quoted

# A free function whose signature holds only built-in types shares no C++ object.
_PLAIN_FUNCTION = re.compile(r"\?[^?].*?@@Y[A-Z](?:[PQA]E?[A-D]|_?[C-OXW])+@?Z")
_FIRST_MSVC_LINKER = 6
_SHARED_RUNTIME_LINKER = 14


def toolset_of(binary: Binary | None) -> tuple[int, ...]:
    """The toolset that linked a module, where it is one that shares the current runtime."""
    return binary.linker if binary and binary.linker[0] == _SHARED_RUNTIME_LINKER else ()


def is_toolset_edge(case: Case, edge: Edge) -> bool:
    known = case.known(edge)
    return known is not None and known.library.choose == "toolset"


def _release(module: Module | None) -> tuple[int, ...]:
    return module.binary.version.file if module and module.binary else ()


def old_runtimes(case: Case) -> Iterator[Finding]:
    outdated = (
        use
        for use in case.uses()
        if is_toolset_edge(case, use.edge)
        and () < _release(use.edge.target)[:2] < toolset_of(use.edge.importer.binary)
    )
    for release, uses in grouped(outdated, lambda use: _release(use.edge.target)).items():
        crashing = [(use, crash) for use in uses if (crash := _crash(use.edge))]
        newest = max(toolset_of(use.edge.importer.binary) for use in uses)
        uses = [use for use, _ in crashing] or uses
        edge = uses[0].edge
        assert edge.target and edge.target.known
        effect = "it loads, but Microsoft supports only a runtime as new as the newest toolset"
        finding = Finding(
            code="old-runtime",
            severity="error" if crashing else "warning",
            library=edge.target.name,
            message=f"`{edge.target.name}` {dotted(release[:3])} is older than the toolset of "
            f"`{edge.importer.name}` ({dotted(toolset_of(edge.importer.binary))})",
            notes=(crashing[0][1].effect if crashing else effect, *case.origin_notes(edge.target)),
            help=f'ship a newer runtime: `--with "{edge.target.known.library.name}>={dotted(newest)}"`',
        )
        yield on_edges(uses, finding)


def _crash(edge: Edge) -> Crash | None:
    assert edge.target and edge.target.known
    for crash in edge.target.known.library.crashes:
        threshold = numbers(crash.older_than)
        if (
            matches(edge.target.name, [crash.file])
            and _release(edge.target) < threshold <= toolset_of(edge.importer.binary)
            and crash.imports in edge.symbols
            and crash.without not in edge.symbols
        ):
            return crash
    return None


def _is_debug(case: Case, edge: Edge) -> bool:
    known = case.known(edge)
    return known is not None and known.provides.debug


def debug_runtimes(case: Case) -> Iterator[Finding]:
    if case.settings.config == "debug":
        return
    debug = (u for u in case.uses() if _is_debug(case, u.edge) and not _is_runtime(u.edge.importer))
    for importer, uses in grouped(debug, lambda use: use.edge.importer).items():
        names = dict.fromkeys(library_name(use.edge) for use in uses)
        finding = Finding(
            code="debug-runtime",
            severity="error",
            library=next(iter(names)),
            message=f"`{importer.path}` is a debug build: it imports {quoted(names)}",
            notes=("only Visual Studio installs the debug runtime, and it may not be distributed",),
            help="build as Release; for a bundle that stays among your own machines, pass `--config debug`",
        )
        yield on_edges(uses, finding)


def _is_runtime(module: Module) -> bool:
    return module.known is not None and module.known.library.choose == "toolset"


def runtime_of(case: Case, binary: Binary) -> str | None:
    """`debug`, `release`, `system` or `static`; None where it is not Microsoft's toolchain."""
    kinds = set()
    for item in binary.imports:
        known = case.catalog.known(item.library)
        if known and known.provides.debug:
            kinds.add("debug")
        elif known and known.provides.c_runtime:
            kinds.add("release")
        elif case.world.system.is_c_runtime(item.library):
            kinds.add("system")
    fallback = "static" if binary.linker[0] >= _FIRST_MSVC_LINKER and not binary.managed else None
    return next((kind for kind in ("debug", "release", "system") if kind in kinds), fallback)


def _shares_objects(edge: Edge) -> bool:
    return any(s.startswith("?") and not _PLAIN_FUNCTION.fullmatch(s) for s in edge.symbols)


def mixed_runtimes(case: Case) -> Iterator[Finding]:
    runtimes = {module: runtime_of(case, binary) for _, module, binary in case.loaded()}
    for process in case.graph.processes:
        own = {m: runtimes.get(m) for m, _ in process.binaries() if not _is_runtime(m)}
        debug = [module for module, kind in own.items() if kind == "debug"]
        release = [
            m
            for m, kind in own.items()
            if kind == "release" and debug and not _by_design(process, m)
        ]
        if debug and release:
            culprit = debug[0] if len(debug) <= len(release) else release[0]
            finding = Finding(
                code="mixed-runtime",
                severity="error",
                library=culprit.name,
                message=f"debug and release builds share one process: {quoted(m.name for m in debug)} "
                f"against {quoted(m.name for m in release)}",
                notes=(
                    "their standard-library objects differ in layout, so they corrupt each other",
                ),
                help="build everything in one configuration, against libraries of that configuration",
            )
            yield on_module(process, culprit, finding)

    crossing = [
        (use, module)
        for use in case.uses()
        if use.edge.target in runtimes and use.edge.target and not _is_runtime(use.edge.target)
        for module in (use.edge.target, use.edge.importer)
        if runtimes.get(module) == "static" and _shares_objects(use.edge)
    ]
    if crossing:
        static = dict.fromkeys(module.name for _, module in crossing)
        uses = grouped((use for use, _ in crossing), lambda use: None)[None]
        finding = Finding(
            code="mixed-runtime",
            severity="warning",
            library=next(iter(static)),
            message=f"C++ objects cross between modules, and the C runtime is static in {quoted(static)}",
            notes=(
                "each static runtime (/MT, /MTd) has its own state, so such modules "
                "fail as they initialise (0xc0000142) or when one frees what another made",
            ),
            help="build shared libraries and their users with /MD, or link everything statically",
        )
        yield on_edges(uses, finding)


def _by_design(process: Process, module: Module) -> bool:
    """Upstream's debug packages hold release helpers that they only call through C."""
    edges = [edge for edge in process.edges if edge.target is module]
    vouched = module.known is not None or all(edge.importer.known for edge in edges)
    family = module.known is not None and module.known.provides.family == "linker"
    return bool(edges) and vouched and not family and not any(map(_shares_objects, edges))
