"""What a walk starts from, on any operating system."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nativepkg.archive.tree import Tree
from nativepkg.loader.graph import Module, Need
from nativepkg.loader.modules import Hosted, Modules
from nativepkg.loader.operating import OperatingSystem, Target
from nativepkg.text import base_name, matches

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

    def hosted_module(self, name: str) -> Module:
        label, entry = self.hosted[name]
        return self.modules.at(name, entry, label)

    def ask(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        """Have a library added to a folder of the tree, if a bundle is being made."""
        if self.supply:
            self.supply(importer, need, folder, machine)

    def alternatives(self, importer: Module, need: Need, machine: str) -> list[Need]:
        """A need that is a pattern stands for every file that matches it."""
        if not need.rule or need.library != need.rule.one_of:
            return [need]
        self.ask(importer, need, importer.folder, machine)
        names = map(base_name, self.tree.files_in(importer.folder))
        return [need._replace(library=n) for n in names if matches(n, [need.library])] or [need]


class Root(NamedTuple):
    path: str
    role: str
    first: tuple[str, ...]
    """On Windows, the folders searched for the root's imports, and for theirs."""
    later: tuple[str, ...]
    """The folders searched by a plain LoadLibrary call."""
    loads: tuple[tuple[str | None, Need], ...] = ()
    """Run-time loads that a manifest records, each with its importer's path; None for the root."""
