"""A program of your own, bundled from its build folder."""

import json
from pathlib import Path

import pytest

from lab import elf
from lab.cli import nativepkg
from lab.pe import dll, exe

F = {"exports": ["f"]}
linux = pytest.mark.not_on_windows("needs links and patchelf")


def shipped(*words):
    result = nativepkg("bundle", *words, "--format", "dir", "--json", "--allow", "unknown-licence")
    assert result.status == 0, result.stdout + result.stderr
    return {file["path"] for file in result.json["files"] if file["kind"] != "licence"}


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("a") as file:
        file.write(text)


def conda(name, *files, depends=()):
    for file in files:
        write(f"env/{file}")
    record = {"name": name, "version": "1.0", "license": "MIT", "files": files, "depends": depends}
    write(f"env/conda-meta/{name}-1.0-0.json", json.dumps(record))


@linux
def test_a_library_gets_the_data_that_its_dependents_put_where_it_looks():
    paths = [str(Path("env/share", name).resolve()) for name in ("fuels/data", "locale")]
    elf.library("env/lib/libfuels.so.1", strings=paths, **F)
    conda("libfuels", "lib/libfuels.so.1", "share/locale/fuels.mo")
    others = ["share/fuels/samples/a.txt", "share/locale/other.mo", "include/fuels.h"]
    conda("libfuels-devel", "share/fuels/data/air.yaml", *others, depends=["libfuels 1.0"])
    conda("unrelated", "share/fuels/data/stray.yaml")
    program = elf.program("build/app", imports={"libfuels.so.1": ["f"]})

    files = shipped(program, "--search", "env") - {"app", "bin/app", "lib/libfuels.so.1"}

    assert files == {"share/fuels/data/air.yaml", "share/locale/fuels.mo"}


@linux
@pytest.mark.parametrize(
    ("function", "ships"), [("pthread_mutex_init", False), ("tool_init", True)]
)
def test_a_function_that_a_library_imports_is_no_sign_of_a_plugin(function, ships):
    imports = {"libc.so.6": ["dlopen", "pthread_mutex_init"]}
    elf.library("env/lib/libtasks.so.1", imports=imports, strings=[function], **F)
    elf.library("env/lib/libtool.so.1", imports={"libtasks.so.1": ["f"]}, exports=[function])
    conda("tasks", "lib/libtasks.so.1")
    conda("tool", "lib/libtool.so.1")
    program = elf.program("build/app", imports={"libtasks.so.1": ["f"]})

    assert ("lib/libtool.so.1" in shipped(program, "--search", "env")) == ships


def debian(name, *files, fields=""):
    stanza = f"Package: {name}\nStatus: install ok installed\nVersion: 1\n{fields}\n"
    write("root/var/lib/dpkg/status", stanza)
    write(f"root/var/lib/dpkg/info/{name}.list", "".join(f"/{file}\n" for file in files))


@linux
def test_a_debian_library_gets_the_plugins_that_it_recommends():
    loads = {"imports": {"libc.so.6": ["dlopen"]}, "strings": ["/usr/lib/login2"], **F}
    elf.library("root/usr/lib/liblogin.so.2", **loads)
    debian("login", "usr/lib/liblogin.so.2", fields="Recommends: plain\n")
    for name in ("plain", "stray"):
        elf.library(f"root/usr/lib/login2/lib{name}.so")
        debian(name, f"usr/lib/login2/lib{name}.so")
    program = elf.program("build/app", imports={"liblogin.so.2": ["f"]})

    files = shipped(program, "--search", "root/usr/lib")

    assert files == {"app", "bin/app", "lib/liblogin.so.2", "lib/login2/libplain.so"}


@pytest.mark.parametrize(
    ("platform", "release", "status"),
    [("MinGW", "3.25.1", 0), ("Windows", "3.25.1", 1), ("MinGW", "3.20.0", 1)],
)
def test_mingws_runtime_comes_from_the_compiler_that_cmake_recorded(platform, release, status):
    dll("gcc/lib/libstdc++-6.dll", **F)
    dll("gcc/bin/libwinpthread-1.dll", **F)
    program = exe("build/app.exe", imports={"libstdc++-6.dll": ["f"], "libwinpthread-1.dll": ["f"]})
    for part, number in {"MAJOR": 3, "MINOR": 25, "PATCH": 1}.items():
        write("build/CMakeCache.txt", f"CMAKE_CACHE_{part}_VERSION:INTERNAL={number}\n")
    top = Path("gcc").resolve().as_posix()
    write(
        f"build/CMakeFiles/{release}/CMakeCXXCompiler.cmake",
        f'set(CMAKE_CXX_COMPILER "{top}/bin/g++")\nset(CMAKE_CXX_PLATFORM_ID "{platform}")\n'
        f'set(CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES "{top}/gone;{top}/lib")\n',
    )

    assert nativepkg("bundle", program, "--format", "dir").status == status


@linux
@pytest.mark.parametrize("order", [1, -1])
def test_a_systems_library_shares_a_dependency_with_a_conda_library(order):
    imports = {"libcore.so.0": ["f"]}
    elf.library("env/lib/libcore.so.0", strings=["conda"], **F)
    elf.library("env/lib/libgui.so.1", imports=imports, rpath="$ORIGIN", **F)
    conda("gui", "lib/libcore.so.0", "lib/libgui.so.1")
    elf.library("root/usr/lib/libcore.so.0", **F)
    elf.library("root/usr/lib/libdraw.so.1", imports=imports, **F)
    debian("draw", "usr/lib/libcore.so.0", "usr/lib/libdraw.so.1")
    both = dict([("libgui.so.1", ["f"]), ("libdraw.so.1", ["f"])][::order])
    folders = [str(Path(name).resolve()) for name in ("env/lib", "root/usr/lib")]
    program = elf.program("build/app", imports=both, runpath=":".join(folders))

    assert "lib/libcore.so.0" in shipped(program)


@linux
def test_the_error_names_the_systems_folder_that_has_a_missing_library(monkeypatch):
    elf.library("other/libsolve.so.1", machine="arm64", **F)
    elf.library("local/libsolve.so.1", **F)
    monkeypatch.setattr("nativepkg.bundle.libraries.advice._SYSTEM_FOLDERS", ("other", "local"))
    program = elf.program("build/app", imports={"libsolve.so.1": ["f"]})

    (finding,) = nativepkg("bundle", program, "--json").findings()

    assert "this machine has it in `local`" in finding["notes"]
