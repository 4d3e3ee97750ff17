"""A value that depends on the release and the variant: the first rule that holds gives it."""

from collections.abc import Iterable
from typing import NamedTuple

from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Variant, When, in_range, parse_when, version_range


class Choice(NamedTuple):
    when: When
    versions: str
    text: str


def parse_choices(table: Table, key: str) -> tuple[Choice, ...]:
    if isinstance(table.data.get(key), str):
        return (Choice(When(), "", table.data[key]),)
    return tuple(map(_choice, table.tables(key)))


def _choice(table: Table) -> Choice:
    text = table.string("text")
    if text is None:
        raise table.error(None, "a rule has no `text`", 'add text = "..."')
    when = parse_when(table, "versions", "text")
    return Choice(when, table.parsed_one("versions", version_range) or "", text)


def chosen(choices: Iterable[Choice], version: str, variant: Variant) -> Choice | None:
    fitting = (one for one in choices if one.when.holds(variant))
    return next((one for one in fitting if in_range(version, one.versions)), None)
