"""Conditions on a source build."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from nativepkg.recipe.build_choices import GENERATORS, LINKAGES, TOOLCHAINS, parse_value
from nativepkg.recipe.settings import one_of
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Variant, When, in_range, parse_when, version_range

_WORDS = {
    "os": ("windows", "linux"),
    "linkage": LINKAGES,
    "crt": LINKAGES,
    "toolchain": TOOLCHAINS,
    "generator": GENERATORS,
}
_SPELLINGS = {
    **dict.fromkeys(("1", "on", "true", "yes", "y"), "on"),
    **dict.fromkeys(("0", "off", "false", "no", "n", ""), "off"),
}


class Facts(NamedTuple):
    """One build, as conditions see it."""

    version: str
    variant: Variant
    gpus: tuple[str, ...]
    toolchain: str
    generator: str
    linkage: str
    crt: str
    options: Mapping[str, str]
    lacks: Callable[[str], bool]
    """Whether a program is known to be absent from the machine that builds."""
    names_gpu_set: bool = False
    """An option names architectures by a word of the project's own, such as `Common`."""

    @property
    def os(self) -> str:
        return "windows" if self.variant.platform.startswith("win") else "linux"


class Condition(NamedTuple):
    variant: When
    versions: str
    words: Mapping[str, tuple[str, ...]]
    options: Mapping[str, tuple[str, ...]]
    gpus: bool | None
    gpus_over: float | None
    lacks: str | None

    def holds(self, facts: Facts) -> bool:
        return (
            self.variant.holds(facts.variant)
            and in_range(facts.version, self.versions)
            and all(getattr(facts, key) in words for key, words in self.words.items())
            and all(is_set(facts.options, name, *values) for name, values in self.options.items())
            and self.gpus in (None, bool(facts.gpus))
            and not (self.gpus is False and facts.names_gpu_set)
            and (self.gpus_over is None or len(facts.gpus) > self.gpus_over)
            and (self.lacks is None or facts.lacks(self.lacks))
        )


def is_set(options: Mapping[str, str], name: str, *values: str) -> bool:
    """Whether an option has one of these values, however true and false are spelled."""
    return name in options and _plain(options[name]) in map(_plain, values)


def _plain(value: str) -> str:
    return _SPELLINGS.get(value.strip().lower(), value.strip().lower())


def parse_condition(table: Table) -> Condition:
    variant = parse_when(table, *_WORDS, "versions", "options", "gpus", "gpus_over", "lacks")
    options = table.table("options")
    return Condition(
        variant=variant,
        versions=table.parsed_one("versions", version_range) or "",
        words={key: _words(table, key) for key in _WORDS if key in table},
        options={
            name: options.strings(name) if type(value) is list else (parse_value(options, name),)
            for name, value in options.data.items()
        },
        gpus=table.flag("gpus") if "gpus" in table else None,
        gpus_over=table.number("gpus_over"),
        lacks=table.string("lacks"),
    )


def _words(table: Table, key: str) -> tuple[str, ...]:
    return table.parsed(key, lambda word: one_of(word, _WORDS[key], key))
