"""Tars and conda packages, which can only be read from start to end and so are unpacked."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import zstandard

from nativepkg.archive.tree import safe_path
from nativepkg.errors import NativepkgError
from nativepkg.files import CHUNK

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    LookupError,
)


def unpack(archive: Path, name: str, folder: Path) -> None:
    """Write the regular files into `folder`. A link to one of them becomes a copy."""
    links: dict[str, str] = {}
    try:
        for tar, member in _members(archive, name):
            path = safe_path(member.name, archive)
            if member.issym():
                links[path] = posixpath.join(posixpath.dirname(path), member.linkname)
            elif member.islnk():
                links[path] = member.linkname
            elif member.isfile() and (source := tar.extractfile(member)):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with (folder / path).open("wb") as target:
                    shutil.copyfileobj(source, target, CHUNK)
    except _DAMAGE as error:
        raise NativepkgError(
            f"`{name}` is not a whole archive: {error}", "download or make the archive again"
        ) from None
    for path in links:
        original = _follow(path, links, archive)
        if (folder / original).is_file() and not (folder / path).exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / original, folder / path)


def _follow(path: str, links: dict[str, str], archive: Path) -> str:
    for _ in range(40):
        if path not in links:
            break
        path = safe_path(posixpath.normpath(links[path]), archive)
    return path


def _members(archive: Path, name: str) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    if name.lower().endswith(".conda"):
        with zipfile.ZipFile(archive) as outer:
            for part in outer.namelist():
                if part.endswith(".tar.zst"):
                    yield from _stream(zstandard.open(outer.open(part)))
    elif name.lower().endswith((".tar.zst", ".tzst")):
        yield from _stream(zstandard.open(archive))
    else:
        yield from _stream(archive.open("rb"))


def _stream(source: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    with source, tarfile.open(fileobj=source, mode="r|*") as tar:
        for member in tar:
            yield tar, member
