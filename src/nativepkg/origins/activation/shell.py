"""Follows the assignments, tests and loops of a POSIX shell script."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from nativepkg.origins.activation.state import NotUnderstoodError, ScriptState, plain

_BRACED = r"\$\{(?:\$\{[^{}]*+\}|[^{}])*+\}"
_QUOTED = rf'"(?:{_BRACED}|\\.|[^"\\])*+"'
_TOKEN = re.compile(
    rf"""\#[^\n]*|&&|\|\||(?:{_BRACED}|{_QUOTED}|'[^']*'|\\.|[^\s;&|()<>"'\\])++|\n|\S""", re.DOTALL
)
_VARIABLE = rf"{_BRACED}|\$\w+|\$[(@*?#$!]|`"
_IN_WORD = re.compile(rf"{_QUOTED}|'[^']*'|\\.|{_VARIABLE}|(?<![^=:])~", re.DOTALL)
_IN_QUOTES = re.compile(rf'\\[$`"\\]|{_VARIABLE}')
_PARAMETER = re.compile(r"\$\{?([A-Za-z_]\w*)(?:(:?[-+]|##?|%%?)(.*)(?=\}))?\}?", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PATH_TESTS = {"-d": os.path.isdir, "-f": os.path.isfile, "-e": os.path.exists}
_CLOSERS = {"if": "fi", "for": "done", "while": "done"}
_UNSUPPORTED = frozenset("()<>|&\"'")
_EXPORTERS = frozenset(["export", "declare", "typeset", "eval", "source", "."])
_MOST_COMMANDS = 10_000

_Words = list[str]


class _Clause(NamedTuple):
    """One command, or a keyword with the commands that follow it up to the next keyword."""

    words: _Words
    body: "list[list[_Clause]]"


_Statement = list[_Clause]


class _ReturnError(Exception):
    """The script ends here."""


def read_shell(text: str, state: ScriptState) -> None:
    """Follow a `.sh` script without running it. One that cannot export need not be understood."""
    commands = _split(text)
    matters = state.exported or any(map(_may_export, commands))
    commands = _without_functions(commands)[::-1]
    with suppress(_ReturnError, *(() if matters else [NotUnderstoodError])):
        statements = _parse(commands)
        if commands:
            raise NotUnderstoodError
        _Reader(state).follow(statements)


def _may_export(words: _Words) -> bool:
    """Whether a command can hand a variable on, or leads to code that can."""
    is_all = "set" in words and any(re.match(r"-\w*a|allexport", word) for word in words)
    return is_all or not _EXPORTERS.isdisjoint(words)


def _split(text: str) -> list[_Words]:
    commands: list[_Words] = [[]]
    for token in _TOKEN.findall(text.replace("\\\n", "")):
        if token in ("\n", ";"):
            commands += [] if commands[-1][-1:] in (["&&"], ["||"]) else [[]]
        elif token in ("then", "do", "else") and not commands[-1]:
            commands += [["else"], []] if token == "else" else []
        elif not token.startswith("#"):
            commands[-1].append(token)
    return list(filter(None, commands))


def _without_functions(commands: list[_Words]) -> list[_Words]:
    """Defining a function sets nothing. A call of one is not understood."""
    kept, depth = [], 0
    for words in commands:
        if depth or words[1:4] == ["(", ")", "{"] or words[:3:2] == ["function", "{"]:
            depth += words.count("{") - (words[0] == "}")
        else:
            kept.append(words)
    return commands if depth else kept


def _parse(commands: list[_Words]) -> list[_Statement]:
    """Takes commands from the end of the list, up to a keyword that closes a block."""
    statements = []
    while commands and commands[-1][0] not in ("elif", "else", "fi", "done"):
        words = commands.pop()
        closer = _CLOSERS.get(words[0])
        statement = [_Clause(words, _parse(commands) if closer else [])]
        while closer and commands and commands[-1][0] in ("elif", "else"):
            statement.append(_Clause(commands.pop(), _parse(commands)))
        if closer and (not commands or commands.pop() != [closer]):
            raise NotUnderstoodError
        statements.append(statement)
    return statements


class _Reader:
    def __init__(self, state: ScriptState) -> None:
        self._state = state
        self._commands = 0

    def follow(self, statements: list[_Statement]) -> None:
        for statement in statements:
            match statement[0]:
                case (["if", *_], _):
                    for words, body in statement:
                        if words == ["else"] or self._succeeds(words[1:]):
                            self.follow(body)
                            break
                case (["while", *condition], body):
                    while self._succeeds(condition):
                        self.follow(body)
                case (["for", name, "in", *items], body):
                    for item in self._fields(items):
                        self._state.set(name, item)
                        self.follow(body)
                case (words, _):
                    self._succeeds(words)

    def _fields(self, words: _Words) -> list[str]:
        fields = []
        for word in words:
            value = plain(self._expand(word))
            if re.search(r"[*?\[]", value):
                raise NotUnderstoodError
            fields += [value] if word.startswith(("'", '"')) else value.split()
        return fields

    def _succeeds(self, words: _Words) -> bool:
        """Follows commands that `&&` and `||` join, and gives their status."""
        self._commands += 1
        if self._commands > _MOST_COMMANDS:
            raise NotUnderstoodError
        for at in reversed(range(len(words))):
            if words[at] in ("&&", "||") and words[:at].count("[[") == words[:at].count("]]"):
                left = self._succeeds(words[:at])
                return self._succeeds(words[at + 1 :]) if left == (words[at] == "&&") else left
        match words:
            case _ if not _UNSUPPORTED.isdisjoint(words):
                raise NotUnderstoodError
            case ["!", *command]:
                return not self._succeeds(command)
            case ["[", *test, "]"] | ["[[", *test, "]]"] | ["test", *test]:
                return self._test([plain(self._expand(word)) for word in test])
            case ["export", *items]:
                for item in items:
                    name, equals, value = self._expand(item).partition("=")
                    if not name.isidentifier():
                        raise NotUnderstoodError
                    if equals:
                        self._state.set(name, value)
                    self._state.exported.add(name)
            case ["unset", *names]:
                for name in names:
                    self._state.values.pop(name, None)
            case ["return", *_]:
                raise _ReturnError
            case ["echo" | ":" | "true", *_]:
                pass
            case _:
                for word in words:
                    if not (assignment := _ASSIGNMENT.fullmatch(word)):
                        raise NotUnderstoodError
                    self._state.set(assignment[1], self._expand(assignment[2]))
        return True

    def _test(self, words: _Words) -> bool:
        for operators, combine in ((("||", "-o"), any), (("&&", "-a"), all)):
            for at, word in enumerate(words):
                if word in operators:
                    return combine(map(self._test, (words[:at], words[at + 1 :])))
        match words:
            case [left, "=" | "==" | "!=" as operator, right] if "*" not in right:
                return (left == right) != (operator == "!=")
            case ["!", *rest]:
                return not self._test(rest)
            case ["-z", value]:
                return not value
            case ["-n", value] | [value]:
                return bool(value)
            case [option, path] if option in _PATH_TESTS:
                return self._state.test_path(path, _PATH_TESTS[option])
        raise NotUnderstoodError

    def _expand(self, word: str) -> str:
        return _IN_WORD.sub(self._expand_part, word)

    def _expand_part(self, found: re.Match[str]) -> str:
        part = found[0]
        if part[0] == '"':
            return _IN_QUOTES.sub(self._expand_part, part[1:-1])
        if part[0] == "'":
            return part[1:-1]
        if part[0] == "\\":
            return part[1]
        if not (parameter := _PARAMETER.fullmatch(part)):
            raise NotUnderstoodError
        name, operator, operand = parameter.groups()
        value = self._state.get(name)
        if not operator:
            return value
        is_set = bool(plain(value)) if operator[0] == ":" else name in self._state.values
        if operator[-1] == "-":
            return value if is_set else self._expand(operand) or value
        if operator[-1] == "+":
            return self._expand(operand) if is_set else ""
        affix = self._expand(operand)
        if re.search(r"[*?\[]", affix):
            raise NotUnderstoodError
        return value.removeprefix(affix) if operator[0] == "#" else value.removesuffix(affix)
