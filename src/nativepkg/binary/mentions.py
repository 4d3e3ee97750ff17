"""Library names that occur as strings in a binary."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

from nativepkg.binary.raw import Span
from nativepkg.util import limits

_WINDOW = 1 << 22
_LONGEST_STEM, _LONGEST_SUFFIX = 256, 32
_DLL = re.compile(rb"\.[dD][lL][lL]\0")
_WIDE_DLL = re.compile(rb"\.\0[dD]\0[lL]\0[lL]\0\0")
_SO = re.compile(rb"\.so(?:\.[\d.%sdu]{1,16})?\0")
_LAST_WORD = re.compile(rb"(?<![!-~])[!-~]{2,256}+(?=\0)")
_COMMAND = re.compile(rb"""(?<![ -~])(?:[%\w.+-]*+[/\\])*+([\w.+-]{2,64}+) ++(?:--?\w|%s|["'<>])""")
_PATH_AND_SPACE = re.compile(rb"/([\w.+-]{2,64}+) \0")
_INCLUDE = re.compile(rb'#include ?[<"]([\w./+-]{3,200})[>"]')
_WIDE_TEXT = re.compile(rb"(?:[ -~]\0){4,}+")
_STEM_BACKWARDS = re.compile(rb"[\w.+%*-]+")


def dll_mentions(stream: BinaryIO, spans: Iterable[Span]) -> frozenset[str]:
    """The names that end in `.dll`, narrow or wide."""
    return _names(
        (_stem(found, is_wide=suffix is _WIDE_DLL), ".dll")
        for data, start in _windows(stream, spans)
        for suffix in (_DLL, _WIDE_DLL)
        for found in suffix.finditer(data, start)
    )


def so_mentions(stream: BinaryIO, spans: Iterable[Span]) -> frozenset[str]:
    """Names such as `libz.so`, `libz.so.1` and `libz.so.%d`."""
    return _names(
        (_stem(found, is_wide=False), found[0][:-1].decode("ascii"))
        for data, start in _windows(stream, spans)
        for found in _SO.finditer(data, start)
    )


def last_words(stream: BinaryIO, spans: Iterable[Span], *, wide: bool) -> set[str]:
    """The last word of each C string, which is all of one that names a file or a symbol."""
    words: set[bytes] = set()
    for data, _ in _windows(stream, spans):
        words.update(_LAST_WORD.findall(data))
        if wide:
            words.update(text[::2].rpartition(b" ")[2] for text in _WIDE_TEXT.findall(data))
    return {word.decode("ascii") for word in words}


def command_words(stream: BinaryIO, spans: Iterable[Span], *, wide: bool) -> set[str]:
    """The program of each string that starts as a command line does, such as `dot -Tpng %s`."""
    words: set[bytes] = set()
    for data, _ in _windows(stream, spans):
        narrowed = [text[::2] for text in _WIDE_TEXT.findall(data)] if wide else []
        words.update(_COMMAND.findall(data), _COMMAND.findall(b"\0".join(narrowed)))
        words.update(_PATH_AND_SPACE.findall(data))  # The arguments are joined to it.
    return {word.decode("ascii") for word in words}


def included_headers(stream: BinaryIO, spans: Iterable[Span], *, wide: bool) -> set[str]:
    """What the `#include` lines among the strings name. Source code is never `wide`."""
    found = (name for data, _ in _windows(stream, spans) for name in _INCLUDE.findall(data))
    return {name.decode("ascii") for name in found}


def _names(parts: Iterable[tuple[str, str]]) -> frozenset[str]:
    return frozenset(stem + suffix for stem, suffix in islice(parts, limits.MENTIONS) if stem)


def _windows(stream: BinaryIO, spans: Iterable[Span]) -> Iterator[tuple[bytes, int]]:
    """Pieces that overlap so that no name is cut, each with where its new bytes start."""
    for offset, size in spans:
        for position in range(offset, offset + size, _WINDOW):
            start = max(position - _LONGEST_STEM, offset)
            end = min(position + _WINDOW + _LONGEST_SUFFIX, offset + size)
            stream.seek(start)
            yield stream.read(end - start), position - start


def _stem(suffix: re.Match[bytes], *, is_wide: bool) -> str:
    """The part of a file name that stands before this suffix."""
    backwards = suffix.string[max(suffix.start() - _LONGEST_STEM, 0) : suffix.start()][::-1]
    stem = _STEM_BACKWARDS.match(_narrowed(backwards) if is_wide else backwards)
    return stem[0][::-1].decode("ascii") if stem else ""


def _narrowed(backwards: bytes) -> bytes:
    """The ASCII characters at the start of reversed UTF-16 text."""
    high, low = backwards[::2], backwards[1::2]
    return low[: len(high) - len(high.lstrip(b"\0"))]
