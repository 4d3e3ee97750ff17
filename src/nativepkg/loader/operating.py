"""What differs between operating systems, up to the load graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import BinaryIO, Protocol

from nativepkg.archive.entry import Entry
from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Module, Role
from nativepkg.util.platforms import OsName


class CleanSystem(Protocol):
    """A clean system, as `--os` names it."""

    name: str
    title: str

    def has(self, name: str, machine: str) -> bool:
        """Whether it has a library of this name."""

    def is_fixed(self, name: str) -> bool:
        """Whether no copy in a bundle can stand in for the system's."""

    def emulates(self, machine: str) -> frozenset[str]:
        """The other machines whose programs run on this one."""


class OperatingSystem(ABC):
    """How one operating system names, reads and classifies binaries."""

    name: OsName
    title: str
    owner: str
    """How messages name the owner of the target's libraries."""
    variable: str
    """The environment variable that adds to the search for libraries."""
    path_separator: str
    """What stands between the folders of a search path, such as PATH."""
    is_case_sensitive: bool
    """Letter case counts in its paths, and links are files of their own: see `ExactTree`."""

    @abstractmethod
    def read(self, stream: BinaryIO, *, mentions: bool = False) -> Binary:
        """Read a binary, or raise `DamagedError`."""

    @abstractmethod
    def key(self, library: str) -> str:
        """Normalise a library's name, so that two names of one library are equal."""

    @abstractmethod
    def has_binary_name(self, path: str) -> bool:
        """Whether a file of this name is at fault if it is no binary."""

    @abstractmethod
    def is_binary(self, path: str, entry: Entry) -> bool:
        """Whether a file is meant to be a program or library."""

    @abstractmethod
    def role_by_name(self, path: str) -> Role | None:
        """Guess a binary's role from its name."""

    @abstractmethod
    def role_of(self, path: str, read: Callable[[str], Module]) -> Role:
        """Return a binary's role, calling `read` only if its name does not tell."""

    @abstractmethod
    def system(self, name: str) -> CleanSystem:
        """Return the clean system that `--os` names."""


def file_name(library: str) -> str:
    """Return the file name that Windows looks for, adding `.dll` if there is no extension."""
    if library.endswith("."):
        return library.rstrip(".")
    return library if "." in library else f"{library}.dll"
