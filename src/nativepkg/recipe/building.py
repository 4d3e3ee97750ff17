"""How a library is built: the `[build]` table of its recipe.toml, or of a build.toml beside it.

It is only read when a build is asked for.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import field, fields, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from nativepkg.recipe.build_choices import (
    TOOLCHAINS,
    ExistingFiles,
    GeneratorName,
    LinkageName,
    parse_option,
    read_options,
)
from nativepkg.recipe.condition import Condition
from nativepkg.recipe.library import Library
from nativepkg.recipe.package import FILE_NAME, FORMAT, read_identity
from nativepkg.recipe.schema import Given, Key, Paths, check_keys, fill, read
from nativepkg.recipe.settings import one_of
from nativepkg.recipe.source import Source, parse_source
from nativepkg.recipe.table import Table, read_table
from nativepkg.recipe.variant import VersionRange
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.frozen import frozen

_PLACEHOLDERS = (
    *("source", "build", "prefix", "recipe", "python", "python_folder", "cuda_root"),
    *("version", "platform", "config", "build_type", "linkage", "crt", "triple", "jobs"),
    *("cuda", "gpus", "gpus_ptx", "gpu_numbers", "newest_gpu", "options"),
)
_PLACEHOLDER = re.compile(r"\{(\{[\w.]+\})\}|(?<!\$)\{([\w.]+)\}")


def expand(text: str, value_of: Callable[[str], str]) -> str:
    """Fills in `{name}` placeholders. `{{name}}` gives `{name}`, and `${NAME}` is left alone."""
    return _PLACEHOLDER.sub(lambda found: found[1] or value_of(found[2]), text)


def _check_placeholders(text: str) -> str:
    def check(name: str) -> str:
        if name not in _PLACEHOLDERS and not name.startswith(("env.", "option.")):
            raise NativepkgError(f"unknown placeholder `{{{name}}}`", suggest(name, _PLACEHOLDERS))
        return ""

    if "\0" in text:
        raise NativepkgError("the text holds a NUL character", "remove it")
    expand(text, check)
    return text


def _read_values(table: Table, key: str) -> dict[str, str]:
    values = table.table(key)
    for name in (name for name, value in values.data.items() if isinstance(value, str)):
        values.parsed(name, _check_placeholders)
    return read_options(table, key)


def _read_submodules(table: Table, key: str) -> dict[str, tuple[tuple[str, str], ...]]:
    submodules = table.table(key)
    return {path: submodules.parsed(path, parse_option) for path in submodules.data}


def _read_lists(table: Table, key: str) -> dict[str, tuple[str, ...]]:
    lists = table.table(key)
    return {name: lists.strings(name) for name in lists.data}


_Template = Annotated[str, _check_placeholders]
_Values = Annotated[Mapping[str, str], Key(read=_read_values)]
_Submodules = Annotated[Mapping[str, tuple[tuple[str, str], ...]], Key(read=_read_submodules)]
_Toolchain = Annotated[str, lambda name: one_of(name, TOOLCHAINS, "toolchain")]


@frozen(kw_only=True)
class Layer:
    """The keys of `[build]` that each `[[build.variant]]` can add to."""

    options: _Values = field(default_factory=dict)
    env: _Values = field(default_factory=dict)
    path: tuple[_Template, ...] = ()
    """Folders to put before PATH."""
    patches: ExistingFiles = ()
    tools: tuple[str, ...] = ()
    python_modules: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that must be set, with what each is to name."""
    reads: tuple[str, ...] = ()
    """Further variables that change the result."""
    submodules: _Submodules = field(default_factory=dict)
    """Folders that must not be empty, each with the options that make it unnecessary."""
    search: tuple[_Template, ...] = ()
    """Folders that hold the DLLs which the library imports."""
    expect: Paths = ()
    """Patterns for files that the prefix must hold."""
    features: Annotated[Mapping[str, tuple[str, ...]], Key(read=_read_lists)] = field(
        default_factory=dict
    )
    """Options, each with the CMake variables that are true only if it has taken effect."""
    harmless: tuple[str, ...] = ()
    """General pitfalls that do not apply to this library."""
    linkage: LinkageName | None = None
    crt: LinkageName | None = None
    generator: GeneratorName | None = None
    visual_studio: str | None = None
    compiler_cache: bool | None = None
    disk_gb: float | None = None
    memory_per_job_gb: float | None = None

    def under(self, other: "Layer") -> "Layer":
        """Adds a later layer: tables are merged, lists joined and single values replaced."""
        merged = {}
        for name in (key.name for key in fields(self)):
            old, new = getattr(self, name), getattr(other, name)
            if isinstance(old, dict | tuple):
                new = old | new if isinstance(old, dict) else old + new
            merged[name] = old if new is None else new
        return replace(self, **merged)


class BuildStep(NamedTuple):
    """One command or action of a build."""

    name: str
    action: str
    """`run` a command, `copy` files, or make a DLL `loadable` where it lies."""
    arguments: tuple[str, ...]
    folder: str = "{build}"
    """Where a command runs, or where files are copied to."""
    before: str | None = None
    """A stage of the CMake driver. None is after them all."""


