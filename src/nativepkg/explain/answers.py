"""Explaining the errors in a text, with what the recipes know of its files and symbols."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from nativepkg.explain.codes import statuses
from nativepkg.explain.errors import KnownError, errors_in, files_in, known_errors
from nativepkg.explain.log import Log, windows_over
from nativepkg.explain.ownership import error_by_owner, recipe_for, windows_note
from nativepkg.explain.symbols import ParsedSymbol, read_symbol, symbols_in
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.codes import Code
from nativepkg.recipe.knowledge import Symbols
from nativepkg.recipe.library import Library
from nativepkg.recipe.variant import describe_cuda
from nativepkg.util.errors import nearest
from nativepkg.util.frozen import frozen

UNKNOWN = "unknown"
"""The id of the answer that only says what is known of the libraries in a message."""
_MOST_LINES = 50
_MOST_NAMES = 6
_LONGEST_QUOTE = 300


@frozen(kw_only=True)
class Answer:
    """The cause and the fix of one error."""

    id: str
    title: str
    seen: str = ""
    """The first line that shows the error."""
    cause: str
    cure: str
    """The fix. This and the other fields are keys of `--json`."""
    command: str
    """What to do next with nativepkg."""
    libraries: tuple[str, ...] = ()
    """The files that the message names."""
    symbols: tuple[str, ...] = ()
    """As they were pasted, and `#242` for an ordinal."""
    notes: tuple[str, ...] = ()
    """What is known about those codes, files and symbols."""
    findings: tuple[str, ...] = ()
    """The codes under which a check reports this error."""


class _Sighting(NamedTuple):
    line: str
    statement: str
    codes: list[int]


def explain_text(text: str, catalog: Catalog) -> list[Answer]:
    """Return an answer for each error in the text, the most specific first."""
    return explain_blocks([text], catalog)


def explain_blocks(blocks: Iterable[str], catalog: Catalog) -> list[Answer]:
    """Explain a text that comes in blocks, holding only a few of them at a time."""
    sightings: dict[str, list[_Sighting]] = {}
    for log, lines in windows_over(blocks):
        for error, numbers in errors_in(log):
            for number in islice((n for n in numbers if n in lines), _MOST_LINES):
                statement = log.statement(number)
                kept = sightings.setdefault(error_by_owner(error, statement, catalog), [])
                if len(kept) < _MOST_LINES:
                    codes = [code for code, at in log.codes.items() if number in at]
                    kept.append(_Sighting(log.lines[number].strip(), statement, codes))
    answers = [_answer(e, sightings[e.id]) for e in known_errors() if e.id in sightings]
    if log.is_short:
        answers += _bare_names(log, answers, catalog)
    return [_with_notes(answer, catalog) for answer in answers]


def _answer(error: KnownError, sightings: list[_Sighting]) -> Answer:
    statements = "\n".join(sighting.statement for sighting in sightings)
    seen = sightings[0].line
    codes = [statuses()[code] for sighting in sightings for code in sighting.codes]
    return Answer(
        id=error.id,
        title=error.title,
        seen=seen if len(seen) <= _LONGEST_QUOTE else f"{seen[:_LONGEST_QUOTE]}...",
        cause=error.cause,
        cure=error.cure,
        command=error.command,
        libraries=_few(files_in(statements)),
        symbols=_few(symbols_in(statements)),
        notes=tuple(f"{status}: {status.cause}" for status in codes),
        findings=error.findings,
    )


def _bare_names(log: Log, answers: list[Answer], catalog: Catalog) -> list[Answer]:
    """Answer for a symbol or file name that stands alone, or in an unknown message."""
    text = "\n".join(log.lines).strip()
    symbols = [s for s in symbols_in(text) if not any(s in answer.symbols for answer in answers)]
    symbols = [symbol for symbol in symbols if read_symbol(symbol).text != symbol]
    if not answers and re.fullmatch(r"[\w:~]+", text) and owner_of(catalog, read_symbol(text)):
        symbols = [text]
    files = files_in(text)
    if symbols:
        symbol = Answer(
            id="symbol",
            title="a symbol",
            cause="Where Windows names a symbol, the library that it loaded is not the one that "
            "the importer was linked against. Where a linker does, an import library is left out.",
            cure="Put the release that you linked against beside the program, with all its parts.",
            command="`nativepkg explain SYMBOL --in PATH` says who exports and imports it there.",
            libraries=_few(files),
            symbols=_few(symbols),
            findings=(Code.MISSING_SYMBOL,),
        )
        return [symbol]
    if answers or not (files == [text] or any(file_note(catalog, name) for name in files)):
        return []
    library = Answer(
        id="library" if files == [text] else UNKNOWN,
        title="a library's name, and no known error",
        cause="The name alone does not tell what went wrong.",
        cure="Give the whole message, with its error code if it has one.",
        command="`nativepkg check PATH` finds what stops a program from starting.",
        libraries=_few(files),
        findings=(Code.MISSING_LIBRARY,),
    )
    return [library]


def _with_notes(answer: Answer, catalog: Catalog) -> Answer:
    on_linux = any(".so" in name for name in answer.libraries)
    notes = [note for s in answer.symbols for note in symbol_notes(catalog, s, on_linux=on_linux)]
    notes += filter(None, (file_note(catalog, name) for name in answer.libraries))
    return replace(answer, notes=tuple(dict.fromkeys([*answer.notes, *notes])))


def _few(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice(names, _MOST_NAMES))


def file_note(catalog: Catalog, name: str) -> str | None:
    """Say which library a file belongs to and how to get it, if a recipe lists it."""
    match = recipe_for(catalog, name)
    if match is None:
        return windows_note(name)
    library, provides = match
    owner = f"`{name}` is part of {library.name}"
    if library.choose == "cuda" and (releases := provides.cuda_releases(name)):
        owner += f" for CUDA {describe_cuda(releases)}"
    advice = provides.advice and f"if it is missing: {provides.advice}"
    if library.supplied_by == "driver":
        advice = "the customer's driver brings it, so never ship it"
    elif not advice and library.sources and provides.fetchable:
        how = {"ask": f" with `--with {library.name}==VERSION`", "cuda": " given `--cuda X.Y`"}
        advice = f"`nativepkg bundle` vendors it{how.get(library.choose, '')}"
    return "; ".join(filter(None, [owner, provides.restricted, provides.note, advice]))


def symbol_notes(catalog: Catalog, symbol: str, *, on_linux: bool = False) -> list[str]:
    """Say what a symbol means, and which library is likely to export it."""
    parsed = read_symbol(symbol)
    notes = []
    if parsed.text != symbol:
        flaw = "" if parsed.whole else " (the rest of it is mistyped or cut short)"
        notes.append(f"the symbol is `{parsed.text}`{flaw}")
    if owner := owner_of(catalog, parsed):
        library, group = owner
        file = "" if on_linux else f", most likely to `{group.file}`"
        notes.append(f"`{parsed.name}` belongs to {library.name}{file}")
    return notes


def owner_of(catalog: Catalog, parsed: ParsedSymbol) -> tuple[Library, Symbols] | None:
    """Find the library with the longest namespace or prefix that fits a symbol."""
    groups = [
        (library, group) for library in catalog.libraries.values() for group in library.symbols
    ]
    if len(parsed.parts) == 1:
        name = parsed.name
        starts = [(prefix, pair) for pair in groups for prefix in pair[1].prefixes]
    else:
        starts = [(f"{space}::", pair) for pair in groups for space in pair[1].namespaces]
        outer = _without_typo(parsed.parts[0], {start.partition("::")[0] for start, _ in starts})
        name = "::".join([outer, *parsed.parts[1:], ""])
    fitting = [(start, pair) for start, pair in starts if name.startswith(start)]
    return max(fitting, key=lambda item: len(item[0]))[1] if fitting else None


def _without_typo(word: str, choices: set[str]) -> str:
    """Correct one typo in a word that is long enough for that to be safe."""
    close = nearest(word, sorted(choices)) if len(word) > 3 and word not in choices else None
    if close is None or abs(len(close) - len(word)) > 1:
        return word
    return close if len(set(close) ^ set(word)) <= 1 else word
