"""Where a bundle's files go in a conda environment.

Every package shares `Library/bin`, so only names that are the package's own go there. What it
vendors lies in a private folder. Windows searches a program's own folder, so a program goes there
too and gets a launcher. For a library, activation scripts put the private folder on PATH.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.relocation.variables import BUNDLE, Variable
from nativepkg.bundle.windows.launcher import WindowsLauncher
from nativepkg.inputs.conda import private_folder
from nativepkg.loader.binaries import BinaryCache
from nativepkg.util.platforms import OsName, windows_for
from nativepkg.util.text import base_name

BIN = "Library/bin"
_POSIX_PREFIX = '$(cygpath -u "$CONDA_PREFIX" 2>/dev/null || echo "$CONDA_PREFIX")'


def still_shipped(
    variables: Sequence[Variable], planned: Sequence[Item], kept: Sequence[Item]
) -> list[Variable]:
    """Drop the variables that lead only to files which a dependency now installs."""

    def leads_to(variable: Variable, items: Sequence[Item]) -> bool:
        folders = re.findall(re.escape(BUNDLE) + r"/([^:;]*[^:;/])", variable.value)
        return any(f"{i.path}/".startswith(f"{folder}/") for folder in folders for i in items)

    return [v for v in variables if leads_to(v, kept) or not leads_to(v, planned)]


def lay_out(
    items: Sequence[Item], planned: Sequence[Item], name: str, machine: str, modules: BinaryCache
) -> list[Item]:
    """Give each file its path in the environment, and add launchers or activation scripts."""
    private = private_folder(name, OsName.WINDOWS)
    made = (item.original or item.entry for item in items if item.kind == FileKind.LAUNCHER)
    variables = next((entry.variables for entry in made if isinstance(entry, WindowsLauncher)), ())
    variables = still_shipped(variables, planned, items)
    items = [item for item in items if item.kind not in (FileKind.LAUNCHER, FileKind.DOCTOR)]
    roots = [item for item in items if item.kind == FileKind.PROGRAM]
    programs = [item for item in roots if item.path.lower().endswith(".exe")]
    public = _public(items, roots, bool(programs), modules)
    moved = {item.path: f"{BIN if item in public else private}/{item.path}" for item in items}
    placed = [
        replace(item, path=moved[item.path], needed_by=moved.get(item.needed_by or ""))
        for item in items
    ]
    if len(public) == len(items):
        return placed
    if not programs:
        return [*placed, *_activation(name, private)]
    launchers: dict[str, Item] = {}
    for item in sorted(programs, key=lambda item: item.path.count("/")):
        path, (binary, _) = f"{BIN}/{base_name(item.path)}", modules.facts(item.path, item.entry)
        if binary:
            own = binary.machine if windows_for(binary.machine) else machine
            home = private.removeprefix("Library/")
            entry = WindowsLauncher(own, item.path, item.entry, variables, home)
            launchers.setdefault(path.lower(), _made(path, entry, FileKind.PROGRAM, "a launcher"))
    return [*placed, *launchers.values()]


def _public(
    items: Sequence[Item], roots: Sequence[Item], has_program: bool, modules: BinaryCache
) -> set[Item]:
    """What goes straight into `Library/bin`. Nothing does if that would part it from its data."""
    if any("/" in item.path or item.kind in (FileKind.DATA, FileKind.PLUGIN) for item in items):
        return set()
    if has_program:
        return set(items) if len(roots) == len(items) else set()
    recipe_matches = {item: modules.catalog.recipe_match(item.path) for item in items}
    own = {match.library for item in roots if (match := recipe_matches[item])}
    return {
        *roots,
        *(item for item, match in recipe_matches.items() if match and match.library in own),
    }


def _activation(name: str, private: str) -> Iterator[Item]:
    below = "\\" + private.replace("/", "\\")
    cmd, powershell = f"%CONDA_PREFIX%{below};", f"$Env:CONDA_PREFIX{below};"
    shell = f"{_POSIX_PREFIX}/{private}:"
    scripts = {
        "activate.d/{}.bat": f'@set "PATH={cmd}%PATH%"\r\n',
        "activate.d/{}.ps1": f'$Env:PATH = "{powershell}$Env:PATH"\r\n',
        "activate.d/{}.sh": f'export PATH="{shell}$PATH"\n',
        "deactivate.d/{}.bat": f'@call set "PATH=%%PATH:{cmd}=%%"\r\n',
        "deactivate.d/{}.ps1": f'$Env:PATH = $Env:PATH.Replace("{powershell}", "")\r\n',
        "deactivate.d/{}.sh": f'export PATH="${{PATH/"{shell}"/}}"\n',
    }
    for pattern, text in scripts.items():
        path = "etc/conda/" + pattern.format(f"{name}-path")
        yield _made(path, MemoryEntry(text.encode()), FileKind.DATA, "an activation script")


def _made(path: str, entry: Entry, kind: FileKind, reason: str) -> Item:
    return Item(path, entry, "nativepkg", "nativepkg", kind, reason=reason)
