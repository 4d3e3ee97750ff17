"""`check` on conda environments, virtual environments and site-packages folders."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lab import daemons
from lab.cli import nativepkg
from lab.layouts import LIB, check, lay_out, uses, verdicts
from lab.tools import cached, call
from lab.wheels import check as check_wheel
from lab.wheels import doubts, wheel

pytestmark = pytest.mark.lengthy
HERE = "import ctypes, os, settings\nhere = os.path.dirname(__file__)\n"
OPENMP = {"exports": ["f", "__kmpc_fork_call"]}
SITE = "Lib/site-packages/"


def package(name, source="from . import _c", extension=None, files=(), requires=()):
    """An installed distribution, whose `_c.pyd` is made from the keywords `extension`."""
    made = {f"{name}/{path}": content for path, content in dict(files).items()}
    made[f"{name}/__init__.py"] = (HERE + source).encode()
    if extension:
        made[f"{name}/_c.pyd"] = extension | {"exports": ["PyInit__c"]}
    lines = [f"Name: {name}", "Version: 1", *(f"Requires-Dist: {one}" for one in requires)]
    return made | {
        f"{name}-1.dist-info/METADATA": "\n".join(lines).encode(),
        f"{name}-1.dist-info/RECORD": "".join(f"{path},,\r\n" for path in made).encode(),
    }


def in_site(files):
    return {SITE + path: content for path, content in files.items()}


def conda(**packages):
    """An environment of packages, each given as its files and the names of its dependencies."""
    made = {"conda-meta/history": b""}
    for name, (files, *depends) in packages.items():
        record = {"name": name, "version": "3.11.0", "files": list(files), "depends": depends}
        made |= files | {f"conda-meta/{name}-1-0.json": json.dumps(record).encode()}
    return made


@pytest.mark.parametrize("at", ["", SITE])
def test_a_conda_environment_is_activated(at):
    library = {"Library/bin/a.dll": LIB}
    user = in_site(package("demo", extension=uses("a.dll"))) | {"Scripts/demo.exe": uses("a.dll")}
    assert verdicts(check(conda(a=(library,), demo=(user, "a >=1")), at=at)) == []
    Path("bundle/Library/bin/a.dll").unlink()
    assert verdicts(check({}, at=at)) == ["error missing-library a.dll"]


def test_only_the_programs_that_were_asked_for_must_start():
    files = conda(
        app=({"Library/bin/app.exe": uses("a.dll")}, "tool 1.*", "python"),
        tool=({"Library/bin/tool.exe": uses("b.dll")},),
        python=({"python.exe": uses("c.dll"), "DLLs/_ssl.pyd": uses("d.dll")},),
    )
    files |= in_site(package("demo", "", files={"helper.exe": uses("e.dll")}))
    findings = check(files).findings()
    assert [(one["severity"], one["importers"]) for one in findings] == [
        ("error", ["Library/bin/app.exe"]),
        ("error", ["DLLs/_ssl.pyd", "python.exe"]),
        ("warning", ["Library/bin/tool.exe"]),
        ("warning", [f"{SITE}demo/helper.exe"]),
    ]
    assert findings[1]["message"] == "`c.dll` and `d.dll` are missing"


def test_a_damaged_record_is_named():
    result = nativepkg("check", lay_out(conda() | {"conda-meta/a.json": b"{", "a.dll": LIB}))
    assert result.status == 2 and "a.json` is not valid JSON" in result.stderr


@pytest.mark.parametrize(("others", "expected"), [("false", ["error"]), ("true", [])])
def test_a_virtual_environment_has_only_what_is_installed(others, expected):
    config = f"\ufeffversion = 3.11.7\r\ninclude-system-site-packages = {others}\r\n"
    demo = package("demo", "import torch", uses("torch_cpu.dll"), requires=["torch", "a >dev"])
    files = in_site(demo) | {"pyvenv.cfg": config.encode(), "Scripts/python.exe": {}}
    assert [one["severity"] for one in check(files).findings()] == expected


def test_a_package_for_another_python():
    files = in_site(package("demo", extension=uses("python310.dll")))
    files |= {"pyvenv.cfg": b"version_info = 3.12.1", "Scripts/python.exe": {}}
    assert verdicts(check(files)) == ["error missing-library python310.dll"]


@pytest.mark.parametrize(("requires", "is_found"), [([], False), (["other"], True)])
def test_code_that_cannot_be_followed_reaches_only_related_packages(requires, is_found):
    source = "os.add_dll_directory(settings.folder)\nfrom . import _c"
    files = package("demo", source, uses("a.dll"), requires=requires)
    files |= package("other", extension=uses("a.dll"), files={"a.dll": LIB})
    messages = [one["message"] for one in check(files).findings()]
    assert messages == ([] if is_found else ["`a.dll` is missing"])


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("def fast():\n    try:\n        from . import _c\n    except: pass", "warning"),
        ("def fast():\n    from . import _c", "error"),
        ("try:\n    from . import _c\nexcept ImportError as e:\n    failure = e", "error"),
    ],
)
def test_an_extension_that_is_only_tried(source, severity):
    files = package("demo", source, uses("a.dll"))
    assert verdicts(check(files)) == [f"{severity} missing-library a.dll"]


@pytest.mark.parametrize(
    ("source", "severity"),
    [("from . import _c", "warning"), ("from . import _c, more", "error"), ("", "error")],
)
def test_an_extension_that_its_package_imports_without(source, severity):
    files = package("demo", source, LIB, {"more.pyd": uses("a.dll", exports=["PyInit_more"])})
    assert verdicts(check(files)) == [f"{severity} missing-library a.dll"]


def old_runtime_and_its_victim():
    runtime = {"exports": ["f", "_Mtx_lock"], "version": (14, 26, 0, 0)}
    files = package("gui", extension=uses("msvcp140.dll"), files={"msvcp140.dll": runtime})
    modern = uses(imports={"msvcp140.dll": ["_Mtx_lock"]}, linker=(14, 42))
    return files | package("net", extension=modern)


def test_a_clash_names_the_order_that_avoids_it():
    (finding,) = check(old_runtime_and_its_victim(), "--assume", "vcredist").findings()
    assert (finding["severity"], finding["code"]) == ("warning", "old-runtime")
    assert finding["message"] == "importing `gui` first breaks `net`"
    assert finding["help"].startswith("import `net` before `gui`")


@pytest.mark.parametrize(("order", "severity"), [("gui, net", "error"), ("net, gui", "warning")])
def test_a_package_that_imports_both(order, severity):
    files = old_runtime_and_its_victim() | package("app", f"import {order}")
    assert verdicts(check(files, "--assume", "vcredist")) == [
        f"{severity} old-runtime msvcp140.dll"
    ]


@pytest.mark.parametrize(
    ("first", "second", "helps"),
    [
        (["f", "g"], ["f", "g", "h"], []),
        (["f"], ["f", "g"], ["import `two` before `one`"]),
        (["f"], ["g"], ["the other order fails too"] * 2),
    ],
)
def test_two_files_of_one_name(first, second, helps):
    files = package("one", extension=uses("a.dll"), files={"a.dll": {"exports": first}})
    needs = uses(imports={"a.dll": ["g"]})
    files |= package("two", extension=needs, files={"a.dll": {"exports": second}})
    assert [one["help"][:25] for one in check(files).findings()] == helps


@pytest.mark.parametrize(("source", "severity"), [("", "warning"), ("import one", "error")])
def test_two_openmp_runtimes_only_fail_in_one_process(source, severity):
    files = package("one", extension=uses("omp1.dll"), files={"omp1.dll": OPENMP})
    files |= package("two", source, uses("omp2.dll"), {"omp2.dll": OPENMP})
    assert verdicts(check(files)) == [f"{severity} duplicate-runtime omp2.dll"]


def test_one_back_end_is_enough():
    cores = {f"libtorchcodec_core{n}.dll": uses(f"avutil-{n}.dll", f"av{n}.dll") for n in (6, 7)}
    (finding,) = check(package("torchcodec", "", files=cores)).findings()
    assert "needs one of its 2 back ends" in finding["message"]
    assert finding["notes"][0] == "back end 6 lacks `av6.dll` and `avutil-6.dll`"
    assert len(check({"torchcodec/av6.dll": LIB}).findings(severity="error")) == 1
    assert verdicts(check({"torchcodec/avutil-6.dll": LIB})) == []


def test_a_preloaded_library_that_nothing_calls_loads_nothing():
    source = "ctypes.CDLL(os.path.join(here, 'cudnn64_9.dll'))"
    result = check(package("demo", source, LIB, {"cudnn64_9.dll": LIB}))
    assert {one["severity"] for one in result.findings()} == {"note"}


@pytest.mark.parametrize(
    ("requirement", "is_left"), [("core==1.0", True), ("core>=1.0", False), ("torch==1.0", False)]
)
def test_a_library_is_left_to_the_other_half_of_a_split_package(requirement, is_left):
    result = check_wheel(wheel({"demo/_c.pyd": uses("a.dll")}, [requirement]))
    assert (result.json["ok"], "required package core" in doubts(result)) == (is_left, is_left)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "library"), [("win-64", "Library/bin/sqlite3.dll"), ("linux-64", "bin/openssl")]
)
def test_a_real_conda_environment_has_no_error(platform, library, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_OVERRIDE_WIN", "10")
    # micromamba damages `_tkinter.pyd` by writing a long prefix into it.
    with tempfile.TemporaryDirectory() as short:
        create = ["create", "-qy", "-p", f"{short}/e", "-c", "conda-forge", "--no-pyc"]
        daemons.micromamba(tmp_path, *create, "--platform", platform, "python=3.11")
        result = check_wheel(f"{short}/e")
    assert [one["message"] for one in result.findings(severity="error")] == []
    assert result.json["platform"] == platform
    assert library in [module["path"] for module in result.json["modules"]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from . import _c", ["error missing-library _c.pyd"]),
        ("try:\n from . import _c\nexcept ImportError:\n pass", ["warning missing-library _c.pyd"]),
        ("", []),
    ],
)
def test_an_extension_that_was_removed(source, expected):
    files = package("demo", source, LIB, {"_c.pyi": b""}) | package("other", extension=LIB)
    del files["demo/_c.pyd"]
    assert verdicts(check(files)) == expected


@pytest.mark.parametrize(
    ("files", "is_needed"),
    [
        ({"_c.py": b"x = 1"}, False),
        ({"_c.py": b"load(resource_filename(__name__, '_c.pyd'))"}, True),
        ({"_c.py": b"", "_d.pyd": {"exports": ["PyInit__d"], "strings": ["demo._c"]}}, True),
        ({"_c.py": b"", "_d.pyd": {"exports": ["PyInit__d"], "strings": ["demo._core"]}}, False),
    ],
)
def test_source_takes_the_place_of_a_removed_extension_only_for_source(files, is_needed):
    files = package("demo", extension=LIB, files=files) | package("other", extension=LIB)
    del files["demo/_c.pyd"]
    assert verdicts(check(files)) == ["error missing-library _c.pyd"] * is_needed


@pytest.mark.slow
@pytest.mark.not_on_windows("it imports the extensions for Linux")
@pytest.mark.parametrize("removed", ["", "black/nodes.*.so", "*__mypyc.*.so"])
def test_a_real_package_from_mypyc_needs_its_extensions(removed):
    def fill(folder):
        call(sys.executable, "-m", "pip", "install", "-q", "--target", folder, "black==24.10.0")

    site = Path(shutil.copytree(cached(f"site/black-{sys.implementation.cache_tag}", fill), "site"))
    gone = list(site.glob(removed)) if removed else []
    for file in gone:
        file.unlink()
    job = "import black; black.format_str('def f(a): pass', mode=black.Mode())"
    done = subprocess.run([sys.executable, "-ESc", job], cwd=site, capture_output=True)
    errors = {one["library"] for one in check_wheel(site).findings(severity="error")}
    assert (done.returncode == 0, errors) == (not removed, {file.name for file in gone})


def test_a_folder_of_packages_is_for_one_python():
    files = {}
    for name, tag in {"a": "cp311", "b": "cp311", "c": "cp312"}.items():
        files |= package(name, files={f"_c.{tag}-win_amd64.pyd": {"exports": ["PyInit__c"]}})
        files[f"{name}-1.dist-info/WHEEL"] = f"Tag: {tag}-{tag}-win_amd64".encode()
    assert verdicts(check(files)) == ["error missing-library _c.cp312-win_amd64.pyd"]


@pytest.mark.parametrize(
    ("program", "commands", "severity"),
    [
        ("demo/tool.exe", "", "warning"),
        ("demo/tool.exe", "[console_scripts]\ntool = demo:run", "error"),
        ("demo-1.0.data/scripts/tool.exe", "", "error"),
    ],
)
def test_a_wheels_helper_may_never_be_started(program, commands, severity):
    files = {"demo/_c.pyd": LIB, "demo-1.0.dist-info/entry_points.txt": commands}
    (finding,) = check_wheel(wheel(files | {program: uses("a.dll")})).findings()
    assert finding["severity"] == severity


def test_advice_names_the_command_that_takes_search():
    files = {"app.exe": uses("libwinpthread-1.dll")}
    assert "give `nativepkg bundle`" in check(files).findings()[0]["help"]
    assert "give `nativepkg wheel repair`" in check_wheel(wheel(files)).findings()[0]["help"]
