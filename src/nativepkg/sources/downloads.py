"""Getting a listed file into the cache, verified and filed under its hash."""

import zipfile
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar, cast

from nativepkg.archive.opening import ZIP_SUFFIXES, is_tar
from nativepkg.cache.cache import Cache, Content, key_of, measure_file
from nativepkg.cache.leases import mark_used, take_lease
from nativepkg.sources.config import user_config
from nativepkg.sources.http import Http, Network, local_path, redacted_url
from nativepkg.sources.query import Addressed, UpstreamFile
from nativepkg.util.errors import NativepkgError, UnavailableError
from nativepkg.util.files import move, remove
from nativepkg.util.locks import SHORT_WAIT
from nativepkg.util.progress import Progress

T = TypeVar("T")
R = TypeVar("R")
_AT_ONCE = 4


class Downloads:
    """Downloads files into the cache, where each is verified and stored under its hash."""

    def __init__(
        self, cache: Cache, progress: Progress, *, offline: bool, refresh: bool = False
    ) -> None:
        self.cache, self.progress, self.offline = cache, progress, offline
        self.refresh = refresh
        """Ask the indexes even where a recent answer is cached."""
        self._trusted_now: dict[str, str] = {}
        self._shared: dict[Hashable, object] = {}
        self.http = Http(Network(), progress)
        take_lease(cache)

    def shared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """Call `make(self, *arguments)` once and keep the result, such as an index's client."""
        if (make, arguments) not in self._shared:
            self._shared[make, arguments] = make(self, *arguments)
        return cast("T", self._shared[make, arguments])

    def is_available(self, file: UpstreamFile) -> bool:
        """Whether a file is in the cache or on this disk."""
        sha256 = self._expected(file)
        return bool(_on_disk(file) or (sha256 and self._stored(sha256).is_file()))

    def map_parallel(self, fetch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`map` in a few threads, whose downloads Ctrl-C stops."""
        from concurrent.futures import FIRST_EXCEPTION, wait

        from nativepkg.util.threads import Pool

        with Pool(_AT_ONCE) as pool:
            try:
                jobs = [pool.submit(fetch, item) for item in items]
                unfinished = set(jobs)
                while unfinished:
                    done, unfinished = wait(unfinished, SHORT_WAIT, FIRST_EXCEPTION)
                    if any(job.exception() for job in done):  # What has begun goes on to the cache.
                        unfinished = {job for job in unfinished if not job.cancel()}
                return [job.result() for job in jobs if not job.cancelled()]
            except KeyboardInterrupt:
                with self.progress.cancelling():
                    pool.shutdown(cancel_futures=True)
                raise

    def _expected(self, file: UpstreamFile) -> str | None:
        """Upstream's or the lock's hash, else that of the first download."""
        if file.sha256 or _on_disk(file):
            return file.sha256
        if self.refresh:
            return self._trusted_now.get(_identity(file))
        trusted: str | None = self.cache.recall("trusted", _identity(file))
        return trusted

    def distrust(self, file: UpstreamFile) -> None:
        """Forget the hash of a first download, so that the next run downloads it again."""
        self._trusted_now.pop(_identity(file), None)
        remove(self.cache.path("trusted", _identity(file)))

    def _stored(self, sha256: str) -> Path:
        return self.cache.path("archives", sha256)

    def _is_cached(self, sha256: str | None) -> bool:
        path = self._stored(sha256) if sha256 else None
        return bool(path and path.is_file() and self.cache.content(path).sha256 == sha256)

    def verify_in_place(self, file: UpstreamFile) -> tuple[Path, str]:
        """Check a file on this disk without copying it, and return its path and its SHA-256."""
        path = _on_disk(file)
        assert path
        return path, _verified(file, self.cache.content(path), file.sha256, path).sha256

    def fetch(self, file: UpstreamFile, locate: Callable[[], tuple[Http, str]]) -> tuple[Path, str]:
        """Return a file's path in the cache and its SHA-256, downloading it if necessary.

        `locate` gives the client and the address. It is only called for a download.
        """
        local, expected = _on_disk(file), self._expected(file)
        if local and local.is_file() and not expected:
            expected = self.cache.content(local).sha256
        if not self._is_cached(expected):
            key, job = expected or _identity(file), f"download {file.name}"
            with self.cache.lock("archive", key, progress=self.progress, job=job):
                expected = expected or self._expected(file)
                if not self._is_cached(expected):
                    expected = self._download(file, *locate(), expected)
        assert expected
        mark_used(self.cache, expected)
        return self._stored(expected), expected

    def _download(self, file: UpstreamFile, http: Http, url: str, expected: str | None) -> str:
        part = self.cache.path("partial", expected or _identity(file))
        part.parent.mkdir(parents=True, exist_ok=True)
        resumed = bool(expected) and part.exists()
        if not resumed:  # With no hash, nothing would show that upstream changed in between.
            remove(part)
        mirrored = user_config().mirrored(url)
        if self.offline and not local_path(mirrored):
            raise not_cached(file.name)
        http.download(
            url, part, file.name, lambda: not expected or measure_file(part).sha256 == expected
        )
        content = measure_file(part)
        try:
            _verified(file, content, expected, part, mirrored)
            if not expected and is_tar(file.name):
                from nativepkg.archive.tars import require_whole

                require_whole(part, file.name)
        except NativepkgError:
            remove(part)
            if resumed:
                return self._download(file, http, url, expected)
            raise
        stored = self._stored(content.sha256)
        stored.parent.mkdir(parents=True, exist_ok=True)
        move(part, stored)
        self.cache.remember(stored, content)
        if not expected:
            self.cache.record(content.sha256, "trusted", _identity(file))
            self._trusted_now[_identity(file)] = content.sha256
            self.progress.say(
                f"upstream publishes no hash for {file.name}: "
                f"trusting this download and pinning sha256 {content.sha256}"
            )
        return content.sha256


def redownload(spec: str) -> str:
    """The command that replaces a download which was trusted wrongly."""
    return f"nativepkg fetch {spec} --redownload"


def not_cached(name: str) -> UnavailableError:
    """The error for something that an offline run needs and the cache lacks."""
    return UnavailableError(f"`{name}` is not in the cache", "run once without `--offline`")


def _on_disk(file: UpstreamFile) -> Path | None:
    return local_path(file.url) if file.url else None


def _identity(file: UpstreamFile) -> str:
    """On an index, a package's file name is unique. Any other download is known by its address."""
    is_package = file.name.endswith((".whl", ".conda")) and not isinstance(file, Addressed)
    return key_of(file.name if is_package or not file.url else file.url)


def _verified(
    file: UpstreamFile, content: Content, expected: str | None, path: Path, url: str | None = None
) -> Content:
    where = redacted_url(url) if url else path
    if content.sha256 == expected:
        return content
    with path.open("rb") as stream:
        head = stream.read(256).lstrip().lower()
    if not head or head.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        raise NativepkgError(
            f"`{where}` gave {'a web page' if head else 'nothing'} instead of {file.name}",
            "a proxy or a login page may be in the way: open the address in a browser",
        )
    if not expected and file.name.lower().endswith(ZIP_SUFFIXES) and not zipfile.is_zipfile(path):
        raise NativepkgError(
            f"`{where}` gave something other than a whole zip for {file.name}",
            "run the command again; if it stays so, open the address in a browser",
        )
    if expected:
        raise NativepkgError(
            f"`{where}` has sha256 {content.sha256}, but {expected} is expected for {file.name}",
            "the file was damaged or replaced. If you trust the new one, run "
            f"`{redownload('SPEC')}`; a hash that the recipe gives is changed there",
        )
    return content
