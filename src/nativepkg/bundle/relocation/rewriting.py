"""Rewriting the paths into environments that a bundle's files hold."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from string import digits

from nativepkg.archive.entry import Link, same_content
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.linux.descriptors import Descriptors
from nativepkg.bundle.linux.patching import Replacement, with_replacements
from nativepkg.bundle.relocation.baked_paths import BakedPath
from nativepkg.bundle.relocation.mentions import Mention, PathScanner, is_own_data, is_text_file
from nativepkg.bundle.relocation.shipped_paths import ShippedPaths
from nativepkg.bundle.relocation.split_paths import SplitPath
from nativepkg.bundle.relocation.variables import Variable, leads_to
from nativepkg.bundle.unimported.package_files import is_shared, is_spare_setting, package_facts
from nativepkg.cache.cache import Cache
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.recipe.application import Application
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, folder_of, join, matches, quoted

_NOT_SHIPPED = "what the path names is not in the bundle"
_JOINED = "the path is put together while the program runs, so it cannot be rewritten"
_BELOW_PREFIX = re.compile(rb"(?<![\w/.-])(?:lib|libexec|share)/[\w/.+-]+")
_BELOW_VARIABLE = re.compile(rb"(?<=prefix\}/)(?:lib|libexec|share)/[\w/.+-]+")
"""A path as Autoconf gives it, such as `${prefix}/lib/NAME`, for the program to fill in."""
_LOCATORS = ("readlink", "__readlink_chk", "realpath", "__realpath_chk", "dladdr")
"""A module that imports one of these can work out where it lies."""
_NOWHERE = b"/nonexistent"


class PrefixRewriter:
    """Rewrites the paths into environments that shipped files hold, and reports the others."""

    def __init__(
        self,
        contents: BundleContents,
        binaries: BinaryCache,
        shipped: ShippedPaths,
        descriptors: Descriptors,
    ) -> None:
        self._contents, self._binaries = contents, binaries
        self._shipped, self._descriptors = shipped, descriptors
        scanner = PathScanner(binaries, shipped)
        scanned = ((item, scanner.mentions(item)) for item in contents.items.values())
        self._found = {item: mentions for item, mentions in scanned if mentions}
        self._left: dict[tuple[str, str], dict[str, tuple[Item, Mention]]] = {}
        """By package and cause, each path that stays as it is, with the file that holds it."""

    def rewrite(self, obstacle: str | None, cache: Cache) -> int:
        """Edit the files that came from environments in which some path leads to what ships.

        `obstacle` says why no path can lead into this bundle. Returns how many files changed.
        """
        edited, cache_folder = 0, cache.root.resolve()
        needed = {m.environment for found in self._found.values() for m in found if m.is_shipped}
        for item, mentions in self._found.items():
            protection, is_text, replacements = self.why_unchanged(item), is_text_file(item), []
            cause = obstacle or protection
            for mention in mentions:
                is_wanted = mention.environment in needed and not cause
                if is_wanted and (replacement := self._replacement(mention, is_text)):
                    replacements += _in_pieces(replacement, mention.split)
                    continue
                self._leave(item, mention, cause or "no path into the bundle is that short")
                # A bundle must not depend on where the cache lies.
                if not protection and mention.environment.prefix.is_relative_to(cache_folder):
                    length = len(mention.path.start) + mention.path.padding
                    nowhere = _NOWHERE.ljust(0 if is_text else length, b"/")
                    replacements.append(Replacement(mention.path.offset, length, nowhere))
            if replacements:
                entry = with_replacements(item.entry, sorted(set(replacements)), cache)
                leads_in = not cause and any(mention.is_shipped for mention in mentions)
                self._contents.put(replace(item, entry=entry, has_rewritten_paths=leads_in))
                edited += 1
        return edited

    def paths_in(self, path: str) -> set[str]:
        """The shipped files and folders that the paths in a file of the bundle lead to."""
        mentions = (m for item, found in self._found.items() if item.path == path for m in found)
        return set(filter(None, (self._shipped.path_of(m.environment, m.name) for m in mentions)))

    def why_unchanged(self, item: Item) -> str | None:
        """Why a file may not be edited, if so."""
        name, catalog = base_name(item.path), self._binaries.catalog
        match = catalog.recipe_match(name)
        protected = [glob for library in catalog.libraries.values() for glob in library.unchanged]
        if matches(name, protected) or (match and match.library.choose == "cuda"):
            return "its licence allows no change to the file"
        if is_own_data(item):
            return "the recipe's own data is never edited"
        return "the file is an archive" if item.entry.head().startswith(b"PK\3\4") else None

    def _replacement(self, mention: Mention, is_text: bool) -> Replacement | None:
        """Replaces the prefix, or as much more of the path as it takes to make room."""
        path, environment, _, is_shipped, split = mention
        is_debian = environment.manager is Manager.DEB
        if is_debian and not is_shipped:
            return None
        parts = path.below.split("/")
        for depth in range(1, len(parts) + 1 if is_shipped else 2):
            below, rest = "/".join(parts[:depth]), "/".join(parts[depth:])
            name = (os.fsdecode(path.start) + below if is_debian else below).strip("/")
            folder = self._shipped.place_of(environment, name)
            if folder is None or (folder and not self._shipped.is_folder(folder)):
                continue
            moved = posixpath.normpath(f"/{folder}/{rest}").lstrip("/")
            if is_shipped and moved != self._shipped.place_of(environment, mention.name):
                continue
            length = len(path.start) + path.padding + len(below.encode())
            if split and length > split.room:
                break
            if data := self._descriptors.spell(folder, None if is_text else length):
                return Replacement(path.offset, length, data)
        return self._by_short_name(mention) if is_shipped and not split else None

    def _by_short_name(self, mention: Mention) -> Replacement | None:
        """Replaces all of a data file's path, such as `/etc/app.conf`, by that of a link to it."""
        file = self._contents.items.get(
            self._shipped.path_of(mention.environment, mention.name) or ""
        )
        if file is None or file.kind is not FileKind.DATA or file.executable:
            return None
        folder, link = folder_of(file.path), Link(base_name(file.path))
        length = len(os.fsencode(str(mention.path))) + mention.path.padding
        for name in digits:
            other = self._contents.items.get(path := join(folder, name))
            if other is None or same_content(other.entry, link):
                if not (data := self._descriptors.spell(folder, length - len(f"/{name}"))):
                    break
                item = replace(file, path=path, entry=link, kind=FileKind.LINK, original=None)
                self._contents.add(replace(item, reason=f"a short name of {base_name(file.path)}"))
                return Replacement(mention.path.offset, length, data + f"/{name}".encode())
        return None

    def note_unshipped(self, app: Application, uninterpreted: Sequence[str]) -> None:
        """Note the paths to what stayed behind, though a running program may need it.

        A Debian program's own plugin folders count even in a search list or in its settings.
        `uninterpreted` has patterns for the code of the interpreters that do not ship.
        """
        facts = package_facts()
        needless = [glob for group in facts["never"] for glob in group["files"]]
        needless += [*facts["for_building"], *facts["for_building_in_libraries"]]
        needless += [*app.exclude, "**/lib/gcc/**", "**/sysroot/**", "**/include/**"]
        owners = (self._contents.items[path].owner for path in self._contents.programs)
        sources = {owner.source for owner in owners if owner and owner.source}
        for item, mentions in self._found.items():
            for mention in mentions:
                _, environment, name, is_shipped, _ = mention
                if is_shipped or is_shared(name) or not _holds_files(environment.prefix / name):
                    continue
                is_needless = matches(name, needless) or matches(f"{name}/x", needless)
                if is_needless or _is_blank_setting(environment, name):
                    continue
                if (
                    item.owner is None
                    or (
                        item.owner.source in sources
                        and _holds_plugins(mention, ["*.so", "*/*.so"], uninterpreted)
                    )
                    or self._is_read_by(item, item.owner, mention, uninterpreted)
                ):
                    self._leave(item, mention._replace(is_shipped=True), _NOT_SHIPPED)

    def _is_read_by(
        self, item: Item, owner: OriginPackage, mention: Mention, uninterpreted: Sequence[str]
    ) -> bool:
        """Whether a package's binary is likely to read what one of its paths leads to."""
        return item.kind is not FileKind.DATA and (
            mention.name in owner.files
            or mention.name in mention.environment.generated(owner)
            or self._is_required_setting(item, mention)
            or _is_plugin_folder(item, mention, uninterpreted)
        )

    def _is_required_setting(self, item: Item, mention: Mention) -> bool:
        """Whether a path leads to what a shipped requirement keeps in a system's `/etc`."""
        environment, start = mention.environment, f"{mention.name}/"
        if not (item.owner and environment.manager is Manager.DEB and start.startswith("etc/")):
            return False
        required = filter(None, map(environment.packages.get, item.owner.depends))
        files = (file for one in required if one in self._shipped.packages for file in one.files)
        return any(f"{file}/".startswith(start) for file in files)

    def note_joined(self) -> None:
        """Note what ships of the paths that a system's binary joins to a bare `/usr`.

        One that can find out where it lies only falls back on that prefix, unless its paths say
        that they start with it.
        """
        for item, mentions in self._found.items():
            bare = next((m for m in mentions if str(m.path) == "/usr"), None)
            if bare is None or item.kind is FileKind.DATA:
                continue
            binary = self._binaries.facts(item.path, item.entry)[0]
            data = b"".join(item.entry.chunks())
            rests = _BELOW_VARIABLE.findall(data)
            if binary is None or not binary.elf.imports_any(_LOCATORS):
                rests += _BELOW_PREFIX.findall(data)
            for below in rests:
                path = bare.path._replace(below=f"/{below.decode()}")
                ships = self._shipped.leads_to_shipped(bare.environment, str(path)[1:])
                self._leave(item, bare._replace(path=path, is_shipped=ships), _JOINED)

    def note_settings(self, app: Application) -> None:
        """Note the files in a system's `/etc` that a binary of their own package names.

        Where it has no path to one or to its folder, it must be putting one together.
        """
        mentions = {item.path: found for item, found in self._found.items()}
        for item, file, environment, package in installed_files(self._contents):
            is_systems = environment.manager is Manager.DEB
            names = [n for n in package.files if is_systems and n.startswith("etc/")]
            names = [name for name in names if not is_spare_setting(environment, name)]
            data = file.read_bytes() if names else b""
            known = tuple(f"{m.name}/" for m in mentions.get(item.path, ()) if m.is_shipped)
            for name in (name for name in names if not f"{name}/".startswith(known)):
                word = rb"[\0/]%b\0" % re.escape(os.fsencode(base_name(name)))
                is_file = (environment.prefix / name).is_file() and base_name(name) != file.name
                is_needless = matches(name, app.exclude) or _is_blank_setting(environment, name)
                if is_file and not is_needless and re.search(word, data):
                    path = BakedPath(0, b"", 0, f"/{name}")
                    cause = _JOINED if self._shipped.path_of(environment, name) else _NOT_SHIPPED
                    self._leave(item, Mention(path, environment, name, True), cause)

    def _leave(self, item: Item, mention: Mention, cause: str) -> None:
        if mention.is_shipped:
            owner = item.owner.name if item.owner else item.path
            self._left.setdefault((owner, cause), {}).setdefault(str(mention.path), (item, mention))

    def findings(self, variables: Sequence[Variable], shipped: ShippedPaths) -> Iterator[Finding]:
        """A warning for each package with paths that matter and were not relocated.

        A path is settled if its file has the name of a variable that leads to where it ships.
        """

        def is_settled(item: Item, mention: Mention) -> bool:
            place = shipped.path_of(mention.environment, mention.name)
            names = [v.name for v in variables if place is not None and leads_to(v, place)]
            data = b"".join(item.entry.chunks()) if names else b""
            return any(name.encode() + b"\0" in data for name in names)

        for (_, cause), left in self._left.items():
            paths = {path: found[0] for path, found in left.items() if not is_settled(*found)}
            if not paths:
                continue
            first, *others = dict.fromkeys(item.path for item in paths.values())
            ship = "ship it with `data`; if this warning stays, " if cause == _NOT_SHIPPED else ""
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=base_name(first),
                path=first,
                message=f"`{first}` names {quoted(paths, 3)}, which a customer may not have",
                notes=(cause, *([f"some of the paths are in {quoted(others)}"] if others else [])),
                help=f"if the program reads it, {ship}set the variable that "
                "overrides the path with `env` in the recipe",
            )


