"""Linux with glibc."""

import re
from collections.abc import Callable
from typing import BinaryIO

from nativepkg.archive.entry import Entry
from nativepkg.binary.elf import is_linker_script, read_elf
from nativepkg.binary.facts import NOT_ELF, Binary
from nativepkg.binary.segments import PROGRAM, SHARED, identify
from nativepkg.loader.graph import Module, Role
from nativepkg.loader.linux.distribution import Distribution, distribution
from nativepkg.loader.operating import OperatingSystem
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name

_LIBRARY = re.compile(r".*\.so(\.\d[\w-]*)*(?<!-gdb)|.*\.node")
_EXTENSION = re.compile(r"(\w+)(\.(?:cpython-|pypy|abi3)[\w-]*)?\.so")
# Opening each of these would cost more than the rest of a check.
_NEVER_LOADED = (".h", ".hpp", ".cuh", ".py", ".pyc", ".pyi", ".cmake", ".debug", ".dbg", ".sym")


class Linux(OperatingSystem):
    """ELF files, loaded by glibc."""

    name = OsName.LINUX
    title = "Linux"
    owner = "the system"
    variable = "LD_LIBRARY_PATH"
    path_separator = ":"
    is_case_sensitive = True

    def read(self, stream: BinaryIO, *, mentions: bool = False) -> Binary:
        return read_elf(stream, mentions=mentions)

    def key(self, library: str) -> str:
        return library

    def has_binary_name(self, path: str) -> bool:
        return _LIBRARY.fullmatch(base_name(path)) is not None

    def is_binary(self, path: str, entry: Entry) -> bool:
        if path.endswith(_NEVER_LOADED) or entry.link is not None:
            return False
        head = entry.head()
        if identity := identify(head):
            loadable = identity.kind in (PROGRAM, SHARED) and identity.machine is not None
            return loadable or self.has_binary_name(path)
        return self.has_binary_name(path) and not is_linker_script(head)

    def role_by_name(self, path: str) -> Role:
        if (found := _EXTENSION.fullmatch(base_name(path))) and found[2]:
            return Role.EXTENSION
        return Role.LIBRARY if self.has_binary_name(path) else Role.PROGRAM

    def role_of(self, path: str, read: Callable[[str], Module]) -> Role:
        role, binary = self.role_by_name(path), read(path).binary
        if binary is None or binary.elf is NOT_ELF:  # Damaged, or for another machine.
            return role
        if role == Role.PROGRAM:
            return role if binary.is_program else Role.LIBRARY
        found = _EXTENSION.fullmatch(base_name(path))
        return Role.EXTENSION if found and binary.exports.find(f"PyInit_{found[1]}") else role

    def system(self, name: str) -> Distribution:
        return distribution(name)


LINUX = Linux()
