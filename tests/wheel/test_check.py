"""`check` on wheels and site-packages folders."""

import zipfile
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.layouts import LIB, lay_out, uses, verdicts
from lab.wheels import check, doubts, wheel

EXT, INIT = "demo/_ext.pyd", "demo/__init__.py"
HERE = "import ctypes, glob, os, sys\nlibs = os.path.join(os.path.dirname(__file__), 'libs')\n"
ADD = "os.add_dll_directory(libs)\n"
MISSING = ["error missing-library a.dll"]
CPP = "?sizes@Tensor@at@@QEBAXXZ"
PARTS = ["graph", "ops", "cnn", "adv", "heuristic"]
PARTS += ["engines_precompiled", "engines_runtime_compiled"]


def package(code, **more):
    files = {INIT: HERE + code, EXT: uses("a.dll"), "demo/libs/a.dll": LIB}
    return wheel(files | {f"demo/{name}.py": text for name, text in more.items()})


def torch(version="2.9.1", exports=("f", CPP), folder="index"):
    files = {"torch/__init__.py": "", "torch/lib/torch_cpu.dll": {"exports": exports}}
    return wheel(files, name="torch", version=version, folder=folder)


def on_torch(requirement="torch==2.9.1", symbol="f", code="import torch\n", also=()):
    extension = uses(*also, imports={"torch_cpu.dll": [symbol]})
    return wheel({INIT: code, EXT: extension}, filter(None, [requirement]))


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("index").absolute()))


@pytest.mark.parametrize(
    "code",
    [
        ADD,
        f"if sys.platform == 'win32' and sys.version_info >= (3, 8):\n    {ADD}",
        "def prepare(folder=libs):\n    os.add_dll_directory(folder)\nprepare()\n",
        "from pathlib import Path\nos.add_dll_directory(str(Path(__file__).parent / 'libs'))",
        "from os import add_dll_directory as add\nadd(f'{__path__[0]}/libs')",
        "with os.add_dll_directory(libs):\n    from . import _ext\n",
        "ctypes.CDLL(os.path.join(libs, 'a.dll'))",
        "for path in glob.glob(libs + '/*.dll'):\n    ctypes.WinDLL(path)",
        "ctypes.windll.kernel32.LoadLibraryExW(libs + '\\\\a.dll', None, 0x1100)",
        f"try:\n    from . import _ext\nexcept ImportError:\n    {ADD}    from . import _ext\n",
        "os.add_dll_directory(os.environ.get('DEMO_LIBS', libs))",
    ],
)
def test_code_that_makes_a_library_found(code):
    result = check(package(code))
    assert (verdicts(result), doubts(result)) == ([], "")


@pytest.mark.parametrize(
    "code",
    [
        "",
        f"# {ADD}",
        f"from . import _ext\n{ADD}",
        f"if sys.platform == 'linux':\n    {ADD}",
        f"def never():\n    {ADD}",
        "os.environ['PATH'] = libs + os.pathsep + os.environ['PATH']",
        "with os.add_dll_directory(libs):\n    pass",
        "os.add_dll_directory('C:/build/libs')",
        f"if 'DEMO_HOME' in os.environ:\n    {ADD}",
        f"from . import user\n{ADD}",
    ],
)
def test_code_that_does_not(code):
    assert verdicts(check(package(code, user="from . import _ext"))) == MISSING


@pytest.mark.parametrize(
    "code",
    [
        "import settings\nos.add_dll_directory(settings.folder())",
        f"import settings\nif settings.enabled:\n    {ADD}",
        f"class Setup:\n    def __init__(self):\n        {ADD}Setup()",
        f"def load():\n    {ADD}__all__ = ['load']",
        "def broken(:",
    ],
)
def test_what_cannot_be_worked_out_is_unchecked(code):
    result = check(package(code))
    assert verdicts(result) == []
    assert "for `a.dll`: it is only found if" in doubts(result)


def test_an_unknown_folder_does_not_excuse_a_library_that_is_nowhere():
    files = {INIT: "import os, x\nos.add_dll_directory(x.y)", EXT: uses("a.dll")}
    assert verdicts(check(wheel(files, ["numpy"]))) == MISSING


def test_a_long_chain_of_imports_is_followed():
    chain = {f"m{n}": f"from . import m{n + 1}" for n in range(60)}
    assert verdicts(check(package("from . import m0", **chain, m60=HERE + ADD))) == []


def test_the_source_is_never_run_and_never_hangs():
    code = "open('ran', 'w').write('x')\nx = 'a'\n" + "x = x + x\n" * 80
    code += f"def f():\n    f(); f(); f()\nwhile True:\n    pass\nf()\n{ADD}"
    assert check(package(code)).json["ok"]
    assert not Path("ran").exists()


