"""An ELF file's dynamic symbols."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from nativepkg.binary.dynamic import (
    GNU_HASH,
    HASH,
    SYMBOL_VERSIONS,
    SYMBOLS,
    Dynamic,
    NeededVersion,
)
from nativepkg.binary.facts import DamagedError, Export, Reference
from nativepkg.binary.raw import integers, name_bytes, name_text
from nativepkg.binary.segments import Segments

_SYMBOL = struct.Struct("<IBBH16x")
_DATA = struct.Struct("<4xB3xQQ")
_STAMP, _MOST_STAMPS = re.compile(b"_version\0"), 64
_LOCAL, _WEAK, _OBJECT = 0, 2, 1
_INVISIBLE = (1, 2)
"""The visibilities `internal` and `hidden`."""
_NOT_DEFAULT = 0x8000
_OLDEST_VERSION = 2
_LONGEST_CHAIN = 1 << 16
_NOT_FORWARDED = Export()


class SymbolTable:
    """Looks up `name` or `name@VERSION` in the table's raw bytes, as glibc does."""

    def __init__(self, dynamic: Dynamic, relocated: Iterable[int]) -> None:
        tags, segments = dynamic.tags, dynamic.segments
        self._text = dynamic.text
        self._found: dict[str, Export | None] = {}
        self._index: _GnuHash | _Hash | None = None
        if GNU_HASH in tags:
            self._index = _GnuHash(segments, tags[GNU_HASH])
        elif HASH in tags:
            self._index = _Hash(segments, tags[HASH])
        length = max(self._index.span.stop if self._index else 0, max(relocated, default=-1) + 1)
        if length and SYMBOLS not in tags:
            raise DamagedError("has no table of symbols")
        self._symbols = segments.read(tags.get(SYMBOLS, 0), length * _SYMBOL.size)
        self.has_versions = SYMBOL_VERSIONS in tags
        size = 2 * length if self.has_versions else 0
        self._numbers = integers("H", segments.read(tags.get(SYMBOL_VERSIONS, 0), size))
        self.versions = dynamic.defined_versions()

    def find(self, symbol: str, hint: int = 0) -> Export | None:
        if symbol not in self._found:  # Each plugin of a bundle asks for much the same.
            self._found[symbol] = None if self._look_up(symbol) is None else _NOT_FORWARDED
        return self._found[symbol]

    def _look_up(self, symbol: str) -> int | None:
        name, version, code = _lookup_key(symbol)
        for index in self._index.candidates(name, code) if self._index else ():
            start = self._exported(index)
            if start and self._text.startswith(name, start) and self._has_version(index, version):
                return index
        return None

    def address(self, symbol: str) -> int:
        """The address of a name that is exported."""
        index = self._look_up(symbol) or 0
        return int(_DATA.unpack_from(self._symbols, index * _SYMBOL.size)[1])

    def stamps(self, segments: Segments) -> Iterator[tuple[str, int]]:
        """Exported 32-bit constants such as `cudnn_graph_version`."""
        for found in islice(_STAMP.finditer(self._text), _MOST_STAMPS):
            name = name_text(self._text[max(found.start() - 64, 0) : found.end() - 1])
            name = name.rpartition("\0")[2]
            if (index := self._look_up(name)) is not None:
                info, address, size = _DATA.unpack_from(self._symbols, index * _SYMBOL.size)
                with suppress(DamagedError):  # It is only filled in as the program runs.
                    if info & 15 == _OBJECT and size == 4:
                        yield name, int.from_bytes(segments.read(address, 4), "little")

    def _exported(self, index: int) -> int | None:
        """Where the name of a symbol starts, if other files can bind to it."""
        start, info, other, section = _SYMBOL.unpack_from(self._symbols, index * _SYMBOL.size)
        return start if section and info >> 4 != _LOCAL and other & 3 not in _INVISIBLE else None

    def _has_version(self, index: int, version: str) -> bool:
        """Whether a symbol satisfies a request for a version.

        A symbol with no version satisfies any. A request with none takes the oldest or the default.
        """
        number, hidden = self._version_of(index)
        if not version:
            return number <= _OLDEST_VERSION or not hidden
        own = self.versions.get(number) if self.versions else None
        return own == version if own else not hidden

    def _version_of(self, index: int) -> tuple[int, bool]:
        number = self._numbers[index] if self.has_versions else 1
        return number & ~_NOT_DEFAULT, bool(number & _NOT_DEFAULT)

    def versioned_names(self) -> Iterator[tuple[str, str | None]]:
        """Each exported name, with its version if it has one."""
        versions, budget = self.versions or {}, 8 * len(self._text)
        for index in self._index.span if self._index else ():
            if (start := self._exported(index)) and (end := self._text.find(b"\0", start)) > 0:
                if (budget := budget - (end - start)) < 0:
                    return  # Only a corrupt table has names that overlap so much.
                name = name_text(self._text[start:end])
                version = versions.get(self._version_of(index)[0])
                if name != version:
                    yield name, version

    def names(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for name, _ in self.versioned_names()))

    def ordinals(self) -> Iterator[int]:
        return iter(())

    def references(
        self,
        dynamic: Dynamic,
        relocated: set[int],
        copied: set[int],
        versions: Mapping[int, NeededVersion],
    ) -> Iterator[Reference]:
        """What other files must define: the undefined symbols, and data that a program copies."""
        sections = integers("H", self._symbols)[3 :: _SYMBOL.size // 2]
        for index in sorted({index for index in relocated if not sections[index]} | copied):
            start, info, _, _ = _SYMBOL.unpack_from(self._symbols, index * _SYMBOL.size)
            if info >> 4 != _LOCAL:
                needed = versions.get(self._version_of(index)[0])
                library, version = needed[:2] if needed else (None, None)
                yield Reference(dynamic.string(start), version, library, info >> 4 == _WEAK)


@lru_cache(maxsize=1 << 16)
def _lookup_key(symbol: str) -> tuple[bytes, str, int]:
    """The name with its terminator, the version, and the name's GNU hash."""
    name, _, version = symbol.partition("@")
    raw, code = name_bytes(name), 5381
    for byte in raw:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return raw + b"\0", version, code


class _GnuHash:
    def __init__(self, segments: Segments, address: int) -> None:
        buckets, first, words, self._shift = struct.unpack("<4I", segments.read(address, 16))
        if buckets and (not words or words & (words - 1)):
            raise DamagedError("has a corrupt hash table")
        self._filter = integers("Q", segments.read(address + 16, 8 * words))
        address += 16 + 8 * words
        self._buckets = integers("I", segments.read(address, 4 * buckets))
        end, self._chains = first, integers("I", b"")
        if last := max(self._buckets, default=0):
            if min(filter(None, self._buckets)) < first:
                raise DamagedError("has a corrupt hash table")
            size = 4 * (last - first + _LONGEST_CHAIN)
            self._chains = integers("I", segments.read_up_to(address + 4 * buckets, size))
            tail = range(last - first, len(self._chains))
            end += 1 + next((n for n in tail if self._chains[n] & 1), -1)
            if end == first:
                raise DamagedError("has a hash table with no end")
            del self._chains[end - first :]
        self.span = range(first, end) if last else range(0)

    def candidates(self, name: bytes, code: int) -> list[int]:
        if not self.span:
            return []
        word = self._filter[(code >> 6) % len(self._filter)]
        if not (word >> (code & 63)) & (word >> ((code >> self._shift) & 63)) & 1:
            return []
        found, index = [], self._buckets[code % len(self._buckets)]
        while index:
            entry = self._chains[index - self.span.start]
            if entry | 1 == code | 1:
                found.append(index)
            index = 0 if entry & 1 else index + 1
        return found


class _Hash:
    def __init__(self, segments: Segments, address: int) -> None:
        buckets, length = struct.unpack("<II", segments.read(address, 8))
        table = integers("I", segments.read(address + 8, 4 * (buckets + length)))
        if max(table, default=0) >= max(length, 1):
            raise DamagedError("has a corrupt hash table")
        self._buckets, self._chains = table[:buckets], table[buckets:]
        self.span = range(length)

    def candidates(self, name: bytes, _: int) -> list[int]:
        code = 0
        for byte in name[:-1]:
            code = (code << 4) + byte
            code = (code ^ ((code & 0xF0000000) >> 24)) & 0x0FFFFFFF
        found: dict[int, None] = {}
        index = self._buckets[code % len(self._buckets)] if self._buckets else 0
        while index and index not in found:
            found[index] = None
            index = self._chains[index]
        return list(found)
