"""Evaluating calls. Those that affect the search for libraries are recorded as steps."""

import ast
from abc import abstractmethod
from pathlib import PurePath
from typing import Any

from nativepkg.loader.windows.walk import ALTERED, DEFAULTS, OWN_FOLDER
from nativepkg.pyimport.expressions import attempt
from nativepkg.pyimport.statements import Statements
from nativepkg.pyimport.values import (
    CTYPES_CALLS,
    DIRECTORY_CALLS,
    PATH_CALLS,
    RTLD_GLOBAL,
    UNKNOWN,
    WIN32_CALLS,
    Function,
    Handle,
    Method,
    Opaque,
    Outside,
    RaisedError,
    Scope,
    Step,
    StepKind,
    called_name,
    truth,
)

_LOOKUPS = ("importlib.import_module", "importlib.util.find_spec", "__import__")


def _dlopen_flags(mode: Any) -> int:
    """A mode that cannot be worked out may well be global."""
    return mode if isinstance(mode, int) else RTLD_GLOBAL


class Calls(Statements):
    """Adds calls to the interpreter."""

    entered: set[ast.FunctionDef]
    dlopen_flags = 0

    @abstractmethod
    def look_up(self, function: str, arguments: list[Any], scope: Scope, line: int) -> Any:
        """Evaluate a call of one of the import system's functions."""

    @property
    def usual_flags(self) -> int:
        """The flags with which `import` loads a file, and on Windows ctypes too."""
        if not self.machine.is_windows:
            return self.dlopen_flags
        return OWN_FOLDER | DEFAULTS if self.machine.site.python.version >= (3, 8) else ALTERED

    def record(self, kind: StepKind, value: str, scope: Scope, line: int, flags: int = 0) -> None:
        """Append a step at the current line."""
        self.steps.append(Step(kind, value, scope.file, line, self.sure, self.guarded, flags))

    def record_unknown(self, scope: Scope, line: int) -> None:
        """Note code that is not followed, and so may add any folder or load any library."""
        self.record(StepKind.UNKNOWN_FOLDER, "", scope, line)
        self.record(StepKind.UNKNOWN_LOAD, "", scope, line)

    def call(self, node: ast.Call, scope: Scope) -> Any:
        callee, line = self.value(node.func, scope), node.lineno
        arguments = self.values(node.args, scope)
        keywords = {kw.arg: self.value(kw.value, scope) for kw in node.keywords if kw.arg}
        if isinstance(callee, Function):
            self.entered.add(callee.node)
            return self.enter(callee, arguments, keywords)
        if isinstance(callee, Opaque):
            self.record_unknown(scope, line)
            return callee
        dotted = callee.name if isinstance(callee, Outside) else ""
        name = dotted.rpartition(".")[2] or called_name(node)
        first = next(iter([*arguments, *keywords.values()]), UNKNOWN)
        if name in DIRECTORY_CALLS:
            return self._add_folder(first, name, scope, line)
        if dotted == "contextlib.ExitStack":
            return Handle()
        if isinstance(first, Handle) and name == "closing":
            return first
        if isinstance(first, Handle) and name == "RemoveDllDirectory":
            self.close(first.opened)
        elif name in PATH_CALLS:
            self._add_to_path(first, scope, line)
        elif name in CTYPES_CALLS:
            mode = keywords.get("winmode")
            flags = mode if isinstance(mode, int) else self.usual_flags
            if not self.machine.is_windows:
                mode = arguments[1] if arguments[1:] and name != "load_library" else 0
                flags = _dlopen_flags(keywords.get("mode", mode))
            # NumPy's and torch's `load_library` take names that they complete themselves.
            if name != "load_library" or self.machine.exists(first, folder=False) is True:
                return self._load(first, flags, scope, line, raises=True)
        elif name in WIN32_CALLS:
            given = arguments[2] if len(arguments) > 2 else 0
            flags = given if isinstance(given, int) else self.usual_flags
            return self._load(first, flags, scope, line, raises=False)
        elif dotted == "sys.setdlopenflags":
            self.dlopen_flags = _dlopen_flags(first)
        elif dotted == "sys.getdlopenflags":
            return self.dlopen_flags
        elif dotted in _LOOKUPS:
            return self.look_up(name, [*arguments, *keywords.values()], scope, line)
        elif isinstance(callee, Method):
            return self._method(callee, arguments)
        return self._standard(dotted, arguments, keywords)

    def _standard(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        first, second, third = [*arguments, None, None, None][:3]
        if name in ("os.getenv", "os.environ.get") and isinstance(first, str):
            return self.environ.get(first.upper(), keywords.get("default", second))
        if name in ("hasattr", "getattr") and isinstance(second, str):
            has = self.machine.has(first, second)
            if name == "hasattr":
                return has
            return third if has is False else self.attribute(first, second) if has else UNKNOWN
        if name in ("any", "all") and isinstance(first, list | tuple):
            arguments = [[UNKNOWN if truth(item) is None else truth(item) for item in first]]
        function = self.machine.functions.get(name)
        return attempt(function, *arguments) if function else UNKNOWN

    def _method(self, method: Method, arguments: list[Any]) -> Any:
        owner, name = method.owner, method.name
        if isinstance(owner, Handle):
            return self._handle(owner, name, arguments[0] if arguments else None)
        if isinstance(owner, list) and arguments and len(owner) < 5000:
            if name == "append":
                owner.append(arguments[0])
            elif name == "insert":
                owner.insert(0 if arguments[0] == 0 else len(owner), arguments[-1])
            elif name == "extend":
                owner += arguments[0] if isinstance(arguments[0], list | tuple) else [UNKNOWN]
        if isinstance(owner, Scope) and "<text>" in owner.names:
            text = owner.names["<text>"]
            return text if name == "read" else attempt(str.splitlines, text)
        return attempt(
            lambda value, *rest: self.machine.method(value, name, [*rest]), owner, *arguments
        )

    def _handle(self, handle: Handle, method: str, given: Any) -> Any:
        if isinstance(given, Method) and given.name == "close":
            given = given.owner
        if method in ("close", "__exit__"):
            self.close(handle.opened)
        elif method in ("enter_context", "push", "callback") and isinstance(given, Handle):
            handle.opened += given.opened[: 5000 - len(handle.opened)]
            return given
        elif method == "pop_all":
            moved, handle.opened = handle.opened, []
            return Handle(opened=moved)
        return handle if method == "__enter__" else UNKNOWN

    def _add_folder(self, folder: Any, call: str, scope: Scope, line: int) -> Any:
        if call == "add_dll_directory" and not self.machine.has(None, call):
            raise RaisedError
        inner = self.machine.in_tree(folder)
        if not isinstance(folder, str | PurePath):
            self.record(StepKind.UNKNOWN_FOLDER, "", scope, line)
        elif inner is not None and self.machine.exists(folder, file=False) is not False:
            self.record(StepKind.ADD_FOLDER, inner, scope, line)
            return Handle(opened=self.steps[-1:])
        elif inner and call == "add_dll_directory":
            self._fail(inner, scope, line)
        return UNKNOWN

    def _add_to_path(self, folder: Any, scope: Scope, line: int) -> None:
        if not isinstance(folder, str | PurePath):
            self.record(StepKind.UNKNOWN_LOAD, "", scope, line)
        elif (inner := self.machine.in_tree(folder)) is not None:
            self.record(StepKind.ADD_TO_PATH, inner, scope, line)

    def set_variable(self, name: str, value: Any, scope: Scope, line: int) -> None:
        if name == "PATH" and self.machine.is_windows:
            for folder in value.split(";") if isinstance(value, str) else [UNKNOWN]:
                self._add_to_path(folder, scope, line)
        if name != "PATH" or isinstance(value, str):
            self.environ[name] = value if self.sure or name == "PATH" else UNKNOWN

    def _load(self, file: Any, flags: int, scope: Scope, line: int, *, raises: bool) -> Any:
        inner = self.machine.in_tree(file)
        if not isinstance(file, str | PurePath):
            if file is not None:
                self.record(StepKind.UNKNOWN_LOAD, "", scope, line)
            return UNKNOWN
        if inner is None:
            if str(file) == self.machine.os_path.basename(file):
                unused = OWN_FOLDER | ALTERED if self.machine.is_windows else 0
                self.record(StepKind.LOAD, f"?{file}", scope, line, flags & ~unused)
            return UNKNOWN
        for suffix in ("", ".dll") if self.machine.is_windows else ("",):
            if self.machine.exists(f"{file}{suffix}", folder=False) is not False:
                self.record(StepKind.LOAD, inner + suffix, scope, line, flags)
                return Scope()
        if raises:
            self._fail(inner, scope, line)
        return None

    def _fail(self, path: str, scope: Scope, line: int) -> None:
        """Handle a call on a file or folder that is not installed."""
        if self.guarded or not self.sure:
            raise RaisedError
        self.record(StepKind.ABSENT, path, scope, line)
