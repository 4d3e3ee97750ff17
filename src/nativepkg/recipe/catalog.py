"""All library recipes in reach, and what they say about a file name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from os import scandir
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.tree import find_on_disk
from nativepkg.recipe.knowledge import Loads, Provides
from nativepkg.recipe.library import OWN_SECTIONS, Library, library_on, parse_library
from nativepkg.recipe.package import FILE_NAME, FORMAT
from nativepkg.recipe.source import Source
from nativepkg.recipe.table import Table, read_table
from nativepkg.recipe.variant import canonical, package_name, registry_of
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.platforms import OsName
from nativepkg.util.precompiled import precompiled
from nativepkg.util.text import Wildcards, matches


class RecipeMatch(NamedTuple):
    """The library, and the group of its files, that a file name belongs to."""

    library: Library
    provides: Provides

    @property
    def is_in_vcredist(self) -> bool:
        """The Visual C++ Redistributable installs it."""
        return self.library.choose == "toolset" and not self.provides.debug


class Catalog:
    """Looks up library recipes by their own names and by the names of their files."""

    def __init__(
        self,
        libraries: Iterable[Library],
        os: OsName = OsName.WINDOWS,
        local: Sequence[Library] = (),
    ) -> None:
        self.local = local
        """The recipes that are not built in. Each one's `folder` is where it was found."""
        self.os = os
        """The operating system whose file names it knows."""
        self.libraries = {library.name: library for library in libraries}
        every = self.libraries.values()
        self._provides = Wildcards(
            (group.patterns, RecipeMatch(library, group))
            for library in every
            for group in library.provides
        )
        self.hosts = [host for library in every for host in library.hosts]
        """Every `[[hosts]]` table. The first that recognises a program is its host."""
        self._loads = Wildcards((rule.by, rule) for library in every for rule in library.loads)

    def on(self, os: OsName) -> "Catalog":
        """Returns the same libraries, under the file names of an operating system."""
        if os == self.os:
            return self
        folder = _built_in_folder()
        ready = dict(zip(_built_in(), _built_in_on(os), strict=True))
        moved = {
            name: ready.get(each) or library_on(os, each, folder / name)
            for name, each in self.libraries.items()
        }
        return Catalog(moved.values(), os, [moved[library.name] for library in self.local])

    def with_local(self, library: Library) -> "Catalog":
        """Returns a catalog in which a user's recipe comes first, merged with any of its name."""
        if earlier := self.libraries.get(library.name):
            library = library.merged_with(earlier)
        others = [other for other in self.libraries.values() if other.name != library.name]
        local = [other for other in self.local if other.name != library.name]
        return Catalog([library, *others], self.os, [library, *local])

    def recipe_match(self, file_name: str) -> RecipeMatch | None:
        """Finds the library that a file of this name belongs to."""
        return next(iter(self._provides.matching(_unhashed(file_name))), None)

    def groups(self, file_name: str) -> list[Provides]:
        """Lists every `[[provides]]` that a file of this name is in."""
        return [match.provides for match in self._provides.matching(_unhashed(file_name))]

    def loads(self, file_name: str) -> list[Loads]:
        """Returns the `[[loads]]` rules for a file."""
        return self._loads.matching(_unhashed(file_name))

    def pythons(self) -> list[Library]:
        """Returns the recipes for what Python has loaded before it imports an extension."""
        return [library for library in self.libraries.values() if library.supplied_by == "python"]

    def loaded_by_name(self, file_name: str) -> bool:
        """Tells whether any `[[loads]]` rule loads a file of this name."""
        rules = (rule for library in self.libraries.values() for rule in library.loads)
        return any(matches(file_name, rule.names + rule.named) for rule in rules)

    def named(self, name: str) -> tuple[Library, tuple[Source, ...]]:
        """Finds a recipe by its name, or by an upstream package's, which narrows its sources.

        `conda:NAME` and `pypi:NAME` get a recipe that holds nothing but that source.
        """
        if library := _direct_library(name) or self.libraries.get(name):
            return library, library.sources
        for library in self.libraries.values():
            sources = tuple(
                source
                for source in library.sources
                if source.kind in ("pypi", "conda") and canonical(source.target) == name
            )
            if sources:
                return library, sources
        fetchable = sorted(library.name for library in self.libraries.values() if library.sources)
        raise NativepkgError(
            f"no recipe is named `{name}`",
            f"a package needs no recipe: write `conda:{name}` or `pypi:{name}`; "
            f"your own recipes go in `recipes/NAME/{FILE_NAME}`; {suggest(name, fetchable)}",
        )


