"""What is measured: the real bundles, and generated ones of ten times the usual size."""

import json
import os
import random
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from benchmark.measure import measure, remove
from lab import programs, upstream
from lab.daemons import conda_program
from lab.pe import exe, mingw
from lab.server import pack_wheel

_ONNX = "void *OrtGetApiBase(void);\nint main(void) { return !OrtGetApiBase(); }\n"
_EXTENSION = (
    "int aoti_torch_dtype_float32(void);\nint f(void) { return aoti_torch_dtype_float32(); }\n"
)


class Real:
    """A program, and its bundle once it is asked for."""

    def __init__(self, name, make_program, *flags, file="app.exe"):
        self.name, self._make_program, self.flags = name, make_program, flags
        self.program = Path(name, "build", file)

    @cached_property
    def made(self):
        self._make_program(self.program)
        command = ["nativepkg", "bundle", self.program, *self.flags, "-o", self.name, "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    @property
    def folder(self):
        return Path(self.made["outputs"]["dir"][0])

    @cached_property
    def without_manifest(self):
        plain = Path(self.name, "plain")
        ignore = shutil.ignore_patterns("nativepkg-manifest.json")
        return shutil.copytree(self.folder, plain, ignore=ignore, copy_function=os.link)

    def change_program(self):
        with self.program.open("ab") as stream:
            stream.write(b"\0")

    @cached_property
    def zip_6(self):
        command = ["zip", "-6", "-qry", "peer.zip", self.folder]
        run = measure(*command, runs=1, output="peer.zip")
        remove("peer.zip")
        return run


def _onnx_program(path):
    library = next(upstream.unpacked("onnxruntime-gpu==1.20.2").rglob("onnxruntime.dll"))
    mingw(path, _ONNX, link=[library])


LIBTORCH = Real("libtorch", programs.libtorch, "--with=libtorch==2.9.1")
CUDA = Real(
    "CUDA", _onnx_program, "--with=onnxruntime==1.20.2", "--with=cudnn==9.5.1.17", "--cuda=12.6"
)


def _linux_program(path):
    command = ["nativepkg", "fetch", "libtorch==2.9.1", "--platform=linux-64"]
    libraries = Path(subprocess.check_output(command, text=True).strip(), "lib")
    path.parent.mkdir(parents=True)
    link = [f"-L{libraries}", f"-Wl,-rpath-link,{libraries}", "-ltorch_cpu"]
    subprocess.run(["cc", programs.EXAMPLE / "main.c", "-o", path, *link], check=True)


LINUX = Real("Linux", _linux_program, "--with=libtorch==2.9.1", file="app")


def ffmpeg_environment():
    prefix = Path("ffmpeg").absolute()
    command = [conda_program("micromamba", "micromamba"), "create", "-qy", "-c", "conda-forge"]
    command += ["--root-prefix", Path("micromamba").absolute()]
    subprocess.run([*command, "-p", prefix, "ffmpeg=9.0.2=gpl*"], check=True, capture_output=True)
    return prefix


def linux_wheel():
    module = Path("_ext.cpython-311-x86_64-linux-gnu.so")
    source = f"{_EXTENSION}void *PyInit__ext(void) {{ return 0; }}\n"
    link = [f"-L{LINUX.folder / 'lib'}", "-ltorch_cpu"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", module, *link],
        input=source.encode(),
        check=True,
    )
    files = {"ext/__init__.py": "", f"ext/{module}": module}
    return pack_wheel("wheel", "ext", "1.0", files, tag="cp311-cp311-linux_x86_64")


def libtorch_wheel():
    """An extension that links libtorch and does not require torch, so that it is vendored."""
    module = mingw("ext.pyd", _EXTENSION, link=[LIBTORCH.folder / "torch_cpu.dll"])
    files = {"ext/__init__.py": "", "ext/_ext.pyd": module}
    return pack_wheel("wheel", "ext", "1.0", files, tag="cp311-cp311-win_amd64")


def many_data_files(folder, number):
    noise = random.Random(0)
    for index in range(number):
        path = folder / "data" / f"{index // 500}" / f"{index}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(noise.randbytes(1000).hex())
    exe(folder / "app.exe")
    heading = 'format = 1\n[package]\nname = "app"\n'
    (folder / "recipe.toml").write_text(f'{heading}[bundle]\nprograms = "app.exe"\ndata = "data"\n')
    return folder


def many_exports(folder, number):
    """A DLL holds at most 65,535 exports, so these are copies of torch_cpu.dll's 60,252."""
    names = [f"big{index}.dll" for index in range(round(number / 60_000))]
    for path in LIBTORCH.folder.glob("*.dll"):
        for name in names if path.name == "torch_cpu.dll" else [path.name]:
            folder.mkdir(exist_ok=True)
            (folder / name).hardlink_to(path)
    exe(folder / "app.exe", imports={name: ["aoti_torch_mm_out"] for name in names})
    return folder
