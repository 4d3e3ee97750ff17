#!/usr/bin/env python3
"""Compile the Windows launcher and doctor for each machine, and store them. Needs LLVM 19.

They go into src/nativepkg/bundle, or into the folder that is given.
"""

import base64
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent.parent / "src/nativepkg/bundle"
# For each stored file, its sources and its own flags for the linker. The doctor takes Windows' DLLs
# from System32 alone, so that no file in the bundle can keep it from starting.
PROGRAMS = {
    "windows/launchers.toml": ("windows/launcher.c", ""),
    "doctor/doctors.toml": ("doctor/c/*.c", "/dependentloadflag:0x800"),
}
MACHINES = {
    "x64": ("x86_64", "i386:x86-64"),
    "x86": ("i686", "i386"),
    "arm64": ("aarch64", "arm64"),
}
# Without it, Windows takes a 32-bit program named like an installer for one, and elevates it.
MANIFEST = """\
<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">\
<trustInfo xmlns="urn:schemas-microsoft-com:asm.v3"><security><requestedPrivileges>\
<requestedExecutionLevel level="asInvoker"/></requestedPrivileges></security></trustInfo>\
</assembly>"""


def library_of(function: str) -> str:
    if function.startswith("BCrypt"):
        return "bcrypt.dll"
    return "KERNEL32.dll" if function[0].isupper() else "msvcrt.dll"


def image(sources: str, own_flags: str, machine: str, folder: Path) -> bytes:
    def run(command: str, *more: str | Path) -> str:
        return subprocess.check_output([*command.split(), *more], cwd=folder, text=True)

    def symbols(which: str) -> set[str]:
        names = run(f"llvm-nm-19 --just-symbol-name --extern-only --{which}-only", *objects).split()
        prefix = "_" if machine == "x86" else ""
        return {name.removeprefix("__imp_").removeprefix(prefix) for name in names}

    triple, dlltool_machine = MACHINES[machine]
    compiler = f"clang-19 --target={triple}-pc-windows-msvc -Os -ffreestanding -Wall -Werror -c"
    run(compiler, *BUNDLE.glob(sources))
    objects = sorted(path.name for path in folder.glob("*.o"))
    imported = sorted(symbols("undefined") - symbols("defined"))
    libraries = sorted(set(map(library_of, imported)))
    for library in libraries:
        names = [name for name in imported if library_of(name) == library]
        (folder / "a.def").write_text("\n".join([f"LIBRARY {library}", "EXPORTS", *names]))
        run(f"llvm-dlltool-19 -k -m {dlltool_machine} -d a.def -l {library}.lib")
    (folder / "a.manifest").write_text(MANIFEST)
    (folder / "a.rc").write_text('1 24 "a.manifest"\n')
    run("llvm-rc-19 /no-preprocess a.rc")
    flags = f"/nodefaultlib /entry:start /subsystem:console /timestamp:0 /manifest:no {own_flags}"
    run(f"lld-link-19 {flags} /out:a.exe", *objects, "a.res", *(f"{n}.lib" for n in libraries))
    return (folder / "a.exe").read_bytes()


def main(output: Path) -> None:
    for file, (sources, flags) in PROGRAMS.items():
        text = (
            f"# `{sources}` for each machine, in zlib and base64. Made by ci/update-launchers.py.\n"
        )
        for machine in MACHINES:
            with tempfile.TemporaryDirectory() as scratch:
                packed = zlib.compress(image(sources, flags, machine, Path(scratch)), 9)
            text += f'\n{machine} = """\n{base64.encodebytes(packed).decode()}"""\n'
        (output / file).parent.mkdir(parents=True, exist_ok=True)
        (output / file).write_text(text, "ascii", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else BUNDLE)
