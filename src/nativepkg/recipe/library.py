"""A library's recipe, and the file beside it for another operating system."""

import re
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from nativepkg.recipe.host import Host
from nativepkg.recipe.knowledge import (
    Container,
    Crash,
    Loads,
    NeededFile,
    Plugins,
    Provides,
    Registers,
    Singleton,
    Symbols,
    read_loads,
)
from nativepkg.recipe.package import FORMAT, About, read_identity
from nativepkg.recipe.schema import Given, Key, Paths, check_keys, fill, keys_of, read, read_pairs
from nativepkg.recipe.source import Source, parse_sources
from nativepkg.recipe.table import Table, read_table
from nativepkg.recipe.variant import CudaRange, canonical
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.platforms import OsName
from nativepkg.util.text import matches

T = TypeVar("T")
InLibrary = Annotated[T, Key(section="library")]


def _package_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", text):
        raise NativepkgError(
            f"`{text}` is not a conda package's name", "give the name alone, in lower case"
        )
    return text


CondaName = Annotated[str, _package_name]


class CondaFacts(NamedTuple):
    """`[conda]`: how the library appears in conda packages."""

    package: CondaName | None = None
    companions: tuple[CondaName, ...] = ()
    channel: str = Source.channel
    pin: Literal["x", "x.x", "x.x.x"] = "x.x"
    """How much of the version a later release must share to replace an earlier one."""
    own_headers: tuple[str, ...] = ("*",)
    """The top of upstream's `include` that is the library's own, and no copy of another's."""
    not_alone: str | None = None
    """Why its files may only be passed on as part of a program."""
    folder: Given[Path | None] = None
    """The folder of the recipe that names `package`."""

    @property
    def supplier(self) -> Source | None:
        """The conda package that holds the same build, and so can be depended on instead."""
        if not (self.package and self.folder):
            return None
        return Source(
            "conda",
            self.package,
            libraries=("Library/bin",),
            channel=self.channel,
            companions=self.companions,
            folder=self.folder,
        )


def _read_conda(root: Table, key: str) -> CondaFacts:
    table = root.table(key)
    return read(CondaFacts, table, folder=root.file.parent if "package" in table else None)


def _read_since(table: Table, key: str) -> tuple[tuple[str, str], ...]:
    return tuple((name.lower(), release) for name, release in read_pairs(table, key))


class Carried(NamedTuple):
    """`[[carries]]`: another maker's library that the package's archives hold."""

    name: str
    files: tuple[str, ...]
    license: str
    license_text: Paths = ()
    """Files beside the recipe. They are absolute once the recipe is read."""


def _read_carries(root: Table, key: str) -> tuple[Carried, ...]:
    found = []
    for table in root.tables(key):
        carried = read(Carried, table)
        About(license_text=carried.license_text).validate(table)
        texts = tuple(str(root.file.parent / name) for name in carried.license_text)
        found.append(carried._replace(license_text=texts))
    return tuple(found)


class PythonFacts(NamedTuple):
    """`[python]`: the library as its own Python package brings it."""

    module: str | None = None
    """Importing this loads every DLL of the package."""
    brings: tuple[str, ...] = ()
    """Other libraries' files that are loaded then."""
    with_cuda: tuple[str, ...] = ()
    """Files that only the package's CUDA builds have."""
    cpp_abi: Literal["minor", "release"] | None = None
    """How often its C++ symbols change."""
    since: Annotated[tuple[tuple[str, str], ...], Key(read=_read_since)] = ()
    """For Python itself: files of `library.brings` with the first release that has each."""
    optional: tuple[str, ...] = ()
    """Extensions of packages that build on this one, which those packages work without."""
    backends: tuple[str, ...] = ()
    """Files of which such a package needs one set: those whose names end in the same number."""
    for_tag: tuple[str, ...] = ()
    """For Python itself: those of its files that a wheel with an ABI tag can count on."""

    def has_for_tag(self, name: str, abi: str | None) -> bool:
        """Tells whether the Python that an ABI tag names has this file of its own."""
        if abi is None or not self.for_tag:
            return True
        release = abi.removeprefix("cp").removesuffix("m")
        return matches(name, [file.replace("{release}", release) for file in self.for_tag])


