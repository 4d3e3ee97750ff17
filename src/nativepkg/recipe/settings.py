"""The choices that a flag, a recipe key and an API argument can each make."""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from nativepkg.recipe.codes import Code
from nativepkg.recipe.gpus import parse_gpus
from nativepkg.recipe.schema import Key, fill, keys_of
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import (
    CONFIGS,
    ConfigName,
    CudaVersion,
    PlatformName,
    Variant,
    parse_cuda,
)
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError, suggest

SYSTEMS_OF = {
    "windows": (
        *("win10", "win11", "win10-n", "win11-n", "win10-ltsc2019"),
        *("server", "server-core", "server-2019"),
    ),
    "linux": (
        *("linux", "manylinux2014"),
        *(f"manylinux_2_{minor}" for minor in (24, 27, 28, 31, 34, 35, 39)),
        *("debian-11", "debian-12", "debian-13", "ubuntu-20.04", "ubuntu-22.04", "ubuntu-24.04"),
        *("rhel-8", "rhel-9"),
    ),
}
"""By operating system, the default first."""
SYSTEMS = tuple(name for names in SYSTEMS_OF.values() for name in names)
ROLES = ("app", "plugin")
ASSUMPTIONS = ("vcredist",)


class Allow(NamedTuple):
    """A waiver for the findings of one code, or only for those about one file."""

    code: Code
    file: str | None


def one_of(value: str, choices: Sequence[str], noun: str) -> str:
    """Returns a word in lower case, or suggests the nearest choice if it is none of them."""
    if value.strip().lower() not in choices:
        raise NativepkgError(f"unknown {noun} `{value}`", suggest(value, choices))
    return value.strip().lower()


def _assumption(text: str) -> str:
    return one_of(text, ASSUMPTIONS, "assumption")


def parse_allow(text: str) -> Allow:
    """Parses `CODE` or `CODE:FILE`."""
    code, _, file = text.partition(":")
    known = one_of(code, tuple(Code), "finding code")
    return Allow(Code(known), file.strip().replace("\\", "/") or None)


def _in_order(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(sorted({gpu for group in groups for gpu in group}, key=int))


def _read_gpus(table: Table, key: str) -> tuple[str, ...]:
    return _in_order(table.parsed(key, parse_gpus))


def _read_against(table: Table, key: str) -> tuple[str, ...]:
    folder = table.file.parent
    return tuple(
        str(folder / item) if "/" in item or (folder / item).exists() else item
        for item in table.paths(key)
    )


class Settings(NamedTuple):
    """What to check or bundle for. None and empty mean unset, so that settings can be layered."""

    platform: PlatformName | None = None
    cuda: CudaVersion | None = None
    """Empty for `--cuda none`, which overrides a recipe's release."""
    config: ConfigName | None = None
    gpus: Annotated[tuple[str, ...], Key("gpu", read=_read_gpus)] = ()
    os: Annotated[str | None, Key(choices=SYSTEMS)] = None
    role: Annotated[str | None, Key("as", choices=ROLES)] = None
    assume: tuple[Annotated[str, _assumption], ...] = ()
    allow: tuple[Annotated[Allow, parse_allow], ...] = ()
    against: Annotated[tuple[str, ...], Key(read=_read_against)] = ()
    strict: bool = False

    def over(self, other: "Settings") -> "Settings":
        """Lays these settings over others. `assume`, `allow` and `against` are joined."""
        return Settings(
            self.platform or other.platform,
            other.cuda if self.cuda is None else self.cuda,
            self.config or other.config,
            self.gpus or other.gpus,
            self.os or other.os,
            self.role or other.role,
            self.assume + other.assume,
            self.allow + other.allow,
            self.against + other.against,
            self.strict or other.strict,
        )

    def variant(self, platform: str) -> Variant:
        """Returns the variant that these settings describe on a platform."""
        return Variant(platform, self.cuda or None, self.config or "release")


KEYS = keys_of(Settings)


def settings_from_arguments(
    *,
    platform: str | None = None,
    cuda: str | None = None,
    config: str | None = None,
    gpu: Iterable[str] = (),
    os: str | None = None,
    role: str | None = None,
    assume: Iterable[str] = (),
    allow: Iterable[str] = (),
    against: Iterable[str] = (),
    strict: bool = False,
) -> Settings:
    """Validates the settings that were given as flags or as arguments of the API."""
    return Settings(
        platform=platform and platforms.named(platform).name,
        cuda=parse_cuda(cuda) if cuda else None,
        config=config and one_of(config, CONFIGS, "configuration"),
        gpus=_in_order(map(parse_gpus, gpu)),
        os=os and one_of(os, SYSTEMS, "system"),
        role=role and one_of(role, ROLES, "role"),
        assume=tuple(map(_assumption, assume)),
        allow=tuple(map(parse_allow, allow)),
        against=tuple(against),
        strict=strict,
    )


def each_variant(
    settings: Settings, platform: Iterable[str], cuda: Iterable[str]
) -> list[Settings]:
    """Returns the settings for every pair of a platform and a CUDA release.

    Each text may be a list with commas. `os` holds for the platforms that it is a system of.
    """
    names, releases = (
        [word.strip().lower() for text in texts if text for word in text.split(",")]
        for texts in (platform, cuda)
    )
    chosen = dict.fromkeys(map(platforms.named, names))
    fitting = [each for each in chosen if settings.os in SYSTEMS_OF[each.os]] or chosen
    by_platform = [
        settings._replace(platform=each.name, os=settings.os if each in fitting else None)
        for each in chosen
    ]
    cudas: list[str | None] = ["" if word == "none" else parse_cuda(word) for word in releases]
    return [
        base._replace(cuda=release)
        for base in by_platform or [settings]
        for release in dict.fromkeys(cudas or [settings.cuda])
    ]


def settings_from_table(table: Table) -> Settings:
    """Reads the settings among a table's keys."""
    return fill(Settings, table)
