"""Following the import of a package, as far as it bears on the loading of libraries."""

import ast
import copy
import re
import sys
import warnings
from contextlib import suppress
from typing import Any

from nativepkg.pyimport.calls import Calls
from nativepkg.pyimport.interpreter import extension_name
from nativepkg.pyimport.machine import StandardLibrary
from nativepkg.pyimport.site import Site
from nativepkg.pyimport.values import (
    DIRECTORY_CALLS,
    LOADER_CALLS,
    UNKNOWN,
    Outside,
    RaisedError,
    Scope,
    StepKind,
    called_name,
    calls_loader,
)
from nativepkg.util.text import base_name, decode, folder_of, join

EFFORTS = (10, 40, 400)
"""How many of a package's files are read, at each attempt."""
_MOST_WORK = 1_000_000
_LOADS = re.compile("|".join(LOADER_CALLS).encode())


class _WorkLimitError(Exception):
    pass


def parse(source: bytes) -> ast.Module | None:
    """Parse Python source. None if it is not valid."""
    with warnings.catch_warnings(), suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        warnings.simplefilter("ignore")
        return ast.parse(source)
    return None


class ImportRun(Calls):
    """One simulated run of Python. With a low effort, its steps are the first of the real ones."""

    def __init__(self, site: Site, trusted: set[str], effort: int) -> None:
        """`trusted` packages are not read: a recipe says what they load."""
        self.machine, self.steps, self.entered = StandardLibrary(site), [], set()
        self.environ = dict(self.machine.environ)
        self.complete = True
        """No file was skipped to stay within the effort."""
        self._site, self._trusted, self._effort = site, trusted, effort
        self.stopped = False
        """The package's own source was not read to its end."""
        self._roots, self._top = [site.home], ""
        self._modules: dict[str, Scope] = {}
        self._parsed: dict[str, tuple[ast.Module | None, bool]] = {}
        self._work = self._files = self._foreign_files = 0
        for folder in site.environment.path if site.environment else ():
            self.record(StepKind.ADD_FOLDER, folder, Scope(), 0)
            self.record(StepKind.ADD_TO_PATH, folder, Scope(), 0)
        for path in sorted(site.tree.files_in(site.home)):
            if path.endswith(".pth"):
                self._start_up(path)

    def _start_up(self, file: str) -> None:
        for line in decode(self._site.text(file), "replace").splitlines():
            folder = join(self._site.home, line.strip().replace("\\", "/"))
            if line.startswith(("import ", "import\t")) and (code := parse(line.encode())):
                with suppress(RaisedError, _WorkLimitError, RecursionError):
                    self.block(code.body, Scope(file))
            elif line.strip() and folder.lower() in self._site.folders:
                self._roots.append(folder)

    def importing(self, folder: str, effort: int) -> "ImportRun":
        """Return a copy of this run that has also imported the package in a folder."""
        run = copy.copy(self)
        run.steps, run.environ = list(self.steps), dict(self.environ)
        run._modules, run._top = dict(self._modules), self._site.top_of(folder)
        run._effort = effort
        run._work = run._files = run._foreign_files = 0
        try:
            if not run.stopped:
                run._module(folder, Scope(), 0)
        except RaisedError:
            run.record_unknown(Scope(join(folder, "__init__.py")), 1)
        except (_WorkLimitError, RecursionError):
            run.stopped, run.complete = True, False
            if effort == EFFORTS[-1]:
                run.record_unknown(Scope(join(folder, "__init__.py")), 1)
        return run

    def tick(self) -> None:
        self._work += 1
        if self._work > _MOST_WORK:
            raise _WorkLimitError

    def run_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                found = self._import(alias.name, 0, scope, node.lineno)
                top = alias.name.partition(".")[0]
                if not alias.asname and top != alias.name:
                    found = self._import(top, 0, scope, node.lineno)
                scope.names[alias.asname or top] = found
            return
        module = self._import(node.module or "", node.level, scope, node.lineno)
        for alias in node.names:
            if alias.name == "*":
                names = module.names if isinstance(module, Scope) else {}
                scope.names |= {k: v for k, v in names.items() if not k.startswith(("_", "<"))}
                continue
            if isinstance(module, Scope) and "<folder>" in module.names:
                inner = join(module.names["<folder>"], alias.name)
                is_bound = alias.name in module.names
                if not is_bound or self._extension(inner):
                    found = self._module(inner, scope, node.lineno, is_bound=is_bound)
                    module.names[alias.name] = found or UNKNOWN
            scope.names[alias.asname or alias.name] = self.attribute(module, alias.name)

    def look_up(self, function: str, arguments: list[Any], scope: Scope, line: int) -> Any:
        name = arguments[0] if arguments else None
        if not isinstance(name, str) or not name:
            return UNKNOWN
        plain = name.lstrip(".")
        if function != "find_spec":
            found = self._import(plain, len(name) - len(plain), scope, line)
            return found if function == "import_module" or "." not in name else UNKNOWN
        folder = join(self._site.home, plain.replace(".", "/"))
        if name != plain or self.machine.exists(self.machine.absolute(folder), file=False) is False:
            return UNKNOWN
        origin = self.machine.absolute(f"{folder}/__init__.py")
        locations = [self.machine.absolute(folder)]
        return Scope(names={"origin": origin, "submodule_search_locations": locations})

    def _import(self, name: str, level: int, scope: Scope, line: int) -> Any:
        parts = name.split(".") if name else []
        if level:
            stem = scope.file
            for _ in range(level):
                stem = folder_of(stem)
            module = self._module(stem, scope, line)
        elif parts[0] in sys.stdlib_module_names:
            return Outside("os.path" if name in ("ntpath", "posixpath") else name)
        else:
            self.record(StepKind.IMPORT, parts[0], scope, line)
            stems = [join(root, parts[0]) for root in self._roots]
            stem = next(filter(self._exists, stems), "")
            if not stem or parts[0] in self._trusted:
                return self._unread(name, stem)
            module = self._module(stem, scope, line)
            del parts[0]
        for part in parts:
            stem, parent = join(stem, part), module
            module = self._module(stem, scope, line)
            if module is None and self._site.unseen_owner(stem) and not level:
                return Outside(name)
            if module and parent:
                parent.names.setdefault(part, module)
        return module or UNKNOWN

    def _unread(self, name: str, stem: str) -> Any:
        folder = join(self._site.home, name.replace(".", "/"))
        return self._scope(folder, f"{folder}/__init__.py") if stem else Outside(name)

    def _exists(self, stem: str) -> bool:
        is_file = self._site.tree.find(f"{stem}.py") or self._extension(stem)
        return bool(is_file) or stem.lower() in self._site.folders

    def _extension(self, stem: str) -> str | None:
        ending = self._site.python.extension
        paths = (p for p in self._site.tree.files_in(folder_of(stem)) if p.endswith(ending))
        named = [path for path in paths if extension_name(path) == base_name(stem)]
        found = sorted(filter(self._site.python.finds, named), key=len, reverse=True)
        return next(iter(found or ([] if self._site.tree.find(f"{stem}.py") else named)), None)

    def _scope(self, stem: str, file: str) -> Scope:
        is_package = extension_name(file) == "__init__"
        name = self._site.relative(stem).replace("/", ".")
        names: dict[str, Any] = {"__file__": self.machine.absolute(file), "__name__": name}
        names["__package__"] = name if is_package else name.rpartition(".")[0]
        if is_package:
            names |= {"__path__": [self.machine.absolute(stem)], "<folder>": stem}
        return Scope(file, names)

    def _module(
        self, stem: str, importer: Scope, line: int, *, is_bound: bool = False
    ) -> Scope | None:
        """Import by path, in the order of Python's finder: package, extension, source, folder."""
        find, inside = self._site.tree.find, join(stem, "__init__")
        file = self._extension(inside) or find(f"{inside}.py")
        file = file or self._extension(stem) or find(f"{stem}.py")
        if file and file.endswith(self._site.python.extension):
            self.record(StepKind.LOAD, file, importer, line, self.usual_flags)
            if not is_bound:
                self.record(StepKind.LOAD_MODULE, file, importer, line)
        if stem in self._modules or not (file or stem.lower() in self._site.folders):
            return self._modules.get(stem)
        scope = self._modules[stem] = self._scope(stem, file or f"{inside}.py")
        if file and file.endswith(".py") and self._is_worth_reading(stem):
            code, loads = self.source(file)
            scope.names |= {"<loads>": True} if loads else {}
            was_sure, depth, self._depth = self.sure, self._depth, 0
            try:
                if code is None:
                    self.record_unknown(Scope(file), 1)
                else:
                    self.block(code.body, scope)
            except RaisedError:
                if self.guarded or not loads:
                    return scope
                raise
            finally:
                self.sure, self._depth = was_sure, depth
        return scope

    def _is_worth_reading(self, stem: str) -> bool:
        """Count a file against the effort. Another package's may safely be skipped."""
        if self._site.top_of(stem) == self._top:
            self._files += 1
            if self._files > self._effort:
                raise _WorkLimitError
            return True
        self._foreign_files += 1
        is_read = "/" not in self._site.relative(stem) or self._foreign_files <= self._effort // 4
        self.complete = self.complete and is_read
        return is_read

    def source(self, file: str) -> tuple[ast.Module | None, bool]:
        """A file's syntax tree, and whether it names any of the loader's functions."""
        if file not in self._parsed:
            text = self._site.text(file)
            self._parsed[file] = parse(text), _LOADS.search(text) is not None
        return self._parsed[file]

    def unreached_folder_call(self, top: str) -> str | None:
        """Find a call that adds a folder in code that is used, but not during the import."""
        files = self._site.sources(top)
        texts = {p: self._site.text(p) for p in files if not re.search("/tests?/", p)}
        for file in (p for p, text in texts.items() if b"add_dll_directory" in text):
            code = self.source(file)[0]
            was_read = any(scope.file == file for scope in self._modules.values())
            parts: list[ast.AST] = [code] if code and not was_read else []
            for node in ast.walk(code) if code else ():
                if (
                    isinstance(node, ast.FunctionDef)
                    and node not in self.entered
                    and calls_loader(node)
                ):
                    uses = sum(text.count(node.name.encode()) for text in texts.values())
                    parts += [node] if uses > 1 else []
            for call in (node for part in parts for node in ast.walk(part)):
                if isinstance(call, ast.Call) and called_name(call) in DIRECTORY_CALLS:
                    return f"`{file}:{call.lineno}`"
        return None
