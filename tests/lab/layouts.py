"""Folders of stand-ins written as tables, and what `nativepkg check` says about them.

    files = {"app.exe": uses("a.dll"), "a.dll": LIB, "notes.txt": b"text"}
    assert verdicts(check(files)) == []

A value is the file's bytes, a real file to link to, or keywords for `lab.pe.binary`.
"""

import os
import shutil
from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg

LIB = {"exports": ["f"]}


def uses(*libraries, **keywords):
    """A module that exports `f`, and imports `f` from each library."""
    imports = {library: ["f"] for library in libraries} | keywords.pop("imports", {})
    return LIB | {"imports": imports} | keywords


def lay_out(files, folder="bundle"):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif isinstance(content, Path):
            _link(content, path)
        else:
            pe.binary(path, **{"program": path.suffix.lower() == ".exe"} | content)
    return Path(folder)


def _link(source, path):
    try:
        os.link(source, path)
    except OSError:
        shutil.copyfile(source, path)


def check(files, *flags, at=""):
    """Lay the files out in `bundle/`, and check that folder or a path in it."""
    result = nativepkg("check", lay_out(files) / at, "--json", *flags)
    assert result.status == (0 if result.json["ok"] else 1), result.stderr
    return result


def verdicts(result):
    """Each finding as `severity code library`, in the report's order."""
    return [f"{one['severity']} {one['code']} {one['library']}" for one in result.findings()]


def table(**rows):
    """Parametrize a test by rows of (files, flags in one string, *verdicts)."""
    values = [(files, flags.split(), list(wanted)) for files, flags, *wanted in rows.values()]
    return pytest.mark.parametrize(("files", "flags", "expected"), values, ids=list(rows))


def assert_verdicts(files, flags, expected):
    result = check(files, *flags)
    assert verdicts(result) == expected
    failing = ("error", "warning") if "--strict" in flags else ("error",)
    assert result.json["ok"] == (not any(one.startswith(failing) for one in expected))


def assembly(*, name=None, version="1.0.0.0", files=(), needs=(), optional=False):
    """A side-by-side manifest. It asks for version 1.0.0.0 of each assembly in `needs`."""
    identity = '<assemblyIdentity type="win32" name="{}" version="{}"/>'.format
    start = '<dependency optional="yes">' if optional else "<dependency>"
    parts = [identity(name, version)] if name else []
    parts += [f'<file name="{file}"/>' for file in files]
    parts += [
        f"{start}<dependentAssembly>{identity(one, '1.0.0.0')}</dependentAssembly></dependency>"
        for one in needs
    ]
    head = '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">'
    return f"{head}{''.join(parts)}</assembly>".encode()
