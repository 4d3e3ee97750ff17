"""What became of the files, folders and variables of the environments behind a bundle."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.libraries.environments import EnvironmentSearch, Placement, installed_files
from nativepkg.bundle.relocation.variables import (
    BUNDLE,
    Precedence,
    Variable,
    combined,
    from_activation,
    variable,
)
from nativepkg.bundle.relocation.wrappers import wrappers
from nativepkg.bundle.unimported.package_files import is_shared, package_facts
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, folder_of


class ShippedPaths:
    """Tells what became of the files and folders of the environments that a bundle came from."""

    def __init__(
        self, contents: BundleContents, binaries: BinaryCache, search: EnvironmentSearch
    ) -> None:
        self._os, self._placement = binaries.os, Placement(contents, search)
        self._binaries = binaries
        self._files = {item.path for item in contents.items.values()}
        self._installed = installed_files(contents)
        self.wrappers = list(wrappers(contents, self._os.path_separator))
        self.packages: dict[OriginPackage, Environment] = {}
        """Without those of which a recipe says all that they need."""
        for item, _, environment, package in self._installed:
            match = binaries.catalog.recipe_match(base_name(item.path))
            if match is None or match.library.package_files:
                self.packages[package] = environment
        self.environments = list(dict.fromkeys(file.environment for file in self._installed))
        data = set(contents.of_kind(FileKind.DATA))
        data.update([path for path in contents.items if contents.tree.find(path) in data])  # Links.
        self._stems = {posixpath.splitext(path)[0] for path in data}
        self._folders: set[str] = set()
        """Those that hold something that no import leads to."""
        for item in contents.items.values():
            if item.path in data or item.kind is FileKind.PLUGIN or item.is_discovered:
                if folder_of(item.path) not in self._folders:
                    self._folders.update(map(str, PurePosixPath(item.path).parents))
                self._folders.update([""] if item.owner else [])
            if item.kind is FileKind.DATA and item.owner:
                for environment in self.environments:
                    if environment.packages.get(item.owner.name) == item.owner:
                        self.packages[item.owner] = environment

    def place_of(
        self, environment: Environment, name: str, package: OriginPackage | None = None
    ) -> str | None:
        """Where a path below the prefix lies in the bundle, or would if it were shipped."""
        path = self._placement.path_of(environment.prefix / name, environment, package)
        return None if path is None or path.split("/")[0] == ".." else path

    def path_of(
        self, environment: Environment, name: str, package: OriginPackage | None = None
    ) -> str | None:
        """Where a path below the prefix lies in the bundle, if it ships."""
        path = self.place_of(environment, name, package)
        return path if path in self._files or path in self._folders else None

    def is_folder(self, path: str) -> bool:
        """Whether the bundle has data or plugins below this path."""
        return path in self._folders

    def leads_to_shipped(self, environment: Environment, name: str) -> bool:
        """Whether a baked path names what ships, or a place in a shipped folder of a package."""
        if environment.manager is Manager.DEB and is_shared(name):
            return False  # The customer's system has that folder too.
        if self.path_of(environment, name) is not None:
            return True
        if self._is_stem_of_data(environment, name):
            return True
        folder = folder_of(name)
        is_pattern = not is_shared(folder) and not os.path.lexists(environment.prefix / name)
        is_pattern = is_pattern and os.path.isdir(environment.prefix / folder)
        return is_pattern and self.path_of(environment, folder) is not None

    def _is_stem_of_data(self, environment: Environment, name: str) -> bool:
        """Whether data ships under the name with an extension, which a program may append."""
        path = self.place_of(environment, name)
        return not is_shared(name) and path in self._stems

    def lies_deep(self, program: Item) -> bool:
        """Whether a package's program kept a path where a customer would not look for it."""
        is_installed = any(file.item is program for file in self._installed)
        return is_installed and self._os.is_case_sensitive and program.path.count("/") > 1

    def variables(self) -> Iterator[Variable]:
        """What the shipped packages' scripts set, as far as it concerns the bundle."""
        yield from self._homes()
        yield from combined(self._of_wheels(), self._os.path_separator)
        for package, environment in sorted(self.packages.items(), key=lambda pair: pair[0].name):
            activation = environment.activation(package, self._os.name)
            for name, value in activation.variables.items():
                found = from_activation(name, value, partial(self.path_of, environment))
                if found and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                    is_default = name in environment.activation_defaults(package, self._os.name)
                    yield found._replace(precedence=Precedence.DEFAULT) if is_default else found

    def _of_wheels(self) -> list[Variable]:
        """The last value that each wheel gives to each variable, the programs' wheels first."""
        main = {one.package for one in self._installed if one.item.kind is FileKind.PROGRAM}
        in_order = sorted(self.wrappers, key=lambda one: one.binary.package not in main)
        last: dict[tuple[OriginPackage, str], Variable] = {}
        for (_, _, environment, package), _, values in in_order:
            shipped = partial(self.path_of, environment, package=package)
            known = (from_activation(name, v, shipped) for name, v in values.items() if v)
            last |= {(package, one.name): one for one in known if one}
        return list(last.values())

    def _homes(self) -> Iterator[Variable]:
        """The variables that lead a system's embedded interpreter to its standard library."""
        for item, _, environment, _ in self._installed:
            if environment.manager is Manager.DEB and item.kind is None:
                binary = self._binaries.facts(item.path, item.entry)[0]
                for group in package_facts()["interpreted"]:
                    if "home" in group and binary and binary.exports.find(group["symbol"]):
                        yield variable(group["home"], BUNDLE)

    def unread_scripts(self) -> Iterator[Finding]:
        """A warning for each activation script that may set more than was understood."""
        for package, environment in self.packages.items():
            for script in environment.activation(package, self._os.name).not_understood:
                yield Finding(
                    code=Code.BAKED_PATH,
                    severity=Severity.WARNING,
                    library=base_name(script),
                    message=f"an activation script of {package.name} was not fully understood",
                    notes=(f"`{environment.prefix / script}` may set variables that it needs",),
                    help="read the script, and set what matters with `env` in the recipe",
                )
