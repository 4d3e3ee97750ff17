"""One file, wherever it is kept."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from nativepkg.util.files import chunks

_HEAD = 512


class Entry(ABC):
    """A file's size and content, on disk, in memory or in an archive."""

    size: int
    verified_crc32: int | None = None
    """The CRC-32 in its archive's listing, once its content has been found to match."""
    link: str | None = None
    """What a symbolic link holds."""

    @property
    def executable(self) -> bool | None:
        """Whether Linux would let it run. None where that cannot be told."""
        return None

    @abstractmethod
    def chunks(self) -> Iterator[bytes]:
        """The content from start to end."""

    @abstractmethod
    def open(self) -> AbstractContextManager[BinaryIO]:
        """The content for reading at any offset."""

    def read(self) -> bytes:
        """The whole content."""
        return b"".join(self.chunks())

    def save(self, file: Path) -> None:
        """Write the content to a file, and make its folder. This is not atomic."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            stream.writelines(self.chunks())

    def head(self) -> bytes:
        """Enough of the start to tell what kind of file it is."""
        return next(filter(None, self.chunks()), b"")[:_HEAD]


class DiskEntry(Entry):
    """A file on disk."""

    def __init__(self, path: Path, size: int | None = None) -> None:
        self.path = path
        self.size = path.stat().st_size if size is None else size

    def chunks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from chunks(stream)

    def open(self) -> AbstractContextManager[BinaryIO]:
        return self.path.open("rb")

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_HEAD)

    @property
    def executable(self) -> bool | None:
        return None if os.name == "nt" else bool(self.path.stat().st_mode & 0o100)


class MemoryEntry(Entry):
    """A file in memory."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def chunks(self) -> Iterator[bytes]:
        yield self.data

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        yield io.BytesIO(self.data)


class Link(MemoryEntry):
    """A symbolic link that has not been followed."""

    def __init__(self, target: str) -> None:
        super().__init__(target.encode("utf-8", "surrogateescape"))
        self.link = target


def same_content(first: Entry, second: Entry) -> bool:
    """Whether two files have the same bytes."""
    if first is second or first.size != second.size:
        return first is second
    with first.open() as left, second.open() as right:
        return all(a == b for a, b in zip(chunks(left), chunks(right), strict=False))
