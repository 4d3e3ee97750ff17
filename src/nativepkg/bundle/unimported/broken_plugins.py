"""Keeping the discovered plugins that would not load out of a bundle, and saying why."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from pathlib import Path

from nativepkg.bundle.contents import BundleContents, Item
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.bundle.unimported.package_files import (
    FileType,
    PackageFiles,
    package_facts,
)
from nativepkg.check.context import CheckContext
from nativepkg.check.pipeline import run_checks
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import LoadKind
from nativepkg.origins.package import Manager
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, folder_of, quoted


class BrokenPlugins:
    """Remembers the plugins whose own closure cannot be had."""

    def __init__(self, contents: BundleContents, files: PackageFiles, vendor: Vendor) -> None:
        self._contents, self._files, self._vendor = contents, files, vendor
        self._broken: dict[str, tuple[Item, Finding]] = {}
        """By their source, the plugins that would not load, each with its fault."""
        self._missed: set[str] = set()
        """The sources of those that the files which ship would load."""
        self.held_back: list[Finding] = []
        """The faults that are only the lack of an installed interpreter's standard library."""

    def may_ship(self, source: str) -> bool:
        """Whether a plugin is not known to be broken. One that is counts as missed."""
        if source in self._broken:
            self._missed.add(source)
        return source not in self._broken

    def drop(self, context: CheckContext) -> bool:
        """Mark each plugin with an error as broken. If any is new, remove every discovered file."""
        items, graph, report = self._contents.items, context.graph, run_checks(context)
        discovered = {path for path, item in items.items() if item.is_discovered}
        loads: dict[str, set[str]] = {}
        for _, edge in graph.edges():
            if not edge.target or edge.target.host:
                continue
            is_root_load = edge.need.kind is LoadKind.RUNTIME and not edge.need.rule
            if not (is_root_load and edge.target.path in discovered):
                loads.setdefault(edge.importer.path, set()).add(edge.target.path)
        plugins = [p for p, item in items.items() if item.is_discovered and item.location]
        given = [p for p, item in items.items() if item.kind and not item.is_discovered]
        needed = _reached([*given, *map(self._contents.tree.find, self._contents.included)], loads)
        reach = {plugin: _reached([plugin], loads) - needed for plugin in plugins}
        users: dict[str | None, set[str]] = {}
        for plugin, paths in reach.items():
            for path in paths:
                users.setdefault(path, set()).add(plugin)
        before = len(self._broken)
        for finding in (f for f in report.findings if f.severity is Severity.ERROR):
            at_fault = {*finding.importers, finding.module, finding.path}
            if finding.code is Code.MISSING_SYMBOL and finding.importers:
                at_fault = {*finding.importers}  # The library still serves the other plugins.
            for plugin in sorted({p for path in at_fault for p in users.pop(path, ())}):
                self._broken.setdefault(items[plugin].source, (items[plugin], finding))
            if self._lacks_standard_library(finding, context):
                self.held_back.append(finding)
        if len(self._broken) == before:
            return False
        self._contents.remove({path for paths in reach.values() for path in paths})
        self._missed.clear()
        return True

    def _lacks_standard_library(self, fault: Finding, context: CheckContext) -> bool:
        """Whether the fault is that of an installed interpreter whose data was not added yet.

        That keeps it out on purpose. It is large, and its scripts may import any other package.
        """
        item = self._contents.items.get(fault.module or "")
        if not (item and item.owner and item.owner.manager in (Manager.CONDA, Manager.DEB)):
            return False
        if fault.code is not Code.MISSING_LIBRARY or fault.kind is not LoadKind.RUNTIME:
            return False
        imported = (e.target for _, e in context.graph.edges() if e.importer.path == item.path)
        return any(
            module.binary.exports.find(group["symbol"])
            for module in (context.installation.module(item.path), *imported)
            if module and module.binary
            for group in package_facts()["interpreted"]
            if "landmarks" in group
        )

    def left_out(self) -> Iterator[Finding]:
        """A finding for each cause that kept plugins out."""
        causes: dict[tuple[Severity, Code, object], dict[str, Finding]] = {}
        interpreters: dict[str, list[str]] = {}
        for source, (item, finding) in self._broken.items():
            if source not in self._missed or self._has_another_host(item, finding):
                continue
            if finding in self.held_back:
                interpreters.setdefault(finding.module or "", []).append(item.path)
            else:
                owner = item.owner or folder_of(item.path)
                group = (self._severity(item, finding), finding.code, owner)
                causes.setdefault(group, {})[item.path] = finding
        yield from (_left_out(faults, severity) for (severity, _, _), faults in causes.items())
        yield from starmap(_not_asked_for, interpreters.items())

    def _severity(self, plugin: Item, fault: Finding) -> Severity:
        """It is only a note if the plugin is for CUDA, which nobody installed or asked for."""
        is_withheld = fault.code is Code.MISSING_LIBRARY and self._vendor.is_withheld(fault.library)
        return Severity.NOTE if plugin.is_incidental and is_withheld else Severity.WARNING

    def _has_another_host(self, plugin: Item, fault: Finding) -> bool:
        """Whether a binary of its package that stays behind has the symbols that a plugin lacks.

        Not so in a program's own package, where that binary may be a helper that was overlooked.
        """
        files, installed = self._files, self._contents.origins.installed_by(Path(plugin.source))
        if fault.code is not Code.MISSING_SYMBOL or not installed or installed[1] in files.main:
            return False
        environment, package = installed
        paths = {files.real_path(entry.file) for entry in files.of(package, environment)}
        paths -= {binary.file for binary in installed_files(self._contents)}
        kinds = (FileType.LIBRARY, FileType.PROGRAM)
        binaries = (files.binary(path) for path in paths if files.file_type(path) in kinds)
        return bool(fault.symbols) and any(
            all(map(binary.exports.find, fault.symbols)) for binary in filter(None, binaries)
        )


