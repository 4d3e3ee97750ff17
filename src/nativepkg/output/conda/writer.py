"""Writing a `.conda` whose bytes depend on nothing but its files, in flat memory."""

import os
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

from nativepkg.output.conda.metadata import info_files, timestamp
from nativepkg.output.conda.package import CondaPackage
from nativepkg.store.cache import Cache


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
_ZIP64_FROM = 2_000_000_000
_UNIX = 3

_Member = tuple[str, int, Iterable[bytes]]


def write_package(target: Path, package: CondaPackage, compression: str, cache: Cache) -> None:
    payload = [(f.path, f.content.size, f.verified_chunks(cache)) for f in package.payload]
    info = [(path, e.size, e.chunks()) for path, e in sorted(info_files(package).items())]
    effort = _EFFORTS[compression]
    with zipfile.ZipFile(target, "w") as outer:
        outer.writestr(_zip_info("metadata.json"), '{"conda_pkg_format_version": 2}')
        for part, members in (("pkg", payload), ("info", info)):
            most = sum(size + 4 * tarfile.BLOCKSIZE for _, size, _ in members)
            name = _zip_info(f"{part}-{package.record.stem}.tar.zst")
            with (
                outer.open(name, "w", force_zip64=most >= _ZIP64_FROM) as stored,
                _compressor(effort).stream_writer(stored, closefd=False) as stream,
            ):
                for data in _tar(members):
                    stream.write(data)


def _zip_info(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.create_system, info.external_attr = _UNIX, 0o100644 << 16
    return info


def _compressor(effort: _Effort) -> zstandard.ZstdCompressor:
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=effort.level,
        window_log=effort.window_log,
        job_size=effort.job_size,
        threads=min(os.cpu_count() or 1, effort.most_threads),
        write_checksum=True,
    )
    return zstandard.ZstdCompressor(compression_params=parameters)


def _tar(members: Iterable[_Member]) -> Iterator[bytes]:
    mtime = timestamp()
    for path, size, pieces in members:
        header = tarfile.TarInfo(path)
        header.size, header.mtime = size, mtime
        header.mode = 0o755 if path.lower().endswith(".exe") else 0o644
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        yield from pieces
        yield bytes(-size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
