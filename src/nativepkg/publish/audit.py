"""Checking published packages against the newest and the oldest dependencies that they allow."""

import re
import shutil
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from nativepkg.archive.conda import read_record
from nativepkg.check.pipeline import analyze, run_checks
from nativepkg.check.report import Report, Severity
from nativepkg.inputs.conda import open_package
from nativepkg.inputs.opening import open_files
from nativepkg.publish.maintenance import ChannelPackage, State, list_packages, select
from nativepkg.publish.static import Storage
from nativepkg.recipe.codes import Code
from nativepkg.recipe.settings import Settings
from nativepkg.sources.conda import UnsolvableError
from nativepkg.sources.session import Session
from nativepkg.sources.solve import Solver
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder, write_atomically
from nativepkg.util.frozen import frozen

_MOST_TRIALS = 100
"""The search for pins turns to no further dependency after this many environments."""
_Fault = tuple[Code, str]
"""An error's code, and its symbol or else its library, whose name may change with each release."""


class End(StrEnum):
    """Which releases of the dependencies are installed."""

    NEWEST = "newest"
    OLDEST = "oldest"


class Trial(NamedTuple):
    """The check of a package in one environment."""

    versions: Mapping[str, str]
    report: Report

    @property
    def faults(self) -> set[_Fault]:
        return {
            (finding.code, subject)
            for finding in self.report.findings
            if finding.severity is Severity.ERROR
            for subject in finding.symbols or [finding.library]
        }


@frozen()
class Audit:
    """What was found for one package."""

    path: str
    trials: Mapping[End, Trial]
    pins: Sequence[str] = ()
    """Requirements that take some of its errors away."""
    is_mended: bool = False
    """With the pins it passes at both ends."""
    error: NativepkgError | None = None
    """Why it cannot be installed, or could not be checked."""
    skipped: str | None = None

    @property
    def ok(self) -> bool:
        return not self.error and all(trial.report.ok for trial in self.trials.values())

    def to_json(self) -> dict[str, Any]:
        ends = {
            end.value: {"dependencies": trial.versions, "check": trial.report.to_json()}
            for end, trial in self.trials.items()
        }
        return {
            "path": self.path,
            "ok": self.ok,
            **dict.fromkeys(End),
            **ends,
            "pins": list(self.pins),
            "mended": self.is_mended,
            "error": self.error and self.error.message,
            "skipped": self.skipped,
        }


def audit(
    storage: Storage, specs: Sequence[str], settings: Settings, session: Session
) -> Iterator[Audit]:
    """Audit the indexed packages that fit the specs. `settings.against` are further channels."""
    listed = list_packages(storage, session.progress)
    indexed = [p for p in listed if p.state in (State.INDEXED, State.MISSING)]
    if not (chosen := select(indexed, specs)):
        raise NativepkgError(
            f"the index of `{storage.name}` lists no package", "run `nativepkg channel index`"
        )
    folder = Path(storage.name).absolute()
    if storage.is_remote:
        folder = session.cleanup.enter_context(scratch_folder())
        _copy(storage, _with_dependencies(chosen, indexed), folder, session)
    for package in chosen:
        if package.subdir not in platforms.EVERY:
            yield Audit(package.path, {}, skipped=f"there are no rules for {package.subdir}")
            continue
        session.progress.say(f"auditing {package.path}")
        try:
            with session.scope():
                result = _Auditor(folder, package, settings, session).run()
        except NativepkgError as error:
            result = Audit(package.path, {}, error=error)
        yield result


def _with_dependencies(
    chosen: Sequence[ChannelPackage], indexed: Sequence[ChannelPackage]
) -> list[ChannelPackage]:
    """The packages, and every release in the channel of what they depend on."""
    from rattler import MatchSpec

    found = list(chosen)
    left: dict[tuple[str | None, str], list[ChannelPackage]] = {}
    for package in indexed:
        left.setdefault((package.name, package.subdir), []).append(package)
    subdirs = {"noarch", *(package.subdir for package in chosen)}
    for package in found:  # It grows.
        for name in (MatchSpec(spec).name.normalized for spec in package.depends):
            found += (other for subdir in subdirs for other in left.pop((name, subdir), ()))
    return list({package.path: package for package in found}.values())


def _copy(
    storage: Storage, packages: Sequence[ChannelPackage], folder: Path, session: Session
) -> None:
    """Copy part of a remote channel, which the solver has no credentials for, to a folder."""
    for subdir in {"noarch", *(package.subdir for package in packages)}:
        index = storage.read(f"{subdir}/repodata.json").data
        write_atomically(folder / subdir / "repodata.json", index or b"{}")
    for package in packages:
        if package.state is State.INDEXED and Path(package.file).name == package.file:
            session.progress.say(f"downloading {package.path}")
            with storage.on_disk(package.path) as file:
                shutil.move(file, folder / package.path)


