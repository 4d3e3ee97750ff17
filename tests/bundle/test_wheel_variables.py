"""The variables that the Python code of installed wheels sets for their programs."""

import subprocess
from pathlib import Path

import pytest

from lab import elf
from lab.discovery import LOADS, F, linux, shipped, warnings, write
from lab.pe import dll, exe
from lab.project import recipe


@pytest.mark.parametrize(
    "sets",
    [
        'HERE = os.path.dirname(__file__)\nos.environ["GEN_ROOT"] = os.path.join(HERE, "data")',
        'env["GEN_ROOT"] = glob.glob(os.path.dirname(__file__) + os.sep + "da*")[0]',
        'env.setdefault("GEN_ROOT", str((Path(__file__).resolve().parent / "data").as_posix()))',
        'environment = {"GEN_ROOT": f"{Path(__file__).parent.as_posix()}/data"}',
        'os.environ.update(GEN_ROOT=os.path.dirname(__file__) + "/data")',
        'os.environ.update({"GEN_ROOT": os.path.dirname(__file__) + "/data"})',
        'subprocess.run(p, env={**os.environ, "GEN_ROOT": str(Path(__file__).parent / "data")})',
        'subprocess.run(p, env=dict(os.environ, GEN_ROOT=str(Path(__file__).parent / "data")))',
        'env: dict = os.environ | {"GEN_ROOT": str(Path(__file__).parent / "data")}',
    ],
)
def test_a_launcher_sets_the_folder_that_a_wheels_python_sets_and_all_of_it_ships(sets):
    program = exe("site/gen/data/bin/gen.exe", strings=["GEN_ROOT"])
    own = ("__init__.py", "data/bin/gen.exe", "data/include/std.h")
    write({
        "site/gen/__init__.py": f"import os, subprocess\n{sets}\n",
        "site/gen/data/include/std.h": "",
        "site/gen-1.0.dist-info/METADATA": "Name: gen\nVersion: 1.0\nLicense: MIT\n",
        "site/gen-1.0.dist-info/RECORD": "".join(f"gen/{name},,\n" for name in own),
    })  # fmt: skip
    files, report = shipped(program)
    assert (set(files), warnings(report)) == ({"gen.exe", "bin/gen.exe", "include/std.h"}, [])
    launcher = Path(report["outputs"]["dir"][0], "gen.exe").read_bytes().replace(b"\0", b"")
    assert b"GEN_ROOT" in launcher


def test_a_variable_that_a_wheels_python_sets_is_a_warning_until_the_recipe_sets_it():
    program = exe("site/gen/bin/gen.exe", strings=["GEN_LIB", "GEN_DEBUG", "PATH"])
    wrapper = """import os, subprocess
os.environ["GEN_LIB"] = os.environ["PATH"] = os.environ["UNREAD"] = HERE
if os.environ["GEN_DEBUG"] == "1": subprocess.call(PROGRAM)
"""
    write({
        "site/gen/__init__.py": wrapper,
        "site/gen-1.0.dist-info/METADATA": "Name: gen\nVersion: 1.0\nLicense: MIT\n",
        "site/gen-1.0.dist-info/RECORD": "gen/__init__.py,,\ngen/bin/gen.exe,,\n",
    })  # fmt: skip
    assert warnings(shipped(program)[1]) == ["nothing sets `GEN_LIB` for `gen.exe`"]
    fixed = recipe('[bundle]\nprograms = "site/gen/bin/gen.exe"\nenv = { GEN_LIB = "{bundle}" }')
    assert warnings(shipped(fixed)[1]) == []


def wheel_with_script(code, *variables):
    write({
        "site/gen/__init__.py": f"import os\nLIB = os.path.dirname(__file__) + '/lib'\n{code}\n",
        "site/gen/lib/init.cal": "",
        "site/gen-1.0.dist-info/METADATA": "Name: gen\nVersion: 1.0\nLicense: MIT\n",
        "site/gen-1.0.dist-info/RECORD": "gen/__init__.py\ngen/bin/gen.exe\ngen/lib/init.cal\n",
    })  # fmt: skip
    return exe("site/gen/bin/gen.exe", strings=variables)


