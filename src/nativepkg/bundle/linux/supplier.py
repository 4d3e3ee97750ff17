"""Answering glibc's requests: which file, and under which names it goes into `lib`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, Link, same_content
from nativepkg.bundle.linux.relocation import Relocator
from nativepkg.bundle.places import Found, Place, folder_place
from nativepkg.bundle.sdk import Sdks
from nativepkg.bundle.shipment import Item, Shipment
from nativepkg.bundle.supplier import Supplier
from nativepkg.loader.graph import Edge, Graph, Module, Need
from nativepkg.loader.linux.distribution import Distribution
from nativepkg.loader.modules import Modules
from nativepkg.store.downloads import Downloads
from nativepkg.text import base_name, folder_of, join

LIB = "lib"


class LinuxSupplier(Supplier):
    def __init__(
        self,
        shipment: Shipment,
        modules: Modules,
        system: Distribution,
        sdks: Sdks,
        excluded: Sequence[str],
        downloads: Downloads,
    ) -> None:
        super().__init__(shipment, modules, sdks, excluded)
        self._system, self._say = system, downloads.progress.say
        self._relocator = Relocator(shipment, modules, LIB, downloads.cache, downloads.progress)
        self._run_paths: dict[Path, Place] = {}
        self._unannounced: dict[Place, str] = {}
        self._followed: set[str] = set()
        self._taken: dict[str, Entry] = {}
        """The libraries as they were found, by their path in the bundle."""

    def places(self) -> Iterator[Place]:
        yield from self.named
        yield from self.local
        yield from self._run_paths.values()
        yield from self._sdks.places
        yield from self.chosen

    def lacks(self, edge: Edge) -> bool:
        """One that is merely out of reach gets a run path."""
        return edge.is_missing and edge.target is None

    def __call__(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        self._follow_run_path(importer)
        folder = need.folders[0] if need.folders else LIB
        if not self.wants(need) or self._shipment.tree.find(join(folder, need.library)):
            return
        if need.rule and need.library == need.rule.one_of:
            home = self._place_of(importer)
            for name in home.names(need.library) if home else ():
                self(importer, need._replace(library=name), folder, machine)
        elif not self._system.is_fixed(need.library) and not self._system.has(
            need.library, machine
        ):
            found = self._best(self._exact(importer, need, machine), machine)
            if found:
                self._take(found, folder)

    def settle(self, graph: Graph) -> bool:
        return self._replace_outdated(graph) or self._relocator.step(graph)

    def _exact(self, importer: Module, need: Need, machine: str) -> Iterator[Found]:
        candidates = self._candidates(importer, need, machine)
        return (found for found in candidates if base_name(found.path) == need.library)

    def _replace_outdated(self, graph: Graph) -> bool:
        """Ship a library that the target has, such as libstdc++, if the target's will not do."""
        wanting: dict[tuple[str, str], list[Edge]] = {}
        for process, edge in graph.edges():
            if edge.provider == "system" and (edge.lacked or edge.absent):
                wanting.setdefault((edge.need.library, process.machine), []).append(edge)
        before = len(self._shipment.items)
        for (name, machine), edges in wanting.items():
            is_there = self._shipment.tree.find(join(LIB, name))
            if is_there or self._system.is_fixed(name) or not self.wants(edges[0].need):
                continue
            versions = {version for edge in edges for version in edge.versions}
            for found in (f for e in edges for f in self._exact(e.importer, e.need, machine)):
                binary = self.binary(found)
                if (
                    binary
                    and binary.machine == machine
                    and versions <= (binary.elf.versions or set())
                ):
                    self._say(f"shipping {name}: that of {self._system.title} is too old")
                    self._take(found, LIB)
                    break
        return len(self._shipment.items) > before

    def _take(self, found: Found, folder: str) -> None:
        """A file is shipped once, under its soname. Its other names are links."""
        if words := self._unannounced.pop(found.place, None):
            self._say(words)
        name, binary = base_name(found.path), self.binary(found)
        neighbours = {p: entry for p, entry in self._taken.items() if folder_of(p) == folder}
        real = next(
            (p for p, entry in neighbours.items() if same_content(entry, found.entry)), None
        )
        if real is None:
            soname = binary.own_name if binary else None
            is_free = (
                soname
                and self._modules.os.has_binary_name(soname)
                and "/" not in soname
                and not self._system.has(soname, binary.machine if binary else "")
                and join(folder, soname) not in self._shipment.items
            )
            real = join(folder, soname if soname and is_free else name)
            self._shipment.take(real, found)
            self._taken[real] = found.entry
        if base_name(real) != name:
            link, reason = Link(base_name(real)), f"another name of {base_name(real)}"
            self._shipment.add(
                Item(join(folder, name), link, found.origin, found.source, "link", reason=reason)
            )

    def _follow_run_path(self, module: Module) -> None:
        """Bring in reach the folders that a file from this machine searches here."""
        item = self._shipment.items.get(module.path)
        if module.path in self._followed or not item or not module.binary:
            return
        self._followed.add(module.path)
        if not isinstance(item.entry, DiskEntry) or (item.place and item.place.package):
            return
        file = item.entry.path
        origin = str((file.resolve() if module.binary.is_program else file.absolute()).parent)
        for entry in module.binary.elf.run_path:
            folder = Path(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
            if not folder.is_absolute() or not os.path.isdir(folder):
                continue
            folder = folder.resolve()
            if folder not in self._run_paths and not self._is_the_hosts(folder):
                place = self._run_paths[folder] = folder_place(folder, "a run path")
                self._unannounced[place] = (
                    f"taking libraries from {folder}, going by the run path of {module.name}"
                )

    def _is_the_hosts(self, folder: Path) -> bool:
        path = folder.as_posix()
        return path in ("/", "/lib", "/usr/lib") or self._system.is_default_folder(path)
