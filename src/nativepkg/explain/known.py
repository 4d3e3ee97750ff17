"""The errors of `errors.toml`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from nativepkg.recipe.table import Table, read_table


class KnownError(NamedTuple):
    id: str
    title: str
    signs: tuple[tuple[str, ...], ...]
    """Alternatives. The terms of one must all occur close together."""
    reach: int
    """How many lines apart the parts of one message may be."""
    files: tuple[str, ...]
    """Patterns for file names that give the error away in any language."""
    instead_of: tuple[str, ...]
    """More general errors that the same lines also match."""
    findings: tuple[str, ...]
    """The codes under which a check reports it."""
    cause: str
    cure: str
    command: str


@cache
def known_errors() -> tuple[KnownError, ...]:
    """The most specific first."""
    root = read_table(Path(__file__).with_name("errors.toml"), 1)
    return tuple(map(_parse, root.tables("error")))


def prose(table: Table, key: str) -> str:
    """A paragraph without the line breaks of its data file."""
    return " ".join(table.required(key).split())


def _parse(table: Table) -> KnownError:
    table.only(*KnownError._fields)
    return KnownError(
        id=table.required("id"),
        title=table.required("title"),
        signs=tuple(tuple(sign.split(" & ")) for sign in table.strings("signs")),
        reach=int(table.number("reach") or 2),
        files=table.strings("files"),
        instead_of=table.strings("instead_of"),
        findings=table.strings("findings"),
        cause=prose(table, "cause"),
        cure=prose(table, "cure"),
        command=prose(table, "command"),
    )
