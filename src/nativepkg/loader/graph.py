"""The load graph."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from nativepkg.archive.entry import Entry
from nativepkg.binary.facts import Binary
from nativepkg.recipe.catalog import RecipeMatch
from nativepkg.recipe.host import Host
from nativepkg.recipe.knowledge import Loads
from nativepkg.recipe.library import Library
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, folder_of, matches


class Role(StrEnum):
    """What the root of a process is."""

    PROGRAM = "program"
    EXTENSION = "extension"
    LIBRARY = "library"
    PLUGIN = "plugin"
    STRAY = "stray"
    """A library that no root reaches."""


class LoadKind(StrEnum):
    """How a module asks for a library."""

    IMPORT = "import"
    DELAY = "delay"
    FORWARD = "forward"
    RUNTIME = "runtime"


class Provider(StrEnum):
    """Who has a library that the bundle does not hold."""

    SYSTEM = "system"
    DRIVER = "driver"
    PYTHON = "python"
    VCREDIST = "vcredist"
    HOST = "host"


@dataclass(eq=False)
class Module:
    """A program or library at one path."""

    path: str
    entry: Entry
    binary: Binary | None
    damage: str | None
    """Why there is no `binary`."""
    recipe_match: RecipeMatch | None
    host: str | None = None
    """The `--against` that holds it, if it is no part of the bundle."""
    damage_fix: str = ""
    """What to do about the `damage`."""
    member: str | None = None
    """Its path inside the container at `path`, if it is no file of its own."""

    @property
    def library(self) -> Library | None:
        """The recipe that knows its name."""
        return self.recipe_match.library if self.recipe_match else None

    @property
    def is_nvidias(self) -> bool:
        """It is a part of CUDA, whose licence does not let it be changed."""
        return self.library is not None and self.library.choose == "cuda"

    @property
    def is_msvc_runtime(self) -> bool:
        return self.library is not None and self.library.choose == "toolset"

    @property
    def name(self) -> str:
        return base_name(self.member or self.path)

    @property
    def folder(self) -> str:
        return folder_of(self.path)


class Need(NamedTuple):
    """A library that a module asks for."""

    library: str
    kind: LoadKind
    symbols: tuple[str, ...] = ()
    hints: tuple[int, ...] = ()
    folders: tuple[str, ...] | None = None
    """Where it is loaded from by full path; None for a search by name."""
    rule: Loads | None = None
    """The recipe's rule for a run-time load."""
    assembly: bool = False
    """`library` names a side-by-side assembly."""
    versions: tuple[str, ...] = ()
    """The symbol versions that the library must define."""
    member: Module | None = None
    """The library itself, if it is unpacked from a container and so is not searched for."""

    @property
    def is_optional(self) -> bool:
        """Whether the process can do without a module."""
        return self.rule is not None and self.rule.need != "required"


class HostedApp(NamedTuple):
    """An application of a host such as Node, with the host's paths as they are in the tree."""

    host: Host
    top: str = ""
    program: str | None = None
    """None if the customer brings the host."""

    def holds(self, path: str) -> bool:
        """Whether a file lies in the application's folder."""
        return not self.top or path.startswith(f"{self.top}/")

    def relaxed(self, need: Need) -> Need:
        """Make a load optional if the host's packages only install that library on demand."""
        if need.rule and matches(need.library, self.host.on_demand):
            return need._replace(rule=replace(need.rule, need="optional"))
        return need

    def supplies(self, need: Need) -> bool:
        """Whether the running host answers for a library."""
        is_answered = self.program is None or need.kind == LoadKind.DELAY
        return is_answered and matches(need.library, self.host.supplies)


class Resolution(NamedTuple):
    """What meets a need, and why that is not certain. With no arguments, nothing does."""

    target: Module | None = None
    provider: Provider | None = None
    doubt: str | None = None


