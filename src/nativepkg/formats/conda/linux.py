"""Where a Linux bundle's files go in a conda environment, and the run paths that this needs.

A program's bundle lies in a private folder, with a link to each program in `bin`. A library's own
files go straight into the environment, and only what it vendors lies in the private folder.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nativepkg.archive.entry import Link
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.layout import LIB
from nativepkg.bundle.linux.patching import RunPath, with_run_path
from nativepkg.bundle.relocation.launchers import ShellLauncher
from nativepkg.check.linux.libraries import run_path_entry
from nativepkg.check.report import LinuxRequirements
from nativepkg.formats.conda.planning import CondaPlanner, Placed, moved_items
from nativepkg.inputs.conda import manifest_place, private_folder
from nativepkg.loader.graph import Module
from nativepkg.recipe.manifest import FILE_NAME
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, folder_of, join, matches


class LinuxPlanner(CondaPlanner):
    """Lays out a conda package for Linux."""

    sdk_top = ""
    library_folder = LIB
    ships_licences = True

    def _is_program(self, item: Item) -> bool:
        return item.kind is FileKind.PROGRAM and item.executable

    def _system_specs(self) -> tuple[str, ...]:
        needs = self._release.report.requirements
        assert isinstance(needs, LinuxRequirements)
        return (f"__glibc >={needs.glibc.version}",) if needs.glibc else ()

    def _lay_out(self, items: Sequence[Item]) -> Placed:
        if script := next((item.script for item in items if item.script), None):
            raise NativepkgError(
                f"`{script}` is a script, whose paths would not lead to a conda package's data",
                "choose another `--format`, or name the program that it starts",
            )
        private = private_folder(self._name, OsName.LINUX)
        items = [item for item in items if item.kind is not FileKind.DOCTOR]
        programs = [item.path for item in items if self._is_program(item)]
        public = set() if programs else self._own_paths(items)
        moved = {i.path: i.path if i.path in public else join(private, i.path) for i in items}
        items = [self._relaunched(item, items) for item in self._with_run_paths(items, moved)]
        if programs:
            commands = [item.path for item in items if item.kind is FileKind.LAUNCHER]
            links = {
                f"bin/{base_name(p)}": Link(f"../{moved[p]}") for p in commands or programs[::-1]
            }
            return Placed(items, FILE_NAME, private, links)
        # A linker looks for the name without a version.
        versioned = (path for path in sorted(public) if folder_of(path) == LIB and ".so." in path)
        links = {path.partition(".so.")[0] + ".so": Link(base_name(path)) for path in versioned}
        links = {path: link for path, link in links.items() if path not in public}
        manifest = manifest_place(self._name, OsName.LINUX)
        return Placed(moved_items(items, moved), manifest, "", links)

    def _own_paths(self, items: Sequence[Item]) -> set[str]:
        """The files of the same package as the roots."""

        def owner(item: Item) -> object:
            return item.attribution and item.attribution.package

        own = {owner(item) for item in items if item.kind is FileKind.PROGRAM}
        paths = {i.path for i in items if i.kind is not FileKind.LICENCE and owner(i) in own}
        find = self._plan.installation.tree.find
        return {item.path for item in items if find(item.path) in paths}

    def _relaunched(self, item: Item, items: Sequence[Item]) -> Item:
        old = item.entry
        if not isinstance(old, ShellLauncher):
            return item
        folders = {
            number: folder
            for number, folder in old.descriptors.items()
            if not folder or any(other.path.startswith(f"{folder}/") for other in items)
        }
        variables = self._still_shipped(old.variables, items)
        return replace(item, entry=ShellLauncher(old.program, variables, folders))

    def _with_run_paths(self, items: Sequence[Item], moved: Mapping[str, str]) -> Iterator[Item]:
        """Lead each file to the libraries that no longer lie where the bundle had them."""
        wanted: dict[str, set[str]] = {}
        for process, edge in self._plan.graph.edges():
            importer, target = edge.importer.path, edge.target
            if not target or target.host or target.member or importer not in moved:
                continue
            if target.path not in moved:
                folder = LIB
            elif (moved[importer] == importer) != (moved[target.path] == target.path):
                folder = folder_of(moved[target.path])
            else:
                continue
            # The root must find a dependency's newer C++ runtime before the system's is loaded.
            for path in (importer, process.root.path):
                wanted.setdefault(path, set()).add(folder)
        modules = {module.path: module for module in self._plan.graph.modules if not module.host}
        for item in items:
            if item.path in wanted and self._may_edit(module := modules[item.path]):
                item = self._with_run_path(item, module, moved[item.path], wanted[item.path])
            yield item

    def _may_edit(self, module: Module) -> bool:
        libraries = self._binaries.catalog.libraries.values()
        return not module.is_nvidias and not any(
            matches(module.name, lib.unchanged) for lib in libraries
        )

    def _with_run_path(self, item: Item, module: Module, path: str, folders: set[str]) -> Item:
        """The private folders go before the environment's, where any package may add a name."""
        assert module.binary
        old, placed = RunPath.of(module.binary), self._binaries.at(path, item.entry)
        first = (run_path_entry(placed, folder) for folder in sorted(folders - {LIB}))
        last = [run_path_entry(placed, LIB)] if LIB in folders else []
        new = old._replace(entries=tuple(dict.fromkeys([*first, *old.entries, *last])))
        if new == old:
            return item
        entry = with_run_path(item.path, item.entry, new, self._downloads.cache)
        return replace(item, entry=entry, original=item.original or item.entry)
