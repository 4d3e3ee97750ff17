"""The list of rules for Linux, and what a check of Linux files takes on trust."""

from collections.abc import Iterable, Sequence

from nativepkg.binary.facts import Binary
from nativepkg.check.context import CheckContext, Hint, PlatformRules, Use
from nativepkg.check.linux import (
    contents,
    families,
    images,
    libraries,
    runtimes,
    symbols,
    tags,
    thread_local,
)
from nativepkg.check.report import Report, Requirements, Unchecked
from nativepkg.loader.graph import Edge, Module, Provider
from nativepkg.loader.linux.distribution import distribution
from nativepkg.loader.target import Target
from nativepkg.recipe.catalog import Catalog


class LinuxRules(PlatformRules):
    """The rules for Linux, and its advice for the shared rules."""

    rules = (
        libraries.optional_features,
        symbols.missing_versions,
        symbols.unbound_symbols,
        images.refused_loads,
        thread_local.static_tls_overflows,
        images.missing_execute_bits,
        runtimes.old_runtimes,
        tags.broken_promises,
        runtimes.mixed_string_abis,
        families.different_releases,
        contents.bundled_glibc,
        contents.fixed_run_paths,
        contents.broken_links,
    )

    def out_of_reach(self, context: CheckContext, use: Use, path: str) -> Hint | None:
        return libraries.out_of_reach(use)

    def why_absent(self, context: CheckContext, use: Use) -> Hint | None:
        return libraries.why_absent(context, use)

    def why_symbols_lack(self, edge: Edge, absent: Sequence[str]) -> Hint | None:
        return runtimes.other_string_abi(edge, absent) or symbols.unversioned(edge, absent)

    def load_fault(
        self, context: CheckContext, module: Module, binary: Binary
    ) -> tuple[str, str] | None:
        return None

    def how_to_keep(self, library: str, symbol: str | None) -> str:
        name = library.removeprefix("lib").removesuffix(".so")
        return f"`-Wl,--no-as-needed -l{name} -Wl,--as-needed`"

    def blind_spots(self, context: CheckContext, module: Module, binary: Binary) -> Iterable[str]:
        if binary.is_program and module.entry.executable is None:
            yield "its execute bit cannot be read here"
        opens = binary.elf.imports_any(("dlopen", "dlmopen"))
        if opens and not module.recipe_match and not context.catalog.loads(module.name):
            yield "dlopen may load more than the plugins that ship: try `nativepkg test`"

    def is_trusted(self, context: CheckContext, edge: Edge) -> bool:
        return not distribution(context.target.system.name).lists_exports(edge.need.library)

    def unchecked(self, context: CheckContext, edges: Sequence[Edge]) -> Iterable[Unchecked]:
        for process in context.graph.rooted:
            for edge in (edge for edge in process.edges if edge.provider == Provider.HOST):
                reason = (
                    f"`{edge.need.library}` is left to a required package: `--against` checks it"
                )
                yield Unchecked(edge.importer.path, reason)
            for module, library in process.trusted.items():
                yield Unchecked(
                    module.path, f"some of its symbols are taken on trust from `{library}`"
                )
        yield from families.unknown_releases(context)

    def requirements(
        self, context: CheckContext, edges: Sequence[Edge], common: Requirements
    ) -> Requirements:
        return runtimes.with_floors(context, common)

    def requirement_lines(self, report: Report) -> list[tuple[str, str]]:
        return runtimes.requirement_lines(report)

    def build_facts(
        self, binary: Binary, catalog: Catalog, target: Target
    ) -> dict[str, str | None]:
        return runtimes.build_facts(binary)
