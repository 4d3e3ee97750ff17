"""What becomes of a file that already has the name of an output."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nativepkg.bundle.output.checksums import read_lines
from nativepkg.bundle.output.staging import CHECKSUMS
from nativepkg.bundle.roots.skipping import is_output_file
from nativepkg.cache.cache import Cache
from nativepkg.util.errors import NativepkgError


def files_to_keep(
    coming: Mapping[Path, str | None], output: Path, stem: str, cache: Cache
) -> Iterator[Path]:
    """The files about to be replaced or removed that are not as nativepkg wrote them.

    `coming` has the hash that each will have, or None if it is to go.
    """
    listed = {(output / line.name, line.sha256) for line in read_lines(output / CHECKSUMS)}
    sbom = output / f"{stem}.cdx.json"
    for path, new in coming.items():
        if not path.is_file() or cache.is_output(path):
            continue
        old = cache.content(path).sha256
        # The list may be the user's own. The SBOM shows cheaply that it is not.
        if (path, old) in listed and (is_output_file(sbom) or is_output_file(path)):
            cache.remember_output(path)  # A kill during the commit leaves it off the list.
        elif old != new:
            yield path


def from_earlier_build(
    coming: Mapping[Path, str | None], output: Path, stem: str, cache: Cache
) -> list[Path]:
    """The archives of this name that stay as they are, though the bundle's files have changed."""
    sbom = output / f"{stem}.cdx.json"  # It lists the hash of every file.
    if not (coming.get(sbom) and sbom.is_file()) or cache.content(sbom).sha256 == coming[sbom]:
        return []
    names = (line.name for line in read_lines(output / CHECKSUMS))
    paths = (output / name for name in names if name.startswith((f"{stem}.", f"{stem}-setup.")))
    return [path for path in dict.fromkeys(paths) if path not in coming and path.is_file()]


def refuse_published(package: Path, sha256: str) -> None:
    """Raise an error if the channel's index beside a conda package lists it with other bytes."""
    index, record = package.with_name("repodata.json"), None
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
        record = json.loads(index.read_bytes())["packages.conda"][package.name]
    if isinstance(record, dict) and record.get("sha256") != sha256:
        raise NativepkgError(
            f"`{index}` lists `{package.name}` with other contents",
            "raise `--build-number`; or write it elsewhere with `-o`, and use `publish --force`",
        )
