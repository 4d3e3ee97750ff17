"""Installed packages as places to take libraries from, and their files' paths in a bundle."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.binary.facts import DamagedError
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.libraries.locations import Found, SearchLocation, folder_location
from nativepkg.loader.target import Target
from nativepkg.origins.environment import Environment
from nativepkg.origins.finder import Origins
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.util.files import relative_path
from nativepkg.util.text import base_name, folder_of, join

SELF_CONTAINED = (Manager.PYPI, Manager.NPM)
"""Each of their packages has a folder of its own. The others share `bin`, `lib` and `share`."""


class EnvironmentSearch:
    """Gives the library folders of the environments that files and folders lie in."""

    def __init__(self, origins: Origins, target: Target) -> None:
        self._origins, self._target = origins, target
        self.is_windows = target.platform.is_windows
        self._locations: dict[Path, SearchLocation] = {}
        self._by_file: dict[Path, list[SearchLocation]] = {}
        self._folders: dict[tuple[Environment, OriginPackage | None], list[Path]] = {}

    def around(self, file: Path) -> list[SearchLocation]:
        """Where a binary finds its libraries in its environment, its own package's first."""
        if file not in self._by_file:
            self._by_file[file] = [
                self.location(folder)
                for environment in self._origins.environments_of(file)
                for folder in self.library_folders(environment, environment.owner(file))
            ]
        return self._by_file[file]

    def at(self, folder: Path) -> list[SearchLocation]:
        """The library folders of each environment that a folder is, holds or lies in."""
        environments = self._origins.environments_at(folder)
        return [self.location(path) for env in environments for path in self.library_folders(env)]

    def library_folders(
        self, env: Environment, importer: OriginPackage | None = None
    ) -> list[Path]:
        """The folders in which an environment keeps the libraries that are found by name."""
        if (env, importer) not in self._folders:
            debug = self._target.config == "debug"
            folders = env.library_folders(self._target.os.name, importer, debug=debug)
            self._folders[env, importer] = [(env.prefix / name).resolve() for name in folders]
        return self._folders[env, importer]

    def deep_inside(self, locations: Iterable[SearchLocation], name: str) -> Found | None:
        """The one file of this name that the packages of the locations' environments have."""
        folders = (place.root / place.folders[0] for place in locations if place.root)
        files = {
            (environment.prefix / path).resolve()
            for environment in {e for f in folders for e in self._origins.environments_at(f)}
            if environment.manager is not Manager.DEB
            for package in environment.packages.values()
            for path in package.files
            if base_name(path).lower() == name.lower()
        }
        return next(self.location(files.pop().parent).find(name), None) if len(files) == 1 else None

    def renamed(self, locations: Iterable[SearchLocation], name: str) -> Iterator[Found]:
        """The libraries of wheels and npm packages whose soname or DLL name is `name`."""
        system = self._target.os
        for location in dict.fromkeys(locations):
            names = filter(system.has_binary_name, location.names("*"))
            for found in (found for other in names for found in location.find(other)):
                file = found.entry.path if isinstance(found.entry, DiskEntry) else None
                installed = self._origins.installed_by(file) if file else None
                if file and installed and installed[0].manager in SELF_CONTAINED:
                    own_name = None
                    with suppress(DamagedError, OSError), file.open("rb") as stream:
                        own_name = system.read(stream).own_name
                    if own_name and system.key(own_name) == system.key(name):
                        yield found

    def location(self, folder: Path) -> SearchLocation:
        """One folder of an environment."""
        if folder not in self._locations:
            self._locations[folder] = folder_location(folder, "an installed package")
        return self._locations[folder]


class InstalledFile(NamedTuple):
    """A binary of the bundle that a package manager installed."""

    item: Item
    file: Path
    environment: Environment
    package: OriginPackage


def installed_files(contents: BundleContents) -> list[InstalledFile]:
    """The shipped binaries that belong to installed packages, the programs first."""
    found = []
    for item in contents.items.values():
        file = contents.file_of(item.path)
        if file and (installed := contents.origins.installed_by(file)):
            found.append(InstalledFile(item, contents.origins.real_path(file), *installed))
    return sorted(found, key=lambda binary: binary.item.kind is not FileKind.PROGRAM)


class Anchor(NamedTuple):
    """A folder on disk, and the bundle's folder that it became."""

    disk: Path
    folder: str

    def path_of(self, file: Path) -> str:
        """Where a file goes to keep its place relative to the folder. It may start with `../`."""
        path = posixpath.normpath(join(self.folder, relative_path(file, self.disk)))
        return "" if path == "." else path


