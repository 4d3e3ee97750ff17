"""Library names that occur as strings in a binary."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

from nativepkg import limits

_WINDOW = 1 << 22
_OVERLAP = 256
_NARROW = re.compile(rb"\.[dD][lL][lL]\0")
_WIDE = re.compile(rb"\.\0[dD]\0[lL]\0[lL]\0\0")
_STEM_BACKWARDS = re.compile(rb"[\w.+%*-]+")


def read_mentions(stream: BinaryIO, ranges: Iterable[tuple[int, int]]) -> frozenset[str]:
    """The names ending in `.dll` within some (offset, size) ranges, narrow or wide."""
    return frozenset(filter(None, islice(_mentions(stream, ranges), limits.MENTIONS)))


def _mentions(stream: BinaryIO, ranges: Iterable[tuple[int, int]]) -> Iterator[str | None]:
    for start, size in ranges:
        for position in range(start, start + size, _WINDOW):
            lead = min(_OVERLAP, position - start)
            stream.seek(position - lead)
            data = stream.read(min(lead + _WINDOW + 16, start + size - position + lead))
            for suffix, width in ((_NARROW, 1), (_WIDE, 2)):
                for found in suffix.finditer(data, lead):
                    before = data[max(found.start() - _OVERLAP, 0) : found.start()][::-1]
                    stem = _STEM_BACKWARDS.match(_narrowed(before) if width == 2 else before)
                    yield stem[0][::-1].decode("ascii") + ".dll" if stem else None


def _narrowed(backwards: bytes) -> bytes:
    """The ASCII characters at the start of reversed UTF-16 text."""
    high, low = backwards[::2], backwards[1::2]
    return low[: len(high) - len(high.lstrip(b"\0"))]
