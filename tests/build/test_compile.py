"""The small C program of an application's `[build]`."""

from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.project import bundled, recipe
from lab.sources import write_tree
from lab.tools import call, tool

pytestmark = [pytest.mark.lengthy, pytest.mark.not_under_wine("needs MinGW for Windows")]

MINGW = "x86_64-w64-mingw32-gcc"


def application(source, more=""):
    tool(MINGW)
    write_tree(".", {"src/main.c": source})
    build = f'[build]\nprogram = "app.exe"\nsources = "src/main.c"\n{more}'
    recipe(f'{build}\n[bundle]\nprograms = "app.exe"')


@pytest.mark.parametrize(
    ("include", "header", "flags"),
    [
        ('"word.h"', "src/word.h", ""),
        ('"inner/word.h"', "src/inner/word.h", ""),
        ('"inner/outer.h"', "common/word.inc", ""),
        ("<word.h>", "common/word.h", "-I{}/common"),
    ],
)
def test_an_edited_header_is_compiled(include, header, flags):
    outer = '#pragma once\n#include "../inner/outer.h"\n# include "../../common/word.inc"'
    write_tree(".", {"src/inner/outer.h": outer})
    application(
        f"#include <stdio.h>\n#include {include}\nint main(void) {{ return puts(WORD); }}",
        f"flags = '{flags.format(Path.cwd())}'" if flags else "",
    )
    for word in ("first word", "second word"):
        write_tree(".", {header: f'#define WORD "{word}"'})
        assert nativepkg("bundle", ".").status == 0
        assert word.encode() in Path("app.exe").read_bytes()
    assert ("compiling" in nativepkg("bundle", ".").stderr) == bool(flags)


@pytest.mark.parametrize("name", ["demo", "libdemo"])
def test_link_takes_a_name_with_or_without_mingws_prefix(name):
    application("int f(void);\nint main(void) { return f(); }", f'link = "{name}"')
    write_tree("sdk", {"demo.c": "int f(void) { return 0; }"})
    call(MINGW, "-shared", "sdk/demo.c", "-o", "sdk/libdemo.dll")
    assert sorted(bundled(".", "--search", "sdk")) == ["app.exe", "libdemo.dll"]
