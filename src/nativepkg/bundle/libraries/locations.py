"""The folders and packages that libraries are taken from."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import Entry
from nativepkg.archive.tree import Neighbourhood, Tree, find_on_disk, folder_entries
from nativepkg.binary.facts import Binary
from nativepkg.loader.binaries import BinaryCache
from nativepkg.sources.packages import Package
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, join, matches

_USUAL_FOLDERS = ("", "bin", "lib", "lib64", "bin/x64")


@dataclass(eq=False)
class SearchLocation:
    """Folders on disk or in a package, in which libraries are looked for by name."""

    tree: Tree
    folders: Sequence[str]
    origin: str
    """For the manifest, so without a path of this machine."""
    root: Path | None = None
    package: Package | None = None
    is_own: bool = False
    """It holds the user's own build."""

    def find(self, name: str, below: Sequence[str] = ("",)) -> Iterator["Found"]:
        """Yield the files of a name. `below` names subfolders, here or in the folder above."""
        for folder in self.folders:
            for sub in below:
                for start in (folder, posixpath.dirname(folder)) if sub else (folder,):
                    if path := self.tree.find(join(join(start, sub), name)):
                        yield Found(self, path)

    def below(self, pattern: str, roots: Sequence[str]) -> dict[str, "Found"]:
        """The files that a path, a pattern or a folder names, by their path from one of `roots`."""
        fixed = re.sub(r"[^/]*[*?].*", "", pattern).rstrip("/")
        tops = (top for folder in self.folders for top in (folder, posixpath.dirname(folder)))
        for start in dict.fromkeys(join(top, root) for top in tops for root in roots if fixed):
            paths = {p[len(start) :].lstrip("/"): p for p in self._files_at(join(start, fixed))}
            patterns = [pattern, f"{pattern}/**"]
            if found := {n: Found(self, p) for n, p in paths.items() if matches(n, patterns)}:
                return found
        return {}

    def _files_at(self, path: str) -> list[str]:
        if file := self.tree.find(path):
            return [file]
        if self.root is None:
            return [
                file for file in self.tree.entries if file.lower().startswith(f"{path.lower()}/")
            ]
        folder = find_on_disk(self.root, path)
        names = sorted(folder_entries(folder)) if folder and folder.is_dir() else ()
        return list(filter(None, (self.tree.find(join(path, name)) for name in names)))

    def names(self, pattern: str) -> list[str]:
        """The names of its files that match a pattern."""
        names = (base_name(path) for folder in self.folders for path in self.tree.files_in(folder))
        return [name for name in dict.fromkeys(names) if matches(name, [pattern])]


class Found(NamedTuple):
    """A file in a search location."""

    location: SearchLocation
    path: str

    @property
    def entry(self) -> Entry:
        return self.location.tree.entries[self.path]

    def binary(self, binaries: BinaryCache) -> Binary | None:
        """What the file imports and exports, unless it is damaged."""
        return binaries.facts(base_name(self.path), self.entry)[0]

    @property
    def origin(self) -> str:
        archive = self.location.package.file_of.get(self.path) if self.location.package else None
        return f"{self.location.origin} ({archive})" if archive else self.location.origin

    @property
    def source(self) -> str:
        """The origin in full, for the person who runs the command."""
        return (
            f"{self.origin} ({self.location.root / self.path})"
            if self.location.root
            else self.origin
        )


def folder_location(
    folder: Path, origin: str, *, is_own: bool = False, deep: bool = False
) -> SearchLocation:
    """A folder on disk. With `deep`, its `bin`, `lib` and `lib64` are searched too."""
    folder = folder.resolve()
    folders = [join(folder.name, sub) for sub in (_USUAL_FOLDERS if deep else ("",))]
    return SearchLocation(
        Neighbourhood(folder.parent), folders, origin, folder.parent, is_own=is_own
    )


def package_location(package: Package) -> SearchLocation:
    """The library folders of a fetched package."""
    return SearchLocation(
        package.tree, package.library_folders(), str(package.pin), package=package
    )


def search_location(folder: Path) -> SearchLocation:
    """A folder that `--search` names."""
    if not folder.is_dir():
        raise NativepkgError(
            f"the search folder `{folder}` is not a folder", "name a folder that holds libraries"
        )
    return folder_location(folder, "a search folder", deep=True)
