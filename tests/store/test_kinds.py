"""Tar, 7z and conda sources, laid out as SDKs."""

import gzip
import io
import json
import lzma
import tarfile
from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg
from lab.server import conda_channel, pack_conda, tar_bytes
from lab.tools import call, tool
from lab.vendors import dll_bytes, own_library


def files_of(result):
    assert result.status == 0, result.stderr
    prefix = Path(result.stdout.strip())
    files = (path for path in prefix.rglob("*") if path.is_file())
    return {path.relative_to(prefix).as_posix(): path.read_bytes() for path in files}


def seven(archive, files, *switches):
    for name, data in files.items():
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_bytes(data)
    call("7z", "a", *switches, archive.absolute(), ".", cwd="tree")


needs_7_zip = pytest.mark.not_under_wine("needs 7-Zip for Windows")


@pytest.mark.parametrize("suffix", ["tar.gz", "tar.xz", pytest.param("7z", marks=needs_7_zip)])
def test_an_archive_serves_for_building_and_bundling(site, suffix):
    inner = {"bin/demo.dll": dll_bytes("demo.dll"), "include/demo.h": b"", "lib/demo.lib": b""}
    files, archive = {f"demo-1/{k}": v for k, v in inner.items()}, site.folder / f"demo-1.{suffix}"
    if suffix == "7z":
        seven(archive, files, "-mx=9")
    else:
        archive.write_bytes((gzip if suffix == "tar.gz" else lzma).compress(tar_bytes(files)))
    own_library(f'url = "{site.url}/demo-{{version}}.{suffix}"')
    assert files_of(nativepkg("fetch", "demo==1")) == inner
    pe.exe("app.exe", imports={"demo.dll": ["f"]})
    assert nativepkg("bundle", "app.exe", "--with", "demo==1").status == 0
    assert next(Path("dist").rglob("demo.dll")).read_bytes() == inner["bin/demo.dll"]


@needs_7_zip
@pytest.mark.parametrize("fault", ["cut", "password", "link", "no program"])
def test_a_7z_that_cannot_serve_says_why(fault):
    archive = Path("demo.7z").absolute()
    if fault == "link":
        Path("tree").mkdir()
        Path("tree/link").symlink_to("a.h")
    seven(archive, {"a.h": b"text" * 99}, "-pword" if fault == "password" else "-snl")
    if fault == "cut":
        archive.write_bytes(archive.read_bytes()[:-40])
    own_library(f'path = "{archive.as_posix()}"')
    result = nativepkg("fetch", "demo", env={"PATH": "none"} if fault == "no program" else {})
    expected = {"link": "holds a link", "no program": "needs 7-Zip"}.get(
        fault, "cannot be unpacked"
    )
    assert result.status == 2
    assert f"`demo.7z` {expected}" in result.stderr


@pytest.mark.not_on_windows("builds for Linux")
def test_a_library_that_is_built_from_source_is_an_sdk_too():
    Path("source").mkdir()
    Path("source/demo.c").write_text("int demo(void) { return 0; }")
    Path("source/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(demo C)\n"
        "add_library(demo SHARED demo.c)\ninstall(TARGETS demo)\n"
    )
    tool("cmake")
    build = '[build]\ncmake = "."\n[[build.source]]\npath = "../../source"\nversion = "1"'
    own_library('pypi = "demo"', more=build)
    words = ("flags", "demo[source]", "--platform", "linux-64", "--for", "gcc", "--only", "link")
    result = nativepkg(*words)
    assert "-ldemo" in result.stdout.split(), result.stderr


@pytest.mark.not_on_windows("needs symbolic links")
def test_links_in_a_tar_stay_links(site):
    with tarfile.open(site.folder / "demo.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("top/lib/libdemo.so.1"), io.BytesIO())
        link = tarfile.TarInfo("top/lib/libdemo.so")
        link.type, link.linkname = tarfile.SYMTYPE, "libdemo.so.1"
        tar.addfile(link)
    own_library(f'url = "{site.url}/demo.tar"')
    prefix = Path(nativepkg("fetch", "demo", "--platform", "linux-64").stdout.strip())
    assert (prefix / "lib/libdemo.so").readlink() == Path("libdemo.so.1")


def test_a_conda_package_brings_its_dependencies(site, monkeypatch, tmp_path):
    def package(name, version, build, depends=(), subdir="linux-64", more=()):
        files = {f"lib/{name}.so": f"{version} {build}", **dict(more)}
        return pack_conda(".", name, version, files, build, depends, subdir)

    paths = [{"_path": "lib/blas.pc", "prefix_placeholder": "/built/here", "file_mode": "text"}]
    relocated = {"lib/blas.pc": "/built/here/lib", "info/paths.json": json.dumps({"paths": paths})}
    packages = [
        package("libtorch", "2.9.1", "cpu_generic_0", ["blas <2", "data", "__glibc >=2.17"]),
        package("libtorch", "2.9.1", "cuda129_9"),
        package("libtorch", "2.10.0", "cpu_generic_0", ["gone"]),
        package("blas", "1.0", "0", more=relocated),
        package("blas", "2.0", "0"),
        package("data", "1", "0", subdir="noarch"),
    ]
    conda_channel(site.folder / "conda-forge", packages)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", site.url)
    words = ("fetch", "libtorch>=2.9", "--platform", "linux-64")
    result = nativepkg(*words)
    expected = {
        "lib/libtorch.so": b"2.9.1 cpu_generic_0",
        "lib/blas.so": b"1.0 0",
        "lib/data.so": b"1 0",
        "lib/blas.pc": f"{Path(result.stdout.strip()).as_posix()}/lib".encode(),
    }
    assert files_of(result) == expected
    assert files_of(nativepkg(*words, "--offline")) == expected
    nativepkg("cache", "prune", "--older-than", "0")
    assert files_of(nativepkg(*words)) == expected
