"""Stand-in Linux binaries, made by a real linker and cached by content.

    library("lib/liba.so.1", exports=["f", "g@A_1"], runpath="$ORIGIN")
    program("bin/app", imports={"liba.so.1": ["f", "g@A_1"]}, rpath="$ORIGIN/../lib")

Imported libraries need not exist. `lay_out` and `check` take a table, as in `lab.layouts`, whose
values are keywords for `binary`, bytes, or the text of a symbolic link.
"""

from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.tools import cached, call, digest

_TOOLS = {
    "x64": (["as"], ["ld"], "call {}@PLT"),
    "x86": (["as", "--32"], ["ld", "-melf_i386"], "call {}@PLT"),
    "arm64": (["clang-19", "--target=aarch64-linux-gnu", "-c"], ["ld.lld-19"], "bl {}"),
}
_INTERPRETERS = {
    "x64": "/lib64/ld-linux-x86-64.so.2",
    "x86": "/lib/ld-linux.so.2",
    "arm64": "/lib/ld-linux-aarch64.so.1",
}


def library(path, **keywords):
    return binary(path, is_program=False, **keywords)


def program(path, **keywords):
    return binary(path, is_program=True, **keywords)


def binary(path, *, is_program, **keywords):
    """Write a binary, making its folder if need be.

    exports         names; `f@V` has the version V, and `f@!V` has it but not by default
    imports         {library: [symbols]}, in the order of DT_NEEDED
    undefined       symbols that a library uses, and names no library for
    weak            symbols that it can do without
    copies          {library: [variables]} that an x64 program has copied into it
    numbers         {name: value} for exported 32-bit variables
    soname          if not the file's name; empty for none
    rpath, runpath  a DT_RPATH or a DT_RUNPATH
    interpreter     if not the machine's
    machine         x64, x86 or arm64
    strings         text for `.rodata`
    sections        {name: bytes}
    link_flags      more arguments for the linker
    """
    path = Path(path)
    if not is_program:
        keywords.setdefault("soname", path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(_linked(is_program, **keywords).read_bytes())
    path.chmod(0o755 if is_program else 0o644)
    return path


def _linked(
    is_program,
    *,
    imports=None,
    copies=None,
    soname="",
    rpath=None,
    runpath=None,
    interpreter=None,
    machine="x64",
    link_flags=(),
    **content,
):
    imports, copies = imports or {}, copies or {}
    assembler, linker, _ = _TOOLS[machine]
    source, script = _source(machine, imports, copies, **content)
    flags = ["-z", "noexecstack", "--no-as-needed"]
    if is_program:
        flags += ["-pie", "-E", "-dynamic-linker", interpreter or _INTERPRETERS[machine]]
    else:
        flags += ["-shared", *(["-soname", soname] if soname else [])]
    flags += ["--disable-new-dtags", "-rpath", rpath] if rpath else []
    flags += ["--enable-new-dtags", "-rpath", runpath] if runpath else []
    flags += ["--version-script=versions"] if script else []

    def fill(folder):
        stubs = [
            _linked(
                False,
                soname=name,
                machine=machine,
                exports=imports.get(name, ()),
                numbers=dict.fromkeys(copies.get(name, ()), 0),
            )
            for name in imports | copies
        ]
        (folder / "code.s").write_text(source)
        (folder / "versions").write_text(script)
        call(*assembler, "code.s", "-o", "code.o", cwd=folder)
        call(*linker, *flags, *link_flags, "code.o", *stubs, "-o", "out", cwd=folder)

    key = digest(machine, source, script, flags, link_flags, imports, copies)
    return cached(f"elf/{key}", fill) / "out"


def _source(
    machine, imports, copies, exports=(), undefined=(), weak=(), numbers=(), strings=(), sections=()
):
    used = [symbol.partition("@")[0] for symbols in imports.values() for symbol in symbols]
    lines = [*(f".weak {name}" for name in weak), ".text", ".globl _start", ".hidden _start"]
    lines += ["_start:", *map(_TOOLS[machine][2].format, [*used, *undefined, *weak])]
    lines += [f"mov {name}(%rip), %eax" for names in copies.values() for name in names]
    versions = {}
    for export in exports:
        name, _, version = export.partition("@")
        if version.startswith("!"):
            lines.append(f".symver {name}_{version[1:]}, {name}@{version[1:]}, remove")
            versions.setdefault(version[1:], [])
            name = f"{name}_{version[1:]}"
        elif version:
            versions.setdefault(version, []).append(f"{name};")
        lines += [f".globl {name}", f".type {name}, %function", f"{name}: ret"]
    lines += [".section .rodata", *(f'.asciz "{text}"' for text in strings)]
    for name, value in dict(numbers).items():
        lines += [f".globl {name}", f".type {name}, %object", f".size {name}, 4"]
        lines.append(f"{name}: .long {value}")
    for name, data in dict(sections).items():
        lines += [f'.section {name}, "a"', f".byte {','.join(map(str, data))}"]
    script = "".join(f"{version} {{ {' '.join(names)} }};\n" for version, names in versions.items())
    return "\n".join(lines) + "\n", script


def lay_out(files, folder="bundle"):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif isinstance(content, str):
            path.symlink_to(content)
        else:
            binary(path, **{"is_program": ".so" not in path.name} | content)
    return Path(folder)


def table(**rows):
    """As `lab.layouts.table`, with the rows that hold links marked."""
    links = pytest.mark.not_on_windows("needs symbolic links")
    values = [
        pytest.param(
            files,
            flags.split(),
            wanted,
            marks=[links] * (str in map(type, files.values())),
            id=name,
        )
        for name, (files, flags, *wanted) in rows.items()
    ]
    return pytest.mark.parametrize(("files", "flags", "expected"), values)


def uses(*libraries, **keywords):
    """A module that exports `f`, and needs each library."""
    imports = {name: [] for name in libraries} | keywords.pop("imports", {})
    return {"exports": ["f"], "imports": imports} | keywords


def check(files, *flags, at=""):
    result = nativepkg("check", lay_out(files) / at, "--json", *flags)
    assert result.status == (0 if result.json["ok"] else 1), result.stderr
    return result
