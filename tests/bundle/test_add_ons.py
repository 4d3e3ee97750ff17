"""The packages that extend a program, and those into which Debian splits one project."""

import hashlib
from pathlib import Path

from lab import elf
from lab.discovery import debian, install, linux, shipped, warnings, write
from lab.project import recipe

pytestmark = linux
LIB = "usr/lib/x86_64-linux-gnu"
LOADS = {"libc.so.6": ["dlopen"]}
UNLICENSED = ("--allow", "unknown-licence")


def test_what_a_dependent_package_puts_into_the_programs_folder_ships():
    app = elf.program("env/bin/algebra")
    elf.library("env/lib/algebra/pkg/io.so")
    install("algebra", "bin/algebra", "share/algebra/core.g", "share/locale/de/algebra.mo")
    tables = ("share/algebra/pkg/tables.g", "share/tables/other.txt", "share/locale/de/tables.mo")
    install("tables", *tables, depends=["algebra"])
    install("io", "lib/algebra/pkg/io.so", depends=["algebra"])
    install("unrelated", "share/locale/de/unrelated.mo")

    assert set(shipped(app)[0]) == {
        "bin/algebra",
        "share/algebra/core.g",
        "share/locale/de/algebra.mo",
        "share/algebra/pkg/tables.g",
        "lib/algebra/pkg/io.so",
    }


def test_debians_plugins_ship_from_packages_that_nothing_depends_on():
    app = elf.program("root/usr/bin/board", imports={"libkit.so.1": []} | LOADS)
    elf.library(f"root/{LIB}/libkit.so.1", strings=["/usr/lib/kit/plugins"])
    elf.library("root/usr/lib/board/plugins/png.so")
    for name in ("pixmap", "gui"):
        elf.library(f"root/usr/lib/kit/plugins/{name}.so")
    debian({
        "board-core": ("Source: board (1-2)\nDepends: libkit1", "usr/bin/board"),
        "board-png": ("Source: board\nDepends: kit-pixmap", "usr/lib/board/plugins/png.so"),
        "libkit1": ("Source: kit", f"{LIB}/libkit.so.1"),
        "kit-pixmap": ("Source: kit\nDepends: libkit1", "usr/lib/kit/plugins/pixmap.so"),
        "kit-gui": ("Source: kit\nDepends: libkit1", "usr/lib/kit/plugins/gui.so"),
    })  # fmt: skip

    plugins = {path for path in shipped(app, *UNLICENSED)[0] if "plugins" in path}

    assert plugins == {"lib/board/plugins/png.so", "lib/kit/plugins/pixmap.so"}


def test_the_settings_of_a_programs_library_ship_if_both_have_one_source():
    app = elf.program("root/usr/bin/scan", imports={"libscan.so.1": []})
    elf.library(f"root/{LIB}/libscan.so.1", strings=["/etc/scanning.d"])
    write({"root/etc/scanning.d/drivers.conf": "test"})
    settings = f"Conffiles:\n /etc/scanning.d/drivers.conf {hashlib.md5(b'test').hexdigest()}"
    files = (f"{LIB}/libscan.so.1", "etc/scanning.d/drivers.conf")
    debian({
        "scan-utils": ("Source: scan\nDepends: libscan1", "usr/bin/scan"),
        "libscan1": (f"Source: scan\n{settings}", *files),
    })  # fmt: skip

    files, report = shipped(app, *UNLICENSED)

    assert "etc/scanning.d/drivers.conf" in files
    assert warnings(report) == []


def test_a_file_in_var_lib_is_a_warning_until_the_recipe_ships_it():
    app = elf.program("root/usr/bin/game", strings=["/var/lib/game"])
    write({"root/var/lib/game/endings.db": "made when it was installed"})
    debian({"game": ("", "usr/bin/game", "var/lib/game")})

    files, report = shipped(app, *UNLICENSED)
    assert set(files) == {"bin/game"}
    assert warnings(report) == ["`bin/game` names `/var/lib/game`, which a customer may not have"]

    data = 'data = { "var/lib/game" = "root/var/lib/game/endings.db" }'
    report = shipped(recipe(f'[bundle]\nprograms = "root/usr/bin/game"\n{data}'), *UNLICENSED)[1]
    assert warnings(report) == []
    assert b"/var/lib/game" not in Path(report["outputs"]["dir"][0], "bin/game").read_bytes()
