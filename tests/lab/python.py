"""conda-forge's Python 3.11 for 64-bit Windows, to run under Wine. For slow tests only."""

import asyncio
import os
import shutil
import zipfile

import requests

from lab import upstream
from lab.tools import cached
from nativepkg.archive.tars import unpack_files

_COMPILED = ("zlib-ng==0.5.1", "zstandard==0.23.0")


def _install(folder):
    import rattler

    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    solving = rattler.solve(
        ["conda-forge"], ["python 3.11.*"], None, ["win-64", "noarch"], virtual_packages=[windows]
    )
    for record in asyncio.run(solving):
        if record.subdir == "win-64" and record.name.normalized not in ("tk", "ucrt"):
            response = requests.get(record.url, timeout=300)
            response.raise_for_status()
            package = folder.parent / record.file_name
            package.write_bytes(response.content)
            unpack_files(package, package.name, folder)
            shutil.rmtree(folder / "info")  # Those of two packages clash by letter case.
    for requirement in _COMPILED:
        with zipfile.ZipFile(upstream.wheel(requirement)) as wheel:
            wheel.extractall(folder / "compiled")


def home():
    """Its folder. `compiled/` in it has the extensions that nativepkg itself needs."""
    return cached("windows-python-3.11", _install)


def bare_home():
    """The same with only the C runtime that python.org's has, so that it hides no missing DLL."""
    extras = ("msvcp140*", "vcomp140*", "concrt140*", "vcamp140*", "vcruntime140_threads*")
    ignore = shutil.ignore_patterns(*extras, "compiled", "bytecode", "test")

    def fill(folder):
        shutil.copytree(home(), folder, ignore=ignore, copy_function=os.link, dirs_exist_ok=True)

    return cached("windows-python-3.11-bare", fill)
