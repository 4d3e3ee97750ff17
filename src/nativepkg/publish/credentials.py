"""Finding a token where conda's tools keep them, and keeping it out of messages."""

import base64
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import field
from pathlib import Path
from urllib.parse import quote, urlsplit

from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.text import decode


@frozen()
class Login:
    """A token, or a user name and password."""

    source: str
    """Where it was found, for messages."""
    secret: str = field(repr=False)
    user: str | None = field(default=None, repr=False)
    """None for a token."""

    @property
    def token(self) -> str:
        """The secret, validated for use in a header: HTTP libraries print an invalid one."""
        token = self.secret.strip()
        if not (token.isascii() and token.isprintable()):
            raise NativepkgError(
                f"the token from {self.source} holds a line break or another character that "
                "no token has",
                "copy it again",
            )
        return token

    @property
    def basic(self) -> str:
        pair = f"{self.user}:{self.secret}"
        return base64.b64encode(pair.encode(errors="surrogateescape")).decode()

    @property
    def secrets(self) -> list[str]:
        return [self.secret.strip(), self.basic]

    @property
    def help(self) -> str:
        return f"check that the credentials from {self.source} are current and may upload there"


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replace secrets in a text with `***`, also where they are JSON- or URL-escaped."""
    for secret in filter(None, secrets):
        escaped = json.dumps(secret)[1:-1]
        quoted = quote(secret, safe="", errors="replace")
        for form in (secret, escaped, escaped.replace("/", r"\/"), quoted):
            text = text.replace(form, "***")
    return text


def from_environment(*variables: str) -> Login | None:
    """The token in the first of these environment variables that is set."""
    found = (name for name in variables if os.environ.get(name, "").strip())
    return next((Login(name, os.environ[name]) for name in found), None)


def from_stores(server: str) -> Login | None:
    """The login for a server from rattler's auth files, or else from `.netrc`."""
    from requests.utils import get_netrc_auth

    named = os.environ.get("RATTLER_AUTH_FILE")
    usual = Path(os.path.expanduser("~/.rattler/credentials.json"))
    for file in ([Path(named)] if named else []) + ([usual] if usual.is_file() else []):
        if login := _from_rattler(file, urlsplit(server).hostname or ""):
            return login
    pair = get_netrc_auth(server)
    return Login("`.netrc`", pair[1], pair[0]) if pair and pair[1] else None


def _from_rattler(file: Path, host: str) -> Login | None:
    source = f"`{file}`"
    try:
        hosts = json.loads(decode(file.read_bytes()))
        entry = next(filter(None, map(hosts.get, _host_patterns(host))), None)
        if entry is None:
            return None
        ((kind, value),) = entry.items()
        if kind in ("BearerToken", "CondaToken"):
            return Login(source, value.strip())
        if kind == "OAuth":
            return Login(source, value["access_token"].strip())
        if kind.lower() == "basichttp":
            return Login(source, str(value["password"]), str(value["username"]))
    except (ValueError, AttributeError, KeyError, TypeError):
        raise NativepkgError(
            f"{source} is not a valid rattler auth file",
            'correct it: the form is {"HOST": {"BearerToken": "TOKEN"}}',
        ) from None
    return None


def _host_patterns(host: str) -> Iterator[str]:
    yield host
    labels = host.split(".")
    yield from (".".join(["*", *labels[start:]]) for start in range(len(labels)))
