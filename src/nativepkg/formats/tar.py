"""A `.tar.zst` whose bytes depend on nothing but its files, written in flat memory."""

import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.cache.cache import Cache
from nativepkg.util.errors import NativepkgError

_EPOCH = 315_532_800
"""1980-01-01, as in the zip. conda takes anything before 1978 for seconds, not milliseconds."""
_LATEST = 253_402_300_799


class _Effort(NamedTuple):
    level: int
    window_log: int
    job_size: int
    most_threads: int
    """Each holds a job's input and output, and its own tables."""


# zstd cuts its input into the same jobs for any number of workers, as long as there is one.
_EFFORTS = {
    "fast": _Effort(3, 21, 8 << 20, 8),
    "default": _Effort(9, 22, 16 << 20, 6),
    "best": _Effort(19, 23, 32 << 20, 2),
}
_LONG_WINDOW_LOG = 27
"""128 MiB: the most that zstd and libarchive unpack without being given an option."""


class TarMember(NamedTuple):
    """One file or link of a tar."""

    path: str
    size: int
    pieces: Iterable[bytes]
    mode: int = 0o644
    link: str | None = None


def timestamp() -> int:
    """The time of every member in seconds: never the present, so that builds are reproducible."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or "0"
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) <= _LATEST):
        raise NativepkgError(
            f"SOURCE_DATE_EPOCH is `{text}`",
            "set it to a number of seconds since 1970, or unset it",
        )
    return max(int(text), _EPOCH)


def members_of(files: Iterable[Packed], cache: Cache, top: str = "") -> list[TarMember]:
    """The files as tar members below the folder `top`."""
    return [
        TarMember(
            top + f.path,
            f.content.size,
            f.verified_chunks(cache),
            stat.S_IMODE(f.mode),
            f.entry.link,
        )
        for f in files
    ]


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the bundle as a `.tar.zst`."""
    file = output.staged.new()
    members = members_of(release.files, output.cache, f"{release.stem}/")
    with file.open("wb") as stream:
        compress(stream, members, release.options.compression, long_window=True)
    return [output.staged.ready(file, output.path / f"{release.stem}.tar.zst")]


def compress(
    target: IO[bytes], members: Iterable[TarMember], compression: str, *, long_window: bool = False
) -> None:
    """Write the members as a tar, compressed with zstd on several cores.

    A long window finds the code that large libraries repeat, and takes more memory to unpack.
    """
    effort = _EFFORTS[compression]
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=effort.level,
        window_log=_LONG_WINDOW_LOG if long_window else effort.window_log,
        enable_ldm=long_window,
        job_size=effort.job_size,
        threads=min(os.cpu_count() or 1, effort.most_threads),
        write_checksum=True,
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters)
    with compressor.stream_writer(target, closefd=False) as stream:
        for data in _tar(members):
            stream.write(data)


def _tar(members: Iterable[TarMember]) -> Iterator[bytes]:
    mtime = timestamp()
    for member in members:
        header = tarfile.TarInfo(member.path)
        header.mode, header.mtime = member.mode, mtime
        if member.link is None:
            header.size = member.size
        else:
            header.type, header.linkname = tarfile.SYMTYPE, member.link
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        if member.link is None:
            yield from member.pieces
            yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
