"""The cache folder: its layout, its locks, and the checksums that it remembers."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from zlib_ng import zlib_ng

from nativepkg import __version__
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import chunks, set_aside, write_atomically
from nativepkg.util.host import changed_ns
from nativepkg.util.locks import acquired
from nativepkg.util.progress import Progress

T = TypeVar("T")
LARGE = 1 << 20
"""Below this size, reading a file again is cheaper than remembering anything about it."""
_LAYOUT = "v1"


class StaleError(NativepkgError):
    """A file differs from its recorded checksum. The record is gone now, so a retry may work."""


class Content(NamedTuple):
    """The size and checksums of a file."""

    size: int
    crc32: int
    sha256: str


def measure(pieces: Iterable[bytes]) -> Content:
    """Compute the size and checksums of a stream of bytes."""
    size, crc32, sha256 = 0, 0, hashlib.sha256()
    for data in pieces:
        size += len(data)
        crc32 = zlib_ng.crc32(data, crc32)
        sha256.update(data)
    return Content(size, crc32, sha256.hexdigest())


def measure_file(file: Path) -> Content:
    """Read a file and compute its size and checksums."""
    with file.open("rb") as stream:
        return measure(chunks(stream))


def key_of(*parts: object) -> str:
    """A short file name for anything with a stable `repr`."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    """The folder in NATIVEPKG_CACHE, or else the user's usual cache folder."""
    if moved := os.environ.get("NATIVEPKG_CACHE"):
        return Path(os.path.expanduser(moved)).absolute()
    import platformdirs

    return platformdirs.user_cache_path("nativepkg", appauthor=False)


def is_record(path: Path) -> bool:
    """Whether a file is one of the cache's records, which start with their own checksum."""
    try:
        return path.is_file() and bool(_record_in(path))
    except (OSError, ValueError):
        return False


def _record_in(file: Path) -> bytes:
    with file.open("rb") as stream:
        checksum = int(stream.readline(12))
        record = stream.read()
    if checksum != zlib_ng.crc32(record):
        raise ValueError("the checksum is wrong")
    return record


