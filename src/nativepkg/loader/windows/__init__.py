"""Windows."""

from collections.abc import Callable
from typing import BinaryIO

from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import BINARY_SUFFIXES
from nativepkg.binary.facts import Binary
from nativepkg.binary.pe import read_pe
from nativepkg.loader.graph import Module, Role
from nativepkg.loader.operating import OperatingSystem, file_name
from nativepkg.loader.windows.system import WindowsSystem, system
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name


class Windows(OperatingSystem):
    """PE files, whose names ignore letter case."""

    name = OsName.WINDOWS
    title = owner = "Windows"
    variable = "PATH"
    path_separator = ";"
    is_case_sensitive = False

    def read(self, stream: BinaryIO, *, mentions: bool = False) -> Binary:
        return read_pe(stream, mentions=mentions)

    def key(self, library: str) -> str:
        return file_name(library).lower()

    def has_binary_name(self, path: str) -> bool:
        return path.lower().endswith(BINARY_SUFFIXES)

    def is_binary(self, path: str, entry: Entry) -> bool:
        return self.has_binary_name(path) and not base_name(path).startswith("._")

    def role_by_name(self, path: str) -> Role | None:
        role = {".exe": Role.PROGRAM, ".pyd": Role.EXTENSION}.get(path[-4:].lower())
        return role or (Role.LIBRARY if self.has_binary_name(path) else None)

    def role_of(self, path: str, read: Callable[[str], Module]) -> Role:
        if role := self.role_by_name(path):
            return role
        binary = read(path).binary
        return Role.PROGRAM if binary and binary.is_program else Role.LIBRARY

    def system(self, name: str) -> WindowsSystem:
        return system(name)


WINDOWS = Windows()
