"""Requests that retry, downloads that resume, and addresses that are safe to show."""

import os
import re
import shutil
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

from nativepkg import __version__
from nativepkg.sources.config import user_config
from nativepkg.sources.trust import system_store
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import naming
from nativepkg.util.frozen import frozen
from nativepkg.util.progress import Progress

if TYPE_CHECKING:
    import requests

T = TypeVar("T")
_LONGEST_PAUSE = 120.0
_TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class NotFoundError(NativepkgError):
    """The server says that it has no such file."""


class RefusedError(NativepkgError):
    """HTTP 403, which is also how a storage bucket says that it has no such file."""


class _TryAgainError(Exception):
    def __init__(self, cause: str, pause: float | None = None) -> None:
        self.cause, self.pause = cause, pause


class TransferError(NativepkgError):
    """A request failed for good."""

    def __init__(self, message: str, help: str, cause: Exception) -> None:
        super().__init__(message, help)
        self.cause = cause
        """The last try's exception. Never show its text, which may hold credentials."""


def redacted_url(url: str) -> str:
    """An address without its password, its conda token and its signed query."""
    url = re.sub(r"(?<=://)[^/]*@", "", url.partition("?")[0].partition("#")[0])
    return re.sub(r"/t/[^/]+/", "/t/.../", url)


def shown_as_asked(url: str) -> str:
    """The address behind the user's mirrors, safe to show."""
    return redacted_url(user_config().mirrored(url))


def local_path(url: str) -> Path | None:
    """The path behind a `file:` address or a plain path."""
    if url.lower().startswith("file:"):
        from urllib.request import url2pathname

        parts = urlsplit(url)
        host = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
        return Path(url2pathname(host + parts.path))
    return None if "://" in url else Path(os.path.expanduser(url))


