"""A PE file's headers, and reading it by the addresses that its tables use."""

import struct
from bisect import bisect_right
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from nativepkg.binary.facts import DamagedError
from nativepkg.binary.raw import Span, payload_between
from nativepkg.util import limits

_PAGE = 1 << 14
_MOST_PAGES = 2048


class Directory(IntEnum):
    """The indexes of a PE file's data directories."""

    EXPORTS = 0
    IMPORTS = 1
    RESOURCES = 2
    CERTIFICATES = 4
    RELOCATIONS = 5
    DEBUG = 6
    LOAD_CONFIG = 10
    DELAY_IMPORTS = 13
    CLR = 14


class Section(NamedTuple):
    """A PE section header."""

    name: str
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & 0x2000_0000)


class PeImage:
    """A PE file's headers, with reads by relative virtual address."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.size = stream.seek(0, 2)
        self._pages: dict[int, bytes] = {}

        (start,) = struct.unpack("<I", self._header(0x3C, 4))
        header = self._header(start, 24)
        if header[:4] != b"PE\0\0":
            raise DamagedError("has no PE header: it is a DOS or 16-bit program, or it is corrupt")
        self.machine: int
        self.machine, sections, self.timestamp, optional_size, self.characteristics = (
            struct.unpack_from("<HHI8xHH", header, 4)
        )
        self._symbols: tuple[int, ...] = struct.unpack_from("<II", header, 12)
        self._read_optional(self._header(start + 24, optional_size))
        table = self._header(start + 24 + optional_size, 40 * sections)
        self.sections = [
            Section(name.rstrip(b"\0").decode("latin-1"), *rest)
            for name, *rest in struct.iter_unpack("<8sIIII12xI", table)
        ]
        mapped = (s for s in self.sections if s.virtual_size or s.raw_size)
        self._mapped = sorted(mapped, key=lambda section: section.address)
        self._starts = [section.address for section in self._mapped]
        needed = max((s.offset + s.raw_size for s in self.sections if s.raw_size), default=0)
        self._end = max(needed, self.headers_size)
        if needed > self.size:
            raise DamagedError(f"is cut short: it has {self.size:,} of at least {needed:,} bytes")

    def _header(self, offset: int, size: int) -> bytes:
        self.stream.seek(offset)
        data = self.stream.read(size)
        if len(data) < size:
            raise DamagedError(f"is cut short inside its headers, at {self.size:,} bytes")
        return data

    def _read_optional(self, data: bytes) -> None:
        self.wide = data[:2] == b"\x0b\x02"
        directories = 112 if self.wide else 96
        if len(data) < directories or data[:2] not in (b"\x0b\x01", b"\x0b\x02"):
            raise DamagedError("has a corrupt optional header")
        self.linker = (data[2], data[3])
        self.entry_point = int.from_bytes(data[16:20], "little")
        self.base: int = struct.unpack_from("<24xQ" if self.wide else "<28xI", data)[0]
        major, minor, self.image_size, self.headers_size = struct.unpack_from("<HH4xII", data, 48)
        self.subsystem_version = (major, minor)
        self._checksum = int.from_bytes(data[64:68], "little")
        (claimed,) = struct.unpack_from("<I", data, directories - 4)
        present = min(claimed, 16, (len(data) - directories) // 8)
        self._directories: list[tuple[int, int]] = list(
            struct.iter_unpack("<II", data[directories : directories + 8 * present])
        )

    def directory(self, index: int) -> tuple[int, int]:
        """The address and size of a data directory; zeros where there is none."""
        return self._directories[index] if index < len(self._directories) else (0, 0)

    def payload(self) -> Span | None:
        """What follows the sections and MinGW's symbol table, up to any signature."""
        start, (symbols, number) = self._end, self._symbols
        if symbols >= start:
            self.stream.seek(strings := symbols + 18 * number)
            start = strings + int.from_bytes(self.stream.read(4), "little")
        signature = self.directory(Directory.CERTIFICATES)[0]
        return payload_between(start, signature if 0 < signature < self.size else self.size)

    def matches_checksum(self) -> bool:
        """Whether the header has a checksum, and it is right. This reads the whole file."""
        if not 0 < self._checksum - self.size <= 0xFFFF:
            return False
        # It is the size plus the sum of all other 16-bit words, with each carry added back in.
        words = -self._checksum
        self.stream.seek(0)
        while chunk := self.stream.read(1 << 20):
            words += int.from_bytes(chunk, "little") % 0xFFFF
        return (words + self.size - self._checksum) % 0xFFFF == 0

    def _locate(self, address: int) -> tuple[int, int, int]:
        """The file offset of an address, and the bytes after it in the file and in memory."""
        if after := bisect_right(self._starts, address):
            section = self._mapped[after - 1]
            inside = address - section.address
            extent = max(section.virtual_size, section.raw_size)
            if inside < extent:
                return section.offset + inside, max(section.raw_size - inside, 0), extent - inside
        if 0 <= address < (end := min(self.headers_size, self.size)):
            return address, end - address, end - address
        raise DamagedError(f"has a table that points outside the file (address {address:#x})")

    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, with zeros where the loader would fill them in."""
        if not size:
            return b""
        offset, stored, mapped = self._locate(address)
        if size > min(mapped, limits.TABLE_BYTES, stored + _PAGE):
            raise DamagedError(f"has a table that runs past its section (address {address:#x})")
        return self._bytes(offset, min(size, stored)).ljust(size, b"\0")

    def read_up_to(self, address: int, size: int) -> bytes:
        """At most `size` bytes: fewer where the section's data ends."""
        offset, stored, _ = self._locate(address)
        return self._bytes(offset, min(size, stored, limits.TABLE_BYTES))

    def string(self, address: int) -> bytes:
        """The zero-terminated string at an address."""
        for size in (256, limits.NAME_BYTES):
            data = self.read_up_to(address, size)
            end = data.find(b"\0")
            if end >= 0 or len(data) < size:
                return data[:end] if end >= 0 else data
        raise DamagedError(f"has a name with no end (address {address:#x})")

    def _bytes(self, offset: int, size: int) -> bytes:
        number, inside = divmod(offset, _PAGE)
        if inside + size > _PAGE:
            self.stream.seek(offset)
            return self.stream.read(size)
        page = self._pages.get(number)
        if page is None:
            if len(self._pages) > _MOST_PAGES:
                self._pages.clear()
            self.stream.seek(number * _PAGE)
            page = self._pages[number] = self.stream.read(_PAGE)
        return page[inside : inside + size]
