"""What rules are given, and the helpers that they build findings with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from nativepkg.archive.entry import Entry
from nativepkg.archive.tree import Tree
from nativepkg.binary.facts import Binary
from nativepkg.check.report import SEVERITIES, Finding, Report, Requirements, Severity, Unchecked
from nativepkg.loader.graph import Edge, Graph, Module, Process, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.target import Target
from nativepkg.loader.walk import walk
from nativepkg.recipe.catalog import Catalog, RecipeMatch
from nativepkg.recipe.manifest import Component
from nativepkg.util.frozen import frozen

K = TypeVar("K", bound=Hashable)


class Hint(NamedTuple):
    """A cause and a fix for a finding. Either may be left to a more general hint."""

    note: str | None = None
    help: str | None = None


class InputRules:
    """What the kind of input adds to a check. A folder or a zip adds nothing."""

    def load_graph(self, installation: Installation, target: Target) -> Graph:
        """Work out the load graph."""
        return walk(installation, target)

    def findings(self, context: "CheckContext") -> Iterable[Finding]:
        """Yield the faults that only this kind of input can have."""
        return ()

    def revised(self, context: "CheckContext", findings: list[Finding]) -> Iterable[Finding]:
        """Merge the findings that have one cause."""
        return findings

    def package_of(self, path: str) -> str:
        """Name a file's package, where packages are used apart and share no process or folder."""
        return ""

    def unchecked(self, context: "CheckContext") -> Iterable[Unchecked]:
        """Yield what cannot be checked in this kind of input."""
        return ()

    def third_party(self, installation: Installation) -> dict[str, Component]:
        """Map the path of each third-party file to its package."""
        there = (
            f for f in installation.listed_files() if not f.pack or installation.tree.find(f.path)
        )
        return {file.path: file.package for file in there if file.package}

    def hint(self, library: str) -> Hint:
        """Say why a library was not vendored, given its lower-case name."""
        return Hint()

    def advice(self, context: "CheckContext", use: "Use", stranded: str | None) -> Hint:
        """Say what to do about a missing library, of which a copy may lie at `stranded`."""
        return Hint()

    def is_from_conda(self, module: Module) -> bool:
        """Whether a module is a conda package's, whose dependencies should supply what it needs."""
        return False

    def inherits_runtime(self) -> bool:
        """Whether a package that is installed with this one needs the C++ runtime installed."""
        return False

    def beside_origin(self, module: Module, name: str) -> Entry | None:
        """Find a file in the package or folder that a module was taken from."""
        return None


@frozen()
class CheckContext:
    """The files, the target and the load graph of one check. Rules only read it."""

    installation: Installation
    target: Target
    graph: Graph
    input_rules: InputRules
    platform_rules: "PlatformRules"

    @property
    def tree(self) -> Tree:
        return self.installation.tree

    @property
    def catalog(self) -> Catalog:
        return self.installation.catalog

    def recipe_match(self, edge: Edge) -> RecipeMatch | None:
        """Find the recipe of the library that an edge asks for."""
        return self.catalog.recipe_match(edge.need.library)

    def shipped(self) -> list[str]:
        """List the files that the customer gets from this input."""
        if self.installation.own is not None:
            return sorted(self.installation.own)
        if self.installation.whole:
            return sorted(self.tree.entries)
        # A copy of the driver's file is no module, but it would be loaded all the same.
        copies = (edge.shadow for _, edge in self.graph.edges())
        return sorted({*(module.path for module in self.graph.modules), *filter(None, copies)})

    def uses(self) -> Iterator["Use"]:
        """Yield every edge with its process."""
        return (Use(process, edge) for process, edge in self.graph.edges())

    def loaded(self) -> Iterator[tuple[Process, Module, Binary]]:
        """Yield each loadable module once, in a process that requires it if there is one."""
        best: dict[Module, tuple[Process, Module, Binary]] = {}
        for optional in (False, True):
            for process in self.graph.processes:
                for module, binary in process.binaries():
                    if process.is_optional(module) == optional:
                        best.setdefault(module, (process, module, binary))
        return iter(best.values())

    def origin_notes(self, *modules: Module | None) -> tuple[str, ...]:
        """Return a note on where each module came from, where that is recorded."""
        origins = {m.name: m.host or self.installation.origins.get(m.path) for m in modules if m}
        return tuple(f"`{name}` comes from {origin}" for name, origin in origins.items() if origin)


class Use(NamedTuple):
    """An edge within its process."""

    process: Process
    edge: Edge

    @property
    def severity(self) -> Severity:
        """The highest severity that a finding about this edge can have."""
        if self.edge.optional:
            return Severity.NOTE
        return Severity.WARNING if self.process.role == Role.STRAY else Severity.ERROR


Rule = Callable[[CheckContext], Iterator[Finding]]
"""A rule reads the context, changes nothing, and yields findings."""


