"""What a wheel lacks: the files to vendor, and what each package must do as it is imported."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from nativepkg.bundle.contents import BundleContents, Item
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.check.context import Hint
from nativepkg.inputs.site import SiteEnvironment
from nativepkg.loader.graph import Edge, Graph, Provider, Resolution, Role
from nativepkg.pyimport.walk import RequiredPackage
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.variant import Spec, canonical
from nativepkg.sources.packages import Package, Packages
from nativepkg.util.errors import NativepkgError
from nativepkg.wheel.hooks import Hook
from nativepkg.wheel.request import RepairRequest


class Additions(NamedTuple):
    """What a repair adds to a wheel."""

    graph: Graph
    """The load graph with the additions."""
    items: list[Item]
    hooks: dict[str, Hook]
    """The code to insert, by the `__init__.py` that it goes into."""
    pins: tuple[Pin, ...]
    hints: Mapping[str, Hint]
    """Why a library could not be vendored."""


class Collector(ABC):
    """Finds the libraries that a wheel lacks, to go into its folder `NAME.libs`."""

    vendor_type: type[Vendor]

    def __init__(self, request: RepairRequest, environment: SiteEnvironment) -> None:
        self._environment, self._site = environment, environment.site
        self._libs = f"{request.name_and_version[0]}.libs"
        self._context = environment.context(self._site)
        self._say = environment.session.progress.say
        catalog = self._site.catalog
        self._contents = BundleContents(self._site.tree)
        sdks = Sdks(environment.path.parent, catalog)
        packages, target = Packages(environment.session.downloads), environment.target
        self._vendor = self.vendor_type(
            self._contents, environment.binaries, target, packages, sdks, request.search
        )
        self._fetcher = self._vendor.fetcher
        self._requested = {catalog.named(spec.name)[0].name: spec for spec in request.specs}
        self._tried: set[str] = set()
        self._imports: dict[str, dict[str, None]] = {}
        self._assisted: set[Edge] = set()

    def collect(self) -> Additions:
        """Fetch and vendor until nothing more can be found."""
        site = self._site
        libraries = {name: site.catalog.named(name)[0] for name in self._requested}
        own = [
            spec for name, spec in self._requested.items() if not site.project_of(libraries[name])
        ]
        self._fetcher.request(own, _not_built)
        graph = self._load_graph()
        for spec in self._fetcher.unused(self._contents.items.values()):
            self._say(f"nothing in the wheel needs {spec}")
        pins = tuple(sorted((package.pin for package in self._fetcher.opened), key=str))
        items = _in_use(self._contents.items, graph)
        return Additions(graph, items, self._hooks(graph), pins, self._fetcher.hints)

    @abstractmethod
    def _load_graph(self) -> Graph:
        """Vendor what is missing, and return the graph with the additions."""

    @abstractmethod
    def _hooks(self, graph: Graph) -> dict[str, Hook]:
        """The code that each package needs."""

    def _candidates(self, name: str) -> list[str]:
        """The required packages that may have a library, and have not been downloaded yet."""
        site, recipe = self._site, self._site.catalog.recipe_match(name)
        found = [p.project for p in self._context.packages if self._is_loaded_by(p, name)]
        if recipe:
            found += filter(None, [site.project_of(recipe.library)])
        elif not found and not name.startswith(("api-ms-", "ext-ms-")):
            cuda = (lib for lib in site.catalog.libraries.values() if lib.choose == "cuda")
            of_cuda = set(map(site.project_of, cuda))
            direct = {canonical(required.name) for own in site.own for required in own.requires}
            found = [project for project in site.unseen() if project in direct - of_cuda]
        found += site.companions()
        return [p for p in found if p in site.unseen() and p not in self._tried]

    def _is_loaded_by(self, package: RequiredPackage, name: str) -> bool:
        """Whether a library is a reason to import a package. The C runtime alone is not."""
        has = package.has(name) or self._context.file_of(package, name) is not None
        return has and not self._context.is_runtime(name)

    def _open_requirements(self, graph: Graph) -> bool:
        """Download required packages that may have a missing library. False if there are none."""
        edges = (e for p, e in graph.edges() if p.role != Role.PROGRAM and e.target is None)
        names = (e.need.library.lower() for e in edges if e.provider in (None, Provider.HOST))
        projects = dict.fromkeys(project for name in names for project in self._candidates(name))
        site = self._site
        named = {site.project_of(site.catalog.named(n)[0]): s for n, s in self._requested.items()}
        for project in projects:
            self._tried.add(project)
            versions = (
                named[project].versions if project in named else site.required_versions(project)
            )
            try:
                self._environment.fetch(Spec(project, versions))
            except NativepkgError as error:
                self._say(f"could not look into the required {project}: {error.message}")
        return bool(projects)

    def _may_vendor(self, edge: Edge) -> bool:
        name = edge.need.library.lower()
        recipe = self._site.catalog.recipe_match(name)
        if recipe and self._site.project_of(recipe.library):
            return False
        return not self._candidates(name) and not (edge.importer.host and edge.optional)

    def _to_vendor(self, graph: Graph) -> Graph:
        """The graph without the edges that another package provides."""
        return Graph(
            [
                replace(
                    p, edges=[e for e in p.edges if p.role == Role.PROGRAM or self._may_vendor(e)]
                )
                for p in graph.processes
            ]
        )

    def _is_chosen(self, name: str) -> bool:
        """Whether a library is requested or lies in a required package, and no import loads it."""
        recipe = self._site.catalog.recipe_match(name)
        if recipe is None or any(
            self._is_loaded_by(package, name) for package in self._context.packages
        ):
            return False
        library = recipe.library
        is_only_held = not library.python.module and self._site.project_of(library)
        return bool(is_only_held) or library.name in self._requested

    def _import(self, file: str, name: str) -> Resolution | None:
        """Leave a library to the required package that loads it, and have `file` import that."""
        imports = self._imports.setdefault(file, {})
        for package in self._context.packages:
            if self._is_loaded_by(package, name) or package.may_have(name):
                imports[package.module] = None
            if package.module in imports and (found := self._context.provided_by(package, name)):
                return found
        return None


def _in_use(items: Mapping[str, Item], graph: Graph) -> list[Item]:
    """The vendored files that the graph reaches, each with the reason why it is needed."""
    used = {path: item for path, item in items.items() if item.kind}
    for process in graph.processes:
        for module, edge in process.via.items():
            if edge and module.path in items and module.path not in used:
                used[module.path] = replace(
                    items[module.path],
                    kind=edge.need.kind,
                    needed_by=edge.importer.path,
                    reason=f"needed by {edge.importer.name}",
                )
    return sorted(used.values(), key=lambda item: item.path)


def _not_built(spec: Spec) -> Package:
    raise NativepkgError(
        f"{spec} is to be built from source, which `wheel repair` does not do",
        f"run `nativepkg build {spec.name}`, and pass its folder with `--search`",
    )