class _Auditor:
    """Checks one package in several environments, to find the pins that it lacks."""

    def __init__(
        self, channel: Path, package: ChannelPackage, settings: Settings, session: Session
    ) -> None:
        self._package, self._session, self._path = package, session, channel / package.path
        self._settings = settings._replace(platform=package.subdir, against=())
        self._opened, self._os = open_files(self._path, self._settings, session)
        # The index's requirements are the ones that count: they may have been patched.
        record = read_record(self._opened.tree, self._path)
        self._record = record._replace(depends=tuple(package.depends))
        others = (name if "://" in name else _folder_or_name(name) for name in settings.against)
        channels = [str(channel), *others]
        self._solvers = {
            end: Solver(session.fresh_downloads, channels, oldest=end is End.OLDEST) for end in End
        }
        self._reports: dict[frozenset[str], Report] = {}

    def run(self) -> Audit:
        """Check both ends, and add pins for as long as each takes an error away."""
        found = trials = {end: self._try(end, ()) for end in End}
        pins: list[str] = []
        while pin := next(self._helpful_pins(trials, pins), None):
            pins.append(pin)
            trials = {end: self._try(end, pins) for end in End}
        if sum(len(trials[end].faults) - len(found[end].faults) for end in End) >= 0:
            return Audit(self._package.path, found)
        tightest = {re.split("(?<=[<>])", pin)[0]: pin for pin in pins}
        is_mended = all(trial.report.ok for trial in trials.values())
        return Audit(self._package.path, found, list(tightest.values()), is_mended)

    def _try(self, end: End, pins: Sequence[str]) -> Trial:
        record = self._record._replace(constrains=(*self._record.constrains, *pins))
        environment = self._solvers[end].environment(record, self._package.subdir)
        key = frozenset(other.record.stem for other in environment)
        if key not in self._reports:
            opened = open_package(
                self._path, self._opened.tree, self._os, self._settings, self._session,
                environment=environment,
            )  # fmt: skip
            self._reports[key] = run_checks(analyze(*opened), [])
        versions = sorted((other.record.name, other.record.version) for other in environment)
        return Trial(dict(versions), self._reports[key])

    def _helpful_pins(self, trials: Mapping[End, Trial], pins: Sequence[str]) -> Iterator[str]:
        """Each bound on one dependency that leaves an end with fewer errors."""
        from rattler import MatchSpec

        direct = {MatchSpec(spec).name.normalized for spec in self._record.depends}
        for end, other in (tuple(End), tuple(End)[::-1]):
            trial, opposite = trials[end], trials[other]
            absent = {Code.MISSING_LIBRARY, Code.MISSING_SYMBOL}
            fails_at_both = any(fault[0] in absent for fault in trial.faults & opposite.faults)
            if not (fails_at_both or trial.faults - opposite.faults):
                continue
            loaded = " ".join(module.origin or "" for module in trial.report.modules)
            # Indirect dependencies are at their newest at both ends.
            names = [name for name in trial.versions if name in direct or end is End.NEWEST]
            names.sort(key=lambda name: (f" {name}-" not in loaded, name not in direct))
            for name in names:
                hint = None if fails_at_both else opposite.versions.get(name)
                if len(self._reports) < _MOST_TRIALS and (
                    pin := self._bound(name, end, trial, hint, pins)
                ):
                    yield pin

    def _bound(
        self, name: str, end: End, trial: Trial, hint: str | None, pins: Sequence[str]
    ) -> str | None:
        """Bisect a dependency's releases, from the one that fails to one that does better.

        `hint` is a release that is likely to. Without it, releases are tried in growing steps.
        """
        from rattler import MatchSpec, Version, VersionSpec

        specs = map(MatchSpec, (*self._record.depends, *self._record.constrains, *pins))
        ranges = [VersionSpec(s.version) for s in specs if s.name.normalized == name and s.version]
        known = self._solvers[end].versions(name, self._package.subdir)
        allowed = [v for v in known if all(spec.matches(Version(v)) for spec in ranges)]
        inwards = allowed[::-1] if end is End.NEWEST else allowed
        if trial.versions[name] not in inwards:
            return None
        inwards = inwards[inwards.index(trial.versions[name]) :]

        def pin_at(position: int) -> str:
            if end is End.NEWEST:
                return f"{name} <{inwards[position - 1]}"
            return f"{name} >={inwards[position]}"

        def faults_at(position: int) -> set[_Fault]:
            try:
                return self._try(end, [*pins, pin_at(position)]).faults
            except UnsolvableError:
                return trial.faults

        last = len(inwards) - 1
        steps = (min(1 << power, last) for power in range(last.bit_length() + 1))
        starts = [inwards.index(hint)] if hint in inwards else dict.fromkeys(steps)
        for start in filter(None, starts):
            if gone := trial.faults - faults_at(start):
                first = bisect_left(range(start), True, 1, key=lambda at: not gone & faults_at(at))
                return pin_at(first)
        return None


def _folder_or_name(channel: str) -> str:
    return str(Path(channel).absolute()) if Path(channel).is_dir() else channel
