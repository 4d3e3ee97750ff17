"""Running a planned build, and storing its prefix in the cache."""

import hashlib
import os
import shutil
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.tree import Tree, folder_entries
from nativepkg.build import dependencies, pitfalls, sources
from nativepkg.build.configure import BuildConfig
from nativepkg.build.gather import record_gathered
from nativepkg.build.plan import BuildPlan, BuildRequest, plan_build
from nativepkg.build.process import duration
from nativepkg.build.toolchain import MINGW_RECIPES
from nativepkg.build.work import WorkFolder
from nativepkg.cache.cache import Cache, key_of
from nativepkg.cache.folders import is_intact, remove_tree, seal
from nativepkg.origins.records import licence_files_in
from nativepkg.recipe.application import Application
from nativepkg.recipe.build_choices import BuildOptions, ToolchainKind
from nativepkg.recipe.building import Pitfall
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.lock import Pin, PinnedFile
from nativepkg.recipe.variant import Spec, Variant
from nativepkg.sources.packages import Package, Packages
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.files import move, remove
from nativepkg.util.platforms import OsName
from nativepkg.util.progress import Progress
from nativepkg.util.text import matches, quoted

_OUTSIDE = "build-inputs"
_SUFFIXES_WITH_PATHS = (".pc", ".cmake", ".la")


class BuildResult(NamedTuple):
    """A finished build, new or from the cache."""

    pin: Pin
    folder: Path
    """The prefix; or the build folder, where only some targets were asked for."""
    log: Path
    is_new: bool
    warnings: tuple[Pitfall, ...]
    outside: tuple[Path, ...] = ()
    """The files and include folders outside the source that the build read."""


def build(
    plan: BuildPlan, packages: Packages, catalog: Catalog, *, fresh: bool = False
) -> BuildResult:
    """Return the cached build if its inputs are unchanged, or else build it."""
    setup, cache, progress = plan.setup, packages.downloads.cache, packages.downloads.progress
    certain = pitfalls.apply_allow(pitfalls.check_choices(setup), setup.choices.allow)
    pitfalls.raise_refusals(setup.title, certain)
    if not setup.toolchain.is_here:
        is_msvc = setup.toolchain.kind == ToolchainKind.MSVC
        machine = "Windows" if is_msvc else setup.facts.variant.platform
        raise NativepkgError(
            f"{setup.title} for {setup.facts.variant} can only be built on {machine}",
            "run the command there; `nativepkg build --dry-run` shows here what it would do",
        )
    code = sources.obtain(plan.release, packages)
    patches = [PinnedFile(patch.name, cache.content(patch).sha256) for patch in plan.patches]
    pin = Pin(
        name=setup.recipe.library.name,
        version=setup.facts.version,
        source=sources.label_of(plan.release),
        files=(*code.files, *patches),
        cuda=setup.facts.variant.cuda,
        commit=code.commit,
    )
    if tree := plan.local_tree:
        pin = packages.with_folder(pin, tree, hashlib.sha256(code.identity.encode()).hexdigest())
    if pin not in packages.pins:
        packages.require_unlocked(f"this source and these patches of {setup.title}")
    content = key_of(
        code.identity, [patch.sha256 for patch in patches], _recipe_hashes(plan, cache)
    )
    prefix = cache.path("builds", f"{pin.name}-{pin.version}-{key_of(plan.inputs, content)[:12]}")
    done = BuildResult(
        pin, prefix, prefix.with_name(f"{prefix.name}.log"), is_new=False, warnings=()
    )

    may_reuse = not fresh and not setup.choices.targets
    if may_reuse and _is_current(prefix, cache, Progress()):
        return done._replace(outside=_outside(prefix, cache))
    lock = partial(cache.lock, progress=progress, job=f"build {setup.title}")
    with lock(plan.work), lock(prefix):
        if may_reuse and _is_current(prefix, cache, progress):
            return done._replace(outside=_outside(prefix, cache))
        warnings = plan.pitfalls(dry_run=False)
        pitfalls.raise_refusals(setup.title, warnings)
        if fresh:
            remove_tree(plan.work)
        work, began = WorkFolder(plan, catalog, cache, progress), time.monotonic()
        _announce(plan, warnings, work.log, progress)
        is_new = work.run(code, content)
        if setup.choices.targets:
            return BuildResult(pin, work.build, work.log, is_new, tuple(warnings))
        _complete_prefix(work, setup, catalog, prefix)
        _publish(plan, work, done, cache)
        progress.say(f"built {setup.title} in {duration(time.monotonic() - began)}")
    return done._replace(is_new=True, warnings=tuple(warnings), outside=_outside(prefix, cache))


def _is_current(prefix: Path, cache: Cache, progress: Progress) -> bool:
    """Whether a finished build can be reused. Logs the reason if it exists and cannot."""
    if not prefix.is_dir():
        return False
    outside = cache.recall(_OUTSIDE, prefix.name)
    if outside is None or not is_intact(cache, prefix):
        progress.say(f"building again: `{prefix}` is damaged")
        return False
    if changed := dependencies.first_changed(outside, cache):
        progress.say(f"building again: `{changed}` has changed")
    return changed is None


