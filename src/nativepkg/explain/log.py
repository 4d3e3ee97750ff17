"""A log, searchable however a console encoded and wrapped it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice

from nativepkg.explain.codes import bare_code, codes_in
from nativepkg.text import decode

_CONSOLE_WIDTHS = (79, 80, 119, 120)
_NARROWEST_CONSOLE = 60
_LONGEST_LINE = 4000
"""Longer lines are cut into pieces, so that the work on one match is bounded."""
_MOST_MATCHES = 2000
_SHORT_LOG = 8
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_WIDE_RUN = re.compile(b"(?:[\t\n\r -~]\0){8}")
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u0130": "i"}


def decode_log(data: bytes) -> str:
    """UTF-8 or UTF-16. Of a legacy code page, the codes and file names survive."""
    head = data[:4096]
    marked = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not marked and _WIDE_RUN.search(head):
        odd, even = head[1::2].count(0), head[::2].count(0)
        if max(odd, even) > len(head) // 16 and not head[:16].replace(b"\n", b" ").isalnum():
            wide = data.decode("utf-16-le" if odd > even else "utf-16-be", "replace")
            # PowerShell's `>>` appends UTF-16 to a file of any encoding.
            narrow = len(head.partition(b"\0")[0]) > 16 and head[:16].isascii()
            return data.replace(b"\0", b"").decode("utf-8", "replace") if narrow else wide
    try:
        return decode(data).replace("\0", "")
    except UnicodeError:
        text = decode(data, "replace")
        mostly_sound = marked or len(text) < len(data) - text.count("\ufffd")
        return (text if mostly_sound else data.decode("cp1252", "replace")).replace("\0", "")


class Log:
    """Every search gives line numbers, in order."""

    def __init__(self, text: str) -> None:
        text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
        for fancy, plain in _TYPOGRAPHY.items():
            text = text.replace(fancy, plain)
        self.lines = [piece for line in _unwrapped(text.split("\n")) for piece in _pieces(line)]
        self.is_short = len(self.lines) <= _SHORT_LOG
        self._found: dict[str, list[int]] = {}

    @cached_property
    def _squeezed(self) -> tuple[str, list[int]]:
        """With no white space left, it does not matter where a line was broken."""
        lines = [_squeeze(line) for line in self.lines]
        return "".join(lines), list(accumulate(map(len, lines)))

    @cached_property
    def codes(self) -> dict[int, list[int]]:
        if len(self.lines) == 1 and (code := bare_code(self.lines[0])) is not None:
            return {code: [0]}
        lines = [line.lower() for line in self.lines]
        ends = list(accumulate(len(line) + 1 for line in lines))
        found: dict[int, set[int]] = {}
        for offset, code in codes_in("\n".join(lines)):
            found.setdefault(code, set()).add(bisect_right(ends, offset))
        return {code: sorted(numbers)[:_MOST_MATCHES] for code, numbers in found.items()}

    def phrase(self, words: str) -> list[int]:
        """Where the words start, in any letter case."""
        if words not in self._found:
            self._found[words] = list(islice(self._starts(_squeeze(words)), _MOST_MATCHES))
        return self._found[words]

    def _starts(self, wanted: str) -> Iterator[int]:
        text, ends = self._squeezed
        offset = text.find(wanted)
        while offset >= 0:
            number = bisect_right(ends, offset)
            yield number
            offset = text.find(wanted, ends[number])

    def statement(self, number: int) -> str:
        """A line, with those that look like the rest of its sentence."""
        parts = [self.lines[number].strip()]
        for line in self.lines[number + 1 : number + 4]:
            ended = parts[-1].endswith((".", "!", "\u3002"))
            if ended or not (self.is_short or line[:1].islower() or line[:1] in "\"'?"):
                break
            parts.append(line.strip())
        return " ".join(parts)


def _squeeze(text: str) -> str:
    return "".join(text.lower().split())


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """Join what a console broke at its right edge, perhaps within a word."""
    longest = max(map(len, lines))
    widths = {*_CONSOLE_WIDTHS, *([longest] if longest >= _NARROWEST_CONSOLE else [])}
    parts: list[str] = []
    for line in lines:
        if parts and not (len(parts[-1]) in widths and _continues(parts[-1], line)):
            yield "".join(parts)
            parts = []
        parts.append(line)
    yield "".join(parts)


def _continues(full: str, line: str) -> bool:
    if not line or len(line) > len(full):
        return False
    last, first = full.rpartition(" ")[2], line.partition(" ")[0]
    if last.lower().endswith((".dll", ".exe", ".pyd")) or (bare_code(last) and len(last) >= 10):
        return first.isdecimal() and len(last + first) == len("-1073741515") and last[0] == "-"
    within_symbol = last.lstrip("\"'").startswith(("?", "_Z"))
    within_word = not last.endswith((".", ")")) or first.lower().startswith("dll")
    return within_symbol or (within_word and not first.istitle()) or last[:2].lower() == "0x"


def _pieces(line: str) -> Iterable[str]:
    if len(line) <= _LONGEST_LINE:
        return (line,) if line.strip() else ()
    pieces = re.findall(rf".{{1,{_LONGEST_LINE}}}(?: |$)|.{{{_LONGEST_LINE}}}", line)
    return [piece for piece in pieces if piece.strip()]