@pytest.mark.parametrize(
    "code",
    [
        "os.environ['GEN_PATH'] = '.' + os.pathsep + LIB + os.pathsep + os.getenv('GEN_PATH', '')",
        "os.environ['GEN_PATH'] = os.pathsep.join(['.', LIB, unknown()])",
        "os.environ['GEN_PATH'] = f'.{os.pathsep}{LIB}/../lib{os.pathsep}{old}'",
        "environment = {'GEN_PATH': ['.', LIB]}",
        "all = old()\nfor one in (LIB, '.'): all.insert(0, one)\n"
        "os.environ['GEN_PATH'] = os.pathsep.join(all)",
    ],
)
def test_a_launcher_sets_the_search_path_that_a_wheels_python_builds(code):
    _, report = shipped(wheel_with_script(code, "GEN_PATH"))
    launcher = Path(report["outputs"]["dir"][0], "gen.exe").read_bytes().replace(b"\0", b"")
    assert warnings(report) == []
    assert b"GEN_PATH.;\1\\lib" in launcher


def test_a_variable_that_cannot_lead_into_the_wheel_is_no_warning():
    code = """os.environ["GEN_FLAGS"] = os.environ.get("GEN_FLAGS", "-O2")
try: import extra
except ImportError: pass
else: os.environ.setdefault("GEN_EXTRA", extra.include_path())"""
    files, report = shipped(wheel_with_script(code, "GEN_FLAGS", "GEN_EXTRA"))
    assert warnings(report) == []
    assert "lib/init.cal" in files


@pytest.mark.parametrize(("table", "expected"), [("env_info", 0), ("os.environ", 1)])
def test_a_key_in_lower_case_is_only_a_variable_in_the_real_environment(table, expected):
    _, report = shipped(wheel_with_script(f"{table}['name'] = unknown()", "name"))
    assert len(warnings(report)) == expected


@linux
@pytest.mark.parametrize(
    ("name", "own", "rest"),
    [
        ("XDG_DATA_DIRS", "", "/usr/local/share:/usr/share"),
        ("XDG_DATA_DIRS", "/opt/share", "/opt/share"),
        ("XDG_CONFIG_DIRS", "", "/etc/xdg"),
    ],
)
def test_a_wheel_only_adds_to_a_search_path_of_the_desktop(name, own, rest):
    wheel_with_script(f"os.environ['{name}'] = LIB")
    program = elf.program("site/gen/bin/gen", strings=[name])
    write({"site/gen-1.0.dist-info/RECORD": "gen/__init__.py\ngen/bin/gen\ngen/lib/init.cal\n"})
    top = Path(shipped(program)[1]["outputs"]["dir"][0]).resolve()
    (top / "bin/gen").write_text(f'#!/bin/sh\necho "${name}"')
    printed = subprocess.check_output(top / "gen", env={name: own}, text=True)
    assert printed == f"{top}/lib:{rest}\n"


def test_a_search_path_holds_the_folders_of_every_shipped_wheel_and_a_single_folder_the_programs():
    names = ["GEN_PLUGIN_PATH", "GEN_HOME", "GEN_CACHE"]
    program = exe("site/gen/bin/gen.exe", imports={"core.dll": ["f"]})
    dll("site/core/core.dll", imports=LOADS, strings=names, **F)
    for name, binary in (("gen", "bin/gen.exe"), ("core", "core.dll")):
        unknown = "'GEN_CACHE': somewhere()" if name == "core" else ""
        write({
            f"site/{name}/__init__.py": "TOP = Path(__file__).parent\n"
            f"environment = {{'GEN_PLUGIN_PATH': f'{{TOP}}/{name}-parts', "
            f"'GEN_HOME': f'{{TOP}}/{name}-parts', {unknown}}}",
            f"site/{name}/{name}-parts/part.txt": "",
            f"site/{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\nLicense: MIT\n",
            f"site/{name}-1.dist-info/RECORD": f"{name}/__init__.py\n{name}/{binary}\n"
            f"{name}/{name}-parts/part.txt\n",
        })  # fmt: skip
    files, report = shipped(program)
    assert warnings(report) == []
    assert {"gen-parts/part.txt", "bin/core-parts/part.txt"} <= files.keys()
    launcher = Path(report["outputs"]["dir"][0], "gen.exe").read_bytes()
    for setting in (
        "=GEN_PLUGIN_PATH\0\1\\gen-parts;\1\\bin\\core-parts\0",
        "=GEN_HOME\0\1\\gen-parts\0",
    ):
        assert setting.encode("utf-16-le") in launcher
