"""The lines of a `SHA256SUMS` file, in every spelling that `sha256sum -c` reads."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nativepkg.util.text import decode

_HASH = r"(?P<hash>[0-9a-fA-F]{64})"
_PLAIN = re.compile(rf"[ \t]*(?P<escaped>\\?){_HASH}[ \t](?P<mode>[ *]?)(?P<name>[^\0]+)")
_TAGGED = re.compile(rf"[ \t]*(?P<escaped>\\?)SHA256 ?\((?P<name>[^\0]+)\)[ \t]*=[ \t]*{_HASH}")
_ESCAPES = {"n": "\n", "r": "\r"}


class ChecksumLine(NamedTuple):
    """One line of `SHA256SUMS`."""

    name: str
    """Empty for a comment, or any other line that names no file."""
    sha256: str
    text: str


def read_lines(file: Path) -> list[ChecksumLine]:
    """Read a list of checksums. A file that does not exist has no lines."""
    data = file.read_bytes() if file.is_file() else b""
    try:
        text = decode(data, "surrogateescape")
    except UnicodeError:  # Damaged UTF-16.
        text = decode(data, "replace")
    return [_parse(line) for line in text.split("\n") if line]


def to_bytes(lines: Iterable[ChecksumLine]) -> bytes:
    """Write lines as `sha256sum -c` reads them."""
    ordered = sorted(lines, key=lambda line: line.name)
    return "".join(f"{line.text}\n" for line in ordered).encode("utf-8", "surrogateescape")


def _parse(text: str) -> ChecksumLine:
    found = _PLAIN.fullmatch(text) or _TAGGED.fullmatch(text)
    if not found:
        return ChecksumLine("", "", text)
    name = found["name"]
    if found.re is _PLAIN and not found["mode"]:  # sha256sum takes no mix of one and two spaces.
        text = f"{found['escaped']}{found['hash']}  {name}"
    if found["escaped"]:
        name = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), name)
    return ChecksumLine(name, found["hash"].lower(), text)
