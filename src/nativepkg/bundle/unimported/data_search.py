"""The data that Linux libraries look for along the desktop's search paths."""

import posixpath
from collections.abc import Iterator

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.relocation.variables import BUNDLE, Precedence, Variable, variable
from nativepkg.bundle.unimported.package_files import PackageEntry, package_facts
from nativepkg.loader.graph import Graph
from nativepkg.origins.package import Manager
from nativepkg.recipe.catalog import Catalog
from nativepkg.util.text import folder_of, matches


def databases(contents: BundleContents, graph: Graph) -> Iterator[PackageEntry]:
    """The generated databases that a system's modules read.

    Each counts as a file of the requirement that fills its folder.
    """
    for module in graph.modules:
        file = contents.file_of(module.path)
        installed = contents.origins.installed_by(file) if file else None
        if not (module.binary and installed and installed[0].manager is Manager.DEB):
            continue
        environment, own = installed
        for symbol, below in package_facts()["data_search"]["databases"].items():
            name = f"usr/share/{below}"
            if module.binary.elf.imports_any([symbol]):
                for package in environment.requirements(own):
                    if any(other.startswith(f"{folder_of(name)}/") for other in package.files):
                        yield PackageEntry(environment.prefix / name, name, environment, package)
                        break


def search_variables(contents: BundleContents, graph: Graph, catalog: Catalog) -> list[Variable]:
    """The variables that lead those libraries to the bundle's data, spare settings and plugins."""
    return [
        *_data_folders(contents, graph),
        *_spare_settings(contents),
        *_plugin_folders(contents, graph, catalog),
    ]


def _plugin_folders(contents: BundleContents, graph: Graph, catalog: Catalog) -> Iterator[Variable]:
    """A system's library may join its plugins' path from pieces, which no edit can redirect."""
    folders: dict[str, set[str]] = {}
    for module in graph.modules:
        for group in (g for g in catalog.groups(module.name) if g.plugin_variable):
            file = contents.file_of(module.path)
            installed = contents.origins.installed_by(file) if file else None
            if installed and installed[0].manager is Manager.DEB:
                folder = posixpath.join(folder_of(module.path), group.plugin_folder)
                if any(item.path.startswith(f"{folder}/") for item in contents.items.values()):
                    folders.setdefault(group.plugin_variable, set()).add(f"{BUNDLE}/{folder}")
    for name, paths in folders.items():
        yield variable(name, ":".join(sorted(paths)))


def _spare_settings(contents: BundleContents) -> Iterator[Variable]:
    for spare in package_facts()["spare_settings"]:
        item = contents.items.get(file := f"{spare['folder']}/{spare['file']}")
        if item and item.owner and item.owner.manager is Manager.DEB:
            value = f"{BUNDLE}/{spare['folder']}"
            yield Variable(spare["variable"], value, Precedence.DEFAULT, unless_file=f"/{file}")


def _data_folders(contents: BundleContents, graph: Graph) -> list[Variable]:
    """The variable that puts the bundle first in the search path, if that has anything to give."""
    search = package_facts()["data_search"]
    patterns = [f"share/{pattern}" for pattern in search["files"]]
    if not any(matches(item.path, patterns) for item in contents.items.values()):
        return []
    if not any(m.binary and m.binary.elf.imports_any(search["readers"]) for m in graph.modules):
        return []
    return [variable(search["variable"], f"{BUNDLE}/share")]