class Pitfall(NamedTuple):
    """A reason to refuse a build before it starts, or to warn about it."""

    id: str
    refuse: bool
    message: str
    help: str


class _StepTable(NamedTuple):
    """`[[build.step]]`"""

    when: Condition = Condition()
    name: str = ""
    before: Literal["configure", "build", "install"] | None = None
    cwd: _Template = ""
    to: _Template = ""
    run: tuple[_Template, ...] = ()
    copy: tuple[_Template, ...] = ()
    loadable: tuple[_Template, ...] = ()


class _PitfallTable(NamedTuple):
    """`[[build.pitfall]]`"""

    id: str
    help: str
    when: Condition = Condition()
    refuse: str = ""
    warn: str = ""


def _read_variants(build: Table, key: str) -> tuple[tuple[Condition, Layer], ...]:
    return tuple(
        (read(Condition, table.table("when")), read(Layer, table, "when"))
        for table in build.tables(key)
    )


def _read_steps(build: Table, key: str) -> tuple[tuple[Condition, BuildStep], ...]:
    return tuple(map(_step, build.tables(key)))


def _step(table: Table) -> tuple[Condition, BuildStep]:
    step = read(_StepTable, table)
    actions = [action for action in ("run", "copy", "loadable") if getattr(step, action)]
    if len(actions) != 1:
        raise table.error(None, "a step does exactly one thing", "give `run`, `copy` or `loadable`")
    (action,) = actions
    if step.run and not isinstance(table.data["run"], list):
        raise table.error("run", "`run` must be a list: no shell reads it", 'write ["make", "all"]')
    if step.copy and not step.to:
        raise table.missing("to")
    name = step.name or (step.run[0] if step.run else action)
    folder = (step.to if step.copy else step.cwd) or "{build}"
    return step.when, BuildStep(name, action, getattr(step, action), folder, step.before)


def parse_pitfalls(table: Table, key: str = "pitfall") -> tuple[tuple[Condition, Pitfall], ...]:
    """Reads each `[[pitfall]]` with its condition."""
    return tuple(map(_pitfall, table.tables(key)))


def _pitfall(table: Table) -> tuple[Condition, Pitfall]:
    pitfall = read(_PitfallTable, table)
    refuse = "refuse" in table
    if refuse == ("warn" in table):
        raise table.error(None, "a pitfall either refuses or warns", "give `refuse` or `warn`")
    message = table.required("refuse" if refuse else "warn")
    texts = (" ".join(text.split()) for text in (message, pitfall.help))
    return pitfall.when, Pitfall(pitfall.id, refuse, *texts)


class BuildRecipe(NamedTuple):
    """`[build]`: how to build a library from its source code."""

    library: Given[Library]
    file: Given[Path]
    version: Given[str | None]
    versions: VersionRange = ""
    sources: Annotated[tuple[Source, ...], Key("source")] = ()
    cmake: Annotated[str | None, Key(read=Table.required)] = None
    """The folder of CMakeLists.txt within the source; None if the steps are all there is."""
    toolchains: tuple[_Toolchain, ...] = TOOLCHAINS
    cuda: bool = False
    gpu_options: tuple[str, ...] = ()
    """The options that list GPU architectures."""
    base: Annotated[Layer, Key(inline=True)] = Layer()
    variants: Annotated[
        tuple[tuple[Condition, Layer], ...], Key("variant", read=_read_variants)
    ] = ()
    steps: Annotated[tuple[tuple[Condition, BuildStep], ...], Key("step", read=_read_steps)] = ()
    pitfalls: Annotated[
        tuple[tuple[Condition, Pitfall], ...], Key("pitfall", read=parse_pitfalls)
    ] = ()


def read_build(library: Library) -> BuildRecipe:
    """Reads a library's `[build]`, from its recipe or from `build.toml`."""
    file = library.build_file
    if not file.is_file():
        raise NativepkgError(
            f"the recipe of {library.name} does not say how to build it",
            f"write a [build] table in `recipes/{library.name}/{file.name}`",
        )
    root = read_table(file, FORMAT)
    if file.name == "build.toml":
        root.only("format", "build")
    table = root.table("build")
    check_keys(BuildRecipe, table)
    if "cmake" not in table and not table.tables("step"):
        raise table.error(None, "the build has no commands", 'add cmake = ".", or [[build.step]]')
    recipe = file.with_name(FILE_NAME)
    version = read_identity(read_table(recipe, FORMAT)).version if recipe.is_file() else None
    sources = tuple(_source(source, version) for source in table.tables("source"))
    return fill(BuildRecipe, table, library=library, file=file, version=version, sources=sources)


def _source(table: Table, version: str | None) -> Source:
    source = parse_source(table, version)
    if source.kind not in ("git", "url", "path"):
        raise table.error(None, "a package holds no source code", "give `git`, `url` or `path`")
    return source
