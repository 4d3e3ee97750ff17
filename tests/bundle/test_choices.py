"""What is fetched without being asked for, and what is asked about."""

import shutil
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.discovery import LOADS, install, shipped, warnings
from lab.pe import dll, exe
from lab.project import bundled, recipe

F = {"exports": ["f"]}
SETS = {"12.4.1": ("12.4.127", "12.4.5.8"), "12.6.3": ("12.6.77", "12.6.4.1")}


def app(*libraries, **keywords):
    return exe("build/app.exe", imports={name: ["f"] for name in libraries}, **keywords)


def releases(origins):
    return {origin.partition(" (")[0] for path, origin in origins.items() if path != "app.exe"}


@pytest.fixture
def cuda(registry):
    for toolkit, (cudart, cublas) in SETS.items():
        pins = [f"nvidia-cuda-runtime-cu12=={cudart}.*", f"nvidia-cublas-cu12=={cublas}.*"]
        registry.wheel("cuda-toolkit", toolkit, tag="py3-none-any", requires=pins)
        registry.wheel("nvidia-cuda-runtime-cu12", cudart, {"cudart64_12.dll": F})
        registry.wheel("nvidia-cublas-cu12", cublas, {"cublas64_12.dll": F})
    for major in (11, 12):
        registry.wheel(f"nvidia-cudnn-cu{major}", "9.5.1.17", {"cudnn_ext64_9.dll": F})
    return registry


@pytest.mark.parametrize(
    ("arguments", "toolkit"),
    [
        ([], "12.6.3"),
        (["--cuda", "12.4"], "12.4.1"),
        (["--cuda", "cu124"], "12.4.1"),
        (["--with", "cublas==12.4.5.8"], "12.4.1"),
        (["--with", "cudart<12.5"], "12.4.1"),
    ],
)
def test_cuda_comes_as_one_matching_set(cuda, arguments, toolkit):
    app("cudart64_12.dll", "cublas64_12.dll")

    cudart, cublas = SETS[toolkit]
    assert releases(bundled("build/app.exe", *arguments)) == {
        f"cudart {cudart}",
        f"cublas {cublas}",
    }


def test_the_sdk_or_a_local_component_settles_the_set(cuda, tmp_path):
    app("cudart64_12.dll", "cublas64_12.dll")
    Path("cuda").mkdir()
    Path("cuda/version.json").write_text('{"cuda": {"name": "CUDA SDK", "version": "12.4.1"}}')
    by_sdk = bundled("build/app.exe", env={"CUDA_PATH": tmp_path / "cuda"})
    dll("build/cudart64_12.dll", description="NVIDIA CUDA Runtime, Version 12.4.127", **F)
    by_neighbour = bundled("build/app.exe")

    assert by_sdk["cublas64_12.dll"].startswith("cublas 12.4.5.8")
    assert by_neighbour["cublas64_12.dll"].startswith("cublas 12.4.5.8")


def test_a_name_that_spans_releases_is_asked_about(cuda):
    app("cudnn_ext64_9.dll")

    result = nativepkg("bundle", "build/app.exe", "--json")

    assert "--cuda" in result.findings("missing-library")[0]["help"]
    assert cuda.downloads() == []
    assert "cu11" in bundled("build/app.exe", "--cuda", "11.8")["cudnn_ext64_9.dll"]
    assert "cu12" in bundled("build/app.exe", "--with", "nvidia-cudnn-cu12")["cudnn_ext64_9.dll"]


def test_another_name_in_the_closure_settles_it_and_the_choice_is_said(cuda):
    app("cudnn_ext64_9.dll", "cudart64_12.dll")

    result = nativepkg("bundle", "build/app.exe")

    assert "nvidia_cudnn_cu12-9.5.1.17" in result.stdout
    assert "chose cudnn 9.5.1.17" in result.stderr


def test_a_library_of_another_cuda_release_is_not_fetched(cuda):
    app("cudart64_12.dll")

    result = nativepkg("bundle", "build/app.exe", "--cuda", "11.8", "--json")

    (finding,) = result.findings("missing-library")
    assert "`cudart64_12.dll` is from CUDA 12, and the bundle is for CUDA 11.8" in finding["notes"]


def test_a_named_release_beats_a_local_copy(cuda):
    app("cublas64_12.dll")
    dll("build/cublas64_12.dll", **F)

    assert releases(bundled("build/app.exe", "--with", "cublas==12.4.5.8")) == {"cublas 12.4.5.8"}


def test_the_lock_keeps_the_cuda_set_until_a_requirement_moves(cuda):
    app("cudart64_12.dll", "cublas64_12.dll")
    body = '[requirements]\nrun = [{}]\n[bundle]\nprograms = "build/app.exe"'
    first = bundled(recipe(body.format('"cublas==12.4.5.8"')))

    assert bundled(recipe(body.format("")), "--locked", "--offline") == first
    moved = bundled(recipe(body.format('"cublas==12.6.4.1"')))
    assert releases(moved) == {"cudart 12.6.77", "cublas 12.6.4.1"}


