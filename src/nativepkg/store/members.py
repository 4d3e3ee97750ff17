"""The files of a verified archive, unpacked into the cache when they are first read."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.opening import is_tar, is_zip
from nativepkg.archive.tree import folder_entries
from nativepkg.archive.zips import ZipEntry, zip_entries
from nativepkg.files import replacing, written
from nativepkg.store.cache import Cache, Content, key_of, measure


class Member(Entry):
    """A member of a zip whose hash is known."""

    def __init__(self, cache: Cache, sha256: str, packed: ZipEntry) -> None:
        self._cache, self._sha256, self.packed = cache, sha256, packed
        self.size = packed.size

    @cached_property
    def key(self) -> str:
        return key_of(self.packed.info.filename)

    @cached_property
    def path(self) -> Path:
        path = self._cache.path("unpacked", self._sha256, self.key)
        if not self._is_whole(path):
            with self._cache.lock(path):
                if not self._is_whole(path):
                    with replacing(path) as stream:
                        content = measure(written(self.packed.chunks(), stream))
                    self._cache.remember(path, content)
        return path

    def _is_whole(self, path: Path) -> bool:
        return path.is_file() and self._cache.content(path)[:2] == (self.size, self.packed.info.CRC)

    def compressed_checksum(self) -> int:
        """The CRC of the member's deflate stream, taken while the archive had its hash."""
        where = ("unpacked", self._sha256, f"{self.key}.crc")
        checksum: int | None = self._cache.recall(*where)
        if checksum is None:
            checksum = 0
            for data in self.packed.compressed():
                checksum = zlib_ng.crc32(data, checksum)
            self._cache.record(checksum, *where)
        return checksum

    def chunks(self) -> Iterator[bytes]:
        return DiskEntry(self.path).chunks()

    def open(self) -> AbstractContextManager[BinaryIO]:
        return self.path.open("rb")


def content_of(cache: Cache, entry: Entry) -> Content:
    if isinstance(entry, DiskEntry | Member):
        return cache.content(entry.path)
    return measure(entry.chunks())


def entries_of(cache: Cache, archive: Path, name: str, sha256: str) -> dict[str, Entry]:
    """A file that is no archive, such as a lone DLL, is its own only member."""
    if is_tar(name):
        return _unpacked(cache, archive, name, sha256)
    if is_zip(archive, name):
        return {
            path: Member(cache, sha256, packed) for path, packed in zip_entries(archive).items()
        }
    return {name: DiskEntry(archive)}


def _unpacked(cache: Cache, archive: Path, name: str, sha256: str) -> dict[str, Entry]:
    folder = cache.path("unpacked", sha256, "all")

    def state() -> dict[str, list[int]]:
        paths = folder_entries(folder) if folder.is_dir() else {}
        return {path: [(s := (folder / path).stat()).st_size, s.st_mtime_ns] for path in paths}

    def is_whole() -> bool:
        return folder.is_dir() and bool(cache.recall("unpacked", sha256, "state") == state())

    if not is_whole():
        from nativepkg.archive.tars import unpack

        with cache.lock(folder):
            if not is_whole():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                unpack(archive, name, folder)
                cache.record(state(), "unpacked", sha256, "state")
    return folder_entries(folder)
