"""The scripts of installed packages, and the programs that they start."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.binary.facts import DamagedError
from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.relocation.baked_paths import baked_paths
from nativepkg.bundle.unimported.package_files import FileType, PackageEntry, PackageFiles
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.finder import Origins
from nativepkg.origins.package import Manager
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.codes import Code
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, quoted

_SHELL = re.compile(rb"#! *(?:/usr)?/bin/(?:env +)?(?:ba)?sh\s")
_INTERPRETER = re.compile(rb"#![ \t]*(?:\S*/env(?:[ \t]+(?:-\S+|\w+=\S*))*[ \t]+)?(\S+)")


def started_programs(script: Path, origins: Origins, catalog: Catalog) -> list[Path]:
    """The programs of its own package that a script gives a path to, in the script's order."""
    installed = origins.installed_by(script)
    if not installed or not _SHELL.match(DiskEntry(script).head()):
        return []
    environment, package = installed
    names = list(dict.fromkeys(re.findall(r"/([\w.+-]+)(?![/\w.+-])", _shell_code(script))))
    found, system = list[Path](), BinaryCache(catalog.on(OsName.LINUX)).os
    for file in (environment.prefix / name for name in package.files if base_name(name) in names):
        if file.is_file() and DiskEntry(file).head().startswith(b"\x7fELF"):
            with suppress(DamagedError), file.open("rb") as stream:
                found += [file] if system.read(stream).is_program else []
    return sorted(found, key=lambda file: names.index(file.name))


def _shell_code(script: Path) -> str:
    """A shell script without its comments. Of any other script, the line with its interpreter."""
    data = script.read_bytes()
    code = re.sub(rb"(?m)^\s*#(?!!).*", b"", data) if _SHELL.match(data) else data.split(b"\n")[0]
    return code.decode("utf-8", "replace")


def commands_of_scripts(
    contents: BundleContents, files: PackageFiles
) -> Iterator[tuple[PackageEntry, str]]:
    """Yield each program or script that a shipped script may start, with the reason.

    Those are its own package's that it has the name of, and in conda any that it gives the path
    of. The script of a program's package also names the commands of the tools that this requires.
    """
    binaries = installed_files(contents)
    shipped = {file.package for file in binaries}
    main = {file.package for file in binaries if file.item.kind is FileKind.PROGRAM}
    for item in list(contents.items.values()):
        script = item.entry
        is_script = item.executable and isinstance(script, DiskEntry) and script.head()[:2] == b"#!"
        if not is_script or not (installed := contents.origins.installed_by(Path(item.source))):
            continue
        (environment, package), file = installed, Path(item.source)
        words = set(re.findall(r"[\w.+-]+(?![/\w.+-])", _shell_code(file)))
        paths, owners = set[str](), [package]
        if environment.manager is Manager.CONDA:
            baked = baked_paths(file, [os.fsencode(environment.prefix)])
            paths = {path.below.lstrip("/") for path in baked}
            owners += filter(None, (environment.owner(environment.prefix / p) for p in paths))
            if package in main:
                owners += [p for p in environment.requirements(package) if p not in shipped]
        for owner in dict.fromkeys(owners):
            for entry in files.of(owner, environment):
                is_on_path = owner not in shipped and entry.name == f"bin/{entry.file.name}"
                is_named = entry.file.name in words and (owner == package or is_on_path)
                if (is_named or entry.name in paths) and (
                    files.is_command(entry) or files.file_type(entry.file) is FileType.PROGRAM
                ):
                    yield entry, f"a program that the script `{file.name}` names"


def unchecked_scripts(contents: BundleContents) -> Iterator[Finding]:
    """A warning for each script that a launcher starts, and for the helpers that cannot start."""
    yield from _without_interpreter(contents)
    for path in sorted({item.script for item in contents.items.values() if item.script}):
        yield Finding(
            code=Code.BAKED_PATH,
            severity=Severity.WARNING,
            library=base_name(path),
            path=path,
            message=f"`{path}` is a script, so what else it starts is not checked",
            notes=("the programs that it names in its own package and in those it requires ship",),
            help="read it: customers need its shell, and each other command that it runs",
        )


def _without_interpreter(contents: BundleContents) -> Iterator[Finding]:
    """A warning for each interpreter that a helper script needs, and that does not ship."""
    items = contents.items.values()
    commands = {
        base_name(item.path)
        for item in items
        if item.executable or item.kind in (FileKind.PROGRAM, FileKind.LINK)
    }
    scripts: dict[str, list[str]] = {}
    for item in (item for item in items if item.is_discovered and item.executable):
        head = contents.original(item.path).head()
        if not _SHELL.match(head) and (line := _INTERPRETER.match(head)):
            interpreter = base_name(line[1].decode("utf-8", "replace"))
            if interpreter not in commands:
                scripts.setdefault(interpreter, []).append(item.path)
    for interpreter, paths in sorted(scripts.items()):
        yield Finding(
            code=Code.BAKED_PATH,
            severity=Severity.WARNING,
            library=base_name(min(paths)),
            path=min(paths),
            message=f"`{interpreter}` does not ship, so a customer may not be able to run "
            f"{quoted(sorted(paths), 3)}",
            notes=("a program of the bundle may start such a script",),
            help=f"if it does, customers need `{interpreter}` and the modules that the script "
            "uses; otherwise add the script to `exclude`",
        )