def _in_pieces(whole: Replacement, split: SplitPath | None) -> list[Replacement]:
    if split is None:
        return [whole]
    return [Replacement(offset, len(data), data) for offset, data in split.pieces(whole.data)]


def _is_plugin_folder(item: Item, mention: Mention, uninterpreted: Sequence[str]) -> bool:
    """Whether a path leads to plugins, and is in no search list."""
    has_plugins = _holds_plugins(mention, ["*.so"], uninterpreted)
    return has_plugins and item.entry.read()[mention.path.offset - 1] != ord(":")


def _holds_plugins(mention: Mention, patterns: Sequence[str], uninterpreted: Sequence[str]) -> bool:
    """Whether a path leads to libraries with no version in their name.

    The extension modules of an interpreter that does not ship are nobody's plugins.
    """
    folder = mention.environment.prefix / mention.name
    libraries = (file for pattern in patterns for file in folder.glob(pattern))
    return any(not matches(f"/{file.name}", uninterpreted) for file in libraries)


def _holds_files(path: Path) -> bool:
    """Whether it is a file, or a folder with one somewhere in it."""
    return os.path.isfile(path) or any(files for _, _, files in os.walk(path))


def _is_blank_setting(environment: Environment, name: str) -> bool:
    """Whether it is a file in `etc` that holds only comments, for its user to fill in."""
    with suppress(OSError):
        file = environment.prefix / name
        if name.startswith("etc/") and file.is_file():
            return not re.search(rb"(?m)^[ \t]*[^#\s]", file.read_bytes())
    return False
