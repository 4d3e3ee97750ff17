"""Keeping a program's closure beside it in a build folder."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nativepkg import __version__
from nativepkg.binary.facts import Binary, DamagedError
from nativepkg.binary.pe import read_pe
from nativepkg.bundle.build_folder.leftovers import (
    RECORDS,
    RECORDS_FORMAT,
    Stamps,
    VendorRecord,
    read_record,
    size_and_time,
)
from nativepkg.bundle.contents import FileKind
from nativepkg.cache.cache import key_of, measure_file
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Spec, Variant
from nativepkg.sources.session import Session
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import move, remove, replacing, write_atomically
from nativepkg.util.progress import Progress

if TYPE_CHECKING:
    from nativepkg.bundle.collect import Plan
    from nativepkg.check.report import Report
    from nativepkg.recipe.lock import Pin

_RECIPE, _LOCK = Path("recipe.toml"), Path("nativepkg.lock")


class VendorRequest(NamedTuple):
    """The flags of `nativepkg vendor`."""

    specs: Sequence[Spec]
    search: Sequence[Path]
    settings: Settings


class Vendored(NamedTuple):
    """What `nativepkg vendor` changed."""

    copied: list[str]
    removed: list[str]
    report: "Report | None"
    """None if nothing has changed since the last run."""


def vendor(program: Path, request: VendorRequest, session: Session) -> Vendored:
    """Copy the libraries that a program needs into its folder.

    Only files that an earlier run wrote, and that nobody has touched since, are removed.
    """
    program = program.absolute()
    folder, binary = program.parent, _read(program)
    file = folder / RECORDS / f"{program.name}.json"
    # Relinking changes the closure only if it changes these.
    needs = [(item.library, item.symbols, item.delayed) for item in binary.imports]
    key = key_of(
        __version__,
        RECORDS_FORMAT,
        request,
        binary.machine,
        binary.pe.linker,
        binary.pe.manifest,
        needs,
        [size_and_time(path) for path in (_RECIPE, _LOCK)],
    )
    old = read_record(file)
    if old.key == key and all(
        size_and_time(folder / path) == stamp for path, stamp in (old.ours | old.watched).items()
    ):
        return Vendored([], [], None)

    progress = session.progress
    platform = (
        request.settings.platform
        or (platforms.windows_for(binary.machine) or platforms.DEFAULT).name
    )
    with session.cache.lock("vendor", str(folder.resolve())):
        plan, report = checked_closure(program, platform, request, session)
        if not report.ok:
            return Vendored([], [], report)
        others = [read_record(other).ours for other in file.parent.glob("*.json") if other != file]
        copied, ours, watched = _copy(plan, folder, [old.ours, *others], progress)
        removed = [
            path
            for path, stamp in old.ours.items()
            if not any(path in kept for kept in (ours, *others))
            and size_and_time(folder / path) == stamp
        ]
        for path in removed:
            remove(folder / path)
        _record_origins(plan, folder)
        record = VendorRecord(key, ours, watched, plan.target.variant.cuda)
        write_atomically(file, json.dumps(record).encode())
    return Vendored(copied, removed, report)


def checked_closure(
    program: Path, platform: str, request: VendorRequest, session: Session
) -> tuple["Plan", "Report"]:
    """Collect and check what a program in a build folder needs."""
    from nativepkg.bundle.collect import collect
    from nativepkg.bundle.libraries.advice import with_advice
    from nativepkg.bundle.project import Overrides, load_project
    from nativepkg.sources.packages import Packages

    variant, specs, pins = _project_here(request.settings, platform)
    settings = Settings(cuda=variant.cuda).over(request.settings)
    overrides = Overrides(settings, [*specs, *request.specs], request.search)
    project = load_project(str(program), session).for_variant(variant, overrides)
    plan = collect(project, Packages(session.downloads, pins), program.parent / RECORDS, session)
    if not (report := plan.check()).ok:
        report = with_advice(report, plan, request.search, session.downloads)
    return plan, report


def _project_here(settings: Settings, platform: str) -> tuple[Variant, list[Spec], list["Pin"]]:
    """The variant, requirements and pins that the current folder's recipe would be bundled with.

    A source build is left to `--search`, so that none starts in the middle of another build.
    """
    from nativepkg.recipe.application import parse_application
    from nativepkg.recipe.catalog import is_application
    from nativepkg.recipe.lock import read_lock
    from nativepkg.recipe.package import FORMAT
    from nativepkg.recipe.table import read_table

    variant, specs = settings.variant(platform), []
    if _RECIPE.is_file() and is_application(root := read_table(_RECIPE, FORMAT)):
        variant = variant._replace(cuda=settings.cuda or parse_application(root).settings.cuda)
        specs = list(parse_application(root, variant).requirements)
    built = {spec.name for spec in specs if spec.built}
    pins = [pin for pin in read_lock(_LOCK).get(variant, ()) if pin.name not in built]
    return variant, [spec for spec in specs if not spec.built], pins


def _copy(
    plan: "Plan", folder: Path, earlier: list[Stamps], progress: Progress
) -> tuple[list[str], Stamps, Stamps]:
    from nativepkg.archive.entry import DiskEntry, same_content

    copied: list[str] = []
    ours: Stamps = {}
    watched: Stamps = {}
    for item in (i for i in plan.items if i.kind not in (FileKind.PROGRAM, FileKind.LICENCE)):
        target = folder / item.path
        source = item.entry.path.absolute() if isinstance(item.entry, DiskEntry) else None
        is_there = target.is_file() and (
            (source is not None and source.samefile(target))
            or same_content(item.entry, DiskEntry(target))
        )
        was_ours = any(known.get(item.path) == size_and_time(target) for known in earlier)
        if not is_there:
            if target.is_file() and not was_ours:
                progress.say(f"kept the earlier {item.path} as {_set_aside(target, folder)}")
            with replacing(target) as stream:
                stream.writelines(item.entry.chunks())
            copied.append(item.path)
            progress.say(f"{item.path} comes from {item.origin}")
        if not is_there or was_ours:
            ours[item.path] = size_and_time(target)
        watched |= {str(path): size_and_time(path) for path in (source, target) if path}
    return copied, ours, watched


def _record_origins(plan: "Plan", folder: Path) -> None:
    """Note whose the copies are, since `bundle` will find them among the user's own files."""
    from nativepkg.bundle.licences.origin_records import KnownOrigin, record_origins

    files = []
    for item in plan.items:
        if item.attribution and item.kind != FileKind.PROGRAM:
            package = item.location and item.location.package
            pin = package.pin if package else item.attribution.pin
            known = KnownOrigin(item.origin, replace(item.attribution, pin=pin))
            files.append((item.path, item.entry.size, known))
    if files:
        record_origins(folder, files, may_change=True)


def _set_aside(file: Path, folder: Path) -> Path:
    """A file that someone else put there is never overwritten."""
    kept = folder / RECORDS / f"{file.name}.{measure_file(file).sha256[:8]}.old"
    kept.parent.mkdir(exist_ok=True)
    move(file, kept)
    return kept


def _read(program: Path) -> Binary:
    try:
        with program.open("rb") as stream:
            return read_pe(stream)
    except DamagedError as error:
        raise NativepkgError(f"`{program}` {error}", "name a Windows program or library") from None
