"""The files that Debian packages keep in /etc."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.discovery import shipped, warnings, write

pytestmark = [pytest.mark.not_on_windows("runs Linux programs"), pytest.mark.lengthy]


def test_a_debian_programs_default_settings_ship_and_edited_ones_never_do():
    source = """#include <unistd.h>
int main(int count, char **words) { return access("/etc/printing/media.cfg", R_OK); }
"""
    defaults = ["printing/media.cfg", "printing/login.cfg", "cron.d/job"]
    digest = hashlib.md5(b"default").hexdigest()
    listed = ["usr/bin/print", "usr/share/print/key", *(f"etc/{name}" for name in defaults)]
    files = {f"root/etc/{name}": "default" for name in defaults} | {
        "print.c": source,
        "root/var/lib/dpkg/status": "Package: print\nStatus: install ok installed\nVersion: 1\n"
        + "Conffiles:\n" + "".join(f" /etc/{name} {digest}\n" for name in defaults),
        "root/var/lib/dpkg/info/print.list": "".join(f"/{path}\n" for path in listed),
        "root/etc/printing/login.cfg": "hunter2",
        "root/etc/generated.key": "hunter2",
        "root/usr/bin/print": "",
    }  # fmt: skip
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("root/usr/share/print").mkdir(parents=True)
    Path("root/usr/share/print/key").symlink_to("../../../etc/generated.key")
    subprocess.run(["gcc", "print.c", "-o", "root/usr/bin/print"], check=True)
    words = ["--format", "dir", "--json", "--allow", "unknown-licence"]
    report = nativepkg("bundle", "root/usr/bin/print", *words).json
    folder = Path(report["outputs"]["dir"][0])
    (warning,) = [f["message"] for f in report["findings"] if f["severity"] == "warning"]
    assert "`share/print/key` and `etc/printing/login.cfg`" in warning
    assert [path.name for path in folder.glob("etc/*/*")] == ["media.cfg"]
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert subprocess.run([folder / "print"]).returncode == 0


def test_a_library_that_names_the_settings_of_its_requirement_gets_a_warning():
    packages = {
        "print": ("libtype", ["usr/bin/print"]),
        "libtype": ("type-config", ["usr/lib/libtype.so.1"]),
        "type-config": ("", ["etc/type/conf.d/aliases", "usr/share/type/faces"]),
        "unrelated": ("", ["etc/unrelated.conf"]),
    }
    write({f"root/{name}": "setting" for _, names in packages.values() for name in names})
    status = ""
    for name, (depends, files) in packages.items():
        status += f"Package: {name}\nStatus: install ok installed\nDepends: {depends}\n\n"
        write({f"root/var/lib/dpkg/info/{name}.list": "".join(f"/{f}\n" for f in files)})
    write({
        "root/var/lib/dpkg/status": status,
        "type.c": 'const char *f(int n) { return n ? "/etc/type/conf.d" : "/etc/unrelated.conf"; }',
        "print.c": "const char *f(int); int main(void) { return !f(0); }",
    })  # fmt: skip
    library = "root/usr/lib/libtype.so.1"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libtype.so.1"]
    subprocess.run(["gcc", *flags, "type.c", "-o", library], check=True)
    subprocess.run(["gcc", "print.c", library, "-o", "root/usr/bin/print"], check=True)

    files, report = shipped("root/usr/bin/print", "--allow", "unknown-licence")

    assert not any(path.startswith("etc/") for path in files)
    assert warnings(report) == [
        "`lib/libtype.so.1` names `/etc/type/conf.d`, which a customer may not have"
    ]


@pytest.mark.parametrize(("purged", "count"), [("/etc/size", 1), ("/etc/size.old", 0)])
def test_a_path_to_a_file_that_the_package_wrote_when_installed_is_a_warning(purged, count):
    write({
        "root/var/lib/dpkg/status": "Package: print\nStatus: install ok installed\n",
        "root/var/lib/dpkg/info/print.list": "/usr/bin/print\n",
        "root/var/lib/dpkg/info/print.postrm": f"#!/bin/sh\nrm -f {purged}\n",
        "root/etc/size": "a4",
    })  # fmt: skip
    program = elf.program("root/usr/bin/print", strings=["/etc/size"])

    files, report = shipped(program, "--allow", "unknown-licence")

    assert set(files) == {"bin/print"}
    warning = "`bin/print` names `/etc/size`, which a customer may not have"
    assert warnings(report) == [warning] * count


def test_default_font_settings_ship_and_no_path_to_them_is_rewritten():
    settings = {"etc/fonts/fonts.conf": "<fontconfig/>", "etc/fonts/conf.d/30.conf": "<alias/>"}
    hashes = "".join(
        f" /{name} {hashlib.md5(text.encode()).hexdigest()}\n" for name, text in settings.items()
    )
    write({f"root/{name}": text for name, text in settings.items()} | {
        "root/var/lib/dpkg/status": "Package: type\nStatus: install ok installed\n"
        f"Conffiles:\n{hashes}",
        "root/var/lib/dpkg/info/type.list": "/" + "\n/".join([*settings, "usr/lib/libtype.so.1\n"]),
    })  # fmt: skip
    elf.library("root/usr/lib/libtype.so.1", exports=["f"], strings=["/etc/fonts/conf.d"])
    program = elf.program("build/app", imports={"libtype.so.1": ["f"]})

    files, report = shipped(program, "--search", "root/usr/lib", "--allow", "unknown-licence")

    folder = Path(report["outputs"]["dir"][0])
    assert settings.keys() <= files.keys()
    assert b"/etc/fonts/conf.d" in (folder / "lib/libtype.so.1").read_bytes()
    assert "[ -e /etc/fonts/fonts.conf ] || export FONTCONFIG_PATH=" in (folder / "app").read_text()
    assert warnings(report) == []


def test_a_link_that_turns_on_a_shipped_font_setting_ships():
    default, choices = "etc/fonts/conf.d/30.conf", "usr/share/type/choices"
    listed = [default, f"{choices}/slight.conf", f"{choices}/full.conf", "usr/lib/libtype.so.1"]
    write({f"root/{name}": name for name in listed[:-1]} | {
        "root/var/lib/dpkg/status": "Package: type\nStatus: install ok installed\n"
        f"Conffiles:\n /{default} {hashlib.md5(default.encode()).hexdigest()}\n",
        "root/var/lib/dpkg/info/type.list": "".join(f"/{name}\n" for name in listed),
        "root/etc/fonts/conf.d/99-own.conf": "hunter2",
        "root/etc/secret": "hunter2",
    })  # fmt: skip
    Path("root/etc/fonts/conf.d/10-slight.conf").symlink_to(f"../../../{choices}/slight.conf")
    Path("root/etc/fonts/conf.d/20-secret.conf").symlink_to("../../secret")
    elf.library("root/usr/lib/libtype.so.1", exports=["f"])
    program = elf.program("build/app", imports={"libtype.so.1": ["f"]})

    _, report = shipped(program, "--search", "root/usr/lib", "--allow", "unknown-licence")

    folder = Path(report["outputs"]["dir"][0], "etc/fonts/conf.d")
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "10-slight.conf": f"{choices}/slight.conf",
        "30.conf": default,
    }
    assert warnings(report) == []
