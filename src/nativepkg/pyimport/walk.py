"""The Windows loader inside Python: no PATH of the user's, and much that is loaded already."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nativepkg.binary.facts import NOT_ELF
from nativepkg.loader.graph import Edge, LoadKind, Module, Process, Provider, Resolution
from nativepkg.loader.installation import Installation
from nativepkg.loader.process import OnMissing, Root
from nativepkg.loader.target import Target
from nativepkg.loader.windows.walk import (
    ADDED_FOLDERS,
    DEFAULTS,
    LoadScope,
    WindowsWalk,
    search_flags,
)
from nativepkg.pyimport.site import Site, import_names
from nativepkg.pyimport.state import LoadedLibrary, LoaderState, is_redistributed
from nativepkg.pyimport.values import Step, StepKind
from nativepkg.recipe.library import Library
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, folder_of, join, matches, numbers


class RepairCallbacks(NamedTuple):
    """How a repair supplies what a walk does not find."""

    assist: Callable[[Process, Edge, Resolution], Resolution | None]
    """Given what provides an edge now, says what will after the repair. None for no change."""
    for_extensions: OnMissing
    for_programs: OnMissing


class RequiredPackage(NamedTuple):
    """A required package whose recipe says what importing it loads."""

    project: str
    module: str
    library: Library

    def owns(self, name: str) -> bool:
        """Whether a library is one of the package's own."""
        return matches(name, [p for group in self.library.provides for p in group.patterns])

    def has(self, name: str) -> bool:
        """Whether importing the package loads a library."""
        return self.owns(name) or matches(name, self.library.python.brings)

    def may_have(self, name: str) -> bool:
        """Whether importing a CUDA build of the package loads a library."""
        return matches(name, self.library.python.with_cuda)


@frozen()
class SiteContext:
    """What all the walks in a site share."""

    site: Site
    installation: Installation
    target: Target
    packages: Sequence[RequiredPackage]
    by_name: Mapping[str, Sequence[str]]
    """The paths of each library, by lower-case name."""

    @classmethod
    def of(cls, site: Site, installation: Installation, target: Target) -> "SiteContext":
        """Index the site as it is now."""
        packages = [
            RequiredPackage(project, library.python.module, library)
            for library in site.catalog.libraries.values()
            if library.python.module and (project := site.project_of(library))
        ]
        return cls(site, installation, target, packages, site.libraries_by_name())

    def file_of(self, package: RequiredPackage, name: str) -> str | None:
        """The path of a library that an installed package loads when it is imported."""
        patterns = [pattern for source in package.library.sources for pattern in source.libraries]
        paths = (path for path in self.by_name.get(name, ()) if path in self.site.owners)
        return next(
            (path for path in paths if matches(folder_of(self.site.relative(path)), patterns)), None
        )

    def imported(self, state: LoaderState) -> list[RequiredPackage]:
        """The required packages that have been imported."""
        return [package for package in self.packages if package.module in state.imported]

    def loaded_by_import(self, name: str, state: LoaderState) -> Resolution | None:
        """The file of this lower-case name that the import of an installed package has loaded."""
        for package in self.imported(state):
            if path := self.file_of(package, name):
                doubt = conditional(state.imported[package.module])
                return Resolution(self.installation.module(path), None, doubt)
        return None

    def provided_by(self, package: RequiredPackage, name: str) -> Resolution | None:
        """How an imported package provides a library, if it has loaded it or may have."""
        project = package.project
        if path := self.file_of(package, name):
            return Resolution(self.installation.module(path))
        if package.may_have(name):
            return _from_host(f"only a CUDA build of {project} can supply it")
        if self.is_runtime(name) and any(map(self.is_runtime, package.library.python.brings)):
            return _from_host(f"{project} needs the Visual C++ Redistributable too")
        if package.has(name) and project not in self.site.others:
            return _left_to(project)
        return None

    def found_by_unknown_code(
        self, name: str, root: str, state: LoaderState, where: str | None
    ) -> Resolution | None:
        """The copy that the code at `where`, which cannot be followed, may make available."""
        for path in self.by_name.get(name.lower(), ()) if where else ():
            if (
                not self.site.is_unrelated(path, root)
                or self.site.package_of(path) in state.imported
            ):
                doubt = f"it is only found if the code at {where} sees to that"
                return Resolution(self.installation.module(path), None, doubt)
        return None

    def companion_with(self, name: str, root: str) -> str | None:
        """The other part of a split package, which may well have a library that is nowhere."""
        recipe = self.site.catalog.recipe_match(name)
        if name.lower() in self.by_name or (recipe and recipe.library.supplied_by):
            return None
        return next(iter(self.site.companions(root)), None)

    def is_runtime(self, name: str) -> bool:
        """Whether a library is part of the Visual C++ Redistributable."""
        recipe = self.site.catalog.recipe_match(name)
        return recipe is not None and recipe.is_in_vcredist


