"""Distributions as pip lays them out, alone or in an environment."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from nativepkg.archive.entry import Entry
from nativepkg.archive.exact import ExactTree
from nativepkg.archive.tree import Tree
from nativepkg.archive.wheels import metadata_paths, read_metadata
from nativepkg.pyimport.interpreter import Python, extension_name
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.library import Library
from nativepkg.recipe.variant import canonical
from nativepkg.util import limits
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, decode, folder_of, join

PREFIX = "../.."
"""The environment's top folder, seen from site-packages."""
_SCHEMES = {
    "purelib": "",
    "platlib": "",
    "data": PREFIX,
    "scripts": f"{PREFIX}/Scripts",
    "headers": f"{PREFIX}/Include",
}
_SITE = f"{PREFIX}/lib/site-packages/"
_LIBRARY = re.compile(r"\.(dll|pyd|so(\.\d[^/]*)?)$", re.IGNORECASE)
LARGEST_SOURCE = 1 << 22


class InstalledPackage(NamedTuple):
    """A distribution, as its METADATA describes it."""

    name: str
    version: str
    requires: tuple[Requirement, ...]
    """Those that apply on the target, without extras."""
    record: Entry | None = None
    """The list of its files."""


class EnvironmentLayout(NamedTuple):
    """A conda or virtual environment, as it is once activated. Paths start at its top folder."""

    home: str
    """Its site-packages."""
    variable: str
    """The environment variable that names the top folder."""
    path: tuple[str, ...] = ()
    """On Windows, the folders that its programs and extensions search."""
    interpreter: str | None = None
    """None if its Python lies elsewhere."""
    sees_others: bool = False
    """It can import packages that lie outside it."""
    conda_packages: Mapping[str, str] = {}
    """By path, the name of the conda package that installed each file."""
    dependencies: frozenset[str] = frozenset()
    """The conda packages that another one depends on."""


def _packages_in(
    entries: Mapping[str, Entry], python: Python, location: Path, *, is_installed: bool = False
) -> Iterator[InstalledPackage]:
    for path in metadata_paths(entries):
        fields = read_metadata(entries[path], location / path)
        lines = (" ".join(line.split()) for line in fields.get("requires_dist", ()))
        blamed = None if is_installed else location / path
        requires = filter(None, (_requirement(line, python, blamed) for line in lines))
        name, _, version = folder_of(path).removesuffix(".dist-info").partition("-")
        yield InstalledPackage(
            canonical(fields.get("name", name).strip()),
            fields.get("version", version).strip(),
            tuple(requires),
            entries.get(f"{folder_of(path)}/RECORD"),
        )


def _requirement(text: str, python: Python, file: Path | None) -> Requirement | None:
    """Parse a requirement. None if its marker excludes the target, or it is bad and has no file."""
    try:
        requirement = Requirement(text)
        applies = requirement.marker is None or requirement.marker.evaluate(python.markers())
    except (InvalidRequirement, ValueError, KeyError):
        if file is None:
            return None
        raise NativepkgError(
            f"`{file}` has a requirement that pip refuses: {text}",
            "correct the project's dependencies, and build the wheel again",
        ) from None
    return requirement if applies else None


def installed_path(path: str, *, is_windows: bool = True) -> str:
    """Where a wheel's member is installed, relative to site-packages.

    On Linux, what goes elsewhere keeps its name, since no path there may leave the tree.
    """
    top, _, rest = path.partition("/")
    scheme, _, inner = rest.partition("/")
    if not (top.endswith(".data") and scheme in _SCHEMES and inner):
        return path
    if _SCHEMES[scheme] and not is_windows:
        return path
    path = posixpath.join(_SCHEMES[scheme], inner)
    return path[len(_SITE) :] if path.lower().startswith(_SITE) else path


def import_names(project: str) -> set[str]:
    """The top-level names that a project may well install, in lower case."""
    return {project.replace("-", "_"), project.partition("-")[0]}


