"""Writing an application's lock file without bundling."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nativepkg.bundle.apps.conda_outputs import built_packages, recipe_variant
from nativepkg.bundle.apps.package_specs import NoProgramsError, conda_recipe
from nativepkg.bundle.collect import collect
from nativepkg.bundle.libraries.advice import with_advice
from nativepkg.bundle.libraries.cuda import CudaSet
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.bundle.pins import Lock
from nativepkg.bundle.project import Project, choose_variant, load_project
from nativepkg.bundle.roots.patterns import expand
from nativepkg.check.report import Report
from nativepkg.recipe import lock
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Variant, canonical, package_name, registry_of
from nativepkg.sources.packages import Packages
from nativepkg.sources.query import ReleaseQuery
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.locks import folder_lock

_OUTPUT = Path("dist")
_Pins = dict[Variant, tuple[Pin, ...]]


class Locked(NamedTuple):
    """What `nativepkg lock` changed."""

    file: Path
    before: _Pins
    after: _Pins
    failure: Report | None = None
    """Why nothing was written."""


def update_lock(
    app: str, each: Sequence[Settings], upgrade: Sequence[str] | None, session: Session
) -> Locked:
    """Write a recipe's lock file, for the variant of each of the settings.

    `upgrade` names the libraries to choose anew; empty for all, and None for none.
    """
    recipe = conda_recipe(app)
    project = None if recipe else load_project(app, session)
    recipe = project.application.file if project else recipe
    if recipe is None:
        raise NativepkgError(
            f"`{app}` is no application's recipe, and a lock file lies beside one",
            "write a recipe with `nativepkg init PROGRAM`",
        )
    file = lock.beside(recipe)
    before = lock.read_lock(file)
    pinned = sorted({pin.name for pins in before.values() for pin in pins})
    names = upgrade and [name for text in upgrade for name in _pins_named(text, pinned, file)]
    variants = list(before) if list(each) == [Settings()] else []
    variants = variants or [
        choose_variant(project, settings, _OUTPUT) if project else recipe_variant(settings)
        for settings in each
    ]
    changed: _Pins = {}
    for variant in variants:
        for built in [None] if project else built_packages(recipe, variant, session):
            source = project or load_project(str(built and built.path), session)
            chosen = source.for_variant(variant)
            pins = Lock(chosen, session, locked=False, built=built, upgrade=names)
            old = changed.get(variant, before.get(variant, ()))
            try:
                chosen = pins.with_programs()
            except NoProgramsError:
                if built:  # `bundle` skips an output that holds only scripts.
                    continue
                raise
            if not _is_built(chosen):
                session.progress.say(
                    f"no program is built for {variant}: only the requirements are pinned"
                )
                changed[variant] = pins.merged(_without_programs(chosen, pins.packages, old), old)
                continue
            plan = collect(chosen, pins.packages, _OUTPUT, session)
            if not (report := plan.check()).ok:
                search, downloads = chosen.application.search, pins.packages.downloads
                return Locked(file, before, before, with_advice(report, plan, search, downloads))
            changed[variant] = pins.merged(plan.pins, old)
    with folder_lock(file.parent):
        current = lock.read_lock(file)
        if current | changed != current:
            lock.write_lock(file, current | changed)
    return Locked(file, before, before | changed)


def _pins_named(text: str, pinned: Sequence[str], file: Path) -> list[str]:
    """The pins that `--upgrade-only` means. `zstd` is short for `conda:zstd`."""
    name, registry = canonical(text), registry_of(text)
    exact = [pin for pin in pinned if canonical(pin) == name]
    alike = [
        pin
        for pin in pinned
        if canonical(package_name(pin)) == package_name(name)
        and registry in (None, registry_of(pin))
    ]
    if not alike:
        help = suggest(name, pinned) if pinned else "run `nativepkg lock` first"
        raise NativepkgError(f"`{file}` does not pin `{name}`", help)
    return exact or alike


def _is_built(project: Project) -> bool:
    app = project.application
    if app.compile:
        return True
    try:
        for pattern in app.programs:
            expand(pattern, app.folder, _OUTPUT)
    except NativepkgError:
        return False
    return bool(app.programs)


def _without_programs(project: Project, packages: Packages, old: Sequence[Pin]) -> tuple[Pin, ...]:
    """What only a program's closure or a build can choose stays as it is."""
    catalog, app, variant = project.catalog, project.application, project.target.variant
    prebuilt = (spec for spec in app.requirements if not spec.built)
    asked = [ReleaseQuery(*catalog.named(spec.name), spec.versions, variant) for spec in prebuilt]
    of_cuda = [query for query in asked if query.library.choose == "cuda"]
    cuda = CudaSet(packages, variant, Sdks(app.folder, catalog))
    if of_cuda:
        cuda.settle({}, of_cuda)
    releases = packages.releases([cuda.matching(q) if q in of_cuda else q for q in asked])
    pins = {pin.name: pin for pin in old if not pin.output} | {
        p.pin.name: p.pin for p in packages.open(releases)
    }
    return tuple(sorted(pins.values(), key=str))
