"""A PE file's export table."""

import struct
from bisect import bisect_left
from collections.abc import Iterator

from nativepkg.binary.facts import DamagedError, Export
from nativepkg.binary.image import Directory, PeImage
from nativepkg.binary.raw import integers, name_bytes, name_text
from nativepkg.util import limits

_NOT_FORWARDED = Export()


class ExportTable:
    """Looks exports up in the table's raw bytes, as Windows does."""

    def __init__(self, image: PeImage) -> None:
        self._start, size = image.directory(Directory.EXPORTS)
        self._end = self._start + size
        header = image.read(self._start, 40) if self._start else bytes(40)
        name, self._base, functions, names, *tables = struct.unpack("<12x7I", header)
        self._addresses = integers("I", image.read(tables[0], 4 * functions))
        self._names = integers("I", image.read(tables[1], 4 * names))
        self._slots = integers("H", image.read(tables[2], 2 * names))
        if max(functions, names) > limits.EXPORTS:
            raise DamagedError(f"has more than {limits.EXPORTS:,} exports")
        self._size = image.size
        self._text = image.read_up_to(self._start, size) if self._start else b""
        # Linkers keep the names inside the directory. Packers and patchers do not always.
        end = self._start + self._text.rfind(b"\0")
        self._outside: dict[int, bytes] = {}
        if names and not self._start <= min(self._names) <= max(self._names) <= end:
            self._read_outside(image, end)
        try:
            self.own_name = name_text(image.string(name)) if name else None
        except DamagedError:  # The loader never looks at it.
            self.own_name = None

    def _read_outside(self, image: PeImage, end: int) -> None:
        budget = image.size
        for address in set(self._names):
            if not self._start <= address <= end:
                self._outside[address] = image.string(address)
                budget -= len(self._outside[address])
                if budget < 0:
                    raise DamagedError("has export names that overlap")

    def _string(self, address: int) -> bytes:
        if address in self._outside:
            return self._outside[address]
        start = address - self._start
        end = self._text.find(b"\0", start, start + limits.NAME_BYTES)
        return self._text[start : end if end >= 0 else start + limits.NAME_BYTES]

    def find(self, symbol: str, hint: int = 0) -> Export | None:
        if symbol[:1] == "#" and symbol[1:6].isdecimal() and len(symbol) <= 6:
            return self._at(int(symbol[1:]) - self._base)
        name, names = name_bytes(symbol), self._names
        if hint >= len(names) or self._string(names[hint]) != name:
            hint = bisect_left(names, name, key=self._string)
            if hint == len(names) or self._string(names[hint]) != name:
                return None
        return self._at(self._slots[hint])

    def address(self, symbol: str) -> int:
        """The address of a name that is exported."""
        name, pairs = name_bytes(symbol), zip(self._names, self._slots, strict=True)
        return next(self._addresses[slot] for at, slot in pairs if self._string(at) == name)

    def _at(self, slot: int) -> Export | None:
        address = self._addresses[slot] if 0 <= slot < len(self._addresses) else 0
        if not address:
            return None
        if not self._start <= address < self._end:
            return _NOT_FORWARDED
        library, _, symbol = name_text(self._string(address)).rpartition(".")
        return Export((library, symbol)) if 0 < len(library) <= limits.PATH_LENGTH else None

    def names(self) -> Iterator[str]:
        """The exported names. Stops early if they add up to more than the file."""
        budget = self._size
        for name in map(self._string, self._names):
            budget -= len(name)
            if budget < 0:
                return
            yield name_text(name)

    def ordinals(self) -> Iterator[int]:
        return (self._base + slot for slot, address in enumerate(self._addresses) if address)
