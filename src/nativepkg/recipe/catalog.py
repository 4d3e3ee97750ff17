"""All library recipes in reach, and what they say about a file name."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.tree import find_on_disk
from nativepkg.errors import NativepkgError, suggest
from nativepkg.recipe.knowledge import Loads, Provides
from nativepkg.recipe.library import Library, parse_library
from nativepkg.recipe.package import FILE_NAME, FORMAT
from nativepkg.recipe.source import Source
from nativepkg.recipe.table import Table, read_table
from nativepkg.recipe.variant import canonical
from nativepkg.text import Wildcards, matches


class Known(NamedTuple):
    library: Library
    provides: Provides


class Catalog:
    def __init__(self, libraries: Iterable[Library]) -> None:
        self.libraries = {library.name: library for library in libraries}
        every = self.libraries.values()
        self._provides = Wildcards(
            (group.patterns, Known(library, group))
            for library in every
            for group in library.provides
        )
        self._loads = Wildcards((rule.by, rule) for library in every for rule in library.loads)

    def known(self, file_name: str) -> Known | None:
        """The library that a file of this name belongs to."""
        return next(iter(self._provides.matching(file_name)), None)

    def loads(self, file_name: str) -> list[Loads]:
        return self._loads.matching(file_name)

    def loaded_by_name(self, file_name: str) -> bool:
        rules = (rule for library in self.libraries.values() for rule in library.loads)
        return any(matches(file_name, rule.names + rule.named) for rule in rules)

    def named(self, name: str) -> tuple[Library, tuple[Source, ...]]:
        """A recipe by its own name, or by an upstream package's, which narrows its sources."""
        if library := self.libraries.get(name):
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
            f"{suggest(name, fetchable)} Your own recipes go in `recipes/NAME/{FILE_NAME}`.",
        )


def load_catalog(*folders: Path) -> Catalog:
    """The built-in libraries, behind those in the given `recipes` folders and in `./recipes`."""
    libraries: dict[str, Library] = {}
    own = dict.fromkeys(folder.resolve() for folder in (*folders, Path("recipes")))
    built_in = {library.name: library for library in _built_in()}
    for folder in own:
        for library in _libraries(folder) if folder != _built_in_folder() else ():
            base = built_in.get(library.name)
            libraries.setdefault(library.name, library.informed_by(base) if base else library)
    return Catalog([*libraries.values(), *(b for n, b in built_in.items() if n not in libraries)])


def is_application(root: Table) -> bool:
    return "bundle" in root or not (
        any(key in root for key in ("source", "provides", "loads"))
        or any(key in root.table("build") for key in ("source", "cmake", "step"))
        or root.file.with_name("build.toml").is_file()
    )


def _built_in_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    installed = package / "recipes"
    return installed if installed.is_dir() else package.parent.parent / "recipes"


@cache
def _built_in() -> tuple[Library, ...]:
    return tuple(_libraries(_built_in_folder()))


def _libraries(folder: Path) -> Iterator[Library]:
    for child in sorted(folder.iterdir()) if folder.is_dir() else ():
        file = find_on_disk(child, FILE_NAME)
        if file is not None and not is_application(root := read_table(file, FORMAT)):
            yield parse_library(root)