class Placement:
    """Keeps each file of a package where the package's shipped binaries expect it."""

    def __init__(self, contents: BundleContents, search: EnvironmentSearch) -> None:
        self._anchors: dict[object, dict[Path, str]] = {}
        """By environment or package, folders on disk with the bundle's folder that each became."""

        def has_twin(binary: InstalledFile) -> bool:
            """conda puts the MSVC runtime into two folders, so it says nothing about the others."""
            is_library = (
                binary.environment.manager is Manager.CONDA
                and binary.item.kind is not FileKind.PROGRAM
            )
            folders = (
                search.library_folders(binary.environment, binary.package) if is_library else ()
            )
            return sum((folder / binary.file.name).exists() for folder in set(folders)) > 1

        twins = {binary: has_twin(binary) for binary in installed_files(contents)}
        at_top = (b for b, is_twin in twins.items() if not is_twin and "/" not in b.item.path)
        is_own = all(binary.item.kind is not FileKind.PROGRAM for binary in twins)
        self._needs_bin = is_own and any(binary.file.parent.name == "bin" for binary in at_top)
        """Many a DLL looks above its folder only if that is `bin`. Your own program won't mind."""
        first = {binary.package: binary.item for binary in reversed(twins)}
        self._of_binary = {b.file: Anchor(b.file.parent, folder_of(b.item.path)) for b in twins}
        self._programs = {b.package: b for b in reversed(twins) if b.item.kind is FileKind.PROGRAM}
        for (item, file, environment, package), is_twin in sorted(
            twins.items(), key=lambda pair: pair[1]
        ):
            if is_twin and environment in self._anchors:
                continue
            if environment.manager in SELF_CONTAINED:
                self._anchors.setdefault(package, {}).setdefault(file.parent, folder_of(item.path))
            elif not (
                item.kind is FileKind.PROGRAM
                or file.parent in search.library_folders(environment, package)
            ):
                is_imported = first[package] is item and not isinstance(item.kind, FileKind)
                if is_imported and search.is_windows:  # It had to come to the program's folder.
                    self._anchors[package] = {file.parent: folder_of(item.path)}
                continue
            anchors = self._anchors.setdefault(environment, {})
            anchors.setdefault(file.parent, folder_of(item.path))
            if environment.manager is Manager.DEB:
                anchors.setdefault(environment.prefix / "usr", "")
                anchors.setdefault(environment.prefix / "etc", "etc")
                anchors.setdefault(environment.prefix / "var/lib", "var/lib")

    def path_of(
        self, file: Path, env: Environment, package: OriginPackage | None = None
    ) -> str | None:
        """The path in the bundle for a file or folder on disk. It may start with `../`."""
        anchor = self._nearest(file, env, package)
        return anchor and anchor.path_of(file)

    def anchors_of(
        self, file: Path, env: Environment, package: OriginPackage, readers: Sequence[Path] | None
    ) -> list[Anchor]:
        """What a file keeps its place relative to.

        A wheel's binaries move apart, so its data may need several places: one for each of the
        `readers` that has a relative path to it, and one for a program below its libraries.
        """
        nearest, program = self._nearest(file, env, package), self._programs.get(package)
        if nearest is None or readers is None:
            return [nearest] if nearest else []
        if program and nearest.disk in program.file.parent.parents:
            readers = [*readers, program.file]
        return [
            nearest,
            *(self._of_binary[reader] for reader in readers if reader in self._of_binary),
        ]

    def folders_above(self, file: Path, anchor: Anchor) -> str:
        """The folders that the bundle has to move into, so that the file lies inside it."""
        if not (levels := anchor.path_of(file).split("/").count("..")):
            return ""
        disk, folder = anchor
        top = disk.parts[: len(disk.parts) - len(PurePosixPath(folder).parts)]
        return "/".join([*top[:-1], "bin"][-levels:] if self._needs_bin else top[-levels:])

    def _nearest(
        self, file: Path, env: Environment, package: OriginPackage | None
    ) -> Anchor | None:
        def distance(anchor: Anchor) -> tuple[int, int]:
            steps = relative_path(file, anchor.disk).split("/")
            return steps.count(".."), len(steps) - steps.count(".")

        anchors = self._anchors.get(package) or self._anchors.get(env) or {}
        return min(starmap(Anchor, anchors.items()), key=distance, default=None)


def path_in_prefix(origins: Origins, program: Path) -> str | None:
    """A program's path in an environment whose packages share `bin`, `lib` and `share`."""
    installed = origins.installed_by(program)
    if installed is None or installed[0].manager in SELF_CONTAINED:
        return None
    folder = relative_path(program.resolve().parent, installed[0].prefix)
    return None if folder.startswith(".") else join(folder.removeprefix("usr/"), program.name)
