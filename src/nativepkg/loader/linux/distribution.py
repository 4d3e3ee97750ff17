"""A clean Linux system, as described by `systems.toml` and `exports.txt`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from nativepkg.recipe.table import Table, read_built_in
from nativepkg.util.text import base_name, numbers

_FOLDER = Path(__file__).parent


@cache
def _data() -> Table:
    return read_built_in(_FOLDER / "systems.toml")


def _words(table: Table, key: str) -> frozenset[str]:
    return frozenset((table.string(key) or "").split())


class Distribution:
    """The libraries and symbol versions of a clean Linux system."""

    def __init__(self, name: str) -> None:
        data, own = _data(), _data().table("systems").table(name)
        self.name = name
        self.title = own.required("title")
        self.open_ended = own.flag("open_ended")
        """It stands for every later system too."""
        self.optional = _words(data, "manylinux") if own.flag("manylinux") else frozenset()
        """Libraries that a program may count on, though a minimal install lacks them."""
        self._glibc = _words(data, "glibc")
        self.libraries = _words(data, "everywhere") | _words(own, "libraries") | self.optional
        self._own = own
        self._ceilings: dict[tuple[str, str], str | None] = {}

    def has(self, name: str, machine: str) -> bool:
        """Whether it has a library of this name."""
        if since := _data().table("since").table(machine).string(name):
            return self.has_version(since, machine) is True
        return name in self.libraries or name == base_name(self.interpreter(machine))

    def is_fixed(self, name: str) -> bool:
        """Whether a library is part of glibc, which only works with its own loader."""
        return name in self._glibc

    def emulates(self, machine: str) -> frozenset[str]:
        """Return the other machines whose programs it runs: none."""
        return frozenset()

    def interpreter(self, machine: str) -> str:
        """Return the path of the dynamic loader."""
        return _data().table("interpreter").string(machine) or ""

    def is_default_folder(self, folder: str) -> bool:
        """Whether the loader searches a folder without a run path."""
        return folder.rstrip("/") in _words(_data(), "folders")

    def in_every_process(self, machine: str) -> tuple[str, ...]:
        """Return the libraries that every process has loaded."""
        return _data().required("in_every_process"), base_name(self.interpreter(machine))

    def brings(self, name: str, machine: str) -> tuple[str, ...]:
        """Return the libraries that one of its libraries needs."""
        return (*_data().table("brings").strings(name), *self.in_every_process(machine))

    def ceiling(self, family: str, machine: str) -> str | None:
        """Its newest version of a family such as `GLIBC`."""
        if (family, machine) not in self._ceilings:
            tables = (self._own.table(machine), self._own.table("versions"))
            self._ceilings[family, machine] = tables[0].string(family) or tables[1].string(family)
        return self._ceilings[family, machine]

    def has_version(self, version: str, machine: str) -> bool | None:
        """Whether it has a symbol version; None where there is no data."""
        family, release = split_version(version)
        ceiling = self.ceiling(family, machine)
        if ceiling is None:
            return None
        return bool(release) and release <= numbers(ceiling)

    def lists_exports(self, name: str) -> bool:
        """Whether there is a list of a library's exports."""
        return self.is_fixed(name) or _exports(name) is not None

    def exporter_of(self, symbol: str, machine: str) -> str | None:
        """The core library to link with for a symbol."""
        for name in sorted(_words(_data(), "everywhere")):
            since = self.version_of(name, symbol)
            if since is not None and self.has_version(since, machine) is not False:
                return name
        return None

    def version_of(self, name: str, symbol: str) -> str | None:
        """The version that brought a symbol to a library: empty for none, None if it never came."""
        listed = _data().required("listed_loader") if name in _loaders() else name
        return (_exports(listed) or {}).get(symbol)


@cache
def distribution(name: str) -> Distribution:
    """Return the system that `--os` names."""
    return Distribution(name)


def distributions() -> list[Distribution]:
    """List every described system."""
    return [distribution(name) for name in _data().table("systems").data]


@cache
def split_version(version: str) -> tuple[str, tuple[int, ...]]:
    """`GLIBC_2.34` as its family and numbers. A named one counts as the release that added it."""
    version = _data().table("named_versions").string(version) or version
    family, _, release = version.partition("_")
    return family, numbers(release)


def runtime_of(version: str) -> str | None:
    """The C or C++ runtime library that a version belongs to."""
    return _data().table("runtimes").string(split_version(version)[0])


class Streams(NamedTuple):
    """The standard streams of C++, which something must set up before they are used."""

    library: str
    symbols: frozenset[str]
    starters: frozenset[str]
    """The functions that set them up."""
    by_itself: str
    """The version from which the library does so when it is loaded."""


@cache
def streams() -> Streams:
    """Describe the standard streams of C++."""
    table = _data().table("streams")
    symbols, starters = _words(table, "symbols"), _words(table, "starters")
    return Streams(table.required("library"), symbols, starters, table.required("by_itself"))


@cache
def _loaders() -> frozenset[str]:
    return frozenset(map(base_name, _data().table("interpreter").data.values()))


@cache
def _export_lists() -> list[str]:
    return ("\n" + (_FOLDER / "exports.txt").read_text("ascii")).split("\n[")[1:]


@cache
def _exports(name: str) -> dict[str, str] | None:
    found: dict[str, str] | None = None
    for block in _export_lists():
        if block.startswith((f"{name} ", f"{name}]")):
            header, _, symbols = block.partition("]")
            found = (found or {}) | dict.fromkeys(symbols.split(), header.partition(" ")[2])
    return found
