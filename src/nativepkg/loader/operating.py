"""What differs between operating systems, up to the load graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, Protocol

from nativepkg.archive.entry import Entry
from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Process

if TYPE_CHECKING:
    from nativepkg.loader.world import Root, World


class Target(Protocol):
    """A clean system, as `--os` names it."""

    name: str
    title: str

    def has(self, name: str, machine: str) -> bool: ...

    def is_fixed(self, name: str) -> bool:
        """Whether no copy in a bundle can stand in for the system's."""

    def emulates(self, machine: str) -> frozenset[str]:
        """The other machines whose programs run on this one."""


class OperatingSystem(ABC):
    name: str
    """As in `Platform.os`. It is also the name of its module here and in `rules`."""
    title: str
    owner: str
    """Whose the target's own libraries are, in a sentence."""
    variable: str
    """The environment variable that adds to the search for libraries."""
    is_exact: bool
    """Letter case counts in its paths, and links are files of their own: see `ExactTree`."""

    @abstractmethod
    def read(self, stream: BinaryIO, *, mentions: bool = False) -> Binary:
        """The facts of a binary, or `DamagedError`."""

    @abstractmethod
    def key(self, library: str) -> str:
        """What is equal for two names of one library."""

    @abstractmethod
    def has_binary_name(self, path: str) -> bool:
        """Whether a file of this name is at fault if it is no binary."""

    @abstractmethod
    def is_binary(self, path: str, entry: Entry) -> bool:
        """Whether a file is meant to be a program or library."""

    @abstractmethod
    def role_by_name(self, path: str) -> str | None:
        """The likely role of a binary that has not been read."""

    @abstractmethod
    def role_of(self, world: "World", path: str) -> str:
        """`program`, `extension` or `library`."""

    @abstractmethod
    def system(self, name: str) -> Target: ...

    @abstractmethod
    def walk(self, world: "World", root: "Root", earlier: Sequence[Process] = ()) -> Process:
        """Load a root. A stray one may come to be loaded into one of the `earlier` processes."""


@cache
def operating_system(name: str) -> OperatingSystem:
    found: OperatingSystem = import_module(f"nativepkg.loader.{name}").OS
    return found
