"""Writing files so that they appear whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

CHUNK = 1 << 20


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


def chunks(stream: BinaryIO, length: int | None = None, size: int = CHUNK) -> Iterator[bytes]:
    """The rest of a stream, or its next `length` bytes, piece by piece."""
    while data := stream.read(size if length is None else min(size, length)):
        if length is not None:
            length -= len(data)
        yield data


def written(pieces: Iterable[bytes], stream: BinaryIO) -> Iterator[bytes]:
    """Pass pieces on after writing them, so that a copy is summed without a second read."""
    for data in pieces:
        stream.write(data)
        yield data
