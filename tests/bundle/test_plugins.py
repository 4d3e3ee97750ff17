"""Plugins that come from a package or an SDK."""

from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.layouts import LIB, lay_out, uses
from lab.pe import dll, exe
from lab.project import bundled, manifest, recipe

OUT = Path("dist/app-1.0-win-64")
WINDOW = {"app.exe", "Qt6Gui.dll", "platforms/qwindows.dll"}
QT = {
    "bin/Qt6Gui.dll": LIB,
    "bin/Qt6Network.dll": uses(version=(6, 5, 3)),
    "bin/Qt6Sql.dll": LIB,
    "bin/Qt6Svg.dll": LIB,
    "plugins/platforms/qwindows.dll": LIB,
    "plugins/tls/qschannelbackend.dll": LIB,
    "plugins/sqldrivers/qsqlite.dll": LIB,
    "plugins/sqldrivers/qsqlodbc.dll": LIB,
    "plugins/imageformats/qjpeg.dll": uses("Qt6Gui.dll"),
    "plugins/imageformats/qsvg.dll": uses("Qt6Svg.dll"),
    "qml/QtQuick/Window/quickwindowplugin.dll": LIB,
}
JPEG, SVG = "imageformats/qjpeg.dll", "imageformats/qsvg.dll"


def bundle(library, lines="", flags=("--search", "sdk/bin")):
    exe("build/app.exe", imports={library: ["f"]})
    return set(bundled(recipe(f'[bundle]\nprograms = "build/app.exe"\n{lines}'), *flags))


@pytest.fixture(params=["sdk", "package"])
def flags(request):
    if request.param == "sdk":
        lay_out(QT, "sdk")
        return "--search", "sdk/bin"
    request.getfixturevalue("registry").wheel("PyQt6-Qt6", "6.5.3", QT, folder="PyQt6/Qt6")
    return "--with", "qt==6.5.*"


@pytest.mark.parametrize(
    ("library", "plugin"),
    [
        ("Qt6Gui.dll", "platforms/qwindows.dll"),
        ("Qt6Network.dll", "tls/qschannelbackend.dll"),
        ("Qt6Sql.dll", "sqldrivers/qsqlite.dll"),
    ],
)
def test_a_module_brings_only_the_plugin_that_it_nearly_always_needs(flags, library, plugin):
    assert bundle(library, flags=flags) == {"app.exe", library, plugin}


@pytest.mark.parametrize(
    ("include", "added"),
    [
        (JPEG, {JPEG}),
        ("QJPEG.dll", {JPEG}),
        ("qj*.dll", {JPEG}),
        ("imageformats/*.dll", {JPEG, SVG, "Qt6Svg.dll"}),
        ("qml/QtQuick", {"qml/QtQuick/Window/quickwindowplugin.dll"}),
    ],
)
def test_an_included_plugin_keeps_its_folder_and_is_a_root(flags, include, added):
    assert bundle("Qt6Gui.dll", f'include = "{include}"', flags) == WINDOW | added
    assert set(manifest(OUT)["roots"]) == {"app.exe", *(path for path in added if "/" in path)}
    assert nativepkg("check", OUT, "--strict").status == 0


def test_an_included_folder_brings_its_other_files_but_none_that_is_excluded():
    lay_out({**QT, "qml/QtQuick/qmldir": b"module QtQuick"}, "sdk")
    dll("sdk/qml/QtQuick/plugind.dll", **LIB)

    shipped = bundle("Qt6Gui.dll", 'include = "qml/QtQuick"\nexclude = "*d.dll"')

    assert "qml/QtQuick/plugind.dll" not in shipped
    assert (OUT / "qml/QtQuick/qmldir").is_file()
