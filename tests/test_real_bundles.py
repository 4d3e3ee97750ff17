"""The main job on real upstream packages, with Wine as the customer's loader."""

import os
import shutil
from pathlib import Path

import pytest

from lab import programs, upstream, wine
from lab.cli import nativepkg
from lab.project import bundled
from lab.tools import call

pytestmark = pytest.mark.slow

CUDNN_PARTS = "graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled"
CASES = {
    "libtorch": (
        ["libtorch==2.9.1"],
        "c10 torch_cpu libiomp5md msvcp140 vcruntime140 vcruntime140_1",
        "7 10 15 22",
    ),
    "mxnet": (
        ["libmxnet==1.7.0.post2"],
        "libmxnet libopenblas libgfortran-3 libquadmath-0 libgcc_s_seh-1 vcomp140",
        "7 10 15 22",
    ),
    "cuda": (
        list(programs.CUDA_WHEELS),
        "cudnn64_9 cublas64_12 cublasLt64_12 nvrtc64_120_0 nvrtc-builtins64_126 "
        + " ".join(f"cudnn_{part}64_9" for part in CUDNN_PARTS.split()),
        "tensor 0 convolution 0 rnn 0 cublas 0 nvrtc 0",
    ),
}


@pytest.fixture(autouse=True)
def _lasting_cache(_isolated, monkeypatch, tmp_path):
    monkeypatch.setenv("NATIVEPKG_CACHE", str(upstream.shared_cache()))
    yield
    for name in ("dist", "elsewhere"):  # They run to gigabytes, and pytest keeps old folders.
        shutil.rmtree(tmp_path / name, ignore_errors=True)


@pytest.mark.parametrize("name", CASES)
def test_it_runs_elsewhere_and_every_library_is_missed(name):
    specs, closure, answer = CASES[name]
    program = getattr(programs, name)("build/app.exe")

    origins = bundled(program, *(f"--with={spec}" for spec in specs), "--format", "zip")

    libraries = {f"{stem}.dll" for stem in closure.split()}
    assert set(origins) == libraries | {"app.exe"}
    call("unzip", "-q", "dist/app-0.0.0-win-64.zip", "-d", "elsewhere")
    folder = Path("elsewhere/app-0.0.0-win-64").absolute()
    ran = wine.run(folder / "app.exe")
    assert (ran.status, ran.stdout.split()) == (0, answer.split()), ran.stderr
    assert {spec.partition("=")[0] for spec in specs} <= set(os.listdir(folder / "licenses"))

    # The binaries and the recipes alone must be enough to miss a library.
    (folder / "nativepkg-manifest.json").unlink()
    assert nativepkg("check", folder, "--strict").status == 0
    for library in libraries:
        (folder / library).rename("taken")
        result = nativepkg("check", folder, "--json")
        Path("taken").rename(folder / library)
        missed = [f["library"].lower() for f in result.findings("missing-library", "error")]
        assert (result.status, missed) == (1, [library.lower()])


@pytest.mark.parametrize("compiler", ["MinGW", "zig"])
def test_the_example(compiler, tmp_path):
    ignored = shutil.ignore_patterns("build", "nativepkg.lock")
    shutil.copytree(programs.EXAMPLE, "recipes/myapp", ignore=ignored)
    env = {"PATH": tmp_path / "nothing"} if compiler == "zig" else {}

    first = nativepkg("bundle", "myapp", env=env)
    again = nativepkg("bundle", "myapp", "--locked", "--offline", env=env)

    assert f"compiling myapp.exe with {compiler}" in first.stderr
    assert (again.status, again.stderr) == (0, "")
    assert (
        wine.run(Path("dist/myapp-1.0.0-win-64/myapp.exe").absolute()).stdout.strip()
        == "7 10 15 22"
    )


def test_libtorch_2_4_0_is_refused_once_with_its_cure():
    result = nativepkg("bundle", "libtorch==2.4.0", "--json")

    (finding,) = result.findings(severity="error")
    assert (finding["library"], "2.4.1" in finding["help"]) == ("libomp140.x86_64.dll", True)
    assert not Path("dist").exists()


def test_an_old_runtime_that_is_asked_for_is_refused():
    specs = ["--with=libtorch==2.9.1", "--with=msvc-runtime==14.29.*"]

    result = nativepkg("bundle", programs.libtorch("app.exe"), *specs, "--json")

    assert [finding["code"] for finding in result.findings(severity="error")] == ["old-runtime"]