@cache
def _direct_library(name: str) -> Library | None:
    registry = registry_of(name)
    if registry is None:
        return None
    channel = name.partition(":")[2].rpartition("::")[0] or Source.channel
    source = Source(registry, package_name(name), channel=channel, is_direct=True)
    empty = Table({}, Path(name), "")
    return Library(name=name, folder=Path(), sources=(source,), sdk=empty, build_file=Path())


def _unhashed(file_name: str) -> str:
    """Drops the hash that auditwheel and libtorch add, as in `libcudart-c3a75b33.so.12`."""
    return re.sub(r"[-.][0-9a-f]{8}(?=\.so)", "", file_name) if ".so" in file_name else file_name


def load_catalog(*folders: Path) -> Catalog:
    """Loads the recipes in the given folders, then in `./recipes`, then the built-in ones."""
    libraries: dict[str, Library] = {}
    spelled = map(_in_any_case, (*folders, Path("recipes")))
    own = dict.fromkeys(folder.resolve() for folder in spelled)
    built_in = {library.name: library for library in _built_in()}
    own.pop(_built_in_folder(), None)
    for folder in own:
        for library in _libraries(folder):
            base = built_in.get(library.name)
            if base and _contents(library.folder) == _contents(base.folder):
                continue  # A clone of this project holds a copy of every built-in recipe.
            libraries.setdefault(library.name, library.merged_with(base) if base else library)
    local = tuple(libraries.values())
    return Catalog([*local, *(b for n, b in built_in.items() if n not in libraries)], local=local)


def _contents(folder: Path) -> dict[Path, bytes]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder): file.read_bytes() for file in files}


def _in_any_case(folder: Path) -> Path:
    with suppress(OSError):  # The current folder may be one that cannot be listed.
        return folder if folder.exists() else find_on_disk(folder.parent, folder.name) or folder
    return folder


def is_application(root: Table) -> bool:
    """Tells an application's recipe from a library's by its sections."""
    return "bundle" in root or not (
        any(key in root for key in OWN_SECTIONS)
        or any(key in root.table("build") for key in ("source", "cmake", "step"))
        or root.file.with_name("build.toml").is_file()
    )


def _built_in_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    installed = package / "recipes"
    return installed if installed.is_dir() else package.parent.parent / "recipes"


@cache
def _built_in() -> tuple[Library, ...]:
    return precompiled("recipes", _inputs(), lambda: tuple(_libraries(_built_in_folder())))


@cache
def _built_in_on(os: OsName) -> list[Library]:
    def move() -> list[Library]:
        return [library_on(os, library, library.folder) for library in _built_in()]

    return precompiled(f"recipes-{os}", _inputs(), move)


def _inputs() -> list[str]:
    """The built-in recipes' files, and the code that parses them."""
    folders = [Path(__file__).parent, *filter(Path.is_dir, _built_in_folder().iterdir())]
    files = (entry.path for folder in folders for entry in scandir(folder))
    return sorted(file for file in files if file.endswith((".py", ".toml")))


def _libraries(folder: Path) -> Iterator[Library]:
    for child in sorted(folder.iterdir()) if folder.is_dir() else ():
        file = find_on_disk(child, FILE_NAME)
        if file is not None and not is_application(root := read_table(file, FORMAT)):
            yield parse_library(root)
