"""The folder of a running build: its steps, its log, and the journal by which it resumes.

A build with the same inputs resumes in the folder. Any other starts by emptying it. The path stays
the same, so that a compiler cache finds the objects of the files that did not change.
"""

import glob
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from nativepkg.build import dependencies, pitfalls
from nativepkg.build.commands import commands_of, unused_options
from nativepkg.build.gather import Gatherer
from nativepkg.build.plan import BuildPlan
from nativepkg.build.process import duration, run_logged, step_error
from nativepkg.build.sources import SourceCode
from nativepkg.build.trees import content_key, copy_tree, list_tree, mentions
from nativepkg.cache.cache import Cache, key_of
from nativepkg.cache.folders import remove_tree
from nativepkg.cache.leases import mark_used
from nativepkg.loader.target import target_for
from nativepkg.recipe.build_choices import ToolchainKind
from nativepkg.recipe.building import BuildStep
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.settings import Settings
from nativepkg.sources.git import own_environment
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.progress import Progress
from nativepkg.util.text import quoted


class WorkFolder:
    """Runs the steps of a build in its folder, resuming where an earlier run stopped."""

    def __init__(self, plan: BuildPlan, catalog: Catalog, cache: Cache, progress: Progress) -> None:
        self._plan, self._catalog, self._cache, self._progress = plan, catalog, cache, progress
        self.source, self.build, self.prefix, self.log = (
            plan.work / name for name in ("source", "build", "prefix", "build.log")
        )
        self._journal = ("work", plan.work.name, "journal")
        self._inputs = ("work", plan.work.name, "inputs")
        self._began = 0
        self.outside: dependencies.Hashes = {}
        """The files outside this folder that the build has read so far."""
        toolchain, commands = plan.setup.toolchain, plan.commands
        self._env = {
            **own_environment(),
            **toolchain.env,
            "PATH": os.pathsep.join([*commands.path, toolchain.path]),
            # Within someone's repository, `git apply` would skip every file and succeed.
            "GIT_CEILING_DIRECTORIES": str(plan.work.resolve()),
            "NINJA_STATUS": "[%f/%t] ",
            "DESTDIR": "",
            # Without the preprocessor, these caches miss a new header that hides another.
            "CCACHE_NODIRECT": "1",
            "SCCACHE_DIRECT": "false",
            **commands.env,
        }
        if plan.setup.recipe.cmake is None and toolchain.kind != ToolchainKind.MSVC:
            self._env |= dependencies.recording_environment(plan.work)

    def run(self, code: SourceCode, content: str) -> bool:
        """Run the steps that are not yet done, and return whether there were any.

        The journal has a hash of the inputs and one of each finished step, without jobs or targets.
        """
        steps, setup = self._plan.commands.steps, replace(self._plan.setup, jobs=1)
        whole = replace(setup, choices=replace(setup.choices, targets=()))
        work = self._plan.work.as_posix()
        marks = [key_of(content, commands_of(whole, work).steps)]
        marks += map(key_of, commands_of(setup, work).steps)
        recorded = self._cache.recall(*self._journal) or []
        if recorded[:1] != marks[:1] or not self._can_resume():
            recorded = []
        done = next((n for n, mark in enumerate(marks) if recorded[n : n + 1] != [mark]), None)
        if done is None:
            return False
        if done:
            self._progress.say(f"resuming at `{steps[done - 1].name}`")
        else:
            self._empty()
        self._log(*self._plan.script(), "")
        if not done:
            self._prepare(code)
        self._avoid_stale_sccache()
        for number in range(done or 1, len(marks)):
            self._cache.record(marks[:number], *self._journal)
            self._progress.say(f"[{number}/{len(steps)}] {steps[number - 1].name}")
            self._add_include_folders(steps[number - 1])
            self._run_step(steps[number - 1])
            self._add_inputs(dependencies.recorded_files(self._plan.work))
        self._cache.record(marks, *self._journal)
        return True

    def forget_steps(self) -> None:
        """Make the next run start from an empty folder."""
        remove_tree(self._cache.path(*self._journal))

    def _can_resume(self) -> bool:
        """Whether the outside files that the unfinished build read are still the same."""
        stored = self._cache.recall(*self._inputs)
        if stored is None:
            return False
        self._began, self.outside = stored
        self._add_inputs(dependencies.recorded_files(self._plan.work))  # Of the step that stopped.
        if changed := dependencies.first_changed(self.outside, self._cache):
            self._progress.say(f"starting over: `{changed}` has changed")
        return changed is None

    def _empty(self) -> None:
        self.forget_steps()
        remove_tree(self._plan.work)
        mark_used(self._cache, self._plan.work.name)
        self.build.mkdir(parents=True)
        self._began, self.outside = time.time_ns(), {}
        self._add_inputs(())

    def _add_inputs(self, paths: Iterable[str]) -> None:
        new = dependencies.files_outside(set(paths) - self.outside.keys(), [self._plan.work])
        self.outside |= dependencies.hashes_of(new, self._began, self._cache)
        self._cache.record([self._began, self.outside], *self._inputs)

    def _add_include_folders(self, step: BuildStep) -> None:
        """Record which headers there are before the step looks for any."""
        root = self._cache.root
        folders = dependencies.include_folders(self.build, step.arguments, self._env, root)
        for folder in folders - self.outside.keys():
            self.outside[folder] = dependencies.listing_hash(folder, root)
        self._add_inputs(())

    def _add_named_inputs(self, step: BuildStep) -> None:
        """Record the files that a command names, except Python and those that the build wrote."""
        words = {part for word in step.arguments for part in (word, word.partition("=")[2])}
        words -= {Path(sys.executable).as_posix(), *(p.as_posix() for p in self._plan.patches)}
        files = dependencies.files_outside(words, [self._plan.work])
        self._add_inputs(f for f in files if not dependencies.is_touched_since(f, self._began))

    def _prepare(self, code: SourceCode) -> None:
        setup, tree = self._plan.setup, code.folder()
        is_local = self._plan.local_tree is not None
        if not is_local:
            found = pitfalls.apply_allow(pitfalls.check_source(setup, tree), setup.choices.allow)
            pitfalls.raise_refusals(setup.title, found)
        self._progress.say(f"copying the source from {self._plan.source_address}")
        listing = list_tree(tree, self._cache)
        copy_tree(listing, self.source)
        if is_local and content_key(listing, self._cache) != code.identity:
            raise NativepkgError(
                f"`{tree}` changed while it was being copied", "run the command again"
            )
        for step in self._plan.patching:
            self._progress.say(step.name)
            self._run_step(step)

    def _avoid_stale_sccache(self) -> None:
        """sccache's key leaves out the files that `.incbin` reads. MSVC has no such directive."""
        setup = self._plan.setup
        at_risk = setup.compiler_cache == "sccache" and setup.toolchain.kind != ToolchainKind.MSVC
        if at_risk and mentions(list_tree(self.source, self._cache), b".incbin"):
            self._progress.say("not reading from sccache, since the source uses `.incbin`")
            self._env["SCCACHE_RECACHE"] = "1"

    def _log(self, *lines: str) -> None:
        with self.log.open("a", encoding="utf-8", errors="replace") as stream:
            stream.writelines(f"{line}\n" for line in lines)

    def _run_step(self, step: BuildStep) -> None:
        self._log(f"==> {step.name}: {self._plan.line(step)}")
        start, began = self.log.stat().st_size, time.monotonic()
        folder = Path(step.folder)
        folder.mkdir(parents=True, exist_ok=True)
        is_cmake = step.name == "configure" and "--trace-expand" in step.arguments
        arguments = (
            pitfalls.with_listing(step.arguments, self.build) if is_cmake else step.arguments
        )
        if step.action == "copy":
            self._copy(step, folder)
        elif step.action == "loadable":
            self._make_loadable(step)
        elif status := run_logged(arguments, folder, self._env, self.log, self._say):
            what = f"{self._plan.setup.title}: `{step.name}` failed with exit status {status}"
            tree = self._plan.local_tree
            originals = {self.source: tree.resolve()} if tree else {}
            raise step_error(what, self.log, start, originals, self._catalog)
        elif step.name == "configure":
            for name in unused_options(self.log, start):
                if name in self._plan.setup.choices.options:
                    self._progress.say(f"warning: the project never reads the option `{name}`")
        if is_cmake:
            self._require_features()
        self._add_named_inputs(step)
        self._log(f"<== {step.name}: {duration(time.monotonic() - began)}")

    def _require_features(self) -> None:
        setup = self._plan.setup
        lost = pitfalls.check_features(setup, self.build, self.log)
        for pitfall in pitfalls.apply_allow(lost, setup.choices.allow):
            if pitfall.refuse:
                self.forget_steps()  # CMake's cache would remember what it did not find.
                raise NativepkgError(
                    f"{setup.title}: [{pitfall.id}] {pitfall.message}",
                    f"{pitfall.help}. To build anyway: `--allow {pitfall.id}`",
                )
            pitfalls.warn(pitfall, self._progress)

    def _say(self, report: str) -> None:
        self._progress.say(f"  {report}")

    def _matching(self, step: BuildStep) -> list[Path]:
        files = []
        for pattern in step.arguments:
            # The cache's own path may hold a bracket.
            inner = pattern.removeprefix(f"{self._plan.work.as_posix()}/")
            root = self.build if inner == pattern else self._plan.work
            found = sorted(glob.glob(inner, root_dir=root, recursive=True))
            if not found:
                raise NativepkgError(
                    f"{self._plan.setup.title}: `{step.name}` found no `{pattern}`",
                    f"see the log `{self.log}`, or correct `{self._plan.setup.recipe.file}`",
                )
            files += [root / name for name in found]
        return files

    def _copy(self, step: BuildStep, folder: Path) -> None:
        for file in self._matching(step):
            self._add_inputs(map(str, [file, *file.rglob("*")]))
            if file.is_dir():
                shutil.copytree(file, folder / file.name, dirs_exist_ok=True)
            elif file.parent != folder:
                shutil.copy(file, folder)

    def _make_loadable(self, step: BuildStep) -> None:
        """Copy a DLL's imports beside it, since `ctypes` does not search PATH."""
        on_path = map(Path, filter(None, self._env["PATH"].split(os.pathsep)))
        system = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        missing = self.gather(
            self._matching(step), lambda name: not (system / name).is_file(), *on_path
        ).missing
        if missing:
            raise NativepkgError(
                f"{self._plan.setup.title}: {quoted(dict.fromkeys(missing.values()))} cannot be "
                f"loaded without {quoted(missing, 20)}",
                "put their folders on PATH. The same command then resumes the build",
            )

    def gather(
        self, files: list[Path], should_copy: Callable[[str], bool], *more_folders: Path
    ) -> Gatherer:
        """Copy the DLLs that `files` import beside them, and record those as inputs."""
        setup = self._plan.setup
        folders = (*self._plan.commands.search, *setup.toolchain.runtime_folders(self._catalog))
        platform = platforms.named(setup.facts.variant.platform)
        target = target_for(Settings(), platform if platform.is_windows else platforms.DEFAULT)
        gatherer = Gatherer(target, [*map(Path, folders), *more_folders], should_copy)
        try:
            gatherer.gather(files)
        finally:
            self._add_inputs(str(file.absolute()) for file in gatherer.copied)
        return gatherer
