"""From files that exist to a case that can be judged."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nativepkg.archive.opening import Listing, Opened, open_path
from nativepkg.archive.tree import Tree
from nativepkg.errors import NativepkgError
from nativepkg.loader.hosts import hosted_libraries
from nativepkg.loader.modules import Hosted, Modules
from nativepkg.loader.operating import OperatingSystem, operating_system
from nativepkg.loader.roots import Declared, binaries_in, load_graph
from nativepkg.loader.world import World
from nativepkg.platforms import Platform
from nativepkg.progress import Progress
from nativepkg.recipe.catalog import load_catalog
from nativepkg.recipe.manifest import FILE_NAME, Manifest, find_manifest
from nativepkg.recipe.settings import SYSTEMS_OF, Settings
from nativepkg.rules.case import Case
from nativepkg.rules.choice import os_of, platform_of
from nativepkg.rules.static import libraries_in


def new_world(
    tree: Tree, modules: Modules, settings: Settings, platform: Platform, hosted: Hosted
) -> World:
    os = os_of(settings._replace(platform=platform.name), {})
    target = modules.os.system(settings.os or SYSTEMS_OF[os][0])
    return World(tree, modules, target, platform.machine, hosted, "vcredist" in settings.assume)


def with_defaults(settings: Settings, manifest: Manifest) -> Settings:
    """A debug bundle is still no bundle for customers, unless the caller says so."""
    return settings.over(manifest.settings._replace(config=None, cuda=None))


def declared_in(manifest: Manifest | None) -> Declared:
    if manifest is None:
        return Declared()
    return Declared(
        manifest.of_kind("program"),
        manifest.of_kind("plugin"),
        manifest.of_kind("included"),
        [(f.needed_by, f.path) for f in manifest.files if f.kind == "runtime" and f.needed_by],
    )


def is_python_site(path: Path, tree: Tree) -> bool:
    """A wheel, or a folder of packages that has no program to run them."""
    if path.suffix.lower() == ".whl":
        return True
    marks = (p for p in tree.entries if p.endswith((".dist-info/METADATA", "/__init__.py")))
    kinds = {mark.partition("/")[2] for mark in marks if mark.count("/") == 1}
    names = [p.lower() for p in tree.entries] if kinds else []
    programs = [name for name in names if name.endswith(".exe")]
    if "METADATA" in kinds:  # Installed packages may have programs of their own.
        return any(n.endswith((".pyd", ".dll")) for n in names) and all("/" in p for p in programs)
    return any(name.endswith(".pyd") for name in names) and not programs


@contextmanager
def open_for(path: Path, settings: Settings) -> Iterator[tuple[Opened, OperatingSystem]]:
    """The files at a path, as the operating system that they are for sees them."""
    chosen: list[OperatingSystem] = []

    def is_exact(listing: Listing) -> bool:
        chosen.append(operating_system(os_of(settings, listing)))
        return chosen[0].is_exact

    with open_path(path, is_exact) as opened:
        yield opened, chosen[0]


@contextmanager
def open_case(
    path: Path, settings: Settings, progress: Progress, *, offline: bool
) -> Iterator[Case]:
    """The load graph of a binary, folder or archive. Its files can be read inside the block."""
    with ExitStack() as stack:
        opened, os = stack.enter_context(open_for(path, settings))
        tree, is_whole, suffix = opened.tree, not opened.only, path.suffix.lower()
        if is_whole and (suffix == ".conda" or "info/index.json" in tree.entries):
            from nativepkg.rules.conda import open_package

            yield open_package(path, tree, settings, stack, progress, offline)
        elif is_whole and os.is_exact and suffix == ".whl" and path.is_file():
            from nativepkg.rules.linux.wheels import open_wheel

            yield open_wheel(path, settings, stack, progress, offline)
        elif is_whole and not (os.is_exact or tree.find(FILE_NAME)) and is_python_site(path, tree):
            from nativepkg.rules.python.opening import open_site

            yield open_site(path, tree, settings, stack, progress, offline)
        else:
            yield _open_bundle(opened, os, settings, stack, progress, offline)


def _open_bundle(
    opened: Opened,
    os: OperatingSystem,
    settings: Settings,
    stack: ExitStack,
    progress: Progress,
    offline: bool,
) -> Case:
    """Files that no package manager installs: a folder, an archive, or those around one binary."""
    path, tree, only = opened
    manifest = _manifest_of(opened)
    if manifest:
        settings = with_defaults(settings, manifest)
    candidates = [only] if only else binaries_in(tree, os.name)
    statics = [] if only or manifest or os.is_exact else libraries_in(tree)
    if only and only.lower().endswith(".lib") and not os.is_exact:
        candidates, statics, tree = [], [only], Tree({only: tree.entries[only]})
        only = None
    if not candidates and not manifest and not statics:
        raise NativepkgError(
            f"`{path}` holds no {os.title} program or library",
            _or_the_flags(
                "name an .exe, a .dll, a Linux binary, or a folder or zip that holds one", settings
            ),
        )
    modules = Modules(load_catalog().on(os.name))
    if only and not os.has_binary_name(only):
        binary, damage = modules.facts(only, tree.entries[only])
        if binary is None:
            help = f"name a whole {os.title} program or shared library, a folder or a zip"
            raise NativepkgError(f"`{path}` {damage}", _or_the_flags(help, settings))
    platform = platform_of(modules, settings, ((one, tree.entries[one]) for one in candidates))
    variant = settings.variant(platform.name)
    hosted = hosted_libraries(
        settings.against, modules.catalog, variant, stack, progress, offline=offline
    )
    world = new_world(tree, modules, settings, platform, hosted)
    declared = declared_in(manifest)._replace(programs=[only]) if only else declared_in(manifest)
    return Case(
        world,
        load_graph(world, candidates, declared, as_plugin=settings.role == "plugin"),
        settings,
        platform.name,
        whole=not only,
        manifest=manifest,
        origins=manifest.origins(tree) if manifest else {},
        static_libraries=statics,
    )


def _or_the_flags(help: str, settings: Settings) -> str:
    flag = "--platform" if settings.platform else "--os" if settings.os else None
    return f"correct or leave out `{flag}`, or {help}" if flag else help


def _manifest_of(opened: Opened) -> Manifest | None:
    """The one beside a single binary counts only if that is a program of its bundle."""
    path, tree, only = opened
    manifest = find_manifest(tree, path.parent if only else path)
    return None if manifest and only and only not in manifest.of_kind("program") else manifest
