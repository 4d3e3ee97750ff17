"""Running x64 Windows programs under Wine, as on Windows 10 with no MSVC runtime installed."""

import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from lab.tools import CACHE, HOST_ENVIRONMENT, tool

# Wine has these and Windows does not, so they would hide a missing library.
_NOT_IN_WINDOWS = (
    "concrt140,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,msvcp140_codecvt_ids,"
    "vcomp140,vcruntime140,vcruntime140_1,vcruntime140_threads"
)
_PREFIX = CACHE / "wine"
_LINGER = 20


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str


def environment(prefix=_PREFIX):
    """The variables that make `wine` use a prefix, which is then ready and booted."""
    variables = {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all,err+module",
        "WINEDLLOVERRIDES": f"{_NOT_IN_WINDOWS}=n;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=",
        "KMP_AFFINITY": "disabled",
    }
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        _boot(HOST_ENVIRONMENT | variables)
    return variables


def _boot(env):
    """Start Wine's services apart from any test, or they would hold its pipes open."""

    def quietly(program, *args, check=True):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run([tool(program), *args], env=env, check=check, timeout=600, **streams)

    used = Path(env["WINEPREFIX"], "last-used")
    if not used.exists():
        quietly("wine", "winecfg", "-v", "win10")
        quietly("wineserver", "--wait")
    if not used.exists() or time.time() - used.stat().st_mtime > _LINGER / 2:
        quietly("wineserver", f"--persistent={_LINGER}", check=False)  # Fails if it is up.
        quietly("wine", "cmd", "/c", "exit")
    used.touch()


def run(exe, *args, cwd=None, env=None, timeout=120):
    """Run a program, by default from an empty folder so that only its own folder serves it."""
    if os.name == "nt":
        runner, settings = [], {"PATH": os.path.expandvars(r"%SystemRoot%\System32")}
    else:
        runner, settings = [tool("wine")], environment()
    variables = HOST_ENVIRONMENT | settings | (env or {})
    empty = _PREFIX / "empty"
    empty.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [*runner, Path(exe).absolute(), *map(os.fspath, args)],
        cwd=cwd or empty,
        env=variables,
        input="",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    return Result(done.returncode, done.stdout, done.stderr)
