"""Rewriting the paths into environments that a bundle's files hold."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from glob import escape, iglob
from pathlib import Path
from string import digits
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry, Link, same_content
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.libraries.environments import SELF_CONTAINED, installed_files
from nativepkg.bundle.linux.descriptors import Descriptors
from nativepkg.bundle.linux.patching import Replacement, with_replacements
from nativepkg.bundle.relocation.baked_paths import BakedPath, baked_paths, other_names
from nativepkg.bundle.relocation.shipped_paths import ShippedPaths
from nativepkg.bundle.relocation.split_paths import SplitPath, in_instructions, in_vectors
from nativepkg.bundle.relocation.variables import Variable, leads_to
from nativepkg.bundle.unimported.package_files import is_shared, package_facts
from nativepkg.cache.cache import Cache
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager
from nativepkg.recipe.application import Application
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, folder_of, join, matches, quoted

_LARGEST_SETTINGS_FILE = 1 << 20
_NOT_SHIPPED = "what the path names is not in the bundle"
_JOINED = "the path is put together while the program runs, so it cannot be rewritten"
_BELOW_PREFIX = re.compile(rb"(?<![\w/.-])(?:lib|libexec|share)/[\w/.+-]+")
_LOCATORS = ("readlink", "__readlink_chk", "realpath", "__realpath_chk", "dladdr")
"""A module that imports one of these can work out where it lies."""
_NOWHERE = b"/nonexistent"


class _Mention(NamedTuple):
    """A path into an environment, in a shipped file."""

    path: BakedPath
    environment: Environment
    name: str
    """Relative to the prefix."""
    is_shipped: bool
    split: SplitPath | None = None
    """Its pieces, if the file does not hold it whole."""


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
        self._starts = {
            os.fsencode(start): environment
            for environment in shipped.environments
            for start in self._spellings(environment)
        }
        scanned = ((item, list(self._mentions(item))) for item in contents.items.values())
        self._found = {item: mentions for item, mentions in scanned if mentions}
        self._left: dict[tuple[str, str], dict[str, tuple[Item, _Mention]]] = {}
        """By package and cause, each path that stays as it is, with the file that holds it."""

    def _spellings(self, environment: Environment) -> set[str]:
        prefix = environment.prefix
        if environment.manager is Manager.DEB:
            return {"/usr", "/etc"}
        names = {str(prefix), prefix.as_posix(), str(prefix).replace("\\", "\\\\")}
        rewritten = (
            prefix / name
            for package, owner in self._shipped.packages.items()
            if owner is environment
            for name in environment.files_with_prefix(package)
        )
        # The installer wrote the prefix as it was given, which may be through a link.
        for file in sorted(rewritten, key=os.path.getsize)[:3]:
            names.update(other_names(prefix, file))
        return names

    def _mentions(self, item: Item) -> Iterator[_Mention]:
        entry = item.entry
        if not isinstance(entry, DiskEntry) or item.kind is FileKind.LICENCE:
            return
        if _is_own_data(item) and entry.size > _LARGEST_SETTINGS_FILE:
            return
        is_debian = item.owner is not None and item.owner.manager is Manager.DEB
        starts = [s for s, env in self._starts.items() if _may_name(item, s, env)]
        paths = baked_paths(entry.path, starts)
        is_code = is_debian and bool(starts) and item.entry.head().startswith(b"\x7fELF")
        data = entry.read() if is_code else b""
        for guesses in in_instructions(data):
            yield from filter(None, [self._whole_path(guesses, item, data)])
        if not paths or (_is_own_data(item) and not _is_text(item)):
            return
        binary = None if _is_text(item) else self._binaries.facts(item.path, entry)[0]
        linked = {binary.elf.interpreter, *binary.elf.run_path} if binary else set()
        linked |= {imported.library for imported in binary.imports} if binary else set()
        for path in paths:
            environment = self._starts[path.start]
            whole = str(path) if environment.manager is Manager.DEB else path.below
            name = posixpath.normpath(whole or "/").lstrip("/")
            if str(path) not in linked:  # The check of libraries deals with those.
                is_shipped = self._shipped.leads_to_shipped(environment, name)
                mention = _Mention(path, environment, name, is_shipped)
                yield self._completed(mention, item, data) if data and not is_shipped else mention

    def _completed(self, mention: _Mention, item: Item, data: bytes) -> _Mention:
        """A path in a system's binary may be only the start of one that leads to what ships."""
        path, text = mention.path, str(mention.path)
        end = path.offset + len(os.fsencode(text))
        guesses: Iterable[SplitPath] = ()
        if not os.path.lexists(mention.environment.prefix / mention.name):
            guesses = in_vectors(data, path.offset, end - path.offset)
        elif is_shared(mention.name) and data[path.offset - 1] != ord(":"):  # It is in no list.
            is_string = data[end : end + 1] == b"\0"
            guesses = [SplitPath(path.offset, text, len(text))] if is_string else ()
        return self._whole_path(guesses, item, data) or mention

    def _whole_path(self, guesses: Iterable[SplitPath], item: Item, data: bytes) -> _Mention | None:
        """The first of these starts that leads into a shipped folder."""
        environment = self._starts[b"/usr"]
        for split in guesses:
            for name in _completions(split.text, environment, item, data):
                if self._shipped.leads_to_shipped(environment, name):
                    top, _, below = name.partition("/")
                    path = BakedPath(split.offset, os.fsencode(f"/{top}"), 0, f"/{below}")
                    return _Mention(path, environment, name, True, split)
        return None

    def rewrite(self, obstacle: str | None, cache: Cache) -> int:
        """Edit the files that came from environments in which some path leads to what ships.

        `obstacle` says why no path can lead into this bundle. Returns how many files changed.
        """
        edited, cache_folder = 0, cache.root.resolve()
        needed = {m.environment for found in self._found.values() for m in found if m.is_shipped}
        for item, mentions in self._found.items():
            protection, is_text, replacements = self.why_unchanged(item), _is_text(item), []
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
        if _is_own_data(item):
            return "the recipe's own data is never edited"
        return "the file is an archive" if item.entry.head().startswith(b"PK\3\4") else None

    def _replacement(self, mention: _Mention, is_text: bool) -> Replacement | None:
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

    def _by_short_name(self, mention: _Mention) -> Replacement | None:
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

        `uninterpreted` has patterns for the code of the interpreters that do not ship.
        """
        facts = package_facts()
        needless = [glob for group in facts["never"] for glob in group["files"]]
        needless += [*facts["for_building"], *facts["for_building_in_libraries"]]
        needless += [*app.exclude, "**/lib/gcc/**", "**/sysroot/**", "**/include/**"]
        for item, mentions in self._found.items():
            for mention in mentions:
                _, environment, name, is_shipped, _ = mention
                if is_shipped or is_shared(name) or not _holds_files(environment.prefix / name):
                    continue
                is_needless = matches(name, needless) or matches(f"{name}/x", needless)
                owner, is_code = item.owner, item.kind is not FileKind.DATA
                if is_needless or _is_blank_setting(environment, name) or (owner and not is_code):
                    continue
                if (
                    owner is None
                    or name in owner.files
                    or name in environment.generated(owner)
                    or self._is_required_setting(item, mention)
                    or _is_plugin_folder(item, mention, uninterpreted)
                ):
                    self._leave(item, mention._replace(is_shipped=True), _NOT_SHIPPED)

    def _is_required_setting(self, item: Item, mention: _Mention) -> bool:
        """Whether a path leads to what a shipped requirement keeps in a system's `/etc`."""
        environment, start = mention.environment, f"{mention.name}/"
        if not (item.owner and environment.manager is Manager.DEB and start.startswith("etc/")):
            return False
        required = filter(None, map(environment.packages.get, item.owner.depends))
        files = (file for one in required if one in self._shipped.packages for file in one.files)
        return any(f"{file}/".startswith(start) for file in files)

    def note_joined(self) -> None:
        """Note what ships of the paths that a system's binary joins to a bare `/usr`.

        One that can find out where it lies only falls back on that prefix.
        """
        for item, mentions in self._found.items():
            bare = next((m for m in mentions if str(m.path) == "/usr"), None)
            if bare is None or item.kind is FileKind.DATA:
                continue
            binary = self._binaries.facts(item.path, item.entry)[0]
            imported = {reference.name for reference in binary.elf.references} if binary else set()
            if imported.isdisjoint(_LOCATORS):
                for below in _BELOW_PREFIX.findall(b"".join(item.entry.chunks())):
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
            data = file.read_bytes() if names else b""
            known = tuple(f"{m.name}/" for m in mentions.get(item.path, ()) if m.is_shipped)
            for name in (name for name in names if not f"{name}/".startswith(known)):
                word = rb"[\0/]%b\0" % re.escape(os.fsencode(base_name(name)))
                is_file = (environment.prefix / name).is_file() and base_name(name) != file.name
                is_needless = matches(name, app.exclude) or _is_blank_setting(environment, name)
                if is_file and not is_needless and re.search(word, data):
                    path = BakedPath(0, b"", 0, f"/{name}")
                    cause = _JOINED if self._shipped.path_of(environment, name) else _NOT_SHIPPED
                    self._leave(item, _Mention(path, environment, name, True), cause)

    def _leave(self, item: Item, mention: _Mention, cause: str) -> None:
        if mention.is_shipped:
            owner = item.owner.name if item.owner else item.path
            self._left.setdefault((owner, cause), {}).setdefault(str(mention.path), (item, mention))

    def findings(self, variables: Sequence[Variable], shipped: ShippedPaths) -> Iterator[Finding]:
        """A warning for each package with paths that matter and were not relocated.

        A path is settled if its file has the name of a variable that leads to where it ships.
        """

        def is_settled(item: Item, mention: _Mention) -> bool:
            place = shipped.path_of(mention.environment, mention.name)
            names = [v.name for v in variables if place is not None and leads_to(v, place)]
            data = b"".join(item.entry.chunks()) if names else b""
            return any(name.encode() + b"\0" in data for name in names)

        for (_, cause), left in self._left.items():
            paths = {path: found[0] for path, found in left.items() if not is_settled(*found)}
            if not paths:
                continue
            first, *others = dict.fromkeys(item.path for item in paths.values())
            ship = "ship it with `data` and " if cause == _NOT_SHIPPED else ""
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


