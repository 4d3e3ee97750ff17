"""old-runtime, debug-runtime, mixed-runtime: the C and C++ runtime."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from nativepkg.binary.debug_heap import has_debug_heap
from nativepkg.binary.facts import Binary
from nativepkg.check.context import CheckContext, Use, grouped, library_name, on_edges, on_module
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import Edge, Module, Process, Provider
from nativepkg.loader.target import Target
from nativepkg.loader.windows.walk import windows_of
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.codes import Code
from nativepkg.recipe.knowledge import Crash
from nativepkg.util.text import dotted, matches, numbers, quoted

# A free function whose signature holds only built-in types shares no C++ object.
_PLAIN_FUNCTION = re.compile(r"\?[^?].*?@@Y[A-Z](?:[PQA]E?[A-D]|_?[C-OXW])+@?Z")
_FIRST_MSVC_LINKER = 6
_SHARED_RUNTIME_LINKER = 14
_LLD_VERSION = (14, 0)
"""The linker version that lld writes, whichever toolset's headers and libraries it was given."""


class CRuntime(StrEnum):
    """The C runtime that a module uses. Where several apply, the first counts."""

    DEBUG = "debug"
    RELEASE = "release"
    SYSTEM = "system"
    STATIC = "static"


_Runtimes = Mapping[Module, CRuntime | None]


def toolset_of(binary: Binary | None) -> tuple[int, ...]:
    """Return the version of the toolset that linked a module, if it is a 14.x."""
    return binary.pe.linker if binary and binary.pe.linker[0] == _SHARED_RUNTIME_LINKER else ()


def is_toolset_edge(context: CheckContext, edge: Edge) -> bool:
    """Whether an edge asks for a part of the compiler's runtime."""
    match = context.recipe_match(edge)
    return match is not None and match.library.choose == "toolset"


def _release(module: Module | None) -> tuple[int, ...]:
    return module.binary.version.file if module and module.binary else ()


def old_runtimes(context: CheckContext) -> Iterator[Finding]:
    """Report a C++ runtime that is older than its importers' toolset."""
    outdated = (use for use in context.uses() if _needs_newer(context, use.edge))
    for release, uses in grouped(outdated, lambda use: _release(use.edge.target)).items():
        newest = max(_needs_newer(context, use.edge) for use in uses)
        crashing = [use for use in uses if _crash(context, use.edge)]
        certain = [use for use in crashing if tells_toolset(use.edge.importer.binary)]
        uses = certain or crashing or uses
        edge = uses[0].edge
        assert edge.target and edge.target.recipe_match
        crash, toolset = _crash(context, edge), toolset_of(edge.importer.binary)
        runtime, importer = f"`{edge.target.name}` {dotted(release[:3])}", edge.importer.name
        message = f"{runtime} is older than the toolset of `{importer}` ({dotted(toolset)})"
        effect = "it loads, but Microsoft supports only a runtime as new as the newest toolset"
        if crash and certain:
            effect = crash.effect
        elif crash:
            message = f"{runtime} may be older than the toolset of `{importer}`"
            effect = f"its imports suggest {crash.older_than} or later; if so, {crash.effect}"
        finding = Finding(
            code=Code.OLD_RUNTIME,
            severity=Severity.ERROR if certain else Severity.WARNING,
            library=edge.target.name,
            message=message,
            notes=(effect, *context.origin_notes(edge.target)),
            help=_newer_runtime(uses[0], dotted(newest)),
        )
        yield on_edges(uses, finding)


def _newer_runtime(use: Use, release: str) -> str:
    """The fix for an old runtime. A process keeps the first that it loads, which is the host's."""
    process, edge = use
    assert edge.target and edge.target.recipe_match
    rebuild = f"build `{edge.importer.name}` with the static runtime (/MT) or an older toolset"
    if edge.target.host:
        return (
            "the host loads its own first, so a newer one of yours is ignored: "
            f"have the host updated to one with {release} or later, or {rebuild}"
        )
    if edge.target in process.preloaded:
        return (
            f"the host loads `{edge.target.path}` first, so a newer one elsewhere is ignored: "
            f"replace that file and its siblings with {release} or later, or {rebuild}"
        )
    return f'ship a newer runtime: `--with "{edge.target.recipe_match.library.name}>={release}"`'


