"""What `--channel` names: the kind of service, its server, and the channel on it."""

import os
import re
from enum import StrEnum
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nativepkg.publish.credentials import Login
from nativepkg.sources.http import local_path
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.frozen import frozen

_FORMS = "give a folder, s3://BUCKET/PREFIX, anaconda://OWNER or an https:// address"


class Service(StrEnum):
    """The kinds of remote channel."""

    ANACONDA = "anaconda"
    PREFIX = "prefix"
    QUETZ = "quetz"
    ARTIFACTORY = "artifactory"
    S3 = "s3"


SERVICES = tuple(service.value for service in Service if service is not Service.S3)
"""The values of `--service`."""


@frozen()
class ChannelAddress:
    """A parsed address of a remote channel."""

    service: Service
    server: str
    """Without a login. The bucket for S3, and empty for anaconda-client's configured server."""
    channel: str
    login: Login | None = None

    @property
    def is_unencrypted(self) -> bool:
        parts = urlsplit(self.server)
        return parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1")

    def __str__(self) -> str:
        return f"{self.server or self.service + ':/'}/{self.channel}"


def parse_address(text: str, service: str | None = None) -> Path | ChannelAddress:
    """Parse `--channel` into a folder or a remote address.

    Errors do not repeat the address, since one that cannot be parsed may hide a password.
    """
    if service and service not in SERVICES:
        raise NativepkgError(f"unknown service `{service}`", suggest(service, SERVICES))
    if not text.strip():
        raise NativepkgError("the channel's address is empty", _FORMS)
    found = re.match(r"([a-z][a-z0-9+]+):(//)?", text, re.IGNORECASE)
    scheme = found[1].lower() if found else "file"
    named, _, transport = scheme.partition("+")
    if service and named not in (service, "http", "https"):
        raise NativepkgError(
            f"`--service {service}` does not fit the channel's address",
            f"leave it out, or give the channel as an https:// or {service}:// address",
        )
    if scheme == "file":
        return local_path(text) or Path(text)
    if found and found[2]:
        rest = text[found.end() :]
        if scheme == "s3" and re.fullmatch(r"[\w.-]+(/.*)?", rest):
            bucket, *prefix = filter(None, rest.split("/"))
            return ChannelAddress(Service.S3, bucket, "/".join(prefix))
        if scheme in ("http", "https"):
            return _parse_url(text, Service(service) if service else None)
        if named in SERVICES and transport in ("http", "https"):
            return _parse_url(f"{transport}://{rest}", Service(named))
        if scheme in SERVICES:
            return _parse_short_form(Service(scheme), rest.strip("/"))
    raise NativepkgError(f"the channel's address starts with `{scheme}:` but is not valid", _FORMS)


def _parse_short_form(service: Service, rest: str) -> ChannelAddress:
    if service is Service.ANACONDA and re.fullmatch(r"[\w.-]+(/label/[\w.-]+)?", rest):
        return ChannelAddress(service, "", rest)
    if "/" in rest:
        return _parse_url(f"https://{rest}", service)
    variable = f"{service.upper()}_SERVER_URL"
    if service is Service.ANACONDA or not rest or not os.environ.get(variable):
        short = (
            "anaconda://OWNER" if service is Service.ANACONDA else f"name the server in {variable}"
        )
        raise NativepkgError(
            "the channel's address needs both a server and a channel",
            f"write {service}://HOST/CHANNEL, or {short}",
        )
    return _parse_url(f"{os.environ[variable].rstrip('/')}/{rest}", service)


def _parse_url(url: str, service: Service | None) -> ChannelAddress:
    invalid = NativepkgError(
        "the channel's address is not valid",
        "write it as https://HOST/CHANNEL, with any password percent-encoded",
    )
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise invalid from None
    if (
        not host
        or parts.scheme not in ("http", "https")
        or url.count("@") > parts.netloc.count("@")
    ):
        raise invalid
    path, login = list(filter(None, parts.path.split("/"))), None
    if parts.password:
        login = Login("the address", unquote(parts.password), unquote(parts.username or ""))
    elif parts.username:
        login = Login("the address", unquote(parts.username))
    if "t" in path[:-1]:  # conda's way to put a token into an address.
        at = path.index("t")
        login, path[at : at + 2] = Login("the address", unquote(path[at + 1])), []
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    if not path:
        raise NativepkgError(f"`{origin}` names no channel", "add the channel's name to it")
    service = service or _guess_service(host, path)
    if service is None:
        raise NativepkgError(
            f"the kind of server at `{origin}` cannot be told from the address",
            f"add `--service` with one of: {', '.join(SERVICES)}; for a plain web server, "
            "publish to the folder that it serves",
        )
    if service is Service.PREFIX:  # Packages are also downloaded from `repo.`, but the API is not.
        origin = origin.replace("://repo.prefix.", "://prefix.")
    base, channel = _split_path(service, path)
    return ChannelAddress(service, "/".join([origin, *base]), "/".join(channel), login)


def _guess_service(host: str, path: list[str]) -> Service | None:
    if "artifactory" in path[:-1] or path[-3:-1] == ["api", "conda"]:
        return Service.ARTIFACTORY
    if path[-2:-1] == ["get"] or path[-3:-1] == ["api", "channels"]:
        return Service.QUETZ
    if path[-2:-1] == ["label"]:
        return Service.ANACONDA
    return next((Service(label) for label in host.split(".")[:-1] if label in SERVICES), None)


def _split_path(service: Service, path: list[str]) -> tuple[list[str], list[str]]:
    """Split a URL's path into the server's part and the channel, without download prefixes."""
    if service is Service.ANACONDA:
        length = 3 if path[-2:-1] == ["label"] and len(path) > 2 else 1
        return _without_suffix(path[:-length], ["channels"]), path[-length:]
    if service is Service.PREFIX:
        return [], path[1:] if path[0] == "channels" and path[1:] else path
    if service is Service.QUETZ:
        return _without_suffix(path[:-1], ["get"], ["api", "channels"], ["channels"]), path[-1:]
    if "artifactory" not in path[:-1]:
        return _without_suffix(path[:-1], ["api", "conda"]), path[-1:]
    at = path.index("artifactory") + 1
    return path[:at], path[at + 2 :] if path[at:-1][:2] == ["api", "conda"] else path[at:]


def _without_suffix(path: list[str], *endings: list[str]) -> list[str]:
    return next((path[: -len(end)] for end in endings if path[-len(end) :] == end), path)
