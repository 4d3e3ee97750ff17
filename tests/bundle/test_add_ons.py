"""The packages that extend a program, and those into which Debian splits one project."""

import hashlib
from pathlib import Path

import pytest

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


def test_the_data_that_a_library_names_ships_from_a_requirement_with_a_script():
    app = elf.program("root/usr/bin/conv", strings=["/usr/share/maps", "/usr/share/sounds"])
    data = ("usr/bin/maps-db", "usr/share/maps/koi8.map", "usr/share/sounds/maps.wav")
    write({f"root/{name}": "#!/bin/sh\n" for name in (*data, "usr/share/sounds/other.wav")})
    debian({
        "conv": ("Depends: maps-db", "usr/bin/conv"),
        "maps-db": ("", *data),
        "other": ("", "usr/share/sounds/other.wav"),
    })  # fmt: skip

    assert set(shipped(app, *UNLICENSED)[0]) == {"conv", "bin/conv", "share/maps/koi8.map"}


def effects_host():
    search = "~/.lv2:/usr/lib/lv2"
    app = elf.program("root/usr/bin/apply", imports=LOADS, strings=[search])
    for name in ("drive", "echo"):
        elf.library(f"root/usr/lib/lv2/fx.lv2/{name}.so")
    debian({
        "apply": ("", "usr/bin/apply"),
        "fx": ("", "usr/lib/lv2/fx.lv2/drive.so", "usr/lib/lv2/fx.lv2/echo.so"),
    })  # fmt: skip
    return app


def test_other_makers_plugins_in_a_programs_search_list_are_a_warning():
    expected = ["`bin/apply` names `/usr/lib/lv2`, which a customer may not have"]
    assert warnings(shipped(effects_host(), *UNLICENSED)[1]) == expected


def test_an_included_plugin_is_in_its_own_folder_too():
    keys = f'programs = "{effects_host()}"\ninclude = ["drive.so"]'
    words = (recipe(f"[bundle]\n{keys}"), "--search", "root/usr/lib/lv2/fx.lv2", *UNLICENSED)
    assert {"lib/drive.so", "lib/lv2/fx.lv2/drive.so"} <= shipped(*words)[0].keys()


@pytest.mark.parametrize("mode", [0o644, 0o755])
def test_a_plugin_keeps_its_permission_to_execute(mode):
    app = elf.program("env/bin/server", imports=LOADS)
    elf.library("env/lib/server/graph.so").chmod(mode)
    install("server", "bin/server", "lib/server/graph.so")
    folder = Path(shipped(app)[1]["outputs"]["dir"][0])
    assert (folder / "lib/server/graph.so").stat().st_mode & 0o777 == mode


def test_plugins_with_different_faults_are_not_all_blamed_for_the_first():
    app = elf.program("env/bin/server", imports=LOADS)
    for name in "ab":
        elf.library(f"env/lib/server/{name}.so", imports={f"lib{name}.so.1": []})
    install("server", "bin/server", "lib/server/a.so", "lib/server/b.so")
    (warning,) = warnings(shipped(app)[1])
    assert warning.endswith("which would not load: for `a.so`, `liba.so.1` is missing")
