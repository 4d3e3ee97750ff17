"""A wheel, a site-packages or an environment, beside the packages that it is checked against."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.entry import Entry
from nativepkg.archive.exact import ExactTree
from nativepkg.archive.tree import Tree
from nativepkg.check.context import Hint
from nativepkg.check.python.ranges import ReleaseContents
from nativepkg.check.python.site_rules import SiteRules
from nativepkg.inputs.against import AgainstKind, host_libraries, parse_against
from nativepkg.inputs.detection import ENVIRONMENT_MARKS, platform_of
from nativepkg.inputs.input import Input
from nativepkg.loader.binaries import BinaryCache, Hosted
from nativepkg.loader.installation import Installation
from nativepkg.loader.target import target_for
from nativepkg.loader.walk import binaries_in
from nativepkg.pyimport.interpreter import wheel_tags
from nativepkg.pyimport.site import Site
from nativepkg.pyimport.walk import SiteContext
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Spec, canonical, in_range, package_name, registry_of
from nativepkg.sources.session import Session
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError, UnavailableError
from nativepkg.util.platforms import OsName

_Entries = Mapping[str, Entry]


class SiteEnvironment:
    """A wheel or folder, installed beside the packages that it is checked against."""

    def __init__(self, path: Path, tree: Tree, settings: Settings, session: Session) -> None:
        """An `ExactTree` is taken to be for Linux."""
        os = OsName.LINUX if isinstance(tree, ExactTree) else OsName.WINDOWS
        self.path, self.entries, self.session = path, tree.listing(), session
        self.binaries = BinaryCache(session.catalog().on(os))
        self._is_wheel = path.suffix.lower() == ".whl"
        self._layout = None
        if not self._is_wheel and any(map(tree.find, ENVIRONMENT_MARKS)):
            from nativepkg.inputs.environment import read_environment

            self._layout, tags, self.entries = read_environment(path, tree)
        else:
            tags = wheel_tags(path, tree.entries, "win*" if os is OsName.WINDOWS else "*linux*")
        self._is_pure = tags.platform == "any"
        glibc: tuple[int, ...] = ()
        files = ((name, tree.entries[name]) for name in binaries_in(tree, os))
        if os is OsName.WINDOWS:
            self.platform = _platform(path, tags.platform, settings) or platform_of(
                self.binaries, settings, files
            )
        else:
            settings, glibc = _settings_for_tag(path, tags.platform, settings)
            self.platform = platform_of(self.binaries, settings, files)
        self.settings = settings._replace(platform=self.platform.name)
        self.target = replace(target_for(self.settings, self.platform), promised_glibc=glibc)
        self.variant = self.target.variant
        self.python = tags.interpreter(self.platform.name)
        self._others: list[tuple[_Entries, Path]] = []
        self._named: list[str] = []
        self.site = self.new_site(self.entries)
        self.hosted = self._against()

    def new_site(self, entries: _Entries) -> Site:
        """Install other files, such as a repaired wheel's, beside the same packages."""
        site = Site(self.python, self.binaries.catalog, self._is_pure, self._is_wheel, self._layout)
        site.install(entries, self.path)
        for other, location in self._others:
            site.install_other(other, location)
        return site

    def _against(self) -> Hosted:
        """Install the packages that `--against` names, and open the host's libraries."""
        rest = []
        for item in parse_against(self.settings.against):
            if (entries := item.python_packages(self.session)) is not None:
                self._install(entries, item.path)
            elif item.kind is AgainstKind.SPEC and (spec := self._project(item.spec)):
                self.fetch(spec)
                self._named.append(spec.name)
            else:
                rest.append(item)
        return host_libraries(rest, self.binaries.catalog, self.variant, self.session)

    def _project(self, spec: Spec) -> Spec | None:
        """The PyPI project that a spec means. A recipe's name means its package, if required."""
        if registry := registry_of(spec.name):
            return Spec(package_name(spec.name), spec.versions) if registry == "pypi" else None
        library = self.binaries.catalog.libraries.get(spec.name)
        projects = (source.pypi_project for source in (library.sources if library else ()))
        if library is None or spec.name in map(canonical, filter(None, projects)):
            return spec
        project = self.site.project_of(library)
        return Spec(project, spec.versions) if project else None

    def _install(self, entries: _Entries, location: Path) -> None:
        self._others.append((entries, location))
        self.site.install_other(entries, location)

    def fetch(self, spec: Spec) -> None:
        """Download and install a project: by default, the newest that the requirements allow."""
        declared = self.site.required_versions(spec.name)
        label, entries = self._files(Spec(spec.name, spec.versions or declared))
        self._install(entries, Path(label))
        self.session.progress.say(f"checking against {label}")
        if not in_range(label.partition(" ")[2], declared):
            self.session.progress.say(f"{label} is outside the required range {declared}")

    def _files(self, spec: Spec, *, oldest: bool = False) -> ReleaseContents:
        from nativepkg.sources.projects import open_project, project_release

        platform, python = self.platform.name, self.python.version
        release = project_release(self.session.downloads, spec, platform, python, oldest=oldest)
        files = open_project(self.session.downloads, release).every_file()
        return f"{spec.name} {release.version}", files

    def _oldest(self, spec: Spec) -> ReleaseContents | None:
        """Download the oldest release in a range, if `--against` names the project."""
        try:
            return self._files(spec, oldest=True) if spec.name in self._named else None
        except UnavailableError:
            return None

    def context(self, site: Site, origins: Mapping[str, str] | None = None) -> SiteContext:
        """What the loader model needs to follow the imports of a site."""
        installation = Installation(
            tree=site.tree,
            binaries=self.binaries,
            hosted=self.hosted,
            owners=site.owners,
            own=[] if site.environment else list(site.members.values()),
            path=site.environment.path if site.environment else (),
            origins=origins or {},
        )
        return SiteContext.of(site, installation, self.target)

    def as_input(self, context: SiteContext, hints: Mapping[str, Hint] | None = None) -> Input:
        """A site, ready to be checked. A repair's `hints` say why a library was not vendored."""
        rules = SiteRules
        if not context.site.is_wheel:
            from nativepkg.check.python.environment_rules import EnvironmentRules

            rules = EnvironmentRules
        return Input(context.installation, context.target, rules(context, self._oldest, hints))