@pytest.mark.parametrize(
    ("local", "expected"), [((14, 29), "msvc-runtime 14.44.1"), ((14, 42), "the program's folder")]
)
def test_the_runtime_is_as_new_as_the_newest_toolset(registry, local, expected):
    registry.msvc("14.29.1")
    registry.msvc("14.44.1")
    app("dep.dll", "vcruntime140.dll", linker=(14, 29))
    dll("build/dep.dll", imports={"MSVCP140.dll": ["f"]}, linker=(14, 42), **F)
    for name in ("msvcp140.dll", "vcruntime140.dll"):
        dll(f"build/{name}", version=local, **F)

    origins = bundled("build/app.exe")

    assert origins["msvcp140.dll"].startswith(expected)
    assert origins["vcruntime140.dll"].startswith(expected)


def test_the_runtime_comes_whole_from_one_place(registry):
    registry.msvc("14.44.1")
    app("msvcp140.dll", "vcruntime140.dll")
    dll("build/vcruntime140.dll", version=(14, 50), **F)

    assert releases(bundled("build/app.exe")) == {"msvc-runtime 14.44.1"}


def test_visual_studios_redistributable_folder_serves_its_machine(tmp_path):
    app("vcruntime140.dll")
    for machine in ("arm64", "x64"):
        dll(f"redist/{machine}/Microsoft.VC143.CRT/vcruntime140.dll", machine=machine, **F)

    origins = bundled("build/app.exe", env={"VCToolsRedistDir": tmp_path / "redist"})

    assert "x64" in origins["vcruntime140.dll"]


def test_an_assumed_runtime_is_a_requirement_and_does_not_excuse_the_bundle():
    app("vcruntime140.dll", linker=(14, 42))

    result = nativepkg("bundle", "build/app.exe", "--assume", "vcredist", "--json")

    assert (result.status, result.json["requirements"]["vcredist"]) == (0, "14.42")
    assert nativepkg("check", "dist/app-0.0.0-win-64.zip").status == 1


def test_offline_reports_every_cause_at_once():
    app("vcruntime140.dll", "cudart64_12.dll", "own.dll")

    result = nativepkg("bundle", "build/app.exe", "--offline", "--json")

    assert result.status == 1
    assert {
        finding["library"]: "--offline" in finding["help"] for finding in result.findings()
    } == {
        "vcruntime140.dll": True,
        "cudart64_12.dll": True,
        "own.dll": False,
    }


def installed_with_plugins(*names):
    """A conda program that imports nothing of CUDA, and plugins that import these libraries."""
    plugins = {f"Library/bin/{name}.dll": library for name, library in names}
    for path, library in plugins.items():
        dll(f"env/{path}", imports={library: ["f"]}, **F)
    strings = [f"{name}.dll" for name, _ in names]
    program = exe("env/Library/bin/app.exe", imports=LOADS, strings=strings)
    install("app", "Library/bin/app.exe", *plugins)
    return program


def test_an_installed_packages_plugins_ask_for_neither_cuda_nor_a_driver(cuda):
    program = installed_with_plugins(("kernels", "cudart64_12.dll"), ("memory", "nvcuda.dll"))

    files, report = shipped(program)

    assert {name for name in files if name.endswith(".dll")} == {"memory.dll"}
    assert warnings(report) == []
    (note,) = (one for one in report["findings"] if one["code"] == "optional-feature")
    assert "`kernels.dll`" in note["message"]
    assert "--cuda" in note["notes"][0]
    assert not report["requirements"]["uses_driver"]
    checked = nativepkg("check", report["outputs"]["dir"][0], "--json").json
    assert checked["requirements"] == report["requirements"]


@pytest.mark.parametrize("asked", [["--cuda", "12.4"], ["--with", "cudart<12.5"], ["--gpu", "86"]])
def test_an_installed_packages_plugin_gets_cuda_on_request(cuda, asked):
    files, report = shipped(installed_with_plugins(("kernels", "cudart64_12.dll")), *asked)

    assert {"kernels.dll", "cudart64_12.dll"} <= files.keys()
    assert report["requirements"]["uses_driver"]


@pytest.mark.parametrize(("name", "is_installed"), [("ggml-cuda", True), ("kernels", False)])
def test_a_known_back_end_or_a_plugin_of_your_own_gets_cuda_unasked(cuda, name, is_installed):
    program = installed_with_plugins((name, "cudart64_12.dll"))
    if not is_installed:
        shutil.rmtree("env/conda-meta")

    files, report = shipped(program)

    assert {f"{name}.dll", "cudart64_12.dll"} <= files.keys()
    assert report["requirements"]["uses_driver"]
