"""The launchers at the top of a bundle, which prepare for a program and start it."""

import shlex
from collections.abc import Mapping, Sequence

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.relocation.variables import BUNDLE, Precedence, Variable
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.target import Target
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import windows_for
from nativepkg.util.text import base_name

_FIND_TOP = """\
#!/bin/sh
# Made by nativepkg. Starts a program of the bundle that this file lies in. Link to it freely.
nativepkg_top=$0
if [ -h "$0" ]; then nativepkg_top=$(command -p readlink -f -- "$0") || exit 127; fi
case $nativepkg_top in /*) ;; *) nativepkg_top=./$nativepkg_top ;; esac
nativepkg_top=$(cd -P "${nativepkg_top%/*}/" && pwd) || exit 127"""
_TOP = '"$nativepkg_top"'


def startable_programs(contents: BundleContents, target: Target) -> list[Item]:
    """The roots that are programs, the shallowest first."""
    programs = [
        item
        for item in contents.items.values()
        if item.kind is FileKind.PROGRAM
        and (item.path.lower().endswith(".exe") if target.platform.is_windows else item.executable)
    ]
    return sorted(programs, key=lambda item: item.path.count("/"))


def add_launchers(
    contents: BundleContents,
    binaries: BinaryCache,
    target: Target,
    variables: Sequence[Variable],
    descriptors: Mapping[int, str],
) -> None:
    """Give each program a launcher of its own name. No program may lie at the top."""
    started = set[str]()
    for program in startable_programs(contents, target):
        if (path := program.script or program.path) in started:
            continue
        started.add(path)
        binary = binaries.facts(program.path, program.entry)[0]
        if binary is None:
            continue  # The check reports it.
        entry: Entry
        if target.platform.is_windows:
            from nativepkg.bundle.windows.launcher import WindowsLauncher

            machine = binary.machine if windows_for(binary.machine) else target.platform.machine
            entry = WindowsLauncher(machine, program.path, program.entry, variables)
        else:
            entry = ShellLauncher(path, variables, descriptors)
        item = Item(_free_name(path, contents), entry, "nativepkg", "nativepkg")
        item.kind, item.needed_by = FileKind.LAUNCHER, program.path
        item.reason, item.executable = f"the launcher of {path}", program.executable
        contents.add(item)


def _free_name(program: str, contents: BundleContents) -> str:
    taken = {path.partition("/")[0] for path in contents.items}
    for name in (base_name(program), program.replace("/", "-")):
        if name not in taken and not contents.holds(name):
            return name
    raise NativepkgError(
        f"the launcher of `{program}` has no free name at the top of the bundle",
        f"rename the file or folder `{base_name(program)}`",
    )


class ShellLauncher(MemoryEntry):
    """A launcher for Linux, with what it was made from."""

    def __init__(
        self, program: str, variables: Sequence[Variable], descriptors: Mapping[int, str]
    ) -> None:
        super().__init__(shell_launcher(program, variables, descriptors))
        self.program, self.variables, self.descriptors = program, variables, descriptors


def shell_launcher(
    program: str, variables: Sequence[Variable], descriptors: Mapping[int, str]
) -> bytes:
    """A POSIX script that opens folders of the bundle, sets variables and becomes the program."""
    lines = [_FIND_TOP]
    lines += [f"exec {n}<{_TOP}{shlex.quote(f'/{folder}')}" for n, folder in descriptors.items()]
    for name, value, precedence, if_unset, unless_file in variables:
        word = _TOP.join(part and shlex.quote(part) for part in value.split(BUNDLE))
        if precedence is Precedence.PREPEND:
            word += f'":${{{name}:-{if_unset}}}"' if if_unset else f'"${{{name}:+:${name}}}"'
        unless = f'[ -n "${name}" ] || ' if precedence is Precedence.DEFAULT else ""
        unless += f"[ -e {shlex.quote(unless_file)} ] || " if unless_file else ""
        lines.append(f"{unless}export {name}={word}")
    lines.append(f'exec {_TOP}{shlex.quote(f"/{program}")} "$@"\n')
    return "\n".join(lines).encode("utf-8", "surrogateescape")
