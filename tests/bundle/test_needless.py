"""Files, warnings and advice that a working bundle has no use for."""

from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.discovery import LOADS, F, engine, install, linux, shipped, warnings, write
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


@linux
@pytest.mark.parametrize(("name", "count"), [("see.cpython-311.so", 0), ("see.so", 1)])
def test_a_path_to_pythons_extension_modules_matters_only_with_python(name, count):
    folder = "lib/python3.11/site-packages/see"
    elf.library("env/lib/libsee.so.1", strings=[str(Path("env", folder).resolve())], **F)
    elf.library(f"env/{folder}/{name}")
    install("see", "lib/libsee.so.1", f"{folder}/{name}")
    program = elf.program("build/app", imports={"libsee.so.1": ["f"]})
    assert len(warnings(shipped(program, "--search", "env/lib")[1])) == count


@linux
@pytest.mark.parametrize(("text", "count"), [("# Yours.\n\n", 0), ("# Ours.\n a=1\n", 1)])
def test_a_path_to_settings_matters_only_if_they_set_something(text, count):
    elf.library("root/usr/lib/libkind.so.1", strings=["/etc/kinds"], **F)
    write({
        "root/var/lib/dpkg/status": "Package: kind\nStatus: install ok installed\nVersion: 1\n",
        "root/var/lib/dpkg/info/kind.list": "/usr/lib/libkind.so.1\n/etc/kinds\n",
        "root/etc/kinds": text,
    })  # fmt: skip
    program = elf.program("build/app", imports={"libkind.so.1": ["f"]})
    _, report = shipped(program, "--search", "root/usr/lib", "--allow", "unknown-licence")
    assert len(warnings(report)) == count


@linux
@pytest.mark.parametrize("library", ["libQt6Core.so.6", "libQt6Qml.so.6"])
def test_files_that_one_library_uses_ship_only_with_it(library):
    qml = {"lib/libQt6Qml.so.6", "lib/qt6/qml/QtQml/libqml.so", "lib/qt6/qml/QtQml/qmldir"}
    others = {"lib/libQt6Core.so.6", "lib/qt6/plugins/tls/libtls.so"}
    elf.library("env/lib/libQt6Core.so.6", **F)
    elf.library("env/lib/libQt6Qml.so.6", imports={"libQt6Core.so.6": ["f"]}, **F)
    elf.library("env/lib/qt6/qml/QtQml/libqml.so", imports={"libQt6Qml.so.6": ["f"]})
    elf.library("env/lib/qt6/plugins/tls/libtls.so", imports={"libQt6Core.so.6": ["f"]})
    install("qt6-main", *qml, *others)
    files, _ = shipped(elf.program("build/app", imports={library: ["f"]}), "--search", "env/lib")
    assert files.keys() - {"bin/app"} == others | (qml if "Qml" in library else set())


@linux
@pytest.mark.parametrize(("export", "count"), [("daemon_log", 0), ("other", 1)])
def test_a_plugin_of_a_program_that_does_not_ship_is_not_missed(export, count):
    elf.library("env/lib/libnet.so.1", **F)
    elf.program("env/sbin/daemon", exports=[export])
    elf.library("env/lib/daemon/route.so", undefined=["daemon_log"])
    install("net", "lib/libnet.so.1", "sbin/daemon", "lib/daemon/route.so")
    program = elf.program("build/app", imports={"libnet.so.1": ["f"]})
    files, report = shipped(program, "--search", "env/lib")
    assert set(files) == {"bin/app", "lib/libnet.so.1"}
    assert len(warnings(report)) == count
