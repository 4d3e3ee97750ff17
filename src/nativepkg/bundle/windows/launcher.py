"""The small Windows program that starts another one. Its source is `launcher.c`."""

import base64
import io
import re
import struct
import tomllib
import zlib
from collections.abc import Sequence
from pathlib import Path

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.relocation.variables import BUNDLE, Variable
from nativepkg.bundle.windows.resources import with_resources_of
from nativepkg.util.errors import NativepkgError

_PLACEHOLDER = "<settings>".encode("utf-16-le")
_ROOM = 2 * 4096
_SUBSYSTEM = 92
"""From the PE signature, in 32-bit and 64-bit images alike."""


class WindowsLauncher(MemoryEntry):
    """Starts the program at `target`, a path in the bundle.

    It lies at the bundle's top, or in conda's `Library/bin` if `home` is the bundle's path below
    `Library`.
    """

    def __init__(
        self,
        machine: str,
        target: str,
        program: Entry,
        variables: Sequence[Variable] = (),
        home: str = "",
    ) -> None:
        self.variables = variables
        image = bytearray(stored_program(Path(__file__).with_name("launchers.toml"), machine))
        strings = [home.replace("/", "\\"), target.replace("/", "\\")]
        for variable in variables:
            strings += [variable.precedence + variable.name, _native(variable.value)]
        settings = "\0".join([*strings, "", ""]).encode("utf-16-le", "surrogatepass")
        if len(settings) > _ROOM:
            raise NativepkgError(
                f"the path and the variables of `{target}` have over {_ROOM // 2} characters",
                "shorten `env` in the recipe",
            )
        start = image.index(_PLACEHOLDER)
        image[start : start + _ROOM] = settings.ljust(_ROOM, b"\0")
        # A windowed program must not get a console from its launcher.
        with program.open() as stream:
            stream.seek(_subsystem_offset(stream.read(64)))
            start = _subsystem_offset(image)
            image[start : start + 2] = stream.read(2)
            super().__init__(with_resources_of(io.BytesIO(image), stream))


def stored_program(file: Path, machine: str) -> bytes:
    """One machine's program out of a file that `ci/update-launchers.py` wrote."""
    return zlib.decompress(base64.b64decode(tomllib.loads(file.read_text("ascii"))[machine]))


def _native(value: str) -> str:
    """The value with backslashes in its paths, and the launcher's own mark for the bundle."""
    paths = re.compile(f"{re.escape(BUNDLE)}[^; ]*")
    return paths.sub(lambda path: path[0].replace("/", "\\"), value).replace(BUNDLE, "\1")


def _subsystem_offset(head: bytes | bytearray) -> int:
    header: int = struct.unpack_from("<I", head, 0x3C)[0]
    return header + _SUBSYSTEM
