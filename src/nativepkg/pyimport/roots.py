"""The load graph of a site, with each extension as the first thing that a user imports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from nativepkg.loader.graph import Edge, Graph, LoadKind, Need, Process, Role
from nativepkg.loader.process import Root
from nativepkg.loader.walk import importers_first, is_system_copy, walk
from nativepkg.loader.windows.walk import WindowsWalk
from nativepkg.pyimport.imports import EFFORTS, ImportRun
from nativepkg.pyimport.interpreter import extension_name
from nativepkg.pyimport.mentions import imports_of, is_only_tried
from nativepkg.pyimport.state import LoaderState, Timeline, timeline
from nativepkg.pyimport.values import Step
from nativepkg.pyimport.walk import PythonWalk, RepairCallbacks, SiteContext, state_for_stray
from nativepkg.util.text import folder_of, join, matches


class SiteGraph(NamedTuple):
    """A site's load graph, and what was learnt from its Python source."""

    graph: Graph
    absent: list[Step]
    """Import-time calls that fail on a file or folder which is not there."""
    loads: list[Step]
    """The loads that were seen, of libraries and of modules."""
    effort: int
    """How many files of each package had to be read."""
    state_after: Callable[[str], LoaderState]
    """What the loader knows once the package of a file has been imported."""


def site_graph(context: SiteContext, least_effort: int = EFFORTS[0]) -> SiteGraph:
    """Work out a site's load graph, reading more source only if that may explain a fault."""
    roots = _Roots(context, least_effort)
    graph = roots.graph()
    while roots.read_further(graph):
        graph = roots.graph()
    return SiteGraph(graph, roots.absent(), roots.loads(), roots.most_effort(), roots.state_after)


def repaired_graph(context: SiteContext, effort: int, repair: RepairCallbacks) -> Graph:
    """Work out the load graph that a site will have after a repair."""
    return _Roots(context, effort, repair).graph()


def _with_optional(process: Process, edges: Iterable[Edge]) -> Process:
    """A copy of a process that can do without what is missing among these edges."""
    new = {edge: replace(edge, optional=True) for edge in edges if edge.is_missing}
    return replace(
        process,
        edges=[new.get(edge, edge) for edge in process.edges],
        via={module: edge and new.get(edge, edge) for module, edge in process.via.items()},
        foreign=[new.get(edge, edge) for edge in process.foreign],
    )


def _as_preloaded(process: Process) -> Process:
    """A library that is only loaded for the extensions' sake loads nothing unless they call it."""
    own = (edge for edge in process.edges if edge.importer is process.root)
    return _with_optional(process, (edge for edge in own if edge.need.kind == LoadKind.RUNTIME))


