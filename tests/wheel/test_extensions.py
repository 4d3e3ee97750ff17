"""What `import` asks of an extension beyond its libraries, and what the report says of it."""

import re
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.layouts import LIB, uses, verdicts
from lab.wheels import check, doubts, members, repair, wheel

ROOT = Path(__file__).parents[2]
EXT, INIT, IMPORT = "demo/_ext.pyd", "demo/__init__.py", "from ._ext import f\n"
HERE = "import contextlib, ctypes, os\nhere = os.path.dirname(__file__)\n"
ADD = "os.add_dll_directory(here + '/libs')"


@pytest.mark.parametrize(
    ("tag", "suffixes", "is_found"),
    [
        ("cp311-cp311", ["cp311-win_amd64"], True),
        ("cp311-cp311", ["cp310-win_amd64", "cp311-win_amd64"], True),
        ("cp313-cp313t", ["cp313t-win_amd64"], True),
        ("cp37-cp37m", ["cp37-win_amd64"], True),
        ("py3-none", ["cp312-win_amd64"], True),
        ("cp311-cp311", ["cp312-win_amd64"], False),
        ("cp311-cp311", ["cp311-win32"], False),
        ("cp313-cp313t", ["cp313-win_amd64"], False),
        ("cp311-abi3", ["cp311-win_amd64"], False),
        ("cp311-abi3", ["abi3"], False),
        ("py3-none", ["cp312-win_arm64"], False),
    ],
)
@pytest.mark.parametrize("code", ["", IMPORT])
def test_the_suffix_fits_the_tag(tag, suffixes, is_found, code):
    files = {f"demo/_ext.{suffix}.pyd": LIB for suffix in suffixes} | {INIT: code}
    expected = [] if is_found else [f"error missing-library _ext.{suffixes[0]}.pyd"]
    assert verdicts(check(wheel(files, tag=f"{tag}-win_amd64"))) == expected


@pytest.mark.parametrize(
    ("code", "export", "severity"),
    [
        (IMPORT, "PyInit__other", "error"),
        (IMPORT, "g", "error"),
        (IMPORT, "PyModExport__ext", "error"),
        ("from . import m0", "g", "error"),
        ("", "PyInit__other", "error"),
        (f"try:\n    {IMPORT}except ImportError:\n    pass", "PyInit__other", "warning"),
        ("", "g", None),
        (f"{HERE}ctypes.CDLL(here + '/_ext.pyd')", "PyInit__other", None),
    ],
)
def test_a_module_needs_its_entry_point_and_a_plain_library_does_not(code, export, severity):
    files = {f"demo/m{n}.py": f"from . import m{n + 1}" for n in range(20)}
    files |= {"demo/m20.py": IMPORT, INIT: code, EXT: {"exports": [export]}}
    expected = [f"{severity} missing-symbol _ext.pyd"] if severity else []
    assert verdicts(check(wheel(files))) == expected


@pytest.mark.parametrize(
    ("file", "export"),
    [
        ("_ext", "PyModExport__ext"),
        ("lan\u010dm\u00edt", "PyInitU_lanmt_2sa6t"),
        ("sub/__init__", "PyInit_sub"),
    ],
)
def test_other_entry_points(file, export):
    code = f"from .{file.partition('/')[0]} import f".encode()
    files = {INIT: code, f"demo/{file}.pyd": {"exports": [export]}}
    assert verdicts(check(wheel(files, tag="cp315-cp315-win_amd64"))) == []


def package(code):
    return wheel({INIT: f"{HERE}{code}\n{IMPORT}", EXT: uses("a.dll"), "demo/libs/a.dll": LIB})


@pytest.mark.parametrize(
    "code",
    [
        f"h = {ADD}\nh.close()",
        f"with {ADD}:\n    pass",
        f"h = {ADD}\nwith h:\n    pass",
        f"hs = [{ADD}]\nfor h in hs:\n    if h is not None:\n        h.close()",
        f"with contextlib.ExitStack() as stack:\n    stack.enter_context({ADD})",
        "k = ctypes.windll.kernel32\nk.RemoveDllDirectory(k.AddDllDirectory(here + '/libs'))",
    ],
)
def test_a_folder_that_is_closed_too_early_is_found_and_repaired(code):
    path = package(code)
    assert verdicts(check(path)) == ["error missing-library a.dll"]
    assert repair(path).status == 0
    assert b"nativepkg patch" in members(Path("out", path.name))[INIT]
    assert verdicts(check(Path("out", path.name))) == []


@pytest.mark.parametrize(
    ("code", "is_sure"),
    [
        (f"h = {ADD}\n{IMPORT}h.close()", True),
        (f"{ADD}\n{ADD}.close()", True),
        (f"import atexit\natexit.register({ADD}.close)", True),
        (f"import x\nh = {ADD}\nif x.y:\n    h.close()", False),
    ],
)
def test_a_folder_that_is_still_open(code, is_sure):
    result = check(package(code))
    assert (verdicts(result), not doubts(result)) == ([], is_sure)


def test_the_runtime_of_a_required_torch_is_listed_offline():
    files = {INIT: "import torch", EXT: uses("torch_cpu.dll")}
    assert check(wheel(files, ["torch==2.8.0"])).json["requirements"]["vcredist"] == "14.0"
    assert check(wheel({EXT: LIB}, ["numpy"])).json["requirements"]["vcredist"] is None


@pytest.mark.parametrize(
    ("code", "severity"), [("", "note"), ("from .lib import _torio_ffmpeg6", "error")]
)
def test_a_backend_that_a_recipe_calls_optional(code, severity):
    files = {"torio/__init__.py": code, "torio/lib/_torio_ffmpeg6.pyd": uses("avutil-58.dll")}
    result = check(wheel(files, ["torch==2.8.0"]))
    assert [one["severity"] for one in result.findings()] == [severity]


@pytest.mark.parametrize("file", [EXT, "demo/tool.exe"])
def test_the_help_is_for_wheels(file):
    (finding,) = check(wheel({file: uses("a.dll")})).findings()
    assert "wheel repair" in finding["help"] and "bundle" not in finding["help"]
    assert "`--allow missing-library:a.dll`" in finding["help"]


def test_a_huge_source_is_not_read_to_be_patched():
    path = wheel({"top.pyd": uses("a.dll"), "top.pyi": "#" * (5 << 20), "libs/a.dll": LIB})
    result = nativepkg("wheel", "repair", path, "-w", "out")
    assert result.status == 2 and "has more than 4 MiB" in result.stderr


def test_nothing_asks_an_index_for_nativepkg():
    by_name = re.compile(r"""(pipx? install|requires = ).*[ "']nativepkg[\[\"'<>=`\n]""")
    patterns = ("*.md", "docs/*.md", "examples/*/*.toml", "ci/**/*.yml")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file.name for file in files if by_name.search(file.read_text("utf-8"))] == []
