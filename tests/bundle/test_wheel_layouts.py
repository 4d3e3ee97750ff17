"""Where the files of an installed wheel's program lie, and which other wheels add to them."""

from pathlib import Path

from lab.discovery import LOADS, F, shipped, write
from lab.pe import dll, exe


def wheel(name, *files):
    """Record files below `site` as one wheel. Absent ones are made."""
    write({f"site/{file}": file for file in files if not Path("site", file).exists()})
    write({
        f"site/{name}-1.0.dist-info/METADATA": f"Name: {name}\nVersion: 1.0\nLicense: MIT\n",
        f"site/{name}-1.0.dist-info/RECORD": "".join(f"{file},,\n" for file in files),
    })  # fmt: skip


def test_data_keeps_its_place_for_a_program_and_for_the_library_above_it():
    dll("site/grid/gridapi.dll", **F)
    program = exe("site/grid/bin/grid.exe", imports={"gridapi.dll": ["f"]})
    wheel("grid", "grid/gridapi.dll", "grid/bin/grid.exe", "grid/share/zones.txt")

    assert set(shipped(program)[0]) == {
        "grid.exe",
        "bin/grid.exe",
        "bin/gridapi.dll",
        "share/zones.txt",
        "bin/share/zones.txt",
    }


def test_another_wheels_plugin_in_the_programs_plugin_folder_ships():
    program = exe("site/video/video.exe", imports=LOADS, strings=["VideoPluginInit"])
    for name in ("own", "scale"):
        dll(f"site/video/plugins/{name}.dll", exports=["VideoPluginInit"])
    dll("site/video/plugins/unrelated.dll", exports=["unrelated_function"])
    wheel("video", "video/video.exe", "video/plugins/own.dll")
    wheel("scale", "video/plugins/scale.dll")
    wheel("unrelated", "video/plugins/unrelated.dll")

    assert set(shipped(program)[0]) == {"video.exe", "plugins/own.dll", "plugins/scale.dll"}