def test_a_load_of_an_absent_file_fails_the_import():
    result = check(package(f"{ADD}ctypes.CDLL(os.path.join(libs, 'gone.dll'))"))
    assert verdicts(result) == ["error missing-library gone.dll"]
    assert "`demo/__init__.py:4`" in result.findings()[0]["notes"][0]


def test_a_library_that_ctypes_loads_is_a_root():
    files = {
        INIT: HERE + "ctypes.CDLL(libs + '/b.dll')",
        EXT: LIB,
        "demo/libs/b.dll": uses("a.dll"),
    }
    assert verdicts(check(wheel(files))) == MISSING


def test_the_load_order_file_of_an_old_delvewheel():
    code = """
with open(os.path.join(libs, '.load-order-demo-1.0')) as file:
    load_order = file.read().split()
for lib in load_order:
    ctypes.WinDLL(os.path.join(libs, lib))
"""
    files = {
        INIT: HERE + code,
        EXT: uses("a.dll", "b.dll"),
        "demo/libs/.load-order-demo-1.0": "b.dll",
    }
    files |= {"demo/libs/a.dll": LIB, "demo/libs/b.dll": LIB}
    assert verdicts(check(wheel(files))) == MISSING


def test_data_folders_and_pth_files_are_installed():
    files = {
        "demo-1.0.data/platlib/top.pyd": uses("a.dll"),
        "demo-1.0.data/data/Library/bin/a.dll": LIB,
        "demo.pth": "import os, sys; os.add_dll_directory(os.path.join(sys.prefix, 'Library/bin'))",
    }
    assert verdicts(check(wheel(files))) == []
    del files["demo.pth"]
    assert verdicts(check(wheel(files))) == MISSING


@pytest.mark.parametrize(
    ("tag", "library", "is_there"),
    [
        ("cp311-cp311", "python311.dll", True),
        ("cp311-cp311", "vcruntime140_1.dll", True),
        ("cp313-cp313t", "python313t.dll", True),
        ("cp39-abi3", "python3.dll", True),
        ("cp39-abi3", "python39.dll", False),
        ("cp312-cp312", "python311.dll", False),
        ("cp37-cp37m", "vcruntime140_1.dll", False),
        ("cp311-cp311", "msvcp140.dll", False),
    ],
)
def test_what_python_supplies(tag, library, is_there):
    result = check(wheel({EXT: uses(library)}, tag=f"{tag}-win_amd64"))
    assert verdicts(result) == ([] if is_there else [f"error missing-library {library}"])


def test_the_tag_names_the_machine():
    result = check(wheel({EXT: LIB}, tag="cp311-cp311-win_arm64"))
    assert verdicts(result) == ["error wrong-machine _ext.pyd"]


@pytest.mark.parametrize(
    ("code", "missing"),
    [(ADD, 4), (f"{ADD}for path in glob.glob(libs + '/*'):\n    ctypes.CDLL(path)", 0)],
)
def test_parts_that_are_loaded_by_name_need_more_than_a_folder(code, missing):
    files = {f"demo/libs/cudnn_{part}64_9.dll": LIB for part in PARTS}
    files |= {"demo/libs/cudnn64_9.dll": LIB, EXT: uses("cudnn64_9.dll"), INIT: HERE + code}
    errors = check(wheel(files)).findings(severity="error")
    assert len(errors) >= missing and bool(errors) == bool(missing)
    assert all((one["code"], one["kind"]) == ("missing-library", "runtime") for one in errors)


def test_offline_a_required_package_is_unchecked():
    result = check(on_torch(also=["msvcp140.dll"]))
    assert verdicts(result) == []
    assert "for `torch_cpu.dll`: it is left to the required package torch" in doubts(result)
    assert result.json["requirements"]["vcredist"] == "14.0"


@pytest.mark.parametrize("requirement", [None, "torch; sys_platform=='linux'", "torch; extra=='t'"])
def test_a_requirement_that_does_not_apply_supplies_nothing(requirement):
    result = check(on_torch(requirement))
    assert verdicts(result) == ["error missing-library torch_cpu.dll"]
    assert "add `torch==VERSION`" in result.findings()[0]["help"]


@pytest.mark.parametrize("code", ["", "from . import _ext\nimport torch"])
@pytest.mark.parametrize("flags", [[], ["--against", "torch==2.9.1"]])
def test_an_extension_that_can_be_imported_before_torch(index, code, flags):
    torch()
    (finding,) = check(on_torch(code=code), *flags).findings()
    assert (finding["severity"], finding["library"]) == ("error", "torch_cpu.dll")
    assert any("can be imported before `torch`" in note for note in finding["notes"])


