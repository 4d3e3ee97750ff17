"""Turning the files that a run used into additions to the recipe."""

import json
import os
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.environments import (
    Anchor,
    EnvironmentSearch,
    Placement,
    installed_files,
)
from nativepkg.bundle.roots.skipping import is_hidden, project_of, recipe_files, why_private
from nativepkg.bundle.unimported.package_files import FileType, PackageFiles
from nativepkg.check.context import CheckContext
from nativepkg.check.platform_rules import platform_rules
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager
from nativepkg.recipe.application import Application, Pattern
from nativepkg.recipe.manifest import Manifest, ManifestFile
from nativepkg.run.origins import is_driver
from nativepkg.util.files import real_location, relative_path
from nativepkg.util.text import base_name, folder_of, join


@dataclass
class LearnedFiles:
    """What a recipe lacks. The paths in the bundle may start with `../`."""

    data: dict[Path, str] = field(default_factory=dict)
    plugins: dict[Path, str] = field(default_factory=dict)
    include: list[Path] = field(default_factory=list)
    imported: list[Path] = field(default_factory=list)
    """Libraries that follow from the others' imports."""
    above: str = ""
    """The folders that a Windows bundle has to move into, so that `../` stays inside it."""
    refused: list[Path] = field(default_factory=list)
    """What the run read and is never shipped unasked."""


class SourceFolders:
    """The environments, search folders and program folders that a plan was made from."""

    def __init__(self, plan: Plan, app: Application) -> None:
        self._plan, self._app = plan, app
        self.contents = contents = BundleContents(plan.installation.tree)
        contents.items = {item.path: item for item in plan.items}
        self._search = EnvironmentSearch(contents.origins, plan.target)
        self._placement = Placement(contents, self._search)
        self._files = PackageFiles(contents, plan.installation.binaries, self._search, app.exclude)
        programs = plan.installation.declared.programs
        paths = dict.fromkeys([*programs, *contents.items])  # The first that was named is run.
        listed = (
            ManifestFile(i.path, 0, "", "", str(i.kind), i.needed_by, "", "")
            for i in (contents.items[path] for path in paths)
        )
        manifest = Manifest(app.name, "", app.settings, tuple(listed), (), app.test)
        installation = replace(plan.installation, manifest=manifest)
        self.context = CheckContext(
            installation, plan.target, plan.graph, plan.rules, platform_rules(plan.target.os.name)
        )
        self.installed = installed_files(contents)
        self.binaries = {
            path: file
            for path in paths
            if (file := contents.file_of(path)) and contents.items[path].kind is not FileKind.DATA
        }
        """By their path in the bundle, the binaries that came from this machine."""
        self._home = layout(plan.target.os.name).library_folder(programs[0])
        own = (self.binaries[path].resolve().parent for path in programs if path in self.binaries)
        self._folders = [*own, *(folder.resolve() for folder in app.search)]
        around = (env for top in self._folders for env in contents.origins.environments_at(top))
        self.environments = list(
            dict.fromkeys([*(file.environment for file in self.installed), *around])
        )

    def library_folders(self) -> list[Path]:
        """Where the plan's libraries lie, and where their environments keep others."""
        private = [env for env in self.environments if env.manager is not Manager.DEB]
        linked = (
            file.resolve().parent
            for path, file in self.binaries.items()
            if folder_of(path) == self._home
        )
        searched = (top / sub for top in self._app.search for sub in ("", "bin", "lib"))
        of_environments = (top for env in private for top in self._search.library_folders(env))
        folders = (folder.resolve() for folder in (*searched, *linked, *of_environments))
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]

    def additions(self, files: Sequence[Path], by_name: Collection[Path]) -> LearnedFiles:
        """Sort the files that a run read by the recipe key that ships them."""
        found, key = LearnedFiles(), self._plan.target.os.key
        shipped = {
            (real_location(entry.path), key(base_name(item.path)))
            for item in self._plan.items
            if isinstance(entry := item.original or item.entry, DiskEntry)
        }
        imported = {key(name) for file in files for name in self._imports(file)}
        for file in sorted(files):
            kind = self._files.file_type(file)
            is_library = kind is FileType.LIBRARY
            if (file, key(file.name)) in shipped or not kind:
                continue
            if is_library and self._is_supplied(file.name):
                continue
            is_searched = is_library and (file in by_name or key(file.name) in imported)
            if is_searched and self.holds_library(file.name):
                continue
            path = self._place(file) if self._may_ship(file) else None
            if path is None or self._files.is_excluded(path):
                found.refused.append(file)
            elif is_library and key(file.name) in imported:
                found.imported.append(file)
            elif is_searched:
                found.include.append(file)
            elif not self.contents.holds(path):
                (found.plugins if is_library else found.data)[file] = path
                found.above = max(found.above, self._above(file, path), key=len)
        return found

    def holds_library(self, name: str) -> bool:
        """Whether the plan has a library of this name."""
        key = self._plan.target.os.key
        return any(key(base_name(path)) == key(name) for path in self.contents.items)

    def _imports(self, file: Path) -> Iterator[str]:
        if self._files.file_type(file) in (FileType.LIBRARY, FileType.PROGRAM):
            binary = self._plan.installation.binaries.facts(file.name, DiskEntry(file))[0]
            yield from (item.library for item in binary.imports) if binary else ()

    def _is_supplied(self, name: str) -> bool:
        system, name = self._plan.target.system, self._plan.target.os.key(name)
        is_systems = system.is_fixed(name) or system.has(name, self._plan.target.machine)
        return is_systems or is_driver(self.context, name)

    def _environment(self, file: Path) -> Environment | None:
        around = self.contents.origins.environments_of(file)
        return next((env for env in around if env in self.environments), None)

    def _top(self, file: Path) -> Path | None:
        """The source folder that holds a file. A home or temporary folder is none."""
        environment = self._environment(file)
        if environment and environment.manager is Manager.DEB:
            return file.parent if environment.owner(file) else None
        general = [
            Path(os.path.realpath(p)) for p in (os.path.expanduser("~"), tempfile.gettempdir())
        ]
        tops = [*([environment.prefix] if environment else []), *self._folders]
        usable = (top for top in tops if not any(path.is_relative_to(top) for path in general))
        return next(filter(file.is_relative_to, usable), None)

    def _may_ship(self, file: Path) -> bool:
        real = file.resolve()
        for path in (file, real):
            if not (top := self._top(path)):
                return False
            steps = [path, *path.parents][: len(path.relative_to(top).parts)]
            is_installed = self.contents.origins.installed_by(path)
            if not is_installed and any(map(is_hidden, steps)):
                return False
        return not why_private(real, recipe_files(self._app.file))

    def _place(self, file: Path) -> str | None:
        """Keep a file where the nearest shipped binary of its source folder expects it."""
        path = None
        if (environment := self._environment(file)) and (package := environment.owner(file)):
            path = self._placement.path_of(file, environment, package)
        if path is None:
            path = Anchor(*self._anchor(file)).path_of(file)
        if not path.startswith("../"):
            return path
        return path if self._plan.target.platform.is_windows and self._above(file, path) else None

    def _anchor(self, file: Path) -> tuple[Path, str]:
        top = self._top(file)
        assert top
        anchors = [
            (binary.resolve().parent, folder_of(path))
            for path, binary in self.binaries.items()
            if binary.resolve().is_relative_to(top)
        ]
        usual = (top, self._home if self._plan.target.platform.is_windows else "")
        return min(anchors, key=lambda a: relative_path(file, a[0]).count("../"), default=usual)

    def _above(self, file: Path, path: str) -> str:
        levels = path.split("/").count("..")
        disk, folder = self._anchor(file)
        top = disk.parts[1 : len(disk.parts) - len(Path(folder).parts)]
        return "/".join(top[-levels:]) if 0 < levels <= len(top) else ""


