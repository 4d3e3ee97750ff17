"""What the Windows and glibc loader models share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

from nativepkg.loader.graph import HostedApp, Module, Need, Process, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.target import Target
from nativepkg.util.text import base_name, matches

OnMissing = Callable[[Module, Need, str, str], None]
"""Asked to add a library to the tree, given the importer, its need, the folder and the machine."""

IF_ADDED = "it is only found if the application's own code loads it or adds its folder"


class Root(NamedTuple):
    """A file that a process starts from."""

    path: str
    role: Role
    startup_folders: tuple[str, ...]
    """On Windows, the folders searched for the root's imports, and for theirs."""
    runtime_folders: tuple[str, ...]
    """The folders searched by a plain LoadLibrary call."""
    loads: tuple[tuple[str | None, Need], ...] = ()
    """Run-time loads that a manifest records, each with its importer's path; None for the root."""
    app: HostedApp | None = None
    """The application that it is part of, if a host runs it."""
    loaded: tuple[Module, ...] = ()
    """What that host has loaded by then."""


class ProcessWalk(ABC):
    """Loads one root and all that it asks for."""

    process: Process

    def __init__(
        self, installation: Installation, target: Target, root: Root, on_missing: OnMissing | None
    ) -> None:
        self.installation, self.target, self.root = installation, target, root
        self._on_missing = on_missing
        self._recorded: dict[str, list[Need]] = {}
        """The root's declared loads, by the path of their importer."""
        for importer, need in root.loads:
            self._recorded.setdefault(importer or root.path, []).append(need)

    @abstractmethod
    def run(self) -> Process:
        """Follow every load, and return the process that results."""

    def _ask(self, importer: Module, need: Need, folder: str) -> None:
        """Have a library added to a folder of the tree, if a bundle is being made."""
        if self._on_missing:
            self._on_missing(importer, need, folder, self.process.machine)

    def _forget_absent(self) -> None:
        """Drop the loads that a recipe marks `if_present`, where the library is not."""
        self.process.edges[:] = [
            edge
            for edge in self.process.edges
            if edge.target or not (edge.need.rule and edge.need.rule.if_present)
        ]

    def _alternatives(self, importer: Module, need: Need) -> list[Need]:
        """Expand a need that is a pattern into one for each file that matches."""
        if not need.rule or need.library != need.rule.one_of:
            return [need]
        self._ask(importer, need, importer.folder)
        names = map(base_name, self.installation.tree.files_in(importer.folder))
        return [need._replace(library=n) for n in names if matches(n, [need.library])] or [need]


def is_picked(name: str, needs: Iterable[Need]) -> bool:
    """Whether a `one_of` pattern among the needs covers a library."""
    return matches(name, [need.rule.one_of for need in needs if need.rule and need.rule.one_of])