def _completions(text: str, environment: Environment, item: Item, data: bytes) -> Iterator[str]:
    """The folders that a binary's path may lead to, if it starts with this text.

    To a shared folder it may join the name of one that its package, or a requirement, has there.
    """
    start = text.strip("\0/")
    if is_shared(start):
        needed = map(environment.packages.get, item.owner.depends if item.owner else ())
        files = (file for owner in (item.owner, *needed) if owner for file in owner.files)
        below = (file[len(start) + 1 :] for file in files if file.startswith(f"{start}/"))
        for name in sorted({folder_of(file).partition("/")[0] for file in below} - {"", "locale"}):
            if "/" in start and os.fsencode(f"{name}\0") in data:
                yield f"{start}/{name}"
    elif text[-1] in "\0/":
        yield start
    else:
        found = iglob(f"{escape(start)}*/", root_dir=environment.prefix)
        if len(base_name(start)) > 3:
            yield from sorted(folder[:-1].replace(os.sep, "/") for folder in found)
        yield folder_of(start)


def _in_pieces(whole: Replacement, split: SplitPath | None) -> list[Replacement]:
    if split is None:
        return [whole]
    return [Replacement(offset, len(data), data) for offset, data in split.pieces(whole.data)]


def _may_name(item: Item, start: bytes, environment: Environment) -> bool:
    """Whether a path with this start, in this file, is one into the environment."""
    if item.owner is None and item.kind is not FileKind.DATA:
        return start != b"/etc" and not (item.location and item.location.package)
    is_debian = item.owner is not None and item.owner.manager is Manager.DEB
    is_fitting = is_debian == (environment.manager is Manager.DEB)
    return is_fitting and environment.manager not in SELF_CONTAINED


def _is_plugin_folder(item: Item, mention: _Mention, uninterpreted: Sequence[str]) -> bool:
    """Whether a path leads to libraries with no version in their name, and is in no search list.

    The extension modules of an interpreter that does not ship are nobody's plugins.
    """
    libraries = (mention.environment.prefix / mention.name).glob("*.so")
    has_plugins = any(not matches(f"/{file.name}", uninterpreted) for file in libraries)
    return has_plugins and item.entry.read()[mention.path.offset - 1] != ord(":")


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


def _is_own_data(item: Item) -> bool:
    return item.kind is FileKind.DATA and item.owner is None


def _is_text(item: Item) -> bool:
    return not any(b"\0" in data for data in item.entry.chunks())
