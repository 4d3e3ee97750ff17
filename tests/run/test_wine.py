"""`nativepkg test` on real programs under Wine."""

import shutil
import time
from pathlib import Path

import pytest

from lab import pe, upstream
from lab.actor import actor
from lab.cli import nativepkg
from lab.tools import tool

pytestmark = [
    pytest.mark.slow,
    pytest.mark.not_on_windows("Wine is only used away from Windows"),
]


@pytest.fixture(autouse=True)
def _one_prefix(_isolated, monkeypatch):
    tool("wine")
    monkeypatch.setenv("NATIVEPKG_CACHE", str(upstream.shared_cache()))
    monkeypatch.delenv("DISPLAY", raising=False)


@pytest.fixture
def app(tmp_path):
    return actor(tmp_path / "app" / "app.exe").parent


def faults(result):
    return [(finding["code"], finding["library"]) for finding in result.findings()]


def origins(result):
    return {one["path"].lower(): one["origin"] for one in result.json["loaded"]}


def on_drive_z(path):
    return "Z:" + str(path).replace("/", "\\")


def test_the_example_is_bundled_and_passes_its_own_test(tmp_path):
    example = Path(__file__).parents[2] / "recipes" / "myapp"
    shutil.copytree(example, "recipes/myapp", ignore=shutil.ignore_patterns("build"))
    bundled = nativepkg("bundle", "recipes/myapp", "--json")
    assert bundled.status == 0, bundled.stderr

    result = nativepkg("test", bundled.json["outputs"]["zip"][0], "--json")

    assert result.status == 0
    assert "7 10 15 22" in result.json["output"]
    assert {path for path, origin in origins(result).items() if origin != "system"} == {
        *("c10.dll", "torch_cpu.dll", "libiomp5md.dll"),
        *("msvcp140.dll", "vcruntime140.dll", "vcruntime140_1.dll"),
    }
    assert result.json["recipe_lines"] == []


def test_a_zip_runs_in_an_awkward_folder_with_a_clean_environment(app, tmp_path):
    archive = shutil.make_archive("app", "zip", tmp_path, "app")
    theirs = {"WINEPREFIX": tmp_path / "theirs", "WINEPATH": "C:\\tools", "SECRET": "1"}
    words = ["where", "env=SECRET", "env=PATH", "whisper=half ", "load=version", "say=\x1b[2J"]

    result = nativepkg("test", archive, "--expect", "half", "--", *words, env=theirs)

    assert result.status == 0
    where, secret, path, escaped = result.stdout.splitlines()[1:5]
    assert where == "  | C:\\Prüfung für José\\app.exe"
    assert secret == "  | SECRET=(unset)"
    assert all(part.lower().startswith("c:\\windows") for part in path[9:].split(";"))
    assert escaped == "  | half \\x1b[2J"
    assert "passed: `app.exe` exited with 0 on Wine" in result.stdout
    assert not (tmp_path / "theirs").exists()


def test_a_single_program_takes_its_surroundings_and_wines_own_zlib_is_no_fault(app):
    (app / "models").mkdir()
    (app / "models" / "net.pt").touch()

    result = nativepkg("test", app / "app.exe", "--json", "--", "read=models/net.pt", "window")

    assert result.status == 0
    assert set(origins(result).values()) == {"system"}


def test_libraries_from_outside_fail_it_in_a_child_too(app, tmp_path):
    stray = pe.dll(tmp_path / "build" / "stray.dll", exports=["f"])
    actor(app / "child.exe")
    child = f"run=child.exe need={on_drive_z(stray)}"

    result = nativepkg("test", app, "--json", "--", "app", child)

    assert (result.status, result.json["status"]) == (1, 0)
    assert [(one["code"], one["library"], one["importers"]) for one in result.findings()] == [
        ("outside-library", "stray.dll", ["child.exe"]),
    ]


def test_a_probe_does_not_find_what_only_wine_has(app):
    probing = nativepkg("test", app, "--json", "--", "load=wintab32", "need=d3d11", "window")
    needing = nativepkg("test", app, "--json", "--", "need=d3dx9_43")

    assert probing.status == 0
    assert set(origins(probing).values()) == {"system"}
    assert (needing.status, needing.json["status"]) == (1, 126)
    assert needing.json["recipe_lines"] == ['include = ["d3dx9_43.dll"]']


def test_an_import_that_only_wine_has_is_outside_unless_it_is_allowed(app):
    pe.dll(app / "pen.dll", imports={"wintab32.dll": ["WTInfoW"]})

    def run(name):
        allow = f"--allow=outside-library:{name}"
        return nativepkg("test", app, allow, "--json", "--", "need=pen.dll")

    other, allowed = run("other.dll"), run("wintab32.dll")

    assert (other.status, faults(other)) == (1, [("outside-library", "wintab32.dll")])
    assert (allowed.status, [one["severity"] for one in allowed.findings()]) == (0, ["note"])


