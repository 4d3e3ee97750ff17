"""Licence expressions: their canonical form, and whether they are copyleft."""

import re
from collections.abc import Iterable
from enum import IntEnum

from nativepkg.util.text import base_name


class Copyleft(IntEnum):
    """How far a licence binds the work that holds a library."""

    NONE = 0
    WEAK = 1
    """Covers the library's own code."""
    STRONG = 2
    """Covers the program that uses it too."""


_FAMILIES = {
    Copyleft.WEAK: (
        "LGPL", "MPL", "EPL", "CDDL", "CPL", "IPL", "APSL", "MS-RL", "CECILL-C", "ErlPL", "NPL",
        "SPL", "Lesser General Public", "Library General Public", "Mozilla Public",
        "Eclipse Public", "LPGL",
    ),
    Copyleft.STRONG: (
        "GPL", "AGPL", "SSPL", "EUPL", "OSL", "RPL", "QPL", "CPAL", "Sleepycat", "CECILL-1",
        "CECILL-2", "CC-BY-SA", "CC-BY-NC-SA", "GNU General Public", "Affero General Public",
    ),
}  # fmt: skip
"""How SPDX identifiers start, the names that older records spell out, and Debian's typo."""
_PATTERNS = {
    strength: rf"(?i)(?<![a-z])(?:{'|'.join(names)})(?:v\d|(?![a-z]))"
    for strength, names in _FAMILIES.items()
}
_LINKING_EXCEPTION = re.compile(
    r"GCC|Classpath|.*linking|Bison|Autoconf|Libtool|Font|LLVM|Linux-syscall|eCos|WxWindows|FLTK",
    re.IGNORECASE,
)
_LICENCE_FILE = re.compile(
    r"(un)?licen[cs]e|copying|copyright|notice|eula|third.?party", re.IGNORECASE
)
_NOT_TEXTS = (
    ".py", ".pyc", ".pyi", ".pyd", ".js", ".mjs", ".ts", ".map", ".rb", ".ri", ".pm", ".go", ".c",
    ".cpp", ".h", ".hpp", ".cmake", ".dll", ".exe", ".so", ".lib", ".a", ".png", ".svg",
)  # fmt: skip
_FILLER = re.compile(r"\b(?:the|software|licen[cs]e|version)\b|\bv(?=\d)|[,()]", re.IGNORECASE)
_UNAMBIGUOUS = re.compile(r"(Apache|MPL|EPL)-2(\.0)?|MIT|ISC|zlib|BSD-[23]-Clause", re.IGNORECASE)
_SEVERAL = "several in its source package: "
_OR_LATER = re.compile(r"\s+or\s+(?:any\s+)?(?:later|newer|higher|greater|above)\b", re.IGNORECASE)


def is_licence_file(name: str) -> bool:
    """Whether a file is named as licences and notices usually are."""
    return bool(_LICENCE_FILE.match(name))


def is_licence_text(path: str) -> bool:
    """Whether a package's file has a licence's name, and is neither code nor a picture."""
    return is_licence_file(base_name(path)) and not path.lower().endswith(_NOT_TEXTS)


def spdx_expression(text: str) -> str | None:
    """The canonical form of `text`, if it is an SPDX expression."""
    from packaging.licenses import canonicalize_license_expression

    try:
        return str(canonicalize_license_expression(text))
    except (ValueError, RecursionError, MemoryError):
        return None


def recorded_licence(text: str | None) -> str | None:
    """The SPDX expression that a record gives, or else its own words. None for "unknown"."""
    text = " ".join((text or "").split())
    if text.upper() in ("", "UNKNOWN", "NOASSERTION", "NONE"):
        return None
    return spdx_expression(text) or _respelled(text) or text


def _respelled(text: str) -> str | None:
    """The identifier for a spelling such as `Apache License, Version 2.0` or `3-Clause BSD`."""
    name = re.sub(r"(?i)(\d-clause)-bsd", r"BSD-\1", "-".join(_FILLER.sub(" ", text).split()))
    found = _UNAMBIGUOUS.fullmatch(name)
    return found and spdx_expression(f"{found[1]}-2.0" if found[1] else name)


def one_or_several(licences: Iterable[str]) -> str | None:
    """The licence of a binary whose source has files under each of these."""
    terms = list(dict.fromkeys(filter(None, map(recorded_licence, licences))))
    return _SEVERAL + "; ".join(terms) if len(terms) > 1 else next(iter(terms), None)


def copyleft_word(licence: str | None) -> str | None:
    """`none`, `weak` or `strong`; `possible` if a source's licences differ in that; or None."""
    if not licence:
        return None
    several = licence.removeprefix(_SEVERAL)
    terms = [licence] if several == licence else several.split("; ")
    strength, *others = set(map(copyleft, terms))
    return "possible" if others else strength.name.lower()


def combine(operator: str, licences: Iterable[str]) -> str | None:
    """Several licences as one, joined by `AND` or `OR`."""
    terms = list(filter(None, map(recorded_licence, licences)))
    if operator == "AND":
        parts = ([term] if " OR " in term.upper() else term.split(" AND ") for term in terms)
        terms = [term for part in parts for term in part]
    terms = list(dict.fromkeys(terms))
    if len(terms) > 1:
        terms = [f"({term})" if " OR " in term.upper() else term for term in terms]
    return recorded_licence(f" {operator} ".join(terms))


def copyleft(licence: str | None) -> Copyleft:
    """The least that a distributor must accept: the weakest choice, the strongest condition.

    Text that is no expression counts as the strongest licence that it names.
    """
    text = _OR_LATER.sub("+", licence or "")
    tokens = re.findall(r"[()]|[^\s()]+", text)[::-1]
    try:
        strength = _choice(tokens)
    except (IndexError, ValueError, RecursionError):
        return _strongest_named(text)
    return _strongest_named(text) if tokens else strength


def _strongest_named(text: str) -> Copyleft:
    named = (strength for strength, pattern in _PATTERNS.items() if re.search(pattern, text))
    return max(named, default=Copyleft.NONE)


def _take(tokens: list[str], word: str) -> bool:
    found = bool(tokens) and tokens[-1].upper() == word
    if found:
        tokens.pop()
    return found


def _choice(tokens: list[str]) -> Copyleft:
    strength = _conditions(tokens)
    while _take(tokens, "OR"):
        strength = min(strength, _conditions(tokens))
    return strength


def _conditions(tokens: list[str]) -> Copyleft:
    strength = _term(tokens)
    while _take(tokens, "AND"):
        strength = max(strength, _term(tokens))
    return strength


def _term(tokens: list[str]) -> Copyleft:
    if _take(tokens, "("):
        strength = _choice(tokens)
        if not _take(tokens, ")"):
            raise ValueError("unclosed bracket")
        return strength
    strength = _strongest_named(tokens.pop())
    if _take(tokens, "WITH") and _LINKING_EXCEPTION.match(tokens.pop()):
        return min(strength, Copyleft.WEAK)
    return strength
