"""Where a library's releases come from."""

import re
from dataclasses import dataclass
from pathlib import Path

from nativepkg.errors import NativepkgError, suggest
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Variant, When, parse_when, version_range

KINDS = ("pypi", "conda", "url", "path")
_PLACEHOLDERS = ("version", "cuda", "cuda_major", "cuda_digits", "platform", "config")


@dataclass(frozen=True)
class Source:
    kind: str
    target: str
    """A package's name, an address or a path. The last two may hold placeholders."""
    when: When
    versions: str
    """The range of releases that it serves."""
    version: str | None
    """The one release that an address or path holds."""
    sha256: dict[str, str]
    """Hashes by version; the empty key serves any."""
    libraries: tuple[str, ...]
    """Patterns for the folders that hold its DLLs; none for anywhere."""
    channel: str
    companions: tuple[str, ...]
    """Dependencies of a conda package that are part of the same library."""
    pinned_by: str | None
    """A PyPI package whose release N names this package's version in CUDA N."""
    folder: Path

    @property
    def label(self) -> str:
        """What a lock file calls it. Holds no host, so that it is the same behind any mirror."""
        return f"{self.kind}:{self.target}" if self.kind in ("pypi", "conda") else self.kind

    def expanded(self, version: str, variant: Variant) -> str:
        cuda = (variant.cuda or "").split(".")[:2]
        values = (version, ".".join(cuda), cuda[0], "".join(cuda), variant.platform, variant.config)
        known = dict(zip(_PLACEHOLDERS, values, strict=True))
        return re.sub(r"\{(\w+)\}", lambda found: known[found[1]], self.target)


def parse_source(table: Table, package_version: str | None) -> Source:
    table.only(
        *KINDS,
        *("when", "versions", "version", "sha256", "libraries"),
        *("channel", "companions", "pinned_by"),
    )
    kinds = [kind for kind in KINDS if kind in table]
    if len(kinds) != 1:
        raise table.error(
            None, "a source needs exactly one origin", f"give one of {', '.join(KINDS)}"
        )
    kind = kinds[0]
    table.required(kind)
    target = table.paths(kind)[0]
    for name in re.findall(r"\{(\w+)\}", target):
        if name not in _PLACEHOLDERS:
            raise table.error(
                kind, f"unknown placeholder `{{{name}}}`", suggest(name, _PLACEHOLDERS)
            )
    if kind == "url" and not target.lower().startswith(("http://", "https://", "file:")):
        raise table.error(kind, "`url` must start with https://, http:// or file:", "or use `path`")
    if kind in ("pypi", "conda") and not re.fullmatch(r"[\w.-]+", target):
        raise table.error(kind, f"`{target}` is not a package's name", "put a range in `versions`")
    return Source(
        kind=kind,
        target=target,
        when=parse_when(table.table("when")),
        versions=table.parsed_one("versions", version_range) or "",
        version=table.string("version") or package_version,
        sha256=_hashes(table),
        libraries=tuple(folder.strip("/") for folder in table.paths("libraries")),
        channel=table.string("channel") or "conda-forge",
        companions=table.strings("companions"),
        pinned_by=table.string("pinned_by"),
        folder=table.file.parent,
    )


def _hashes(table: Table) -> dict[str, str]:
    if isinstance(table.data.get("sha256"), dict):
        by_version = table.table("sha256")
        return {key: by_version.parsed(key, parse_sha256)[0] for key in by_version.data}
    one = table.parsed_one("sha256", parse_sha256)
    return {"": one} if one else {}


def parse_sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise NativepkgError(f"`{text}` is not a SHA-256 hash", "give 64 hexadecimal digits")
    return text.strip().lower()
