"""What the built-in recipes know of plugins and data that nothing imports."""

import re
from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.layouts import LIB, check, lay_out, table, uses, verdicts

MISSING = "error missing-library "
CAPTURE = "??0VideoCapture@cv@@QEAA@AEBV?$basic_string@DU?$char_traits@D@std@@@std@@H@Z"
PREBUILT = "    FFMPEG:                      YES (prebuilt binaries)"
BUILD = "createInferBuilder_INTERNAL"
KEEP = "?cuda_version@vision@@YA_JXZ"
STDLIB = {"Lib/os.py": b"", "Lib/encodings/__init__.py": b""}


def calling(library, *symbols, caller="app.exe", **keywords):
    own = {caller: uses(imports={library: symbols}), library: {"exports": symbols} | keywords}
    return {"app.exe": uses(caller)} | own


def opencv(symbol=CAPTURE, text=PREBUILT, **keywords):
    return calling("opencv_world4100.dll", symbol, strings=[text], **keywords)


def ggml(*linked):
    backends = {name: ["f"] for name in linked}
    return calling("ggml.dll", "ggml_backend_load_all", imports=backends)


def openvino(*parts):
    files = calling("openvino.dll", "ov_core_compile_model", "ov_core_read_model")
    return files | {f"openvino_{part}.dll": LIB for part in parts}


def python(*symbols):
    return calling("python311.dll", "Py_Initialize", *symbols)


def vision(**program):
    torch = {"app.exe": uses("torch_cpu.dll", **program), "torch_cpu.dll": LIB}
    return torch | {"torchvision.dll": uses("torch_cpu.dll", exports=[KEEP])}


@table(
    video=(opencv() | {"opencv_videoio_ffmpeg4100_64.dll": LIB}, ""),
    video_without_ffmpeg=(opencv(), "", MISSING + "opencv_videoio_ffmpeg4100*.dll"),
    ffmpeg_of_another_release=(opencv() | {"opencv_videoio_ffmpeg490_64.dll": LIB}, "",
        MISSING + "opencv_videoio_ffmpeg4100*.dll"),
    video_in_a_library=(opencv(caller="other.dll"), "",
        "warning missing-library opencv_videoio_ffmpeg4100*.dll"),
    images_only=(opencv("f"), ""),
    built_without_ffmpeg=(opencv(text="FFMPEG: NO"), ""),
    ggml=(ggml() | {"ggml-cpu-x64.dll": LIB}, ""),
    ggml_without_back_end=(ggml(), "", MISSING + "ggml-cpu*.dll"),
    ggml_linked=(ggml("ggml-cpu.dll"), "", MISSING + "ggml-cpu.dll"),
    ggml_in_one_piece=(calling("ggml.dll", "ggml_init"), ""),
    openvino=(openvino("intel_cpu_plugin", "ir_frontend"), ""),
    openvino_gpu_and_onnx=(openvino("intel_gpu_plugin", "onnx_frontend"), ""),
    openvino_without_device=(openvino("auto_plugin", "ir_frontend"), "",
        MISSING + "openvino_*_cpu_plugin.dll"),
    openvino_without_reader=(openvino("intel_cpu_plugin"), "", MISSING + "openvino_*_frontend.dll"),
    openvino_plugin_is_checked=(
        openvino("ir_frontend") | {"openvino_intel_cpu_plugin.dll": uses("gone.dll")}, "",
        MISSING + "gone.dll"),
    tensorrt_builds=(calling("nvinfer_10.dll", BUILD, strings=["builder_resource"]), "",
        MISSING + "nvinfer_builder_resource*.dll"),
    tensorrt_one_gpu=(calling("nvinfer_10.dll", BUILD, strings=["builder_resource"])
        | {"nvinfer_builder_resource_sm89_10.dll": LIB}, ""),
    tensorrt_only_runs=(calling("nvinfer_10.dll", "f", strings=["builder_resource"]), ""),
    python=(python() | STDLIB, ""),
    python_zip=(python() | {"python311.zip": b""}, ""),
    python_other_zip=(python() | {"python310.zip": b""}, "",
        MISSING + "__init__.py*", MISSING + "os.py"),
    python_no_landmark=(python() | {"Lib/encodings/__init__.py": b""}, "", MISSING + "os.py"),
    python_frozen=(python("PyImport_FrozenModules"), ""),
    vision_dropped=(vision(), "", "error unlinked-library torchvision.dll"),
    vision_linked=(vision(imports={"torchvision.dll": [KEEP]}), ""),
    vision_opened=(vision(strings=["torchvision.dll"]), ""),
)  # fmt: skip
def test_a_windows_folder(files, flags, expected):
    found = verdicts(check(files, *flags))

    # Stand-ins have no C runtime, which counts against those that pass C++ objects.
    assert [verdict for verdict in found if "mixed-runtime" not in verdict] == expected


