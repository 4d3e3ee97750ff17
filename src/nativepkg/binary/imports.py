"""A PE file's import and delay-import tables."""

import struct
from collections.abc import Iterator
from itertools import count

from nativepkg.binary.facts import DamagedError, Import
from nativepkg.binary.image import Image, name_text

_MOST_LIBRARIES = 1 << 14
_MOST_NAME_BYTES = 1 << 27


def read_imports(image: Image) -> tuple[Import, ...]:
    """One entry per library and kind: linkers may list a library several times."""
    tables: dict[tuple[str, bool], tuple[str, dict[str, int]]] = {}
    budget = _MOST_NAME_BYTES
    for number, (name, thunks, bias, delayed) in enumerate(_descriptors(image)):
        if number > _MOST_LIBRARIES:
            raise DamagedError(f"imports more than {_MOST_LIBRARIES:,} libraries")
        library = name_text(image.string(name))
        if not library:
            raise DamagedError("imports a library with no name")
        _, symbols = tables.setdefault((library.lower(), delayed), (library, {}))
        for symbol, hint in _symbols(image, thunks, bias):
            symbols[symbol] = hint
            budget -= len(symbol) + 64
            if budget < 0:
                raise DamagedError("has import tables with no end")
    return tuple(
        Import(library, tuple(symbols), tuple(symbols.values()), delayed)
        for (_, delayed), (library, symbols) in tables.items()
    )


def _descriptors(image: Image) -> Iterator[tuple[int, int, int, bool]]:
    """The address of each library's name and thunks, the thunks' bias, and whether it is lazy."""
    if start := image.directory(1)[0]:
        for address in count(start, 20):
            lookup, name, slots = struct.unpack("<I8xII", image.read(address, 20))
            if not name or not slots:
                break
            yield name, lookup or slots, 0, False
    if start := image.directory(13)[0]:
        for address in count(start, 32):
            attributes, name, lookup = struct.unpack("<II8xI", image.read(address, 20))
            if not name:
                break
            # Visual C++ 6 wrote whole addresses here and left the attribute bit clear.
            bias = image.base if not attributes & 1 and name >= image.base else 0
            yield name - bias, lookup - bias, bias, True


def _symbols(image: Image, thunks: int, bias: int) -> Iterator[tuple[str, int]]:
    width = 8 if image.wide else 4
    for address in count(thunks, width):
        thunk = int.from_bytes(image.read(address, width), "little")
        if not thunk:
            return
        if thunk >> (8 * width - 1):
            yield f"#{thunk & 0xFFFF}", 0
        else:
            hint = int.from_bytes(image.read(thunk - bias, 2), "little")
            yield name_text(image.string(thunk - bias + 2)), hint