@dataclass(eq=False)
class Edge:
    """A module's need for a library, and the file or provider that meets it."""

    importer: Module
    need: Need
    at_start: bool
    """It is followed before the root's own code runs."""
    optional: bool
    """It, or a load on the way to it, is one that the program can do without."""
    target: Module | None = None
    provider: Provider | None = None
    unsearched: bool = False
    """`target` lies where the loader does not look. It is followed to find further faults."""
    symbols: dict[str, None] = field(default_factory=dict)
    absent: dict[str, None] = field(default_factory=dict)
    """The symbols that the library lacks."""
    circular: bool = False
    """An absent symbol is a forwarder that leads back to itself."""
    versions: dict[str, None] = field(default_factory=dict)
    lacked: dict[str, None] = field(default_factory=dict)
    """The symbol versions that the library lacks."""
    shadow: str | None = None
    """A file of the bundle that is found before the one that only `provider` may supply."""
    doubt: str | None = None
    """Why it is not certain that the need is met."""

    @property
    def is_missing(self) -> bool:
        return self.provider is None and (self.target is None or self.unsearched)

    def resolve(self, found: Resolution) -> None:
        """Record what meets the need. Only the walk that makes the edge calls this."""
        self.target, self.provider, self.doubt = found
        self.unsearched = False


@dataclass(eq=False)
class Process:
    """A root and everything that comes to be loaded with it."""

    root: Module
    role: Role
    machine: str
    edges: list[Edge] = field(default_factory=list)
    via: dict[Module, Edge | None] = field(default_factory=dict)
    """Each module with the first edge that reaches it, required ones before optional ones."""
    foreign: list[Edge] = field(default_factory=list)
    """Edges to modules for another machine."""
    assemblies: set[str] = field(default_factory=set)
    unbound: dict[Module, list[str]] = field(default_factory=dict)
    """Symbols that nothing defines, and that point at no library."""
    trusted: dict[Module, str] = field(default_factory=dict)
    """Modules with symbols that only a library with no export list can have, and that library."""
    app: HostedApp | None = None
    """The application that the root is part of, if a host runs it."""
    preloaded: tuple[Module, ...] = ()
    """What that host has loaded before the root."""

    def chain(self, module: Module) -> list[str]:
        """Return the paths from the root to a module."""
        paths = [module.path]
        while edge := self.via.get(module):
            module = edge.importer
            paths.append(module.path)
        return paths[::-1]

    def is_plugin(self, module: Module) -> bool:
        """Whether a program other than Python opens it, or may, and so may lend it symbols."""
        if edge := self.via.get(module):
            return edge.need.kind == LoadKind.RUNTIME and not edge.importer.recipe_match
        return self.role in (Role.PLUGIN, Role.STRAY, Role.LIBRARY)

    def is_optional(self, module: Module) -> bool:
        """Whether the process can do without a module."""
        edge = self.via.get(module)
        return edge is not None and edge.optional

    def binaries(self) -> Iterator[tuple[Module, Binary]]:
        """Yield the bundle's modules that load, with their binaries."""
        unloadable = {edge.target for edge in self.foreign}
        for module in self.via:
            if module.binary and not module.host and module not in unloadable:
                yield module, module.binary


@frozen()
class Graph:
    """Every process that the files can start, and who loads what in each."""

    processes: list[Process]
    owner: str = "Windows"
    """How messages name the owner of the target's libraries."""

    @property
    def modules(self) -> list[Module]:
        """The bundle's modules, by path."""
        found = {module for process in self.processes for module in process.via if not module.host}
        return sorted(found, key=lambda module: module.path)

    @property
    def rooted(self) -> list[Process]:
        return [process for process in self.processes if process.role != Role.STRAY]

    def only_for(self, plugins: Collection[str]) -> set[Module]:
        """Return these plugins and what they load, less all that is loaded without them."""
        if not plugins:
            return set()
        loads: dict[Module, list[Module]] = {}
        paths = set(plugins)
        for _, edge in self.edges():
            is_opened = edge.need.kind == LoadKind.RUNTIME and not edge.need.rule
            if edge.target and not (is_opened and edge.target.path in paths):
                loads.setdefault(edge.importer, []).append(edge.target)
        spare, reached = set(self.modules), [process.root for process in self.processes]
        for module in reached:
            spare.discard(module)
            reached += loads.pop(module, ())
        return spare

    def edges(self) -> Iterator[tuple[Process, Edge]]:
        """Yield every edge with its process."""
        return ((process, edge) for process in self.processes for edge in process.edges)
