"""The values and steps that come of reading Python source. The source is never run."""

import ast
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import PurePath
from typing import Any, NamedTuple

from nativepkg.util.frozen import frozen

DIRECTORY_CALLS = ("add_dll_directory", "AddDllDirectory")
PATH_CALLS = ("SetDllDirectoryW", "SetDllDirectoryA")
CTYPES_CALLS = ("CDLL", "WinDLL", "PyDLL", "OleDLL", "LoadLibrary", "load_library")
WIN32_CALLS = ("LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW")
RTLD_GLOBAL = 0x100
LOADER_CALLS = (*DIRECTORY_CALLS, *PATH_CALLS, *CTYPES_CALLS, *WIN32_CALLS)


class Unknown:
    """A value that cannot be worked out."""


UNKNOWN = Unknown()


@frozen()
class Outside:
    """A module whose source is not available, or something in it, by its dotted name."""

    name: str


@dataclass(eq=False)
class Scope:
    """The variables of a module or of a call, or the attributes of a plain object.

    Names in angle brackets are the reader's own notes, which no source can spell: `<return>` and
    `<global>` of a call, `<text>` of an open file, `<folder>` of a package, and `<loads>` of a
    module that names one of the loader's functions.
    """

    file: str = ""
    names: dict[str, Any] = field(default_factory=dict)
    parent: "Scope | None" = None

    def get(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        return self.parent.get(name) if self.parent else Outside(name)


@dataclass(eq=False)
class Handle(Scope):
    """An object that takes folders off the search path when it is closed."""

    opened: "list[Step]" = field(default_factory=list)


@frozen(eq=False)
class Function:
    """A function of the source, with the scope that defines it."""

    node: ast.FunctionDef
    scope: Scope


@frozen(eq=False)
class Method:
    """An attribute of a value, which may yet be called."""

    owner: Any
    name: str


class Opaque:
    """A class that loads libraries in ways that are not followed."""


class StepKind(Enum):
    """What a step does."""

    ADD_FOLDER = auto()
    REMOVE_FOLDER = auto()
    ADD_TO_PATH = auto()
    IMPORT = auto()
    LOAD = auto()
    LOAD_MODULE = auto()
    """A file is loaded as an extension module, and not only as a plain library."""
    ABSENT = auto()
    """A call fails, because its file or folder is not installed."""
    UNKNOWN_FOLDER = auto()
    UNKNOWN_LOAD = auto()


class Step(NamedTuple):
    """Something that import-time code does to the loader."""

    kind: StepKind
    value: str
    """A path relative to site-packages, `?` and a library's bare name, or a top-level module."""
    file: str
    line: int
    sure: bool = True
    """It is certain to run: no unknown condition guards it."""
    guarded: bool = False
    """Its failure is caught."""
    flags: int = 0
    """The flags of LoadLibraryEx, or of dlopen."""

    @property
    def must_succeed(self) -> bool:
        """Whether the import fails if this step does."""
        return self.sure and not self.guarded

    @property
    def where(self) -> str:
        return f"`{self.file}:{self.line}`" if self.line else f"`{self.file}`"


class RaisedError(Exception):
    """The code that is being read raises an exception."""


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether a value holds only plain data, so that built-in operations are safe on it."""
    if isinstance(value, list | tuple):
        return depth < 4 and len(value) <= 5000 and all(is_plain(v, depth + 1) for v in value)
    if isinstance(value, str):
        return len(value) <= 200_000
    return value is None or isinstance(value, int | PurePath)


def truth(value: Any) -> bool | None:
    """A value's truth, or None if that is unknown."""
    if isinstance(value, Scope | Function):
        return True
    return bool(value) if isinstance(value, list | tuple | dict) or is_plain(value) else None


def called_name(call: ast.Call) -> str:
    """The last part of the name that a call uses."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def calls_loader(node: ast.AST) -> bool:
    """Whether the code calls one of the loader's functions anywhere."""
    return any(isinstance(n, ast.Call) and called_name(n) in LOADER_CALLS for n in ast.walk(node))
