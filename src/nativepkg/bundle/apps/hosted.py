"""The folder of a host's application, such as Electron's, which ships as a whole."""

import re
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.tree import Tree, folder_entries, folder_listing
from nativepkg.inputs.detection import os_of
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.hosts import application_folder, is_marked
from nativepkg.loader.linux import LINUX
from nativepkg.loader.windows import WINDOWS
from nativepkg.origins.records import as_text, read_object
from nativepkg.recipe.application import Application, Pattern
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.host import Host
from nativepkg.recipe.settings import Settings
from nativepkg.util.platforms import OsName
from nativepkg.util.text import folder_of, matches


def application_in(folder: Path, catalog: Catalog) -> Application | None:
    """Describe the host's application that a folder holds, if it holds one."""
    caches = {os: BinaryCache(catalog.on(os)) for os in OsName}
    hosts = [host for cache in caches.values() for host in cache.catalog.hosts]
    places = filter(Path.is_dir, {folder / host.program_folder for host in hosts})
    files = [file for place in places for file in place.iterdir() if file.is_file()]
    names = [path.name for path in (*folder.iterdir(), *files)]

    def is_hosts_program(file: Path) -> bool:
        binaries = caches[os_of(Settings(), {file.name: DiskEntry(file)})]
        top = application_folder(DiskEntry(file), binaries)
        return top is not None and top.samefile(folder)

    def rank(program: Path) -> tuple[bool, int, str]:
        """The main program is one that other files are named after, or else the largest."""
        others = (name for name in set(names) if name != program.name)
        is_named = any(name.startswith((f"{program.stem}.", f"{program.stem}_")) for name in others)
        return is_named, program.stat().st_size, program.name

    if program := max(filter(is_hosts_program, files), key=rank, default=None):
        name = program.stem if program.suffix.lower() in (".exe", ".x86_64") else program.name
        if any(program.name in host.programs for host in hosts):  # Such as `node.exe`.
            name = folder.resolve().name
        roots = [program.relative_to(folder).as_posix()]
    else:
        name, roots = folder.resolve().name, _modules(folder, hosts)
    programs = tuple(Pattern(path, folder_of(path), str(folder)) for path in roots)
    return Application(name, _version(folder), folder, programs=programs) if roots else None


def _version(folder: Path) -> str | None:
    """The application's own version, since its binaries have those of the host and its packages."""
    stated = as_text(read_object(folder / "package.json").get("version"))
    number = re.match(r"[0-9]+(\.[0-9]+)*", stated or "")
    return number[0] if number else None


def _modules(folder: Path, hosts: list[Host]) -> list[str]:
    """The native modules of an application whose host the customer brings."""
    top = Tree(folder_entries(folder, recursive=False))
    patterns = [p for host in hosts if is_marked(top, host, "", "*") for p in host.modules]
    paths = folder_listing(folder) if patterns else ()
    return sorted(path for path in paths if matches(path, patterns) and not path.startswith("."))


def hidden_code(top: Path) -> frozenset[Path]:
    """The hidden folders below an application's subfolders that hold libraries, as `.libs` does."""
    real = top.resolve()
    return frozenset(
        real / folder
        for path in folder_listing(top)
        if not path.startswith(".")
        and (WINDOWS.has_binary_name(path) or LINUX.has_binary_name(path))
        for folder in Path(path).parents
        if folder.name.startswith(".")
    )
