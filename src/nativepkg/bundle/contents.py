"""The files to ship, as they are collected."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, Link, same_content
from nativepkg.archive.tree import Tree
from nativepkg.bundle.libraries.locations import Found, SearchLocation
from nativepkg.loader.graph import LoadKind
from nativepkg.origins.finder import Origins
from nativepkg.origins.package import OriginPackage
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.manifest import Component
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, folder_of, join


@frozen()
class Attribution:
    """The third-party package that a file belongs to, with that package's licence texts."""

    package: Component
    texts: Mapping[str, Entry] = field(default_factory=dict)
    """By their path below `licenses/`."""
    pin: Pin | None = None
    """The release that `nativepkg vendor` fetched the file from."""


class FileKind(StrEnum):
    """Why a file ships, unless it is a library that another one loads."""

    PROGRAM = "program"
    PLUGIN = "plugin"
    INCLUDED = "included"
    DATA = "data"
    LICENCE = "licence"
    LINK = "link"
    LAUNCHER = "launcher"
    DOCTOR = "doctor"


@dataclass(eq=False)
class Item:
    """One file to ship."""

    path: str
    entry: Entry
    origin: str
    """For the manifest, so without a path of this machine."""
    source: str
    """The origin in full, for the person who runs the command."""
    kind: FileKind | LoadKind | None = None
    """None for a library until the load graph says how it is loaded."""
    location: SearchLocation | None = None
    needed_by: str | None = None
    reason: str = ""
    executable: bool = False
    is_discovered: bool = False
    """Nothing imports it and the recipe does not name it, so the bundle can do without it."""
    is_incidental: bool = False
    """It is a discovered plugin of a conda or Debian package, and no reason to ask for CUDA."""
    is_started: bool = False
    """It is one of several programs, or a link to a helper, which a binary may start by name."""
    has_rewritten_paths: bool = False
    """A path that is baked into it now leads to other files of the bundle."""
    script: str | None = None
    """For a program, the path of the script that customers start in its place."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """For a wheel's binary, those that lead it to its data. `{prefix}` is the wheel's top."""
    owner: OriginPackage | None = None
    """The installed package whose file it is, where a package manager recorded that."""
    original: Entry | None = None
    """The file as it was found, if `entry` is an edited or signed copy."""
    attribution: Attribution | None = None
    """The third-party package that it belongs to. `add_licences` sets it."""


def link_between(path: str, target: str) -> Link:
    """A link at one path of the bundle that leads to another."""
    return Link(posixpath.relpath(f"/{target}", f"/{folder_of(path)}"))


class BundleContents:
    """The files that have been collected so far, by their path in the bundle."""

    def __init__(self, tree: Tree | None = None) -> None:
        self.origins = Origins()
        self.tree = tree or Tree()
        self.items: dict[str, Item] = {}
        self.included: list[str] = []
        """The paths of the libraries that `include` forces in, whether or not they were found."""
        self.nested_in = ""
        """The folder that the programs were moved into, to make room for what lies above them."""
        self.programs: dict[str, None] = {}
        """Their paths."""
        self.program_locations: dict[SearchLocation, None] = {}
        """Where the programs came from, in their order."""

    def add(self, item: Item) -> None:
        """Add a file. A different file at the same path is an error."""
        other = self.items.get(item.path)
        if other is None:
            self.put(item)
        elif not same_content(other.entry, item.entry):
            raise NativepkgError(
                f"two files would be shipped as `{item.path}`: {other.source} and {item.source}",
                "rename one, or give it a folder of its own in the recipe",
            )

    def put(self, item: Item) -> None:
        """Add a file, or replace it with an edited copy."""
        if earlier := self.items.get(item.path):
            item.original = earlier.original or earlier.entry
        elif (
            isinstance(item.entry, DiskEntry)
            and not (item.location and item.location.package)
            and item.kind is not FileKind.LICENCE  # A recipe's text is a file of nativepkg's own.
        ):
            item.owner = item.owner or self.origins.package_of(item.entry.path)
        self.items[item.path] = item
        self.tree.add(item.path, item.entry)
        if item.kind is FileKind.PROGRAM:
            self.programs[item.path] = None
            if item.location:
                self.program_locations[item.location] = None

    def take(self, path: str, found: Found, kind: FileKind | None = None, reason: str = "") -> None:
        """Add a file that was found in a search location."""
        self.add(
            Item(path, found.entry, found.origin, found.source, kind, found.location, reason=reason)
        )

    def add_link(self, item: Item, path: str) -> Item:
        """Give a file another name."""
        link = Item(path, link_between(path, item.path), item.origin, item.source, FileKind.LINK)
        link.reason, link.owner = f"another name of {base_name(item.path)}", item.owner
        self.add(link)
        return link

    def holds(self, path: str) -> bool:
        """Whether a file or a link has this path, in any spelling that the target takes for it."""
        return path in self.items or self.tree.find(path) is not None

    def move_into(self, folder: str) -> None:
        """Move every file but the licence texts into a folder."""
        for item in self.items.values():
            if item.kind is not FileKind.LICENCE:
                item.path = join(folder, item.path)
        self.included[:] = [join(folder, path) for path in self.included]
        self.nested_in = join(folder, self.nested_in)
        self._index(list(self.items.values()))

    def remove(self, paths: Collection[str]) -> None:
        """Take files out, with the links that lead to them."""
        if paths:
            gone = {path for path in self.items if path in paths or self.tree.find(path) in paths}
            self._index([item for path, item in self.items.items() if path not in gone])

    def _index(self, items: Sequence[Item]) -> None:
        self.items = {item.path: item for item in items}
        self.programs = dict.fromkeys(self.of_kind(FileKind.PROGRAM))
        self.tree = type(self.tree)({item.path: item.entry for item in items})

    def file_of(self, path: str) -> Path | None:
        """Where a binary lies on this machine, unless it is out of a package."""
        item = self.items.get(path)
        entry = item and (item.original or item.entry)
        is_local = item and item.location and not item.location.package
        return entry.path if is_local and isinstance(entry, DiskEntry) else None

    def original(self, path: str) -> Entry:
        """A file as it was found, before any edit."""
        return self.items[path].original or self.items[path].entry

    def incidental(self) -> list[str]:
        """The paths of the plugins that are no reason to ask for CUDA."""
        return [path for path, item in self.items.items() if item.is_incidental]

    def of_kind(self, kind: FileKind) -> list[str]:
        """The paths of the files of one kind."""
        return [path for path, item in self.items.items() if item.kind == kind]