def with_additions(app: Application, plan: Plan, additions: LearnedFiles) -> Application:
    """The recipe with the learned files in its keys."""
    nested = _nested_in(app, plan)
    paths = [*additions.data.values(), *additions.plugins.values()]
    is_inside = all(path.startswith(f"{nested}/") for path in paths) and not additions.above
    top = "" if is_inside else join(additions.above, nested).strip("/")

    def merged(patterns: Sequence[Pattern], learned: dict[Path, str]) -> tuple[Pattern, ...]:
        if not learned and not top:
            return tuple(patterns)
        moved = [p._replace(folder=join(top, _folder(p, app)).strip("/")) for p in patterns]
        for file, path in learned.items():
            inner = path[len(nested) + 1 :] if is_inside else join(additions.above, path)
            moved.append(Pattern(file.as_posix(), folder_of(posixpath.normpath(inner)), "--learn"))
        return tuple(moved)

    return replace(
        app,
        programs=merged(app.programs, {}),
        data=merged(app.data, additions.data),
        plugins=merged(app.plugins, additions.plugins),
        include=tuple(dict.fromkeys([*app.include, *(file.name for file in additions.include)])),
    )


def recipe_lines(before: Application, after: Application) -> list[str]:
    """TOML for each key of `[bundle]` that differs, or for all that a new recipe needs."""
    home = after.folder if after.file else Path()

    def spelled(glob: str | Path) -> str:
        path = Path(os.path.abspath(after.folder / glob))
        is_near = path.is_relative_to(project_of(home))
        return relative_path(path, home.resolve()) if is_near else path.as_posix()

    def is_changed(key: str) -> bool:
        value = getattr(after, key)
        return bool(value) and (not after.file or value != getattr(before, key))

    lines = []
    if is_changed("include"):
        lines += _toml_list("include", after.include)
    if is_changed("search"):
        lines += _toml_list("search", (spelled(folder.absolute()) for folder in after.search))
    for key in filter(is_changed, ("programs", "plugins", "data")):
        folders: dict[str, list[str]] = {}
        for pattern in getattr(after, key):
            folders.setdefault(_folder(pattern, after) or ".", []).append(spelled(pattern.glob))
        for folder, globs in folders.items():
            is_plain = key == "programs" and list(folders) == ["."]
            lines += _toml_list(key if is_plain else f"{key}.{_toml(folder)}", globs)
    return lines


def _toml_list(key: str, values: Iterable[str]) -> list[str]:
    texts = list(map(_toml, values))
    if len(texts) == 1:
        return [f"{key} = [{texts[0]}]"]
    return [f"{key} = [", *(f"  {text}," for text in texts), "]"]


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _nested_in(app: Application, plan: Plan) -> str:
    """The folder that a Windows bundle was moved into, to make room for `../share`."""
    if not plan.target.platform.is_windows or not app.programs:
        return ""
    stated = len(Path(app.programs[0].folder or "").parts)
    parts = Path(plan.installation.declared.programs[0]).parent.parts
    return "/".join(parts[: len(parts) - stated])


def _folder(pattern: Pattern, app: Application) -> str:
    """Where a pattern's files go. A list keeps the name of the folder that they lie in."""
    if pattern.folder is not None:
        return pattern.folder
    base = app.folder / re.sub(r"[^/]*[*?].*", "", pattern.glob)
    base = base.parent if base.is_file() else base
    return "" if app.folder.resolve().is_relative_to(base.resolve()) else base.name
