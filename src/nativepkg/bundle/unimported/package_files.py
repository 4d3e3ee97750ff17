"""The files of installed packages that a running program may need, and the data among them."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from nativepkg.archive.entry import DiskEntry, Link, MemoryEntry
from nativepkg.binary.facts import Binary, DamagedError
from nativepkg.binary.segments import PROGRAM, SHARED, identify
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.libraries.environments import (
    SELF_CONTAINED,
    EnvironmentSearch,
    Placement,
    installed_files,
)
from nativepkg.bundle.relocation.baked_paths import baked_paths
from nativepkg.bundle.relocation.wrappers import wrappers
from nativepkg.bundle.roots.skipping import why_private
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Graph, Role
from nativepkg.loader.target import operating_system
from nativepkg.origins.environment import Environment
from nativepkg.origins.finder import Origins
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.recipe.codes import Code
from nativepkg.recipe.exclusions import excluding
from nativepkg.recipe.table import read_built_in
from nativepkg.recipe.variant import canonical
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, folder_of, join, matches, quoted

_MACH_O = b"\xcf\xfa\xed\xfe"
_SCRIPTS = (".bat", ".cmd", ".ps1")


@cache
def package_facts() -> dict[str, Any]:
    """The tables of `packages.toml`."""
    return read_built_in(Path(__file__).with_name("packages.toml")).data


def is_shared(name: str) -> bool:
    """Whether a folder is the prefix or one that all packages fill, such as `share`."""
    facts = package_facts()
    return name in ("", "usr", "etc") or matches(name, [*facts["shared"], *facts["commands"]])


class FileType(StrEnum):
    """What a file of a package is."""

    LIBRARY = "library"
    PROGRAM = "program"
    DATA = "data"


class PackageEntry(NamedTuple):
    """One file of an installed package."""

    file: Path
    name: str
    """Its path in the environment."""
    environment: Environment
    package: OriginPackage


class PackageFiles:
    """Sorts out the files of the packages that a bundle's binaries belong to."""

    def __init__(
        self,
        contents: BundleContents,
        binaries: BinaryCache,
        search: EnvironmentSearch,
        excluded: Sequence[str],
    ) -> None:
        self._contents, self._binaries, self._search = contents, binaries, search
        self._excluded, self.real_path = excluded, contents.origins.real_path
        self.used_exclusions: set[str] = set()
        self.named: list[PackageEntry] = []
        """The data that the user's own binaries give a path to."""
        self._types: dict[Path, FileType | None] = {}
        self._local_settings: dict[OriginPackage, list[str]] = {}
        self._commands: dict[Path, bool] = {}
        self._entries: dict[object, list[PackageEntry]] = {}
        self._facts: dict[Path, Binary | None] = {}
        self._left_behind: list[str] = []
        self._uninterpreted: list[str] = []
        """Patterns for the code of the interpreters that do not ship."""
        self._homes: dict[OriginPackage, dict[str, None]] = {}
        """The folders of the shipped binaries of each wheel or npm package."""
        self._main: set[OriginPackage] = set()
        """The packages that ship for their programs, and the data-only packages that they need."""
        self._whole: dict[OriginPackage, list[str]] = {}
        """The folders of a wheel that a variable leads its program to. Their headers ship too."""

    def shipped(self, graph: Graph) -> dict[OriginPackage, Environment]:
        """The packages with a binary in the bundle, unless a recipe lists all that they load."""
        exports = [module.binary.exports for module in graph.modules if module.binary]
        absent = [
            group
            for group in package_facts()["interpreted"]
            if not any(table.find(group["symbol"]) for table in exports)
        ]
        self._left_behind = [p for g in (*package_facts()["never"], *absent) for p in g["files"]]
        self._uninterpreted = [p for g in absent for p in (*g["files"], *g.get("in_libraries", ()))]
        self._whole = {}
        for wrapper in wrappers(self._contents):
            values = ":".join(filter(None, wrapper.variables.values()))
            paths = re.findall(r"\{prefix\}/?([^:;]*)", values)
            self._whole.setdefault(wrapper.program.package, []).extend(f"{p}/" for p in paths)
        binaries = installed_files(self._contents)
        self._homes = {}
        for _, file, environment, package in binaries:
            if environment.manager in SELF_CONTAINED:
                folder = Path(os.path.relpath(file.parent, environment.prefix)).as_posix()
                self._homes.setdefault(package, {})[folder] = None
        self._main = {file.package for file in binaries if file.item.kind is FileKind.PROGRAM}
        imported = {file.package for file in binaries if not file.item.kind}
        self._main |= {file.package for file in binaries if file.item.executable} - imported
        catalog = self._binaries.catalog
        described = {
            canonical(source.target)
            for library in catalog.libraries.values()
            if not library.package_files
            for source in library.sources
        }
        return {
            package: environment
            for item, _, environment, package in binaries
            if canonical(package.name) not in described and self.is_open(base_name(item.path))
        } | self._standard_libraries(graph)

    def _standard_libraries(self, graph: Graph) -> dict[OriginPackage, Environment]:
        """The packages with the standard library of an interpreter that is embedded."""
        return {
            package: installed[0]
            for group in package_facts()["interpreted"]
            for module in graph.modules
            if module.binary and module.binary.exports.find(group["symbol"])
            if (file := self._contents.file_of(module.path))
            if (installed := self._contents.origins.installed_by(file))
            for pattern in group.get("landmarks", ())
            for package in filter(None, map(installed[0].owner, installed[0].prefix.glob(pattern)))
        }

    def is_open(self, name: str) -> bool:
        """Whether a binary may load and read more than a recipe says."""
        match = self._binaries.catalog.recipe_match(name)
        return match is None or match.library.package_files

    def of(
        self, package: OriginPackage, environment: Environment, *, libraries: bool = False
    ) -> list[PackageEntry]:
        """A package's files, or only those named like `libraries`, less what no run needs."""
        homes = tuple(self._homes.get(package, ()))
        whole = tuple(self._whole.get(package, ()))
        key = (package, libraries, homes, whole, package in self._main, len(self._left_behind))
        if key not in self._entries:
            facts, prefix = package_facts(), environment.prefix
            tops = {*homes, *filter(None, map(folder_of, homes))} or {"", "Library", "usr"}
            behind = [join(top, glob) for top in sorted(tops) for glob in facts["for_building"]]
            if package not in self._main:
                behind += [*facts["for_building_in_libraries"], *self._uninterpreted]
            if environment.manager is Manager.DEB:
                behind += facts["for_the_system"] if package in self._main else ["etc/**"]
            names = filter(self._binaries.os.has_binary_name if libraries else None, package.files)
            if homes and environment.manager is Manager.PYPI and "." not in homes:
                # A wheel's other top folders are other Python packages.
                own = ("share/", *whole, *(f"{home.partition('/')[0]}/" for home in homes))
                names = filter(lambda name: name.startswith(own), names)
            self._entries[key] = [
                PackageEntry(Path(os.path.normpath(prefix / name)), name, environment, package)
                for name in names
                if (
                    not matches(name, self._left_behind)
                    or self._keeps_folder(name, package, prefix)
                )
                and (not matches(name, behind) or self._is_included(name, package, whole))
            ]
        return self._entries[key]

    def _is_included(self, name: str, package: OriginPackage, whole: tuple[str, ...]) -> bool:
        """Whether a file in `include` is there for the bundle's program, and not for C and C++."""
        if "/include/" not in f"/{name}" or package not in self._main:
            return False
        suffix = posixpath.splitext(name)[1].lower()
        return name.startswith(whole) or suffix not in package_facts()["header_suffixes"]

    def _keeps_folder(self, name: str, package: OriginPackage, prefix: Path) -> bool:
        """Whether it is an empty file that holds a folder open for a program to write in."""
        is_own = name.startswith("var/") and package in self._main
        return is_own and os.path.isfile(prefix / name) and not os.path.getsize(prefix / name)

    def file_type(self, file: Path) -> FileType | None:
        """None for what is no file, and for a binary of another operating system."""
        if file not in self._types:
            self._types[file] = self._classify(file) if os.path.isfile(file) else None
        return self._types[file]

    def _classify(self, file: Path) -> FileType | None:
        head, system = DiskEntry(file).head(), self._binaries.os
        if (elf := identify(head)) and not (elf.machine and elf.kind in (PROGRAM, SHARED)):
            # No loader takes it: an object file, or code for a GPU or a virtual machine.
            return None if system.has_binary_name(file.name) else FileType.DATA
        if elf and system.name is OsName.WINDOWS:
            return FileType.DATA if _is_snapshot(file) else None
        if not (head.startswith((b"MZ", b"\x7fELF")) and (binary := self.binary(file))):
            is_code = head.startswith((b"\x7fELF", _MACH_O)) or system.has_binary_name(file.name)
            return None if is_code else FileType.DATA
        is_program = binary.is_program and system.role_by_name(file.name) is not Role.LIBRARY
        return FileType.PROGRAM if is_program else FileType.LIBRARY

    def binary(self, file: Path) -> Binary | None:
        """Read a file that may not ship, without the cost of scanning its strings."""
        file = self.real_path(file)
        if file not in self._facts:
            self._facts[file] = None
            with suppress(DamagedError, OSError), file.open("rb") as stream:
                self._facts[file] = self._binaries.os.read(stream)
        return self._facts[file]

    def is_excluded(self, *paths: str) -> bool:
        """Whether `exclude` matches one of the paths."""
        patterns = excluding(self._excluded, *paths)
        self.used_exclusions.update(patterns)
        return bool(patterns)

    def place(self, entries: Sequence[PackageEntry]) -> list[tuple[PackageEntry, str]]:
        """Give each file its path. A Windows bundle may move into `bin`, for `../share`."""
        placement = Placement(self._contents, self._search)
        if self._binaries.os.name is OsName.WINDOWS:
            kept = (e for e in entries if not self.is_excluded(e.name))
            above = (placement.folders_above(e.file, e.environment, e.package) for e in kept)
            if top := max(above, key=lambda path: len(PurePosixPath(path).parts), default=""):
                self._contents.move_into(top)
                placement = Placement(self._contents, self._search)
        paths = (placement.path_of(e.file, e.environment, e.package) for e in entries)
        return [
            (entry, path)
            for entry, path in zip(entries, paths, strict=True)
            if path and not path.startswith("../") and not self.is_excluded(entry.name, path)
        ]

    def add_data(self, graph: Graph) -> None:
        """Ship the data of the shipped packages, and of the data-only packages that they need."""
        packages = self._with_data_packages(self.shipped(graph)) | self._named_by_scripts()
        entries = [
            file
            for package, environment in packages.items()
            for entry in self.of(package, environment)
            for file in _through_folder_link(entry, self._contents.origins)
            if self.is_data(file)
        ]
        entries += [*self._written_on_install(packages, entries), *self.named]
        placed = [
            (entry, path)
            for entry, path in self.place(entries)
            if not self._contents.holds(path) and self._may_leave_machine(entry, path)
        ]
        real = {e.file: path for e, path in placed if e.file == self.real_path(e.file)}
        keeps_links = self._binaries.os.is_case_sensitive
        for entry, path in placed:
            if self._contents.holds(path):  # Two packages have it, or Windows sees one name.
                continue
            disk, origin = DiskEntry(entry.file), f"the package {entry.package.name}"
            item = Item(path, disk, origin, str(entry.file), FileKind.DATA, owner=entry.package)
            item.reason, item.executable = f"data of {entry.package.name}", bool(disk.executable)
            if keeps_links and (to := real.get(self.real_path(entry.file), path)) != path:
                item.entry, item.kind = link_between(path, to), FileKind.LINK
            elif entry.name.startswith("var/log/"):  # What it holds is of the developer's runs.
                item.entry = MemoryEntry(b"")
            item.executable = item.executable and keeps_links and disk.head().startswith(b"#!")
            self._contents.add(item)

    def _may_leave_machine(self, entry: PackageEntry, path: str) -> bool:
        """Settings that were edited or generated here may hold secrets."""
        if is_local := entry.environment.is_local_setting(self.real_path(entry.file)):
            self._local_settings.setdefault(entry.package, []).append(path)
        return not is_local

    def left_out(self) -> Iterator[Finding]:
        """A warning for each package whose settings stayed behind."""
        for package, paths in self._local_settings.items():
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=package.name,
                message=f"left out {quoted(paths, 3)}, which {package.name} may read",
                notes=("what was edited or generated in this machine's `/etc` may hold secrets",),
                help="if the program needs them, ship a copy with `data` in the recipe, "
                "and otherwise add them to `exclude`",
            )

    def is_data(self, entry: PackageEntry) -> bool:
        """Whether it is neither a binary nor a command."""
        return not self.is_command(entry) and self.file_type(entry.file) is FileType.DATA

    def is_command(self, entry: PackageEntry) -> bool:
        """Whether it is a program or script in a folder such as `bin`."""
        if not matches(folder_of(entry.name), package_facts()["commands"]):
            return False
        if entry.file not in self._commands:
            self._commands[entry.file] = os.path.isfile(entry.file) and self._runs(entry.file)
        return self._commands[entry.file]

    def _runs(self, file: Path) -> bool:
        """Most commands do not ship, so only their name and their first bytes are read."""
        system = self._binaries.os
        if system.has_binary_name(file.name):
            return system.role_by_name(file.name) is Role.PROGRAM
        is_script = file.name.lower().endswith(_SCRIPTS)
        starts = (b"#!",) if system.name is OsName.WINDOWS else (b"#!", b"\x7fELF")
        return is_script or DiskEntry(file).head().startswith(starts)

    def is_only_for_program(self, library: PackageEntry) -> bool:
        """Whether a library of a program's own package is not offered to others for linking.

        One that is has a version in its name on Linux, and an import library on Windows.
        """
        if library.package not in self._main or ".so." in library.file.name:
            return False
        stem = re.sub(r"(?i)^lib|(-[\d.]+)?\.dll$", "", library.file.name)
        linked = [f"**/{lib}{stem}{end}" for lib in ("", "lib") for end in (".lib", ".dll.a")]
        return not any(matches(name, linked) for name in library.package.files)

    def _with_data_packages(
        self, shipped: Mapping[OriginPackage, Environment]
    ) -> dict[OriginPackage, Environment]:
        packages, seen = dict(shipped), set(shipped)
        waiting = sorted(shipped.items(), key=lambda pair: pair[0] not in self._main)
        for package, environment in waiting:
            # For a program of your own, the libraries say which data is wanted.
            is_used = package in (self._main or shipped)
            for name in (*package.depends, *(package.recommends if is_used else ())):
                needed = environment.packages.get(name)
                if needed and needed not in seen:
                    seen.add(needed)
                    if self._holds_only_data(needed, environment):
                        packages[needed] = environment
                        waiting.append((needed, environment))
                        self._main.update([needed] if package in self._main else [])
        return packages

    def _named_by_scripts(self) -> dict[OriginPackage, Environment]:
        """The data-only packages that fill a folder which a program's script gives a path to."""
        found = {}
        started = (f for f in installed_files(self._contents) if f.item.script)
        for script, environment in {f.item.script or "": f.environment for f in started}.items():
            file = Path(self._contents.items[script].source)
            paths = baked_paths(file, [os.fsencode(environment.prefix)])
            names = (path.below.strip("/") for path in paths)
            shared = [*package_facts()["shared"], *package_facts()["commands"]]
            folders = tuple(f"{name}/" for name in names if name and not matches(name, shared))
            for package in environment.packages.values() if folders else ():
                fills = any(name.startswith(folders) for name in package.files)
                if fills and self._holds_only_data(package, environment):
                    found[package] = environment
        return found

    def _holds_only_data(self, package: OriginPackage, environment: Environment) -> bool:
        """A package of Python or JavaScript code counts as data beside its interpreter only."""
        is_code = (matches(name, self._uninterpreted) for name in package.files)
        if environment.manager in SELF_CONTAINED and any(is_code):
            return False
        entries = self.of(package, environment)
        if environment.manager is Manager.DEB and any(map(self.is_command, entries)):
            return False  # A system's scripts, such as debconf, only serve its installation.
        return all(
            self.file_type(e.file) not in (FileType.LIBRARY, FileType.PROGRAM) for e in entries
        )

    def _written_on_install(
        self, packages: Mapping[OriginPackage, Environment], data: Sequence[PackageEntry]
    ) -> list[PackageEntry]:
        """Files that no package lists, such as the index of a plugin folder.

        Only a folder that a shipped package has to itself, below `lib` or `share`, is looked into.
        """
        folders: dict[Path, PackageEntry] = {}
        plugins = [
            PackageEntry(file, os.path.relpath(file, env.prefix).replace(os.sep, "/"), env, package)
            for item, file, env, package in installed_files(self._contents)
            if item.kind is FileKind.PLUGIN and package in packages
        ]
        for entry in (*data, *plugins):
            parts = entry.name.split("/")
            depths = range(len(parts) - 2, 0, -1)
            shared = (n for n in depths if matches("/".join(parts[:n]), package_facts()["shared"]))
            if depth := next(shared, None):
                folders.setdefault(entry.environment.prefix.joinpath(*parts[: depth + 1]), entry)
        found, owner_of = [], self._contents.origins.package_of
        listed = {entry.file for entry in data}
        for folder, (_, _, environment, package) in folders.items():
            inside = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
            files = [file for file in inside if file not in listed]
            if all(owner is None or owner in packages for owner in map(owner_of, files)):
                for file in sorted(file for file in files if owner_of(file) is None):
                    name = file.relative_to(environment.prefix).as_posix()
                    is_wanted = not matches(name, [*self._left_behind, "**/.*/**"])
                    if (
                        is_wanted
                        and self.file_type(file) is FileType.DATA
                        and not why_private(file, None)
                    ):
                        found.append(PackageEntry(file, name, environment, package))
        return found


def _is_snapshot(file: Path) -> bool:
    """Whether an ELF library needs no other, so that a runtime may load it on any system.

    Dart and Flutter keep their compiled code in this way.
    """
    with suppress(DamagedError, OSError), file.open("rb") as stream:
        binary = operating_system(OsName.LINUX).read(stream)
        return not (binary.is_program or binary.imports)
    return False


def link_between(path: str, target: str) -> Link:
    """A link at one path of the bundle that leads to another."""
    return Link(posixpath.relpath(f"/{target}", f"/{folder_of(path)}"))


def _through_folder_link(entry: PackageEntry, origins: Origins) -> Iterator[PackageEntry]:
    """A link to a folder of the environment ships as a copy: not every archive can hold one."""
    if not entry.file.is_dir():
        yield entry
    elif entry.file.is_symlink() and entry.environment.prefix in entry.file.resolve().parents:
        for top, _, names in sorted(os.walk(entry.file)):
            for file in (Path(top, name) for name in sorted(names)):
                if origins.installed_by(file):
                    inner = file.relative_to(entry.file).as_posix()
                    yield entry._replace(file=file, name=f"{entry.name}/{inner}")
