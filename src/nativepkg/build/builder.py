"""One source build, from its plan to a prefix in the store."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nativepkg.build import pitfalls, sources
from nativepkg.build.plan import Plan
from nativepkg.build.prefix import complete
from nativepkg.build.process import duration
from nativepkg.build.work import Work
from nativepkg.errors import NativepkgError
from nativepkg.files import move, remove
from nativepkg.progress import Progress
from nativepkg.recipe.building import Pitfall
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.lock import Pin, PinnedFile
from nativepkg.store.cache import Cache, key_of
from nativepkg.store.folders import is_sealed, remove_tree, seal
from nativepkg.store.packages import Packages
from nativepkg.store.prefixes import libraries_are_sound, record_sums


class Built(NamedTuple):
    pin: Pin
    folder: Path
    """The prefix; or the build folder, where only some targets were asked for."""
    log: Path
    is_new: bool
    warnings: tuple[Pitfall, ...]


def build(plan: Plan, packages: Packages, catalog: Catalog, *, fresh: bool = False) -> Built:
    setup, cache, progress = plan.setup, packages.downloads.cache, packages.downloads.progress
    certain = pitfalls.allowed(pitfalls.of_the_choices(setup), setup.choices.allow)
    pitfalls.raise_refusals(setup.title, certain)
    if not setup.toolchain.is_here:
        machine = "Windows" if setup.toolchain.kind == "msvc" else setup.facts.variant.platform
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
    if pin not in packages.pins:
        packages.require_unlocked(f"this source and these patches of {setup.title}")
    content = key_of(code.identity, [patch.sha256 for patch in patches], _scripts(plan, cache))
    prefix = cache.path("builds", f"{pin.name}-{pin.version}-{key_of(plan.inputs, content)[:12]}")
    done = Built(pin, prefix, prefix.with_name(f"{prefix.name}.log"), is_new=False, warnings=())

    def is_done() -> bool:
        if fresh or setup.choices.targets:
            return False
        return is_sealed(cache, prefix) and libraries_are_sound(cache, prefix)

    if is_done():
        return done
    with _turn(plan, prefix, cache, progress):
        if is_done():
            return done
        warnings = plan.pitfalls(rehearsal=False)
        pitfalls.raise_refusals(setup.title, warnings)
        if fresh:
            remove_tree(plan.work)
        work, began = Work(plan, cache, progress), time.monotonic()
        _announce(plan, warnings, work.log, progress)
        is_new = work.run(code, content)
        if setup.choices.targets:
            return Built(pin, work.build, work.log, is_new, tuple(warnings))
        complete(work, setup, catalog, prefix)
        _publish(plan, work, done, cache)
        progress.say(f"built {setup.title} in {duration(time.monotonic() - began)}")
    return done._replace(is_new=True, warnings=tuple(warnings))


@contextmanager
def _turn(plan: Plan, prefix: Path, cache: Cache, progress: Progress) -> Iterator[None]:
    lock = partial(cache.lock, progress=progress, job=f"build {plan.setup.title}")
    with lock(plan.work), lock(prefix):
        yield


def _scripts(plan: Plan, cache: Cache) -> list[str]:
    """The hashes of the files beside the recipe that its steps and options name."""
    home = plan.setup.recipe.file.parent.absolute().as_posix() + "/"
    words = (word for step in plan.commands.steps for word in step.arguments)
    named = (Path(word[word.index(home) :]) for word in words if home in word)
    files = (file for file in named if file.is_file() and not file.is_relative_to(cache.root))
    return [cache.content(file).sha256 for file in files]


def _announce(plan: Plan, warnings: list[Pitfall], log: Path, progress: Progress) -> None:
    setup = plan.setup
    for pitfall in warnings:
        progress.say(f"warning[{pitfall.id}]: {pitfall.message}")
        progress.say(f"  help: {pitfall.help}")
    generator = setup.recipe.cmake and setup.facts.generator
    tools = filter(None, [setup.toolchain.title, generator, setup.compiler_cache])
    progress.say(f"building {setup.title} for {setup.facts.variant}")
    progress.say(f"  with {', '.join(tools)}; jobs: {setup.jobs}")
    progress.say(f"  log: {log}")


def _publish(plan: Plan, work: Work, built: Built, cache: Cache) -> None:
    work.forget_steps()
    remove_tree(built.folder)
    built.folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(work.log, built.log)
    move(work.prefix, built.folder)
    record_sums(cache, built.folder)
    seal(cache, built.folder)
    remove(work.log)
    if not sources.local_tree(plan.release):  # Only a local tree is likely to change.
        shutil.rmtree(plan.work, ignore_errors=True)
