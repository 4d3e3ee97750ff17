"""A wheel for Linux as a case: its files in site-packages, beside those of other packages."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from nativepkg import limits
from nativepkg.archive.documents import read_whole
from nativepkg.archive.entry import Entry
from nativepkg.archive.exact import ExactTree
from nativepkg.archive.zips import zip_entries
from nativepkg.errors import NativepkgError
from nativepkg.loader.graph import Module
from nativepkg.loader.hosts import hosted_libraries
from nativepkg.loader.linux.images import expand
from nativepkg.loader.modules import Modules
from nativepkg.loader.python.site import Site, python_of
from nativepkg.loader.roots import Declared, binaries_in, load_graph
from nativepkg.progress import Progress
from nativepkg.recipe.catalog import load_catalog
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Spec, canonical, parse_spec
from nativepkg.rules.case import Case, Hint, Use
from nativepkg.rules.choice import platform_of
from nativepkg.rules.inspect import new_world
from nativepkg.rules.linux.extensions import unimportable
from nativepkg.rules.linux.tags import promised_glibc, system_for
from nativepkg.rules.python import ranges
from nativepkg.text import base_name, decode

_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)
_DATA = re.compile(r"^[^/]+\.data/(?:plat|pure)lib/")


@dataclass(kw_only=True)
class _WheelCase(Case):
    site: Site
    own: list[str]

    def shipped(self) -> list[str]:
        return self.own

    def cure(self, use: Use, stranded: str | None) -> Hint:
        known = self.known(use.edge)
        if stranded or use.edge.need.kind != "import":
            return Hint()
        if known and (project := self.site.project_of(known.library)):
            module = known.library.python.module
            first = f"`import {module}` before the extension, or " if module else ""
            return Hint(
                f"the required package {project} has it, but nothing loads it from there",
                f"{first}link with a run path from `$ORIGIN` to that package's libraries",
            )
        return Hint(
            None, "run `nativepkg wheel repair`, or name the package that has it with `--against`"
        )


class _Neighbours:
    """The other packages in site-packages: those at hand, and those that are only required."""

    def __init__(self, tree: ExactTree, site: Site, modules: Modules) -> None:
        self._tree, self._site, self._modules = tree, site, modules
        self._imported = _imported(tree)
        self._own_tops = {path.partition("/")[0] for path in tree.entries}
        self._at_hand: set[str] = set()
        self.owners: dict[str, str] = {}
        self.preloaded: dict[str, tuple[str, Entry]] = {}
        """The libraries of the packages that the wheel imports as it starts."""

    def install(self, label: str, entries: Mapping[str, Entry]) -> None:
        self._at_hand.add(canonical(re.split(r"[- ]\d", label)[0]))
        for file, entry in _installed(entries).items():
            if self._modules.os.has_binary_name(file) and file not in self._tree.entries:
                self._tree.add(file, entry)
                self.owners[file] = label
                if file.partition("/")[0].removesuffix(".libs") in self._imported:
                    self.preloaded.setdefault(base_name(file), (label, entry))

    def is_required(self, importer: Module, name: str) -> bool:
        known = self._modules.catalog.known(name)
        if known is None:
            return False
        if known.library.choose == "cuda" and self._comes_with_import(name):
            return True
        project, module = self._site.project_of(known.library), known.library.python.module
        if project is None or project in self._at_hand or importer.binary is None:
            return False
        paths = (expand(entry, importer.folder) for entry in importer.binary.elf.run_path)
        reached = {posixpath.normpath(one).partition("/")[0] for one in paths if one}
        theirs = {module, project.partition("-")[0]} - self._own_tops
        return module in self._imported or not reached.isdisjoint(theirs)

    def _comes_with_import(self, name: str) -> bool:
        """Whether an imported package, built for CUDA, loads this library of NVIDIA's."""
        projects = {
            self._site.project_of(library)
            for library in self._modules.catalog.libraries.values()
            if library.python.with_cuda and library.python.module in self._imported
        }
        if projects - {None, *self._at_hand}:
            return True
        facts = self._modules.facts
        binaries = (facts(file, entry)[0] for file, (_, entry) in self.preloaded.items())
        return any(item.library == name for one in binaries if one for item in one.imports)


def open_wheel(
    path: Path, settings: Settings, stack: ExitStack, progress: Progress, offline: bool
) -> Case:
    python, abi, tag = ["", "", "", *path.stem.split("-")][-3:]
    if tag.startswith("musllinux"):
        raise NativepkgError(f"`{path}` is for musl", "only wheels for glibc can be checked")
    glibc = () if settings.os else promised_glibc(tag)
    if glibc:
        settings = settings._replace(os=system_for(glibc))
    modules, packed = Modules(load_catalog().on("linux")), zip_entries(path)
    tree = ExactTree(_installed(packed))
    own, candidates = sorted(tree.entries), binaries_in(tree, "linux")
    platform = platform_of(modules, settings, ((one, tree.entries[one]) for one in candidates))
    site = Site(python_of(python, abi, platform.name), modules.catalog, tag == "any")
    site.install(packed, path)

    neighbours, rest = _Neighbours(tree, site, modules), []
    for item in settings.against:
        if package := _package(item, site, platform.name, progress, offline):
            neighbours.install(*package)
        else:
            rest.append(item)
    variant = settings.variant(platform.name)
    hosted = hosted_libraries(rest, modules.catalog, variant, stack, progress, offline=offline)
    world = new_world(tree, modules, settings, platform, neighbours.preloaded | hosted)
    world.owners, world.is_required = neighbours.owners, neighbours.is_required
    graph = load_graph(world, candidates, Declared(), as_plugin=settings.role == "plugin")
    case = _WheelCase(
        world, graph, settings, platform.name, promised_glibc=glibc, site=site, own=own
    )
    case.findings = list(unimportable(case, site, candidates))
    return case


def _installed(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {_DATA.sub("", path): entry for path, entry in entries.items()}


def _imported(tree: ExactTree) -> set[str]:
    """The top-level modules that the wheel's packages import as they start."""
    starts = (path for path in tree.entries if path.endswith("/__init__.py") or "/" not in path)
    sources = (path for path in starts if path.endswith(".py"))
    texts = (read_whole(tree.entries[path], path, limits.TOML_BYTES) for path in sources)
    return {name for text in texts for name in _IMPORT.findall(decode(text, "replace"))}


def _package(
    item: str, site: Site, platform: str, progress: Progress, offline: bool
) -> tuple[str, Mapping[str, Entry]] | None:
    """A wheel, or a requirement's. None for what `--against` means for any other input."""
    if item.endswith(".whl") and Path(item).is_file():
        return Path(item).name, zip_entries(Path(item))
    if Path(item).exists() or re.search(r"[/\\]|\.(so|whl|zip)\b", item):
        return None
    spec = parse_spec(item)
    if library := site.catalog.libraries.get(spec.name):
        if (project := site.project_of(library)) is None:
            return None
        spec = Spec(project, spec.versions)

    from nativepkg.store.cache import Cache
    from nativepkg.store.downloads import Downloads
    from nativepkg.store.projects import open_project, project_release

    downloads = Downloads(Cache(), progress, offline=offline)
    spec = Spec(spec.name, spec.versions or ranges.declared(site, spec.name))
    release = project_release(downloads, spec, platform, site.python.version)
    progress.say(f"checking against {spec.name} {release.version}")
    return f"{spec.name} {release.version}", open_project(downloads, release).tree.entries