@frozen()
class Network:
    """How the user's package manager reaches its servers."""

    verify: str | bool = True
    client_certificate: str | tuple[str, str] | None = None
    """One file, or the certificate and its key."""
    proxies: tuple[tuple[str, str], ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    logins: tuple[str, ...] = ()
    """Addresses whose user name and password also serve the rest of their host."""
    timeout: float | tuple[float, float] = 60
    pauses: tuple[float, ...] = (0.25, 0.5, 1, 2)
    """The seconds to wait before each retry, unless the server names its own."""


class Http:
    """The HTTP client. It retries, and applies the user's mirrors to everything but `send`."""

    def __init__(self, network: Network, progress: Progress) -> None:
        self._network, self._progress = network, progress

    @cached_property
    def _session(self) -> "requests.Session":
        import requests

        session = requests.Session()
        session.headers["User-Agent"] = f"nativepkg/{__version__}"
        session.cert = self._network.client_certificate
        return session

    def _exchange(self, method: str, url: str, **arguments: Any) -> "requests.Response":
        with system_store():
            return self._session.request(method, url, **self._options(url) | arguments)

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> "requests.Response":
        """Fetch an address, and raise an error unless the server reports success."""
        url = user_config().mirrored(url)
        return self._retrying(url, lambda: self._request(url, headers or {}, stream=False))

    def read(self, url: str) -> bytes:
        """Read a whole file, also from a mirror that is a folder."""
        local = local_path(user_config().mirrored(url))
        return _existing(local).read_bytes() if local else self.get(url).content

    def send(self, method: str, url: str, **arguments: Any) -> "requests.Response":
        """Make any request, with the arguments of `requests`, and return the last response.

        Raises `TransferError` if the last try got no response.
        """
        responses = []

        def attempt() -> "requests.Response":
            responses.append(self._exchange(method, url, **arguments))
            _raise_if_temporary(responses[-1])
            return responses[-1]

        try:
            return self._retrying(url, attempt)
        except TransferError as error:
            if isinstance(error.cause, _TryAgainError):
                return responses[-1]
            raise

    def has(self, url: str) -> bool:
        """Whether there is a file at an address."""
        url = user_config().mirrored(url)
        if local := local_path(url):
            return local.is_file()
        try:
            first_byte = {"Range": "bytes=0-0"}
            self._retrying(url, lambda: self._request(url, first_byte, stream=True)).close()
        except (NotFoundError, RefusedError):
            return False
        return True

    def read_range(self, url: str, span: str) -> tuple[bytes, int] | None:
        """Read `bytes=SPAN` of a file, with the file's size. None if the server has no ranges."""
        url, headers = user_config().mirrored(url), {"Range": f"bytes={span}"}

        def attempt() -> tuple[bytes, int] | None:
            with self._request(url, headers, stream=True) as response:
                size = response.headers.get("Content-Range", "").rpartition("/")[2]
                is_part = response.status_code == 206 and size.isdecimal()
                return (response.content, int(size)) if is_part else None

        return self._retrying(url, attempt)

    def download(self, url: str, part: Path, name: str, is_whole: Callable[[], bool]) -> None:
        """Fetch into `part`, going on from what it holds already.

        `is_whole` is asked where the server gives no length, and so a drop looks like the end.
        """
        part.parent.mkdir(parents=True, exist_ok=True)
        url = user_config().mirrored(url)
        if local := local_path(url):
            shutil.copyfile(_existing(local), part)
            return
        part.touch()
        with naming(part):
            attempt = partial(self._resume, url, part, name, is_whole)
            self._retrying(url, attempt, lambda: part.stat().st_size)

    def _resume(self, url: str, part: Path, name: str, is_whole: Callable[[], bool]) -> None:
        from nativepkg.util.threads import cancellable

        start = part.stat().st_size
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with ExitStack() as stack:
            response = stack.enter_context(self._request(url, headers, stream=True))
            resumed = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if start and response.headers.get("Content-Range") == f"bytes */{start}":
                return  # An earlier run got all of it.
            if response.status_code in (206, 416) and not resumed:
                part.write_bytes(b"")
                raise _TryAgainError("the server refused to resume", 0)
            done = start if response.status_code == 206 else 0
            length = response.headers.get("Content-Length", "")
            total = done + int(length) if length.isdecimal() else None
            with part.open("r+b") as stream, self._progress.transfer(name, total) as advance:
                stream.truncate(stream.seek(done))
                stack.pop_all()  # Closing it here would wait for the thread that reads it.
                body = cancellable(_body(response), self._progress)
                for data in stack.enter_context(closing(body)):
                    done += stream.write(data)
                    advance(done)
            if total is not None and done < total:
                raise _TryAgainError("the connection was dropped")
            if total is None and not response.raw.chunked and not is_whole():
                raise _TryAgainError("it gives no length, and the file has another hash")

    def _request(
        self, url: str, headers: Mapping[str, str], *, stream: bool
    ) -> "requests.Response":
        get = partial(self._exchange, "GET", url, headers=headers, stream=stream)
        response = self._waited_for(get)
        status = response.status_code
        if response.ok or (status == 416 and "Range" in headers):
            return response
        response.close()
        answer = f"`{redacted_url(url)}` answered with HTTP {status}"
        _raise_if_temporary(response)
        if status in (404, 410):
            raise NotFoundError(answer, "check the address and the release that it names")
        if status in (401, 403, 407):
            raise (RefusedError if status == 403 else NativepkgError)(
                answer, "check the address, and the credentials in your settings or `.netrc`"
            )
        raise NativepkgError(answer, "check the address, or try again later")

    def _options(self, url: str) -> dict[str, Any]:
        network, parts = self._network, urlsplit(url)
        trusted = {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(network.trusted_hosts)
        return {
            "auth": self._login(url),
            "verify": False if trusted else network.verify,
            "proxies": dict(network.proxies),
            "timeout": network.timeout,
        }

    def _login(self, url: str) -> tuple[str, str] | None:
        for login in map(urlsplit, (url, *self._network.logins)):
            if login.username and _origin(login) == _origin(urlsplit(url)):
                return unquote(login.username), unquote(login.password or "")
        return None

    def _retrying(
        self, url: str, attempt: Callable[[], T], reached: Callable[[], int] = lambda: 0
    ) -> T:
        """Repeat `attempt` after temporary failures. One that `reached` further is not counted."""
        import requests
        import urllib3

        failures, furthest, pauses = 0, reached(), self._network.pauses
        last_error: Exception
        while True:
            # The text of these exceptions holds the address, and with it credentials.
            try:
                return attempt()
            except requests.exceptions.SSLError as error:
                raise TransferError(
                    f"the certificate of `{redacted_url(url)}` cannot be verified",
                    "add its CA to the system's certificate store, or name your CA bundle in "
                    "pip's `cert`, conda's `ssl_verify` or REQUESTS_CA_BUNDLE",
                    error,
                ) from None
            except requests.TooManyRedirects as error:
                message = f"`{redacted_url(url)}` redirects in a circle"
                raise TransferError(message, "open the address in a browser", error) from None
            except ValueError as error:
                message = f"`{redacted_url(url)}` is not a valid address"
                raise TransferError(message, "correct it", error) from None
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                failure, last_error = _TryAgainError(_cause(error)), error
            except _TryAgainError as error:
                failure = last_error = error
            failures = 1 if reached() > furthest else failures + 1
            furthest = max(furthest, reached())
            if failures > len(pauses):
                raise TransferError(
                    f"`{redacted_url(url)}` could not be fetched in {failures} "
                    f"tries: {failure.cause}",
                    "check the network and your proxy settings; `--offline` uses only the cache",
                    last_error,
                )
            pause = pauses[failures - 1] if failure.pause is None else failure.pause
            again = f"trying again in {pause:.0f} s" if pause >= 1 else "trying again"
            self._progress.say(f"`{redacted_url(url)}`: {failure.cause}; {again}")
            self._waited_for(partial(time.sleep, pause))

    def _waited_for(self, call: Callable[[], T]) -> T:
        from nativepkg.util.threads import call_cancellably

        return call_cancellably(call, self._progress)


def _raise_if_temporary(response: "requests.Response") -> None:
    if response.status_code in _TEMPORARY_STATUSES:
        pause = _pause(response.headers.get("Retry-After"))
        raise _TryAgainError(f"HTTP {response.status_code}", pause)


def _body(response: "requests.Response") -> Generator[bytes, None, None]:
    """Yield the body in batches: passing each TLS record to another thread halves the speed."""
    batch: list[bytes] = []
    due = 0.0
    with response:
        try:
            # Not decoded: servers label a .tar.gz as gzip-encoded, and its hash is of the file.
            while data := response.raw.read1(1 << 16, decode_content=False):
                batch.append(data)
                if len(batch) == 64 or time.monotonic() >= due:
                    yield b"".join(batch)
                    batch, due = [], time.monotonic() + 0.05
        except Exception:
            yield b"".join(batch)  # The next try goes on after it.
            raise
    yield b"".join(batch)


def _origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise NotFoundError(
            f"`{file}` does not exist", "put the file there, or correct the address"
        )
    return file


def _cause(error: Exception) -> str:
    kind = type(error).__name__
    if "Timeout" in kind:
        return "it timed out"
    if "Proxy" in kind:
        return "the proxy cannot be reached"
    return "no connection" if kind == "ConnectionError" else "the connection was dropped"


def _pause(retry_after: str | None) -> float | None:
    from email.utils import parsedate_to_datetime

    if not retry_after:
        return None
    try:
        if retry_after.strip().isdecimal():
            seconds = float(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return None
    return min(max(seconds, 0), _LONGEST_PAUSE)
