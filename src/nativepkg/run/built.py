"""Running a program where it was built, with the variables and folders of its environment."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nativepkg.check.context import CheckContext
from nativepkg.run.linux import refuse_other_machine
from nativepkg.run.machine import Launch, host_settings
from nativepkg.run.trace import WatchedRun
from nativepkg.run.watch import watch
from nativepkg.run.windows import windows_host
from nativepkg.sources.session import Session

Activations = Mapping[Path, Mapping[str, str]]
"""By an environment's prefix, the variables that activating it sets, with `{prefix}` in them."""


class BuiltRun(NamedTuple):
    """A run where the program was built."""

    run: WatchedRun
    system: Sequence[Path]
    """The folders that belong to what it ran on."""
    by_name: Collection[Path]
    """The libraries that were found through the search path."""
    unmet: Sequence[str] = ()
    """The imported libraries that Wine's loader did not find."""


def run_built(
    context: CheckContext, launch: Launch, activations: Activations, session: Session
) -> BuiltRun:
    """Run a program, and watch the files that it uses."""
    if not context.target.platform.is_windows:
        return _on_linux(context, launch, activations)
    with windows_host(context, context.target.machine, session) as host:
        variables = _variables(launch, activations, host.spelled)
        trace = host.run(launch._replace(variables=variables))
    run = WatchedRun(trace.processes[0].status, trace.output.text(), trace.files)
    by_name = {file for file in run.files.read() if file.parent in launch.libraries}
    unmet = [i.library for process in trace.processes for i in process.unmet if not i.symbol]
    return BuiltRun(run, host.system, by_name, unmet)


def _on_linux(context: CheckContext, launch: Launch, activations: Activations) -> BuiltRun:
    program = launch.home / launch.program
    refuse_other_machine(context, program)
    environment = {**os.environ, **_variables(launch, activations, str)}
    commands = [prefix / "bin" for prefix in activations]
    for name, folders in (("LD_LIBRARY_PATH", launch.libraries), ("PATH", commands)):
        environment[name] = ":".join(filter(None, [*map(str, folders), environment.get(name)]))
    run, loads = watch([str(program), *launch.arguments], launch.folder, environment, launch.limit)
    found = (load.path for load in loads if "/" not in (load.opened or ""))
    return BuiltRun(run, (), {Path(run.files.resolved.get(path, path)) for path in found})


def _variables(
    launch: Launch, activations: Activations, spelled: Callable[[Path], str]
) -> dict[str, str]:
    activated = {
        name: value.replace("{prefix}", spelled(prefix))
        for prefix, variables in activations.items()
        for name, value in variables.items()
        if name.upper() != "PATH"
    }
    fixed: dict[str, str] = host_settings("built").table("environment").data
    return {**fixed, **activated, **(launch.variables or {})}
