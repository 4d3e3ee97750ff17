"""External tools, and the cache of what they make."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from lab import bridge

HOST_ENVIRONMENT = dict(os.environ)
"""The environment before any test changed it."""

CACHE = Path(
    os.environ.get("NATIVEPKG_TEST_CACHE") or Path.home() / ".cache" / "nativepkg-tests"
).absolute()


def tool(name):
    """The path of a program. Without it the test is skipped, or fails if `CI` is set."""
    if bridge.carries(name):
        return name
    plain = name.removesuffix("-19") if os.name == "nt" else name
    path = shutil.which(plain, path=HOST_ENVIRONMENT.get("PATH"))
    if path is None:
        stop = pytest.fail if HOST_ENVIRONMENT.get("CI") else pytest.skip
        stop(f"`{name}` is not installed; ci/test installs it")
    return path


def call(program, *args, cwd=None, env=None):
    """Run a tool that must succeed, and return what it printed."""
    command = [tool(str(program)), *map(str, args)]
    if bridge.carries(command[0]):
        done = bridge.run(command, cwd, env)
    else:
        env = HOST_ENVIRONMENT | (env or {})
        done = subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
    if done.returncode:
        said = _text(done.stdout + done.stderr)
        raise RuntimeError(f"{' '.join(command)[:2000]}\n{said}")
    return _text(done.stdout)


def _text(output):
    return output.decode("utf-8", "replace").replace("\r\n", "\n")


def digest(*inputs):
    """A cache key for plain data."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def cached(name, fill):
    """The cache's folder `name`. `fill(folder)` makes it once, however many processes ask."""
    folder = CACHE / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    draft = Path(scratch, "draft")
                    draft.mkdir()
                    fill(draft)
                    draft.rename(folder)
    return folder
