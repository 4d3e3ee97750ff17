"""Zips and wheels. `zipfile` reads the listing; members are inflated here, which is faster."""

import errno
import io
import lzma
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from zlib_ng import zlib_ng

from nativepkg.archive.entry import Entry
from nativepkg.archive.tree import safe_path
from nativepkg.errors import NativepkgError
from nativepkg.files import CHUNK, chunks

_IN_MEMORY = 1 << 23
_AGAIN = "download or make the archive again"
# What `zipfile` and the decompressors raise on bad bytes. They have no common base.
_DAMAGE: tuple[Any, ...] = (
    zipfile.BadZipFile,
    zlib.error,
    zlib_ng.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    LookupError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def is_damage(error: Exception) -> bool:
    """Whether an error from reading an archive is the fault of its bytes and not of the disk."""
    if isinstance(error, OSError):
        return error.errno in (None, errno.EINVAL)
    return isinstance(error, _DAMAGE)


class ZipEntry(Entry):
    def __init__(self, archive: Path, info: zipfile.ZipInfo) -> None:
        self.archive = archive
        self.info = info
        self.size = info.file_size

    @property
    def is_deflated(self) -> bool:
        return self.info.compress_type == zipfile.ZIP_DEFLATED

    def data_offset(self) -> int:
        """Where the member's compressed bytes start in the archive."""
        with self.archive.open("rb") as stream:
            end = stream.seek(0, io.SEEK_END)
            stream.seek(self.info.header_offset if 0 <= self.info.header_offset < end else end)
            header = stream.read(30)
        if len(header) < 30 or header[:4] != b"PK\3\4":
            raise self._damaged("its header is gone")
        lengths: tuple[int, int] = struct.unpack_from("<HH", header, 26)
        return self.info.header_offset + 30 + sum(lengths)

    def compressed(self) -> Iterator[bytes]:
        with self.archive.open("rb") as stream:
            stream.seek(self.data_offset())
            yield from chunks(stream, self.info.compress_size, CHUNK // 4)

    def chunks(self) -> Iterator[bytes]:
        size = checksum = 0
        try:
            for data in self._expanded():
                size += len(data)
                if size > self.size:
                    break
                checksum = zlib_ng.crc32(data, checksum)
                yield data
        except Exception as error:
            if not is_damage(error):
                raise
            raise self._damaged(str(error)) from None
        if (size, checksum) != (self.size, self.info.CRC):
            raise self._damaged("its checksum is wrong")

    def _expanded(self) -> Iterator[bytes]:
        if self.info.flag_bits & 1:
            raise NativepkgError(f"`{self.archive}` is encrypted", "unpack it and name the folder")
        if self.info.compress_type == zipfile.ZIP_STORED:
            yield from self.compressed()
        elif self.is_deflated:
            inflater = zlib_ng.decompressobj(-15)
            for data in self.compressed():
                while data and not inflater.eof:
                    yield inflater.decompress(data, CHUNK)
                    data = inflater.unconsumed_tail
            yield inflater.flush()
        else:
            yield from self._through_zipfile()

    def _through_zipfile(self) -> Iterator[bytes]:
        try:
            with zipfile.ZipFile(self.archive) as archive, archive.open(self.info) as stream:
                yield from iter(lambda: stream.read(CHUNK), b"")
        except NotImplementedError:
            raise NativepkgError(
                f"`{self.archive}` packs `{self.info.filename}` with compression method "
                f"{self.info.compress_type}, which cannot be read",
                "unpack it and name the folder",
            ) from None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with io.BytesIO() if self.size <= _IN_MEMORY else tempfile.TemporaryFile() as spool:
            spool.writelines(self.chunks())
            spool.seek(0)
            yield spool

    def _damaged(self, cause: str) -> NativepkgError:
        return NativepkgError(
            f"`{self.archive}` is damaged at `{self.info.filename}`: {cause}", _AGAIN
        )


def zip_entries(archive: Path) -> dict[str, ZipEntry]:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
    except Exception as error:
        if not is_damage(error):
            raise
        raise NativepkgError(f"`{archive}` is not a whole zip: {error}", _AGAIN) from None
    entries: dict[str, ZipEntry] = {}
    for info in members:
        path = safe_path(info.filename, archive)
        if not path or info.filename.endswith(("/", "\\")) or path.startswith("__MACOSX/"):
            continue
        if path in entries and entries[path].info.CRC != info.CRC:
            raise NativepkgError(f"`{archive}` holds two different files named `{path}`", _AGAIN)
        entries[path] = ZipEntry(archive, info)
    return entries
