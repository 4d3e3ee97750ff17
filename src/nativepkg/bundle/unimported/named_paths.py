"""The files of installed packages that a binary leads to by a full path, or by a variable."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from nativepkg.bundle.relocation.baked_paths import baked_paths
from nativepkg.bundle.unimported.add_ons import has_other_owners
from nativepkg.bundle.unimported.package_files import (
    FileType,
    PackageEntry,
    PackageFiles,
    is_shared,
    package_facts,
)
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.util.text import base_name, folder_of, matches

_DATA_VARIABLE = re.compile(r"([A-Z][A-Z\d]{2,}?)_?DATA(?:_?(?:DIR|PATH|PREFIX))?")
_UPWARDS = re.compile(r"(?:\.\./)+\w[\w./+-]*")
_SMALL_TEXT = 1 << 14


def named_by_own_binary(
    host: LoadingModule, shipped: Mapping[OriginPackage, Environment]
) -> Iterator[PackageEntry]:
    """The files at or below the paths that a build compiled in, such as a folder of models.

    Of a system, only the shipped packages count, with what they require or recommend.
    """
    facts = package_facts()
    needless = [glob for group in facts["never"] for glob in group["files"]]
    needless += ["**/include/**", *facts["for_building_in_libraries"]]
    modules = [glob for group in facts["interpreted"] for glob in group["files"]]
    for environment in dict.fromkeys(shipped.values()):
        for path in paths_in(host, environment):
            packages: Iterable[OriginPackage | None] = environment.packages.values()
            if environment.manager is Manager.DEB:
                names = (n for p in shipped for n in (p.name, *p.depends, *p.recommends))
                packages = map(environment.packages.get, dict.fromkeys(names))
            for package in filter(None, packages):
                for name in (n for n in package.files if f"{n}/".startswith(f"{path}/")):
                    if not (matches(name, needless) or matches(name[len(path) + 1 :], modules)):
                        yield PackageEntry(environment.prefix / name, name, environment, package)


def data_of_dependents(
    paths: Sequence[str], environment: Environment, own: OriginPackage, files: PackageFiles
) -> Iterator[PackageEntry]:
    """The data at a path that a library names, and leaves for the packages that need it to fill.

    A folder with files of its own, as `share/locale` may be, holds the others' for their own use.
    """
    starts = (f"{path}/" for path in paths)
    open_ = tuple(p for p in starts if not any(f"{name}/".startswith(p) for name in own.files))
    for package in environment.packages.values() if open_ else ():
        if own.name in package.depends and any(f"{n}/".startswith(open_) for n in package.files):
            inside = (e for e in files.of(package, environment) if f"{e.name}/".startswith(open_))
            yield from filter(files.is_data, inside)


def data_of_requirements(
    paths: Sequence[str], environment: Environment, own: OriginPackage, files: PackageFiles
) -> Iterator[PackageEntry]:
    """The data in a folder below `/usr/share` that a binary names and one requirement fills."""
    folders = [path for path in paths if path.startswith("usr/share/")]
    for package in filter(None, map(environment.packages.get, own.depends if folders else ())):
        for folder in folders:
            known = {name for name in package.files if name.startswith(f"{folder}/")}
            if known and not has_other_owners(environment, folder, known):
                inside = (entry for entry in files.of(package, environment) if entry.name in known)
                yield from filter(files.is_data, inside)


def drivers(
    folders: Sequence[str], environment: Environment, files: PackageFiles
) -> Iterator[PackageEntry]:
    """The libraries that packages put into a folder that a loader names, or register there."""
    for package in environment.packages.values() if folders else ():
        inside = (environment.prefix / n for n in package.files if folder_of(n) in folders)
        words: set[str] = set()
        for file in inside:
            words.add(file.name)
            if files.file_type(file) is FileType.DATA and file.stat().st_size < _SMALL_TEXT:
                words.update(re.findall(r"[\w.+-]+", file.read_text("latin-1")))
        for entry in files.of(package, environment, libraries=True) if words else ():
            if entry.file.name in words:
                yield entry


def recommended_plugins(
    folders: Sequence[str],
    environment: Environment,
    own: OriginPackage,
    shipped: Iterable[OriginPackage],
    files: PackageFiles,
) -> Iterator[PackageEntry]:
    """The plugins in a folder that a Debian library names, from the packages that it asks for.

    Those that any shipped package depends on count too. Another library may do the loading.
    """
    required = (name for package in (own, *shipped) for name in package.depends)
    names = dict.fromkeys((*required, *own.recommends) if folders else ())
    for package in filter(None, map(environment.packages.get, names)):
        entries = files.of(package, environment, libraries=True)
        yield from (entry for entry in entries if folder_of(entry.name) in folders)


def indexed_plugins(
    environment: Environment,
    own: OriginPackage,
    shipped: Iterable[OriginPackage],
    files: PackageFiles,
) -> Iterator[PackageEntry]:
    """The plugins in a Debian library's index, from packages that a shipped one asks for."""
    indexes = (environment.prefix / n for n in environment.generated(own) if n.startswith("usr/"))
    paths = {str(path)[1:] for index in indexes for path in baked_paths(index, [b"/usr"])}
    names = dict.fromkeys(n for p in shipped for n in (*p.depends, *p.recommends) if paths)
    for package in filter(None, map(environment.packages.get, names)):
        if not paths.isdisjoint(package.files):
            yield from (
                e for e in files.of(package, environment, libraries=True) if e.name in paths
            )


def relative_folders(host: LoadingModule) -> Iterator[Path]:
    """The folders beside a binary's own that it has a path to, such as `../NAME/data`."""
    for path in set(_UPWARDS.findall(":".join(host.words).replace("\\", "/"))):
        folder = Path(os.path.normpath(host.file.parent / path))
        if os.path.isdir(folder) and folder not in host.file.parents:
            yield folder


def data_variables(host: LoadingModule, wheel: OriginPackage) -> dict[str, str]:
    """The variables such as `NAME_DATA` that a wheel's binary reads, each with its folder.

    That has NAME in its own name, and holds the most files that the binary names.
    """
    found = {}
    for match in filter(None, map(_DATA_VARIABLE.fullmatch, sorted(host.words))):
        inside = (name for name in wheel.files if match[1] in base_name(folder_of(name)).upper())
        data = (name for name in inside if not name.lower().endswith((".dll", ".so", ".py")))
        folders = Counter(folder_of(name) for name in data if host.has_name(base_name(name)))
        for folder, _ in folders.most_common(1):
            found[match[0]] = f"{{prefix}}/{folder}"
    return found


def paths_in(host: LoadingModule, environment: Environment) -> list[str]:
    """The paths below the prefix among a binary's strings, but for those that all packages fill."""
    binary, is_system = host.module.binary, environment.manager is Manager.DEB
    assert binary
    starts = ["/usr"] if is_system else [str(environment.prefix), environment.prefix.as_posix()]
    names = {
        posixpath.normpath(str(path) if is_system else path.below or "/").lstrip("/")
        for path in baked_paths(host.file, list(map(os.fsencode, starts)))
        if any(0 <= path.offset - at < size for at, size in binary.string_spans)
        and str(path) not in binary.elf.run_path
    }
    tops = ["Library", "**/site-packages", "**/dist-packages"]
    return sorted(name for name in names if not (is_shared(name) or matches(name, tops)))
