"""An installed package, whichever manager installed it."""

from collections.abc import Callable
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from urllib.parse import quote

from nativepkg.archive.entry import Entry
from nativepkg.util.frozen import frozen


class Manager(StrEnum):
    """Each value is also the type in a package URL."""

    CONDA = "conda"
    PYPI = "pypi"
    VCPKG = "vcpkg"
    CONAN = "conan"
    NPM = "npm"
    DEB = "deb"


@frozen()
class OriginPackage:
    """What a package manager recorded about one package."""

    manager: Manager
    name: str
    version: str | None
    purl: str | None
    record: Path
    """The file that it was read from."""
    licence: str | None = None
    """An SPDX expression where the record amounts to one, or else the recorded text."""
    homepage: str | None = None
    files: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """Relative to the environment's prefix, with `/`. A wheel's programs may start with `../`."""
    depends: tuple[str, ...] = ()
    """Keys of the environment's `packages`, where they are installed."""
    recommends: tuple[str, ...] = field(default=(), kw_only=True)
    """Those that are installed with it unless the user declines."""
    source: str | None = field(default=None, kw_only=True)
    """The source package, where a manager splits one project into several packages."""
    licence_texts: Callable[[], dict[str, Entry]] = field(default=dict, repr=False, compare=False)
    """Reads upstream's own licence files, by relative name."""
    vendored_in: "OriginPackage | None" = None
    """The wheel that carries a copy of this library."""


def package_url(manager: Manager, name: str, version: str | None, **qualifiers: str | None) -> str:
    """A purl in canonical form. `name` may start with a namespace and a slash."""
    url = f"pkg:{manager}/{quote(name, safe='/:', errors='replace')}"
    if version:
        url += f"@{_escape(version)}"
    query = "&".join(
        f"{key}={_escape(value)}" for key, value in sorted(qualifiers.items()) if value
    )
    return f"{url}?{query}" if query else url


def _escape(text: str) -> str:
    return quote(text, safe=":", errors="replace")
