#!/usr/bin/env python3
"""Write docs/findings.md from the pages that `nativepkg explain` prints."""

import textwrap
from pathlib import Path

from nativepkg.explain.pages import pages

TARGET = Path(__file__).resolve().parent.parent / "docs" / "findings.md"
INTRODUCTION = """\
<!-- Written by ci/update-findings.py from src/nativepkg/explain/findings.toml. -->
# Finding codes

`nativepkg check` and `nativepkg bundle` report under these codes, and `nativepkg explain CODE`
prints each section below.

An error fails the command, and with `--strict` so does a warning. `--allow CODE[:FILE]` turns a
finding into a note. Trouble in loading a library is at most a warning if no program, Python
extension or plugin reaches that library, and a note if only an optional part needs it.

| Code | Meaning |
|---|---|"""


def markdown() -> str:
    lines = [INTRODUCTION]
    lines += [f"| [`{code}`](#{code}) | {page.summary} |" for code, page in pages().items()]
    for page in pages().values():
        lines += ["", f"## {page.code}"]
        for heading, text in page.sections.items():
            paragraph = f"**{heading}.** {text}"
            lines += ["", textwrap.fill(paragraph, 100, break_on_hyphens=False)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.parent.mkdir(exist_ok=True)
    TARGET.write_text(markdown(), encoding="utf-8", newline="\n")