def linux(library, symbol):
    program = elf.uses(imports={library: [symbol]}, rpath="$ORIGIN/../lib")
    return {"bin/app": program, f"lib/{library}": {"exports": [symbol]}}


GUI = linux("libQt6Gui.so.6", "_ZN15QGuiApplicationC1ERiPPci")
EMBEDS = linux("libpython3.12.so.1.0", "Py_Initialize")
GGML = linux("libggml.so.0", "ggml_backend_load_all")


@elf.table(
    qt=(GUI | {"lib/qt6/plugins/platforms/libqoffscreen.so": elf.uses()}, ""),
    qt_without_platform=(GUI, "", MISSING + "libq*.so"),
    qt_paints_images=(linux("libQt6Gui.so.6", "f"), ""),
    python=(EMBEDS | {f"lib/python3.12/{name[4:]}": b"" for name in STDLIB}, ""),
    python_of_another_release=(EMBEDS | {f"lib/python3.11/{name[4:]}": b"" for name in STDLIB}, "",
        MISSING + "__init__.py*", MISSING + "os.py"),
    ggml=(GGML | {"bin/libggml-cpu-x64.so": elf.uses()}, ""),
    ggml_without_back_end=(GGML, "", MISSING + "libggml-cpu*.so*"),
)  # fmt: skip
def test_a_linux_folder(files, flags, expected):
    result = elf.check(files, *flags)

    assert verdicts(result) == expected
    assert "pointed at it" not in result.stdout


@pytest.mark.parametrize(("checked", "files"), [(check, python()), (elf.check, EMBEDS)])
def test_the_error_for_python_gives_a_waiver_that_lets_the_program_pass(checked, files):
    (waiver,) = {re.search("`--allow (.*?)`", f["help"])[1] for f in checked(files).findings()}

    assert checked(files, "--allow", waiver).status == 0


def test_a_file_in_an_unusual_folder_is_listed_as_not_checked():
    result = check(python() | {f"runtime/{name}": b"" for name in STDLIB})

    assert verdicts(result) == []
    assert "`runtime/Lib/os.py` is only found if" in result.stdout


@pytest.mark.parametrize("stdlib", [STDLIB, {}])
def test_a_single_program_is_only_compared_with_what_lies_around_it(stdlib):
    result = check(python() | stdlib, at="app.exe")

    assert verdicts(result) == []
    assert ("check the whole folder" in result.stdout) == (not stdlib)


def test_the_link_flag_of_torchvision_is_given():
    assert f"/INCLUDE:{KEEP}" in check(vision()).findings()[0]["help"]


def test_an_optional_plugin_stays_optional_in_the_finished_bundle():
    files = openvino("intel_cpu_plugin", "ir_frontend")
    lay_out({"app.exe": files.pop("app.exe")}, "build")
    lay_out(files | {"openvino_intel_gpu_plugin.dll": uses("gone.dll")}, "sdk")

    assert nativepkg("bundle", "build/app.exe", "--search", "sdk", "--format", "dir").status == 0
    (folder,) = (path for path in Path("dist").iterdir() if path.is_dir())
    assert (folder / "openvino_ir_frontend.dll").is_file()
    assert nativepkg("check", folder).status == 0
