"""Windows' own Python under Wine, with this project's dependencies and its source tree."""

import os
import shutil
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

from lab import pe
from lab.python import home
from lab.tools import CACHE, HOST_ENVIRONMENT, cached, call, digest

ROOT = Path(__file__).parents[2]
_ONLY_FOR_LINTING = ("mypy", "ruff", "types-")
# Another release may pack the same content into other bytes.
_COMPRESSORS = ("zlib-ng", "zstandard")
# pip judges markers by the machine that it runs on.
_WINDOWS = {"os_name": "nt", "platform_system": "Windows", "sys_platform": "win32"}
_WINDOWS |= {"platform_machine": "AMD64", "python_version": "3.11"}
_ONLY_ON_WINDOWS = ["colorama", "pywin32-ctypes"]
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")

# Rust extensions import this library, which Wine 8 lacks.
BCRYPTPRIMITIVES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(void *, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) {
    return SystemFunction036(data, size);
}
"""


def python():
    """The path of `python.exe`. It needs the variables of `environment`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    wanted = [one.partition(";")[0] for one in wanted if _is_needed(one)]
    wanted += [f"{name}=={version(name)}" for name in _COMPRESSORS]

    def fill(folder):
        ignore = shutil.ignore_patterns("compiled", "bytecode", "test", "__pycache__")
        shutil.copytree(home(), folder, ignore=ignore, copy_function=os.link, dirs_exist_ok=True)
        pe.mingw(folder / "bcryptprimitives.dll", BCRYPTPRIMITIVES)
        target = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
        target += ["--no-compile", f"--target={folder / 'Lib' / 'site-packages'}"]
        call(sys.executable, "-m", "pip", "install", *target, "pip", *wanted, *_ONLY_ON_WINDOWS)

    return cached(f"windows-python/{digest(wanted)}", fill) / "python.exe"


def _is_needed(requirement):
    marker = Requirement(requirement).marker
    applies = marker is None or marker.evaluate(_WINDOWS)
    return applies and not requirement.startswith(_ONLY_FOR_LINTING)


def environment():
    paths = {name: HOST_ENVIRONMENT[name] for name in _CERTIFICATES if name in HOST_ENVIRONMENT}
    paths |= {
        "NATIVEPKG_TEST_CACHE": CACHE,
        "PYTHONPATH": ROOT / "src",
        "PYTHONPYCACHEPREFIX": python().parent / "bytecode",
        "WINEPATH": python().parent / "Library" / "bin",
    }
    return {name: on_drive_z(path) for name, path in paths.items()} | {
        "LC_ALL": "C.UTF-8",  # For names that are not ASCII. Wine's own code page stays 1252.
        "PYTHONDONTWRITEBYTECODE": "",  # Or each process would compile all that it imports.
    }


def on_drive_z(path):
    return "Z:" + str(path).replace("/", "\\")