class PythonWalk(WindowsWalk):
    """Searches for the DLLs of one extension, given what its package's import has done."""

    def __init__(
        self,
        context: SiteContext,
        root: Root,
        start: LoaderState,
        end: LoaderState,
        repair: RepairCallbacks | None,
    ) -> None:
        """`start` is the state just before the root is loaded, and `end` that after the import."""
        on_missing = repair.for_extensions if repair else None
        super().__init__(context.installation, context.target, root, on_missing)
        self._context, self._site, self._repair = context, context.site, repair
        self._start, self._end = start, end

    def _is_walked(self, module: Module) -> bool:
        """Skip the libraries that another package loads itself."""
        if module.path not in self._site.owners:
            return not module.host
        name = module.name.lower()
        loaded = self._end.loaded.get(name)
        by_recipe = any(self._context.file_of(package, name) for package in self._context.packages)
        return not by_recipe and not (loaded and loaded.step.file in self._site.owners)

    def _search_path(self, edge: Edge, scope: LoadScope) -> tuple[tuple[str, ...], bool]:
        if edge.need.kind in (LoadKind.DELAY, LoadKind.RUNTIME):
            return (*self.root.runtime_folders, *self._end.path), True
        folders, system32 = super()._search_path(edge, scope)
        flags = search_flags(edge)
        if flags & (ADDED_FOLDERS | DEFAULTS):
            folders += tuple(self._start.folders)
        elif not flags and not scope.at_start:
            folders += tuple(self._end.path)
        return folders, system32

    def _outside(self, name: str, system32: bool) -> Provider | None:
        """Count only the files that come with the wheel's release of Python."""
        if self._comes_with_python(name):
            return Provider.PYTHON
        found = super()._outside(name, system32)
        return None if found is Provider.PYTHON else found

    def _comes_with_python(self, name: str) -> bool:
        catalog, python = self._site.catalog, self._site.python
        recipe = catalog.recipe_match(name)
        if recipe and recipe.library.supplied_by == "python":
            return recipe.library.python.has_for_tag(name, python.abi)
        return any(
            matches(name, library.brings)
            and python.version >= numbers(dict(library.python.since).get(name, "0"))
            for library in catalog.pythons()
        )

    def _before_search(self, edge: Edge, scope: LoadScope) -> Resolution | None:
        """Find a library that is loaded already, which Windows never searches for."""
        name, state = edge.need.library.lower(), self._start if scope.at_start else self._end
        if edge.need.folders is not None or name in scope.redirected or self.system.is_fixed(name):
            return None
        if self._comes_with_python(name):
            return Resolution(None, Provider.PYTHON)
        if found := self._context.loaded_by_import(name, state):
            return found
        if name not in state.loaded:
            return None
        path, step = state.loaded[name]
        if path is None:
            if is_redistributed(name, self._site, self.target):
                return Resolution(None, Provider.VCREDIST) if step.sure else None
            if self._outside(name, system32=True) is None:
                return _from_host(f"{self._site.owners[step.file]} needs it too")
        # A search that finds it anyway is better than a load that may not have happened.
        elif step.sure or folder_of(path) not in self._search_path(edge, scope)[0]:
            return Resolution(self.installation.module(path), None, conditional(step))
        return None

    def _after_search(self, edge: Edge, scope: LoadScope) -> Resolution | None:
        """Doubt a folder that is added on a condition, and look further for what is missing."""
        target, state = edge.target, self._start if scope.at_start else self._end
        if target and not edge.is_missing:
            is_hosts = target.host and target.path not in self._site.owners
            if is_hosts or target.folder == self.process.root.folder:
                return None
            step = state.folders.get(target.folder) or state.path.get(target.folder)
            return Resolution(target, edge.provider, conditional(step) if step else None)
        if edge.provider == Provider.SYSTEM:
            return self._after_repair(edge, Resolution(None, Provider.SYSTEM))
        if not edge.is_missing or edge.need.library.lower() in scope.redirected:
            return None
        found = self._look_further(edge, state)
        if found.target is None or found.doubt:
            found = self._after_repair(edge, found)
        return found if found.target or found.provider else None

    def _after_repair(self, edge: Edge, found: Resolution) -> Resolution:
        return (self._repair and self._repair.assist(self.process, edge, found)) or found

    def _look_further(self, edge: Edge, state: LoaderState) -> Resolution:
        """Find what probably provides a library that the search did not find."""
        need, name = edge.need, edge.need.library.lower()
        if need.folders is not None:
            tops = (edge.importer.folder, folder_of(edge.importer.folder))
            below = need.rule.folders if need.rule else ()
            return Resolution(self._search(edge, [join(top, sub) for top in tops for sub in below]))
        for package in self._context.imported(state):
            if found := self._context.provided_by(package, name):
                return found
        is_plain = need.kind in (LoadKind.DELAY, LoadKind.RUNTIME)
        where = state.unknown_load or (None if is_plain else state.unknown_folder)
        if found := self._context.found_by_unknown_code(name, self.root.path, state, where):
            return found
        project = self._unseen_supplier(edge, state, is_plain, where is not None)
        project = project or self._context.companion_with(name, self.root.path)
        return _left_to(project) if project else Resolution()

    def _unseen_supplier(
        self, edge: Edge, state: LoaderState, plain: bool, has_unknown_code: bool
    ) -> str | None:
        """The required package that is not installed here, but probably has the library."""
        site, name = self._site, edge.need.library.lower()
        unseen, recipe = site.unseen(), site.catalog.recipe_match(name)
        # Parts that are loaded by name are not found through `os.add_dll_directory`.
        rules = site.catalog.loads(name)
        plain = plain or any(r.need == "required" and r.names and not r.folders for r in rules)
        folders = [*state.path, *(() if plain else state.folders)]
        reached = [site.unseen_owner(f) for f in folders if f.lower() not in site.folders]
        if recipe:
            project = site.project_of(recipe.library)
            tops = import_names(project) if project in unseen and project else set()
            is_reached = any(owner and import_names(owner) & tops for owner in reached)
            may_be_reached = state.unknown_load is not None if plain else has_unknown_code
            return project if tops and (is_reached or may_be_reached) else None
        imported = {module.lower() for module in state.imported}
        stem = re.sub(r"^lib|[\W_].*", "", base_name(name))
        similar = (p for p in unseen if import_names(p) & imported and stem in p and stem[2:])
        return next(filter(None, [*reached, *similar]), None)


def conditional(step: Step) -> str | None:
    """The doubt about a library that a step makes available, if there is any."""
    return None if step.sure else f"it is only found if {step.where} is reached"


def _from_host(doubt: str) -> Resolution:
    return Resolution(None, Provider.HOST, doubt)


def _left_to(project: str) -> Resolution:
    """Trust a required package whose files are not at hand."""
    return _from_host(f"it is left to the required package {project}: pass `--requirements`")


def state_for_stray(state: LoaderState, path: str, processes: Sequence[Process]) -> LoaderState:
    """The state for a library that no visible code loads: its package's processes have run."""
    step = Step(StepKind.ADD_FOLDER, "", "", 0)
    modules = sorted({m for process in processes for m in process.via}, key=lambda m: m.path)
    assumed = dict.fromkeys([folder_of(path), *(module.folder for module in modules)], step)
    sonames = {
        m.binary.own_name or m.name: m for m in modules if m.binary and m.binary.elf is not NOT_ELF
    }
    return replace(
        state,
        folders=assumed | state.folders,
        path=assumed | state.path,
        loaded={name: LoadedLibrary(m.path, step) for name, m in sonames.items()} | state.loaded,
        exporting=(*state.exporting, *(module.path for module in sonames.values())),
    )