def test_against_resolves_every_symbol(index):
    torch(), torch("2.4.0", ["g"])
    assert verdicts(check(on_torch(), "--against", "torch==2.9.1")) == []
    assert verdicts(check(on_torch(), "--against", "libtorch==2.9.1")) == []
    (finding,) = check(on_torch(), "--against", "torch==2.4.0").findings()
    assert (finding["code"], finding["symbols"]) == ("missing-symbol", ["f"])


def test_the_runtime_that_torch_needs_is_the_customers_to_install():
    files = {
        "torch/__init__.py": "",
        "torch/lib/torch_cpu.dll": uses("msvcp140.dll", linker=(14, 42)),
    }
    result = check(on_torch(), "--against", wheel(files, name="torch", version="2.9.1"))
    assert (verdicts(result), result.json["requirements"]["vcredist"]) == ([], "14.42")


def test_cuda_libraries_of_torch_are_unchecked():
    result = check(on_torch(also=["c10_cuda.dll", "cudart64_12.dll"]), "--against", torch())
    assert verdicts(result) == []
    assert "`c10_cuda.dll` and `cudart64_12.dll`: only a CUDA build of torch" in doubts(result)


@pytest.mark.parametrize(
    ("versions", "is_wide"),
    [("==2.9.1", False), ("==2.9.*", False), (">=2.9,<2.10", False), ("~=2.9.0", False),
     ("", True), (">=2.9.1", True), ("~=2.9", True), ("<2.10", True), (">=2.8,<2.10", True)],
)  # fmt: skip
def test_a_range_over_which_cpp_symbols_change(versions, is_wide):
    result = check(on_torch(f"torch{versions}", CPP))
    assert verdicts(result) == (["error missing-symbol torch_cpu.dll"] if is_wide else [])


def test_a_c_interface_is_held_against_the_oldest_release_in_the_range(index):
    newest, _, _ = torch(), torch("2.4.0"), torch("2.1.0", ["g"])
    assert verdicts(check(on_torch("torch>=2.4"), "--against", "torch==2.9.1")) == []
    (finding,) = check(on_torch("torch>=2.0"), "--against", "torch==2.9.1").findings()
    assert "torch 2.1.0, which lacks 1 symbol" in finding["notes"][0]
    assert "only 2.9.1 was checked" in doubts(check(on_torch("torch>=2.0"), "--against", newest))


def test_any_project_can_supply_what_it_has_loaded(index):
    files = {"base/__init__.py": "from . import core", "base/core.pyd": uses("a.dll")}
    wheel(files | {"base/a.dll": LIB}, name="base", version="3.0", folder="index")
    user = {INIT: "import base", EXT: uses("a.dll")}
    assert verdicts(check(wheel(user, ["base==3.0"]), "--against", "base")) == []
    assert verdicts(check(wheel(user), "--against", "base")) == ["warning missing-library a.dll"]
    assert verdicts(check(wheel(user | {INIT: ""}, ["base==3.0"]), "--against", "base")) == MISSING


def test_a_second_openmp_beside_that_of_torch():
    openmp = {"exports": ["f", "__kmpc_fork_call"]}
    files = {"torch/__init__.py": "", "torch/lib/libiomp5md.dll": openmp}
    host = wheel(files, name="torch", version="2.9.1")
    own = {INIT: "import torch", EXT: uses("omp-1234.dll"), "demo/omp-1234.dll": openmp}
    result = check(wheel(own, ["torch==2.9.1"]), "--against", host)
    assert verdicts(result) == ["error duplicate-runtime omp-1234.dll"]


def test_a_site_packages_folder():
    with zipfile.ZipFile(package(ADD)) as archive:
        archive.extractall("site")
    assert verdicts(check("site")) == []
    lay_out({"other/__init__.py": b"", "other/x.pyd": uses("a.dll")}, "site")
    assert [one["module"] for one in check("site").findings()] == ["other/x.pyd"]


def test_a_folder_of_packages_with_no_windows_binary_is_no_success():
    folder = lay_out({INIT: b"", "demo-1.0.dist-info/METADATA": b"", "demo/_ext.so": b"text"})
    assert nativepkg("check", folder).status != 0


def test_a_pure_wheel_passes():
    assert check(wheel({INIT: ""}, tag="py3-none-any")).json["modules"] == []


@pytest.mark.parametrize(
    ("keywords", "flags", "words"),
    [
        ({"tag": "cp311-cp311-macosx_11_0_arm64"}, [], "not for Windows"),
        ({"requires": ["torch >> 2"]}, [], "METADATA` has a requirement that pip refuses"),
        ({}, ["--against", "nothing==1"], "list no wheel of nothing==1"),
        ({}, ["--against", "gone.whl"], "`gone.whl` does not exist"),
    ],
)
def test_bad_input(keywords, flags, words):
    result = nativepkg("check", wheel({EXT: LIB}, **keywords), *flags)
    assert result.status == 2
    assert words in result.stderr and "help:" in result.stderr
