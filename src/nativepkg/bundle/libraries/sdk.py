"""The SDKs that a program was built against, from its CMake cache and the environment."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.locations import SearchLocation, folder_location
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.library import Library
from nativepkg.sources.machine import cuda_version
from nativepkg.util.text import decode, matches

_CACHE_LINE = re.compile(r"^([\w.-]+):\w+=(.+)$", re.MULTILINE)
_COMPILER_LINE = re.compile(r'^set\(CMAKE_[^_]+_(\w+) "(.*)"\)', re.MULTILINE)
_CUDA_VARIABLES = ("CUDAToolkit_VERSION", "CMAKE_CUDA_COMPILER_VERSION", "CUDA_VERSION")
_MOST_LEVELS = 3
"""How far above the path in a variable an SDK's top may be, as above `share/cmake/Torch`."""


class Sdks:
    """Finds the SDKs that the programs of one folder were built against."""

    def __init__(self, program_folder: Path, catalog: Catalog) -> None:
        self._start, self._any = program_folder.resolve(), layout(catalog.os).library_pattern
        # A libtorch for CUDA holds its own CUDA, which must win over the toolkit's.
        self._libraries = sorted(
            catalog.libraries.values(), key=lambda library: library.choose != "ask"
        )

    @cached_property
    def _cache_file(self) -> Path | None:
        files = (folder / "CMakeCache.txt" for folder in (self._start, *self._start.parents))
        return next(filter(os.path.isfile, files), None)

    @cached_property
    def _cmake(self) -> dict[str, str]:
        return _settings(self._cache_file, _CACHE_LINE) if self._cache_file else {}

    def _values(self) -> Iterator[tuple[Library, str, Path]]:
        for variables, label in ((self._cmake, "{} in CMakeCache.txt"), (os.environ, "{}")):
            for library in self._libraries:
                for name in library.sdk_variables:
                    if value := variables.get(name, "").strip().strip('"'):
                        yield library, label.format(name), Path(value)

    @cached_property
    def locations(self) -> list[SearchLocation]:
        locations: dict[Path, SearchLocation] = {}
        for library, label, path in self._values():
            for folder in _library_folders(library, path, self._any):
                locations.setdefault(
                    folder.resolve(), folder_location(folder, f"the SDK of {label}")
                )
        return list(locations.values())

    def prefixes(self) -> list[Path]:
        """The folders that CMake was told to find packages in, vcpkg's among them."""
        cache = self._cmake
        values = cache.get("CMAKE_PREFIX_PATH", "").split(";")
        if (installed := cache.get("VCPKG_INSTALLED_DIR")) and "VCPKG_TARGET_TRIPLET" in cache:
            values.append(f"{installed.strip()}/{cache['VCPKG_TARGET_TRIPLET'].strip()}")
        values += os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep)
        folders = (Path(value.strip()) for value in values)
        return [
            f
            for f in folders
            if f.is_absolute() and f.is_dir() and f.as_posix() not in ("/", "/usr")
        ]

    def compiler_folders(self) -> list[Path]:
        """Where the MinGW compilers that CMake built with keep their DLLs."""
        if self._cache_file is None:
            return []
        parts = ("MAJOR", "MINOR", "PATCH")
        version = ".".join(self._cmake.get(f"CMAKE_CACHE_{p}_VERSION", "").strip() for p in parts)
        folders: list[Path] = []
        for file in sorted(self._cache_file.parent.glob("CMakeFiles/*/CMake*Compiler.cmake")):
            # Other releases of CMake leave records behind, which may be of other compilers.
            is_current = file.parent.name.partition("-")[0] == version
            facts = _settings(file, _COMPILER_LINE) if is_current else {}
            if facts.get("PLATFORM_ID") == "MinGW":
                folders.append(Path(facts.get("COMPILER", "")).parent)
                folders += map(Path, facts.get("IMPLICIT_LINK_DIRECTORIES", "").split(";"))
        return [f for f in dict.fromkeys(folders) if f.is_absolute() and any(f.glob("*.dll"))]

    def fetched(self) -> list[str]:
        """The libraries that `nativepkg_fetch` has given to the CMake project."""
        found = (re.fullmatch(r"NATIVEPKG_(.+)_LAST", name) for name in self._cmake)
        return [match[1] for match in found if match]

    def cuda(self) -> tuple[str, str] | None:
        """The CUDA release that the SDKs are for, and what says so."""
        for name in _CUDA_VARIABLES:
            if found := re.match(r"\d+\.\d+", self._cmake.get(name, "")):
                return found[0], f"{name} in CMakeCache.txt"
        for _, label, path in self._values():
            if release := next(filter(None, map(_cuda_of, _tops(path))), None):
                return release, label
        return None


def _settings(file: Path, line: re.Pattern[str]) -> dict[str, str]:
    return dict(line.findall(decode(file.read_bytes(), "replace")))


def cuda_around(folder: Path) -> str | None:
    """The CUDA release of the toolkit or SDK that a folder of libraries is part of."""
    return next(filter(None, map(_cuda_of, _tops(folder.absolute()))), None)


def _cuda_of(top: Path) -> str | None:
    """By a file in an SDK's top folder, or else by that folder's name."""
    file = top / "build-version"
    if os.path.isfile(file) and (mark := re.search(rb"\+cu(\d\d)(\d)", file.read_bytes())):
        return f"{mark[1].decode()}.{mark[2].decode()}"
    if release := re.match(r"\d+\.\d+", cuda_version(top)):
        return release[0]
    found = re.search(r"cuda[/-]v?(\d+\.\d+)$", top.as_posix(), re.IGNORECASE)
    return found[1] if found else None


def _tops(path: Path) -> list[Path]:
    return [path, *path.parents[:_MOST_LEVELS]] if path.is_absolute() or path.exists() else []


def _library_folders(library: Library, path: Path, any_library: str) -> list[Path]:
    """The DLL folders of the nearest top that really holds one of the library's files."""
    patterns = [pattern for group in library.provides for pattern in group.patterns] or [
        any_library
    ]
    for top in filter(os.path.isdir, _tops(path)):
        folders = [
            folder
            for pattern in library.sdk_folders
            for folder in ([top] if pattern == "." else sorted(top.glob(pattern)))
            if folder.is_dir() and any(matches(name, patterns) for name in os.listdir(folder))
        ]
        if folders:
            return folders
    return []
