import os
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from benchmark import inputs, peers
from benchmark.inputs import CUDA, LIBTORCH, LINUX
from benchmark.measure import compare, heading, measure, remove
from lab.pe import many_libraries
from lab.tools import CACHE

OUR_CACHE = CACHE / "benchmark"
ZIP = ("--format=zip", "-o", "out")


def python_start():
    return measure("python", "-c", "pass", runs=15)


def copying(path):
    return measure(
        "cp", "-r", "--reflink=never", path, "copy", runs=3, before=lambda: remove("copy")
    )


def check():
    """Every symbol and rule, with an empty cache."""
    empty = {"NATIVEPKG_CACHE": "empty"}
    show = peers.delvewheel_show(inputs.libtorch_wheel(), LIBTORCH.folder)
    others = {"delvewheel show": show, "CMake": peers.cmake(LIBTORCH.folder / "app.exe")}
    plain = measure("nativepkg", "check", LIBTORCH.without_manifest, runs=15, env=empty)
    compare("check, libtorch, no manifest", plain, **others, **{"floor: Python": python_start()})
    ours = measure("nativepkg", "check", LIBTORCH.folder, runs=15, env=empty)
    compare("check, libtorch", ours, **others)
    cuda = measure("nativepkg", "check", CUDA.folder, runs=9, env=empty)
    compare(
        "check, CUDA", cuda, **{"nativepkg on libtorch": ours, "delvewheel show on libtorch": show}
    )


def zip():
    for real in (LIBTORCH, CUDA):
        others = {
            "zip -6": real.zip_6,
            "floor: copy the zip": copying(real.made["outputs"]["zip"][0]),
        }
        command = ["nativepkg", "bundle", real.program, *real.flags, *ZIP]
        ours = measure(*command, before=real.change_program, output="out/*.zip")
        compare(f"zip, sources cached, {real.name}", ours, **others)
        remove("out", "copy")


def cold():
    for real in (LIBTORCH, CUDA):
        peer = peers.unzip(real, OUR_CACHE).then(real.zip_6)
        unopened = [OUR_CACHE / "v1" / area for area in ("unpacked", "deflated")]
        command = ["nativepkg", "bundle", real.program, *real.flags, *ZIP]
        ours = measure(*command, runs=3, before=lambda at=unopened: remove(*at), output="out/*.zip")
        compare(f"zip, archives never opened, {real.name}", ours, **{"unzip and zip -6": peer})
        remove("out")


def local():
    for real, runs in ((LIBTORCH, 3), (CUDA, 1)):
        command = ["nativepkg", "bundle", real.program, "--search", real.folder, *ZIP]
        empty = {"NATIVEPKG_CACHE": "empty"}
        ours = measure(
            *command, runs=runs, before=lambda: remove("empty"), output="out/*.zip", env=empty
        )
        compare(f"zip from a folder, empty cache, {real.name}", ours, **{"zip -6": real.zip_6})
        remove("out", "empty")


def again():
    for real in (LIBTORCH, CUDA):
        checking = measure("nativepkg", "check", real.folder, runs=9)
        command = [
            "nativepkg",
            "bundle",
            real.program,
            *real.flags,
            "--format=dir",
            "-o",
            real.name,
        ]
        measure(*command, runs=1)
        compare(f"vendoring again, {real.name}", measure(*command, runs=9), check=checking)


def conda():
    others = {
        "rattler-build": peers.rattler_build(LIBTORCH.folder),
        "conda-build": peers.conda_build(LIBTORCH.folder),
    }
    command = [
        "nativepkg",
        "bundle",
        LIBTORCH.program,
        *LIBTORCH.flags,
        "--format=conda",
        "-o",
        "out",
    ]
    measure(*command, runs=1)
    for work, flags, runs in (("", [], 3), (", slower setting", ["--compression=best"], 1)):
        ours = measure(
            *command,
            *flags,
            runs=runs,
            output="out/win-64/*.conda",
        )
        compare(f"conda package, libtorch{work}", ours, **others)
    remove("out")


def wheel():
    made = inputs.libtorch_wheel()
    command = ["nativepkg", "wheel", "repair", made, "-w", "out", *LIBTORCH.flags]
    ours = measure(*command, runs=3, before=lambda: remove("out"), output="out/*.whl")
    compare(
        "wheel repair, libtorch", ours, delvewheel=peers.delvewheel_repair(made, LIBTORCH.folder)
    )
    remove("out")


def linux():
    others = {
        "ldd -r": peers.ldd(LINUX.folder / "bin/app"),
        "auditwheel show": peers.auditwheel_show(inputs.linux_wheel(), LINUX.folder / "lib"),
    }
    compare("check, Linux", measure("nativepkg", "check", LINUX.folder, runs=9), **others)
    command = ["nativepkg", "bundle", LINUX.program, *LINUX.flags, *ZIP]
    ours = measure(*command, before=LINUX.change_program, output="out/*.zip")
    compare("zip, sources cached, Linux", ours, **{"zip -6": LINUX.zip_6})
    remove("out")


def environment():
    """With origins, plugins, data and licences, which no recipe gives."""
    prefix = inputs.ffmpeg_environment()
    peer = {"conda-pack": peers.conda_pack(prefix)}
    command, empty = (
        ["nativepkg", "bundle", prefix / "bin/ffmpeg", *ZIP],
        {"NATIVEPKG_CACHE": "empty"},
    )
    for work, gone in (("empty cache", ["empty"]), ("again", [])):
        before = partial(remove, "out", *gone)
        ours = measure(*command, runs=3, before=before, output="out/*.zip", env=empty)
        compare(f"ffmpeg from its conda environment, {work}", ours, **peer)
    remove("out", "empty", prefix)


def scale():
    bundling = ("bundle", "-o", "out")
    for noun, make, number, command in (
        ("DLLs", many_libraries, 2_000, bundling),
        (
            "DLLs, with packs and the doctor",
            many_libraries,
            2_000,
            (*bundling, "--packs", "--doctor"),
        ),
        ("data files", inputs.many_data_files, 50_000, bundling),
        ("exports", inputs.many_exports, 600_000, ("check", "--allow=mixed-family")),
    ):
        runs = {}
        for size in (number, number // 10):
            subject = make(Path("scale"), size)
            runs[size] = measure(
                "nativepkg", *command, subject, runs=3, before=lambda: remove("out")
            )
            remove("scale", "out")
        compare(
            f"{command[0]}, {number:,} {noun}",
            runs[number],
            **{"a tenth as many": runs[number // 10]},
        )


ROWS = {
    row.__name__: row
    for row in (check, zip, cold, local, again, conda, wheel, linux, environment, scale)
}


def main(installed, *names):
    if unknown := set(names) - set(ROWS):
        raise SystemExit(f"unknown rows {sorted(unknown)}: choose from {', '.join(ROWS)}")
    os.environ["PATH"] = f"{Path(installed).absolute()}{os.pathsep}{os.environ['PATH']}"
    os.environ["NATIVEPKG_CACHE"] = str(OUR_CACHE)
    with tempfile.TemporaryDirectory(prefix="nativepkg-bench-") as scratch, chdir(scratch):
        heading()
        for name in names or ROWS:
            ROWS[name]()


main(*sys.argv[1:])
