"""The model against glibc's loader in a minimal Debian root.

`NATIVEPKG_TEST_GRAPHS=300` tries more graphs.
"""

import os
from pathlib import Path

import pytest

from lab import elf, root
from lab.cli import nativepkg
from lab.tools import call
from nativepkg import api
from nativepkg.binary.elf import read_elf
from nativepkg.loader.linux.distribution import distribution

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(int(os.environ.get("NATIVEPKG_TEST_GRAPHS", 30))))
def test_check_agrees_with_ldd(seed):
    bundle = elf.lay_out(root.random_bundle(seed))
    real, report = root.ldd(bundle, "bin/app"), api.check(bundle, os=root.SYSTEM)
    errors = [one for one in report.findings if one.severity == "error"]

    assert report.ok == real.ok, (real, errors)
    unfound = {one.library for one in errors if one.code in ("missing-library", "wrong-machine")}
    assert real.missing <= unfound
    assert bool(real.missing) == bool(unfound)
    if not real.missing and real.loaded:
        (process, *_) = nativepkg("tree", bundle, "--json").json["roots"]
        assert {
            one["library"] for one in process["loads"] if one["place"] == "bundle"
        } == real.loaded
    if real.undefined and not (real.missing or real.versions):
        assert {symbol for one in errors for symbol in one.symbols} >= real.undefined


@pytest.mark.parametrize(
    ("on_program", "on_caller", "opens"),
    [
        ("--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/more", None, True),
        ("--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/more", None, False),
        ("--enable-new-dtags,-rpath,$ORIGIN", "--enable-new-dtags,-rpath,$ORIGIN/more", False),
        ("--enable-new-dtags,-rpath,$ORIGIN", "--disable-new-dtags,-rpath,$ORIGIN/more", False),
    ],
)
def test_dlopen_searches_as_its_caller_does(on_program, on_caller, opens):
    """NVRTC's recipe says that it opens the builtins which it names. They need `libdep.so`,
    for which only the program's DT_RPATH counts, and not the caller's."""
    builtins = "libnvrtc-builtins.so.13.0"
    elf.lay_out({f"more/{builtins}": elf.uses("libdep.so"), "more/libdep.so": {}})
    Path("caller.c").write_text(
        f'#include <dlfcn.h>\nint opens(void) {{ return dlopen("{builtins}", RTLD_NOW) != 0; }}'
    )
    Path("main.c").write_text("int opens(void); int main(void) { return !opens(); }")
    caller = ["-shared", "-fPIC", "-Wl,-soname,libnvrtc.so.13", "-o", "bundle/libnvrtc.so.13"]
    call("gcc", "caller.c", *caller, *([f"-Wl,{on_caller}"] if on_caller else []))
    call("gcc", "main.c", "bundle/libnvrtc.so.13", f"-Wl,{on_program}", "-o", "bundle/app")

    with root.inside("bundle") as (there, _):
        done = root.run(there / "app", env=[f"LD_ORIGIN_PATH={there}"])
    assert (done.returncode, api.check("bundle").ok) == (int(not opens), opens), done.stderr


def test_the_data_describes_the_root():
    system, folder = distribution(root.SYSTEM), root.debian() / "usr/lib/x86_64-linux-gnu"
    assert [name for name in system.libraries if not (folder / name).exists()] == []
    for name, family in [("libc.so.6", "GLIBC"), ("libstdc++.so.6", "GLIBCXX")]:
        with (folder / name).open("rb") as stream:
            versions = read_elf(stream).elf.versions
        assert f"{family}_{system.ceiling(family, 'x64')}" in versions
        assert {v for v in versions if not system.has_version(v, "x64")} <= {"GLIBC_PRIVATE"}


@pytest.mark.parametrize("name", ["bash", "ls", "tar", "dpkg", "perl", "gpgv"])
def test_the_roots_own_programs_pass(name):
    report = api.check(root.debian() / "usr/bin" / name, os=root.SYSTEM)
    assert (report.ok, report.findings, len(report.modules)) == (True, (), 1)
