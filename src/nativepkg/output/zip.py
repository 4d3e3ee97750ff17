"""Writing a zip whose bytes depend on nothing but its files. `zipfile` cannot copy a stream."""

import struct
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng

from nativepkg.archive.entry import Entry
from nativepkg.errors import NativepkgError
from nativepkg.files import chunks
from nativepkg.output.payload import Packed
from nativepkg.store.cache import LARGE, Cache
from nativepkg.store.deflated import Deflated, deflate, deflated, in_parallel
from nativepkg.store.members import Member

_DEFLATED, _UTF8_NAME, _UNIX = 8, 1 << 11, 3 << 8
_TIME, _DATE = 0, 1 << 5 | 1  # the first second that a zip can hold: 1980-01-01
_MOST_16, _MOST_32 = 0xFFFF, 0xFFFF_FFFF
_ZIP64_FROM = _MOST_32


def write_zip(target: Path, top: str, files: Sequence[Packed], cache: Cache) -> None:
    directory: list[bytes] = []
    with target.open("wb") as stream:
        for batch in in_parallel(
            lambda files: [(f, _body(f, cache)) for f in files], _batches(files)
        ):
            for file, body in batch:
                data = body if body is not None else deflated(cache, file.entry, file.content)
                directory.append(_write_member(stream, f"{top}/{file.path}", file, data, cache))
        _write_directory(stream, directory)
    with zipfile.ZipFile(target) as written:
        found = {info.filename: (info.file_size, info.CRC) for info in written.infolist()}
    if found != {f"{top}/{file.path}": file.content[:2] for file in files}:
        raise NativepkgError(f"`{target}` does not hold what was planned", "run the command again")


def _batches(files: Iterable[Packed]) -> Iterator[list[Packed]]:
    """Enough small files at a time to be worth handing to a thread."""
    batch: list[Packed] = []
    size = 0
    for file in files:
        batch.append(file)
        size += min(file.content.size, LARGE) + 4096
        if size >= LARGE:
            yield batch
            batch, size = [], 0
    yield batch


def _has_stream(entry: Entry) -> bool:
    return isinstance(entry, Member) and entry.packed.is_deflated


def _body(file: Packed, cache: Cache) -> bytes | None:
    """A small file, compressed. The others have their stream in the cache."""
    if file.content.size >= LARGE or _has_stream(file.entry):
        return None
    return deflate(b"".join(file.verified_chunks(cache)))


def _write_member(
    stream: BinaryIO, path: str, file: Packed, data: bytes | Deflated, cache: Cache
) -> bytes:
    """Write the local header and the data, and return the member's line of the directory."""
    name, offset = path.encode(), stream.tell()
    sizes = [file.content.size, len(data) if isinstance(data, bytes) else data.length]
    wide_sizes = sizes if max(sizes) >= _ZIP64_FROM else []
    wide = [*wide_sizes, *([offset] if offset >= _ZIP64_FROM else [])]
    size, packed_size = (_MOST_32, _MOST_32) if wide_sizes else sizes
    version, flags = 45 if wide else 20, 0 if path.isascii() else _UTF8_NAME
    shared = struct.pack(
        "<5H3IH",
        version,
        flags,
        _DEFLATED,
        _TIME,
        _DATE,
        file.content.crc32,
        packed_size,
        size,
        len(name),
    )
    extra = _zip64_field(wide_sizes)
    stream.write(b"PK\3\4" + shared + struct.pack("<H", len(extra)) + name + extra)
    stream.writelines([data] if isinstance(data, bytes) else _copied(data, cache))

    extra = _zip64_field(wide)
    mode = 0o100755 if path.lower().endswith(".exe") else 0o100644
    where = _MOST_32 if offset >= _ZIP64_FROM else offset
    rest = struct.pack("<H6xII", len(extra), mode << 16, where)
    return b"PK\1\2" + struct.pack("<H", _UNIX | version) + shared + rest + name + extra


def _zip64_field(numbers: list[int]) -> bytes:
    return struct.pack(f"<HH{len(numbers)}Q", 1, 8 * len(numbers), *numbers) if numbers else b""


def _copied(source: Deflated, cache: Cache) -> Iterator[bytes]:
    checksum = 0
    with source.path.open("rb") as stream:
        stream.seek(source.offset)
        for data in chunks(stream, source.length):
            checksum = zlib_ng.crc32(data, checksum)
            yield data
    if checksum != source.crc32:
        raise cache.stale(source.path)


def _write_directory(stream: BinaryIO, lines: list[bytes]) -> None:
    start = stream.tell()
    stream.writelines(lines)
    end, members = stream.tell(), len(lines)
    if end >= _ZIP64_FROM or members >= _MOST_16:
        stream.write(
            struct.pack(
                "<4sQHH8x4Q", b"PK\6\6", 44, _UNIX | 45, 45, members, members, end - start, start
            )
        )
        stream.write(struct.pack("<4s4xQI", b"PK\6\7", end, 1))
    members = min(members, _MOST_16)
    stream.write(
        struct.pack("<4s4xHHII2x", b"PK\5\6", members, members, end - start, min(start, _MOST_32))
    )