@pytest.mark.parametrize(("ending", "status"), [("exit=0xe06d7363", 2), ("exit=0", 0)])
def test_winrt_probes_are_wines_lack_and_nothing_to_ship(app, ending, status):
    probes = ["load=Windows.UI.ViewManagement.dll", "load=Windows.dll"]

    result = nativepkg("test", app, "--json", "--", *probes, ending)

    assert (result.status, result.json["recipe_lines"]) == (status, [])
    assert ("`Windows.UI.ViewManagement`" in str(result.json["inconclusive"])) == bool(status)


def test_wines_zlib_is_outside_once_the_bundle_asks_for_it(app):
    pe.dll(app / "png.dll", imports={"zlib1.dll": ["zlibVersion"]})

    result = nativepkg("test", app, "--json", "--", "need=png.dll")

    assert faults(result) == [("outside-library", "zlib1.dll")]


def test_wines_msvc_runtime_does_not_hide_a_missing_one(tmp_path):
    pe.exe(tmp_path / "app.exe", imports={"core.dll": ["f"]})
    pe.dll(tmp_path / "core.dll", exports=["f"], imports={"VCRUNTIME140.dll": ["memcpy"]})

    result = nativepkg("test", "app.exe", "--json")

    assert faults(result) == [("missing-library", "vcruntime140.dll"), ("exit-status", "app.exe")]
    assert result.json["status"] == 0xC0000135
    assert result.json["status_name"] == "STATUS_DLL_NOT_FOUND"


def test_a_missing_export_fails_it_though_nothing_calls_it(app):
    pe.dll(app / "plugin.dll", imports={"dep.dll": ["f", "gone", "#9"]})
    pe.dll(app / "dep.dll", exports=["f"])

    result = nativepkg("test", app, "--json", "--", "need=plugin.dll")

    assert (result.status, result.json["status"]) == (1, 0)
    (finding,) = result.findings()
    assert (finding["code"], finding["module"]) == ("missing-symbol", "plugin.dll")
    assert sorted(finding["symbols"]) == ["#9", "gone"]


@pytest.mark.parametrize(
    ("word", "status"), [("crash", 0xC0000005), ("exit=0xC0000409", 0xC0000409), ("exit=256", 256)]
)
def test_the_exit_status_keeps_all_of_its_bits(app, word, status):
    result = nativepkg("test", app, "--json", "--", word)

    assert (result.status, result.json["status"]) == (1, status)
    assert faults(result) == [("exit-status", "app.exe")]


def test_unknown_run_time_loads_become_recipe_lines(app):
    pe.dll(app / "codec.dll", imports={"helper.dll": ["f"]})
    pe.dll(app / "helper.dll", exports=["f"])
    pe.dll(app / "filters" / "blur.dll", exports=["f"])
    names = ["codec", "filters\\blur.dll", "absent.dll", "extra\\gone.dll", "nvcuda.dll", "winmm"]

    result = nativepkg("test", app, "--json", "--", *(f"load={name}" for name in names))

    assert result.status == 0
    assert result.json["recipe_lines"] == [
        'include = ["codec.dll", "absent.dll"]',
        'plugins = { "filters" = ["filters/blur.dll"], "extra" = ["extra/gone.dll"] }',
    ]


def test_the_time_limit_ends_detached_children_too(app, tmp_path):
    beat = tmp_path / "beat"
    child = f"detach=app.exe beat={on_drive_z(beat)}"

    result = nativepkg("test", app, "--timeout", 3, "--json", "--", child, "hang")

    assert faults(result) == [("timeout", "app.exe")]
    assert result.json["status"] is None
    beat.unlink()
    time.sleep(0.5)
    assert not beat.exists()


def test_a_window_passes_by_staying_open_but_not_on_a_message_box(tmp_path):
    program = actor(tmp_path / "viewer.exe", window=True)

    stayed = nativepkg("test", program, "--timeout", 3, "--", "window", "hang")
    stuck = nativepkg("test", program, "--timeout", 3, "--json", "--", "box=no plugin")

    assert stayed.status == 0
    assert "`viewer.exe` stayed open for 3 s" in stayed.stdout
    assert faults(stuck) == [("message-box", "viewer.exe")]
    assert stuck.findings()[0]["details"] == ["no plugin"]


def test_an_early_exit_and_wrong_output_are_both_reported(app):
    result = nativepkg("test", app, "--stays-open", "--expect", "42", "--json", "--", "say=41")

    assert faults(result) == [("exited-early", "app.exe"), ("unexpected-output", "app.exe")]


def test_what_only_wine_lacks_is_not_blamed_on_the_bundle():
    result = nativepkg("test", pe.exe("app.exe", imports={"nvcuda.dll": ["cuInit"]}))

    assert result.status == 2
    assert "inconclusive: Wine lacks `nvcuda.dll`" in result.stdout


def test_a_program_for_another_processor_is_refused():
    result = nativepkg("test", pe.exe("app.exe", machine="arm64"))

    assert result.status == 2
    assert "cannot run arm64 programs" in result.stderr
