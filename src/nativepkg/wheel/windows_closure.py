"""What a wheel for Windows lacks, and what each package must do as it is imported."""

import glob

from nativepkg.bundle.windows.vendor import WindowsVendor
from nativepkg.loader.graph import Edge, Graph, Module, Need, Process, Provider, Resolution, Role
from nativepkg.loader.windows.walk import SEARCH_FLAGS
from nativepkg.pyimport.roots import repaired_graph, site_graph
from nativepkg.pyimport.site import Site
from nativepkg.pyimport.walk import RepairCallbacks
from nativepkg.util.text import join, matches
from nativepkg.wheel.closure import Collector
from nativepkg.wheel.hooks import Hook, hook_file


class WindowsCollector(Collector):
    """Answers the requests of the Windows loader inside Python."""

    vendor_type = WindowsVendor

    def _load_graph(self) -> Graph:
        site = self._site
        effort = site_graph(self._context).effort
        callbacks = RepairCallbacks(self._assist, self._beside, self._vendor.supply)
        while True:
            self._context = self._environment.context(site)  # The site has grown.
            graph = repaired_graph(self._context, effort, callbacks)
            if self._open_requirements(graph):
                effort = site_graph(self._environment.context(site), effort).effort
            elif not self._vendor.fetch_missing(self._to_vendor(graph)):
                return graph

    def _beside(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        """Vendor a file that must lie beside its importer, whatever Python does."""
        if need.assembly or (need.rule and need.library == need.rule.one_of):
            self._vendor.supply(importer, need, folder, machine)

    def _assist(self, process: Process, edge: Edge, now: Resolution) -> Resolution | None:
        """Decide how the repaired wheel will find a library, and vendor it if need be."""
        site, need, name = self._site, edge.need, edge.need.library.lower()
        if now.target and now.target.path not in self._contents.items:
            return None  # The package may find its own files, but not those that are new to it.
        file, is_chosen = hook_file(site, process.root.path), self._is_chosen(name)
        if now.provider == Provider.HOST and not is_chosen:
            return None
        if file and now.provider is None and not is_chosen and (found := self._import(file, name)):
            return found
        folder = need.folders[0] if need.folders else self._libs if file else process.root.folder
        path = site.tree.find(join(folder, need.library))
        if path is None and file and not need.folders and now.provider != Provider.SYSTEM:
            present = self._context.by_name.get(name, ())
            path = next((copy for copy in present if self._may_use(copy, process)), None)
        if path is None and self._may_vendor(edge) and not (edge.importer.host and need.folders):
            self._vendor.supply(edge.importer, need, folder, process.machine)
            path = site.tree.find(join(folder, need.library))
        if path:
            self._assisted.add(edge)
            return Resolution(self._context.installation.module(path))
        if now.provider == Provider.HOST and self._may_vendor(edge):
            return Resolution()  # It was requested, and is only fetched once it shows as missing.
        return None

    def _may_use(self, path: str, process: Process) -> bool:
        """Whether to rely on an installed file. Another package's own C runtime may go away."""
        module = self._context.installation.module(path)
        is_private = bool(module.host) and self._context.is_runtime(module.name)
        fits = module.binary is None or module.binary.machine == process.machine
        return fits and not is_private

    def _hooks(self, graph: Graph) -> dict[str, Hook]:
        hooks = {file: Hook(imports) for file, imports in self._imports.items()}
        for process in graph.processes:
            file = hook_file(self._site, process.root.path)
            if file and process.role != Role.PROGRAM:
                self._fill(hooks.setdefault(file, Hook()), process)
        return {file: hook for file, hook in hooks.items() if hook}

    def _fill(self, hook: Hook, process: Process) -> None:
        edges = [edge for edge in process.edges if edge in self._assisted]
        for edge in reversed(edges):  # so that a library mostly comes after those it imports
            target, rule = edge.target, edge.need.rule
            if target is None or edge.need.folders is not None:
                continue
            hook.folders[target.folder] = None
            flags = edge.importer.binary.pe.load_flags if edge.importer.binary else 0
            if rule and rule.one_of:  # Only one of them may be loaded.
                hook.on_path[target.folder] = None
            elif not edge.at_start or flags & SEARCH_FLAGS:
                hook.loads[target.folder, _pattern(self._site, edge, target)] = None
        for edge in process.edges if hook.loads else ():
            if edge.target and not edge.target.host and edge.importer is not process.root:
                hook.folders[edge.target.folder] = None


def _pattern(site: Site, edge: Edge, target: Module) -> str:
    """The pattern by which to load a file. Another release of its package may name it otherwise."""
    rules = site.catalog.loads(edge.importer.name) if target.host else []
    patterns = (pattern for rule in rules for pattern in rule.named)
    return next((p for p in patterns if matches(target.name, [p])), glob.escape(target.name))
