"""A wheel for Linux as a case: its files in site-packages, beside those of other packages."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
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
from nativepkg.recipe.settings import SYSTEMS_OF, Settings
from nativepkg.recipe.variant import Spec, Variant, canonical, parse_spec
from nativepkg.rules.case import Case, Hint, Use
from nativepkg.rules.choice import platform_of
from nativepkg.rules.inspect import new_world
from nativepkg.rules.linux.extensions import unimportable
from nativepkg.rules.python import ranges
from nativepkg.text import base_name, decode

_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)
_DATA = re.compile(r"^[^/]+\.data/(?:plat|pure)lib/")


@dataclass
class _WheelCase(Case):
    site: Site | None = None
    own: list[str] = field(default_factory=list)

    def shipped(self) -> list[str]:
        return self.own

    def cure(self, use: Use, stranded: str | None) -> Hint:
        known = self.known(use.edge)
        if stranded or use.edge.need.kind != "import":
            return Hint()
        if known and self.site and (project := self.site.project_of(known.library)):
            module = known.library.python.module
            first = f"`import {module}` before the extension, or " if module else ""
            return Hint(
                f"the required package {project} has it, but nothing loads it from there",
                f"{first}link with a run path from `$ORIGIN` to that package's libraries",
            )
        return Hint(
            None, "run `nativepkg wheel repair`, or name the package that has it with `--against`"
        )


def open_wheel(
    path: Path, settings: Settings, stack: ExitStack, progress: Progress, offline: bool
) -> Case:
    python, abi, tag = ["", "", "", *path.stem.split("-")][-3:]
    if tag.startswith("musllinux"):
        raise NativepkgError(f"`{path}` is for musl", "only wheels for glibc can be checked")
    modules, packed = Modules(load_catalog().on("linux")), zip_entries(path)
    tree = ExactTree(_installed(packed))
    own, candidates = sorted(tree.entries), binaries_in(tree, "linux")
    platform = platform_of(modules, settings, ((one, tree.entries[one]) for one in candidates))
    settings = settings._replace(os=settings.os or _system_of(tag))
    site = Site(python_of(python, abi, platform.name), modules.catalog, tag == "any")
    site.install(packed, path)

    imported, tops = _imported(tree), {one.partition("/")[0] for one in own}
    preloaded: dict[str, tuple[str, Entry]] = {}
    owners, rest, seen = {}, [], set()
    for item in settings.against:
        package = _package(item, site, platform.name, progress, offline)
        if package is None:
            rest.append(item)
            continue
        label, entries = package
        seen.add(canonical(re.split(r"[- ]\d", label)[0]))
        for file, entry in _installed(entries).items():
            if modules.os.has_binary_name(file) and file not in tree.entries:
                tree.add(file, entry)
                owners[file] = label
                if file.partition("/")[0].removesuffix(".libs") in imported:
                    preloaded.setdefault(base_name(file), (label, entry))

    def comes_with_import(name: str) -> bool:
        """Whether an imported package, built for CUDA, loads this library of NVIDIA's."""
        libraries = (one for one in modules.catalog.libraries.values() if one.python.with_cuda)
        projects = {site.project_of(one) for one in libraries if one.python.module in imported}
        binaries = (modules.facts(file, entry)[0] for file, (_, entry) in preloaded.items())
        loaded = (item.library for binary in binaries if binary for item in binary.imports)
        return bool(projects - {None, *seen}) or name in loaded

    def is_required(importer: Module, name: str) -> bool:
        known = modules.catalog.known(name)
        if known and known.library.choose == "cuda" and comes_with_import(name):
            return True
        project = site.project_of(known.library) if known else None
        if not known or project is None or project in seen or importer.binary is None:
            return False
        paths = (expand(entry, importer.folder) for entry in importer.binary.elf.run_path)
        reached = {posixpath.normpath(one).partition("/")[0] for one in paths if one}
        return known.library.python.module in imported or bool(
            (reached - tops) & {known.library.python.module, project.partition("-")[0]}
        )

    variant = Variant(platform.name, settings.cuda, settings.config or "release")
    hosted = hosted_libraries(rest, modules.catalog, variant, stack, progress, offline=offline)
    world = new_world(tree, modules, settings, platform, preloaded | hosted)
    world.owners, world.is_required = owners, is_required
    graph = load_graph(world, candidates, Declared(), as_plugin=settings.role == "plugin")
    case = _WheelCase(world, graph, settings, platform.name, site=site, own=own)
    case.findings = list(unimportable(case, site, candidates))
    return case


def _installed(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {_DATA.sub("", path): entry for path, entry in entries.items()}


def _system_of(tag: str) -> str | None:
    """The level that the wheel's tag promises."""
    levels = [one.removesuffix("_x86_64").removesuffix("_aarch64") for one in tag.split(".")]
    levels = ["manylinux2014" if one == "manylinux_2_17" else one for one in levels]
    return next((name for name in SYSTEMS_OF["linux"][1:] if name in levels), None)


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
