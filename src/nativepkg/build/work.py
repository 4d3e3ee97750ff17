"""The folder of a running build: its steps, its log, and the journal by which it resumes."""

import glob
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nativepkg.build import edits, pitfalls
from nativepkg.build.closure import gather
from nativepkg.build.cmake import unused_options
from nativepkg.build.commands import commands_of
from nativepkg.build.failure import failure
from nativepkg.build.headers import Headers
from nativepkg.build.plan import Plan
from nativepkg.build.process import duration, run_logged
from nativepkg.build.sources import Code, describe, local_tree
from nativepkg.build.trees import list_tree, mirror
from nativepkg.errors import NativepkgError
from nativepkg.progress import Progress
from nativepkg.recipe.building import Step
from nativepkg.store.cache import Cache, key_of
from nativepkg.store.folders import remove_tree
from nativepkg.store.git import own_environment
from nativepkg.text import quoted

_CMAKE_CACHE = "CMakeCache.txt"
_SCCACHE_KEY = "SCCACHE_C_CUSTOM_CACHE_BUSTER"


class Work:
    def __init__(self, plan: Plan, cache: Cache, progress: Progress) -> None:
        self._plan, self._cache, self._progress = plan, cache, progress
        self.source, self.build, self.prefix, self.log = (
            plan.work / name for name in ("source", "build", "prefix", "build.log")
        )
        self._journal = ("work", plan.work.name, "journal")
        self._sums = ("work", plan.work.name, "sums")
        self._headers = Headers(cache, self.build)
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

    def run(self, code: Code, content: str) -> bool:
        """Take the steps that are not yet done, and say whether there were any.

        The journal has a mark for the patched source, `content`, and one for each finished step.
        A change in the number of jobs alone repeats nothing.
        """
        steps = self._plan.commands.steps
        with_one_job = commands_of(replace(self._plan.setup, jobs=1), self._plan.work.as_posix())
        marks = [content, *map(key_of, with_one_job.steps)]
        recorded = self._cache.recall(*self._journal) or []
        done = next((n for n, mark in enumerate(marks) if recorded[n : n + 1] != [mark]), None)
        if done is None:
            return False
        if done:
            self._progress.say(f"resuming at `{steps[done - 1].name}`")
        self.build.mkdir(parents=True, exist_ok=True)
        self._note(*self._plan.script(), "")
        for number in range(done, len(marks)):
            self._cache.record(marks[:number], *self._journal)
            if number == 0:
                self._prepare(code)
                continue
            step = steps[number - 1]
            self._progress.say(f"[{number}/{len(steps)}] {step.name}")
            if step.name != "configure" or self._plan.setup.recipe.cmake is None:
                self._take(step)
            elif not self._configure(step):
                return self.run(code, content)
        self._cache.record(marks, *self._journal)
        return True

    def forget_steps(self) -> None:
        """Have the next run copy the source and take every step again. The objects stay."""
        remove_tree(self._cache.path(*self._journal))

    def _configure(self, step: Step) -> bool:
        """False if the build has to start again."""
        self._headers.before_configuring()
        self._take(step)
        if header := self._headers.changed_by_configuring():
            self._progress.say(f"compiling everything again: the generated `{header}` came or went")
            self.forget_steps()
            self._headers.empty_build()
        return header is None

    def _prepare(self, code: Code) -> None:
        setup, tree = self._plan.setup, code.folder()
        if not local_tree(self._plan.release):
            found = pitfalls.allowed(pitfalls.of_the_source(setup, tree), setup.choices.allow)
            pitfalls.raise_refusals(setup.title, found)
        self._progress.say(f"copying the source from {describe(self._plan.release)}")
        remove_tree(self.prefix)
        # CMake would keep what the earlier source gave each `option()`. The objects stay.
        top = self.build / _CMAKE_CACHE
        for cached in [top] if top.exists() else list(self.build.glob(f"*/{_CMAKE_CACHE}")):
            remove_tree(cached)
        mirror(list_tree(tree, self._cache), self.source)
        for step in self._plan.patching:
            self._progress.say(step.name)
            self._take(step)
        self._drop_stale_objects()

    def _drop_stale_objects(self) -> None:
        before, now = self._cache.recall(*self._sums), edits.sums_of(self.source, self._cache)
        if before is None:
            self._headers.empty_build()
        elif change := edits.unseen_change(before, now, self.source, self.build):
            self._progress.say(f"compiling everything again: {change}")
            self._headers.empty_build()
        elif any(self.build.iterdir()):
            self._progress.say("reusing objects; if a step reads undeclared files, pass `--fresh`")
        self._cache.record(now, *self._sums)

    def _environment(self) -> dict[str, str]:
        """sccache does not know what `.incbin` reads, so such files become part of its key."""
        if self._plan.setup.compiler_cache != "sccache":
            return self._env
        key = edits.key_of_unreported(self._cache.recall(*self._sums) or {})
        return self._env | {_SCCACHE_KEY: self._env.get(_SCCACHE_KEY, "") + key}

    def _note(self, *lines: str) -> None:
        with self.log.open("a", encoding="utf-8", errors="replace") as stream:
            stream.writelines(f"{line}\n" for line in lines)

    def _take(self, step: Step) -> None:
        self._note(f"==> {step.name}: {self._plan.line(step)}")
        start, began = self.log.stat().st_size, time.monotonic()
        folder = Path(step.folder)
        folder.mkdir(parents=True, exist_ok=True)
        if step.action == "copy":
            self._copy(step, folder)
        elif step.action == "loadable":
            self._make_loadable(step)
        elif status := run_logged(step.arguments, folder, self._environment(), self.log, self._say):
            what = f"{self._plan.setup.title}: `{step.name}` failed with exit status {status}"
            tree = local_tree(self._plan.release)
            raise failure(what, self.log, start, {self.source: tree.resolve()} if tree else {})
        elif step.name == "configure":
            for name in unused_options(self.log, start):
                if name in self._plan.setup.choices.options:
                    self._progress.say(f"warning: the project never reads the option `{name}`")
        self._note(f"<== {step.name}: {duration(time.monotonic() - began)}")

    def _say(self, report: str) -> None:
        self._progress.say(f"  {report}")

    def _matching(self, step: Step) -> list[Path]:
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

    def _copy(self, step: Step, folder: Path) -> None:
        for file in self._matching(step):
            if file.is_dir():
                shutil.copytree(file, folder / file.name, dirs_exist_ok=True)
            elif file.parent != folder:
                shutil.copy(file, folder)

    def _make_loadable(self, step: Step) -> None:
        """From Python 3.8 on, `ctypes` looks beside a DLL and in the system, but not on PATH."""
        on_path = map(Path, filter(None, self._env["PATH"].split(os.pathsep)))
        system = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        missing = self.gather(
            self._matching(step), lambda name: not (system / name).is_file(), *on_path
        )
        if missing:
            raise NativepkgError(
                f"{self._plan.setup.title}: {quoted(dict.fromkeys(missing.values()))} cannot be "
                f"loaded without {quoted(missing, 20)}",
                "put their folders on PATH. The same command then resumes the build",
            )

    def gather(
        self,
        files: list[Path],
        wanted: Callable[[str], bool],
        *more: Path,
        before_copy: Callable[[Path], None] | None = None,
    ) -> dict[str, str]:
        folders = (*self._plan.commands.search, *self._plan.setup.toolchain.runtime_folders())
        return gather(files, [*map(Path, folders), *more], wanted, before_copy)
