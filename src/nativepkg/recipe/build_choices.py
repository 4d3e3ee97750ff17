"""What a user can choose about a source build, by flag or in an application's recipe."""

import re
from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from nativepkg.recipe.schema import Given, Key, read
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import canonical
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen

LINKAGES = ("shared", "static")
GENERATORS = ("ninja", "visual-studio", "make")


class ToolchainKind(StrEnum):
    """A family of compilers."""

    MSVC = "msvc"
    MINGW = "mingw"
    GCC = "gcc"


TOOLCHAINS = tuple(map(str, ToolchainKind))
"""Their names, as recipes and flags give them."""


def _read_tree(table: Table, key: str) -> Path | None:
    if not table.string(key):
        return None
    (path,) = table.paths(key)
    try:
        return table.file.parent / Path(path).expanduser()
    except RuntimeError:
        message = f"`{path}` starts in a home folder that is not known"
        raise table.error(key, message, "give the whole path") from None


def _read_jobs(table: Table, key: str) -> int:
    return max(int(table.number(key) or 1), 1)


def _read_existing_files(table: Table, key: str) -> tuple[Path, ...]:
    files = tuple(table.file.parent / name for name in table.paths(key))
    for file in files:
        if not file.is_file():
            raise table.error(key, f"`{file}` does not exist", "give a path relative to the recipe")
    return files


def read_options(table: Table, key: str) -> dict[str, str]:
    """Reads a table of CMake options or environment variables."""
    options = table.table(key)
    return {name: read_option(options, name) for name in options.data}


def read_option(table: Table, name: str) -> str:
    """Reads one option or variable. True and false are CMake's ON and OFF."""
    value = table.data[name]
    if isinstance(value, bool):
        value = "ON" if value else "OFF"
    text = str(value) if isinstance(value, int | str) else table.required(name)
    if not re.fullmatch(r"[\w.+-]+", name) or "\0" in text:
        raise table.error(name, f"`{name}` cannot be set", 'write NAME = "value"')
    return text


def parse_option(text: str) -> tuple[str, str]:
    """Parses `NAME=VALUE`, or CMake's `NAME:TYPE=VALUE`."""
    found = re.fullmatch(r"(?:-D)?(\w[\w.+-]*)(?::[A-Z]+)?=(.*)", text, re.DOTALL)
    if not found:
        raise NativepkgError(f"`{text}` is not an option", "write it as `NAME=VALUE`")
    return found[1], found[2]


LinkageName = Annotated[str, Key(choices=LINKAGES)]
GeneratorName = Annotated[str, Key(choices=GENERATORS)]
ExistingFiles = Annotated[tuple[Path, ...], Key(read=_read_existing_files)]


@frozen(kw_only=True)
class BuildOptions:
    """A user's choices for one source build. None and empty leave it to the library's recipe."""

    options: Annotated[Mapping[str, str], Key(read=read_options)] = field(default_factory=dict)
    patches: ExistingFiles = ()
    tree: Annotated[Path | None, Key(read=_read_tree)] = None
    """A local folder or archive, in place of the recipe's source."""
    linkage: LinkageName | None = None
    crt: LinkageName | None = None
    toolchain: Annotated[str | None, Key(choices=TOOLCHAINS)] = None
    generator: GeneratorName | None = None
    jobs: Annotated[int | None, Key(read=_read_jobs)] = None
    allow: tuple[str, ...] = ()
    """Pitfalls that are to be warnings."""
    targets: Given[tuple[str, ...]] = ()
    """Build only these, and install nothing."""


def read_build_choices(table: Table, key: str) -> dict[str, BuildOptions]:
    """Reads each `[requirements.source.NAME]`, by the library's name."""
    by_name = table.table(key)
    return {canonical(name): read(BuildOptions, by_name.table(name)) for name in by_name.data}
