"""`nativepkg flags`"""

import subprocess
from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg
from lab.statics import static_library
from lab.tools import call
from lab.vendors import libtorch_zip

WARP = "?warp_size@cuda@at@@YAHXZ"
SORTED = "?searchsorted_cuda@native@at@@YA?AVTensor@2@AEBV32@0_N1@Z"


def sdk(libraries, folder="sdk"):
    Path(folder, "include/torch/csrc/api/include").mkdir(parents=True)
    for name, exports in ({"torch": ["f"], "torch_cpu": ["f"], "c10": ["f"]} | libraries).items():
        pe.dll(Path(folder, "lib", f"{name}.dll"), exports=exports)
        Path(folder, "lib", f"{name}.lib").write_bytes(b"!<arch>\n")
    return Path(folder).absolute()


def flags(spec, *words):
    return nativepkg("flags", spec, "--prefix", "sdk", "--json", *words).json


def test_a_command_line_for_msvc():
    top = sdk({}, "my sdk")
    result = nativepkg("flags", "libtorch==2.9.1", "--prefix", top, "--for", "msvc")
    api = top / "include/torch/csrc/api/include"
    assert result.stdout == (
        f'/std:c++17 /MD /EHsc /bigobj "/I{top / "include"}" "/I{api}" '
        f'/link "/LIBPATH:{top / "lib"}" torch.lib torch_cpu.lib c10.lib\n'
    )


@pytest.mark.parametrize(("version", "standard"), [("1.13.1", 14), ("2.0.1", 17), ("2.13.0", 20)])
def test_the_standard_follows_the_release_that_the_sdk_names(version, standard):
    (sdk({}) / "build-version").write_text(f"{version}+cpu \r\n")
    assert flags("libtorch")["standard"] == str(standard)


def test_a_debug_build_is_known_by_its_imports():
    pe.dll(sdk({}) / "lib/c10.dll", imports={"ucrtbased.dll": ["malloc"]})
    assert flags("libtorch==2.9.1")["crt"] == "/MDd"


@pytest.mark.parametrize(
    ("libraries", "expected"),
    [
        ({"torch_cuda": ["a", WARP]}, [WARP]),
        ({"torch_cuda": ["?a@@3HA", "?b@@YAHXZ"]}, ["?b@@YAHXZ"]),
        (
            {"torch_cuda": ["a"], "torch_cuda_cpp": [WARP], "torch_cuda_cu": [SORTED]},
            [WARP, SORTED],
        ),
    ],
)
def test_cuda_is_kept_by_a_symbol_that_it_exports(libraries, expected):
    sdk(libraries)
    result = flags("libtorch==1.10.2")
    kept = [word for word in result["msvc"]["link"] if word.startswith("/INCLUDE:")]
    assert kept == [f"/INCLUDE:{symbol}" for symbol in expected]
    assert all(f'"{word}"' in result["cmake"] for word in kept)


@pytest.mark.parametrize(
    ("words", "runtime", "build", "said"),
    [
        ("libtorch --config debug", "vcruntime140", "cpu", "a release build of libtorch, not a"),
        ("libtorch --config release", "ucrtbased", "cpu", "a debug build of libtorch, not a"),
        ("libtorch --cuda 12.6", "vcruntime140", "cpu", "a CPU build"),
        ("libtorch --cuda 12.6", "vcruntime140", "cu128", "for CUDA 12.8, not 12.6"),
        ("libtorch==1.5.0", "vcruntime140", "cpu", "libtorch 2.8.0, not libtorch==1.5.0"),
        ("libtorch>=2.9", "vcruntime140", "cpu", "libtorch 2.8.0, not libtorch>=2.9"),
        ("libtorch==2.8.* --cuda 12 --config debug", "ucrtbased", "cu128", ""),
    ],
)
def test_a_prefix_is_held_to_what_is_asked_for(words, runtime, build, said):
    top = sdk({} if build == "cpu" else {"torch_cuda": [WARP]})
    pe.dll(top / "lib/c10.dll", imports={f"{runtime}.dll": ["f"]})
    (top / "build-version").write_text(f"2.8.0+{build}")
    result = nativepkg("flags", *words.split(), "--prefix", top)
    assert result.status == (2 if said else 0) and said in result.stderr


def test_a_prefix_tells_its_cuda_by_the_libraries_in_it():
    sdk({"torch_cuda": [WARP], "cudart64_110": ["f"]})
    result = nativepkg("flags", "libtorch==2.5.1", "--cuda", "12.1", "--prefix", "sdk")
    assert "for CUDA 11, not 12.1" in result.stderr