class _Roots:
    """Chooses the roots of a site, and walks each with what its package's import has done."""

    def __init__(
        self, context: SiteContext, effort: int, repair: RepairCallbacks | None = None
    ) -> None:
        self._context, self._site, self._installation = context, context.site, context.installation
        self._effort, self._repair = effort, repair
        trusted = {package.module for package in context.packages}
        self._runs = {self._site.home: ImportRun(self._site, trusted, effort)}
        self._efforts: dict[str, int] = {}
        self._timelines: dict[str, Timeline] = {}
        self._unreached: dict[str, str | None] = {}

    def _run(self, folder: str) -> ImportRun:
        if not self._site.is_inside(folder):
            folder = self._site.home
        if folder not in self._runs:
            self._runs[folder] = self._run(folder_of(folder)).importing(
                folder, self._effort_at(folder)
            )
        return self._runs[folder]

    def _package(self, path: str) -> str:
        """The folder whose import comes before the file's. A package may stand in for it."""
        stand_in = join(folder_of(path), extension_name(path))
        is_module = path.lower().endswith(self._site.python.extension)
        if is_module and self._site.tree.find(f"{stand_in}/__init__.py"):
            return stand_in
        return folder_of(path) if self._site.is_inside(path) else self._site.home

    def _timeline(self, path: str) -> Timeline:
        folder = self._package(path)
        if folder not in self._timelines:
            self._timelines[folder] = timeline(
                self._run(folder).steps, self._site, self._installation, self._context.target
            )
        return self._timelines[folder]

    def state_after(self, path: str) -> LoaderState:
        return self._timeline(path).end

    def _unit(self, path: str) -> str:
        """What is read with one effort: a wheel, or else each package."""
        return "" if self._site.is_wheel else self._site.top_of(path)

    def _effort_at(self, path: str) -> int:
        return self._efforts.get(self._unit(path), self._effort)

    def most_effort(self) -> int:
        return max(self._efforts.values(), default=self._effort)

    def _is_fully_read(self, path: str) -> bool:
        """Whether more effort would show no more of a file's package."""
        runs = (run for folder, run in self._runs.items() if self._unit(folder) == self._unit(path))
        return self._effort_at(path) == EFFORTS[-1] or all(run.complete for run in runs)

    def read_further(self, graph: Graph) -> bool:
        """Raise the effort for each package whose faults more source may explain, if any."""
        missing = ((p, edge) for p, edge in graph.edges() if edge.is_missing and not edge.optional)
        paths = {process.root.path for process, edge in missing if self._may_change(process, edge)}
        modules = (p.root for p in graph.processes if p.root.path.lower().endswith(".pyd"))
        paths |= {module.path for module in modules if self._site.python.lacks_entry(module)}
        raised = {
            self._unit(path): EFFORTS[EFFORTS.index(self._effort_at(path)) + 1]
            for path in paths
            if not self._is_fully_read(path)
        }
        self._efforts |= raised
        for folder in {*self._runs, *self._timelines} - {self._site.home}:
            if self._unit(folder) in raised:
                self._runs.pop(folder, None)
                self._timelines.pop(folder, None)
        self._unreached.clear()
        return bool(raised)

    def _may_change(self, process: Process, edge: Edge) -> bool:
        """Whether reading more source could resolve a missing edge."""
        name = edge.need.library.lower()
        if process.role == Role.PROGRAM or not self._site.is_inside(process.root.path):
            return False
        if process.role == Role.STRAY:
            return self._site.is_wheel or name in self._context.by_name
        recipe, path = self._site.catalog.recipe_match(name), process.root.path
        is_unreached = path not in self._timeline(path).loads
        if is_unreached and not self._site.is_wheel and self._run(self._package(path)).stopped:
            return True
        if (
            name in self._context.by_name
            or self._site.others
            or (self._context.packages and self._site.is_wheel)
        ):
            return True
        if recipe:
            return self._site.project_of(recipe.library) is not None
        related = self._site.related_projects(path)
        return any(self._site.is_wheel or project in related for project in self._site.unseen())

    def loads(self) -> list[Step]:
        timelines = self._timelines.values()
        first = (step for events in timelines for step, _ in events.loads.values())
        return [*first, *(step for events in timelines for step in events.modules)]

    def absent(self) -> list[Step]:
        steps = (step for events in self._timelines.values() for step in events.absent)
        return [step for step in dict.fromkeys(steps) if step.file in self._site.members]

    def graph(self) -> Graph:
        site, os = self._site, self._context.target.os
        paths = [p for p in site.members if os.is_binary(p, site.tree.entries[p])]
        roles = {path: self._role(path) for path in paths}
        paths = [p for p in paths if self._is_for_here(p, roles[p])]
        extensions = [path for path in paths if roles[path] == Role.EXTENSION]
        outside = [p for p in paths if site.environment and not site.is_inside(p)]
        paths = [p for p in paths if not site.environment or site.is_inside(p)]
        libraries = [path for path in paths if roles[path] == Role.LIBRARY]
        processes = [self._extension(path, self._timeline(path)) for path in extensions]
        with_extensions = set(map(site.top_of, extensions))
        for process in self._loaded_on_import(libraries):
            is_preloaded = site.top_of(process.root.path) in with_extensions
            processes.append(_as_preloaded(process) if is_preloaded else process)
        programs = (path for path in paths if roles[path] == Role.PROGRAM)
        processes += [self._program(path, bool(extensions)) for path in programs]
        processes += list(self._left_over(libraries, processes))
        processes += list(self._of_the_environment(outside, processes))
        return Graph(sorted(processes, key=lambda p: p.role == Role.STRAY), os.owner)

    def _role(self, path: str) -> Role:
        role = self._context.target.os.role_of(path, self._installation.module)
        return role if role in (Role.EXTENSION, Role.PROGRAM) else Role.LIBRARY

    def _of_the_environment(self, paths: list[str], earlier: list[Process]) -> Iterator[Process]:
        """Walk the programs and libraries outside site-packages that no import has reached."""
        environment = self._site.environment
        if environment is None:
            return
        reached = {module.path for process in earlier for module in process.via}
        left = replace(self._installation, candidates=[p for p in paths if p not in reached])
        for process in walk(left, self._context.target).processes:
            path = process.root.path
            is_helper = environment.conda_packages.get(path) in environment.dependencies
            is_stray = (process.role == Role.LIBRARY and earlier) or (
                process.role == Role.PROGRAM and is_helper and path != environment.interpreter
            )
            yield replace(process, role=Role.STRAY) if is_stray else process

    def _loaded_on_import(self, libraries: list[str]) -> Iterator[Process]:
        """A library that an import cannot do without is a root, as an extension is."""
        for path in libraries:
            self._timeline(path)  # Its package may hold no extension, and so be unread.
        waiting = set(libraries)
        for events in list(self._timelines.values()):
            for path, (step, _) in events.loads.items():
                if path in waiting and step.must_succeed:
                    waiting.remove(path)
                    yield self._extension(path, events)

    def _program(self, path: str, has_extensions: bool) -> Process:
        """A program inside a package is a helper, which may never be started.

        A wheel without extensions is there for its programs, and a repair completes them all.
        """
        home, target = (folder_of(path),), self._context.target
        root = Root(path, Role.PROGRAM, home, home)
        on_missing = self._repair.for_programs if self._repair else None
        if self._site.python.is_windows:
            process = WindowsWalk(self._installation, target, root, on_missing).run()
        else:
            process = self._walk(root, LoaderState(), LoaderState())
        may_be_idle = (has_extensions and not self._repair) or not self._site.is_wheel
        if may_be_idle and not self._site.is_command(path):
            return replace(process, role=Role.STRAY)
        return process

    def _walk(self, root: Root, start: LoaderState, end: LoaderState) -> Process:
        if self._site.python.is_windows:
            return PythonWalk(self._context, root, start, end, self._repair).run()
        from nativepkg.pyimport.linux_walk import LinuxPythonWalk

        return LinuxPythonWalk(self._context, root, start).run()

    def _left_over(self, libraries: list[str], processes: list[Process]) -> Iterator[Process]:
        """Walk the libraries that no root reaches. A package without extensions loads them."""
        site, installation = self._site, self._installation
        package_of = (lambda path: "") if site.is_wheel else site.package_of
        of_package: dict[str, list[Process]] = {}
        for process in processes:
            of_package.setdefault(package_of(process.root.path), []).append(process)
        sources = (p for p in site.members if p.endswith(".py") and site.tree.entries[p].size)
        with_source = set(map(package_of, sources))
        reached = {module.path for process in processes for module in process.via}
        for path in importers_first(
            installation, [path for path in libraries if path not in reached]
        ):
            if path in reached or is_system_copy(installation, self._context.target, path):
                continue
            own = of_package.get(package_of(path), [])
            if package_of(path) in with_source and all(p.role != Role.EXTENSION for p in own):
                process = self._extension(path, self._timeline(path))
            else:
                role = Role.STRAY if processes else Role.LIBRARY
                state = state_for_stray(self._timeline(path).end, path, own)
                process = self._walk(Root(path, role, tuple(state.folders), ()), state, state)
            reached.update(module.path for module in process.via)
            yield process

    def _is_for_here(self, path: str, role: Role) -> bool:
        """Whether a binary is for the target. A package for any platform may hold others too."""
        site = self._site
        may_differ = site.is_pure or not (site.is_wheel or role == Role.EXTENSION)
        binary = self._installation.module(path).binary if may_differ else None
        return binary is None or binary.machine in (self._context.target.machine, "any")

    def _extension(self, path: str, events: Timeline) -> Process:
        site = self._site
        step, start = events.loads.get(path, (None, events.end))
        flags = step.flags if step else self._runs[site.home].usual_flags
        root = Root(path, Role.EXTENSION, start.searched(folder_of(path), flags), ())
        process = self._walk(root, start, events.end)
        if (
            step is None
            and self._is_fully_read(path)
            and any(map(self._is_out_of_reach, process.edges))
        ):
            if site.python.is_windows:
                where = start.unknown_folder or self._unreached_call(path)
                start = replace(start, unknown_folder=where)
            else:
                start = self._through_importer(path, start)
            process = self._walk(root, start, events.end)
        if not (step and step.must_succeed):
            missing = [edge for edge in process.edges if edge.is_missing]
            patterns = [p for lib in site.catalog.libraries.values() for p in lib.python.optional]
            if matches(site.relative(path), patterns):
                process = _with_optional(process, missing)
            elif missing and not step and (self._is_extra(path) or is_only_tried(site, path)):
                process = replace(process, role=Role.STRAY)
        return self._with_required(process, events.end)

    def _is_extra(self, path: str) -> bool:
        """Whether an installed package imports without an extension, and uses others beside it."""
        if self._site.is_wheel or self._run(self._package(path)).stopped:
            return False
        return any(folder_of(s.value) == folder_of(path) for s in self._timeline(path).modules)

    def _is_out_of_reach(self, edge: Edge) -> bool:
        return edge.is_missing and edge.need.library.lower() in self._context.by_name

    def _through_importer(self, path: str, state: LoaderState) -> LoaderState:
        """Add, as uncertain, what the package's module that imports an extension loads first."""
        for mention in imports_of(self._site, path):
            stem = mention.file.removesuffix(".py").removesuffix("/__init__")
            steps = self._run(folder_of(path)).importing(stem, self._effort_at(path)).steps
            events = timeline(steps, self._site, self._installation, self._context.target)
            if path in events.loads:
                _, before = events.loads[path]
                doubt = mention._replace(sure=False)
                loaded = {name: load._replace(step=doubt) for name, load in before.loaded.items()}
                return replace(
                    state, loaded=loaded | state.loaded, unknown_load=before.unknown_load
                )
        return state

    def _unreached_call(self, path: str) -> str | None:
        top = self._site.top_of(path)
        if top not in self._unreached:
            self._unreached[top] = self._run(self._package(path)).unreached_folder_call(top)
        return self._unreached[top]

    def _with_required(self, process: Process, state: LoaderState) -> Process:
        """Add what an imported package loads that must be unique, or installed on the machine."""
        context, via, edges = self._context, dict(process.via), list(process.edges)
        for package in context.imported(state):
            for name in package.library.python.brings:
                recipe, path = self._site.catalog.recipe_match(name), context.file_of(package, name)
                if path and recipe and recipe.library.singletons:
                    via.setdefault(self._installation.module(path), None)
            hosted = (m for m in via if context.file_of(package, m.name.lower()))
            for module, item in ((m, i) for m in hosted if m.binary for i in m.binary.imports):
                name = item.library.lower()
                is_runtime = name in package.library.python.brings and context.is_runtime(name)
                if is_runtime and (found := context.provided_by(package, name)) and found.provider:
                    need = Need(name, LoadKind.IMPORT)
                    edges.append(Edge(module, need, True, False, **found._asdict()))
        return replace(process, via=via, edges=edges)
