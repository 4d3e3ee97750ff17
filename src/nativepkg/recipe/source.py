"""`[[source]]`: where a library's releases come from."""

import re
from dataclasses import field
from pathlib import Path
from typing import Annotated, NamedTuple

from nativepkg.recipe.schema import Given, Key, check_keys, fill, keys_of, read_pairs
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Choice, Variant, VersionRange, When, chosen, read_choices
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.frozen import frozen
from nativepkg.util.text import dotted

_PACKAGE = (r"[\w.-]+", "`{}` is not a package's name", "put a range in `versions`")
KINDS: dict[str, tuple[str, str, str] | None] = {
    "pypi": _PACKAGE,
    "conda": _PACKAGE,
    "url": (
        r"(?i)(https?://|file:).*",
        "`url` must start with https://, http:// or file:",
        "or use `path`",
    ),
    "path": None,
    "redist": (
        r"[\w-]+/\w+",
        "`{}` is no value for `redist`",
        "give a product and a component, as in `cuda/libcublas`",
    ),
    "installed": (
        r"cuda/\w+|visual-studio",
        "`{}` is no value for `installed`",
        "give `visual-studio`, or as in `cuda/libcublas`",
    ),
    "git": None,
}
"""The key of each kind of source: a pattern for its value, with the error and help for a misfit."""
_PLACEHOLDERS = ("version", "cuda", "cuda_major", "cuda_digits", "platform", "config")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _read_fields(source: Table, key: str) -> dict[str, tuple[Choice, ...]]:
    """Reads a source's own placeholders. Each may use those before it."""
    table = source.table(key)
    fields: dict[str, tuple[Choice, ...]] = {}
    for name in table.data:
        choices = read_choices(table, name)
        texts = " ".join(choice.text for choice in choices)
        _check_placeholders(table, name, texts, (*_PLACEHOLDERS, *fields))
        fields[name] = choices
    return fields


def _check_placeholders(table: Table, key: str, text: str, names: tuple[str, ...]) -> None:
    for name in _PLACEHOLDER.findall(text):
        if name not in names:
            raise table.error(key, f"unknown placeholder `{{{name}}}`", suggest(name, names))


def _read_releases(table: Table, key: str) -> tuple[str, ...]:
    text = " ".join(table.strings(key))
    if not re.fullmatch(r"\s*(\d+(\.\d+)*(\s+|$))*", text):
        raise table.error(key, "`releases` takes plain versions", 'write "1.0.0 1.1.0"')
    return tuple(sorted(text.split(), key=lambda version: tuple(map(int, version.split(".")))))


def _build_pattern(text: str) -> str:
    if not re.fullmatch(r"[\w.+*]+", text):
        raise NativepkgError(f"`{text}` is no pattern for a build string", "write it as `cpu_*`")
    return text


def _read_folders(table: Table, key: str) -> tuple[str, ...]:
    return tuple(folder.strip("/") for folder in table.paths(key))


def _read_hashes(table: Table, key: str) -> dict[str, str]:
    if not isinstance(table.data[key], dict):
        return {"": table.parsed_one(key, parse_sha256) or ""}
    by_version = table.table(key)
    return {name: by_version.parsed(name, parse_sha256)[0] for name, _ in read_pairs(table, key)}


def parse_sha256(text: str) -> str:
    """Checks a SHA-256 hash, and returns it in lower case."""
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise NativepkgError(f"`{text}` is not a SHA-256 hash", "give 64 hexadecimal digits")
    return text.strip().lower()


def _tag(text: str) -> str:
    if not re.fullmatch(r"\w[\w./+@-]*", text.replace("{version}", "0")):
        raise NativepkgError(f"`{text}` is not a tag's name", "write it as `v1.2` or `v{version}`")
    return text


def parse_commit(text: str) -> str:
    """Checks a whole git commit hash, and returns it in lower case."""
    if not re.fullmatch(r"[0-9a-fA-F]{40}", text.strip()):
        raise NativepkgError(f"`{text}` is not a whole commit hash", "give 40 hexadecimal digits")
    return text.strip().lower()


class Revision(NamedTuple):
    """The state of a git repository that a source names."""

    tag: Annotated[str, _tag] | None = None
    """May hold `{version}`."""
    commit: Annotated[str, parse_commit] | None = None
    submodules: bool = True

    def tag_of(self, version: str) -> str | None:
        """Returns the tag of a release."""
        return self.tag and self.tag.replace("{version}", version)

    def validate(self, table: Table) -> None:
        if "git" in table and not (self.tag or self.commit):
            message = "a git source needs `tag` or `commit`"
            raise table.error("git", message, 'add tag = "v{version}"')
        for key in keys_of(Revision):
            if key in table and "git" not in table:
                raise table.error(key, f"`{key}` is for a `git` source", "remove it")


