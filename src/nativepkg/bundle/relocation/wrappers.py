"""The variables that a wheel's Python code sets before it starts the wheel's program."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.libraries.environments import InstalledFile, installed_files
from nativepkg.check.report import Finding, Severity
from nativepkg.origins.package import Manager
from nativepkg.recipe.codes import Code
from nativepkg.util.text import quoted

_OF_THE_SYSTEM = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMP", "TEMP", "TMPDIR")


class Wrapper(NamedTuple):
    """A script that sets variables, in a folder above a wheel's program."""

    program: InstalledFile
    script: str
    """Empty where the variables were told from the binary alone."""
    variables: dict[str, str | None]
    """Those that a shipped binary has the name of. A value is None unless it is a known path."""


def wrappers(contents: BundleContents) -> Iterator[Wrapper]:
    """The scripts that set variables for the bundle's programs."""
    binaries = installed_files(contents)
    for program in binaries:
        item, file, environment, package = program
        if item.variables:
            yield Wrapper(program, "", dict(item.variables))
        if item.kind is not FileKind.PROGRAM or environment.manager is not Manager.PYPI:
            continue
        from nativepkg.origins.activation.python import assignments

        for name in (name for name in package.files if name.endswith(".py")):
            script = environment.prefix / name
            if script.parent not in file.parents or not script.is_file():
                continue
            code = script.read_bytes()
            separator = ";" if file.suffix.lower() == ".exe" else ":"
            found = assignments(code, name, separator) if b"env" in code else {}
            unread, read = found.keys() - _OF_THE_SYSTEM, set[str]()
            for binary in binaries:
                data = binary.file.read_bytes() if unread - read else b""
                read |= {word for word in unread if word.encode() + b"\0" in data}
            if read:
                yield Wrapper(
                    program,
                    name,
                    {word: _only_match(found[word], environment.prefix) for word in sorted(read)},
                )


def _only_match(value: str | None, prefix: Path) -> str | None:
    if value is None or "*" not in value:
        return value
    paths = [path.relative_to(prefix).as_posix() for path in prefix.glob(value.partition("/")[2])]
    return f"{{prefix}}/{paths[0]}" if len(paths) == 1 else None


def unset_by_wrappers(contents: BundleContents, are_set: Collection[str]) -> Iterator[Finding]:
    """Warn of the variables that no launcher sets, and whose Python code stays behind."""
    shipped = {item.source for item in contents.items.values()}
    for (item, file, environment, _), name, variables in wrappers(contents):
        script = environment.prefix / name
        unset = [v for v in variables if v not in are_set]
        if name and unset and str(script) not in shipped:
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=file.name,
                path=item.path,
                message=f"nothing sets {quoted(unset)} for `{file.name}`",
                notes=(f"in the wheel `{name}` does, which needs Python and does not ship",),
                help=f"read `{script}`, and set the same with `env` in the recipe",
            )
