"""Bundles for Linux, made of stand-in binaries."""

import os
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from lab import elf, server
from lab.cli import nativepkg
from lab.elf import uses
from lab.project import bundled, recipe
from lab.vendors import own_library
from nativepkg.binary.elf import read_elf

pytestmark = pytest.mark.not_on_windows("needs patchelf, links and modes")
OUT = Path("dist/app-0.0.0-linux-64")


def run_path(path):
    with Path(path).open("rb") as stream:
        facts = read_elf(stream).elf
    return ("runpath" if facts.is_runpath else "rpath", ":".join(facts.run_path))


def is_unchanged(name, folder="sdk"):
    return (OUT / "lib" / name).read_bytes() == Path(folder, name).read_bytes()


def test_only_the_run_paths_that_must_change_do():
    sdk = Path("sdk").absolute()
    files = {
        "build/app": uses("libplain.so", "libastray.so", "libfine.so", runpath=str(sdk)),
        "sdk/libplain.so": uses("libleaf.so"),
        "sdk/libastray.so": uses("libleaf2.so", runpath="$ORIGIN/deep"),
        "sdk/libfine.so": uses("libleaf.so", runpath="$ORIGIN"),
        "sdk/libleaf.so": uses(),
        "sdk/deep/libleaf2.so": uses(rpath="/build/machine"),
    }
    elf.lay_out(files, ".")
    Path("sdk/LICENSE").write_text("terms")
    Path("sdk/deep/LICENSE").write_text("terms")
    result = nativepkg("bundle", "build/app")
    assert f"taking libraries from {sdk}, going by the run path of app" in result.stderr
    assert run_path(OUT / "bin/app") == ("rpath", "$ORIGIN/../lib")
    assert run_path(OUT / "lib/libastray.so") == ("runpath", "$ORIGIN")
    assert run_path(OUT / "lib/libleaf2.so") == ("rpath", "")
    assert all(map(is_unchanged, ("libplain.so", "libfine.so", "libleaf.so")))
    assert run_path("build/app") == ("runpath", str(sdk))
    assert nativepkg("check", OUT, "--json", "--strict").json["findings"] == []


@pytest.mark.parametrize("name", ["libcudart.so.12", "libnccl.so.2"])
def test_nvidias_files_are_never_edited(name):
    files = {"app": uses(name), f"sdk/{name}": uses("libz9.so"), "sdk/libz9.so": uses()}
    elf.lay_out(files, ".")
    bundled("app", "--search", "sdk")
    assert is_unchanged(name)
    elf.lay_out({f"sdk/{name}": uses("libz9.so", runpath="/opt/cuda")}, ".")
    result = nativepkg("bundle", "app", "--search", "sdk", "-o", "other")
    assert (result.status, Path("other").exists()) == (1, False)
    assert "`libz9.so` is not where the loader looks" in result.stdout


def test_glibc_the_driver_and_the_hosts_folders_are_left_alone():
    names = ("libc.so.6", "libcuda.so.1", "libstdc++.so.6")
    elf.lay_out({"app": uses(*names), **{f"sdk/{name}": uses() for name in names}}, ".")
    assert list(bundled("app", "--search", "sdk")) == ["bin/app"]
    elf.lay_out({"app": uses("libselinux.so.1", rpath="/usr/lib/x86_64-linux-gnu")}, ".")
    assert "`libselinux.so.1` is missing" in nativepkg("bundle", "app").stdout


def test_libstdcxx_is_shipped_only_where_the_targets_is_too_old():
    files = {
        "app": uses(imports={"libstdc++.so.6": ["g@GLIBCXX_3.4.32"]}),
        "old/libstdc++.so.6": {"exports": ["g@GLIBCXX_3.4.29"]},
        "new/libstdc++.so.6": {"exports": ["g@GLIBCXX_3.4.32"]},
    }
    elf.lay_out(files, ".")
    search = ("--search", "old", "--search", "new")
    assert list(bundled("app", *search)) == ["bin/app", "lib/libstdc++.so.6"]
    assert is_unchanged("libstdc++.so.6", "new")
    assert list(bundled("app", *search, "--os", "debian-13")) == ["bin/app"]
    assert "error[old-runtime]" in nativepkg("bundle", "app", "--search", "old").stdout


def test_another_machines_program_is_bundled_too():
    arm = {"machine": "arm64"}
    files = {"app": uses("liba.so", **arm), "x/liba.so": uses(), "y/liba.so": uses(**arm)}
    elf.lay_out(files, ".")
    bundled("app", "--search", "x", "--search", "y")
    shipped = Path("dist/app-0.0.0-linux-aarch64/lib/liba.so")
    assert shipped.read_bytes() == Path("y/liba.so").read_bytes()


