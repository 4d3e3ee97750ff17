"""Where a Windows bundle's files go in a conda environment.

Every package shares `Library/bin`, so only names that are the package's own go there. What it
vendors lies in a private folder. Windows searches a program's own folder, so a program goes there
too and gets a launcher. For a library, activation scripts put the private folder on PATH.
"""

from collections.abc import Iterator, Sequence

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.relocation.variables import Variable
from nativepkg.bundle.windows.launcher import WindowsLauncher
from nativepkg.formats.conda.planning import CondaPlanner, Placed, moved_items
from nativepkg.inputs.conda import private_folder
from nativepkg.inputs.input import manifest_path
from nativepkg.loader.binaries import BinaryCache
from nativepkg.util.platforms import OsName, windows_for
from nativepkg.util.text import base_name

_BIN = "Library/bin"
_POSIX_PREFIX = '$(cygpath -u "$CONDA_PREFIX" 2>/dev/null || echo "$CONDA_PREFIX")'


class WindowsPlanner(CondaPlanner):
    """Lays out a conda package for Windows."""

    sdk_top = "Library"
    library_folder = _BIN
    ships_licences = False

    def _is_program(self, item: Item) -> bool:
        return item.kind is FileKind.PROGRAM and item.path.lower().endswith(".exe")

    def _lay_out(self, items: Sequence[Item]) -> Placed:
        private = private_folder(self._name, OsName.WINDOWS)
        made = (item.original or item.entry for item in items if item.kind == FileKind.LAUNCHER)
        variables = next((old.variables for old in made if isinstance(old, WindowsLauncher)), ())
        variables = self._still_shipped(variables, items)
        items = [item for item in items if item.kind not in (FileKind.LAUNCHER, FileKind.DOCTOR)]
        roots = [item for item in items if item.kind == FileKind.PROGRAM]
        programs = list(filter(self._is_program, roots))
        public = _public(items, roots, bool(programs), self._binaries)
        moved = {item.path: f"{_BIN if item in public else private}/{item.path}" for item in items}
        placed = moved_items(items, moved)
        if len(public) < len(items) and programs:
            placed += self._launchers(programs, variables, private)
        elif len(public) < len(items):
            placed += _activation(self._name, private)
        return Placed(placed, manifest_path(self._name))

    def _launchers(
        self, programs: Sequence[Item], variables: Sequence[Variable], private: str
    ) -> list[Item]:
        """A launcher in `Library/bin` for each program's name. The shallowest program wins."""
        launchers: dict[str, Item] = {}
        for item in sorted(programs, key=lambda item: item.path.count("/")):
            if binary := self._binaries.facts(item.path, item.entry)[0]:
                machine = (windows_for(binary.machine) or self._plan.target.platform).machine
                path, home = f"{_BIN}/{base_name(item.path)}", private.removeprefix("Library/")
                entry = WindowsLauncher(machine, item.path, item.entry, variables, home)
                launcher = _made(path, entry, FileKind.PROGRAM, "a launcher")
                launchers.setdefault(path.lower(), launcher)
        return list(launchers.values())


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
