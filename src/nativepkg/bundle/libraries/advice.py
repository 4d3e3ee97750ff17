"""Saying where a missing library is: on this machine, or in another release of a package."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.bundle.collect import Plan
from nativepkg.check.report import Finding, Report, Severity
from nativepkg.recipe.codes import Code
from nativepkg.recipe.source import Source
from nativepkg.sources.direct.kind import DirectKind
from nativepkg.sources.downloads import Downloads
from nativepkg.sources.index import IndexKind
from nativepkg.sources.kinds import kind_of
from nativepkg.sources.listings import list_archive
from nativepkg.sources.packages import Package
from nativepkg.sources.query import UpstreamFile, parse_version
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, matches, quoted

_MOST_FOLDERS = 20_000
"""Of each search folder."""
_MOST_RELEASES = 7
"""Of one package, for one library."""
_MOST_LISTINGS = 28
"""In one run."""
_SYSTEM_FOLDERS = ("/usr/lib64", "/usr/lib", "/usr/local/lib")
_HASH = re.compile(r"-[0-9a-f]{8,}(?=[.-])")


def with_advice(report: Report, plan: Plan, search: Sequence[Path], downloads: Downloads) -> Report:
    """Add to each `missing-library` error where the file can be had."""
    installation = plan.installation
    shipped = {base_name(path).lower() for path in installation.tree.entries}
    missing = [
        finding
        for finding in report.findings
        if finding.code == Code.MISSING_LIBRARY and finding.severity == Severity.ERROR
        if finding.library and finding.library.lower() not in shipped
        if not matches(finding.library, installation.excluded)
    ]
    if not missing:
        return report
    key = installation.binaries.os.key
    on_disk = _find_below(search, {(finding.library or "").lower() for finding in missing})
    releases = _ReleaseFinder(plan, downloads)

    def advised(finding: Finding) -> Finding:
        name = finding.library or ""
        if paths := [path for path in on_disk if key(path.name) == key(name)]:
            note = f"below the search folders, it is at {quoted(map(str, paths[:3]))}"
            help = f'pass `--search "{paths[0].parent}"`, or add that folder to `search`'
            return replace(finding, notes=(*finding.notes, note), help=help)
        notes, fix = releases.advice(name)
        if folder := _system_folder(name, plan):
            notes.append(f"this machine has it in `{folder}`")
        return replace(finding, notes=(*finding.notes, *notes), help=fix or finding.help)

    findings = (advised(finding) if finding in missing else finding for finding in report.findings)
    return replace(report, findings=tuple(findings))


def _system_folder(name: str, plan: Plan) -> str | None:
    """The folder of this machine's own libraries that has the file, for the target's processor."""
    platform, binaries = plan.target.platform, plan.installation.binaries
    if platform.is_windows or "/" in name:
        return None
    for folder in (f"/usr/lib/{platform.triple}-linux-gnu", *_SYSTEM_FOLDERS):
        if os.path.isfile(file := Path(folder, name)) and os.access(file, os.R_OK):
            binary = binaries.facts(name, DiskEntry(file))[0]
            if binary and binary.machine == plan.target.machine:
                return folder
    return None


def _find_below(search: Iterable[Path], names: set[str]) -> list[Path]:
    """The files with one of these lower-case names, the shallowest first."""
    found = []
    for top in search:
        folders = [str(top)]
        for folder in islice(folders, _MOST_FOLDERS):
            with suppress(OSError), os.scandir(folder) as listing:
                for child in sorted(listing, key=lambda child: child.name):
                    if child.is_dir(follow_symlinks=False) and child.name != ".git":
                        folders.append(child.path)
                    elif child.name.lower() in names and child.is_file() and folder != str(top):
                        found.append(Path(child.path))
    return found


class _Suspect(NamedTuple):
    """A fetched package that may have a missing file in another release."""

    source: Source
    version: str
    spec: str
    """How the user names it."""
    similar: str | None
    """Its file whose name differs from the missing one only in numbers."""


class _ReleaseFinder:
    """Reads the listings of a few releases of the packages that were asked for."""

    def __init__(self, plan: Plan, downloads: Downloads) -> None:
        self._packages, self._downloads = plan.packages, downloads
        self._platform, self._binaries = plan.target.platform.name, plan.installation.binaries
        self._listings: dict[str, list[str] | None] = {}

    def advice(self, name: str) -> tuple[list[str], str | None]:
        """Notes on what was looked at, and the fix if a release has the file."""
        notes = []
        for suspect in self._suspects(name):
            title, lacking = f"{suspect.spec} {suspect.version}", list[str]()
            if suspect.similar:
                notes.append(f"{title} has `{suspect.similar}` in its place")
            with suppress(NativepkgError):  # Advice is no reason to lose the report.
                if version := self._release_with(name, suspect, lacking):
                    spec = f"{suspect.spec}=={version}"
                    notes.append(f"{suspect.spec} {version} has it")
                    return notes, f'pass `--with "{spec}"`, or put that in the recipe\'s `run`'
            if lacking:
                notes.append(f"it is not in {title}, nor in {', '.join(lacking)}")
        return notes, None

    def _suspects(self, name: str) -> list[_Suspect]:
        """The packages with a similar file, or else the file's own, or else the named ones."""
        match = self._binaries.catalog.recipe_match(name)
        indexed = [p for p in self._packages if isinstance(kind_of(p.release.source), IndexKind)]
        similar = {s.spec: s for package in indexed for s in _with_similar(package, name)}
        return list(similar.values()) or [
            _Suspect(package.release.source, package.pin.version, package.pin.name, None)
            for package in indexed
            if (match.library.name == package.pin.name if match else package.environment)
        ]

    def _release_with(self, name: str, suspect: _Suspect, lacking: list[str]) -> str | None:
        """Bisect where the numbers in a similar name show the way, or else step outwards."""
        kind, own = kind_of(suspect.source), parse_version(suspect.version)
        assert isinstance(kind, IndexKind)
        if self._downloads.offline or own is None:
            return None
        index, key = kind.index(self._downloads, suspect.source), self._binaries.os.key
        listed = index.listed(suspect.source.target, self._platform, "")
        by_version = {v: file for file in reversed(listed) if (v := parse_version(file.version))}
        versions = sorted({*by_version, own})
        start = versions.index(own)
        low, high = _narrow(0, len(versions), start, name, suspect.similar)
        outwards = [start + sign * 2**power for power in range(8) for sign in (-1, 1)]
        tried = {start}
        for _ in range(_MOST_RELEASES):
            left = [position for position in range(low, high) if position not in tried]
            if not left or len(self._listings) >= _MOST_LISTINGS:
                break
            steps = () if (low, high) != (0, len(versions)) else outwards
            position = next((step for step in steps if step in left), left[len(left) // 2])
            tried.add(position)
            file = by_version[versions[position]]
            if file.name not in self._listings:
                http, url = index.locate(file, self._platform)
                self._listings[file.name] = list_archive(http, url, file.name)
            if (paths := self._listings[file.name]) is None:
                low = position + 1 if _is_old_format(file) and position < start else low
                continue
            if any(key(base_name(path)) == key(name) for path in paths):
                return file.version
            lacking.append(file.version)
            low, high = _narrow(low, high, position, name, _similar(name, paths))
        return None


def _is_old_format(file: UpstreamFile) -> bool:
    """It cannot be listed cheaply, and neither can the releases before it."""
    return file.name.endswith(".tar.bz2")


def _with_similar(package: Package, name: str) -> Iterator[_Suspect]:
    """The package, or those of its dependencies, that have a file much like the missing one."""
    source, kind = package.release.source, kind_of(package.release.source)
    for position, file in enumerate(package.pin.files):
        paths = [path for path, archive in package.file_of.items() if archive == file.name]
        if not (similar := _similar(name, paths)):
            continue
        if position == 0:
            yield _Suspect(source, package.pin.version, package.pin.name, similar)
        elif isinstance(kind, DirectKind):
            other = replace(source, target=kind.package_of(file.name))
            version = file.name[len(other.target) + 1 :].split("-")[0]
            yield _Suspect(other, version, other.label, similar)


def _similar(name: str, paths: Iterable[str]) -> str | None:
    """Another name of the same library, as `libproj.so.25` is to `libproj.so.22`."""

    def letters(text: str) -> str:
        return re.sub(r"[\d._-]", "", _HASH.sub("", text.lower()))

    names = {base_name(path) for path in paths}
    alike = (other for other in sorted(names) if letters(other) == letters(name))
    if name.lower() in map(str.lower, names):
        return None
    return min(
        alike, key=lambda other: abs(len(_numbers(other)) - len(_numbers(name))), default=None
    )


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", _HASH.sub("", name))]


def _narrow(low: int, high: int, position: int, name: str, similar: str | None) -> tuple[int, int]:
    """The releases that may still have `name`, given that the one at `position` has `similar`."""
    if similar is None or _numbers(similar) == _numbers(name):
        return low, high
    return (low, position) if _numbers(name) < _numbers(similar) else (position + 1, high)
