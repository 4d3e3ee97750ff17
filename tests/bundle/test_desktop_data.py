"""The indexes and databases that a system keeps for its desktop libraries."""

import subprocess
from pathlib import Path

import pytest

from lab import elf
from lab.discovery import F, debian, linux, shipped, warnings, write

pytestmark = linux


def bundle(*libraries):
    program = elf.program("build/app", imports={name: ["f"] for name in libraries})
    return set(shipped(program, "--search", "root/usr/lib", "--allow", "unknown-licence")[0])


@pytest.mark.parametrize(
    ("script", "ships"),
    [
        ("rm -f /usr/share/forms/all.bin", True),
        ('local forms="/usr/share/forms"\nrm -f "$forms/all.bin"', True),
        ("forms=/usr/share/forms\nrm -f ${forms}/all.bin /usr/share/forms/stray.xml", True),
        ('rm -f "$other/usr/share/forms/all.bin"', False),
    ],
)
def test_the_index_that_a_package_writes_ships_from_a_folder_that_others_fill(script, ships):
    elf.library("root/usr/lib/libforms.so.1", **F)
    names = ("own.xml", "stray.xml", "all.bin", "notes.txt")
    write({f"root/usr/share/forms/{name}": name for name in names})
    write({"root/var/lib/dpkg/info/forms.postrm": script})
    debian({
        "forms": ("", "usr/lib/libforms.so.1", "usr/share/forms/own.xml"),
        "stray": ("", "usr/share/forms/stray.xml"),
    })  # fmt: skip

    data = {path for path in bundle("libforms.so.1") if path.startswith("share/")}

    assert data == {"share/forms/own.xml", *["share/forms/all.bin"] * ships}


def test_a_plugin_in_the_index_ships_if_another_shipped_package_recommends_it():
    elf.library("root/usr/lib/libimage.so.1", imports={"libc.so.6": ["dlopen"]}, **F)
    elf.library("root/usr/lib/libwidgets.so.1", **F)
    plugins = {name: f"usr/lib/image/loaders/{name}.so" for name in ("gif", "svg", "stray")}
    for path in plugins.values():
        elf.library(f"root/{path}")
    write({
        "root/usr/lib/image/index": "".join(f'"/{path}"\n' for path in plugins.values()),
        "root/var/lib/dpkg/info/image.postrm": "rm -f /usr/lib/image/index",
    })  # fmt: skip
    debian({
        "image": ("", "usr/lib/libimage.so.1", plugins["gif"]),
        "widgets": ("Recommends: svg", "usr/lib/libwidgets.so.1"),
        "svg": ("", plugins["svg"]),
        "stray": ("", plugins["stray"]),
    })  # fmt: skip

    files = {path for path in bundle("libimage.so.1", "libwidgets.so.1") if "image/" in path}

    assert files == {"lib/image/index", "lib/image/loaders/gif.so", "lib/image/loaders/svg.so"}


def test_a_plugin_that_another_imports_ships_once():
    elf.library("root/usr/lib/libnet.so.1", imports={"libc.so.6": ["dlopen"]}, **F)
    elf.library("root/usr/lib/net/libwire.so.0", **F)
    elf.library("root/usr/lib/net/libfast.so.0", imports={"libwire.so.0": ["f"]})
    plugins = ["lib/net/libfast.so.0", "lib/net/libwire.so.0"]
    debian({"net": ("", "usr/lib/libnet.so.1", *(f"usr/{path}" for path in plugins))})

    assert bundle("libnet.so.1") == {"bin/app", "lib/libnet.so.1", *plugins}


def desktop(*used):
    """A library that uses these functions of GLib, on a system with a MIME database."""
    elf.library(
        "root/usr/lib/libbase.so.0", exports=["g_content_type_guess", "g_get_system_data_dirs"]
    )
    elf.library("root/usr/lib/libimage.so.1", imports={"libbase.so.0": list(used)}, **F)
    elf.program("root/usr/bin/update-types")
    write({"root/usr/share/mime/mime.cache": b"\0", "root/usr/share/mime/packages/all.xml": "all"})
    debian({
        "base": ("", "usr/lib/libbase.so.0"),
        "image": ("Depends: base, types", "usr/lib/libimage.so.1"),
        "types": ("", "usr/bin/update-types", "usr/share/mime/packages/all.xml"),
    })  # fmt: skip
    return bundle("libimage.so.1") - {"bin/app", "lib/libbase.so.0", "lib/libimage.so.1"}


@pytest.mark.parametrize(("own", "rest"), [("", "/usr/local/share:/usr/share"), ("/a b", "/a b")])
def test_the_mime_database_ships_and_comes_first_in_the_search_path(own, rest):
    files = desktop("g_content_type_guess", "g_get_system_data_dirs")

    assert files == {"app", "share/mime/mime.cache"}
    top = next(Path("dist").glob("app-*")).resolve()
    (top / "bin/app").write_text('#!/bin/sh\necho "$XDG_DATA_DIRS"')
    variables = {"XDG_DATA_DIRS": own} if own else {}
    assert subprocess.check_output(top / "app", env=variables, text=True) == f"{top}/share:{rest}\n"


def test_the_search_path_for_glib_ends_no_warning_about_another_path():
    elf.library("root/usr/lib/libbase.so.0", exports=["g_get_system_data_dirs"])
    imports = {"libbase.so.0": ["g_get_system_data_dirs"]}
    program = elf.program("root/usr/bin/tool", imports=imports)
    data = {
        "usr/share/tool/a.zip": b"PK\3\4\0/usr/share/tool\0XDG_DATA_DIRS\0",
        "usr/share/icons/tool/index.theme": b"",
    }
    write({f"root/{name}": content for name, content in data.items()})
    debian({"tool": ("", "usr/bin/tool", "usr/lib/libbase.so.0", *data)})

    _, report = shipped(program, "--allow", "unknown-licence")

    told = "`share/tool/a.zip` names `/usr/share/tool`, which a customer may not have"
    assert warnings(report) == [told]


def test_a_bundle_with_nothing_in_the_search_path_needs_no_launcher():
    assert desktop("g_get_system_data_dirs") == set()


@pytest.mark.parametrize(
    ("library", "folder", "name"),
    [
        ("libQt5Core.so.5", "lib/qt5/plugins", "QT_PLUGIN_PATH"),
        ("libQt6Core.so.6", "lib/qt6/plugins", "QT_PLUGIN_PATH"),
        ("libQt5Qml.so.5", "lib/qt5/qml", "QML2_IMPORT_PATH"),
        ("libQt6Qml.so.6", "lib/qt6/qml", "QML_IMPORT_PATH"),
    ],
)
@pytest.mark.parametrize("ships", [True, False])
def test_a_variable_leads_to_the_plugin_folder_that_a_recipe_names(library, folder, name, ships):
    plugin = f"{folder}/kind/libplugin.so"
    elf.library(f"root/usr/lib/{library}", imports={"libc.so.6": ["dlopen"]}, **F)
    elf.library(f"root/usr/{plugin}")
    debian({"core": ("", f"usr/lib/{library}", *[f"usr/{plugin}"] * ships)})

    files = bundle(library)

    assert (plugin in files, "app" in files) == (ships, ships)
    if ships:
        top = next(Path("dist").glob("app-*")).resolve()
        (top / "bin/app").write_text(f'#!/bin/sh\necho "${name}"')
        seen = subprocess.check_output(top / "app", env={name: "/other"}, text=True)
        assert seen == f"{top}/{folder}\n"
