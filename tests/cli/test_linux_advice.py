"""What the commands advise for the commonest Linux mistakes."""

from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.tools import call

pytestmark = pytest.mark.not_on_windows("needs a Linux linker")


def link(output, source, *words):
    Path("source.c").write_text(source)
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    call("gcc", "source.c", "-o", output, "-Wl,--no-as-needed", *words)


def said(*words):
    result = nativepkg(*words)
    return " ".join((result.stdout + result.stderr).split())


def test_a_library_of_the_machine_takes_search():
    library = elf.library("elsewhere/libsqlite3.so.0")
    link("build/app", "int main(void) { return 0; }", library)
    text = said("bundle", "build/app")
    assert "`--search DIR`" in text and "is never searched unasked" in text
    assert "`--os debian-13`" in text


def test_a_library_that_is_linked_by_a_relative_path_needs_a_soname():
    link("sub/libn.so", "int n;", "-shared")
    link("build/app", "int main(void) { return 0; }", "sub/libn.so")
    for command in ("check", "bundle"):
        assert "-Wl,-soname,libn.so" in said(command, "build/app")


def test_a_plugin_needs_its_program_to_export():
    source = "int host(void) { return 1; } int main(void) { return 0; }"
    link("b/app", source)
    library = elf.library("b/libh.so.2", exports=["h"])
    flags = ("-shared", "-fPIC", "-Wl,-rpath,$ORIGIN", library)
    link("b/plug.so", "int h(), host(); int p() { return h() + host(); }", *flags)
    text = said("check", "b")
    assert "no library that is loaded defines" in text and "`-rdynamic`" in text
    assert "lacks" not in text
    link("b/app", source, "-rdynamic")
    assert "missing-symbol" not in said("check", "b")


def test_a_first_recipe_does_not_speak_of_dlls():
    link("app", "int main(void) { return 0; }")
    assert nativepkg("init", "app").status == 0
    assert "DLL" not in Path("recipe.toml").read_text()
