"""Tars and conda packages, which can only be read from start to end and so are unpacked."""

import bz2
import errno
import gzip
import lzma
import os
import posixpath
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, Self, cast

import zstandard

from nativepkg.archive.sevenzip import unpack_7z
from nativepkg.archive.tree import safe_path
from nativepkg.archive.zips import is_damage
from nativepkg.errors import NativepkgError
from nativepkg.files import CHUNK

_AGAIN = "download or make the archive again"
# `tarfile` can decompress too, but it ignores the checksum at the end of the stream.
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)


class _Member(tarfile.TarInfo):
    """`tarfile` takes a missing or corrupt header for the end of the archive. This does not."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def unpack(archive: Path, name: str, folder: Path) -> None:
    """Write the regular files into `folder`. A link to one of them becomes a copy."""
    links = unpack_files(archive, name, folder)
    for path in links:
        original = folder / follow(path, links, archive)
        if os.path.isfile(original) and not os.path.exists(folder / path):
            with original.open("rb") as source:
                _write(source, folder, path, name)


def unpack_files(archive: Path, name: str, folder: Path) -> dict[str, str]:
    """Write only the regular files. Gives the links, each with the path that it points to."""
    links: dict[str, str] = {}
    if name.lower().endswith(".7z"):
        unpack_7z(archive, name, folder)
        return links
    try:
        for tar, member in _members(archive, name):
            path = safe_path(member.name, archive)
            if member.issym():
                links[path] = posixpath.join(posixpath.dirname(path), member.linkname)
            elif member.islnk():
                links[path] = member.linkname
            elif member.isfile() and (source := tar.extractfile(member)):
                _write(source, folder, path, name)
    except Exception as error:
        if not (is_damage(error) or isinstance(error, tarfile.TarError | zstandard.ZstdError)):
            raise
        raise NativepkgError(f"`{name}` is not a whole archive: {error}", _AGAIN) from None
    return links


def _write(source: IO[bytes], folder: Path, path: str, name: str) -> None:
    try:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        target = (folder / path).open("wb")
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno not in _BAD_NAME:
            raise
        raise NativepkgError(
            f"`{name}` cannot be unpacked: `{path}` is no valid file name, or is also a folder",
            _AGAIN,
        ) from None
    with target:
        shutil.copyfileobj(source, target, CHUNK)


def follow(path: str, links: dict[str, str], archive: Path) -> str:
    for _ in range(40):
        if path not in links:
            break
        path = safe_path(posixpath.normpath(links[path]), archive)
    return path


def _members(archive: Path, name: str) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    if not name.lower().endswith(".conda"):
        with archive.open("rb") as packed:
            head = packed.peek(8)
            openers = (how for magic, how in _DECOMPRESSORS.items() if head.startswith(magic))
            decompress = next(openers, None)
            yield from _stream(decompress(packed) if decompress else packed)
        return
    with zipfile.ZipFile(archive) as outer:
        parts = [part for part in outer.namelist() if part.endswith(".tar.zst")]
        if not any(part.startswith("pkg-") for part in parts):
            raise tarfile.ReadError("it holds no `pkg-*.tar.zst`")
        for part in parts:
            with outer.open(part) as inner:
                yield from _stream(zstandard.open(cast(BinaryIO, inner)))


def _stream(source: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    with source, tarfile.open(fileobj=source, mode="r|", tarinfo=_Member) as tar:
        for member in tar:
            yield tar, member
        while source.read(CHUNK):  # On to the checksum.
            pass
