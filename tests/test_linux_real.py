"""A real C++ program, built with CMake against fetched libtorch, in a minimal Debian root."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

from lab import root, upstream
from lab.cli import nativepkg
from lab.project import recipe
from lab.tools import tool

pytestmark = [
    pytest.mark.slow,
    pytest.mark.not_on_windows("runs Linux programs"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="runs what it builds"),
]

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(app CXX)
include(nativepkg)
nativepkg_fetch(libtorch==2.9.1)
find_package(Torch REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app torch)
nativepkg_vendor(app)
"""
# With an argument it writes the model, so that libtorch's headers are compiled only once.
PROGRAM = r"""
#include <torch/csrc/jit/serialization/import.h>
#include <torch/nn/modules/linear.h>
#include <iostream>

int main(int count, char **words) {
    torch::NoGradGuard guard;
    torch::Tensor matrix = torch::arange(1, 5, torch::kFloat).reshape({2, 2});
    if (count > 1) {
        torch::jit::Module model("Model");
        model.register_parameter("weight", matrix, false);
        model.define("def forward(self, x):\n    return x.mm(self.weight) + 1\n");
        model.save(words[1]);
        return 0;
    }
    torch::nn::Linear layer(2, 2);
    layer->weight.copy_(matrix.t());
    layer->bias.zero_();
    auto model = torch::jit::load("models/model.pt");
    torch::Tensor result = model.forward({layer(matrix)}).toTensor();
    for (int i = 0; i < 4; i++) std::cout << result.data_ptr<float>()[i] << " ";
}
"""
ANSWER = "38 55 82 119"
"""The cube of [[1, 2], [3, 4]], plus one."""


def test_a_libtorch_program_gives_the_right_answer_in_a_minimal_root(monkeypatch):
    monkeypatch.setenv("NATIVEPKG_CACHE", str(upstream.shared_cache()))
    Path("CMakeLists.txt").write_text(PROJECT)
    Path("main.cpp").write_text(PROGRAM)
    Path("models").mkdir()
    module = f"-DCMAKE_MODULE_PATH={nativepkg('cmake-dir').stdout.strip()}"
    command = f"-DNATIVEPKG_COMMAND={sys.executable};-m;nativepkg"
    ninja = ("-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}")
    subprocess.run([tool("cmake"), "-B", "build", *ninja, module, command], check=True)
    subprocess.run([tool("cmake"), "--build", "build"], check=True)
    subprocess.run(["build/app", "models/model.pt"], check=True)
    recipe(f"""
        [requirements]
        run = ["libtorch ==2.9.1"]
        [bundle]
        programs = "build/app"
        data = "models"
        [test]
        expect = "{ANSWER}"
        """)
    made = nativepkg("bundle", "recipe.toml", "--format", "dir", "--os", root.SYSTEM, "--json")
    assert (made.status, made.json["findings"]) == (0, []), made.stderr
    bundle = Path(made.json["outputs"]["dir"][0])

    with root.inside(bundle) as (there, _):
        origin = f"LD_ORIGIN_PATH={there}/bin"
        done = root.run("env", "-C", there, origin, "bin/app")
    assert (done.returncode, done.stdout.strip()) == (0, ANSWER), done.stderr
    tested = nativepkg("test", bundle)
    assert tested.status == 0, tested.stdout + tested.stderr

    real, report = root.ldd(bundle, "bin/app"), nativepkg("check", bundle, "--json").json
    assert real.ok and report["ok"]
    assert real.loaded == {module["path"] for module in report["modules"]} - {"bin/app"}
    (bundle / "lib/libopenblas.so.0").unlink()
    real, report = root.ldd(bundle, "bin/app"), nativepkg("check", bundle, "--json").json
    missing = {f["library"] for f in report["findings"] if f["code"] == "missing-library"}
    assert real.missing == missing - {"libopenblas.so.0"} != set()
