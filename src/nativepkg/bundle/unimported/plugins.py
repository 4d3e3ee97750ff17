"""Finding the libraries and helper programs that a bundle needs, though nothing imports them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.environments import SELF_CONTAINED, installed_files
from nativepkg.bundle.libraries.locations import SearchLocation, folder_location
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.bundle.roots.skipping import is_output_folder
from nativepkg.bundle.unimported.absent_compilers import absent_compilers
from nativepkg.bundle.unimported.absent_interpreters import absent_interpreters
from nativepkg.bundle.unimported.absent_settings import absent_settings
from nativepkg.bundle.unimported.broken_plugins import BrokenPlugins
from nativepkg.bundle.unimported.helper_candidates import HelperCandidates
from nativepkg.bundle.unimported.helpers import compiler_packages, mark_started_programs
from nativepkg.bundle.unimported.named_files import libraries_in_data
from nativepkg.bundle.unimported.named_paths import (
    data_of_dependents,
    data_of_requirements,
    data_variables,
    drivers,
    indexed_plugins,
    named_by_own_binary,
    paths_in,
    recommended_plugins,
    relative_folders,
)
from nativepkg.bundle.unimported.other_names import add_aliases, link_included
from nativepkg.bundle.unimported.package_files import (
    FileType,
    PackageEntry,
    PackageFiles,
    package_facts,
)
from nativepkg.bundle.unimported.plugin_signs import (
    Candidate,
    LoadingModule,
    PluginSigns,
    with_links,
)
from nativepkg.cache.cache import Cache
from nativepkg.check.context import CheckContext
from nativepkg.check.report import Finding
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Graph, LoadKind, Module
from nativepkg.loader.target import Target
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.util.text import base_name, folder_of, join, matches


class PluginFinder:
    """Adds plugins to a bundle as roots, and takes out those whose own closure cannot be had."""

    def __init__(
        self,
        contents: BundleContents,
        binaries: BinaryCache,
        target: Target,
        vendor: Vendor,
        files: PackageFiles,
        cache: Cache,
    ) -> None:
        self._cache = cache
        self._contents, self._binaries, self._target = contents, binaries, target
        self._vendor, self._search, self._files = vendor, vendor.environments, files
        self._signs = PluginSigns(target, files.binary)
        self._in_data = lru_cache(partial(libraries_in_data, files))
        self._hosts: dict[Module, LoadingModule] = {}
        self._tried: set[Path] = set()
        self._followed: set[Path] = set()
        self._shipped_names: set[str] = set()
        self._helpers = HelperCandidates(contents, files, is_linux=not target.platform.is_windows)
        self.broken = BrokenPlugins(contents, files, vendor)
        self._hard_linked: dict[tuple[str, int, int], Item] = {}
        """By folder in the bundle, device and inode, the plugins that have several names."""

    def add_more(self, graph: Graph) -> bool:
        """Add what the modules of the graph can load or start. Whether there was any."""
        modules = [module for module in graph.modules if module.binary and not module.member]
        files = {module: self._contents.file_of(module.path) for module in modules}
        on_disk = {module: self._files.real_path(file) for module, file in files.items() if file}
        self._tried.update(on_disk.values())
        is_windows = self._target.platform.is_windows
        for module, file in on_disk.items():
            if module not in self._hosts and self._files.is_open(module.name):
                self._hosts[module] = LoadingModule(module, file, is_windows, self._cache)
        readers = [self._hosts[module] for module in on_disk if module in self._hosts]
        hosts = [host for host in readers if host.is_program or host.opens_libraries]
        starters = [h for h in readers if h.is_program or h.opens_libraries or h.starts_programs]
        shipped = self._files.shipped(graph)
        self._files.compilers.update(compiler_packages(self._contents, readers))
        # What a back end that is loaded by name exports is the entry point of its siblings too.
        by_name = {e.target for _, e in graph.edges() if e.need.kind is LoadKind.RUNTIME}
        by_name -= {e.target for _, e in graph.edges() if e.need.kind is not LoadKind.RUNTIME}
        items = self._contents.items
        linked = [
            m for m in modules if m not in by_name and items[m.path].kind is not FileKind.PLUGIN
        ]
        self._signs.update(modules, linked)
        before = len(self._contents.items)
        self._shipped_names = {
            self._target.os.key(base_name(path)) for path in self._contents.items
        }
        if not is_windows:  # Windows has no links, and looks beside the program before PATH.
            add_aliases(self._contents, on_disk, hosts, self._files.compilers)
            mark_started_programs(self._contents, starters)
        for host in hosts:
            self._add_known(host, on_disk)
            if not self._contents.origins.installed_by(host.file):
                self._add_beside(host)
        helpers = list(self._helpers.find(starters, shipped, self._tried))
        own = [(c, why) for c, why in helpers if c.entry and c.entry.package in shipped]
        self._add_installed(
            [*self._by_paths(readers, shipped), *self._in_environments(hosts, shipped), *own]
        )
        if len(self._contents.items) == before:  # Only now is it known which packages are tools.
            tools = self._without_copies([candidate for candidate, _ in helpers], shipped)
            self._add_installed([pair for pair in helpers if pair[0] in tools])
        self._helpers.add_links()
        if not is_windows:
            link_included(self._contents, self._files)
        return len(self._contents.items) > before

    def _by_paths(
        self, readers: Sequence[LoadingModule], shipped: Mapping[OriginPackage, Environment]
    ) -> Iterator[tuple[Candidate, str]]:
        """The binaries that full paths lead to. Data and variables are noted on the way."""
        files = self._files
        for host in (host for host in readers if host.file not in self._followed):
            self._followed.add(host.file)
            installed, found = self._contents.origins.installed_by(host.file), list[PackageEntry]()
            if installed is None:
                found += named_by_own_binary(host, shipped)
                files.named += filter(files.is_data, found)
            elif installed[0].manager is Manager.PYPI:
                item = self._contents.items[host.module.path]
                item.variables = data_variables(host, installed[1])
                reached = files.relative_folders.setdefault(installed[1], set())
                reached.update((folder, host.file) for folder in relative_folders(host))
            elif installed[0].manager is Manager.CONDA:
                paths = paths_in(host, installed[0])
                files.named += data_of_dependents(paths, *installed, files)
                found += drivers(paths, installed[0], files) if host.opens_libraries else ()
            elif installed[0].manager is Manager.DEB:
                paths = paths_in(host, installed[0])
                files.named += data_of_requirements(paths, *installed, files)
                found += recommended_plugins(paths, *installed, shipped, files)
                found += indexed_plugins(*installed, shipped, files) if host.opens_libraries else ()
            binaries = (FileType.LIBRARY, FileType.PROGRAM)
            entries = {e.file: e for e in found if files.file_type(e.file) in binaries}
            for candidate in self._new(with_links(entries, files.real_path)):
                entry = entries.get(candidate.file) or entries[candidate.names[1]]
                yield candidate._replace(entry=entry), f"a path in `{host.module.name}` leads to it"

    def _add_installed(self, found: Sequence[tuple[Candidate, str]]) -> None:
        reasons = {candidate.entry: (candidate, why) for candidate, why in found if candidate.entry}
        for entry, path in self._files.place(list(reasons)):
            candidate, reason = reasons[entry]
            self._add(candidate, path, reason, self._search.location(candidate.file.parent))
        self._tried.update(candidate.file for candidate, _ in found)

    def _add_known(self, host: LoadingModule, on_disk: Mapping[Module, Path]) -> None:
        """Add the libraries that the host names and a recipe knows. A pinned release wins."""
        assert host.module.binary
        folder = layout(self._target.os.name).library_folder(host.module.path)
        for name in sorted(host.module.binary.mentions):
            match, path = self._binaries.catalog.recipe_match(name), join(folder, name)
            if not match or match.library.supplied_by or match.library.choose == "toolset":
                continue
            if match.library.package_files or self._target.os.key(name) in self._shipped_names:
                continue
            is_systems = self._target.system.has(self._target.os.key(name), self._target.machine)
            if is_systems or self._files.is_excluded(path):
                continue
            found = self._vendor.find(host.module, name)
            if found and (same := self._shipped_as(found.entry, on_disk)):
                self._contents.add_link(same, path)
                self._shipped_names.add(self._target.os.key(name))
            elif found and self.broken.may_ship(found.source):
                path = join(folder, base_name(found.path))
                self._contents.take(
                    path, found, FileKind.PLUGIN, f"a plugin: `{host.module.name}` names it"
                )
                self._contents.items[path].is_discovered = True
                self._shipped_names.add(self._target.os.key(name))

    def _shipped_as(self, entry: Entry, on_disk: Mapping[Module, Path]) -> Item | None:
        """The shipped library that a link on disk is another name of."""
        if not (self._target.os.is_case_sensitive and isinstance(entry, DiskEntry)):
            return None
        real = self._files.real_path(entry.path)
        return next((self._contents.items[m.path] for m in on_disk if on_disk[m] == real), None)

    def _add_beside(self, host: LoadingModule) -> None:
        """Look in a build folder or an SDK, beside the host and in subfolders that it names."""
        top, home = host.file.parent, self._contents.items[host.module.path].location
        assert home
        for folder in (top, *self._named_folders(top, host)):
            location = (
                home if folder == top else folder_location(folder, home.origin, is_own=home.is_own)
            )
            libraries = with_links(self._libraries_in(folder), self._files.real_path)
            for candidate in self._new(libraries):
                inner = candidate.file.relative_to(top).as_posix()
                path = join(host.module.folder, inner)
                why = self._sign_beside(candidate, host)
                if why and not self._files.is_excluded(inner, path):
                    self._add(candidate, path, f"a plugin: {why}", location)

    def _sign_beside(self, candidate: Candidate, host: LoadingModule) -> str | None:
        signs = self._signs
        if candidate.file.parent != host.file.parent:
            in_folder = signs.imports_bundle(candidate)
            weaker = f"`{host.module.name}` names its folder" if in_folder else None
        elif any(self._target.os.key(path.name) in self._shipped_names for path in candidate.names):
            return None  # It ships already, from a location that comes first.
        else:
            weaker = signs.matched(candidate, [host]) or signs.named_after(candidate, [host])
        return signs.named(candidate, [host]) or weaker or signs.entry_point(candidate, [host])

    def _named_folders(self, top: Path, host: LoadingModule, depth: int = 2) -> Iterator[Path]:
        for child in sorted(top.iterdir()) if depth else ():
            is_folder = child.is_dir() and not child.is_symlink()
            if is_folder and host.has_name(child.name) and not is_output_folder(child):
                yield child
                yield from self._named_folders(child, host, depth - 1)

    def _libraries_in(self, folder: Path) -> list[Path]:
        files = (folder / name for name in sorted(os.listdir(folder)))
        named = (file for file in files if self._target.os.has_binary_name(file.name))
        return [file for file in named if not file.name.lower().endswith((".exe", ".pyd"))]

    def _in_environments(
        self, hosts: Sequence[LoadingModule], shipped: Mapping[OriginPackage, Environment]
    ) -> Iterator[tuple[Candidate, str]]:
        signs, loaders = self._signs, {host.file for host in hosts if host.opens_libraries}
        installed = installed_files(self._contents)
        loading = {f.package for f in installed if f.file in loaders}
        plugin_folders = {f.file.parent for f in installed if f.item.kind is FileKind.PLUGIN}
        for environment in dict.fromkeys(shipped.values()):
            inside = [h for h in hosts if h.is_program or environment.prefix in h.file.parents]
            beside: dict[Path, list[LoadingModule]] = {}
            for host in inside:
                beside.setdefault(host.file.parent, []).append(host)
            own = [package for package, env in shipped.items() if env is environment]
            by_name = self._searched_folders(environment, own)
            imported = self._files.module_packages(environment)
            programs = [package for package in own if package in loading & self._files.main]
            for candidate in self._without_copies(self._libraries_of(environment, own), shipped):
                assert candidate.entry
                package, is_apart = candidate.entry.package, candidate.file.parent not in by_name
                among_plugins = is_apart and candidate.file.parent in plugin_folders
                if is_apart and (package in shipped or package in imported):
                    yield candidate, f"a plugin of {package.name}"
                elif why := (
                    signs.named(candidate, inside)
                    or signs.matched(candidate, beside.get(candidate.file.parent, ()))
                    or signs.named_after(candidate, beside.get(candidate.file.parent, ()))
                    or signs.entry_point(candidate, inside, among_plugins=among_plugins)
                    or (is_apart and signs.folder_named(candidate, inside))
                    or self._named_by_data(candidate, programs)
                ):
                    yield candidate, f"a plugin: {why}"
                elif package in loading and self._files.is_only_for_program(candidate.entry):
                    yield candidate, f"a plugin of {package.name}"

    def _named_by_data(self, library: Candidate, programs: Sequence[OriginPackage]) -> str | None:
        """The data of a program names a library of its package, or of one that it depends on."""
        assert library.entry
        _, _, environment, owner = library.entry
        for package in (one for one in programs if owner.name in (one.name, *one.depends)):
            if any(path.name in self._in_data(package, environment) for path in library.names):
                return f"the data of {package.name} names it"
        return None

    def _without_copies(
        self, candidates: Sequence[Candidate], shipped: Mapping[OriginPackage, Environment]
    ) -> list[Candidate]:
        """Drop other packages' copies of the shipped packages' binaries, by name and size."""
        own = {c.file for c in candidates if c.entry and c.entry.package in shipped}
        files = own.union(binary.file for binary in installed_files(self._contents))
        known = {(file.name, file.stat().st_size) for file in files}
        return [
            candidate
            for candidate in candidates
            if candidate.file in own
            or (candidate.file.name, candidate.file.stat().st_size) not in known
        ]

    def _searched_folders(
        self, environment: Environment, packages: Sequence[OriginPackage]
    ) -> set[Path]:
        """The folders whose libraries are there to be imported."""
        if environment.manager in SELF_CONTAINED:
            files = installed_files(self._contents)
            return {f.file.parent for f in files if f.item.kind is not FileKind.PLUGIN}
        folders = {f for p in packages for f in self._search.library_folders(environment, p)}
        if environment.manager is Manager.DEB:
            return {f for f in folders if matches(f.as_posix(), package_facts()["shared"])}
        return folders

    def _libraries_of(
        self, environment: Environment, own: Sequence[OriginPackage]
    ) -> list[Candidate]:
        """The libraries that are yet to be looked at.

        A system holds unrelated packages, so only what the shipped ones require counts there.
        """
        shipped, files = set(own), self._files
        packages: Iterable[OriginPackage] = environment.packages.values()
        if environment.manager is Manager.DEB:
            packages = {p: None for first in own for p in (first, *environment.requirements(first))}
        entries = {
            entry.file: entry
            for package in packages
            for entry in files.of(package, environment, libraries=package not in shipped)
            if files.real_path(entry.file) not in self._tried
            and not files.is_command(entry)
            and files.file_type(entry.file) is FileType.LIBRARY
        }
        candidates = self._new(with_links(entries, files.real_path))
        return [c._replace(entry=entries[c.file]) for c in candidates if c.file in entries]

    def _new(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those that were not looked at yet, and that are not the customer's machine's to bring."""
        return [c for c in candidates if c.file not in self._tried and not self._is_supplied(c)]

    def _is_supplied(self, candidate: Candidate) -> bool:
        system, catalog = self._target.system, self._binaries.catalog
        for name in (self._target.os.key(path.name) for path in candidate.names):
            match = catalog.recipe_match(name)
            if system.is_fixed(name) or system.has(name, self._target.machine):
                return True
            if match and not match.library.package_files:  # `_add_known` sees to it.
                return True
        return False

    def _add(self, candidate: Candidate, path: str, reason: str, location: SearchLocation) -> None:
        self._tried.add(candidate.file)
        binary = self._files.binary(candidate.file)
        is_helper = self._files.file_type(candidate.file) in (FileType.PROGRAM, FileType.DATA)
        fits = binary.machine in (self._target.machine, "any") if binary else is_helper
        if not fits or self._contents.holds(path) or not self.broken.may_ship(str(candidate.file)):
            return
        kind = FileKind.DATA if is_helper else FileKind.PLUGIN
        item = Item(
            path,
            DiskEntry(candidate.file),
            location.origin,
            str(candidate.file),
            kind,
            location,
            reason=reason,
        )
        item.executable, item.is_discovered = is_helper, True
        item.is_incidental = not is_helper and self._is_incidental(candidate)
        real = item if is_helper else self._first_name(item, candidate.file)
        if real is item:
            self._contents.add(item)
        else:
            self._contents.add_link(real, path)
        for link in candidate.names[1:] if self._target.os.is_case_sensitive else ():
            other = join(folder_of(path), link.name)
            if link.parent == candidate.file.parent and not self._contents.holds(other):
                self._contents.add_link(real, other)

    def _is_incidental(self, plugin: Candidate) -> bool:
        """Whether a plugin is only there because its package was built with every option.

        conda and dpkg install what a package needs. A wheel or a build may leave CUDA to others.
        """
        if self._target.gpus or self._vendor.fetcher.is_cuda_named:
            return False
        if any(self._binaries.catalog.recipe_match(path.name) for path in plugin.names):
            return False
        package = self._contents.origins.package_of(plugin.file)
        return bool(package and package.manager in (Manager.CONDA, Manager.DEB))

    def _first_name(self, plugin: Item, file: Path) -> Item:
        """The plugin in the same folder that this one is a hard link of, or else itself.

        glibc takes the two for one library, so a symbolic link will do. A helper is another
        matter: it may ask for the name of its real file.
        """
        status = file.stat()
        if status.st_nlink < 2 or not self._target.os.is_case_sensitive:
            return plugin
        key = (folder_of(plugin.path), status.st_dev, status.st_ino)
        return self._hard_linked.setdefault(key, plugin)

    def left_out(self, graph: Callable[[], Graph]) -> Iterator[Finding]:
        """The findings for plugins that would not load, and for what else does not ship."""
        yield from self.broken.left_out()
        hosts = [host for host in self._hosts.values() if host.module.path in self._contents.items]
        if not self.broken.held_back:
            yield from absent_interpreters(self._contents, hosts, self._files.main, graph)
        if not self._target.platform.is_windows:
            yield from absent_settings(self._contents, hosts)
            yield from absent_compilers(self._contents, hosts, self._files)

    def drop_broken(self, context: CheckContext) -> bool:
        """Mark each plugin with an error as broken. Whether there were any.

        Such a plugin may have been the only reason for others, so then all that was discovered
        goes, and `add_more` starts again.
        """
        if not self.broken.drop(context):
            return False
        for found in (self._tried, self._followed, self._helpers.links, self._files.named):
            found.clear()
        self._hard_linked.clear()
        return True