@frozen()
class Source:
    """One place to get a library from."""

    kind: Given[str]
    target: Given[str]
    """A package's name, an address or a path. The last two may hold placeholders."""
    when: When = field(default_factory=When)
    versions: VersionRange = ""
    """The range of releases that it has."""
    version: str | None = None
    """The one release that an address or path holds."""
    sha256: Annotated[dict[str, str], Key(read=_read_hashes)] = field(default_factory=dict)
    """Hashes by version; the empty key applies to any."""
    libraries: Annotated[tuple[str, ...], Key(read=_read_folders)] = ()
    """Patterns for the folders that hold its DLLs; none for anywhere."""
    channel: str = "conda-forge"
    companions: tuple[str, ...] = ()
    """Dependencies of a conda package that are part of the same library. For a wheel with
    `dependencies`, patterns for the requirements that come with it."""
    pinned_by: str | None = None
    """A PyPI package whose release N names this package's version in CUDA N."""
    folder: Given[Path] = Path()
    name: Annotated[str | None, lambda name: name.lower() or None] = None
    releases: Annotated[tuple[str, ...], Key(read=_read_releases)] = ()
    """Oldest first: all that an address had when the recipe was written, or manifests' labels."""
    listed_by: str | None = None
    """A PyPI package whose versions list the later releases."""
    fields: Annotated[dict[str, tuple[Choice, ...]], Key(read=_read_fields)] = field(
        default_factory=dict
    )
    """The recipe's own placeholders. If no rule of a field holds, upstream made no such build."""
    builds: Annotated[str, _build_pattern] = "*"
    """A pattern for a conda package's build string."""
    dependencies: bool = False
    """All that the package depends on comes with it."""
    revision: Annotated[Revision, Key(inline=True)] = field(default_factory=Revision)
    is_direct: Given[bool] = False
    """The user named the package itself, as in `conda:zstd`, so no recipe stands behind it."""

    @property
    def title(self) -> str:
        """What `--from` and the user's preferences call it."""
        return self.name or self.kind

    @property
    def label(self) -> str:
        """What a lock file calls it. Holds no host, so that it is the same behind any mirror."""
        return f"{self.kind}:{self.target}" if self.kind in ("pypi", "conda") else self.kind

    @property
    def pypi_project(self) -> str | None:
        """The project's name, if the source is on PyPI."""
        return self.target if self.kind == "pypi" else None

    @property
    def is_installed(self) -> bool:
        """Whether the source is a toolkit that is installed on this machine."""
        return self.kind == "installed"

    def made_for(self, version: str, variant: Variant) -> Variant | None:
        """Returns the variant with the CUDA release of upstream's build, or None if it has none."""
        for choices in self.fields.values():
            choice = chosen(choices, version, variant)
            if choice is None:
                return None
            if choice.when.cuda and len(choice.when.cuda_releases) == 1:
                variant = variant._replace(cuda=dotted(min(choice.when.cuda_releases)))
            if "{cuda_digits}" in choice.text and "." not in (variant.cuda or ""):
                return None
        return variant

    def expanded(self, version: str, variant: Variant) -> str:
        """Returns the address or path with its placeholders filled in."""
        cuda = (variant.cuda or "").split(".")[:2]
        values = (version, ".".join(cuda), cuda[0], "".join(cuda), variant.platform, variant.config)
        by_name = dict(zip(_PLACEHOLDERS, values, strict=True))

        def filled(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: by_name[found[1]], text)

        for name, choices in self.fields.items():
            choice = chosen(choices, version, variant)
            by_name[name] = filled(choice.text) if choice else ""
        return filled(self.target)

    def validate(self, table: Table) -> None:
        _check_placeholders(table, self.kind, self.target, (*_PLACEHOLDERS, *self.fields))
        if rule := KINDS[self.kind]:
            pattern, message, help = rule
            if not re.fullmatch(pattern, self.target):
                raise table.error(self.kind, message.format(self.target), help)


def parse_sources(root: Table, package_version: str | None) -> tuple[Source, ...]:
    """Reads every `[[source]]`. One with `like` inherits from the earlier source of that name."""
    tables = root.tables("source")
    for position, table in enumerate(tables):
        if name := table.string("like"):
            base = next((t for t in tables[:position] if t.string("name") == name), None)
            if base is None:
                raise table.error("like", f"no earlier source is named `{name}`", "add its `name`")
            fields = base.table("fields").data | table.table("fields").data
            table.data = base.data | table.data | {"fields": fields}
    return tuple(parse_source(table, package_version) for table in tables)


def parse_source(table: Table, package_version: str | None) -> Source:
    """Reads one source, whose `version` defaults to the recipe's."""
    check_keys(Source, table, *KINDS, "like")
    kinds = [kind for kind in KINDS if kind in table]
    if len(kinds) != 1:
        help = f"give one of {', '.join(KINDS)}"
        raise table.error(None, "a source needs exactly one origin", help)
    (kind,) = kinds
    table.required(kind)
    return fill(
        Source,
        table,
        kind=kind,
        target=table.paths(kind)[0],
        version=table.string("version") or package_version,
        folder=table.file.parent,
    )