@pytest.fixture
def project():
    files = {
        "build/app": uses("libblas.so.3", "liblapack.so.3"),
        "build/libopenblas.so.0.3": uses(soname="libopenblas.so.0"),
        "build/libblas.so.3": "libopenblas.so.0.3",
        "build/liblapack.so.3": "libopenblas.so.0.3",
        "share/run.sh": b"#!/bin/sh\n",
        "share/v2.txt": b"two",
        "share/latest.txt": "v2.txt",
    }
    elf.lay_out(files, ".")
    Path("share/run.sh").chmod(0o700)
    Path("build/libblas.so.3").unlink()
    elf.library("build/libblas.so.3", **files["build/libopenblas.so.0.3"])
    return recipe('[bundle]\nprograms = "build/app"\ndata = "share"')


EXPECTED = {
    "bin/app": 0o755,
    "lib/libblas.so.3": "libopenblas.so.0",
    "lib/liblapack.so.3": "libopenblas.so.0",
    "lib/libopenblas.so.0": 0o644,
    "nativepkg-manifest.json": 0o644,
    "share/latest.txt": "v2.txt",
    "share/run.sh": 0o755,
    "share/v2.txt": 0o644,
}


def in_tar(stream):
    with tarfile.open(fileobj=zstandard.open(stream), mode="r|") as tar:
        return {member.name: member.linkname or member.mode for member in tar}


def test_modes_and_links_survive_in_every_format(project):
    words = ("bundle", project, "--format", "dir,zip,tar.zst,conda", "--json")
    outputs = {kind: Path(paths[0]) for kind, paths in nativepkg(*words).json["outputs"].items()}
    folder, top = outputs["dir"], outputs["dir"].name
    assert {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (0o755 if os.access(path, os.X_OK) else 0o644)
        for path in folder.rglob("*")
        if not path.is_dir()
    } == EXPECTED
    below = {f"{top}/{path}": value for path, value in EXPECTED.items()}
    with zipfile.ZipFile(outputs["zip"]) as archive:
        modes = {info.filename: info.external_attr >> 16 for info in archive.infolist()}
        assert below == {
            name: archive.read(name).decode() if stat.S_ISLNK(mode) else stat.S_IMODE(mode)
            for name, mode in modes.items()
        }
    assert in_tar(outputs["tar.zst"]) == below
    with zipfile.ZipFile(outputs["conda"]) as archive:
        assert in_tar(archive.open(f"pkg-{outputs['conda'].stem}.tar.zst")) == {
            "bin/app": "../libexec/app/bin/app",
            **{f"libexec/app/{path}": value for path, value in EXPECTED.items()},
        }
    for path in outputs.values():
        assert nativepkg("check", path, "--strict", "--json").json["findings"] == []

    before = {path: path.read_bytes() for path in outputs.values() if path.is_file()}
    (folder / "bin/app").chmod(0o644)
    assert nativepkg(*words, env={"NATIVEPKG_CACHE": "elsewhere"}).status == 0
    assert {path: path.read_bytes() for path in before} == before
    assert os.access(folder / "bin/app", os.X_OK)
    assert [path.name for path in Path("dist").glob("*.kept*")] == []


@pytest.mark.parametrize(
    ("tool", "message"), [(None, "patchelf was not found"), ("/bin/true", "the result has ``")]
)
def test_a_patchelf_that_is_absent_or_does_nothing_is_an_error(monkeypatch, tool, message):
    from nativepkg import api

    elf.lay_out({"app": uses("liba.so"), "liba.so": uses()}, ".")
    monkeypatch.setattr("shutil.which", lambda *args, **keywords: tool)
    with pytest.raises(api.NativepkgError, match=message):
        api.bundle("app")


def test_an_edit_is_made_once(monkeypatch):
    from nativepkg import api

    elf.lay_out({"app": uses("liba.so"), "liba.so": uses()}, ".")
    first = api.bundle("app")
    monkeypatch.setattr(subprocess, "run", None)
    assert api.bundle("app", output="again").files == first.files


def test_a_wheel_brings_the_wheels_that_it_requires(registry):
    def wheel(name, version, files, *requires, platform="manylinux_2_28_x86_64"):
        stem = f"{name.replace('-', '_')}-{version}"
        lines = "".join(f"Requires-Dist: {one}\n" for one in requires)
        files = {p: elf.library(Path("made", p), **one).read_bytes() for p, one in files.items()}
        files[f"{stem}.dist-info/METADATA"] = f"Name: {name}\nVersion: {version}\n{lines}"
        files[f"{stem}.dist-info/LICENSE"] = name
        return server.pack_zip(Path("made", f"{stem}-py3-none-{platform}.whl"), files)

    requires = ["gpu-a", 'gpu-set[a]==1; sys_platform == "linux"', "numpy"]
    wheels = [
        wheel("demo", "1", {"demo/libdemo.so": uses("liba.so")}, *requires),
        wheel("gpu-set", "1", {}, 'gpu-a==1; extra == "a"', 'gpu-b; extra == "b"', platform="any"),
        *(wheel("gpu-a", version, {"gpu/liba.so": uses()}) for version in "12"),
    ]
    server.simple_index(registry.root / "simple", wheels)
    own_library('pypi = "demo"\ndependencies = true\ncompanions = "gpu-*"')
    elf.lay_out({"app": uses("libdemo.so")}, ".")
    shipped = bundled("app", "--with", "demo")
    assert shipped["lib/liba.so"] == "demo 1 (gpu_a-1-py3-none-manylinux_2_28_x86_64.whl)"
    assert (OUT / "licenses/gpu_a/LICENSE").read_text() == "gpu-a"


