"""The statements that import an extension, anywhere in its package's source."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from nativepkg.pyimport.imports import parse
from nativepkg.pyimport.interpreter import extension_name
from nativepkg.pyimport.site import Site
from nativepkg.pyimport.values import Step, StepKind
from nativepkg.util.text import base_name, folder_of, join

_CONDITIONAL = (ast.FunctionDef, ast.AsyncFunctionDef, ast.If, ast.ExceptHandler, ast.Match)


def is_only_tried(site: Site, path: str) -> bool:
    """Whether a package imports an extension only on demand, and catches the failure."""
    tried = (step.guarded and not step.sure for step in imports_of(site, path))
    return next(tried, False) and all(tried)


def users_of_removed(site: Site, path: str, compiled: Sequence[str]) -> list[Step]:
    """Find what needs an extension that is gone: source, and the `compiled` rest of its package.

    Source is content with a `.py` of the same name, unless that only loads the extension. Code from
    mypyc or Cython is not: it counts on the memory layout of the module's classes.
    """
    stem = join(folder_of(path), extension_name(path))
    source = site.tree.find(f"{stem}.py")
    if source is None:
        users = [step for step in imports_of(site, path) if step.file]
    else:
        is_stub = re.search(
            rb"['\"]%b['\"]" % re.escape(base_name(path).encode()), site.text(source)
        )
        users = [Step(StepKind.LOAD_MODULE, path, source, 0)] if is_stub else []
    # Compiled code may import anything on a condition, so the source's word on that comes first.
    name = site.relative(stem).replace("/", ".")
    files = (file for file in compiled if f"{name}\0".encode() in site.tree.entries[file].read())
    return users or [Step(StepKind.LOAD_MODULE, path, file, 0) for file in islice(files, 1)]


def imports_of(site: Site, path: str) -> Iterator[Step]:
    """Find the statements that import a file. One in a function or a branch may not run."""
    name, folder = extension_name(path), folder_of(path)
    stem = join(folder, name)
    if name == "__init__":
        yield Step(StepKind.LOAD_MODULE, path, "", 0)
        return
    if f"{stem}/__init__.py" in site.members:
        return
    if f"{stem}.py" in site.members and not site.python.finds(path):
        return
    is_bound = _binds(site, join(folder, "__init__.py"), name)
    wanted = site.relative(stem)
    mention = re.compile(
        rb"(?:import|from)\b(?:[^\n(]*|[ \t]*\([^)]*)\b%b\b" % re.escape(name.encode())
    )
    for file in site.members if site.is_wheel else site.sources(site.top_of(path)):
        text = site.text(file) if file.endswith(".py") and "/tests/" not in file else b""
        if not mention.search(text) or (code := parse(text)) is None:
            continue
        for node, sure, guarded in _statements(code, sure=True, guarded=False):
            modules, attributes = _named(node, site.relative(file))
            if wanted in modules or (wanted in attributes and not is_bound):
                yield Step(StepKind.LOAD_MODULE, path, file, node.lineno, sure, guarded)


def _statements(
    node: ast.AST, sure: bool, guarded: bool
) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool, bool]]:
    """Yield each import, whether it is certain to run, and whether its failure is caught."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node, sure, guarded
    sure = sure and not isinstance(node, _CONDITIONAL)
    for part in ("body", "handlers", "orelse", "finalbody", "cases"):
        for inner in getattr(node, part, ()):
            yield from _statements(inner, sure, guarded or (part == "body" and _catches(node)))


def _catches(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        return any(not isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
    return isinstance(node, ast.With) and "suppress(" in ast.unparse(node.items[0])


def _named(node: ast.Import | ast.ImportFrom, file: str) -> tuple[list[str], list[str]]:
    """As paths: the modules that a statement imports, and the names that may be modules."""
    if isinstance(node, ast.Import):
        return [alias.name.replace(".", "/") for alias in node.names], []
    above = file.split("/")[: -node.level] if node.level else []
    module = "/".join([*above, *(node.module.split(".") if node.module else ())])
    return [module], [join(module, alias.name) for alias in node.names]


def _binds(site: Site, file: str, name: str) -> bool:
    """Whether a package defines the name itself, so that `from` looks for no module."""
    code = parse(site.text(file)) if file in site.members else None
    for node in code.body if code else ():
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return True
        targets = node.targets if isinstance(node, ast.Assign) else ()
        if any(isinstance(target, ast.Name) and target.id == name for target in targets):
            return True
    return False
