"""Finding the environments around a file, and the package that it belongs to."""

import os
from pathlib import Path

from nativepkg.origins.conan import ConanPackageFolder
from nativepkg.origins.conda import CondaEnvironment
from nativepkg.origins.dpkg import DpkgRoot
from nativepkg.origins.environment import Environment
from nativepkg.origins.npm import NodeModules
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.origins.pypi import SitePackages
from nativepkg.origins.records import list_folder
from nativepkg.origins.vcpkg import VcpkgTriplet

LAYOUTS: tuple[type[Environment], ...] = (
    CondaEnvironment,
    SitePackages,
    VcpkgTriplet,
    ConanPackageFolder,
    NodeModules,
    DpkgRoot,
)


class Origins:
    """Make one for a run: it looks at each folder and reads each record once."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, list[Environment]] = {}
        self._by_file: dict[Path, tuple[Environment, OriginPackage] | None] = {}
        self._by_prefix: dict[tuple[Manager, Path], Environment] = {}
        self._real: dict[Path, Path] = {}
        self._around: dict[Path, list[Environment]] = {}

    def real_path(self, path: Path) -> Path:
        """A path with its links resolved. Its folder is resolved once for all of its files."""
        if path not in self._real:
            # Windows also has junctions and short names, which `islink` does not show.
            if os.name == "nt" or path.name in ("", "..") or os.path.islink(path):
                self._real[path] = Path(os.path.realpath(path))
            else:
                parent = path.parent
                folder = self.real_path(parent)
                self._real[path] = path if folder == parent else folder / path.name
        return self._real[path]

    def _spellings(self, path: Path) -> list[Path]:
        """A file's real path, and then its path as a link in a real folder."""
        real = self.real_path(path)
        return [real] if real == path else [real, self.real_path(path.parent) / path.name]

    def _environments_around(self, folder: Path) -> list[Environment]:
        if folder not in self._around:
            folders = (folder, *folder.parents)
            self._around[folder] = [env for above in folders for env in self._found_at(above)]
        return self._around[folder]

    def environments_of(self, path: Path) -> list[Environment]:
        """The environments that a file lies in, innermost first."""
        return list(
            dict.fromkeys(
                environment
                for spelling in self._spellings(path)
                for environment in self._environments_around(spelling.parent)
                if environment.covers(spelling)
            )
        )

    def environments_at(self, folder: Path) -> list[Environment]:
        """The environments that a search folder is, leads to or lies in, nearest first."""
        folder = Path(os.path.realpath(folder))
        below = [
            self._open(layout, prefix)
            for layout in LAYOUTS
            for prefix in layout.prefixes_below(folder)
        ]
        around = [
            environment
            for parent in folder.parents
            for environment in self._found_at(parent)
            if folder.is_relative_to(environment.prefix) and environment.covers(folder)
        ]
        return list(dict.fromkeys([*self._found_at(folder), *below, *around]))

    def installed_by(self, path: Path) -> tuple[Environment, OriginPackage] | None:
        """The package that put a file there, with its environment."""
        if path not in self._by_file:
            self._by_file[path] = self._look_up(path)
        return self._by_file[path]

    def _look_up(self, path: Path) -> tuple[Environment, OriginPackage] | None:
        environments = self.environments_of(path)
        for environment in environments:
            package = environment.owner_among(self._spellings(path))
            if package is None:
                continue
            # Python packages from conda and Debian have a wheel's records too.
            others = (other for other in environments if other.manager is not Manager.PYPI)
            if package.manager is Manager.PYPI and any(
                other.owner(package.record) and other.owner(path) for other in others
            ):
                continue
            return environment, package
        return None

    def package_of(self, path: Path) -> OriginPackage | None:
        """Whose code a file is. For a library vendored in a wheel, that is not the wheel."""
        if found := self.installed_by(path):
            environment, package = found
            return environment.vendored_package(path) or package
        return None

    def _found_at(self, folder: Path) -> list[Environment]:
        if folder not in self._by_folder:
            names = set(list_folder(folder))
            self._by_folder[folder] = [
                self._open(layout, prefix)
                for layout in LAYOUTS
                for prefix in layout.prefixes_at(folder, names)
            ]
        return self._by_folder[folder]

    def _open(self, layout: type[Environment], prefix: Path) -> Environment:
        prefix = Path(os.path.realpath(prefix))
        return self._by_prefix.setdefault((layout.manager, prefix), layout(prefix))
