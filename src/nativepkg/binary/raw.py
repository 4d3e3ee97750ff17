"""Names, numbers and ranges of bytes, as the tables of every format hold them."""

import sys
from array import array
from collections.abc import Iterable

Span = tuple[int, int]
"""An offset in a file, and a size."""


def name_text(raw: bytes) -> str:
    """A name from a table as text, in a way that `name_bytes` undoes."""
    return raw.decode("utf-8", "surrogateescape")


def name_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def integers(code: str, data: bytes) -> "array[int]":
    """Little-endian ones, of the width that `array` has this code for."""
    found = array(code)
    found.frombytes(data[: len(data) // found.itemsize * found.itemsize])
    if sys.byteorder == "big":
        found.byteswap()
    return found


def disjoint(spans: Iterable[Span]) -> list[Span]:
    """Each span, less what an earlier one covers already."""
    kept, covered = [], 0
    for offset, size in sorted(spans):
        start, end = max(offset, covered), offset + size
        if start < end:
            kept.append((start, end - start))
            covered = end
    return kept