def _reached(starts: Iterable[str | None], loads: Mapping[str, set[str]]) -> set[str]:
    found = list(filter(None, starts))
    seen = set(found)
    for path in found:
        new = loads.get(path, set()) - seen
        seen |= new
        found += new
    return seen


def _left_out(causes: Mapping[str, Finding], severity: Severity) -> Finding:
    """One finding for the plugins of a package or a folder, with a line for each further fault."""
    paths = list(causes)
    cause = causes[paths[0]]
    by_fault: dict[str, list[str]] = {}
    for path in paths:
        by_fault.setdefault(causes[path].message, []).append(base_name(path))
    first = by_fault.pop(cause.message)
    which = f"for {quoted(first)}, " if by_fault else ""
    return Finding(
        code=Code.OPTIONAL_FEATURE,
        severity=severity,
        library=base_name(paths[0]),
        message=f"left out {quoted(paths)}, which would not load: {which}{cause.message}",
        details=cause.details,
        notes=(
            f"to ship it: {cause.help}",
            *(f"for {quoted(names)}: {message}" for message, names in by_fault.items()),
        ),
        help="fix that if the program needs it, and otherwise add it to `exclude`",
    )


def _not_asked_for(interpreter: str, paths: list[str]) -> Finding:
    """One warning for an interpreter, and for the plugins and helpers that embed it."""
    return Finding(
        code=Code.OPTIONAL_FEATURE,
        severity=Severity.WARNING,
        library=base_name(paths[0]),
        message=f"left out {quoted(paths)}: the interpreter `{base_name(interpreter)}` "
        "does not ship for a helper or a plugin alone",
        notes=("it is large, and only a run shows which other packages' modules it needs",),
        help="if the program uses it, ship it with those modules through `--learn -- ARGS`, "
        f"and otherwise add {quoted(paths)} to `exclude`",
    )
