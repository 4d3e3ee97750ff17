"""The rules that only Windows has, and its side of the shared ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Edge, Module
from nativepkg.loader.system import system
from nativepkg.rules.case import Case, Hint, Use
from nativepkg.rules.dialect import Dialect
from nativepkg.rules.report import Report, Requirements, Unchecked
from nativepkg.rules.windows import contents, images, libraries, runtimes, symbols, trust
from nativepkg.text import dotted


class WindowsDialect(Dialect):
    rules = (
        libraries.hidden_by_windows,
        libraries.optional_features,
        symbols.missing_system_symbols,
        images.large_images,
        runtimes.old_runtimes,
        runtimes.debug_runtimes,
        runtimes.mixed_runtimes,
        contents.bundled_windows,
        contents.bad_paths,
    )

    def out_of_reach(self, case: Case, use: Use, path: str) -> Hint | None:
        known = case.known(use.edge)
        return None if known and known.provides.assembly else libraries.out_of_reach(use, path)

    def why_absent(self, case: Case, use: Use) -> Hint | None:
        return libraries.why_absent(case, use.edge)

    def why_symbols_lack(self, edge: Edge, symbols: Sequence[str]) -> Hint | None:
        return None

    def load_fault(self, case: Case, module: Module, binary: Binary) -> tuple[str, str] | None:
        return images.load_fault(case, module, binary)

    def how_to_keep(self, library: str, symbol: str | None) -> str:
        flag = f"`/INCLUDE:{symbol}`" if symbol else "`/INCLUDE:` with one of its exports"
        return f"{library.removesuffix('.dll')}.lib and {flag}"

    def blind_spots(self, case: Case, module: Module, binary: Binary) -> Iterable[str]:
        return trust.blind_spots(case, module, binary)

    def is_trusted(self, case: Case, edge: Edge) -> bool:
        return trust.is_trusted(case, edge)

    def unchecked(self, case: Case, edges: Sequence[Edge]) -> Iterable[Unchecked]:
        return trust.doubtful_targets(case, edges)

    def requirements(self, case: Case, edges: Sequence[Edge], common: Requirements) -> Requirements:
        return replace(common, vcredist=runtimes.vcredist(case, edges))

    def requirement_lines(self, report: Report) -> list[tuple[str, str]]:
        needs = report.requirements
        runtime = (
            f"Redistributable {needs.vcredist} or later" if needs.vcredist else "none to install"
        )
        return [
            ("Windows", f"{system(needs.os).title} ({report.platform})"),
            ("VC++ runtime", runtime),
        ]

    def build_facts(self, case: Case, binary: Binary) -> dict[str, str | None]:
        return {
            "toolset": dotted(binary.pe.linker),
            "crt": runtimes.runtime_of(case, binary),
            "signed": "yes" if binary.pe.signed else "no",
        }


DIALECT = WindowsDialect()
