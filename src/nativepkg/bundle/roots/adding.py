"""The files that a recipe names itself: programs, plugins, data, and libraries forced in."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, Link, same_content
from nativepkg.archive.tree import find_on_disk
from nativepkg.binary.raw import is_lfs_pointer
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.environments import path_in_prefix
from nativepkg.bundle.libraries.locations import SearchLocation, folder_location
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.bundle.licences import texts as licences
from nativepkg.bundle.project import Project
from nativepkg.bundle.relocation.scripts import started_programs
from nativepkg.bundle.roots import skipping
from nativepkg.bundle.roots.patterns import NoMatchError, Screen, dangling, expand, named_outright
from nativepkg.bundle.roots.private_keys import holds_private_key
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import Graph, Provider, Role
from nativepkg.loader.hosts import application_folder
from nativepkg.recipe import manifest
from nativepkg.recipe.application import Pattern
from nativepkg.recipe.catalog import Catalog
from nativepkg.run.command import names_absent_program
from nativepkg.sources import gathered
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.files import relative_path
from nativepkg.util.progress import Progress
from nativepkg.util.text import base_name, folder_of, join, matches

_SCRIPTS = (".sh", ".bat", ".cmd", ".ps1", ".py")


def _is_script(entry: DiskEntry) -> bool:
    head = entry.head()
    has_name = entry.path.suffix.lower() in _SCRIPTS and not head.startswith((b"MZ", b"\x7fELF"))
    return has_name or head.startswith(b"#!")


def _refuse_pointer(entry: Entry, source: str) -> None:
    if is_lfs_pointer(entry.head()):
        raise NativepkgError(
            f"`{source}` is a Git LFS pointer, not the file that it stands for",
            "run `git lfs pull`; in GitHub Actions, give the checkout `lfs: true`",
        )


class Roots:
    """Adds the files that a project names to the contents of its bundle."""

    def __init__(self, project: Project, contents: BundleContents, output: Path) -> None:
        self._project, self._layout = project, layout(project.catalog.os)
        self._app, self._contents, self._output = project.application, contents, output
        self.folders: dict[Path, SearchLocation] = {}
        """The folders of the user's own binaries, the first program's first."""
        self.skipped = skipping.Skipped()
        self._applications: dict[Path, str] = {}
        """The folders of hosts' applications, each with its place in the bundle."""

    @cached_property
    def _programs(self) -> Sequence[Pattern]:
        app = self._app
        if app.compile and not app.programs:
            return [Pattern(app.compile.program, "", str(app.file))]
        if not app.programs and not self._project.library:
            raise NativepkgError(
                f"{app.file}: the recipe names no program",
                'add [bundle] with programs = ["build/app.exe"]',
            )
        return app.programs

    @property
    def program_folder(self) -> Path:
        """Where the first program lies, or will once it is compiled."""
        planned = [self._app.folder / folder_of(pattern.glob) for pattern in self._programs]
        return next(iter([*self.folders, *planned, self._app.folder]))

    def add_from_vendor(self, vendor: Vendor, progress: Progress) -> None:
        """Add the roots that come from packages and SDKs. It is the last step."""
        if library := self._project.library:
            self._add_library(vendor.fetcher.fetch_now(library), self._project.catalog)
        self._add_included(vendor)
        if self._app.compile:
            from nativepkg.build.compile import require_shipped

            require_shipped(self._app, (item.entry for item in self._contents.items.values()))
        for top in self._applications:
            progress.say(f"shipping all of {top}: it is the folder of a host's application")
        for line in self.skipped.lines():
            progress.say(line)
        self._layout.keep_attributes(self._contents)

    def _expand(self, pattern: Pattern, kind: FileKind) -> dict[str, DiskEntry]:
        app = self._app
        if kind == FileKind.PROGRAM:
            return expand(pattern, app.folder, self._output)
        # A library that is named outright is wanted, whatever pattern `exclude` has for others.
        is_spared = kind == FileKind.LICENCE or (
            kind != FileKind.DATA
            and any(map(Path.is_file, named_outright([pattern.glob], app.folder)))
        )
        screen = Screen(
            skipping.recipe_files(app.file),
            self._named,
            () if is_spared else app.exclude,
            self.skipped,
        )
        files = expand(pattern, app.folder, self._output, screen)
        for path, entry in files.items():
            # The check reports a plugin that is no binary.
            if kind != FileKind.PLUGIN or not self._layout.is_code(path, entry, is_expected=True):
                _refuse_pointer(entry, str(entry.path))
        return files

    @cached_property
    def _named(self) -> frozenset[Path]:
        app = self._app
        globs = [pattern.glob for pattern in (*app.data, *app.plugins)]
        return named_outright([*globs, *app.include, *app.about.license_file], app.folder)

    def add_own_files(self) -> None:
        """Add the programs, plugins, data and licence files of the recipe."""
        app = self._app
        texts = [
            Pattern(glob, f"{licences.FOLDER}/{app.name}", str(app.file))
            for glob in app.about.license_file
        ]
        for kind, patterns in (
            (FileKind.PROGRAM, self._programs),
            (FileKind.PLUGIN, app.plugins),
            (FileKind.DATA, app.data),
            (FileKind.LICENCE, texts),
        ):
            for pattern in patterns:
                for path, entry in self._expand(pattern, kind).items():
                    if kind == FileKind.PROGRAM and _is_script(entry):
                        self._add_script(entry)
                        continue
                    is_code = self._layout.is_code(path, entry, is_expected=kind == FileKind.PLUGIN)
                    if kind is FileKind.PROGRAM:
                        path = self._place_program(path, entry)
                    self._add_own(
                        path,
                        entry,
                        FileKind.DATA if kind == FileKind.PLUGIN and not is_code else kind,
                    )
        for top, folder in self._applications.items():
            self._add_application(top, folder)

    def _add_script(self, entry: DiskEntry) -> None:
        """An installed package's shell script stands for the programs that it starts."""
        origins, programs = self._contents.origins, list[Path]()
        if not self._project.target.platform.is_windows:
            programs = started_programs(entry.path, origins, self._project.catalog)
        if not programs:
            raise NativepkgError(
                f"`{entry.path}` is a script, not a compiled program",
                "bundle the program that it starts; to ship the script too, list it under `data` "
                "in a recipe",
            )
        files = [entry.path.resolve().with_name(entry.path.name), *programs]
        top = os.path.commonpath([file.parent for file in files])
        place, *paths = (
            path_in_prefix(origins, file) or join("bin", relative_path(file, Path(top)))
            for file in files
        )
        self._add_own(place, entry, FileKind.DATA)
        script = self._contents.items[place]
        script.reason, script.executable = "the script that starts the program", True
        for path, program in zip(paths, programs, strict=True):
            self._add_own(path, DiskEntry(program), FileKind.PROGRAM)
            self._contents.items[path].script = place

    def _place_program(self, path: str, entry: DiskEntry) -> str:
        """Where a program goes. A host's program keeps its place in its application's folder."""
        if self._project.is_whole_folder:
            self._applications[self._app.folder] = ""
            return path
        if top := application_folder(entry, BinaryCache(self._project.catalog)):
            folder = self._applications.setdefault(top, folder_of(path))
            return join(folder, entry.path.resolve().relative_to(top.resolve()).as_posix())
        return self._layout.root_path(path, path_in_prefix(self._contents.origins, entry.path))

    def _add_application(self, top: Path, folder: str) -> None:
        from nativepkg.bundle.apps.hosted import hidden_code

        app, named = self._app, self._named | hidden_code(top)
        screen = Screen(skipping.recipe_files(app.file), named, app.exclude, self.skipped)
        files = expand(Pattern(".", folder, str(top)), top, self._output, screen)
        # PyInstaller copies `libmvec` from the build machine. A whole glibc is there on purpose.
        target = self._project.target
        strips_glibc = not target.platform.is_windows and "libc.so.6" not in map(base_name, files)
        for path, entry in files.items():
            if strips_glibc and target.system.is_fixed(base_name(path)):
                self.skipped.add(skipping.GLIBC, [path])
                continue
            _refuse_pointer(entry, str(entry.path))
            self._add_own(path, entry, FileKind.DATA)

    def _add_own(self, path: str, entry: DiskEntry, kind: FileKind) -> None:
        if path.lower() == manifest.FILE_NAME:
            raise NativepkgError(
                f"`{entry.path}` has the name of the bundle's manifest", "leave it out of `data`"
            )
        folder, location = entry.path.parent, None
        if kind != FileKind.DATA or self._layout.is_code(path, entry, is_expected=False):
            if folder not in self.folders:
                self.folders[folder] = folder_location(folder, "the program's folder", is_own=True)
            location = self.folders[folder]
        reason = {
            FileKind.PROGRAM: "a program",
            FileKind.PLUGIN: "a plugin",
            FileKind.LICENCE: "the program's licence",
        }.get(kind, kind)
        self._contents.add(
            Item(path, entry, "the application", str(entry.path), kind, location, reason=reason)
        )

    def _add_library(self, location: SearchLocation, catalog: Catalog) -> None:
        """Another recipe's file, or one that a build gathered, is only shipped where needed."""
        assert location.package
        library = location.package.release.library
        provided = [
            pattern for group in library.provides if group.fetchable for pattern in group.patterns
        ]
        for name in location.names(self._layout.library_pattern):
            is_claimed = name.lower() in map(str.lower, library.main) or matches(name, provided)
            match = catalog.recipe_match(name)
            is_foreign = match and match.library.name != library.name
            if not is_claimed and (is_foreign or gathered.recorded(location.package, name)):
                continue
            if matches(name, library.main or provided or ["*"]):
                path, found = self._layout.root_path(name), next(location.find(name))
                self._contents.take(path, found, FileKind.PROGRAM, "the library itself")
        if self._layout.has_links:
            self._link_other_names(self._contents.of_kind(FileKind.PROGRAM))
        if not self._contents.items:
            raise NativepkgError(
                f"{location.origin} holds no DLL of its own", "bundle a program that uses it"
            )

    def _link_other_names(self, paths: Sequence[str]) -> None:
        """Make `libx.so` a link to an equal `libx.so.1`, so that a process loads only one copy."""
        items = dict(self._contents.items)
        for path in sorted(paths, key=len):
            longer = (p for p in sorted(paths, key=len, reverse=True) if p.startswith(f"{path}."))
            item = items[path]
            if real := next((p for p in longer if same_content(items[p].entry, item.entry)), None):
                link, reason = Link(base_name(real)), f"another name of {base_name(real)}"
                self._contents.remove([path])
                self._contents.add(
                    Item(path, link, item.origin, item.source, FileKind.LINK, reason=reason)
                )

    def _add_included(self, vendor: Vendor) -> None:
        """`include` takes a library's name, a pattern for names, or a path."""
        home = self._layout.library_folder(self._contents.of_kind(FileKind.PROGRAM)[0])
        for item in self._app.include:
            beside = self._app.folder / item
            if "/" in item or (os.path.lexists(beside) and not beside.is_dir()):
                self._include_path(item, home, vendor)
            elif names := [
                name for location in vendor.locations() for name in location.names(item)
            ]:
                spelled = dict.fromkeys(names) if re.search("[*?]", item) else [item]
                self._contents.included += [join(home, name) for name in spelled]
                for location in vendor.locations():
                    for folder in location.folders:
                        self._refuse_dangling(location, folder, [item], names)
            elif self._include_plugins(item, home, vendor):
                continue
            elif re.search("[*?]", item):
                raise NativepkgError(
                    f"{self._app.file}: `{item}` in `include` matches no library",
                    "add its folder to `search`, or name each file",
                )
            else:
                self._contents.included.append(join(home, item))

    def _include_path(self, item: str, home: str, vendor: Vendor) -> None:
        """A path from the recipe, or else one within a package or an SDK."""
        try:
            files = self._expand(Pattern(item, home, str(self._app.file)), FileKind.INCLUDED)
        except NoMatchError:
            if not self._include_plugins(item.rstrip("/"), home, vendor):
                raise
            return
        for path, entry in files.items():
            self._add_own(path, entry, FileKind.INCLUDED)
        self._contents.included += files

    def _include_plugins(self, item: str, home: str, vendor: Vendor) -> bool:
        files = vendor.plugins(item)
        spelled = item.lower().split("/")
        patterns = [f"**/{item}", f"**/{item}/**"]
        for location, folder in {(f.location, folder_of(f.path)) for f in files.values()}:
            self._refuse_dangling(location, folder, patterns)
        for path, found in files.items():
            if any(part[0] == "." and part not in spelled for part in path.lower().split("/")):
                self.skipped.add(skipping.HIDDEN, [path])
                continue
            if base_name(path).lower() not in spelled and holds_private_key(found.entry):
                self.skipped.add(skipping.KEYS, [path])
                continue
            _refuse_pointer(found.entry, found.source)
            is_code = self._layout.is_code(path, found.entry, is_expected=False)
            kind = FileKind.PLUGIN if is_code else FileKind.DATA
            self._contents.take(join(home, path), found, kind, "included by the recipe")
        return bool(files)

    def _refuse_dangling(
        self,
        location: SearchLocation,
        folder: str,
        patterns: Sequence[str],
        found: Sequence[str] = (),
    ) -> None:
        """A location does not list such links, so a pattern would miss them in silence."""
        on_disk = location.root and not location.package and find_on_disk(location.root, folder)
        for file in sorted(on_disk.iterdir()) if on_disk and on_disk.is_dir() else ():
            is_named = matches(file.name, patterns) or matches(join(folder, file.name), patterns)
            is_wanted = file.name not in found and not matches(file.name, self._app.exclude)
            if is_named and is_wanted and not file.exists():
                raise dangling(str(self._app.file), file)

    def refuse_mistakes(self, graph: Graph) -> None:
        """Raise an error for whatever the recipe names and the bundle does not hold."""
        app = self._app
        owners: dict[Provider | None, str] = {
            Provider.SYSTEM: graph.owner,
            Provider.DRIVER: "NVIDIA's driver",
        }
        shipped = {module.name.lower() for module in graph.modules}
        providers = {edge.need.library.lower(): edge.provider for _, edge in graph.edges()}
        foreign = [
            f"`{name}` is part of {owner}"
            for name in app.include
            if name.lower() not in shipped and (owner := owners.get(providers.get(name.lower())))
        ]
        if foreign:
            raise NativepkgError(
                f"{app.file}: `include` names what is never shipped: {', '.join(foreign)}",
                "remove it, as the customer's machine brings its own; "
                "for a copy that you may redistribute, give its path",
            )
        programs = [
            process.root.path for process in graph.processes if process.role == Role.PROGRAM
        ]
        for word in app.test.command[:1]:
            if names_absent_program(word, programs):
                raise NativepkgError(
                    f"{app.file}: the `command` of [test] runs `{word}`, which is not shipped",
                    suggest(word, programs) if programs else "add it to `programs`",
                )
