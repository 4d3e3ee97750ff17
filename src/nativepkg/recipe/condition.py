"""The `when` of a build's variants, steps and pitfalls."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, NamedTuple

from nativepkg.recipe.build_choices import GENERATORS, LINKAGES, TOOLCHAINS, read_option
from nativepkg.recipe.schema import Key
from nativepkg.recipe.settings import one_of
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Variant, VersionRange, When, in_range
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.platforms import EVERY, OsName

_SPELLINGS = {
    **dict.fromkeys(("1", "on", "true", "yes", "y"), "on"),
    **dict.fromkeys(("0", "off", "false", "no", "n", ""), "off"),
}
_PLACEHOLDER = re.compile(r"\{(cuda_root|(?:env|option)\.\w+)\}")


class BuildFacts(NamedTuple):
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
    cuda_root: str = ""
    is_here: bool = True
    """False in a dry run for another machine."""

    @property
    def os(self) -> OsName:
        return EVERY[self.variant.platform].os

    def first_file(self, templates: Sequence[str]) -> Path | None:
        """Returns the first file that exists. A path with an unset placeholder is skipped.

        So is a fixed path, if the build is for another machine.
        """
        for template in templates:
            names = _PLACEHOLDER.findall(template)
            if (names or self.is_here) and all(map(self._value, names)):
                path = _PLACEHOLDER.sub(lambda found: self._value(found[1]), template)
                if os.path.isfile(path):
                    return Path(path)
        return None

    def _value(self, placeholder: str) -> str:
        kind, _, name = placeholder.partition(".")
        values = os.environ if kind == "env" else self.options
        return values.get(name, "") if name else self.cuda_root


def _file_template(text: str) -> str:
    if "{" in _PLACEHOLDER.sub("", text):
        raise NativepkgError(
            f"`{text}` has an unknown placeholder",
            "use `{cuda_root}`, `{env.NAME}` or `{option.NAME}`",
        )
    return text


_Files = tuple[Annotated[str, _file_template], ...]


class HeaderMacro(NamedTuple):
    """A header on this machine defines a macro as a number in a range."""

    header: _Files
    """Where the build looks for it, in order."""
    macro: str
    versions: VersionRange

    def holds(self, facts: BuildFacts) -> bool:
        """Tells whether the first of the headers that exists has such a definition."""
        file = facts.first_file(self.header)
        text = file.read_bytes().decode(errors="replace") if file else ""
        found = re.search(rf"#\s*define\s+{re.escape(self.macro)}\s+(\d+)", text)
        return found is not None and in_range(found[1], self.versions)


def _any_of(words: Sequence[str]) -> Key:
    return Key(read=lambda table, key: table.parsed(key, lambda word: one_of(word, words, key)))


def _read_option_values(table: Table, key: str) -> dict[str, tuple[str, ...]]:
    options = table.table(key)
    return {
        name: options.strings(name) if type(value) is list else (read_option(options, name),)
        for name, value in options.data.items()
    }


@frozen()
class Condition:
    """A condition on a source build. What it leaves out does not matter."""

    variant: Annotated[When, Key(inline=True)] = field(default_factory=When)
    os: Annotated[tuple[str, ...] | None, _any_of(tuple(OsName))] = None
    linkage: Annotated[tuple[str, ...] | None, _any_of(LINKAGES)] = None
    crt: Annotated[tuple[str, ...] | None, _any_of(LINKAGES)] = None
    toolchain: Annotated[tuple[str, ...] | None, _any_of(TOOLCHAINS)] = None
    generator: Annotated[tuple[str, ...] | None, _any_of(GENERATORS)] = None
    versions: VersionRange = ""
    options: Annotated[Mapping[str, tuple[str, ...]], Key(read=_read_option_values)] = field(
        default_factory=dict
    )
    gpus: bool | None = None
    gpus_over: float | None = None
    gpu_at_least: float | None = None
    """A compute capability, as in `10.0`, that one of the GPUs reaches."""
    lacks: str | None = None
    lacks_file: _Files = ()
    """None of these files is on this machine."""
    defines: HeaderMacro | None = None

    def holds(self, facts: BuildFacts) -> bool:
        """Tells whether a build meets the condition."""
        allowed = (self.os, self.linkage, self.crt, self.toolchain, self.generator)
        actual = (facts.os, facts.linkage, facts.crt, facts.toolchain, facts.generator)
        return (
            self.variant.holds(facts.variant)
            and in_range(facts.version, self.versions)
            and all(
                words is None or word in words for word, words in zip(actual, allowed, strict=True)
            )
            and all(is_set(facts.options, name, *values) for name, values in self.options.items())
            and self.gpus in (None, bool(facts.gpus))
            and not (self.gpus is False and facts.names_gpu_set)
            and (self.gpus_over is None or len(facts.gpus) > self.gpus_over)
            and (self.lacks is None or facts.lacks(self.lacks))
            and (
                self.gpu_at_least is None
                or any(int(gpu) / 10 >= self.gpu_at_least for gpu in facts.gpus if gpu.isdecimal())
            )
            and facts.first_file(self.lacks_file) is None
            and (self.defines is None or self.defines.holds(facts))
        )


def is_set(options: Mapping[str, str], name: str, *values: str) -> bool:
    """Tells whether an option has one of these values, however true and false are spelled."""
    return name in options and _plain(options[name]) in map(_plain, values)


def _plain(value: str) -> str:
    return _SPELLINGS.get(value.strip().lower(), value.strip().lower())
