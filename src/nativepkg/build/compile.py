"""Compiling a recipe's small C program with whichever compiler this machine has."""

import importlib.util
import os
import platform as this_machine
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry, Entry, same_content
from nativepkg.recipe.application import Application
from nativepkg.recipe.variant import Variant
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder, write_atomically
from nativepkg.util.progress import Progress
from nativepkg.util.text import quoted
from nativepkg.util.tools import run_tool


class Compiler(NamedTuple):
    """A C compiler and its fixed arguments."""

    name: str
    command: list[str]
    output_flag: str = "-o"


def compile_program(
    app: Application,
    links: Mapping[str, Entry | None],
    variant: Variant,
    progress: Progress,
) -> None:
    """Compile `[build] program`. A file that already holds the result is left untouched."""
    assert app.compile
    is_windows = platforms.named(variant.platform).is_windows
    program = app.folder / app.compile.program
    sources = [(app.folder / source).absolute() for source in app.compile.sources]
    for source in sources:
        if not source.is_file():
            raise NativepkgError(
                f"{app.file}: the source `{source}` does not exist", "correct `sources`"
            )
        if program.exists() and program.samefile(source):
            raise NativepkgError(
                f"{app.file}: `{app.compile.program}` is both the program and a source",
                "make `program` under [build] name the file to write",
            )
    libraries = {name: entry for name, entry in links.items() if entry}
    if absent := [_link_name(name, b"", is_windows) for name in links if name not in libraries]:
        raise NativepkgError(
            f"{app.file}: no requirement holds {quoted(absent)}",
            "correct `link`, or add its library to `run`",
        )
    with scratch_folder() as scratch:
        arguments = [*map(str, sources), *app.compile.flags]
        for name, entry in libraries.items():
            arguments.append(_link_name(name, entry.head(), is_windows))
            entry.save(scratch / arguments[-1])
        compiler = _working_compiler(variant, is_windows, scratch)
        if (failure := _run(compiler, arguments, program.name, scratch)) is not None:
            lines = [f"{compiler.name} could not build `{program}`", *failure.splitlines()[-20:]]
            raise NativepkgError("\n".join(lines), "correct the source, or `[build]` in the recipe")
        result = Path(scratch, program.name)
        if not (program.is_file() and same_content(DiskEntry(result), DiskEntry(program))):
            progress.say(f"compiling {program.name} with {compiler.name}")
            write_atomically(program, result.read_bytes())
        if program.stat().st_mode != result.stat().st_mode:
            shutil.copymode(result, program)


def require_shipped(app: Application, entries: Iterable[Entry]) -> None:
    """Refuse a bundle without the compiled program: an older one would ship in its place."""
    assert app.compile
    program = app.folder / app.compile.program
    if not any(isinstance(entry, DiskEntry) and program.samefile(entry.path) for entry in entries):
        raise NativepkgError(
            f"{app.file}: [build] compiles `{app.compile.program}`, which is not in the bundle",
            "name it in `programs` under [bundle], or correct `program` under [build]",
        )


def _link_name(name: str, head: bytes, is_windows: bool) -> str:
    """The file name that a linker expects, given a library's name and first bytes."""
    if not is_windows:
        return f"lib{name}.so"
    return f"{name}.dll" if head.startswith(b"MZ") else f"{name}.lib"


def _working_compiler(variant: Variant, is_windows: bool, scratch: Path) -> Compiler:
    """The first compiler that can build a test program. Many a clang lacks Windows' headers."""
    (scratch / "probe.c").write_text('#include <stdio.h>\nint main(void) { return puts(""); }\n')
    for compiler in _for_windows(variant) if is_windows else _for_linux(variant):
        if _run(compiler, ["probe.c"], "probe.exe", scratch) is None:
            return compiler
    usual = "MSVC, clang or MinGW" if is_windows else "GCC"
    raise NativepkgError(
        f"no C compiler for {variant.platform} was found",
        f"install {usual}, or nativepkg's `zig` extra: `pip install ziglang`",
    )


def _for_windows(variant: Variant) -> Iterator[Compiler]:
    platform, debug = platforms.named(variant.platform), variant.config == "debug"
    gnu = ["-g"] if debug else ["-O2", "-s"]
    undated = "-Wl,--no-insert-timestamp"
    if shutil.which("cl") and os.environ.get("VSCMD_ARG_TGT_ARCH", "x64") == platform.machine:
        yield Compiler(
            "MSVC", ["cl", "/nologo", "/Brepro", *(["/MDd"] if debug else ["/O2", "/MD"])], "/Fe"
        )
    if shutil.which("clang") and os.name == "nt":
        yield Compiler(
            "clang", ["clang", f"--target={platform.triple}-pc-windows-msvc", "-Wl,/Brepro"]
        )
    for name in (f"{platform.triple}-w64-mingw32-gcc", f"{platform.triple}-w64-mingw32-gcc-posix"):
        if shutil.which(name):
            yield Compiler("MinGW", [name, *gnu, undated])
    if shutil.which("clang"):
        yield Compiler("clang", ["clang", f"--target={platform.triple}-w64-mingw32", *gnu, undated])
    if importlib.util.find_spec("ziglang"):
        target = f"{platform.triple.replace('i686', 'x86')}-windows-gnu"
        if debug:  # Its PDB file is not kept, and would give the program a new ID on every run.
            gnu = ["-s"]
        yield Compiler("zig", [sys.executable, "-m", "ziglang", "cc", "-target", target, *gnu])


def _for_linux(variant: Variant) -> Iterator[Compiler]:
    """The candidates for Linux. The bundle's check covers the linked libraries' own needs."""
    triple = platforms.named(variant.platform).triple
    flags = ["-g"] if variant.config == "debug" else ["-O2", "-s"]
    flags.append("-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$ORIGIN/../lib")
    is_native = sys.platform == "linux" and this_machine.machine() == triple
    for name in (f"{triple}-linux-gnu-gcc", *(("cc", "clang") if is_native else ())):
        if shutil.which(name):
            yield Compiler(name, [name, *flags])
    if importlib.util.find_spec("ziglang"):
        target = f"{triple}-linux-gnu.2.28"
        yield Compiler("zig", [sys.executable, "-m", "ziglang", "cc", "-target", target, *flags])


def _run(compiler: Compiler, arguments: list[str], output: str, folder: Path) -> str | None:
    """Run a compiler, and return its output if it failed."""
    command = [*compiler.command, *arguments, compiler.output_flag + output]
    if compiler.name != "MSVC":  # Or debug information would name the temporary folder.
        command.append(f"-fdebug-prefix-map={folder.resolve()}=.")
    no_caches = {"CCACHE_DISABLE": "1", "ZIG_LOCAL_CACHE_DIR": str(folder / "zig-cache")}
    result = run_tool(command, cwd=folder, env=os.environ | no_caches, merge_stderr=True)
    return result.stdout if result.status else None
