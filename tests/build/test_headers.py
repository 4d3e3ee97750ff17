"""After headers come or go, a rebuild gives what a build from nothing would."""

import ctypes
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.project import recipe
from lab.sources import write_tree
from lab.tools import tool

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
