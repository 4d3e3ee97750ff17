"""Lets tests in Windows Python under Wine use the compilers and archivers of the Linux host.

Wine can start a Linux program, but cannot wait for it. So the Linux side listens on loopback.
"""

import os
import re
import secrets
import subprocess
import threading
from contextlib import contextmanager
from multiprocessing.connection import Client, Listener

_VARIABLE = "NATIVEPKG_TEST_BRIDGE"
_ADDRESS = os.environ.get(_VARIABLE)
UNDER_WINE = bool(_ADDRESS)
_TOOLS = {
    *("clang-19", "lld-link-19", "llvm-readobj-19", "x86_64-w64-mingw32-gcc"),
    *("as", "ld", "ld.lld-19", "readelf"),
    *("zip", "unzip", "7z", "sha256sum", "dot"),
}
_WINDOWS_PATH = re.compile(r"(?<![A-Za-z]{2})([CZ]):[\\/](.*)", re.DOTALL)


def carries(program):
    return UNDER_WINE and program in _TOOLS


def run(command, cwd, env):
    """On the Windows side. Returns the finished process, with its output as bytes."""
    port, key = _ADDRESS.split()
    with Client(("127.0.0.1", int(port)), authkey=key.encode()) as connection:
        connection.send((command, os.path.abspath(cwd or "."), env or {}))
        return subprocess.CompletedProcess(command, *connection.recv())


@contextmanager
def serving(prefix):
    """On the Linux side. Gives the variable by which the Windows side finds it."""
    key = secrets.token_hex()
    listener = Listener(("127.0.0.1", 0), backlog=16, authkey=key.encode())

    def accept():
        while True:
            threading.Thread(target=_answer, args=(listener.accept(), prefix), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield {_VARIABLE: f"{listener.address[1]} {key}"}


def _answer(connection, prefix):
    def on_linux(word):
        drives = prefix / "dosdevices"
        word = _WINDOWS_PATH.sub(lambda found: f"{drives}/{found[1].lower()}:/{found[2]}", word)
        return word.replace("\\", "/")

    with connection:
        (program, *words), cwd, env = connection.recv()
        assert program in _TOOLS, program
        done = subprocess.run(
            [program, *map(on_linux, words)],
            cwd=on_linux(cwd),
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        connection.send((done.returncode, done.stdout, done.stderr))
