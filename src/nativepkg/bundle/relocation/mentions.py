"""Finding the paths into environments that a bundle's files hold."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from glob import escape, iglob
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.libraries.environments import SELF_CONTAINED
from nativepkg.bundle.relocation.baked_paths import BakedPath, baked_paths, other_names
from nativepkg.bundle.relocation.shipped_paths import ShippedPaths
from nativepkg.bundle.relocation.split_paths import SplitPath, in_instructions, in_vectors
from nativepkg.bundle.unimported.package_files import is_shared, is_spare_setting
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager
from nativepkg.util.text import base_name, folder_of

_LARGEST_SETTINGS_FILE = 1 << 20


class Mention(NamedTuple):
    """A path into an environment, in a shipped file."""

    path: BakedPath
    environment: Environment
    name: str
    """Relative to the prefix."""
    is_shipped: bool
    split: SplitPath | None = None
    """Its pieces, if the file does not hold it whole."""


class PathScanner:
    """Reads shipped files for paths into the environments that they came from."""

    def __init__(self, binaries: BinaryCache, shipped: ShippedPaths) -> None:
        self._binaries, self._shipped = binaries, shipped
        self._starts = {
            os.fsencode(start): environment
            for environment in shipped.environments
            for start in self._spellings(environment)
        }

    def mentions(self, item: Item) -> list[Mention]:
        """The paths in a file, but for those to settings that stay the customer's."""
        return [m for m in self._all(item) if not is_spare_setting(m.environment, m.name)]

    def _spellings(self, environment: Environment) -> set[str]:
        prefix = environment.prefix
        if environment.manager is Manager.DEB:
            return {"/usr", "/etc", "/var/lib"}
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

    def _all(self, item: Item) -> Iterator[Mention]:
        entry = item.entry
        if not isinstance(entry, DiskEntry) or item.kind is FileKind.LICENCE:
            return
        if is_own_data(item) and entry.size > _LARGEST_SETTINGS_FILE:
            return
        is_debian = item.owner is not None and item.owner.manager is Manager.DEB
        starts = [s for s, env in self._starts.items() if _may_name(item, s, env)]
        paths = baked_paths(entry.path, starts)
        is_code = is_debian and bool(starts) and item.entry.head().startswith(b"\x7fELF")
        data = entry.read() if is_code else b""
        for guesses in in_instructions(data):
            yield from filter(None, [self._whole_path(guesses, item, data)])
        if not paths or (is_own_data(item) and not is_text_file(item)):
            return
        binary = None if is_text_file(item) else self._binaries.facts(item.path, entry)[0]
        linked = {binary.elf.interpreter, *binary.elf.run_path} if binary else set()
        linked |= {imported.library for imported in binary.imports} if binary else set()
        for path in paths:
            environment = self._starts[path.start]
            whole = str(path) if environment.manager is Manager.DEB else path.below
            name = posixpath.normpath(whole or "/").lstrip("/")
            if str(path) not in linked:  # The check of libraries deals with those.
                is_shipped = self._shipped.leads_to_shipped(environment, name)
                mention = Mention(path, environment, name, is_shipped)
                yield self._completed(mention, item, data) if data and not is_shipped else mention

    def _completed(self, mention: Mention, item: Item, data: bytes) -> Mention:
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

    def _whole_path(self, guesses: Iterable[SplitPath], item: Item, data: bytes) -> Mention | None:
        """The first of these starts that leads into a shipped folder."""
        environment = self._starts[b"/usr"]
        for split in guesses:
            for name in _completions(split.text, environment, item, data):
                if self._shipped.leads_to_shipped(environment, name):
                    top, _, below = name.partition("/")
                    path = BakedPath(split.offset, os.fsencode(f"/{top}"), 0, f"/{below}")
                    return Mention(path, environment, name, True, split)
        return None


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


def _may_name(item: Item, start: bytes, environment: Environment) -> bool:
    """Whether a path with this start, in this file, is one into the environment."""
    if item.owner is None and item.kind is not FileKind.DATA:
        return start not in (b"/etc", b"/var/lib") and not (item.location and item.location.package)
    is_debian = item.owner is not None and item.owner.manager is Manager.DEB
    is_fitting = is_debian == (environment.manager is Manager.DEB)
    return is_fitting and environment.manager not in SELF_CONTAINED


def is_own_data(item: Item) -> bool:
    """Whether it is data of the recipe, and of no package."""
    return item.kind is FileKind.DATA and item.owner is None


def is_text_file(item: Item) -> bool:
    """Whether it has no zero byte, so that a path in it may change its length."""
    return not any(b"\0" in data for data in item.entry.chunks())
