"""Services that take a package in one request and index it themselves."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace as changed
from functools import cached_property
from typing import Any

import requests

from nativepkg.publish.address import ChannelAddress
from nativepkg.publish.channel import Action, Channel, NoLoginError, http_error
from nativepkg.publish.credentials import Login, from_environment, from_stores, redact
from nativepkg.publish.package import PackageFile
from nativepkg.sources.http import Http, TransferError
from nativepkg.sources.settings import conda_network, conda_settings
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.progress import Progress

TIMEOUT = (60, 900)
"""Seconds to connect or send, and to wait: a server may unpack gigabytes before it answers."""
_PAUSES = (0.5, 2.0, 8.0)


@frozen()
class UploadBody:
    """A request body that streams a package with `Content-Length`, anew for each try."""

    package: PackageFile
    advance: Callable[[int], None]
    head: bytes = b""
    tail: bytes = b""

    def __len__(self) -> int:
        return len(self.head) + self.package.size + len(self.tail)

    def __iter__(self) -> Iterator[bytes]:
        yield self.head
        yield from self.package.pieces(self.advance)
        yield self.tail


class HostedChannel(Channel):
    """The steps that Quetz, Prefix and Artifactory share."""

    variable: str
    """The environment variable that holds the token."""

    def __init__(self, address: ChannelAddress, progress: Progress) -> None:
        self.server, self.channel, self.name = address.server, address.channel, str(address)
        self._service, self._given, self._progress = address.service, address.login, progress

    @abstractmethod
    def checksum(self, package: PackageFile) -> str | None:
        """The SHA-256 or MD5 of what is published under the package's name, if anything is."""

    @abstractmethod
    def upload(self, body: UploadBody, *, replace: bool) -> requests.Response:
        """Send the request that uploads a package."""

    def authorization(self, login: Login) -> dict[str, str]:
        """The headers that carry a login."""
        return {"Authorization": f"Bearer {login.token}"}

    def login_from_environment(self) -> Login | None:
        """The login in this service's environment variables."""
        return from_environment(self.variable)

    @cached_property
    def _login(self) -> Login:
        login = self._given or self.login_from_environment() or from_stores(self.server)
        if login is None:
            raise NoLoginError(self.name, self.variable)
        return login

    def require_login(self) -> None:
        self.authorization(self._login)

    def preview(self, package: PackageFile) -> Action:
        checksum = self.checksum(package)
        if checksum is None:
            return Action.ADDED
        return Action.UNCHANGED if checksum in (package.sha256, package.md5) else Action.REPLACED

    def put(self, package: PackageFile, *, force: bool) -> Action:
        action = self.preview(package)
        if action is Action.UNCHANGED:
            return action
        if action is Action.REPLACED and not force:
            raise self.name_taken(package)
        with self._progress.transfer(package.file, package.size, "uploading") as advance:
            response = self.upload(UploadBody(package, advance), replace=force)
        if response.status_code in (200, 201, 202, 204) and not _is_html(response):
            return action
        if response.status_code != 409:
            raise self.refused(response)
        # Another publisher was faster, or an earlier try arrived and its answer did not.
        now = self.preview(package)
        if now is Action.UNCHANGED:
            return action
        if now is Action.REPLACED and not force:
            raise self.name_taken(package)
        raise NativepkgError(
            f"`{self.name}` reports a conflict over `{package.channel_path}` (HTTP 409): "
            f"{self._server_text(response)}",
            "if it was published a moment ago, wait for the server's index and run the command "
            "again; else raise the build number",
        )

    def lookup(
        self, url: str, *keys: str, absent: tuple[int, ...] = (404,), follow: bool = False
    ) -> Any:
        """Get JSON and return the object under `keys`. None if the status is in `absent`."""
        response = self.request("GET", url, allow_redirects=follow)
        if response.status_code in absent:
            return None
        if response.status_code != 200:
            raise self.refused(response)
        try:
            value = response.json()
            for key in keys:
                value = value[key]
        except (ValueError, LookupError, TypeError):
            value = None
        if not isinstance(value, dict):
            raise self.unexpected_answer()
        return value

    def refused(self, response: requests.Response) -> NativepkgError:
        """The error for a response that reports no success."""
        if response.status_code < 300:
            return self.unexpected_answer()
        return http_error(
            self.name, response.status_code, self._server_text(response), self._login.help
        )

    def unexpected_answer(self) -> NativepkgError:
        """The error for a server that does not speak this service's protocol."""
        return NativepkgError(
            f"`{self.name}` does not answer like a {self._service.title()} server",
            "check the address and `--service`, and whether a proxy asks you to sign in",
        )

    def _server_text(self, response: requests.Response) -> str:
        return "" if _is_html(response) else redact(response.text, self._login.secrets)[:300]

    def request(self, method: str, url: str, **arguments: Any) -> requests.Response:
        """Send an authorized request, and retry after temporary failures.

        Redirects are not followed unless asked for: they could take the token elsewhere.
        """

        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers.update(self.authorization(self._login))
            return request

        network = changed(conda_network(conda_settings()), timeout=TIMEOUT, pauses=_PAUSES)
        arguments = {"allow_redirects": False, "auth": authorize} | arguments
        try:
            return Http(network, self._progress).send(method, url, **arguments)
        except TransferError as error:
            raise unreachable(self.name, error.cause) from None


def unreachable(channel: str, error: Exception) -> NativepkgError:
    """The error for a failed connection.

    The error's own text is left out: it may quote headers and a proxy's password.
    """
    if isinstance(error, requests.exceptions.SSLError):
        return NativepkgError(
            f"no secure connection to `{channel}` can be made",
            "add its CA to the system's certificate store, or name your CA bundle in "
            "REQUESTS_CA_BUNDLE; a server without TLS needs http://",
        )
    if isinstance(error, ValueError):
        return NativepkgError(f"`{channel}` or its proxy is not a valid address", "correct it")
    timed_out = isinstance(error, requests.Timeout)
    return NativepkgError(
        f"cannot publish to `{channel}`: "
        + ("it timed out" if timed_out else "the connection failed or was dropped"),
        "check the network and your proxy settings; some servers drop an upload that is too large",
    )


def _is_html(response: requests.Response) -> bool:
    return response.text.lstrip().lower().startswith(("<!doctype html", "<html"))