def test_what_is_loaded_by_name_is_shipped_within_reach():
    files = {
        "app": uses("libmkl_core.so.2"),
        "sdk/libmkl_core.so.2": uses(strings=["libmkl_avx2.so.2"]),
        "sdk/libmkl_avx2.so.2": uses(),
        "sdk/libextra.so": uses(soname="libextra.so.1"),
        "plugins/deep/one.so": uses("libneeded.so", runpath="$ORIGIN"),
        "sdk/libneeded.so": uses(),
    }
    elf.lay_out(files, ".")
    keys = 'programs = "app"\nsearch = "sdk"\ninclude = "libextra.so"\nplugins = "plugins"'
    assert list(bundled(recipe(f"[bundle]\n{keys}"))) == [
        "bin/app",
        *("lib/libextra.so", "lib/libextra.so.1", "lib/libmkl_avx2.so.2"),
        *("lib/libmkl_core.so.2", "lib/libneeded.so", "plugins/deep/one.so"),
    ]
    out = Path("dist/app-1.0-linux-64")
    assert run_path(out / "plugins/deep/one.so") == ("runpath", "$ORIGIN:$ORIGIN/../../lib")
    findings = nativepkg("check", out, "--json").json["findings"]
    assert [finding["code"] for finding in findings] == ["unknown-licence"]


def test_a_library_is_bundled_into_lib():
    elf.lay_out({"libtop.so": uses("liba.so"), "liba.so": uses("libb.so"), "libb.so": uses()}, ".")
    assert list(bundled("libtop.so")) == ["lib/liba.so", "lib/libb.so", "lib/libtop.so"]
    assert run_path("dist/libtop-0.0.0-linux-64/lib/libtop.so") == ("rpath", "$ORIGIN")


@pytest.mark.parametrize(("folder", "is_linked"), [("lib", True), ("lib", False), ("plug", True)])
def test_a_program_still_finds_a_plugin_by_its_bare_name(folder, is_linked):
    runpath = str(Path("d").absolute()) if is_linked else None
    files = {
        "app": uses(runpath=runpath, strings=["libplug.so"]),
        "d/libplug.so.1": uses(),
        "d/libplug.so": "libplug.so.1",
    }
    elf.lay_out(files, ".")
    keys = f'programs = "app"\nplugins = {{ {folder} = "d/libplug.so*" }}'
    result = nativepkg("bundle", recipe(f"[bundle]\n{keys}"))
    assert run_path("dist/app-1.0-linux-64/bin/app")[1] == f"$ORIGIN/../{folder}"
    assert "does not hold" not in result.stdout


def test_a_run_path_follows_the_file_that_it_led_to():
    files = {
        "app": uses("libl.so", runpath="$ORIGIN/l"),
        "l/libl.so": uses(runpath="$ORIGIN/x"),
        "l/x/libplug.so": uses(runpath="/build/machine"),
    }
    elf.lay_out(files, ".")
    result = nativepkg("bundle", recipe('[bundle]\nprograms = "app"\ninclude = "l/x/libplug.so"'))
    assert run_path("dist/app-1.0-linux-64/lib/libl.so") == ("runpath", "$ORIGIN")
    assert run_path("dist/app-1.0-linux-64/lib/libplug.so") == ("rpath", "")
    assert "`lib/libplug.so`" in result.stderr.partition("set the run path of")[2]


@pytest.mark.parametrize(("name", "text"), [("run", "#!/bin/sh\n"), ("run.bat", "@echo off\n")])
def test_a_script_is_no_program(name, text):
    Path(name).write_text(text)
    result = nativepkg("bundle", name)
    assert (result.status, "is a script" in result.stderr) == (2, True)


@pytest.mark.parametrize("route", ["--search", "CUDA_HOME", "CMakeCache.txt"])
def test_an_installed_cuda_toolkit_supplies_its_libraries(route, monkeypatch):
    top, inner = Path("cuda-13.0").absolute(), "targets/x86_64-linux/lib"
    elf.library(top / inner / "libcufft.so.12", exports=["cufftPlan1d"])
    (top / "lib64").symlink_to(inner)
    elf.program("build/app", imports={"libcufft.so.12": ["cufftPlan1d"]})
    if route == "CUDA_HOME":
        monkeypatch.setenv(route, str(top))
    elif route == "CMakeCache.txt":
        Path("build", route).write_text(f"CMAKE_CUDA_COMPILER:FILEPATH={top}/bin/nvcc\n")
    flags = ["--search", top] if route == "--search" else []

    assert nativepkg("bundle", "build/app", "--offline", "--format=dir", *flags).status == 0
    assert is_unchanged("libcufft.so.12", top / inner)
