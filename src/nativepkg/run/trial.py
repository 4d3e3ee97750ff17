"""One test of a bundle, from its path to the outcome."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path

from nativepkg.errors import NativepkgError
from nativepkg.progress import Progress
from nativepkg.recipe.application import Test
from nativepkg.recipe.settings import Settings
from nativepkg.rules.case import Case
from nativepkg.rules.inspect import open_case
from nativepkg.run.command import Command, choose_command
from nativepkg.run.linux import run_on_linux
from nativepkg.run.machine import Machine
from nativepkg.run.outcome import Outcome, outcome_of
from nativepkg.run.unpack import copy, files_to_copy
from nativepkg.run.windows import windows_machine
from nativepkg.run.wine import wine_machine


def run_test(path: Path, asked: Test, settings: Settings, progress: Progress) -> Outcome:
    """Run the bundle's own test, changed by whatever `asked` sets."""
    if path.suffix.lower() == ".conda":
        raise NativepkgError(
            f"`{path}` is a conda package, which only runs in an environment",
            "`nativepkg check` takes it; to run the same files, test its `--format dir` bundle",
        )
    with open_case(path, settings, progress, offline=True) as case:
        command = choose_command(case, asked)
        program = case.world.module(command.program)
        if program.binary is None:
            raise NativepkgError(f"`{program.path}` {program.damage}", "build or copy it again")
        return _RUNNERS[case.world.os.name](case, path, command, progress)


def _on_windows(case: Case, path: Path, command: Command, progress: Progress) -> Outcome:
    program = case.world.module(command.program)
    assert program.binary
    files = files_to_copy(case, path, progress)
    with _machine(case, program.binary.machine, progress) as machine:
        copy(files, machine.folder)
        progress.say(f"running {program.path} on {machine.title}, in {machine.folder}")
        trace = machine.run(command.program, command.arguments, command.limit)
    return outcome_of(case, command, trace, machine.title)


def _machine(case: Case, processor: str, progress: Progress) -> AbstractContextManager[Machine]:
    on_windows = sys.platform == "win32"
    return windows_machine(processor) if on_windows else wine_machine(case, processor, progress)


_RUNNERS = {"windows": _on_windows, "linux": run_on_linux}
