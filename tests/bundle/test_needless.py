"""Files, warnings and advice that a working bundle has no use for."""

from pathlib import Path

import pytest

from bundle.test_discovery import LOADS, F, engine, install, linux, shipped, warnings, write
from lab import elf
from lab.cli import nativepkg
from lab.pe import dll, exe


@pytest.mark.parametrize("is_shared", [False, True])
def test_what_only_a_plugin_that_would_not_load_names_stays_behind_unmentioned(is_shared):
    absent = {"absent.dll": ["f"]}
    dll("build/gpu.dll", imports=LOADS | absent, strings=["kernels.dll", "tuner.dll"])
    dll("build/cpu.dll", imports=LOADS, strings=["kernels.dll"] if is_shared else [])
    dll("build/kernels.dll", **F)
    dll("build/tuner.dll", imports=absent)
    files, report = shipped(engine("gpu.dll", "cpu.dll"))
    assert files.keys() - {"app.exe", "engine.dll", "cpu.dll"} == (
        {"kernels.dll"} if is_shared else set()
    )
    assert warnings(report) == ["left out `gpu.dll`, which would not load: `absent.dll` is missing"]


def test_a_plugin_that_ships_is_not_advised():
    dll("app/Qt6Gui.dll", **F)
    exe("app/app.exe", imports={"Qt6Gui.dll": ["f"]})
    assert '`include = ["imageformats/qjpeg.dll"]`' in nativepkg("check", "app").stdout
    dll("app/plugins/imageformats/qjpeg.dll", **F)
    assert "JPEG" not in nativepkg("check", "app").stdout


@pytest.mark.parametrize(("package", "is_own"), [("boost-cpu", True), ("pyboost-cpu", False)])
def test_a_build_for_one_kind_of_processor_has_its_projects_licence(package, is_own):
    top = Path("node_modules", package)
    write({top / "package.json": '{"version": "1", "license": "MIT"}', top / "LICENSE": "MIT"})
    dll(top / "boost.dll", **F)
    _, report = shipped(exe("build/app.exe", imports={"boost.dll": ["f"]}), "--search", top)
    assert warnings(report) == ([] if is_own else ["no licence is known for `boost.dll`"])