def runtime_needed(context: CheckContext, edge: Edge) -> tuple[int, ...]:
    """Return the oldest runtime that an importer works with, by its toolset and imports."""
    floors = (numbers(crash.older_than) for crash in _exposed_to(context, edge))
    return max([toolset_of(edge.importer.binary), *floors])


def tells_toolset(binary: Binary | None) -> bool:
    """Whether a binary's linker version identifies its toolset. That of lld does not."""
    return toolset_of(binary) > _LLD_VERSION


def _needs_newer(context: CheckContext, edge: Edge) -> tuple[int, ...]:
    """The release that the importer needs, if the runtime that it gets is older."""
    if not is_toolset_edge(context, edge) or not _release(edge.target):
        return ()
    needed = runtime_needed(context, edge)
    return needed if _release(edge.target)[:2] < needed else ()


def _exposed_to(context: CheckContext, edge: Edge) -> Iterator[Crash]:
    """The crashes that an importer would meet with an old enough runtime."""
    match, toolset = context.recipe_match(edge), toolset_of(edge.importer.binary)
    for crash in match.library.crashes if match else ():
        if (
            matches(edge.need.library, [crash.file])
            and (toolset >= numbers(crash.older_than) or toolset == _LLD_VERSION)
            and crash.imports in edge.symbols
            and crash.without not in edge.symbols
        ):
            yield crash


def _crash(context: CheckContext, edge: Edge) -> Crash | None:
    release = _release(edge.target)
    return next((c for c in _exposed_to(context, edge) if release < numbers(c.older_than)), None)


def _is_debug(context: CheckContext, edge: Edge) -> bool:
    match = context.recipe_match(edge)
    return match is not None and match.provides.debug


def debug_runtimes(context: CheckContext) -> Iterator[Finding]:
    """Report debug builds, unless the target is for debugging."""
    if context.target.config == "debug":
        return
    debug = (
        u
        for u in context.uses()
        if _is_debug(context, u.edge) and not u.edge.importer.is_msvc_runtime
    )
    for importer, uses in grouped(debug, lambda use: use.edge.importer).items():
        names = dict.fromkeys(library_name(use.edge) for use in uses)
        finding = Finding(
            code=Code.DEBUG_RUNTIME,
            severity=Severity.ERROR,
            library=next(iter(names)),
            message=f"`{importer.path}` is a debug build: it imports {quoted(names)}",
            notes=("only Visual Studio installs the debug runtime, and it may not be distributed",),
            help="build as Release; if it stays on your own machines, pass `--config debug`",
        )
        yield on_edges(uses, finding)


def runtime_of(binary: Binary, catalog: Catalog, target: Target) -> CRuntime | None:
    """Return the C runtime that a binary uses, or None if Microsoft's tools did not link it."""
    kinds = set()
    for item in binary.imports:
        match = catalog.recipe_match(item.library)
        if match and match.provides.debug:
            kinds.add(CRuntime.DEBUG)
        elif match and match.provides.c_runtime:
            kinds.add(CRuntime.RELEASE)
        elif windows_of(target).is_c_runtime(item.library):
            kinds.add(CRuntime.SYSTEM)
    if binary.pe.linker[0] >= _FIRST_MSVC_LINKER and not binary.pe.managed:
        kinds.add(CRuntime.STATIC)
    return next((kind for kind in CRuntime if kind in kinds), None)


def _shares_objects(edge: Edge) -> bool:
    return any(s.startswith("?") and not _PLAIN_FUNCTION.fullmatch(s) for s in edge.symbols)


def mixed_runtimes(context: CheckContext) -> Iterator[Finding]:
    """Report debug with release builds, and C++ objects shared across static runtimes."""
    runtimes = {
        module: runtime_of(module.binary, context.catalog, context.target)
        for module in {module for process in context.graph.processes for module in process.via}
        if module.binary and not module.is_msvc_runtime
    }
    for process in context.graph.processes:
        yield from _debug_with_release(process, runtimes)
    yield from _static_runtimes(context, runtimes)


