"""The variables that a wheel's Python code sets before a wheel's program starts."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.libraries.environments import InstalledFile, installed_files
from nativepkg.check.report import Finding, Severity
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.recipe.codes import Code
from nativepkg.util.text import quoted

_OF_THE_SYSTEM = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMP", "TEMP", "TMPDIR")


class Wrapper(NamedTuple):
    """A script that sets variables, in a folder above a wheel's binary."""

    binary: InstalledFile
    """A program, if the wheel has one below the script."""
    script: str
    """Empty where the variables were told from the binary alone."""
    variables: dict[str, str | None]
    """Those that a shipped binary has the name of. A value is None unless it is a known path."""


def wrappers(contents: BundleContents, separator: str) -> Iterator[Wrapper]:
    """The scripts that set variables for the bundle's programs. `separator` joins search paths."""
    binaries = installed_files(contents)
    for binary in (one for one in binaries if one.item.variables):
        yield Wrapper(binary, "", dict(binary.item.variables))
    scripts = list(_scripts(binaries, separator))
    unread = {name for script in scripts for name in script.variables}.difference(_OF_THE_SYSTEM)
    read = set[str]()
    for binary in binaries:
        data = binary.file.read_bytes() if unread - read else b""
        read |= {name for name in unread - read if name.encode() + b"\0" in data}
    for binary, script, variables in scripts:
        if names := sorted(read.intersection(variables)):
            prefix = binary.environment.prefix
            yield Wrapper(binary, script, {n: _only_match(variables[n], prefix) for n in names})


def _scripts(binaries: Sequence[InstalledFile], separator: str) -> Iterator[Wrapper]:
    """The scripts above a wheel's program, and above the libraries of the wheels beside it.

    Of the latter only known paths count, since nothing shows that such a script runs.
    """
    wheels = [one for one in binaries if one.environment.manager is Manager.PYPI]
    sites = {one.environment for one in wheels if one.item.kind is FileKind.PROGRAM}
    if not sites:
        return
    from nativepkg.origins.activation.python import assignments

    below: dict[OriginPackage, dict[Path, InstalledFile]] = {}
    for binary in (one for one in wheels if one.environment in sites):
        for folder in binary.file.parents:
            below.setdefault(binary.package, {}).setdefault(folder, binary)
    for package, folders in below.items():
        prefix = next(iter(folders.values())).environment.prefix
        for name in (name for name in package.files if name.endswith(".py")):
            script = prefix / name
            if script.parent in folders and script.is_file():
                binary, code = folders[script.parent], script.read_bytes()
                found = assignments(code, name, separator) if b"env" in code else {}
                is_program = binary.item.kind is FileKind.PROGRAM
                yield Wrapper(binary, name, {n: v for n, v in found.items() if v or is_program})


def _only_match(value: str | None, prefix: Path) -> str | None:
    if value is None or "*" not in value:
        return value
    paths = [path.relative_to(prefix).as_posix() for path in prefix.glob(value.partition("/")[2])]
    return f"{{prefix}}/{paths[0]}" if len(paths) == 1 else None


def unset_by_wrappers(
    contents: BundleContents, found: Sequence[Wrapper], are_set: Collection[str]
) -> Iterator[Finding]:
    """Warn of the variables that no launcher sets, and whose Python code stays behind."""
    shipped = {item.source for item in contents.items.values()}
    for (item, file, environment, _), name, variables in found:
        script = environment.prefix / name
        unset = [v for v in variables if v not in are_set]
        if name and unset and item.kind is FileKind.PROGRAM and str(script) not in shipped:
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=file.name,
                path=item.path,
                message=f"nothing sets {quoted(unset)} for `{file.name}`",
                notes=(f"in the wheel `{name}` does, which needs Python and does not ship",),
                help=f"read `{script}`, and set the same with `env` in the recipe",
            )
