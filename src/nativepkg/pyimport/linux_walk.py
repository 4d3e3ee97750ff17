"""glibc's loader inside Python, where earlier imports have loaded libraries already."""

from posixpath import normpath

from nativepkg.loader.graph import Edge, Module, Need, Provider, Resolution
from nativepkg.loader.linux.images import LoadedObject
from nativepkg.loader.linux.walk import GlibcWalk
from nativepkg.loader.process import Root
from nativepkg.pyimport.site import import_names
from nativepkg.pyimport.state import LoaderState, interpreter_of, run_path
from nativepkg.pyimport.walk import RequiredPackage, SiteContext, conditional


class LinuxPythonWalk(GlibcWalk):
    """Searches for the libraries of one file, given the state just before it is loaded."""

    def __init__(self, context: SiteContext, root: Root, state: LoaderState) -> None:
        super().__init__(context.installation, context.target, root, None, ())
        self._context, self._site, self._state = context, context.site, state
        self._imported = context.imported(state)
        self._executable = self._program or interpreter_of(self._site, self.installation)

    def _exporting(self) -> list[Module]:
        """A package that is not read may have made all but its own libraries global."""
        brought = (
            self._context.file_of(package, name)
            for package in self._imported
            for name in self._context.by_name
            if not package.owns(name)
        )
        return list(map(self.installation.module, [*self._state.exporting, *filter(None, brought)]))

    def _before_search(self, edge: Edge) -> Resolution | None:
        """glibc never searches for a name that is loaded already."""
        loaded = self._loaded(edge.need.library) if self._is_searched(edge.need) else None
        return None if loaded is None or loaded.doubt else loaded

    def _after_search(self, importer: LoadedObject, edge: Edge) -> Resolution | None:
        if not (edge.is_missing and self._is_searched(edge.need)):
            return None
        return self._loaded(edge.need.library) or self._look_further(importer, edge)

    def _is_searched(self, need: Need) -> bool:
        by_name = need.folders is None and not need.member and "/" not in need.library
        return by_name and not self.system.is_fixed(need.library)

    def _loaded(self, name: str) -> Resolution | None:
        if (loaded := self._state.loaded.get(name)) and loaded.path:
            return Resolution(self.installation.module(loaded.path), None, conditional(loaded.step))
        return self._context.loaded_by_import(name.lower(), self._state)

    def _look_further(self, importer: LoadedObject, edge: Edge) -> Resolution | None:
        """Find what probably provides a library that the search did not find."""
        context, name = self._context, edge.need.library
        if any(self._brings(package, name) for package in self._imported):
            return Resolution(None, Provider.HOST)
        where = self._state.unknown_load
        if found := context.found_by_unknown_code(name, self.root.path, self._state, where):
            return found
        if self._is_on_run_path(importer, name) or context.companion_with(name, self.root.path):
            return Resolution(None, Provider.HOST)
        return None

    def _brings(self, package: RequiredPackage, name: str) -> bool:
        """Whether importing a package loads a library, its own or one of NVIDIA's."""
        if package.project in self._site.others:
            paths = (self._context.file_of(package, own) for own in self._context.by_name)
            binaries = (self.installation.module(path).binary for path in paths if path)
            return any(i.library == name for binary in binaries if binary for i in binary.imports)
        recipe = self._site.catalog.recipe_match(name)
        is_cuda = recipe is not None and recipe.library.choose == "cuda"
        return package.has(name) or (is_cuda and bool(package.library.python.with_cuda))

    def _is_on_run_path(self, importer: LoadedObject, name: str) -> bool:
        """Whether a run path leads into the required package of a library, which is not here."""
        site, recipe = self._site, self._site.catalog.recipe_match(name)
        project = site.project_of(recipe.library) if recipe else None
        folders = map(normpath, filter(None, run_path(importer)))
        absent = [folder for folder in folders if folder.lower() not in site.folders]
        if recipe is None:
            return any(map(site.unseen_owner, absent))
        tops = import_names(project) if project and project in site.unseen() else set()
        return any(site.top_of(folder) in tops for folder in absent)

    def _copies(self, edge: Edge) -> list[str]:
        copies = super()._copies(edge)
        return [path for path in copies if not self._site.is_unrelated(path, self.root.path)]
