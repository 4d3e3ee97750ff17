"""One run of `bundle`, from what the user named to what is on disk."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from nativepkg import platforms
from nativepkg.archive.entry import DiskEntry
from nativepkg.bundle.patterns import expand
from nativepkg.bundle.plan import Planner, Request
from nativepkg.bundle.subject import Subject, find_subject
from nativepkg.errors import NativepkgError
from nativepkg.loader.modules import Modules
from nativepkg.locks import folder_lock
from nativepkg.output.conda import options
from nativepkg.output.payload import with_manifest
from nativepkg.output.release import FORMATS, Release, write_release
from nativepkg.output.result import Bundle, BundledFile
from nativepkg.output.sbom import sbom
from nativepkg.progress import Progress
from nativepkg.recipe import lock
from nativepkg.recipe.manifest import Manifest
from nativepkg.recipe.package import name_part
from nativepkg.recipe.settings import Settings, one_of
from nativepkg.recipe.variant import Variant
from nativepkg.rules.choice import os_of, platform_of
from nativepkg.store.cache import Cache
from nativepkg.store.downloads import Downloads
from nativepkg.store.mending import mending, reread
from nativepkg.store.packages import Packages

_UNVERSIONED = "0.0.0"


class Job(NamedTuple):
    app: str
    settings: Settings
    request: Request
    name: str | None
    version: str | None
    formats: Sequence[str]
    max_size: int | None
    offline: bool
    locked: bool
    conda: options.CondaOptions


def run_job(job: Job, progress: Progress) -> Bundle:
    job = job._replace(
        name=job.name and name_part(job.name),
        version=job.version and name_part(job.version),
        formats=[one_of(name, FORMATS, "format") for name in job.formats or [""]],
    )
    job = job._replace(conda=job.conda.checked(job.formats))
    return mending(lambda: _attempt(job, progress), progress)


def _attempt(job: Job, progress: Progress) -> Bundle:
    subject = find_subject(job.app)
    modules = Modules(subject.catalog)
    variant = variant_of(subject, modules, job.settings, job.request.output)
    subject = subject.for_variant(variant)
    if modules.catalog is not subject.catalog:
        modules = Modules(subject.catalog)
    job.conda.refuse_recipes(job.formats, platforms.EVERY[variant.platform])
    app = subject.application
    settings = job.settings.over(app.settings)._replace(
        platform=variant.platform, config=variant.config
    )
    lock_file = lock.beside(app.file) if app.file else None
    pins = lock.read_lock(lock_file).get(variant) if lock_file else None
    if job.locked and pins is None:
        raise _not_locked(lock_file, variant)
    cache = Cache()
    downloads = Downloads(cache, progress, offline=job.offline)
    packages = Packages(downloads, pins or (), lock_file if job.locked else None)

    with ExitStack() as stack:
        plan = Planner(subject, modules, settings, variant, job.request, packages).plan(stack)
        name, version = (
            job.name or app.name,
            job.version or app.version or plan.version or _UNVERSIONED,
        )
        if not plan.report.ok:
            reread(cache, (item.entry for item in plan.items))
            return Bundle(name, version, plan.report, (), {})
        heading = Manifest(name, version, settings, (), plan.pins, app.test)
        stem, items, report = f"{name}-{version}-{variant.platform}", plan.items, plan.report
        files, manifest = with_manifest(items, heading, cache)
        conda = None
        if set(job.formats) & set(options.FORMATS):
            from nativepkg.output.conda.outputs import PLANNERS, CondaOutputs

            planner = PLANNERS[modules.os.name](subject, plan, heading, variant, modules, downloads)
            planned = planner.plan(job.conda.build_number)
            if not planned.report.ok:
                return Bundle(name, version, planned.report, (), {})
            conda, report = CondaOutputs(planned.package, job.conda), planned.beside(report)
            if set(job.formats) <= set(options.FORMATS):
                stem = f"{planned.package.record.stem}-{variant.platform}"
                items, manifest, report = planned.items, planned.manifest, planned.report
        if lock_file and not job.locked and pins != plan.pins:
            with folder_lock(lock_file.parent):
                lock.write_lock(lock_file, lock.read_lock(lock_file) | {variant: plan.pins})
            progress.say(f"wrote {lock_file}")
        release = Release(stem, files, sbom(manifest, subject.catalog, app.about.license), conda)
        written = write_release(
            release, job.formats, job.request.output, job.max_size, cache, progress
        )
    shipped = (
        BundledFile(file.path, file.size, file.sha256, item.source, file.kind, file.reason)
        for item, file in zip(items, manifest.files, strict=True)
    )
    return Bundle(name, version, report, tuple(shipped), *written)


def variant_of(subject: Subject, modules: Modules, asked: Settings, output: Path) -> Variant:
    """Unless someone says, the platform is that of the programs, where they exist already."""
    app = subject.application
    settings = asked.over(app.settings)
    programs: dict[str, DiskEntry] = {}
    for pattern in () if app.compile else app.programs:
        with suppress(NativepkgError):  # A variant may name other programs.
            programs |= expand(pattern, app.folder, output)
    if (os := os_of(settings, programs)) != modules.os.name:
        modules = Modules(modules.catalog.on(os))
    platform = platform_of(modules, settings, programs.items())
    return Variant(platform.name, settings.cuda, settings.config or "release")


def _not_locked(lock_file: Path | None, variant: Variant) -> NativepkgError:
    if lock_file is None:
        return NativepkgError(
            "`--locked` needs a recipe: the lock file lies beside it",
            "write a recipe.toml, or give exact versions with `--with`",
        )
    problem = f"has no entry for {variant}" if lock_file.exists() else "does not exist"
    return NativepkgError(
        f"`{lock_file}` {problem}", "run once without `--locked`, and commit the lock file"
    )
