"""The variables that a wheel's Python code sets to its own folders, worked out by reading it."""

import ast
import posixpath
from collections.abc import Iterator, Mapping
from itertools import groupby

_PREFIX = "/{prefix}"
_UNCHANGED = ("str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix")
_JOINS = ("join", "joinpath", "Path")

_Names = Mapping[str, str | None]
_Lists = Mapping[str, list[str]]


def assignments(code: bytes, script: str, separator: str) -> dict[str, str | None]:
    """Each variable that a script sets, with its value if that is a path made from `__file__`.

    `script` is its path below the prefix, for which `{prefix}` stands in a value. A value that
    is picked from the matches of a pattern is given as that pattern, and a search path has its
    folders with `separator` between them. A variable that cannot lead into the wheel is left out.
    """
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    names: dict[str, str | None] = {"__file__": f"{_PREFIX}/{script}"}
    lists: dict[str, list[str]] = {}
    variables: dict[str, str | None] = {}
    outside = {"os", "environ", *_optional_modules(tree)}
    for target, node in _in_order(tree):
        match target:
            case ast.Name(name):
                names[name], lists[name] = _path(node, names), _items(node, names, lists)
            case ast.Starred(ast.Name(name)):
                lists[name] = [*lists.get(name, ()), *_items(node, names, lists)]
            case ast.Subscript(table, ast.Constant(str(name))) if _is_variable(table, name):
                words = {_word(part) for part in ast.walk(node) if isinstance(part, ast.Name)}
                if words - outside - {_word(table)}:
                    found = _value(node, names, lists, separator)
                    variables[name] = found if variables.get(name, found) == found else None
    return variables


def _is_variable(table: ast.expr, key: str) -> bool:
    """A dictionary such as `env_info` has keys of its own, which are in lower case."""
    return _word(table) == "environ" or ("env" in _word(table).lower() and not key.islower())


def _optional_modules(tree: ast.AST) -> Iterator[str]:
    """The modules that the script can do without, since it imports them under `try`."""
    for block in (node for node in ast.walk(tree) if isinstance(node, ast.Try)):
        for node in (node for node in block.body if isinstance(node, ast.Import)):
            # `importlib.resources` and its forerunners lead into the wheel.
            yield from (one.asname or one.name for one in node.names if "resources" not in one.name)


def _value(node: ast.expr, names: _Names, lists: _Lists, separator: str) -> str | None:
    is_list = isinstance(node, ast.List) or _has_pathsep(node)
    texts = _items(node, names, lists) if is_list else [_path(node, names) or ""]
    paths = dict.fromkeys(map(posixpath.normpath, texts))
    own = [path[1:] for path in paths if f"{path}/".startswith(f"{_PREFIX}/")]
    return separator.join(["."] * ("." in texts) + own) if own else None


def _items(node: ast.expr, names: _Names, lists: _Lists) -> list[str]:
    """The known ones among the paths of a list, or of a text that joins them with `pathsep`."""
    if path := _path(node, names):
        return [path]
    match node:
        case ast.Name(name):
            return list(lists.get(name, ()))
        case ast.List(parts) | ast.Tuple(parts):
            pass
        case ast.Call(ast.Attribute(text, "join"), parts) if _word(text) == "pathsep":
            pass
        case ast.BinOp(left, ast.Add(), right):
            parts = [left, right]
        case ast.JoinedStr(pieces) if _has_pathsep(node):
            runs = groupby(pieces, _has_pathsep)
            parts = [ast.JoinedStr(list(run)) for is_separator, run in runs if not is_separator]
        case _:
            parts = []
    return [path for part in parts for path in _items(part, names, lists)]


def _has_pathsep(node: ast.AST) -> bool:
    return any(_word(part) == "pathsep" for part in ast.walk(node))


def _in_order(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target with its value. Any way of filling a dictionary counts as assignments.

    The target is starred where the value is added to a list.
    """
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Call))
    for node in sorted(statements, key=lambda node: (node.lineno, node.col_offset)):
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    yield from [(target, value), *_entries(target, value)]
            case ast.AnnAssign(target, _, ast.expr() as value):
                yield from [(target, value), *_entries(target, value)]
            case ast.Call(ast.Attribute(table, "update"), arguments, keywords):
                yield from _entries(table, ast.Call(ast.Name("dict"), arguments, keywords))
            case ast.Call(ast.Attribute(table, "setdefault"), [key, value]):
                yield ast.Subscript(table, key), value
            case ast.For(target, values):
                yield target, ast.List([values])
            case ast.Call(ast.Attribute(target, "append" | "extend" | "insert"), [*_, value]):
                yield ast.Starred(target), value
            case ast.Call(_, _, keywords):
                for keyword in keywords:
                    yield from _entries(ast.Name(keyword.arg or ""), keyword.value)


def _entries(table: ast.expr, node: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """What a dictionary that is written out gives to `table`, as `table[key]` and its value."""
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    match node:
        case ast.Dict(keys, values):
            pairs = list(zip(keys, values, strict=True))
        case ast.BinOp(left, ast.BitOr(), right):
            pairs = [(None, left), (None, right)]
        case ast.Call(ast.Name("dict"), arguments, keywords):
            pairs = [(None, argument) for argument in arguments]
            pairs += [(ast.Constant(k.arg) if k.arg else None, k.value) for k in keywords]
    for key, value in pairs:
        yield from [(ast.Subscript(table, key), value)] if key else _entries(table, value)


def _word(node: ast.AST) -> str:
    """The last name of `a.b.c`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _path(node: ast.expr, names: _Names) -> str | None:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name):
            return names.get(name)
        case ast.Attribute(inner, "parent"):
            return _joined([_path(inner, names), ".."])
        case ast.Attribute(_, "sep"):
            return "/"
        case ast.BinOp(left, ast.Add(), right):
            start, end = _path(left, names), _path(right, names)
            return start and end and start + end
        case ast.FormattedValue(inner):
            return _path(inner, names)
        case ast.JoinedStr(pieces):
            texts = [_path(piece, names) for piece in pieces]
            return None if None in texts else "".join(filter(None, texts))
        case ast.Subscript(ast.Call(function, [pattern])) if _word(function) == "glob":
            return _path(pattern, names)
        case ast.BinOp(left, ast.Div(), right):
            return _joined([_path(left, names), _path(right, names)])
        case ast.Call(function, arguments, []):
            parts = [_path(argument, names) for argument in arguments]
            if isinstance(function, ast.Attribute) and (own := _path(function.value, names)):
                parts.insert(0, own)
            if _word(function) == "dirname":
                return _joined([*parts, ".."])
            if _word(function) in (*_JOINS, *_UNCHANGED):
                return _joined(parts)
    return None


def _joined(parts: list[str | None]) -> str | None:
    known = [part for part in parts if part is not None]
    return posixpath.join(*known) if known and len(known) == len(parts) else None
