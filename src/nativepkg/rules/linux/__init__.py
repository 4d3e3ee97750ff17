"""The rules that only Linux has, and its side of the shared ones."""

from collections.abc import Iterable, Sequence

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Edge, Module
from nativepkg.loader.linux.distribution import distribution
from nativepkg.rules.case import Case, Hint, Use
from nativepkg.rules.dialect import Dialect
from nativepkg.rules.linux import (
    contents,
    families,
    images,
    libraries,
    runtimes,
    symbols,
    tags,
    trust,
)
from nativepkg.rules.linux.symbols import unversioned
from nativepkg.rules.report import Report, Requirements, Unchecked


class LinuxDialect(Dialect):
    rules = (
        libraries.optional_features,
        symbols.missing_versions,
        symbols.unbound_symbols,
        images.refused_loads,
        images.missing_execute_bits,
        runtimes.old_runtimes,
        tags.broken_promises,
        runtimes.mixed_string_abis,
        families.different_releases,
        contents.bundled_glibc,
        contents.fixed_run_paths,
        contents.broken_links,
    )

    def out_of_reach(self, case: Case, use: Use, path: str) -> Hint | None:
        return libraries.out_of_reach(use)

    def why_absent(self, case: Case, use: Use) -> Hint | None:
        return libraries.why_absent(case, use)

    def why_symbols_lack(self, edge: Edge, symbols: Sequence[str]) -> Hint | None:
        return runtimes.other_string_abi(edge, symbols) or unversioned(edge, symbols)

    def load_fault(self, case: Case, module: Module, binary: Binary) -> tuple[str, str] | None:
        return None

    def how_to_keep(self, library: str, symbol: str | None) -> str:
        name = library.removeprefix("lib").removesuffix(".so")
        return f"`-Wl,--no-as-needed -l{name} -Wl,--as-needed`"

    def blind_spots(self, case: Case, module: Module, binary: Binary) -> Iterable[str]:
        return trust.blind_spots(case, module, binary)

    def is_trusted(self, case: Case, edge: Edge) -> bool:
        return not distribution(case.world.system.name).lists_exports(edge.need.library)

    def unchecked(self, case: Case, edges: Sequence[Edge]) -> Iterable[Unchecked]:
        return [*trust.trusted_symbols(case), *families.unknown_releases(case)]

    def requirements(self, case: Case, edges: Sequence[Edge], common: Requirements) -> Requirements:
        return runtimes.with_floors(case, common)

    def requirement_lines(self, report: Report) -> list[tuple[str, str]]:
        return runtimes.requirement_lines(report)

    def build_facts(self, case: Case, binary: Binary) -> dict[str, str | None]:
        return runtimes.build_facts(binary)


DIALECT = LinuxDialect()
