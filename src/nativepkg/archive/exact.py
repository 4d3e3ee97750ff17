"""A set of files as Linux sees it: letter case counts, and a link is a name for another file."""

import os
from collections.abc import Mapping
from pathlib import Path

from nativepkg.archive.entry import Entry, Link
from nativepkg.archive.tree import Tree, folder_listing
from nativepkg.util import limits
from nativepkg.util.text import base_name, folder_of, join


class ExactTree(Tree):
    """A case-sensitive tree with symbolic links.

    `entries` holds each regular file once, under its real path. `find` follows links.
    """

    def __init__(self, entries: Mapping[str, Entry] | None = None) -> None:
        self.links: dict[str, str] = {}
        self._parents: set[str] = {""}
        self._named: dict[str, list[str]] = {}
        super().__init__(entries)

    def add(self, path: str, entry: Entry) -> None:
        self.entries.pop(path, None)
        self.links.pop(path, None)
        if (link := entry.link) is None:
            self.entries[path] = entry
        else:
            self.links[path] = link
        folder, _, name = path.rpartition("/")
        if name not in self._folders.setdefault(folder, {}):
            self._folders[folder][name] = path
            self._named.setdefault(name, []).append(path)
        while folder not in self._parents:
            self._parents.add(folder)
            folder = folder_of(folder)

    def _folder(self, folder: str) -> Mapping[str, str]:
        return self._folders.get(folder, {})

    def find(self, path: str) -> str | None:
        """The real path of the file that a path leads to."""
        real = self.resolve(path)
        return real if real in self.entries else None

    def listing(self) -> Mapping[str, Entry]:
        return self.entries | {path: Link(target) for path, target in self.links.items()}

    def paths(self) -> list[str]:
        return [*self.entries, *filter(self.find, list(self.links))]

    def files_in(self, folder: str) -> list[str]:
        real = self.resolve(folder)
        return [] if real is None else [p for p in self._folder(real).values() if self.find(p)]

    def named(self, name: str) -> list[str]:
        """The files and links of this name, in any folder."""
        return self._named.get(name, [])

    def is_folder(self, real: str) -> bool:
        """Whether a resolved path is a folder."""
        return real in self._parents

    def resolve(self, path: str) -> str | None:
        """Resolve the links and `..` in a path. None if it leaves the tree or is broken."""
        real: str | None = ""
        waiting, links = path.split("/")[::-1], 0
        while waiting and real is not None:
            part = waiting.pop()
            if part == "..":
                real = self._above(real) if self.is_folder(real) else None
            elif part not in ("", "."):
                target = self.links.get(self._folder(real).get(part, ""))
                if target is None:
                    real = self._below(real, part)
                elif target.startswith("/") or (links := links + 1) > limits.LINK_CHAIN:
                    return None
                else:
                    waiting += target.split("/")[::-1]
        return real

    def _above(self, folder: str) -> str | None:
        return folder_of(folder) if folder else None

    def _below(self, folder: str, name: str) -> str:
        return join(folder, name)


class ExactNeighbourhood(ExactTree):
    """The files around one binary, listed on demand. A path may start with `..`."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root.resolve()
        self._listed: set[str] = set()

    def _folder(self, folder: str) -> Mapping[str, str]:
        if folder not in self._listed:
            self._listed.add(folder)
            if self.is_folder(folder) and os.access(self._root / folder, os.R_OK | os.X_OK):
                for name, entry in folder_listing(self._root / folder, recursive=False).items():
                    self.add(join(folder, name), entry)
        return super()._folder(folder)

    def is_folder(self, real: str) -> bool:
        return os.path.isdir(self._root / real)

    def _above(self, folder: str) -> str | None:
        if folder and base_name(folder) != "..":
            return folder_of(folder)
        return join(folder, "..") if folder.count("..") + 1 < len(self._root.parts) else None

    def _below(self, folder: str, name: str) -> str:
        back = base_name(folder) == ".." and self._root.parts[-folder.count("..")] == name
        return folder_of(folder) if back else join(folder, name)
