"""From a wheel or a site-packages folder to a case."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nativepkg import platforms
from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import open_path
from nativepkg.archive.tree import Tree
from nativepkg.errors import NativepkgError, UnavailableError
from nativepkg.loader.hosts import hosted_libraries
from nativepkg.loader.modules import Hosted, Modules
from nativepkg.loader.python.roots import site_graph
from nativepkg.loader.python.site import Python, Site, python_of
from nativepkg.loader.python.walk import Setting
from nativepkg.loader.roots import binaries_in
from nativepkg.progress import Progress
from nativepkg.recipe.catalog import load_catalog
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Spec, canonical, in_range, parse_spec
from nativepkg.rules.choice import platform_of
from nativepkg.rules.inspect import is_python_site, new_world
from nativepkg.rules.python import ranges
from nativepkg.rules.python.case import SiteCase, absent_files, second_copies
from nativepkg.rules.python.extensions import unimportable
from nativepkg.text import decode, matches

if TYPE_CHECKING:
    from nativepkg.store.downloads import Downloads

_Entries = Mapping[str, Entry]
_PATHS = ("*/**", "*.whl", "*.zip", "*.dll", "*.pyd", "*.exe")
"""What `--against` takes for a path, even where there is no such file."""


class Environment:
    """What is judged, installed beside what it is checked against."""

    def __init__(
        self,
        path: Path,
        tree: Tree,
        settings: Settings,
        stack: ExitStack,
        progress: Progress,
        offline: bool,
    ) -> None:
        self.path, self.entries, self.modules = path, tree.entries, Modules(load_catalog())
        self._stack, self._progress, self._offline = stack, progress, offline
        python, abi, tag = _tags(path, tree) or ("", "", "")
        self._is_pure = tag == "any"
        files = ((one, tree.entries[one]) for one in binaries_in(tree))
        self.platform = _platform(path, tag, settings) or platform_of(self.modules, settings, files)
        if not self.platform.is_windows:
            self.platform = platforms.DEFAULT
        self.settings = settings._replace(platform=self.platform.name)
        self.variant = settings.variant(self.platform.name)
        self.python: Python = python_of(python, abi, self.platform.name)
        self._others: list[tuple[_Entries, Path]] = []
        self._named: list[str] = []
        self.site = self.new_site(self.entries)
        self.hosted = self._against()

    @cached_property
    def downloads(self) -> "Downloads":
        from nativepkg.store.cache import Cache
        from nativepkg.store.downloads import Downloads

        return Downloads(Cache(), self._progress, offline=self._offline)

    def new_site(self, entries: _Entries) -> Site:
        site = Site(self.python, self.modules.catalog, self._is_pure)
        site.install(entries, self.path)
        for other, location in self._others:
            site.install_other(other, location)
        return site

    def _against(self) -> Hosted:
        """Install the packages. The rest are libraries that the process is said to have."""
        rest = []
        for item in self.settings.against:
            path = Path(item)
            if path.is_dir() or (path.is_file() and path.suffix.lower() == ".whl"):
                tree = self._stack.enter_context(open_path(path)).tree
                if is_python_site(path, tree) and not tree.find("__init__.py"):
                    self._install(tree.entries, path)
                    continue
            elif spec := self._project(item):
                self.fetch(spec)
                self._named.append(spec.name)
                continue
            rest.append(item)
        catalog, stack = self.modules.catalog, self._stack
        return hosted_libraries(
            rest, catalog, self.variant, stack, self._progress, offline=self._offline
        )

    def _project(self, item: str) -> Spec | None:
        """A recipe's name stands for its package if that is required."""
        if Path(item).exists() or matches(item.replace("\\", "/"), _PATHS):
            return None
        spec = parse_spec(item)
        library = self.modules.catalog.libraries.get(spec.name)
        sources = (one for one in (library.sources if library else ()) if one.kind == "pypi")
        if library is None or any(canonical(one.target) == spec.name for one in sources):
            return spec
        project = self.site.project_of(library)
        return Spec(project, spec.versions) if project else None

    def _install(self, entries: _Entries, location: Path) -> None:
        self._others.append((entries, location))
        self.site.install_other(entries, location)

    def fetch(self, spec: Spec) -> None:
        """With no version given, the newest that the requirements allow."""
        declared = ranges.declared(self.site, spec.name)
        label, entries = self._files(Spec(spec.name, spec.versions or declared))
        self._install(entries, Path(label))
        self._progress.say(f"checking against {label}")
        if not in_range(label.partition(" ")[2], declared):
            self._progress.say(f"{label} is outside the required range {declared}")

    def _files(self, spec: Spec, *, oldest: bool = False) -> tuple[str, _Entries]:
        from nativepkg.store.projects import open_project, project_release

        platform, python = self.platform.name, self.python.version
        release = project_release(self.downloads, spec, platform, python, oldest=oldest)
        return f"{spec.name} {release.version}", open_project(self.downloads, release).every_file()

    def _oldest(self, spec: Spec) -> tuple[str, _Entries] | None:
        """Only a package that `--against` names as a requirement may be downloaded for this."""
        try:
            return self._files(spec, oldest=True) if spec.name in self._named else None
        except UnavailableError:
            return None

    def setting(self, site: Site) -> Setting:
        world = new_world(site.tree, self.modules, self.settings, self.platform, self.hosted)
        world.owners = site.owners
        return Setting(site, world)

    def case(self, site: Site) -> SiteCase:
        setting = self.setting(site)
        graph, absent, loads = site_graph(setting)
        case = SiteCase(setting.world, graph, self.settings, self.platform.name, setting=setting)
        case.findings = [
            *absent_files(absent),
            *unimportable(case, loads),
            *second_copies(case),
            *ranges.wide_ranges(case, self._oldest),
        ]
        return case


def open_site(
    path: Path, tree: Tree, settings: Settings, stack: ExitStack, progress: Progress, offline: bool
) -> SiteCase:
    environment = Environment(path, tree, settings, stack, progress, offline)
    return environment.case(environment.site)


def _tags(path: Path, tree: Tree) -> tuple[str, ...] | None:
    """pip goes by the file's name. Failing that, an unpacked wheel's own list serves."""
    parts = path.stem.split("-")
    if path.suffix.lower() == ".whl" and len(parts) in (5, 6):
        return tuple(parts[-3:])
    files = [one for one in tree.entries if matches(one, ["*.dist-info/WHEEL"])]
    if len(files) != 1:
        return None
    lines = decode(next(tree.entries[files[0]].chunks(), b""), "replace").split("\n")
    tags = [tuple(line[4:].strip().split("-")) for line in lines if line.startswith("Tag:")]
    return next((tag for tag in tags if len(tag) == 3 and tag[2].startswith("win")), None)


def _platform(path: Path, tag: str, settings: Settings) -> platforms.Platform | None:
    windows = [one for one in platforms.EVERY.values() if one.is_windows]
    tagged = next((one for one in windows if one.wheel_tag in tag.split(".")), None)
    platform = platforms.named(settings.platform) if settings.platform else tagged
    may_be_windows = tagged or tag in ("", "any")
    if may_be_windows and (platform is None or platform.is_windows):
        return platform
    raise NativepkgError(
        f"`{path}` is for {settings.platform if may_be_windows else tag}, not for Windows",
        "a wheel for Linux must hold a Linux binary, and macOS wheels are delocate's job",
    )
