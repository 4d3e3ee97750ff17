"""Variants, the conditions that select them, and version ranges."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated, NamedTuple

from nativepkg.recipe.schema import Key, read
from nativepkg.recipe.table import Table
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

CONFIGS = ("release", "debug")
_CLAUSE = re.compile(r"(==\d+(\.\d+)*\.\*|(==|!=|>=|<=|<|>)\d+(\.\d+)*)")
_EVERY_CUDA = tuple((major, minor) for major in range(8, 20) for minor in range(12))

CudaRelease = tuple[int, int]


@cache
def specifiers(text: str) -> "SpecifierSet":
    """Parses a PEP 440 range."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        raise NativepkgError(
            f"`{text}` is not a version range", "write it as pip does: `==2.9.1`, `>=2.4,<2.6`"
        ) from None


@cache
def version_range(text: str) -> str:
    """Checks a PEP 440 range. Plain ones pass without `packaging`, which is slow to import."""
    if not all(_CLAUSE.fullmatch(clause) for clause in text.split(",")):
        specifiers(text)
    return text


def in_range(version: str, versions: str) -> bool:
    """Tells whether a version is in a range. The empty range holds every version."""
    return not versions or specifiers(versions).contains(version, prereleases=True)


class Spec(NamedTuple):
    """A recipe's name, or a package's as in `conda:zstd`, with a version range."""

    name: str
    versions: str = ""
    """For a conda package, all that follows the name in its match spec."""
    built: bool = False
    """It is to be built from source."""

    def __str__(self) -> str:
        return self.name + "[source]" * self.built + self.versions

    @property
    def exact(self) -> str | None:
        found = re.fullmatch(r"===?([^,*]+)", self.versions)
        return found[1] if found else None


def parse_spec(text: str) -> Spec:
    """Parses a name with an optional range, such as `libtorch==2.9.1` or `conda:zstd>=1.5`."""
    if registry := registry_of(text):
        return REGISTRIES[registry](text.partition(":")[2].strip())
    found = re.fullmatch(r"\s*([A-Za-z0-9][\w.-]*)\s*([=<>!~].*|\s\d.*)?", text.rstrip())
    if not found:
        raise NativepkgError(
            f"`{text}` is not a library with a version range",
            "write it as `libtorch==2.9.1`, `conda:zstd` or `pypi:soundfile`",
        )
    versions = "".join((found[2] or "").split())
    if re.match(r"=?\d", versions):
        raise NativepkgError(
            f"`{text}` has no comparison", f"write `{found[1]}=={versions.lstrip('=')}`"
        )
    return Spec(canonical(found[1]), version_range(versions) if versions else "")


def parse_requirement(text: str) -> Spec:
    """Parses a spec that may ask for a source build: `libtorch[source]==2.9.1`."""
    if registry_of(text):
        return parse_spec(text)
    plain, marks = re.subn(r"(?<=\w)\s*\[\s*source\s*\]", "", text, count=1)
    return parse_spec(plain)._replace(built=bool(marks))


def _parse_conda_spec(text: str) -> Spec:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    if found := re.fullmatch(r"((?:[\w.-]+::)?\w[\w.+-]*)([\s=<>!~[].*)?", text, re.ASCII):
        rest = " ".join((found[2] or "").split())
        rest = rest if re.match(r"[=<>!~[]|$", rest) else f" {rest}"
        with suppress(InvalidMatchSpecError):
            if not MatchSpec(f"name{rest}").channel and "/" not in rest:
                return Spec(f"conda:{found[1].lower()}", rest)
    channel, _, package = text.rpartition("::")
    if re.search(r"[/\\]", channel):
        raise NativepkgError(
            f"the channel of `conda:{package}` is a path or an address, and must be a name",
            f"write `conda:{package}`, and list the address or the absolute path under "
            "`channels` in your `.condarc`, or in the variable `CONDA_CHANNELS`",
        )
    raise NativepkgError(
        f"`conda:{text}` is not a conda package with a version range",
        "write it as `conda:zstd`, `conda:zstd>=1.5` or `conda:CHANNEL::zstd=1.5`; CHANNEL is "
        "a name, whose address goes under `custom_channels` in `.condarc`",
    )


def _parse_pypi_spec(text: str) -> Spec:
    from packaging.requirements import InvalidRequirement, Requirement

    with suppress(InvalidRequirement):
        parsed = Requirement(text)
        if not parsed.url and not parsed.marker:
            extras = ",".join(sorted(map(canonical, parsed.extras)))
            name = canonical(parsed.name) + (extras and f"[{extras}]")
            return Spec(f"pypi:{name}", str(parsed.specifier))
    raise NativepkgError(
        f"`pypi:{text}` is not a PyPI package with a version range",
        "write it as `pypi:soundfile` or `pypi:soundfile>=0.12`, with no address or marker",
    )


REGISTRIES = {"conda": _parse_conda_spec, "pypi": _parse_pypi_spec}
"""The prefixes that name a package with no recipe, each with the parser of what follows it."""


def registry_of(text: str) -> str | None:
    """Returns `conda` for `conda:zstd` and `pypi` for `pypi:soundfile`, but None for a recipe."""
    registry, colon, _ = text.lstrip().lower().partition(":")
    return registry if colon and registry in REGISTRIES else None