@dataclass
class Site:
    """A site-packages folder: the files to check, among those of other packages."""

    python: Python
    catalog: Catalog
    is_pure: bool = False
    """It is a wheel for any platform."""
    is_wheel: bool = True
    """It is one package, and not a folder of packages that are used apart."""
    environment: EnvironmentLayout | None = None
    tree: Tree = field(init=False)
    members: dict[str, str] = field(default_factory=dict)
    """The checked files: from each installed path to the name in the wheel."""
    own: list[InstalledPackage] = field(default_factory=list)
    others: dict[str, InstalledPackage] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """The other packages' files, each with its package's name and version."""
    folders: set[str] = field(default_factory=lambda: {""})
    """In lower case."""

    def __post_init__(self) -> None:
        self.tree = Tree() if self.python.is_windows else ExactTree()

    @property
    def home(self) -> str:
        """Where site-packages lies in the tree."""
        return self.environment.home if self.environment else ""

    def is_inside(self, path: str) -> bool:
        """Whether a path lies in site-packages."""
        if self.home:
            return path.lower().startswith(f"{self.home.lower()}/")
        return not path.startswith(PREFIX)

    def relative(self, path: str) -> str:
        """A path as seen from site-packages, if it lies there."""
        return path[len(self.home) + 1 :] if self.home and self.is_inside(path) else path

    def top_of(self, path: str) -> str:
        """The top-level package, or other folder or file of site-packages, that holds a path."""
        return self.relative(path).partition("/")[0]

    def is_command(self, path: str) -> bool:
        """Whether pip installs a program as a command, or makes a command of its name."""
        if self.top_of(path) in ("bin", "Scripts") or ".data/scripts/" in self.members[path]:
            return True
        name = re.escape(base_name(path).removesuffix(".exe").encode())
        lists = (p for p in self.members if p.endswith(".dist-info/entry_points.txt"))
        return any(re.search(rb"(?m)^%b *=" % name, self.text(file)) for file in lists)

    def listed_but_absent(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each extension that a `RECORD` lists and that has no build here.

        With it come the extensions of that `RECORD` that are still there.
        """
        ending = self.python.extension
        for text in self._records.values():
            listed = re.findall(rf"(?m)^(\w[\w/]*(?:\.[\w-]+)?{re.escape(ending)}),", text)
            found = {path: self.tree.find(path) for path in (join(self.home, p) for p in listed)}
            for path in (path for path in found if found[path] is None):
                builds = (p for p in self.tree.files_in(folder_of(path)) if p.endswith(ending))
                if extension_name(path) not in map(extension_name, builds):
                    yield path, list(filter(None, found.values()))

    def sources(self, top: str) -> list[str]:
        """The Python files of a top-level package."""
        start = join(self.home, f"{top}/")
        return [p for p in self.members if p.startswith(start) and p.endswith(".py")]

    def package_of(self, path: str) -> str:
        """The name under which a file's package is imported, or else its conda package's name."""
        if self.environment and not self.is_inside(path):
            return self.environment.conda_packages.get(path, "")
        top = self.top_of(path)
        if not top.endswith(".libs"):
            return extension_name(top)
        tops = next((tops for tops in self._tops.values() if top in tops), ())
        return min(filter(str.isidentifier, set(tops) - {"__pycache__"}), default=top[:-5])

    def projects_at(self, path: str) -> set[str]:
        """The checked distributions that install into the top-level folder of a path."""
        top = self.top_of(path) if self.is_inside(path) else None
        return {project for project, tops in self._tops.items() if top in tops}

    @cached_property
    def _tops(self) -> dict[str, set[str]]:
        tops = {package.name: import_names(package.name) for package in self.own}
        for name, text in self._records.items():
            listed = set(re.findall(r'^"?(\w[^/\\,"\r\n]*)', text, re.MULTILINE))
            tops[name] = listed or tops[name]
        return tops

    @cached_property
    def _records(self) -> dict[str, str]:
        return {
            package.name: decode(package.record.read(), "replace")
            for package in self.own
            if package.record and package.record.size <= limits.JSON_BYTES
        }

    def is_unrelated(self, path: str, importer: str) -> bool:
        """Whether a file is of a distribution that the importer's neither is nor requires."""
        holders = set() if self.is_wheel else self.projects_at(path)
        return bool(holders) and holders.isdisjoint(self.related_projects(importer))

    def related_projects(self, path: str) -> list[str]:
        """The distributions of a file's package, and all that they require."""
        requires = {package.name: package.requires for package in self.own}
        related = list(self.projects_at(path))
        for project in related:
            related += {canonical(r.name) for r in requires.get(project, ())} - set(related)
        return related

    def install(self, entries: Mapping[str, Entry], location: Path) -> None:
        """Add the files to check."""
        inside = {self.relative(p): entry for p, entry in entries.items() if self.is_inside(p)}
        self.own += _packages_in(inside, self.python, location, is_installed=not self.is_wheel)
        for member, entry in entries.items():
            path = installed_path(member, is_windows=self.python.is_windows)
            self._add(path, entry)
            if entry.link is None:
                self.members[path] = member

    def install_other(self, entries: Mapping[str, Entry], location: Path) -> None:
        """Add another wheel or site-packages folder. Files that are installed already stay."""
        found = list(_packages_in(entries, self.python, location))
        labels = {top: f"{d.name} {d.version}" for d in found for top in import_names(d.name)}
        usual = next(iter(labels.values())) if len(found) == 1 else str(location)
        own = {package.name for package in self.own}
        self.others |= {package.name: package for package in found if package.name not in own}
        for member, entry in entries.items():
            path = installed_path(member, is_windows=self.python.is_windows)
            path = posixpath.normpath(join(self.home, path))
            if self.tree.find(path) is None:
                self.owners[path] = labels.get(self.top_of(path).lower(), usual)
                self._add(path, entry)

    def _add(self, path: str, entry: Entry) -> None:
        self.tree.add(path, entry)
        while (path := folder_of(path).lower()) not in self.folders:
            self.folders.add(path)

    def text(self, path: str) -> bytes:
        """Read a source file. One too large to parse reads as a syntax error."""
        entry = self.tree.entries[self.tree.find(path) or path]
        return entry.read() if entry.size <= LARGEST_SOURCE else b"?"

    def requirements(self) -> dict[str, list[Requirement]]:
        """The requirements of every installed package, by project.

        An environment has none: what it lacks, nothing will install.
        """
        found: dict[str, list[Requirement]] = {}
        is_closed = self.environment is not None and not self.environment.sees_others
        for distribution in () if is_closed else (*self.own, *self.others.values()):
            for requirement in distribution.requires:
                found.setdefault(canonical(requirement.name), []).append(requirement)
        return found

    def required_versions(self, project: str) -> str:
        """The range of a project's versions that all the requirements allow."""
        ranges = (str(required.specifier) for required in self.requirements().get(project, ()))
        return ",".join(filter(None, ranges))

    def unseen(self) -> list[str]:
        """The required projects whose files are not available."""
        present = {*self.others, *(package.name for package in self.own)}
        return [name for name in self.requirements() if name not in present]

    def companions(self, path: str | None = None) -> list[str]:
        """The unseen projects that are pinned to the version of the one that requires them.

        With a path, only those of the package that holds it.
        """
        # What a recipe's package holds is known.
        unseen = set(self.unseen()) - set(map(self.project_of, self.catalog.libraries.values()))
        return [
            canonical(required.name)
            for package in self.own
            if path is None or self.is_wheel or package.name in self.projects_at(path)
            for required in package.requires
            if canonical(required.name) in unseen
            and str(required.specifier) == f"=={package.version}"
        ]

    def unseen_owner(self, path: str) -> str | None:
        """The project that may install a path which is not here."""
        top = self.top_of(path).lower().removesuffix(".libs")
        return next((name for name in self.unseen() if top in import_names(name)), None)

    def project_of(self, library: Library) -> str | None:
        """The package, required or installed, that a recipe names as a source of the library."""
        names = (canonical(s.pypi_project) for s in library.sources if s.pypi_project)
        present = {*self.others, *self.requirements()} - {package.name for package in self.own}
        return next((name for name in names if name in present), None)

    def libraries_by_name(self) -> dict[str, list[str]]:
        """The paths of each lower-case name: the checked files first, then the shallowest."""
        found: dict[str, list[str]] = {}
        paths = filter(_LIBRARY.search, self.tree.paths())
        for path in sorted(paths, key=lambda p: (p in self.owners, p.count("/"), p)):
            found.setdefault(base_name(path).lower(), []).append(
                path if path in self.tree.entries else self.tree.find(path) or path
            )
        return found
