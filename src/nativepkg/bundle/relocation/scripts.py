"""Shell scripts that a package installs as the command for its compiled programs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.binary.facts import DamagedError
from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.libraries.environments import SELF_CONTAINED
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.binaries import BinaryCache
from nativepkg.origins.finder import Origins
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.codes import Code
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name

_SHELL = re.compile(rb"#! *(?:/usr)?/bin/(?:env +)?(?:ba)?sh\s")


def started_programs(script: Path, origins: Origins, catalog: Catalog) -> list[Path]:
    """The programs of its own package that a script gives a path to, in the script's order."""
    installed, text = origins.installed_by(script), script.read_bytes()
    if not installed or installed[0].manager in SELF_CONTAINED or not _SHELL.match(text):
        return []
    environment, package = installed
    code = re.sub(r"(?m)^\s*#.*", "", text.decode("utf-8", "replace"))
    names = list(dict.fromkeys(re.findall(r"/([\w.+-]+)(?![/\w.+-])", code)))
    found, system = list[Path](), BinaryCache(catalog.on(OsName.LINUX)).os
    for file in (environment.prefix / name for name in package.files if base_name(name) in names):
        if file.is_file() and DiskEntry(file).head().startswith(b"\x7fELF"):
            with suppress(DamagedError), file.open("rb") as stream:
                found += [file] if system.read(stream).is_program else []
    return sorted(found, key=lambda file: names.index(file.name))


def unchecked_scripts(contents: BundleContents) -> Iterator[Finding]:
    """A warning for each script that a launcher starts."""
    for path in sorted({item.script for item in contents.items.values() if item.script}):
        yield Finding(
            code=Code.BAKED_PATH,
            severity=Severity.WARNING,
            library=base_name(path),
            path=path,
            message=f"`{path}` is a script, so what else it starts is not checked",
            notes=("the programs of its own package that it gives a path to are shipped",),
            help="read it: customers need its shell, and each other command that it runs",
        )
