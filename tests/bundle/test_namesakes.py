"""Different libraries of one name, and which of them is shipped."""

from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.elf import uses
from lab.pe import dll, exe
from lab.project import bundled, recipe
from nativepkg.bundle import rules
from nativepkg.bundle.linux.vendor import LinuxVendor

linux = pytest.mark.not_on_windows("needs patchelf, links and modes")
LIB = Path("dist/app-0.0.0-linux-64/lib")


def on_windows(folder, mark):
    exe(f"{folder}/{folder}.exe", imports={"mid.dll": ["f"]})
    dll(f"{folder}/mid.dll", exports=["f"], imports={"dep.dll": ["f"]})
    dll(f"{folder}/dep.dll", exports=["f", mark])
    return f"{folder}/{folder}.exe", Path(folder, "dep.dll")


def on_linux(folder, mark):
    elf.program(f"{folder}/{folder}", **uses("libmid.so", rpath="$ORIGIN/x"))
    elf.library(f"{folder}/x/libmid.so", **uses("libdep.so"))
    return f"{folder}/{folder}", elf.library(f"{folder}/x/libdep.so", exports=["f", mark])


@pytest.mark.parametrize("make", [on_windows, pytest.param(on_linux, marks=linux)])
def test_two_programs_cannot_each_have_their_own(make):
    (one, first), (two, second) = make("one", "a"), make("two", "b")
    project = recipe(f'[bundle]\nprograms = ["{one}", "{two}"]')
    result = nativepkg("bundle", project, "--json")
    [finding] = (
        result.json["findings"] if "findings" in result.json else result.json["report"]["findings"]
    )
    assert (result.status, finding["code"]) == (1, "duplicate-runtime")
    assert all(str(file.resolve()) in finding["message"] for file in (first, second))
    bundled(project, "--search", make("three", "c")[1].parent)
    make("two", "a")
    bundled(project)


def test_a_library_is_not_compared_with_itself(monkeypatch):
    from nativepkg import api

    compared = []
    monkeypatch.setattr(rules, "same_content", lambda *pair: compared.append(pair) or True)
    api.bundle(on_windows("one", "a")[0])
    assert not compared


def test_a_plugin_cannot_have_its_own_either():
    program, _ = on_windows("one", "a")
    dll("plug/p.dll", imports={"dep.dll": ["f"]})
    dll("plug/dep.dll", exports=["f", "b"])
    project = recipe(f'[bundle]\nprograms = "{program}"\nplugins = "plug/p.dll"')
    assert "error[duplicate-runtime]" in nativepkg("bundle", project).stdout


@linux
def test_a_run_path_beats_a_system_folder_and_any_other_search_is_warned_of(monkeypatch):
    from nativepkg import api

    files = {
        "app": uses("liba.so", "libb.so", runpath="$ORIGIN/own"),
        "own/liba.so": {"exports": ["mine"]},
        "usr/liba.so": uses(),
        "usr/libb.so": uses(),
    }
    elf.lay_out(files, ".")
    assert "app was built with another" in nativepkg("bundle", "app", "--search", "usr").stderr
    monkeypatch.setattr(LinuxVendor, "_is_the_hosts", lambda _, folder: folder.name == "usr")
    api.bundle("app", search=["usr"])
    assert (LIB / "liba.so").read_bytes() == Path("own/liba.so").read_bytes()


@linux
@pytest.mark.parametrize("others", [(), ("liba.so",)])
@pytest.mark.parametrize(("runpath", "flags"), [("$ORIGIN/z", ()), (None, ("--search", "z"))])
def test_a_namesake_of_the_systems_is_shipped_for_an_extra_symbol(others, runpath, flags):
    files = {"z/libz.so.1": {"exports": ["inflate", "extra"]}, "z/liba.so": uses()}
    for symbol in ("inflate", "extra"):
        files["app"] = uses(*others, imports={"libz.so.1": [symbol]}, runpath=runpath)
        elf.lay_out(files, ".")
        assert ("lib/libz.so.1" in bundled("app", *flags)) == (symbol == "extra")