def _outside(prefix: Path, cache: Cache) -> tuple[Path, ...]:
    return tuple(filter(Path.exists, map(Path, cache.recall(_OUTSIDE, prefix.name) or ())))


def _recipe_hashes(plan: BuildPlan, cache: Cache) -> list[tuple[str, str]]:
    home = plan.setup.recipe.file.parent
    files = plan.recipe_files(cache)
    return [(file.relative_to(home).as_posix(), cache.content(file).sha256) for file in files]


def _announce(plan: BuildPlan, warnings: list[Pitfall], log: Path, progress: Progress) -> None:
    setup = plan.setup
    for pitfall in warnings:
        pitfalls.warn(pitfall, progress)
    generator = setup.recipe.cmake and setup.facts.generator
    tools = filter(None, [setup.toolchain.title, generator, setup.compiler_cache])
    progress.say(f"building {setup.title} for {setup.facts.variant}")
    progress.say(f"  with {', '.join(tools)}; jobs: {setup.jobs}")
    progress.say(f"  log: {log}")


def _publish(plan: BuildPlan, work: WorkFolder, built: BuildResult, cache: Cache) -> None:
    work.forget_steps()
    remove_tree(cache.path(_OUTSIDE, built.folder.name))
    remove_tree(built.folder)
    built.folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(work.log, built.log)
    move(work.prefix, built.folder)
    seal(cache, built.folder)
    cache.record(work.outside, _OUTSIDE, built.folder.name)
    remove(work.log)
    if not plan.local_tree:  # A debugger may need the copy of a local tree.
        shutil.rmtree(plan.work, ignore_errors=True)


def _complete_prefix(
    work: WorkFolder, setup: BuildConfig, catalog: Catalog, destination: Path
) -> None:
    """Check what was installed, add DLLs and licences, and point its paths at `destination`."""
    files = _files(work.prefix)
    absent = [glob for glob in setup.layer.expect if not any(matches(f, [glob]) for f in files)]
    if absent or not files:
        work.forget_steps()
        raise NativepkgError(
            f"the build of {setup.title} did not install {quoted(absent, 20) or 'anything'}",
            f"see its log `{work.log}`, and the steps and `expect` in `{setup.recipe.file}`",
        )
    if setup.facts.os == OsName.WINDOWS:
        binaries = [work.prefix / file for file in files if matches(file, ["**.dll", "**.exe"])]
        for original in work.gather(binaries, partial(_is_gathered, catalog)).copied:
            record_gathered(work.prefix, original)
    if patterns := setup.recipe.library.about.license_file:
        texts = [file for file in _files(work.source) if matches(file, patterns)]
    else:
        texts = list(licence_files_in(work.source))
    for text in texts:
        (work.prefix / text).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(work.source / text, work.prefix / text)
    old, new = (os.fsencode(path.as_posix()) for path in (work.prefix, destination))
    for file in (work.prefix / file for file in files if file.endswith(_SUFFIXES_WITH_PATHS)):
        if file.is_file() and old in (content := file.read_bytes()):
            file.write_bytes(content.replace(old, new))


def _is_gathered(catalog: Catalog, name: str) -> bool:
    """Whether to copy a DLL. One with a recipe is left to `bundle`, except MinGW's runtime."""
    match = catalog.recipe_match(name)
    return match is None or match.library.name in MINGW_RECIPES


def _files(folder: Path) -> list[str]:
    return [
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder)
        for name in names
    ]


class BuiltPackage(Package):
    """A built prefix, used like a downloaded package."""

    def library_folders(self) -> list[str]:
        """CMake puts import libraries apart from their DLLs."""
        return list(dict.fromkeys([*super().library_folders(), "lib"]))


def plan_requirement(
    spec: Spec,
    app: Application,
    variant: Variant,
    gpus: tuple[str, ...],
    packages: Packages,
    catalog: Catalog,
) -> BuildPlan:
    """Plan a `NAME[source]` requirement, with the application's options and the lock's pin."""
    for name in app.builds:
        if name not in catalog.libraries:
            raise NativepkgError(
                f"{app.file}: [requirements.source.{name}] names no library",
                suggest(name, catalog.libraries),
            )
    library, _ = catalog.named(spec.name)
    request = BuildRequest(
        library, spec, variant, gpus, app.builds.get(library.name, BuildOptions())
    )
    pin = next((pin for pin in packages.pins if pin.name == library.name), None)
    return plan_build(request, packages.downloads.cache, pin)


def built_package(plan: BuildPlan, packages: Packages, catalog: Catalog) -> Package:
    """Run a build, and return its prefix as a package."""
    built = build(plan, packages, catalog)
    entries = folder_entries(built.folder)
    origins = dict.fromkeys(entries, "built from source")
    return BuiltPackage(plan.release, built.pin, Tree(entries), origins)
