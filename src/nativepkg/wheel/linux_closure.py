"""What a wheel for Linux lacks: the files to vendor, and the packages to import first."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from nativepkg.bundle.libraries.locations import SearchLocation, folder_location
from nativepkg.bundle.linux.vendor import LinuxVendor
from nativepkg.loader.graph import Edge, Graph, Process, Provider
from nativepkg.pyimport.roots import site_graph
from nativepkg.util.text import base_name
from nativepkg.util.tools import run_tool
from nativepkg.wheel.closure import Collector
from nativepkg.wheel.hooks import Hook, hook_file


class _MachineVendor(LinuxVendor):
    """Also looks where this machine's loader would, after `--with` and `--search`."""

    machine: Sequence[SearchLocation] = ()

    def _run_path_locations(self) -> Iterable[SearchLocation]:
        return [*super()._run_path_locations(), *self.machine]


class LinuxCollector(Collector):
    """Vendors libraries under their own names. Giving their importers a run path comes later."""

    vendor_type = _MachineVendor

    def _load_graph(self) -> Graph:
        assert isinstance(self._vendor, _MachineVendor)
        while True:
            self._context = self._environment.context(self._site)  # The site has grown.
            graph, before = site_graph(self._context).graph, len(self._contents.items)
            self._vendor.machine = self._vendor.machine or _machine_locations(graph)
            if self._open_requirements(graph):
                continue
            for process, edge in graph.edges():
                if self._is_lacking(process, edge):
                    folders = edge.need.folders or (self._libs,)
                    need = edge.need._replace(library=base_name(edge.need.library), folders=folders)
                    self._vendor.supply(edge.importer, need, folders[0], process.machine)
            has_grown = len(self._contents.items) > before
            if not has_grown and not self._vendor.fetch_missing(self._to_vendor(graph)):
                return graph

    def _is_lacking(self, process: Process, edge: Edge) -> bool:
        """Whether to vendor a library. One that a required package loads is imported instead."""
        name, file = edge.need.library.lower(), hook_file(self._site, process.root.path)
        is_chosen = self._is_chosen(name)
        if edge.importer.host or not (edge.is_missing or edge.provider == Provider.HOST):
            return False
        if not is_chosen and (not edge.is_missing or (file and self._import(file, name))):
            return False
        return edge.target is None and self._may_vendor(edge)

    def _hooks(self, graph: Graph) -> dict[str, Hook]:
        return {file: Hook(imports) for file, imports in self._imports.items() if imports}


def _machine_locations(graph: Graph) -> list[SearchLocation]:
    """The folders of the wheel's absolute run paths, of LD_LIBRARY_PATH and of ldconfig."""
    folders = [path for m in graph.modules if m.binary for path in m.binary.elf.run_path]
    folders += os.environ.get("LD_LIBRARY_PATH", "").split(":")
    if ldconfig := shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}"):
        folders += re.findall(r"=> (/.*)/", run_tool([ldconfig, "-p"]).stdout)
    paths = (Path(f).resolve() for f in dict.fromkeys(folders) if f and os.path.isdir(f))
    return [folder_location(path, "a folder of this machine") for path in dict.fromkeys(paths)]
