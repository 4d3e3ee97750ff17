"""An application's recipe."""

import re
from collections.abc import Mapping
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from nativepkg.recipe.build_choices import BuildOptions, read_build_choices
from nativepkg.recipe.exclusions import read_exclusions
from nativepkg.recipe.knowledge import inner_folder
from nativepkg.recipe.package import About, read_identity
from nativepkg.recipe.schema import Given, Key, Paths, check_keys, fill, keys_of, read, read_values
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Spec, Variant, When, parse_requirement
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen

T = TypeVar("T")
InRequirements = Annotated[T, Key(section="requirements")]
InBundle = Annotated[T, Key(section="bundle")]


class Pattern(NamedTuple):
    """Files to ship."""

    glob: str
    """Relative to the recipe."""
    folder: str | None
    """Where they go in the bundle; None keeps the name of the folder that they are in."""
    where: str
    """The recipe's file and line."""


def _read_patterns(table: Table, key: str, folder: str | None = None) -> tuple[Pattern, ...]:
    """Reads a list of patterns, or a table from a folder of the bundle to its patterns."""
    if not isinstance(table.data[key], dict):
        return tuple(Pattern(glob, folder, table.where(key)) for glob in table.paths(key))
    by_folder, patterns = table.table(key), []
    for name in by_folder.data:
        try:
            folder = inner_folder(name)
        except NativepkgError as error:
            raise by_folder.error(name, error.message, error.help) from None
        patterns += [Pattern(glob, folder, by_folder.where(name)) for glob in by_folder.paths(name)]
    return tuple(patterns)


def _read_folders(table: Table, key: str) -> tuple[Path, ...]:
    return tuple(table.file.parent / path for path in table.paths(key))


def _read_path(table: Table, key: str) -> str:
    table.required(key)
    return table.paths(key)[0]


def _read_variables(table: Table, key: str) -> dict[str, str]:
    """Reads environment variables. A value may be empty."""
    variables, values = table.table(key), {}
    for name in variables.data:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            help = "use letters, digits and `_`, and do not start with a digit"
            raise variables.error(name, f"`{name}` is not a variable's name", help)
        values[name] = variables.string(name) or ""
        if re.search(r"[\0\r\n]", values[name]):
            raise variables.error(name, f"`{name}` holds a line break or a NUL", "take it out")
    return values


Patterns = Annotated[tuple[Pattern, ...], Key(read=_read_patterns)]


class Compile(NamedTuple):
    """`[build]`: a small C program that the recipe compiles before bundling."""

    program: Annotated[str, Key(read=_read_path)]
    sources: Paths
    link: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


class Test(NamedTuple):
    """`[test]`: how `nativepkg test` runs the bundle."""

    command: tuple[str, ...] = ()
    expect: str | None = None
    timeout: float | None = None
    stays_open: bool = False


@frozen()
class Application:
    """An application's recipe: what to ship, and what it needs."""

    name: Given[str]
    version: Given[str | None]
    folder: Given[Path]
    file: Given[Path | None] = None
    """The recipe; None for a program that was named directly."""
    about: Given[About] = field(default_factory=About)
    requirements: InRequirements[
        Annotated[tuple[Annotated[Spec, parse_requirement], ...], Key("run")]
    ] = ()
    builds: InRequirements[
        Annotated[dict[str, BuildOptions], Key("source", read=read_build_choices)]
    ] = field(default_factory=dict)
    """How the requirements that are marked `[source]` are built."""
    programs: InBundle[Annotated[Patterns, Key(read=partial(_read_patterns, folder=""))]] = ()
    data: InBundle[Patterns] = ()
    plugins: InBundle[Patterns] = ()
    include: InBundle[Paths] = ()
    exclude: InBundle[Annotated[tuple[str, ...], Key(read=read_exclusions)]] = ()
    used_exclusions: Given[frozenset[str]] = frozenset()
    """The patterns of `exclude` that left programs of a package out."""
    search: InBundle[Annotated[tuple[Path, ...], Key(read=_read_folders)]] = ()
    sign: InBundle[tuple[str, ...]] = ()
    cpu: InBundle[Literal["x86-64-v2", "x86-64-v3", "x86-64-v4"] | None] = None
    """The processor that the programs were compiled for, which the doctor tests."""
    env: InBundle[Annotated[Mapping[str, str], Key(read=_read_variables)]] = field(
        default_factory=dict
    )
    """Variables to set for the programs. In a value, `{bundle}` stands for the bundle's folder."""
    settings: InBundle[Annotated[Settings, Key(inline=True)]] = field(default_factory=Settings)
    compile: Annotated[Compile | None, Key("build")] = None
    test: Test = field(default_factory=Test)


def parse_application(root: Table, variant: Variant | None = None) -> Application:
    """Reads the recipe for a variant: each `[[variant]]` that holds replaces its keys.

    `exclude` is added to instead, like the lists of `Settings.over`.
    """
    check_keys(Application, root, "format", "package", "about", "variant")
    layers = [root]
    for table in root.tables("variant"):
        check_keys(Application, table, "when")
        when = read(When, table.table("when"))
        _read_layers([root, table])  # Mistakes show whichever variant is asked for.
        if variant and when.holds(variant):
            layers.append(table)
    return _read_layers(layers)


def _read_layers(layers: list[Table]) -> Application:
    root = layers[0]
    name, version = read_identity(root)
    values: dict[str, Any] = {}
    settings = Settings()
    for layer in layers:
        excluded = values.get("exclude", ())
        values |= read_values(Application, layer, skip=("compile", "test"))
        values["exclude"] = tuple(dict.fromkeys([*excluded, *values.get("exclude", ())]))
        settings = values.pop("settings").over(settings)
    compiles = any(layer.table("build").data for layer in layers)
    return Application(
        name,
        version,
        root.file.parent,
        root.file,
        read(About, root.table("about")),
        settings=settings,
        compile=_read_section(Compile, layers, "build") if compiles else None,
        test=_read_section(Test, layers, "test"),
        **values,
    )


def _read_section(cls: type[T], layers: list[Table], name: str) -> T:
    """Reads a section in which each layer replaces single keys of those before it."""
    values: dict[str, Any] = {}
    for layer in layers:
        values |= read_values(cls, layer.table(name).only(*keys_of(cls)))
    return fill(cls, layers[0].table(name), **values)
