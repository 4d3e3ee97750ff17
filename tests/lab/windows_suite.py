"""Runs pytest in Windows Python under Wine, for ci/test-windows."""

import subprocess
import sys
import tempfile
from pathlib import Path

from lab import bridge, windows, wine
from lab.tools import HOST_ENVIRONMENT, tool


def main(arguments):
    python, variables = windows.python(), windows.environment() | wine.environment()
    prefix = Path(variables["WINEPREFIX"])
    # The tests work on drive C:, while the source tree and the lab's cache are on Z:.
    with (
        tempfile.TemporaryDirectory(prefix="t", dir=prefix / "drive_c") as scratch,
        bridge.serving(prefix) as bridged,
    ):
        share = prefix / "dosdevices" / "unc" / "lab" / "share"
        share.mkdir(parents=True, exist_ok=True)
        variables |= bridged | {"NATIVEPKG_TEST_SHARE": r"\\lab\share"}
        base = rf"--basetemp=C:\{Path(scratch).name}\t"
        command = [tool("wine"), python, "-m", "pytest", "-p", "no:cacheprovider", base, *arguments]
        return _piped(command, HOST_ENVIRONMENT | variables)


def _piped(command, env):
    """Under Wine, Python only starts if all three standard streams are pipes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=windows.ROOT, env=env, **pipes) as process:
        while data := process.stdout.read1():
            sys.stdout.write(data.decode("cp1252", "replace").replace("\r", ""))
            sys.stdout.flush()
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
