"""Editing a Linux wheel's binaries, so that each finds its libraries and nothing else."""

import posixpath
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.documents import read_whole
from nativepkg.archive.entry import DiskEntry, Entry, MemoryEntry
from nativepkg.bundle.linux.patching import RunPath, with_run_path
from nativepkg.check.linux.libraries import run_path_entry
from nativepkg.loader.graph import Edge, LoadKind, Module
from nativepkg.loader.linux.images import expand
from nativepkg.util import limits
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder
from nativepkg.util.text import base_name, join, matches
from nativepkg.util.tools import run_tool
from nativepkg.wheel.contents import RepairedWheel
from nativepkg.wheel.hooks import hook_file
from nativepkg.wheel.renaming import Renamer

_SCRIPT = """\
#!python
import os
import sys
import sysconfig

roots = [sysconfig.get_path("platlib"), *sys.path]
paths = [os.path.join(root, {path!a}) for root in roots]
os.execv(next(filter(os.path.isfile, paths), paths[0]), sys.argv)
"""
"""Takes the place of a program in `bin`, from where no run path can lead to site-packages."""


class _ElfRenamer(Renamer):
    """Names a library as auditwheel does, which is the form that recipes see through."""

    def is_fixed(self, module: Module) -> bool:
        patterns = [p for library in self._catalog.libraries.values() for p in library.unchanged]
        is_elsewhere = matches(module.path, ["*.data/data/**", "*.data/headers/**"])
        is_packed = module.member is not None
        is_protected = module.is_nvidias or matches(module.name, patterns)
        return super().is_fixed(module) or is_protected or is_elsewhere or is_packed

    def _with_hash(self, name: str, digest: str) -> str:
        stem, suffix, version = name.partition(".so")
        return f"{stem}-{digest[:8]}{suffix}{version}"


class LinuxWheel(RepairedWheel):
    """The members of a wheel for Linux while it is being repaired."""

    def retag(self, stem: str, platform_tag: str) -> None:
        """Give the `WHEEL` file the tags of the wheel's new name."""
        path = f"{self._info}/WHEEL"
        pythons, abis = (part.split(".") for part in stem.split("-")[-2:])
        lines = read_whole(self._entries[path], path, limits.TOML_BYTES).splitlines()
        lines = [line for line in lines if line.strip() and not line.lower().startswith(b"tag:")]
        lines += [f"Tag: {tag}-{abi}-{platform_tag}".encode() for tag in pythons for abi in abis]
        self._entries[path] = MemoryEntry(b"".join(line + b"\n" for line in lines))

    def _rename_libraries(self) -> None:
        """Rename the vendored libraries, and give every binary a run path from `$ORIGIN`."""
        graph = self._additions.graph
        self._executables = {
            p for p, entry in self._environment.entries.items() if entry.executable
        }
        for link in [item for item in self._items if item.entry.link]:
            del self._entries[self._member(link.path)]
        self._items = [item for item in self._items if not item.entry.link]
        vendored = {item.path: item for item in self._items}
        renamer = _ElfRenamer(graph, self._site.catalog, self._session)
        names = renamer.new_names(vendored, renamer.known_by_name(vendored, ()))
        edges: dict[Module, list[tuple[Edge, Module]]] = {module: [] for module in graph.modules}
        for process, edge in graph.edges():
            target, is_imported = edge.target, self._is_imported(process.root, edge)
            if not target or edge.importer.host or is_imported:
                continue
            if target.path in vendored or edge.unsearched:
                edges[edge.importer].append((edge, target))
            asked = join(target.folder, base_name(edge.need.library))
            is_final = edge.need.kind != LoadKind.IMPORT or renamer.is_fixed(edge.importer)
            if target.path in vendored and is_final and self._member(asked) not in self._entries:
                self._items.append(replace(vendored[target.path], path=asked))  # It was a link.
                self._entries[self._member(asked)] = target.entry

        rewritten: dict[str, Entry] = {}
        for module in (module for module in edges if not renamer.is_fixed(module)):
            needed = {
                edge.need.library: names.get(target, target.name)
                for edge, target in edges[module]
                if edge.need.kind == LoadKind.IMPORT
                and (target.path in vendored or "/" in edge.need.library)
            }
            entry = self._renamed(module, names.get(module), needed)
            folders = [target.folder for _, target in edges[module]]
            if folders and matches(module.path, ["*.data/scripts/*"]):
                moved = replace(module, path=f"{self._name}.scripts/{module.name}")
                self._entries[moved.path] = self._with_folders(moved, entry, folders)
                self._executables.add(moved.path)
                rewritten[module.path] = MemoryEntry(_SCRIPT.format(path=moved.path).encode())
            elif (entry := self._with_folders(module, entry, folders)) is not module.entry:
                rewritten[module.path] = entry
        self._replace({m.path: join(m.folder, name) for m, name in names.items()}, rewritten)

    def _is_imported(self, root: Module, edge: Edge) -> bool:
        """Whether the added code imports a package that loads the library."""
        hook = self._additions.hooks.get(hook_file(self._site, root.path) or "")
        top = edge.target.path.partition("/")[0] if edge.target and edge.target.host else None
        return hook is not None and top in hook.imports

    def _renamed(self, module: Module, soname: str | None, needed: dict[str, str]) -> Entry:
        pairs = ((old, new) for old, new in needed.items() if old != new)
        edits = [[word for pair in pairs for word in ("--replace-needed", *pair)]]
        edits += [["--set-soname", soname]] if soname else []
        if not any(edits):
            return module.entry
        file = self._session.cleanup.enter_context(scratch_folder()) / "binary"
        module.entry.save(file)
        for words in filter(None, edits):
            _patchelf(module.name, words, file)
        return DiskEntry(file)

    def _with_folders(self, module: Module, entry: Entry, folders: Sequence[str]) -> Entry:
        """Add folders to a run path, and drop the entries that name the build machine."""
        assert module.binary
        old = RunPath.of(module.binary)
        reached = {text: expand(text, module.folder) for text in old.entries}
        kept = [text for text in old.entries if text.startswith(("$ORIGIN", "${ORIGIN}"))]
        have = {posixpath.normpath(path) for path in reached.values() if path is not None}
        added = [run_path_entry(module, f) for f in folders if posixpath.normpath(f) not in have]
        if not added and kept == list(filter(None, old.entries)):
            return entry
        wanted = RunPath(tuple(dict.fromkeys([*kept, *added])), old.is_inherited or bool(added))
        return with_run_path(module.path, entry, wanted, self._session.cache)


def _patchelf(name: str, words: Sequence[str], file: Path) -> None:
    tool = shutil.which("patchelf", path=sysconfig.get_path("scripts")) or "patchelf"
    done = run_tool([tool, *words, str(file)], merge_stderr=True)
    if done.status:
        raise NativepkgError(
            f"patchelf could not edit `{name}`: {done.tail()}", "run `pip install -U patchelf`"
        )