def _debug_with_release(process: Process, runtimes: _Runtimes) -> Iterator[Finding]:
    hosted = (e.target for e in process.edges if e.target and e.target.host and _shares_objects(e))
    modules = [*(module for module, _ in process.binaries()), *dict.fromkeys(hosted)]
    debug = [module for module in modules if runtimes.get(module) is CRuntime.DEBUG]
    if not debug:
        return
    release = [
        m for m in modules if runtimes.get(m) is CRuntime.RELEASE and not _by_design(process, m)
    ]
    if release:
        culprit = min(debug, release, key=len)[0]
        finding = Finding(
            code=Code.MIXED_RUNTIME,
            severity=Severity.ERROR,
            library=culprit.name,
            message="debug and release builds share one process: "
            f"{quoted(m.name for m in debug)} against {quoted(m.name for m in release)}",
            notes=("their standard-library objects differ in layout, so they corrupt each other",),
            help="build everything in one configuration, against libraries of that configuration",
        )
        yield on_module(process, culprit, finding)


def _static_runtimes(context: CheckContext, runtimes: _Runtimes) -> Iterator[Finding]:
    def static_ends(edge: Edge) -> list[Module]:
        if edge.target is None or edge.target not in runtimes or _within_a_release(context, edge):
            return []
        ends = [end for end in (edge.target, edge.importer) if runtimes.get(end) is CRuntime.STATIC]
        return ends if ends and _shares_objects(edge) else []

    crossing = [use for use in context.uses() if static_ends(use.edge)]
    modules = {end for use in crossing for end in static_ends(use.edge)}
    debug = {module for module in modules if has_debug_heap(module.entry.chunks())}

    def at_fault(edge: Edge) -> list[Module]:
        return [end for end in static_ends(edge) if end in debug] or static_ends(edge)

    for is_debug, uses in grouped(crossing, lambda use: at_fault(use.edge)[0] in debug).items():
        static = list({end.name: None for use in uses for end in at_fault(use.edge)})
        what = "the debug C runtime is static (/MTd)" if is_debug else "the C runtime is static"
        finding = Finding(
            code=Code.MIXED_RUNTIME,
            severity=Severity.ERROR if is_debug else Severity.WARNING,
            library=static[0],
            message=f"modules share C++ objects, and {what} in {quoted(static)}",
            notes=(
                "each static runtime (/MT, /MTd) has its own state, so such modules "
                "fail as they initialise (0xc0000142) or when one frees what another made",
            ),
            help="build shared libraries and their users with /MD, or link everything statically",
        )
        yield replace(on_edges(uses, finding), path=at_fault(uses[0].edge)[0].path)


def _within_a_release(context: CheckContext, edge: Edge) -> bool:
    """Whether both ends are parts of one vendor's release.

    A vendor's parts are made to work together, whatever runtime they carry.
    """
    folder = edge.importer.folder
    if context.installation.in_one_package(edge):
        return True
    if edge.target and edge.target.folder == folder and "node_modules" in folder.split("/"):
        return True
    importer, library = (
        edge.importer.recipe_match,
        edge.target.recipe_match if edge.target else None,
    )
    return bool(
        importer
        and library
        and importer.library is library.library
        and importer.provides.family == "release"
    )


def _by_design(process: Process, module: Module) -> bool:
    """Whether a release module is one that an upstream debug package only calls through C."""
    edges = [edge for edge in process.edges if edge.target is module]
    vouched = module.recipe_match is not None or all(edge.importer.recipe_match for edge in edges)
    family = module.recipe_match is not None and module.recipe_match.provides.family == "linker"
    return bool(edges) and vouched and not family and not any(map(_shares_objects, edges))


def vcredist(context: CheckContext, edges: Sequence[Edge]) -> str | None:
    """Return the oldest Visual C++ Redistributable that the customer needs, if any."""
    toolsets = [
        runtime_needed(context, edge) or (14, 0)
        for edge in edges
        if is_toolset_edge(context, edge)
        and not _is_debug(context, edge)
        and (edge.is_missing or edge.provider in (Provider.VCREDIST, Provider.HOST))
    ]
    toolsets += [(14, 0)] if context.input_rules.inherits_runtime() else []
    return dotted(max(toolsets)) if toolsets else None
