"""Finding the paths in a system's binary that the compiler split up, to copy them faster."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_VECTOR = 16
"""A long string lies in aligned pieces of this size."""
_REGISTER = 8
"""A short one lies in instructions, each of which loads this many bytes."""
_LOAD = rb"(?<=[\x48\x49][\xb8-\xbf])"
"""What precedes those bytes on x86-64."""
_FIRST_LOAD = re.compile(rb"/usr/(?:sha|lib)")
_ANY_LOAD = re.compile(_LOAD + rb"[\w/.+-]{7}[\w/.+\0-]")
_END_OF_SHARE = re.compile(rb"(?<=[\xb8-\xbf])re(?=\0\0)")
_NEARBY = 128


class SplitPath(NamedTuple):
    """What may be the start of a path whose other pieces lie elsewhere."""

    offset: int
    text: str
    room: int
    """How many of its bytes may change. The last piece may write the others again."""
    second: int | None = None
    """Where the bytes after the first eight lie, if not right behind them."""

    def pieces(self, data: bytes) -> list[tuple[int, bytes]]:
        """Where to write what, so that the path starts with `data`."""
        if self.second is None:
            return [(self.offset, data)]
        return [(self.offset, data[:_REGISTER]), (self.second, data[_REGISTER:])]


def in_vectors(data: bytes, offset: int, size: int) -> Iterator[SplitPath]:
    """The whole pieces that some text of this size at an offset starts with, the most first."""
    for end in reversed(range(_VECTOR, size + 1, _VECTOR)) if offset % _VECTOR == 0 else ():
        text = data[offset : offset + end]
        # A last piece overlaps by less than half its size, or a smaller one would have done.
        tails = re.finditer(re.escape(text[-7:]), data)
        overlap = 7 if any(tail.start() % _VECTOR == 0 for tail in tails) else 6
        yield SplitPath(offset, os.fsdecode(text), end - overlap)


def in_instructions(data: bytes) -> Iterator[list[SplitPath]]:
    """For each load of the start of a path, how the loads near it may go on, the nearest first."""
    for first in _FIRST_LOAD.finditer(data):
        if _ANY_LOAD.match(data, first.start()):
            found = sorted(_continued(first), key=lambda p: abs((p.second or 0) - p.offset))
            known = [split for split in found if split.text.startswith(("/usr/share", "/usr/lib/"))]
            unknown = SplitPath(first.start(), "/usr/share", 0)
            yield known or ([unknown] if first[0] == b"/usr/sha" else [])


def _continued(first: re.Match[bytes]) -> Iterator[SplitPath]:
    start, at = first[0], first.start()
    near = (first.string, max(at - _NEARBY, 0), at + _NEARBY)
    for load in _END_OF_SHARE.finditer(*near):
        yield SplitPath(at, (start + load[0]).decode(), len(start + load[0]), load.start())
    for load in _ANY_LOAD.finditer(*near):
        for overlap in (size for size in range(4) if start.endswith(load[0][:size])):
            room = 0 if overlap else 2 * _REGISTER - 3
            yield SplitPath(at, (start + load[0][overlap:]).decode(), room, load.start())
