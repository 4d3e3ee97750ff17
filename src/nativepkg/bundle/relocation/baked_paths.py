"""Finding the absolute paths in a file that start with a given folder."""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_NAME = rb"\w.+@~\x80-\xff-"
_BELOW = re.compile(rb"(?:[/\\][/\\%b]*)?(?![%b])" % (_NAME, _NAME))
_INSIDE_ANOTHER = re.compile(rb"/[%b]+\Z" % _NAME)
_ABSOLUTE = re.compile(rb"(?:/[ %b]+){2,}" % _NAME)
_LOOK_BACK = 256


class BakedPath(NamedTuple):
    """One absolute path in a file."""

    offset: int
    start: bytes
    """The folder that was searched for, as the file spells it."""
    padding: int
    """How many slashes follow it that mean nothing."""
    below: str
    """The rest of the path. It is empty or starts with `/`."""

    def __str__(self) -> str:
        return os.fsdecode(self.start) + self.below


def baked_paths(file: Path, starts: Sequence[bytes]) -> list[BakedPath]:
    """The paths that start with one of the folders, in the file's order. The longest one counts."""
    found: dict[int, BakedPath] = {}
    if not starts or not file.stat().st_size:
        return []
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for start in sorted(starts, key=len):
            offset = -1
            while (offset := data.find(start, offset + 1)) >= 0:
                below = _BELOW.match(data, offset + len(start))
                if below and not _INSIDE_ANOTHER.search(data[max(offset - _LOOK_BACK, 0) : offset]):
                    rest = below[0].decode("utf-8", "replace").replace("\\", "/")
                    padding = max(len(rest) - len(rest.lstrip("/")) - 1, 0)
                    found[offset] = BakedPath(offset, start, padding, rest[padding:])
    return sorted(found.values())


def other_names(folder: Path, file: Path) -> Iterator[str]:
    """The paths in a file that lead to the folder through a symbolic link."""
    for path in set(_ABSOLUTE.findall(file.read_bytes())):
        named = Path(path.decode("utf-8", "replace"))
        yield from (str(p) for p in (named, *named.parents) if os.path.realpath(p) == str(folder))
