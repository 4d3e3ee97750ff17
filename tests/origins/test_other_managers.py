"""vcpkg, Conan, npm and dpkg."""

import sqlite3
from contextlib import closing

import pytest

from nativepkg.origins.finder import Origins


def test_a_file_in_no_environment(write):
    path = write("project", {"bin/app.exe": "", "package.json": {}}) / "bin/app.exe"
    assert (Origins().environments_of(path), Origins().package_of(path)) == ([], None)


@pytest.mark.parametrize("installed", ["installed", "vcpkg_installed"])
def test_vcpkg(write, installed):
    stanza = "Package: png\n{}\nArchitecture: x64-windows\nStatus: {}\n\n".format
    port = {"SPDXID": "SPDXRef-port", "licenseConcluded": "libpng-2.0"}
    files = {
        "vcpkg/status": stanza("Version: 1.5", "install ok installed")
        + stanza("Feature: gone\nDepends: other", "purge ok not-installed"),
        "vcpkg/updates/0000000000": stanza(
            "Version: 1.6\nPort-Version: 2\nDepends: cmake:x64-linux, zlib", "install ok installed"
        ),
        "vcpkg/info/png_1.6_x64-windows.list": "x64-windows/\nx64-windows/bin/png.dll\n",
        "vcpkg/info/other_1_x86-windows.list": "x86-windows/bin/png.dll\n",
        "x64-windows/bin/png.dll": "",
        "x64-windows/debug/bin/pngd.dll": "",
        "x64-windows/share/png/copyright": "text",
        "x64-windows/share/png/vcpkg.spdx.json": {"packages": [port]},
    }
    root, origins = write(f"root/{installed}", files), Origins()
    package = origins.package_of(root / "x64-windows/bin/png.dll")
    assert package.purl == "pkg:vcpkg/png@1.6?port_version=2&triplet=x64-windows"
    assert (package.licence, package.depends) == ("libpng-2.0", ("cmake", "zlib"))
    assert (package.files, list(package.licence_texts())) == (("bin/png.dll",), ["copyright"])
    (triplet,) = origins.environments_at(root.parent)
    assert triplet.library_folders("windows") == ["bin"]
    assert triplet.library_folders("windows", debug=True) == ["debug/bin", "bin"]


def conan_package(name, build_type="Release", requires=""):
    return {
        "conaninfo.txt": f"[settings]\nbuild_type={build_type}\n[requires]\n{requires}\n",
        "conanmanifest.txt": f"1\nbin/{name}.dll: 0\n",
        f"bin/{name}.dll": "",
        "licenses/LICENSE": "text",
    }


def test_conan_cache(write):
    folder = write("p/b/a1/p", conan_package("a"))
    write("p/a2/e", {"conanfile.py": "raise SystemExit\nclass A:\n license = 'MIT', 'Zlib'"})
    with closing(sqlite3.connect("p/cache.sqlite3")) as database:
        database.executescript(
            "CREATE TABLE packages (reference, rrev, pkgid, prev, path);"
            "CREATE TABLE recipes (reference, rrev, path);"
            "INSERT INTO packages VALUES ('a/1.2@me', 'r', 'i', 'p', 'b/a1');"
            "INSERT INTO recipes VALUES ('a/1.2@me', 'r', 'a2');"
        )
    package = Origins().package_of(folder / "bin/a.dll")
    assert (package.purl, package.licence) == (
        "pkg:conan/a@1.2?prev=p&rrev=r&user=me",
        "MIT AND Zlib",
    )
    write("p", {"cache.sqlite3": "damaged" * 100})
    assert Origins().package_of(folder / "bin/a.dll") is None


