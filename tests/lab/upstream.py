"""Real upstream packages for 64-bit Windows, downloaded once. Only slow tests may ask for them.

What is returned lies in the shared cache: copy a file before changing it.
"""

import asyncio
import io
import os
import sys
import tarfile
import zipfile
from pathlib import Path
from unittest import mock

import requests
import zstandard

from lab.tools import CACHE, HOST_ENVIRONMENT, cached, call

_BINARIES = (".dll", ".pyd", ".exe", ".lib")


def wheel(requirement):
    """The wheel for a pinned requirement such as `torch==2.9.1`."""

    def fill(folder):
        target = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
        call(sys.executable, "-m", "pip", "download", "--no-deps", *target, requirement, cwd=folder)

    return next(cached(f"wheels/{_folder_name(requirement)}", fill).glob("*.whl"))


def unpacked(requirement):
    """A folder with a wheel's binaries and `.lib` files, laid out as in the wheel."""

    def fill(folder):
        with zipfile.ZipFile(wheel(requirement)) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(_BINARIES)]
            archive.extractall(folder, names)

    return cached(f"unpacked/{_folder_name(requirement)}", fill)


def conda_packages(spec):
    """The conda-forge packages for a spec such as `vc14_runtime 14.44.*`, and for its needs."""

    def fill(folder):
        from rattler import BuildString, GenericVirtualPackage, PackageName, Version, solve

        windows = GenericVirtualPackage(PackageName("__win"), Version("10"), BuildString("0"))
        with mock.patch.dict(os.environ, HOST_ENVIRONMENT, clear=True):
            solving = solve(["conda-forge"], [spec], None, ["win-64"], virtual_packages=[windows])
            for record in asyncio.run(solving):
                response = requests.get(record.url, timeout=300)
                response.raise_for_status()
                (folder / record.file_name).write_bytes(response.content)

    return sorted(cached(f"conda/{_folder_name(spec)}", fill).iterdir())


def msvc_runtime(release):
    """A flat folder with the DLLs of an MSVC runtime such as `14.29`, `vcomp140.dll` included."""

    def fill(folder):
        for package in conda_packages(f"vc14_runtime {release}.*"):
            if package.name.startswith(("vc14_runtime-", "vcomp14-")):
                with _payload(package) as tar:
                    for member in tar:
                        if member.isfile() and member.name.endswith(".dll"):
                            data = tar.extractfile(member).read()
                            (folder / Path(member.name).name).write_bytes(data)

    return cached(f"unpacked/msvc-runtime-{release}", fill)


def shared_cache():
    """A lasting folder for `NATIVEPKG_CACHE`, so that slow tests download each source once."""
    folder = CACHE / "nativepkg"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _payload(package):
    if package.suffix != ".conda":
        return tarfile.open(package)
    with zipfile.ZipFile(package) as outer:
        packed = outer.read(f"pkg-{package.stem}.tar.zst")
    return tarfile.open(fileobj=io.BytesIO(zstandard.open(io.BytesIO(packed)).read()))


def _folder_name(spec):
    return spec.lower().removesuffix(".*").replace("==", "-").replace(" ", "-").replace("_", "-")