@frozen(eq=False, kw_only=True)
class Library:
    """A library's recipe: where to get it, which files it has and how they load."""

    name: Given[str]
    folder: Given[Path]
    about: About = field(default_factory=About)
    choose: InLibrary[Literal["ask", "newest", "cuda", "toolset"]] = "ask"
    """How a release is picked when nobody names one."""
    main: InLibrary[tuple[str, ...]] = ()
    """Patterns for the roots of a bundle of the library itself; none for all that it provides."""
    supplied_by: InLibrary[Literal["driver", "python"] | None] = None
    """What brings its files to the customer's machine, if they are never shipped."""
    brings: InLibrary[tuple[str, ...]] = ()
    """Files of other libraries that the supplier loads too."""
    package_files: InLibrary[bool] = False
    """The recipe omits some of what it loads and reads, so `bundle` also looks in its package."""
    sdk_variables: InLibrary[tuple[str, ...]] = ()
    """Names, in the environment or a CMake cache, of paths into an installed copy."""
    sdk_folders: InLibrary[Paths] = ()
    """Patterns for the folders of an installed copy that hold its DLLs."""
    cuda_in_version: InLibrary[CudaRange] = ""
    """The CUDA releases in which a file's version starts with the release, as 12.6.77 does."""
    sources: Annotated[tuple[Source, ...], Key("source")] = ()
    provides: tuple[Provides, ...] = ()
    carries: Annotated[tuple[Carried, ...], Key(read=_read_carries)] = ()
    plugins: Plugins = field(default_factory=Plugins)
    loads: Annotated[tuple[Loads, ...], Key(read=read_loads)] = ()
    needs: tuple[NeededFile, ...] = ()
    registers: tuple[Registers, ...] = ()
    containers: tuple[Container, ...] = ()
    hosts: tuple[Host, ...] = ()
    crashes: Annotated[tuple[Crash, ...], Key("crash")] = ()
    singletons: Annotated[tuple[Singleton, ...], Key("singleton")] = ()
    symbols: tuple[Symbols, ...] = ()
    conda: Annotated[CondaFacts, Key(read=_read_conda)] = field(default_factory=CondaFacts)
    python: PythonFacts = field(default_factory=PythonFacts)
    sdk: Table
    """How to build against it. Only read by the commands that need it."""
    build_file: Given[Path]
    """Where its `[build]` is, if it has one. Only read when a build is asked for."""
    unchanged: Given[tuple[str, ...]] = ()
    """Patterns for files whose licence forbids editing them, beyond those of CUDA's recipes."""

    def merged_with(self, other: "Library") -> "Library":
        """Merges this recipe into the built-in one, unless it lists its own files."""
        if self.provides:
            return self
        texts = tuple(str(other.folder / name) for name in other.about.license_text)
        return replace(
            other,
            folder=self.folder,
            about=self.about if any(self.about) else other.about._replace(license_text=texts),
            sources=self.sources or other.sources,
            carries=_joined(self.carries, other.carries),
            loads=_joined(self.loads, other.loads),
            needs=_joined(self.needs, other.needs),
            containers=_joined(self.containers, other.containers),
            hosts=_joined(self.hosts, other.hosts),
            registers=_joined(self.registers, other.registers),
            crashes=_joined(self.crashes, other.crashes),
            singletons=_joined(self.singletons, other.singletons),
            symbols=_joined(self.symbols, other.symbols),
            build_file=self.build_file if self.build_file.is_file() else other.build_file,
            sdk=self.sdk if self.sdk.data else other.sdk,
            conda=other.conda if self.conda == CondaFacts() else self.conda,
        )


def _joined(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(first + second))


OWN_SECTIONS = tuple(key for key in keys_of(Library) if key != "about")
"""The sections that no application's recipe has."""


def parse_library(root: Table) -> Library:
    """Reads a library's recipe."""
    check_keys(Library, root, "format", "package", "build")
    name, version = read_identity(root)
    return fill(
        Library,
        root,
        name=canonical(name),
        folder=root.file.parent,
        sources=parse_sources(root, version),
        sdk=root.table("sdk"),
        build_file=root.file if "build" in root else root.file.with_name("build.toml"),
    )


class _Overlay(NamedTuple):
    """The keys of a file such as `linux.toml`. They mean what they do in `Library`."""

    main: InLibrary[tuple[str, ...]] = ()
    unchanged: InLibrary[tuple[str, ...]] = ()
    brings: InLibrary[tuple[str, ...]] = ()
    provides: tuple[Provides, ...] = ()
    loads: Annotated[tuple[Loads, ...], Key(read=read_loads)] = ()
    needs: tuple[NeededFile, ...] = ()
    hosts: tuple[Host, ...] = ()
    registers: tuple[Registers, ...] = ()
    symbols: tuple[Symbols, ...] = ()


def library_on(os: OsName, library: Library, fallback: Path) -> Library:
    """Replaces a library's Windows file names with those of `OS.toml` beside its recipe."""
    files = (folder / f"{os}.toml" for folder in (library.folder, fallback))
    file = next(filter(Path.is_file, files), None)
    overlay = read(_Overlay, read_table(file, FORMAT), "format") if file else _Overlay()
    overlay = overlay._replace(symbols=overlay.symbols + library.symbols)
    return replace(library, crashes=(), **overlay._asdict())