class Cache:
    """The cache folder. Files are written under another name and renamed: readers need no lock."""

    def __init__(self) -> None:
        self.root = cache_folder() / _LAYOUT
        self.leases: list[Callable[[], None]] = []
        """For each lease that this run holds, the function that ends it."""

    def close(self) -> None:
        """End this run's leases, so that another process may prune."""
        while self.leases:
            self.leases.pop()()

    def path(self, area: str, *names: str) -> Path:
        """The path of an item in one of the cache's top folders, which are called areas."""
        return self.root.joinpath(area, *names)

    @contextmanager
    def lock(
        self, *what: object, progress: Progress | None = None, job: str = ""
    ) -> Iterator[None]:
        """Keep two runs from doing one job twice, or from writing one file at once.

        For a long `job`, `progress` is told of the wait, and can cancel it.
        """
        from filelock import FileLock

        path = self.path("locks", key_of(*what))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held = acquired(FileLock(path), progress or Progress(), f"another run to {job}")
        except OSError as error:
            if self.clear_way(error):
                with self.lock(*what, progress=progress, job=job):
                    yield
                return
            raise NativepkgError(
                f"the cache at `{self.root.parent}` cannot be written: {error.strerror}",
                "set NATIVEPKG_CACHE to a folder that can",
            ) from None
        with held:
            yield

    def ensure(self, path: Path, find: Callable[[], T | None], make: Callable[[], T]) -> T:
        """Return the intact item that `find` gives, or else `make` it under the lock of `path`."""
        if (found := find()) is not None:
            return found
        with self.lock(path):
            found = find()  # Another run may have made it while this one waited.
            return make() if found is None else found

    def recall(self, area: str, *names: str) -> Any:
        """Read a JSON record, or return None if it is absent or damaged."""
        try:
            return json.loads(_record_in(self.path(area, *names)))
        except (OSError, ValueError):
            return None

    def record(self, value: object, area: str, *names: str) -> None:
        """Write a JSON record. Records only save work, so a failure is ignored."""
        text = json.dumps(value).encode()
        try:
            write_atomically(self.path(area, *names), b"%d\n%s" % (zlib_ng.crc32(text), text))
        except OSError as error:
            if self.clear_way(error):
                self.record(value, area, *names)

    def clear_way(self, error: OSError) -> bool:
        """Remove a folder that is where a file belongs, or the reverse. Whether there was one.

        A file with the plain name of an area may be the user's, so it is only renamed.
        """
        path = Path(str(error.filename2 or error.filename))
        inside = [part for part in (path, *path.parents) if part.is_relative_to(self.root)]
        with suppress(OSError):
            if inside and error.errno == errno.EISDIR:
                shutil.rmtree(path)
                return True
            for blocker in inside if error.errno in (errno.ENOTDIR, errno.EEXIST) else ():
                if blocker.is_file():
                    if self.root in (blocker, blocker.parent):
                        set_aside(blocker, blocker.name)
                    else:
                        blocker.unlink()
                    return True
        return False

    def content(self, file: Path) -> Content:
        """A file's checksums. A large one is only read again once it has been touched."""
        stamp = stamp_of(file, file.stat())
        if stamp[0] >= LARGE:
            recorded = self.recall("checksums", _file_key(file))
            if recorded and recorded[0] == stamp:
                return Content(*recorded[1])
        content = measure_file(file)
        if stamp[0] >= LARGE:
            self.record([stamp, content], "checksums", _file_key(file))
        return content

    def remember(self, file: Path, content: Content) -> None:
        """Record the checksums of a file that was just written."""
        if content.size >= LARGE:
            self.record([stamp_of(file, file.stat()), content], "checksums", _file_key(file))

    def scanned(self, file: Path, name: str, scan: Callable[[], set[str]]) -> set[str]:
        """The result of a scan of a file. That of a large file is kept by its content.

        A scan needs a new `name` whenever its results change.
        """
        if file.stat().st_size < LARGE:
            return scan()
        key = key_of(self.content(file).sha256, name, __version__)
        if (recorded := self.recall("scans", key)) is not None:
            return set(recorded)
        found = scan()
        self.record(list(found), "scans", key)
        return found

    def remember_output(self, file: Path) -> None:
        """Record that a file is an output, as nativepkg wrote it."""
        self.record(stamp_of(file, file.stat()), "checksums", _file_key(file, "output"))

    def is_output(self, file: Path) -> bool:
        """Whether a file has not been touched since `remember_output`."""
        recorded = self.recall("checksums", _file_key(file, "output"))
        return bool(recorded == stamp_of(file, file.stat()))

    def reread(self, file: Path) -> None:
        """Raise `StaleError` if a file has changed in a way that its times do not show."""
        if self.content(file) != measure_file(file):
            raise self.stale(file)

    def forget_checksums(self) -> None:
        """Delete all recorded checksums, so that every file is read again on its next use."""
        for record in filter(is_record, self.path("checksums").glob("[!.]*")):
            with suppress(OSError):
                record.unlink()

    def stale(self, file: Path) -> StaleError:
        """Forget a file that turned out to differ from its checksum."""
        if file.is_relative_to(self.root):  # Where one file is damaged, others may be.
            self.forget_checksums()
            return StaleError(
                f"`{file}` in the cache is damaged",
                "run the command again; if the cache is read-only, fill it anew",
            )
        with suppress(OSError):
            self.path("checksums", _file_key(file)).unlink()
        return StaleError(f"`{file}` changed while it was being read", "run the command again")


def _file_key(file: Path, *kind: str) -> str:
    return key_of(os.path.abspath(file), *kind)


def stamp_of(file: str | Path, status: os.stat_result) -> list[int]:
    """A file's size, times and inode. The inode shows when a link points to another file."""
    return [status.st_size, status.st_mtime_ns, changed_ns(file, status), status.st_ino]
