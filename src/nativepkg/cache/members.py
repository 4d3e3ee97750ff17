"""The files of a verified archive, unpacked into the cache when they are first read."""

import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng

from nativepkg.archive.crc import crc32_of
from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.opening import is_tar, is_zip
from nativepkg.archive.tree import folder_entries
from nativepkg.archive.zips import DamagedZipError, ZipEntry, zip_entries
from nativepkg.cache.cache import LARGE, Cache, Content, key_of, measure
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import naming, replacing, written

_State = tuple[dict[str, list[int]], dict[str, int]]
"""By path, the size and time of each unpacked file, and its CRC."""
_SOURCE_SUFFIXES = (".h", ".hpp", ".cuh", ".py", ".pyi")
_REMEMBERED = (
    *("filename", "orig_filename", "header_offset", "flag_bits", "compress_type"),
    *("compress_size", "file_size", "CRC", "create_system", "external_attr"),
)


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
        return self._cache.ensure(path, lambda: self._find(path), lambda: self._unpack(path))

    def _find(self, path: Path) -> Path | None:
        expected = (self.size, self.packed.info.CRC)
        return path if path.is_file() and self._cache.content(path)[:2] == expected else None

    def _unpack(self, path: Path) -> Path:
        with _verify_on_error(self._cache, self.packed.archive), replacing(path) as stream:
            content = measure(written(self.packed.chunks(), stream))
        self._cache.remember(path, content)
        if self.size >= LARGE:
            self.compressed_checksum()
        return path

    def data_offset(self) -> int:
        with _verify_on_error(self._cache, self.packed.archive):
            return self.packed.data_offset()

    def compressed_checksum(self) -> int:
        """The CRC of the member's deflate stream, taken while it gave the right content."""
        where = ("unpacked", self._sha256, f"{self.key}.crc")
        checksum: int | None = self._cache.recall(*where)
        if checksum is None:
            with _verify_on_error(self._cache, self.packed.archive):
                checksum = self.packed.verify()
            self._cache.record(checksum, *where)
        return checksum

    def chunks(self) -> Iterator[bytes]:
        return DiskEntry(self.path).chunks()

    def open(self) -> AbstractContextManager[BinaryIO]:
        return self.path.open("rb")


class Extracted(DiskEntry):
    """A file of a tar, compared with the CRC that it had when it was unpacked."""

    def __init__(self, cache: Cache, sha256: str, path: Path, size: int, crc32: int) -> None:
        super().__init__(path, size)
        self._cache, self._sha256, self._crc32 = cache, sha256, crc32

    @cached_property
    def content(self) -> Content:
        content = self._cache.content(self.path)
        if content[:2] != (self.size, self._crc32):
            self._cache.record(None, "unpacked", self._sha256, "state")
            raise self._cache.stale(self.path)
        return content

    def open(self) -> AbstractContextManager[BinaryIO]:
        _ = self.content
        return super().open()


@contextmanager
def _verify_on_error(
    cache: Cache, archive: Path, errors: type[NativepkgError] = DamagedZipError
) -> Iterator[None]:
    """If reading fails, hash the archive again: it may have been damaged in the cache."""
    try:
        yield
    except errors:
        cache.reread(archive)
        raise


def content_of(cache: Cache, entry: Entry) -> Content:
    """The size and checksums of an entry, from the cache's records where possible."""
    if isinstance(entry, Extracted):
        return entry.content
    if isinstance(entry, DiskEntry | Member):
        return cache.content(entry.path)
    return measure(entry.chunks())


def entries_of(cache: Cache, archive: Path, name: str, sha256: str) -> dict[str, Entry]:
    """List an archive's files by path. A plain file, such as a lone DLL, lists as itself."""
    if is_tar(name):
        return _unpacked(cache, archive, name, sha256)
    if is_zip(archive, name):
        with _verify_on_error(cache, archive):
            members = zip_entries(archive)
            _verify_listing(cache, sha256, archive, members)
        return {path: Member(cache, sha256, packed) for path, packed in members.items()}
    return {name: DiskEntry(archive)}


def binary_entries_of(cache: Cache, archive: Path, name: str, sha256: str) -> dict[str, Entry]:
    """Like `entries_of`, without a zip's headers and Python files, which are slow to list."""
    if not is_zip(archive, name):
        return entries_of(cache, archive, name, sha256)
    # The listing of a damaged archive must not outlive that copy.
    copy = archive.stat().st_mtime_ns
    listed, rows = cache.recall("unpacked", sha256, "members") or (None, [])
    if listed != copy:
        members = entries_of(cache, archive, name, sha256).items()
        rows = [
            [path, *(getattr(member.packed.info, field) for field in _REMEMBERED)]
            for path, member in members
            if isinstance(member, Member) and not path.endswith(_SOURCE_SUFFIXES)
        ]
        cache.record([copy, rows], "unpacked", sha256, "members")
    entries: dict[str, Entry] = {}
    for path, *values in rows:
        info = zipfile.ZipInfo()
        for field, value in zip(_REMEMBERED, values, strict=True):
            setattr(info, field, value)
        entries[path] = Member(cache, sha256, ZipEntry(archive, info))
    return entries


def links_of(cache: Cache, sha256: str) -> dict[str, str]:
    """The links of a tar that has been listed, each with the path that it points to."""
    recorded = cache.recall("unpacked", sha256, "state")
    return dict(recorded[2]) if recorded else {}


def _verify_listing(cache: Cache, sha256: str, archive: Path, paths: Iterable[str]) -> None:
    """Compare a zip's names with the last listing: a damaged name looks like an absent file."""
    checksum = zlib_ng.crc32("\0".join(paths).encode("utf-8", "replace"))
    recorded = cache.recall("unpacked", sha256, "listing")
    if recorded is not None and recorded != checksum:
        cache.reread(archive)
    if recorded != checksum:
        cache.record(checksum, "unpacked", sha256, "listing")


def _unpacked(cache: Cache, archive: Path, name: str, sha256: str) -> dict[str, Entry]:
    """List a tar's files, unpacking all of them, since a tar cannot be read in parts."""
    folder = cache.path("unpacked", sha256, "all")
    stamps, sums = cache.ensure(
        folder,
        lambda: _state_if_untouched(cache, sha256, folder),
        lambda: _unpack(cache, archive, name, sha256, folder),
    )
    return {
        path: Extracted(cache, sha256, folder / path, size, sums[path])
        for path, (size, _) in stamps.items()
    }


def _unpack(cache: Cache, archive: Path, name: str, sha256: str, folder: Path) -> _State:
    """Unpack a tar, and record its stamps, CRCs and links."""
    from nativepkg.archive.tars import Unpacked

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with _verify_on_error(cache, archive, NativepkgError), naming(folder):
        unpacked = Unpacked(archive, name, folder)
        unpacked.copy_links()
    sums = {path: crc32_of(entry) for path, entry in folder_entries(folder).items()}
    stamps = _stamps(folder)
    cache.record([stamps, sums, unpacked.targets()], "unpacked", sha256, "state")
    return stamps, sums


def _state_if_untouched(cache: Cache, sha256: str, folder: Path) -> _State | None:
    recorded = cache.recall("unpacked", sha256, "state")
    if not (isinstance(recorded, list) and len(recorded) == 3 and folder.is_dir()):
        return None
    stamps, sums, _ = recorded
    return (stamps, sums) if stamps == _stamps(folder) else None


def _stamps(folder: Path) -> dict[str, list[int]]:
    statuses = {path: os.stat(os.path.join(folder, path)) for path in folder_entries(folder)}
    return {path: [status.st_size, status.st_mtime_ns] for path, status in statuses.items()}