def package_name(name: str) -> str:
    """Drops the registry, the channel and the extras from the name of a spec."""
    return name.rpartition(":")[2].partition("[")[0]


def canonical(name: str) -> str:
    """Normalises a name as PyPI does: lower case, with `-` between its words."""
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_cuda(text: str) -> str:
    """Parses `12`, `12.6`, `12.6.3` or PyTorch's `cu126`."""
    text = text.strip().lower()
    if found := re.fullmatch(r"cu(\d{1,2})(\d)", text):
        text = f"{found[1]}.{found[2]}"
    if not re.fullmatch(r"\d{1,2}(\.\d{1,2}){0,2}", text) or not cuda_releases(f"=={text}.*"):
        raise NativepkgError(f"`{text}` is not a CUDA release", "write it as `12.6`")
    return text


@cache
def cuda_releases(versions: str) -> frozenset[CudaRelease]:
    """Returns the CUDA releases in a range, as a set so that ranges can be intersected."""
    versions = re.sub(r"==(\d+\.\d+)\.\d+\.\*", r"==\1.*", versions)
    return frozenset(r for r in _EVERY_CUDA if in_range(f"{r[0]}.{r[1]}", versions))


def describe_cuda(releases: frozenset[CudaRelease]) -> str:
    """Describes a set of CUDA releases in words, such as `11.2 to 11.x`."""
    if not releases:
        return "of no known release"
    (low_major, low), (high_major, high) = min(releases), max(releases)
    is_whole = low == 0 and high == _EVERY_CUDA[-1][1]
    first = str(low_major) if is_whole else f"{low_major}.{low}"
    if max(releases) == _EVERY_CUDA[-1]:
        return f"{first} or later"
    last = f"{high_major}.{high}"
    if high == _EVERY_CUDA[-1][1]:
        last = str(high_major) if first.isdecimal() else f"{high_major}.x"
    return first if first == last else f"{first} to {last}"


@cache
def cuda_range(text: str) -> str:
    """Checks a range of CUDA releases, where `12` is short for `==12.*`."""
    return version_range(f"=={text}.*" if re.fullmatch(r"\d+(\.\d+)?", text) else text)


VersionRange = Annotated[str, version_range]
CudaRange = Annotated[str, cuda_range]
CudaVersion = Annotated[str, parse_cuda]
ConfigName = Annotated[str, Key(choices=CONFIGS)]
PlatformName = Annotated[str, lambda name: platforms.named(name).name]


class Variant(NamedTuple):
    """What a build is for: a platform, a CUDA release or none, and release or debug."""

    platform: Annotated[str, str.lower]
    cuda: CudaVersion | None = None
    config: ConfigName = "release"

    def __str__(self) -> str:
        return ", ".join(
            filter(None, [self.platform, self.cuda and f"CUDA {self.cuda}", self.config])
        )

    @property
    def cuda_releases(self) -> frozenset[CudaRelease]:
        return cuda_releases(f"=={self.cuda}.*") if self.cuda else frozenset()


def _read_cuda_condition(table: Table, key: str) -> str | bool | None:
    is_flag = isinstance(table.data[key], bool)
    return table.flag(key) if is_flag else table.parsed_one(key, cuda_range)


@frozen()
class When:
    """A condition on the variant. What it leaves out does not matter."""

    platforms: Annotated[tuple[PlatformName, ...], Key("platform")] = ()
    cuda: Annotated[str | bool | None, Key(read=_read_cuda_condition)] = None
    """A range, True for any CUDA release, or False for none."""
    config: ConfigName | None = None

    @property
    def cuda_releases(self) -> frozenset[CudaRelease]:
        return cuda_releases(self.cuda if isinstance(self.cuda, str) else "")

    def holds(self, variant: Variant) -> bool:
        """Tells whether a variant meets the condition."""
        if self.cuda is False and variant.cuda:
            return False
        if self.cuda and not self.cuda_releases & variant.cuda_releases:
            return False
        return self.holds_ignoring_cuda(variant)

    def holds_ignoring_cuda(self, variant: Variant) -> bool:
        """Tells whether a variant has the platform and configuration, whatever its CUDA."""
        fits = not self.platforms or variant.platform in self.platforms
        return fits and self.config in (None, variant.config)


class Choice(NamedTuple):
    """One rule for a value that depends on the release and the variant."""

    when: Annotated[When, Key(inline=True)]
    versions: VersionRange = ""
    text: str = ""

    def validate(self, table: Table) -> None:
        if "text" not in table:
            raise table.error(None, "a rule has no `text`", 'add text = "..."')


def read_choices(table: Table, key: str) -> tuple[Choice, ...]:
    """Reads a list of rules. Plain text is a rule that always holds."""
    if isinstance(table.data.get(key), str):
        return (Choice(When(), "", table.data[key]),)
    return tuple(read(Choice, rule) for rule in table.tables(key))


def chosen(choices: Iterable[Choice], version: str, variant: Variant) -> Choice | None:
    """Returns the first rule that holds for a release and a variant."""
    fitting = (choice for choice in choices if choice.when.holds(variant))
    return next((choice for choice in fitting if in_range(version, choice.versions)), None)
