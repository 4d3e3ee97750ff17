"""`NAME-doctor.exe`, run under Wine from a folder with spaces and letters outside ASCII."""

import getpass
import os
import select
import shutil
import subprocess
import sys
import tomllib
import zlib
from base64 import b64decode
from pathlib import Path

import pytest

from lab import wine
from lab.doctor import (
    GPU_PACK,
    MANIFEST,
    damaged_manifests,
    findings,
    nvcuda,
    put_in_pack,
    with_doctor,
)
from lab.manual import ROOT
from lab.pe import dll, exe, fatbin, many_libraries, mingw
from lab.project import recipe
from lab.tools import call, tool

pytestmark = [pytest.mark.slow, pytest.mark.not_on_windows("the machine's own driver would answer")]

KERNELS = {".nv_fatb": fatbin(sass=[75, 86], ptx=[86], isa=(8, 7))}
ON_LOAD = "#include <windows.h>\nint f(void) {{ return 0; }}\nint DllMain(void *a, int b) {{ {} }}"


def doctor(folder, **env):
    return wine.run(folder / "app-doctor.exe", "--report", "report.txt", cwd=".", env=env)


def on_path(folder):
    return "Z:" + str(Path(folder).absolute()).replace("/", "\\")


def product(more=""):
    exe("app.exe", imports={"top.dll": ["f"]})
    dll("top.dll", exports=["f"], imports={"base.dll": ["f"]})
    if not Path("base.dll").exists():
        dll("base.dll", exports=["f"])
    Path("modèle 😀.bin").write_bytes(b"weights")
    return with_doctor(recipe(f'[bundle]\nprograms = "app.exe"\ndata = "*.bin"\n{more}'))


def gpu_product(how):
    exe("app.exe", **{how: {"kernels.dll": ["f"]}})
    dll("kernels.dll", exports=["f"], sections=KERNELS)
    return with_doctor("app.exe")


def test_the_stored_programs_are_those_of_their_source(tmp_path):
    def images(file):
        stored = tomllib.loads(file.read_text())
        return {machine: zlib.decompress(b64decode(data)) for machine, data in stored.items()}

    tool("clang-19")
    call(sys.executable, ROOT / "ci/update-launchers.py", tmp_path)

    for file in ("windows/launchers.toml", "doctor/doctors.toml"):
        assert images(tmp_path / file) == images(ROOT / "src/nativepkg/bundle" / file)


def test_a_whole_bundle_passes_and_the_report_has_no_user_name():
    parent = Path(f"Users/Zoë Doe/{getpass.getuser().upper()}'s things")
    parent.mkdir(parents=True)
    folder = product().rename(parent / "Mój program")
    shipped = sorted(os.listdir(folder))

    result = doctor(folder)
    unasked = wine.run(folder / "app-doctor.exe")

    assert findings(result) == []
    assert "5 of 5 files are intact" in result.stdout
    report = Path("report.txt").read_text("utf-8")
    assert result.stdout.startswith(report)
    assert "\\Users\\<user>\\<user>\\Mój program\n" in report
    assert unasked.stdout.endswith("\\app-doctor-report.txt\n")
    assert sorted(os.listdir(folder)) == shipped


def test_a_console_of_its_own_stays_open_until_enter():
    import termios

    command = [tool("wine"), product() / "app-doctor.exe"]
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 200))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(command, env=os.environ | wine.environment(), **streams)
    try:
        shown = b""
        while b"Press Enter" not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 4096)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        os.write(ours, b"\r")
        assert process.wait(120) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_missing_and_changed_files_are_named():
    folder = product()
    (folder / "modèle 😀.bin").write_bytes(b"Weights")
    (folder / "base.dll").unlink()

    result = doctor(folder)

    assert findings(result) == ["problem[missing-file]", "problem[changed-file]"]
    assert "base.dll is missing" in result.stdout
    assert "modèle 😀.bin is damaged or from another release" in result.stdout


def test_a_library_that_an_update_left_behind_is_noted():
    dll("plugins/new.dll", exports=["f"])
    folder = product('plugins = "plugins/*.dll"')
    (folder / "mine").mkdir()
    for path in ("old.DLL", "plugins/öld.dll", "notes.txt", "mine/other.dll"):
        (folder / path).touch()

    result = doctor(folder)

    assert findings(result) == ["note[extra-library]"] * 2
    assert "plugins/öld.dll is not part of this release" in result.stdout


def test_the_advice_for_a_pack_fits_how_the_program_was_installed():
    folder = product()
    put_in_pack(folder, "app-base", ["base.dll"], optional=False)
    (folder / "base.dll").unlink()
    assert "Download app-base, and unpack it" in doctor(folder).stdout

    (folder / ".app-setup").mkdir()
    assert "Put app-base beside the installer" in doctor(folder).stdout


def test_a_library_from_outside_is_named():
    folder = product()
    Path("other").mkdir()
    (folder / "base.dll").rename("other/base.dll")

    result = doctor(folder, WINEPATH=on_path("other"))

    assert findings(result) == ["problem[missing-file]", "problem[outside-library]"]
    assert "\\other\\base.dll\n" in result.stdout


@pytest.mark.parametrize(
    ("code", "finding", "words"),
    [
        ("return 0;", "load-failed", "base.dll does not load: it fails as it starts (error 1114)"),
        ("ExitProcess(3);", "load-failed", "base.dll ends the program as it loads"),
        ("__builtin_trap();", "old-processor", "base.dll uses an instruction"),
    ],
)
def test_the_library_that_does_not_load_is_named_alone(code, finding, words):
    mingw("base.dll", ON_LOAD.format(code))

    result = doctor(product())

    assert findings(result) == [f"problem[{finding}]"]
    assert words in result.stdout