def test_conan_deployment_finds_the_build_that_fits(write, tmp_path):
    folder = write("full_deploy/host/a/1/Release", conan_package("a", requires="b/1.3.Z"))
    for version, build_type in [("1.3.1", "Debug"), ("1.3.1", "Release"), ("1.30", "Release")]:
        write(f"full_deploy/host/b/{version}/{build_type}", conan_package("b", build_type))
    environment, package = Origins().installed_by(folder / "bin/a.dll")
    assert (package.purl, list(package.licence_texts())) == ("pkg:conan/a@1", ["LICENSE"])
    assert environment.library_folders("windows") == ["bin", "../../../b/1.3.1/Release/bin"]
    assert len(Origins().environments_at(tmp_path)) == 4


def test_npm(write):
    files = {
        "@scope/a/package.json": {"name": "@scope/a", "version": "1.0.0", "license": "MIT"},
        "@scope/a/bins/a.dll": "",
        "@scope/a/LICENSE.md": "",
        "@scope/a/node_modules/b/package.json": {"licenses": [{"type": "ISC"}, {"type": "MIT"}]},
        "@scope/a/node_modules/b/b.dll": "",
    }
    folder, origins = write("node_modules", files), Origins()
    package = origins.package_of(folder / "@scope/a/bins/a.dll")
    assert (package.purl, package.licence) == ("pkg:npm/%40scope/a@1.0.0", "MIT")
    assert list(package.licence_texts()) == ["LICENSE.md"]
    nested = origins.package_of(folder / "@scope/a/node_modules/b/b.dll")
    assert (nested.name, nested.licence) == ("b", "ISC OR MIT")
    (environment,) = origins.environments_at(folder.parent)
    assert environment.library_folders("windows") == ["@scope/a/bins"]


_COPYRIGHT = """Format: 1.0

Files: *
License: LGPL-2.1+ or Expat
 See /usr/share/common-licenses/LGPL-2.1.

Files: extra/*
License: BSD-3-clause

Files: debian/*
License: GPL-3+
"""


def test_debians_own_spelling_of_a_later_gnu_licence_is_not_narrowed(write):
    files = {
        "var/lib/dpkg/status": "Package: a\nStatus: install ok installed\n",
        "var/lib/dpkg/info/a.list": "/lib/liba.so\n",
        "usr/share/doc/a/copyright": "Format: 1.0\n\nFiles: *\nLicense: GPL-2+-shorttext\n",
        "lib/liba.so": "",
    }
    assert Origins().package_of(write("root", files) / "lib/liba.so").licence == "GPL-2+-shorttext"


def test_dpkg(write):
    stanza = "Package: {}\nStatus: {}\nArchitecture: amd64\nVersion: 1:2+b1\n{}\n".format
    files = {
        "var/lib/dpkg/status": stanza("gone", "deinstall ok config-files", "")
        + stanza("a", "install ok installed", "Depends: b (>= 1), c:any | d\n")
        + stanza("b", "install ok installed", ""),
        "var/lib/dpkg/info/gone.list": "/lib/liba.so\n",
        "var/lib/dpkg/info/a.list": "/.\n/lib\n/lib/liba.so\n/usr/bin/tool\n",
        "var/lib/dpkg/info/b.list": "/usr/bin/tool\n",
        "var/lib/dpkg/diversions": "/usr/bin/tool\n/usr/bin/tool.a\nb\n",
        "etc/os-release": 'ID="ubuntu"\nVERSION_CODENAME=noble\n',
        "usr/share/doc/a/copyright": _COPYRIGHT,
        "usr/share/common-licenses/LGPL-2.1": "",
    }
    root, origins = write("root", files), Origins()
    package = origins.package_of(root / "usr/lib/liba.so")
    assert package.purl == "pkg:deb/ubuntu/a@1:2%2Bb1?arch=amd64&distro=noble"
    assert package.licence == (
        "several in its source package: LGPL-2.1-or-later OR MIT; BSD-3-Clause"
    )
    assert package.depends == ("b", "c", "d")
    assert list(package.licence_texts()) == ["copyright", "LGPL-2.1"]
    assert [origins.package_of(root / "usr/bin" / n).name for n in ("tool", "tool.a")] == ["b", "a"]
    assert origins.environments_of(root / "home/me/app") == []
