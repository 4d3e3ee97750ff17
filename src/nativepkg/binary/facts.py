"""What is known about one binary once its file is closed again."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, Protocol

from nativepkg.util.frozen import frozen
from nativepkg.util.text import numbers


class DamagedError(Exception):
    """A file is not a loadable binary. `problem` continues the sentence "the file ..."."""

    def __init__(self, problem: str, fix: str = "copy or build it again") -> None:
        super().__init__(problem)
        self.fix = fix


class Import(NamedTuple):
    """A library that a binary imports, with the symbols that it takes from it."""

    library: str
    symbols: tuple[str, ...]
    """Raw names, and `#242` for an ordinal."""
    hints: tuple[int, ...]
    """For each symbol, where the linker expected it in the library's name table."""
    delayed: bool


class Export(NamedTuple):
    """An exported symbol."""

    forward: tuple[str, str] | None = None
    """The library and symbol that really hold it, for a forwarder."""


class Exports(Protocol):
    """The export table of a PE or ELF file."""

    def find(self, symbol: str, hint: int = 0) -> Export | None:
        """Look a symbol up. `hint` is the index to try first."""

    def names(self) -> Iterator[str]:
        """Every exported name."""

    def ordinals(self) -> Iterator[int]:
        """Every exported ordinal."""


class GpuCode(NamedTuple):
    """The GPU architectures that a binary has code for, such as `86`, `90a` or `100f`."""

    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    ptx_isa: tuple[int, ...] = ()
    """The newest version of the PTX language among them."""


class VersionInfo(NamedTuple):
    """The file version and description in a PE file's version resource."""

    file: tuple[int, ...] = ()
    description: str = ""

    @property
    def release(self) -> tuple[int, ...]:
        """The version in the description ("..., Version 12.6.4"), or else the file version."""
        return numbers(self.description.partition(", Version ")[2]) or self.file


class PeFacts(NamedTuple):
    """What only a Windows binary has."""

    hybrid: bool = False
    """Holds both ARM64 and x64-compatible code (ARM64EC or ARM64X)."""
    linker: tuple[int, int] = (0, 0)
    timestamp: int | None = None
    """When it was linked, if the header says."""
    subsystem_version: tuple[int, int] = (0, 0)
    image_size: int = 0
    load_flags: int = 0
    manifest: bytes | None = None
    signed: bool = False
    managed: bool = False


class Reference(NamedTuple):
    """A symbol that an ELF file leaves to whichever loaded file defines it."""

    name: str
    version: str | None
    library: str | None
    """The one that had this version when the file was linked."""
    weak: bool

    @property
    def spelling(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


class ElfFacts(NamedTuple):
    """What only a Linux binary has."""

    interpreter: str | None = None
    run_path: tuple[str, ...] = ()
    is_runpath: bool = False
    """It has a DT_RUNPATH, which is not inherited and makes the loader ignore every DT_RPATH."""
    references: tuple[Reference, ...] = ()
    needed_versions: Mapping[str, tuple[str, ...]] = {}
    """By library, without the weak ones."""
    versions: frozenset[str] | None = None
    """Those that it defines; None if it has no such list."""
    has_version_table: bool = False
    stamps: Mapping[str, int] = {}
    """Its exported numbers whose names end in `_version`."""
    executable_stack: bool = False
    only_program: bool = False
    """It cannot be loaded as a library."""
    no_dlopen: bool = False
    no_default_folders: bool = False
    tls_size: int = 0
    """The bytes of its thread-local data, rounded up to their alignment."""
    tls_alignment: int = 0
    has_static_tls: bool = False
    """It reaches some of that data by the initial-exec model."""
    static_tls_imports: tuple[str, ...] = ()
    """The thread-local variables of other files that it reaches by that model."""
    isa_level: int = 0
    """3 if it is marked as needing x86-64-v3; 0 if it is not marked."""

    def imports_any(self, symbols: Container[str]) -> bool:
        """Whether it imports one of these symbols, from any library."""
        return any(reference.name in symbols for reference in self.references)


class _NoExports:
    def find(self, symbol: str, hint: int = 0) -> Export | None:
        return None

    def names(self) -> Iterator[str]:
        return iter(())

    def ordinals(self) -> Iterator[int]:
        return iter(())


_NO_EXPORTS, _NO_VERSION, _NO_GPU_CODE = _NoExports(), VersionInfo(), GpuCode()
NOT_PE, NOT_ELF = PeFacts(), ElfFacts()


@frozen(eq=False)
class Binary:
    """The facts about one program or library."""

    machine: str
    """`x86`, `x64`, `arm64`, `any` for pure .NET code, else another name or the raw number."""
    is_program: bool
    imports: tuple[Import, ...] = ()
    exports: Exports = _NO_EXPORTS
    own_name: str | None = None
    """The file name that it was linked under."""
    version: VersionInfo = _NO_VERSION
    gpu: GpuCode | None = _NO_GPU_CODE
    """None where it has GPU code that cannot be read."""
    mentions: frozenset[str] = frozenset()
    """Library names that occur as strings, where those were asked for."""
    string_spans: tuple[tuple[int, int], ...] = ()
    """The offset and size of each part of the file that holds its strings."""
    payload: tuple[int, int] | None = None
    """The offset and size of data that was added to a program after it was linked."""
    pe: PeFacts = NOT_PE
    elf: ElfFacts = NOT_ELF

    def imports_symbol(self, symbol: str) -> bool:
        """Whether it imports the symbol from any library."""
        return any(symbol in item.symbols for item in self.imports)