def open_site(path: Path, tree: Tree, settings: Settings, session: Session) -> Input:
    """Open a wheel, a site-packages folder or an environment."""
    environment = SiteEnvironment(path, tree, settings, session)
    return environment.as_input(environment.context(environment.site))


def _settings_for_tag(path: Path, tag: str, settings: Settings) -> tuple[Settings, tuple[int, ...]]:
    """Target the oldest Linux that a wheel's tag allows, and return its glibc too."""
    from nativepkg.check.linux.tags import promised_glibc, system_for

    if tag.startswith("musllinux"):
        raise NativepkgError(f"`{path}` is for musl", "only wheels for glibc can be checked")
    glibc = () if settings.os else promised_glibc(tag)
    return (settings._replace(os=system_for(glibc)) if glibc else settings), glibc


def _platform(path: Path, tag: str, settings: Settings) -> platforms.Platform | None:
    windows = [p for p in platforms.EVERY.values() if p.is_windows]
    tagged = next((p for p in windows if p.wheel_tag in tag.split(".")), None)
    platform = platforms.named(settings.platform) if settings.platform else tagged
    may_be_windows = tagged or tag in ("", "any")
    if may_be_windows and (platform is None or platform.is_windows):
        return platform
    raise NativepkgError(
        f"`{path}` is for {settings.platform if may_be_windows else tag}, not for Windows",
        "a wheel for Linux must hold a Linux binary, and macOS wheels are delocate's job",
    )
