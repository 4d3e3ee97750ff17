"""Giving vendored libraries names of their own, so that no other package's copy is taken."""

import hashlib
import json
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.cache.members import content_of
from nativepkg.loader.graph import Edge, Graph, LoadKind, Module
from nativepkg.recipe.catalog import Catalog
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import join
from nativepkg.util.tools import run_tool

# delvewheel has no Python interface. One process runs its command line for every file.
_DRIVER = """\
import contextlib, json, runpy, sys
import delvewheel
refused = {}
for path, arguments in json.load(sys.stdin).items():
    sys.argv = ["delvewheel", "replace-needed", *arguments]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            runpy.run_module("delvewheel", run_name="__main__")
    except (Exception, SystemExit) as error:
        refused[path] = " ".join(str(error).split()).partition(". ")[0]
json.dump(refused, sys.stdout)
"""


class Renamed(NamedTuple):
    """The outcome of renaming."""

    paths: dict[str, str]
    """From the old path to the new one."""
    entries: dict[str, Entry]
    """By old path, the files whose import tables were rewritten."""


class Renamer:
    """Adds a hash to the name of each vendored library that only import tables name."""

    def __init__(self, graph: Graph, catalog: Catalog, session: Session) -> None:
        self._catalog, self._cache, self._progress = catalog, session.cache, session.progress
        self._modules = graph.modules
        self._edges: list[tuple[Edge, Module]] = [
            (edge, edge.target) for _, edge in graph.edges() if edge.target
        ]

    def rename(self, vendored: Collection[str], loaded: Collection[str], scratch: Path) -> Renamed:
        """Rename what can safely be renamed. Python code names the paths in `loaded`."""
        kept = self.known_by_name(vendored, loaded)
        while True:
            names = self.new_names(vendored, kept)
            changes: dict[Module, dict[str, str]] = {}
            for edge, target in self._edges:
                if target in names:
                    changes.setdefault(edge.importer, {})[edge.need.library.lower()] = names[target]
            entries, refused = _rewrite(changes, scratch)
            if not refused:
                paths = {m.path: join(m.folder, name) for m, name in names.items()}
                return Renamed(paths, entries)
            for path, why in refused.items():
                self._progress.say(f"the libraries that {path} imports keep their names: {why}")
            kept |= {t for edge, t in self._edges if edge.importer.path in refused and t in names}

    def known_by_name(self, vendored: Collection[str], loaded: Collection[str]) -> set[Module]:
        """The vendored libraries that something other than an import table names."""
        own = (module for module in self._modules if module.path in vendored)
        return {m for m in own if m.path in loaded or self._is_known_by_name(m)}

    def new_names(self, vendored: Collection[str], kept: set[Module]) -> dict[Module, str]:
        """The new name of each vendored library that neither is in `kept` nor goes with one."""
        own = [module for module in self._modules if module.path in vendored]
        kept = self._with_consequences(kept, own)
        return {module: self._new_name(module) for module in own if module not in kept}

    def is_fixed(self, module: Module) -> bool:
        """Whether a file cannot be edited."""
        return bool(module.host) or module.binary is None or module.binary.pe.signed

    def _is_known_by_name(self, module: Module) -> bool:
        binary, name = module.binary, module.name.lower()
        if (
            binary is None
            or self.is_fixed(module)
            or (module.library and module.library.choose != "ask")
        ):
            return True
        rules = self._catalog.loads(name)
        if any(rule.applies(binary) for rule in rules) or self._catalog.loaded_by_name(name):
            return True
        edges = [edge for edge, target in self._edges if target is module]
        importers = {edge.importer for edge in edges}
        others = (m.binary for m in self._modules if m is not module and m not in importers)
        return (
            any(edge.need.kind != LoadKind.IMPORT or self.is_fixed(edge.importer) for edge in edges)
            or any(name in map(str.lower, other.mentions) for other in others if other)
            or any(
                importer.binary
                and importer.binary.pe.manifest
                and name.encode() in importer.binary.pe.manifest.lower()
                for importer in importers
            )
        )

    def _with_consequences(self, kept: set[Module], own: list[Module]) -> set[Module]:
        """Add the families and imports of the files that keep their names, and so their bytes."""
        while True:
            families = {
                m.recipe_match.library
                for m in kept
                if m.recipe_match and m.recipe_match.provides.family
            }
            more = {target for edge, target in self._edges if edge.importer in kept}
            more = {m for m in own if m in more or m.library in families}
            if more <= kept:
                return kept
            kept = kept | more

    def _new_name(self, module: Module) -> str:
        """A name with the hash of the file, and of the vendored libraries that it imports."""
        below, waiting = {module}, [module]
        while waiting:
            importer = waiting.pop()
            found = {t for e, t in self._edges if e.importer is importer and not t.host} - below
            below |= found
            waiting += found
        sums = sorted(content_of(self._cache, library.entry).sha256 for library in below)
        return self._with_hash(module.name, hashlib.sha256("".join(sums).encode()).hexdigest())

    def _with_hash(self, name: str, digest: str) -> str:
        stem, dot, suffix = name.rpartition(".")
        return f"{stem}-{digest[:16]}{dot}{suffix}"


def _rewrite(
    changes: Mapping[Module, Mapping[str, str]], scratch: Path
) -> tuple[dict[str, Entry], dict[str, str]]:
    """The rewritten files, and delvewheel's reason for each that it refuses."""
    files, jobs = {}, {}
    for number, (module, names) in enumerate(changes.items()):
        file = files[module.path] = scratch / f"{number}.dll"
        module.entry.save(file)
        pairs = (word for pair in names.items() for word in ("-change", *pair))
        jobs[module.path] = [*pairs, str(file)]
    refused = _delvewheel(jobs, scratch) if jobs else {}
    return {path: DiskEntry(file) for path, file in files.items()}, refused


def _delvewheel(jobs: dict[str, list[str]], scratch: Path) -> dict[str, str]:
    command, env = [sys.executable, "-P", "-c", _DRIVER], os.environ | {"PATH": str(scratch)}
    done = run_tool(command, env=env, stdin=json.dumps(jobs).encode())
    if done.status:
        raise NativepkgError(f"delvewheel failed: {done.tail()}", "run `pip install -U delvewheel`")
    refused: dict[str, str] = json.loads(done.stdout)
    return refused
