"""The other tools, each doing the same work on the same files."""

import json
import os
import zipfile
from pathlib import Path

from benchmark.measure import Run, measure, remove
from lab.daemons import conda_program

_BUILD_SCRIPT = 'mkdir -p "$PREFIX/Library/bin" && cp -r "{}"/. "$PREFIX/Library/bin"\n'


def delvewheel_show(wheel, folder):
    return measure("python", "-m", "delvewheel", "show", wheel, "--add-path", folder, runs=15)


def delvewheel_repair(wheel, folder):
    command = ["python", "-m", "delvewheel", "repair", wheel, "--add-path", folder, "-w", "peer"]
    return measure(*command, runs=1, output="peer/*.whl")


def ldd(program):
    return measure("ldd", "-r", program)


def auditwheel_show(wheel, folder):
    found = {"LD_LIBRARY_PATH": str(folder.absolute())}
    return measure("python", "-m", "auditwheel", "show", wheel, runs=1, env=found)


def conda_pack(prefix):
    """On every core, as nativepkg is. Its zip format can use only one."""
    program = conda_program("conda-pack", "conda-pack")
    command = [program.with_name("python"), program, "-q", "-j", "-1", "-p", prefix]
    run = measure(*command, "--force", "-o", "peer.tar.gz", runs=3, output="peer.tar.gz")
    remove("peer.tar.gz")
    return run


def cmake(original):
    """Off Windows it needs each file under the letter case that it is imported in."""
    Path("spelled").mkdir()
    for path in original.parent.glob("*.*"):
        for name in {path.name, path.stem.upper() + path.suffix}:
            Path("spelled", name).hardlink_to(path)
    program = Path("spelled", original.name)
    Path("closure.cmake").write_text(f"""
        set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM windows+pe)
        set(CMAKE_GET_RUNTIME_DEPENDENCIES_TOOL objdump)
        set(CMAKE_GET_RUNTIME_DEPENDENCIES_COMMAND x86_64-w64-mingw32-objdump)
        file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "{program.absolute()}"
             RESOLVED_DEPENDENCIES_VAR found UNRESOLVED_DEPENDENCIES_VAR system)
    """)
    return measure(conda_program("cmake", "cmake"), "-P", "closure.cmake", runs=3)


def unzip(real, cache):
    """Only the members that are shipped, out of the same archives."""
    manifest = json.loads((real.folder / "nativepkg-manifest.json").read_text())
    total = Run(0, 0)
    for file in (file for package in manifest["packages"] for file in package["files"]):
        archive = cache / "v1/archives" / file["sha256"]
        with zipfile.ZipFile(archive) as opened:
            members = [n for n in opened.namelist() if (real.folder / Path(n).name).is_file()]
        if members:
            total = total.then(measure("unzip", "-qo", archive, *members, "-d", "peer", runs=1))
    remove("peer")
    return total


def _recipe(file, text, folder):
    Path("recipe").mkdir(exist_ok=True)
    Path("recipe", file).write_text(text)
    Path("recipe/build.sh").write_text(_BUILD_SCRIPT.format(folder.absolute()))


def _built(*command, env=None):
    run = measure(*command, runs=1, output="peer/win-64/*.conda", env=env)
    remove("peer", "recipe", "work")
    return run


def rattler_build(folder):
    _recipe(
        "recipe.yaml",
        'package:\n  name: app\n  version: "1.0"\nbuild:\n  script: build.sh\n',
        folder,
    )
    flags = ["--target-platform=win-64", "--output-dir=peer", "--test=skip", "-c", "conda-forge"]
    return _built(conda_program("rattler-build", "rattler-build"), "build", "-r", "recipe", *flags)


def conda_build(folder):
    _recipe("meta.yaml", 'package:\n  name: app\n  version: "1.0"\n', folder)
    flags = ["--no-test", "--no-anaconda-upload", "--override-channels", "-c", "conda-forge"]
    places = ["--output-folder", Path("peer").absolute(), "--croot", Path("work").absolute()]
    script = conda_program("conda-build", "conda-build")
    env = {"PATH": f"{script.parent}{os.pathsep}{os.environ['PATH']}", "CONDA_SUBDIR": "win-64"}
    return _built(script.with_name("python"), script, "recipe", *flags, *places, env=env)
