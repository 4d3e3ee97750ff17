"""After the source has changed, a rebuild gives what a build from nothing would."""

import ctypes
import os
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.project import recipe
from lab.sources import write_tree
from lab.tools import tool
from nativepkg.build import settling

pytestmark = [pytest.mark.lengthy, pytest.mark.not_on_windows("builds for Linux")]

PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(demo C)
add_library(demo demo.c)
target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR} first second)
install(TARGETS demo)
"""
GENERATING = {"CMakeLists.txt": f"{PROJECT}configure_file(v.in v.h)"}


@pytest.fixture(autouse=True)
def tree(_isolated):
    tool("cmake")
    recipe('[build]\ncmake = "."\n[[build.source]]\npath = "../../tree"', "recipes/demo", "demo")
    files = {"demo.c": "#include <v.h>\nint f(void) { return V; }", "CMakeLists.txt": PROJECT}
    return write_tree("tree", files | {"second/v.h": "#define V 1", "v.in": "#define V 3"})


def built(*args):
    """What the library returns, and whether it was compiled."""
    result = nativepkg("build", "demo", "--platform", "linux-64", *args)
    assert result.status == 0, result.stderr
    prefix = result.stdout.strip()
    is_compiled = "Building C object" in Path(f"{prefix}.log").read_text()
    return ctypes.CDLL(f"{prefix}/lib/libdemo.so").f(), is_compiled


def test_a_new_header_hides_another_and_other_files_compile_nothing(tree):
    built()
    write_tree(tree, {"notes.md": ""})
    assert built() == (1, False)
    write_tree(tree, {"first/v.h": "#define V 2"})
    assert built() == (2, True)


def test_a_header_that_a_patch_adds_is_new_once(tree):
    built()
    write_tree(".", {"a.patch": "--- /dev/null\n+++ b/first/v.h\n@@ -0,0 +1 @@\n+#define V 2\n"})
    assert built("--patch", "a.patch") == (2, True)
    write_tree(tree, {"notes.md": ""})
    assert (
        "is new"
        not in nativepkg("build", "demo", "--platform", "linux-64", "--patch", "a.patch").stderr
    )


@pytest.mark.parametrize("name", ["v.tbl", "v.c", "v.txt", "v"])
def test_a_new_file_of_any_kind_hides_another(tree, name):
    code = f"#include <{name}>\nint f(void) {{ return V; }}"
    write_tree(tree, {"demo.c": code, f"second/{name}": "#define V 1"})
    built()
    write_tree(tree, {f"first/{name}": "#define V 2"})
    assert built() == (2, True)


def test_a_header_that_was_only_asked_after_goes(tree):
    code = "#if __has_include(<v.h>)\n#define V 1\n#else\n#define V 0\n#endif\n"
    write_tree(tree, {"demo.c": code + "int f(void) { return V; }"})
    assert built()[0] == 1
    (tree / "second/v.h").unlink()
    assert built()[0] == 0


def test_a_new_source_file_and_an_editors_litter_compile_nothing(tree):
    write_tree(tree, {"demo.c~": "1", ".idea/state.xml": "1"})
    built()
    write_tree(
        tree, {"other.c": "", "#demo.c#": "", "LICENSE": "", "demo.c~": "2", ".idea/state.xml": "2"}
    )
    assert built() == (1, False)


@pytest.mark.parametrize("name", ["script.ld", "script.def", "script"])
@pytest.mark.parametrize("folder", ["SOURCE", "BINARY"])
def test_an_input_of_the_linker_that_cmake_was_not_told_of(tree, name, folder):
    project = f"""{PROJECT}configure_file({name} {name})
        target_link_options(demo PRIVATE ${{CMAKE_{folder}_DIR}}/{name})"""
    code = "int one(void) { return 1; } int two(void) { return 2; }"
    write_tree(tree, {"CMakeLists.txt": project, "demo.c": code, name: "f = one;"})
    assert built()[0] == 1
    write_tree(tree, {name: "f = two;"})
    assert built()[0] == 2


def test_a_declared_input_is_left_to_ninja(tree):
    tool("ninja")
    script = '"${CMAKE_SOURCE_DIR}/my script"'
    project = f"""{PROJECT}target_link_options(demo PRIVATE {script})
        set_target_properties(demo PROPERTIES LINK_DEPENDS {script})"""
    code = "int one(void) { return 1; } int two(void) { return 2; }"
    write_tree(tree, {"CMakeLists.txt": project, "demo.c": code, "my script": "f = one;"})
    built()
    write_tree(tree, {"my script": "f = two;"})
    assert built() == (2, False)


def test_a_file_that_the_assembler_reads(tree):
    code = r"""__asm__(".data; v: .incbin \"../source/v.bin\"; .text");
        extern char v __attribute__((visibility("hidden"))); int f(void) { return v; }"""
    write_tree(tree, {"demo.c": code, "v.bin": "A"})
    assert built()[0] == ord("A")
    write_tree(tree, {"v.bin": "B"})
    assert built()[0] == ord("B")


def test_such_a_file_is_part_of_the_key_of_sccache(tree, monkeypatch):
    keys = Path("keys").absolute()
    script = f'#!/bin/sh\necho "$SCCACHE_C_CUSTOM_CACHE_BUSTER" >>"{keys}"; exec "$@"'
    (write_tree("bin", {"sccache": script}) / "sccache").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.setattr(settling, "_compiler_cache", lambda *_: "sccache")
    for edit, count in (({}, 1), ({"second/v.h": "#define V 2"}, 1), ({"v.in": ""}, 2)):
        write_tree(tree, edit)
        assert built()[1]
        assert len(set(keys.read_text().split())) == count


def test_a_link_is_turned_to_a_file_of_the_same_size_and_times(tree, monkeypatch):
    # As within one tick of the clock.
    monkeypatch.setattr("nativepkg.store.cache.changed_ns", lambda *_: 0)
    write_tree(tree, {"7.h": "#define V 7", "8.h": "#define V 8"})
    for value in (7, 8):
        os.utime(tree / f"{value}.h", (1e9, 1e9))
    for value in (7, 8):
        (tree / "second/v.h").unlink()
        (tree / "second/v.h").symlink_to(f"../{value}.h")
        assert built()[0] == value


def test_a_generated_header_comes_stays_changes_and_goes(tree):
    built()
    write_tree(tree, GENERATING)
    assert built() == (3, True)
    write_tree(tree, {"notes.md": ""})
    assert built() == (3, False)
    write_tree(tree, {"v.in": "#define V 4"})
    assert built() == (4, True)
    write_tree(tree, {"CMakeLists.txt": PROJECT})
    assert built() == (1, True)
