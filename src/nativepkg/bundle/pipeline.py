"""One run of `bundle`, from what the user named to what is on disk."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nativepkg.bundle.apps.package_specs import RecipeOutput
from nativepkg.bundle.collect import Plan, collect
from nativepkg.bundle.output.payload import with_manifest
from nativepkg.bundle.output.writing import BundleFiles, Format, FormatOptions, write_outputs
from nativepkg.bundle.pins import Lock, shipped_pins
from nativepkg.bundle.project import Overrides, Project, choose_variant, load_programs
from nativepkg.bundle.result import Bundle, BundledFile
from nativepkg.cache.repair import verify_cached_files
from nativepkg.check.report import SEVERITIES, Report
from nativepkg.recipe.application import Application
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.manifest import Manifest
from nativepkg.recipe.variant import Variant, registry_of
from nativepkg.sources.session import Session
from nativepkg.util.frozen import frozen
from nativepkg.util.text import dotted

_UNVERSIONED = "0.0.0"


@frozen(kw_only=True)
class BundleRequest:
    """The arguments of `nativepkg bundle`."""

    apps: Sequence[str]
    overrides: Overrides
    name: str | None
    version: str | None
    formats: Sequence[Format]
    options: FormatOptions
    output: Path
    locked: bool
    learn: Sequence[str] | None = None
    """The arguments of a run that is watched. Empty for the recipe's `[test]`, None for no run."""
    built: RecipeOutput | None = None
    """Given where `apps` is a package that a conda recipe has just built."""
    doctor: bool = False


def bundle(request: BundleRequest, session: Session) -> Bundle:
    """Collect what the programs need, check the result, and write it if it is complete."""
    project = load_programs(request.apps, session)
    variant = choose_variant(project, request.overrides.settings, request.output)
    project = project.for_variant(variant, request.overrides)
    lock = Lock(project, session, locked=request.locked, built=request.built)
    project = lock.with_programs()
    app = project.application
    name = request.name or app.name

    plan = collect(project, lock.packages, request.output, session)
    report, learner = plan.check(), None
    if report.ok and request.learn is not None:
        from nativepkg.bundle.learn.pipeline import Learner

        learner = Learner(request.learn, session)
        again = partial(collect, packages=lock.packages, output=request.output, session=session)
        project, plan = learner.learn(project, plan, again)
        report = plan.check()
    if report.ok and request.doctor:
        from nativepkg.bundle.doctor.pipeline import with_doctor

        plan = with_doctor(plan, report.requirements, name, app.cpu)
    if report.ok and app.sign:
        from nativepkg.bundle.output.signing import sign

        plan = sign(plan, app, session)
        report = plan.check()
    version = request.version or app.version or _version_of(project, plan)
    if not report.ok:
        return Bundle(name, version, _explained(report, plan, app, session), (), {})

    pins = _pins(plan, lock, app, request.formats, session)
    header = Manifest(name, version, app.settings, (), pins, app.test)
    files, manifest = with_manifest(plan.items, header, session.cache)
    release = BundleFiles(
        project=project, plan=plan, report=report, options=request.options,
        stem=_stem(name, version, variant), items=plan.items, manifest=manifest, files=files,
    )  # fmt: skip
    releases = _arrange(release, request.formats, session)
    if failed := next((r.report for r in releases.values() if not r.report.ok), None):
        return Bundle(name, version, failed, (), {})
    proof = learner.prove(files, app.settings) if learner else []
    if not all(finding.allowed for finding in proof):
        report = replace(report, ok=False, findings=(*proof, *report.findings))
        return Bundle(name, version, report, (), {})

    lock.update(plan.pins)
    written = _write(releases, request.output, session)
    if not learner:
        return written
    report = replace(written.report, findings=(*written.report.findings, *proof))
    return replace(written, report=report, recipe_lines=tuple(learner.lines))


def _explained(report: Report, plan: Plan, app: Application, session: Session) -> Report:
    """Add advice to a failed check, once a damaged cache has been ruled out as its cause."""
    from nativepkg.bundle.libraries.advice import with_advice

    verify_cached_files(session.cache, (item.entry for item in plan.items))
    return with_advice(report, plan, app.search, session.downloads)


def _pins(
    plan: Plan, lock: Lock, app: Application, formats: Sequence[Format], session: Session
) -> tuple[Pin, ...]:
    """The pins for the manifest. Logs each requirement that nothing uses."""
    is_conda = any(format.is_conda for format in formats)
    depends = {spec.name for spec in plan.unused if is_conda and registry_of(spec.name) == "conda"}
    for spec in () if app.exclude else (s for s in plan.unused if s.name not in depends):
        session.progress.say(
            f"nothing needs {spec}: if the program loads it by name, list its DLL under `include`"
        )
    return shipped_pins(plan, lock.packages, app, depends)


def _version_of(project: Project, plan: Plan) -> str:
    """The library's version, or else that of the first program's version resource or package."""
    if project.library:
        return next(pin.version for pin in plan.pins if pin.name == project.application.name)
    program = plan.installation.declared.programs[0]
    binary = plan.installation.module(program).binary
    if any(release := binary.version.file if binary else ()):
        return dotted(release if release[3] else release[:3])
    owner = next((item.owner for item in plan.items if item.path == program), None)
    # Without an epoch or a revision, which not every format can hold: `1:5.44-3` is 5.44.
    number = re.match(r"(?:\d+[:!])?(\d+(?:\.\d+)*)", (owner and owner.version) or "")
    return number[1] if number else _UNVERSIONED


def _stem(name: str, version: str, variant: Variant) -> str:
    """The outputs' name, which no two variants share: `app-1.0-win-64-cuda12.6-debug`."""
    cuda = variant.cuda and f"cuda{variant.cuda}"
    config = None if variant.config == "release" else variant.config
    return "-".join(filter(None, [name, version, variant.platform, cuda, config]))


def _arrange(
    release: BundleFiles, formats: Sequence[Format], session: Session
) -> dict[Format, BundleFiles]:
    """What each format writes. Formats that share a layout share its result."""
    layouts = dict.fromkeys(format.arrange for format in formats)
    arranged = {lay_out: lay_out(release, session) if lay_out else release for lay_out in layouts}
    return {format: arranged[format.arrange] for format in formats}


def _write(releases: dict[Format, BundleFiles], output: Path, session: Session) -> Bundle:
    """The result describes the first format's layout, with what the others' checks added."""
    first, *others = releases.values()
    report = first.report
    for other in others:
        seen = {(finding.code, finding.library) for finding in report.findings}
        more = (f for f in other.report.findings if (f.code, f.library) not in seen)
        findings = sorted([*report.findings, *more], key=lambda f: SEVERITIES.index(f.severity))
        report = replace(report, findings=tuple(findings))
    name, version = first.manifest.name, first.manifest.version
    paths, checksums = write_outputs(releases, output, first.stem, session)
    sbom = next(iter(paths.pop("sbom", ())), None)
    files = tuple(
        BundledFile(
            file.path, file.size, file.sha256, item.source, file.kind, file.reason, file.package
        )
        for item, file in zip(first.items, first.manifest.files, strict=True)
    )
    written = Bundle(name, version, report, files, paths, sbom, checksums)
    if not first.manifest.packs:
        return written
    from nativepkg.bundle.output.pack_sizes import with_pack_sizes

    return with_pack_sizes(written, first, output)