def test_no_code_of_a_plugin_runs_without_its_program():
    mingw("plugins/needy.dll", ON_LOAD.format("ExitProcess(3);"))
    folder = product('plugins = "plugins/*.dll"')
    assert findings(doctor(folder)) == []

    (folder / "plugins/needy.dll").write_bytes(b"MZ")
    assert findings(doctor(folder)) == ["problem[changed-file]", "problem[load-failed]"]


def test_libraries_that_are_left_to_the_customer():
    exe("app.exe", imports={"vcruntime140.dll": ["f"]}, linker=(14, 40))
    dll("old/vcruntime140.dll", exports=["f"], version=(14, 29))
    dll("new/vcruntime140.dll", exports=["f"], version=(14, 44))
    folder = with_doctor("app.exe", "--assume", "vcredist")
    absent = doctor(folder)
    assert findings(absent) == ["problem[missing-library]"]
    assert "Visual C++ Redistributable" in absent.stdout

    # Wine's placeholder in System32 would hide a copy on PATH.
    for release, expected in (("old", ["problem[old-runtime]"]), ("new", [])):
        shutil.copy(f"{release}/vcruntime140.dll", folder)
        assert findings(doctor(folder)) == expected


@pytest.mark.parametrize(
    ("place", "code"), [("Temp1_app-1.0.zip/app", "inside-zip"), ("Desktop", "missing-manifest")]
)
def test_a_doctor_by_itself(place, code):
    Path(place).mkdir(parents=True)
    shutil.copy(product() / "app-doctor.exe", place)

    assert findings(doctor(Path(place))) == [f"problem[{code}]"]


def test_a_damaged_manifest():
    folder = product()
    whole = (folder / MANIFEST).read_bytes()
    (folder / MANIFEST).write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
    assert findings(doctor(folder)) == []

    (folder / "app.exe").unlink()  # This spares a process for each run.
    for damaged in damaged_manifests(whole):
        (folder / MANIFEST).write_bytes(damaged)
        assert findings(doctor(folder)) == ["problem[damaged-manifest]"], damaged[:200]


def test_a_program_in_a_folder_behind_a_launcher():
    folder = product('env = { MODELS = "{bundle}" }')
    (library,) = folder.glob("*/base.dll")
    assert findings(doctor(folder)) == []

    library.write_bytes(dll("x86/base.dll", exports=["f"], machine="x86").read_bytes())
    assert findings(doctor(folder)) == ["problem[changed-file]", "problem[load-failed]"]


def test_a_required_pack():
    folder = product()
    put_in_pack(folder, "app-libraries", ["top.dll", "base.dll"], optional=False)
    (folder / "top.dll").unlink()
    partial = doctor(folder)
    assert findings(partial) == ["problem[missing-file]"]
    assert "top.dll of the pack app-libraries is missing" in partial.stdout

    (folder / "base.dll").unlink()
    assert findings(doctor(folder)) == ["problem[missing-pack]"]


def test_windows_that_is_too_old():
    exe("app.exe", imports={"kernel32.dll": ["GetMachineTypeAttributes"]})

    result = doctor(with_doctor("app.exe", "--os", "win11"))

    assert findings(result) == ["problem[old-system]"]
    assert "needs Windows 11" in result.stdout


@pytest.mark.parametrize(("level", "flag"), [(2, "sse4_2"), (4, "avx512vl")])
def test_the_processor_that_the_recipe_asks_for(level, flag):
    has_it = flag in Path("/proc/cpuinfo").read_text().split()

    result = doctor(product(f'cpu = "x86-64-v{level}"'))

    assert findings(result) == ([] if has_it else ["problem[old-processor]"])


def test_the_driver_and_the_gpu():
    folder, driver = gpu_product("imports"), on_path(nvcuda("driver").parent)
    assert findings(doctor(folder)) == ["problem[no-driver]"]

    for answers, expected in {
        "12000 0 86": [],
        "11080 0 86": ["problem[old-driver]"],
        "12040 0 120": ["problem[old-driver]"],  # It has to compile PTX of CUDA 12.8.
        "12080 0 120": [],
        "12080 0 61": ["problem[unsupported-gpu]"],
        "12080 0 61 75": ["note[unsupported-gpu]"],
        "12080 100": ["problem[no-gpu]"],
        "12080 803": ["problem[broken-driver]"],
        "12080 -1": ["problem[broken-driver]"],  # It crashes.
    }.items():
        assert findings(doctor(folder, WINEPATH=driver, DRIVER=answers)) == expected, answers


def test_an_optional_gpu_pack():
    folder = gpu_product("delay")
    gpu = {"WINEPATH": on_path(nvcuda("driver").parent), "DRIVER": "12080 0 86"}
    put_in_pack(folder, GPU_PACK, ["kernels.dll"], optional=True)
    assert findings(doctor(folder, **gpu)) == []

    (folder / "kernels.dll").unlink()
    assert findings(doctor(folder)) == ["note[no-driver]"]
    result = doctor(folder, **gpu)
    assert findings(result) == ["note[gpu-pack]"]
    assert GPU_PACK in result.stdout


def test_a_chain_of_imports_may_be_deeper_than_python_can_recurse():
    folder = with_doctor(many_libraries(Path(), 1100))
    assert (folder / "app-doctor.exe").read_bytes().count(b'"at_start": true') >= 1100