class PlatformRules(ABC):
    """One operating system's own rules, and its advice for the rules that all share."""

    rules: Sequence[Rule]

    @abstractmethod
    def out_of_reach(self, context: CheckContext, use: Use, path: str) -> Hint | None:
        """Explain why the loader does not find the library at `path`."""

    @abstractmethod
    def why_absent(self, context: CheckContext, use: Use) -> Hint | None:
        """Explain a missing library, if the cause is particular to this system."""

    def of_later_system(self, context: CheckContext, use: Use) -> Hint | None:
        """Explain a missing library that only a later system can supply. No other fix applies."""
        return None

    @abstractmethod
    def why_symbols_lack(self, edge: Edge, absent: Sequence[str]) -> Hint | None:
        """Explain missing symbols, if there is a likelier cause than a different release."""

    @abstractmethod
    def load_fault(
        self, context: CheckContext, module: Module, binary: Binary
    ) -> tuple[str, str] | None:
        """Return the problem and the fix, if the system refuses to load a readable binary."""

    @abstractmethod
    def how_to_keep(self, library: str, symbol: str | None) -> str:
        """Return the linker flags that keep an unreferenced library."""

    @abstractmethod
    def blind_spots(self, context: CheckContext, module: Module, binary: Binary) -> Iterable[str]:
        """Yield the reasons why some of a module's loads cannot be checked."""

    @abstractmethod
    def is_trusted(self, context: CheckContext, edge: Edge) -> bool:
        """Whether there is no export list to compare an edge's symbols with."""

    @abstractmethod
    def unchecked(self, context: CheckContext, edges: Sequence[Edge]) -> Iterable[Unchecked]:
        """Yield what else could not be checked, given the edges that the roots reach."""

    @abstractmethod
    def requirements(
        self, context: CheckContext, edges: Sequence[Edge], common: Requirements
    ) -> Requirements:
        """Add this system's runtimes to the requirements, given the required edges."""

    @abstractmethod
    def requirement_lines(self, report: Report) -> list[tuple[str, str]]:
        """Describe the required system and runtimes as (label, text) pairs."""

    @abstractmethod
    def build_facts(
        self, binary: Binary, catalog: Catalog, target: Target
    ) -> dict[str, str | None]:
        """Describe how a binary was built, for `diff`."""


def grouped(uses: Iterable[Use], key: Callable[[Use], K]) -> dict[K, list[Use]]:
    """Group uses by cause, keeping only the most severe of each group, in their order."""
    groups: dict[K, list[Use]] = {}
    for use in uses:
        groups.setdefault(key(use), []).append(use)
    for name, group in groups.items():
        worst = min(SEVERITIES.index(use.severity) for use in group)
        groups[name] = [use for use in group if use.severity == SEVERITIES[worst]]
    return groups


def by_library(use: Use) -> str:
    """Return the key that groups uses by the library that they ask for."""
    return use.edge.need.library.lower()


def library_name(edge: Edge) -> str:
    """Return the name to show for an edge's library.

    That is the file's own spelling, or else the importer's, lower-cased if it is all capitals.
    """
    name = edge.need.library
    if edge.target:
        is_link = edge.unsearched and not name.lower().endswith(edge.target.name.lower())
        return name if is_link else edge.target.name
    is_upper = name.rpartition(".")[0].isupper() and not edge.need.assembly
    return name.lower() if is_upper else name


def on_edges(uses: Sequence[Use], finding: Finding) -> Finding:
    """Add the importers and the chain to a finding, and cap its severity by the uses'."""
    process, edge = uses[0]
    return replace(
        _lowered(finding, uses[0].severity, process),
        path=edge.target.path if edge.target and not edge.target.host else None,
        module=edge.importer.path,
        kind=edge.need.kind,
        importers=tuple(sorted({use.edge.importer.path for use in uses})),
        chain=tuple(process.chain(edge.importer)),
    )


def on_module(process: Process, module: Module, finding: Finding) -> Finding:
    """Do as `on_edges` for a fault in a module, with the edges that load it."""
    first = process.via.get(module)
    if first is None:
        ceiling = Severity.WARNING if process.role == Role.STRAY else Severity.ERROR
        return replace(_lowered(finding, ceiling, process), path=module.path, chain=(module.path,))
    others = (edge for edge in process.edges if edge.target is module and edge is not first)
    return on_edges([Use(process, edge) for edge in (first, *others)], finding)


def _lowered(finding: Finding, ceiling: Severity, process: Process) -> Finding:
    if SEVERITIES.index(finding.severity) >= SEVERITIES.index(ceiling):
        return finding
    why = "only an optional part needs it"
    if ceiling == Severity.WARNING:
        why = f"no program loads `{process.root.path}`"
    return replace(finding, severity=ceiling, notes=(*finding.notes, why))