def test_the_flags_really_keep_cuda_linked():
    top = sdk({"torch_cuda": [WARP]})
    for name, symbol in {"torch": "a", "torch_cpu": "f", "c10": "b", "torch_cuda": WARP}.items():
        Path("x.def").write_text(f"LIBRARY {name}.dll\nEXPORTS\n{symbol}\n")
        call("lld-link-19", "/lib", "/def:x.def", "/machine:x64", f"/out:{top}/lib/{name}.lib")
    Path("main.c").write_text("int f(void); int main(void) { return f(); }")
    result = flags("libtorch==2.9.1")
    call("clang-19", "--driver-mode=cl", "/c", "main.c")
    start = ("main.obj", "/nodefaultlib", "/entry:main")
    call("lld-link-19", *start, "/out:msvc.exe", *result["msvc"]["link"])
    call("x86_64-w64-mingw32-gcc", "main.c", "-o", "gcc.exe", *result["gcc"]["link"])
    for program in ("msvc.exe", "gcc.exe"):
        assert "torch_cuda.dll" in call("llvm-readobj-19", "--coff-imports", program)


def test_a_static_cuda_build():
    for name in ("torch", "torch_cpu", "torch_cuda", "c10_cuda", "c10", "libprotobuf"):
        static_library(f"sdk/lib/{name}.lib", "MT")
    result = flags("libtorch==1.5.0")
    link = result["msvc"]["link"]
    assert (result["static"], result["crt"]) == (True, "/MT")
    assert [word for word in link if word.startswith("/WHOLE")] == [
        f"/WHOLEARCHIVE:{name}.lib" for name in ("torch", "torch_cpu", "torch_cuda", "c10_cuda")
    ]
    assert {"c10.lib", "libprotobuf.lib", "cudnn.lib", "cublas.lib", "cudart.lib"} <= set(link)
    assert "set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)" in result["cmake"]


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.not_on_windows("needs Linux's compiler")
def test_on_linux_a_library_that_only_registers_itself_stays_linked(static):
    Path("sdk/lib").mkdir(parents=True)
    Path("lib.c").write_text(
        'int puts(const char *); __attribute__((constructor)) static void f() { puts("here"); }'
    )
    if static:
        call("gcc", "-c", "lib.c")
        call("ar", "rc", "sdk/lib/libtorch_cpu.a", "lib.o")
    else:
        call("gcc", "-shared", "-fPIC", "lib.c", "-o", "sdk/lib/libtorch_cuda.so")
    Path("main.c").write_text("int main(void) {}")
    link = flags("libtorch==2.9.1", "--platform", "linux-64")["gcc"]["link"]
    call("gcc", "-Wl,--as-needed", "main.c", *link)
    assert subprocess.check_output("./a.out") == b"here\n"


@pytest.mark.parametrize(
    ("source", "kind", "config", "abi"),
    [
        ("pre-cxx11", "shared-with-deps", 'set(TORCH_CXX_FLAGS "-D_GLIBCXX_USE_CXX11_ABI=0")', 0),
        ("zip", "cxx11-abi-shared-with-deps", "", 1),
    ],
)
def test_the_abi_is_read_from_the_sdk(site, source, kind, config, abi):
    files = {"lib/libtorch.so": "", "share/cmake/Torch/TorchConfig.cmake": config}
    libtorch_zip(site.folder, "2.5.1", "cpu", files, kind)
    words = ("--platform", "linux-64", "--from", source, "--for", "gcc", "--only", "compile")
    result = nativepkg("flags", "libtorch==2.5.1", *words)
    assert result.stdout == f"-std=c++17 -D_GLIBCXX_USE_CXX11_ABI={abi}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("libtorch --prefix sdk", "does not say which release"),
        ("libtorch==2.9.1 --prefix none", "is not a folder"),
        ("libtorch==2.9.1 --prefix sdk/include", "holds no libtorch to link"),
        ("libtorch==2.9.1 --prefix sdk --platform win-arm64", "for x64, not for win-arm64"),
        ("libtorch --platform linux-64 --for msvc", "MSVC does not build for linux-64"),
        ("libtorch --only link", "needs a compiler"),
        ("libtroch", "did you mean `libtorch`?"),
    ],
)
def test_bad_input(words, expected):
    sdk({})
    result = nativepkg("flags", *words.split())
    assert result.status == 2
    assert expected in result.stderr
