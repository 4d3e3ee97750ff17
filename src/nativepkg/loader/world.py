"""What a walk starts from, on any operating system."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nativepkg.archive.tree import Tree
from nativepkg.loader.graph import Module, Need
from nativepkg.loader.modules import Hosted, Modules
from nativepkg.loader.operating import OperatingSystem, Target

Supply = Callable[[Module, Need, str, str], None]
"""Asked to add a library to the tree: the importer, its need, the folder and the machine."""


@dataclass
class World:
    """What is the same for every process."""

    tree: Tree
    modules: Modules
    system: Target
    machine: str
    hosted: Hosted = field(default_factory=dict)
    vcredist: bool = False
    supply: Supply | None = None
    path: tuple[str, ...] = ()
    """The folders on PATH, where the tree is a whole conda environment."""
    python_path: tuple[str, ...] = ()
    """Those of them that its Python searches for the libraries of an extension."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """The files of the tree that other Python packages install, each with its package."""
    is_required: Callable[[Module, str], bool] = lambda importer, name: False
    """Whether an importer can count on a library of a required package that is not at hand."""
    irregular: dict[tuple[Module, str, str, Module], list[str]] = field(default_factory=dict)
    """For imports that were bound before, the symbols that are absent or forwarded."""

    @property
    def os(self) -> OperatingSystem:
        return self.modules.os

    def module(self, path: str) -> Module:
        return self.modules.at(path, self.tree.entries[path], self.owners.get(path))


class Root(NamedTuple):
    path: str
    role: str
    first: tuple[str, ...]
    """On Windows, the folders searched for the root's imports, and for theirs."""
    later: tuple[str, ...]
    """The folders searched by a plain LoadLibrary call."""
    loads: tuple[tuple[str | None, Need], ...] = ()
    """Run-time loads that a manifest records, each with its importer's path; None for the root."""
