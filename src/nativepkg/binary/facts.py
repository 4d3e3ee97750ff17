"""What is known about one binary once its file is closed again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nativepkg.text import numbers


class DamagedError(Exception):
    """The bytes are no loadable binary. The text continues the sentence "the file ..."."""


class Import(NamedTuple):
    library: str
    symbols: tuple[str, ...]
    """Raw names, and `#242` for an ordinal."""
    hints: tuple[int, ...]
    """For each symbol, where the linker expected it in the library's name table."""
    delayed: bool


class Export(NamedTuple):
    forward: tuple[str, str] | None = None
    """The library and symbol that really hold it, for a forwarder."""


class Exports(Protocol):
    def find(self, symbol: str, hint: int = 0) -> Export | None: ...

    def names(self) -> Iterator[str]: ...

    def ordinals(self) -> Iterator[int]: ...


class GpuCode(NamedTuple):
    """Architectures as NVIDIA numbers them: `86`, `90a`, `100f`."""

    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    ptx_isa: tuple[int, ...] = ()
    """The newest version of the PTX language among them."""


class VersionInfo(NamedTuple):
    file: tuple[int, ...] = ()
    description: str = ""

    @property
    def release(self) -> tuple[int, ...]:
        """Some vendors give the real version only in words: "..., Version 12.6.4"."""
        return numbers(self.description.partition(", Version ")[2]) or self.file


@dataclass(frozen=True, eq=False)
class Binary:
    machine: str
    """`x86`, `x64`, `arm64`, `any` for pure .NET code, else the raw number."""
    hybrid: bool
    """Holds both ARM64 and x64-compatible code (ARM64EC or ARM64X)."""
    is_program: bool
    imports: tuple[Import, ...]
    exports: Exports
    own_name: str | None
    """The file name that it was linked under."""
    linker: tuple[int, int]
    timestamp: int | None
    """When it was linked, if the header says."""
    subsystem_version: tuple[int, int]
    image_size: int
    load_flags: int
    version: VersionInfo
    manifest: bytes | None
    signed: bool
    managed: bool
    gpu: GpuCode | None
    """None where it has GPU code that cannot be read."""
    mentions: frozenset[str]
    """Library names that occur as strings, where those were asked for."""

    def imports_symbol(self, symbol: str) -> bool:
        return any(symbol in item.symbols for item in self.imports)
