"""Compiling a recipe's small C program with whichever compiler this machine has."""

import importlib.util
import os
import platform as this_machine
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nativepkg import platforms
from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.errors import NativepkgError
from nativepkg.files import scratch_folder, write_whole
from nativepkg.progress import Progress
from nativepkg.recipe.application import Application
from nativepkg.recipe.variant import Variant
from nativepkg.store.cache import Cache, key_of
from nativepkg.store.members import content_of
from nativepkg.text import decode, quoted

_INCLUDE = re.compile(r'^\s*#\s*(?:include|embed)\s*"([^"\0]+)"', re.MULTILINE)


class Compiler(NamedTuple):
    name: str
    command: list[str]
    output_flag: str = "-o"


class _Habits(NamedTuple):
    compilers: Callable[[Variant], Iterator[Compiler]]
    usual: str
    link_name: Callable[[str, bytes], str]
    """The name that a linker expects for a library whose file starts so."""


def compile_program(
    app: Application,
    links: Mapping[str, Entry | None],
    variant: Variant,
    cache: Cache,
    progress: Progress,
) -> None:
    """Write `[build] program`, unless the same inputs made the file that is there."""
    assert app.compile
    habits = _HABITS[platforms.named(variant.platform).os]
    program = app.folder / app.compile.program
    sources = [(app.folder / source).absolute() for source in app.compile.sources]
    for source in sources:
        if not source.is_file():
            raise NativepkgError(
                f"{app.file}: the source `{source}` does not exist", "correct `sources`"
            )
    libraries = {name: entry for name, entry in links.items() if entry}
    if absent := [habits.link_name(name, b"") for name in links if name not in libraries]:
        raise NativepkgError(
            f"{app.file}: no requirement holds {quoted(absent)}",
            "correct `link`, or add its library to `run`",
        )
    inputs = [*map(DiskEntry, _with_headers(sources)), *libraries.values()]
    key = key_of(variant, app.compile, [content_of(cache, entry).sha256 for entry in inputs])
    # A flag with a path, as for headers or a library, adds inputs that the key knows nothing of.
    made = None if any(map(_has_path, app.compile.flags)) else cache.recall("compiled", key)
    if program.is_file() and made == cache.content(program).sha256:
        return
    with scratch_folder() as scratch:
        arguments = [*map(str, sources), *app.compile.flags]
        for name, entry in libraries.items():
            with entry.open() as stream:
                arguments.append(habits.link_name(name, stream.read(2)))
            with Path(scratch, arguments[-1]).open("wb") as stream:
                stream.writelines(entry.chunks())
        compiler = _working_compiler(habits, variant, scratch)
        progress.say(f"compiling {program.name} with {compiler.name}")
        if (failure := _run(compiler, arguments, program.name, scratch)) is not None:
            lines = [f"{compiler.name} could not build `{program}`", *failure.splitlines()[-20:]]
            raise NativepkgError("\n".join(lines), "correct the source, or `[build]` in the recipe")
        write_whole(program, Path(scratch, program.name).read_bytes())
        shutil.copymode(scratch / program.name, program)
    cache.record(cache.content(program).sha256, "compiled", key)


def _with_headers(sources: list[Path]) -> list[Path]:
    """Those beside a source count in any case, since a macro may name them."""
    files = sources + sorted({one for source in sources for one in source.parent.glob("*.h")})
    for file in files:  # It grows.
        for name in _INCLUDE.findall(decode(file.read_bytes(), "replace")):
            header = Path(os.path.realpath(file.parent / name))
            if header not in files and os.path.isfile(header):
                files.append(header)
    return files


def _has_path(flag: str) -> bool:
    """A slash in front starts an option of MSVC's."""
    return "/" in flag[1:] or "\\" in flag


def _working_compiler(habits: _Habits, variant: Variant, scratch: Path) -> Compiler:
    """A clang with no Windows headers or libraries is on many machines, so each is tried first."""
    (scratch / "probe.c").write_text('#include <stdio.h>\nint main(void) { return puts(""); }\n')
    for compiler in habits.compilers(variant):
        if _run(compiler, ["probe.c"], "probe.exe", scratch) is None:
            return compiler
    raise NativepkgError(
        f"no C compiler for {variant.platform} was found",
        f"install {habits.usual}, or nativepkg's `zig` extra: `pip install ziglang`",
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
        yield Compiler("zig", [sys.executable, "-m", "ziglang", "cc", "-target", target, *gnu])


def _for_linux(variant: Variant) -> Iterator[Compiler]:
    """What the linked libraries need in turn is left to the check of the bundle."""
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


_HABITS = {
    "windows": _Habits(
        _for_windows,
        "MSVC, clang or MinGW",
        lambda name, head: name + (".dll" if head == b"MZ" else ".lib"),
    ),
    "linux": _Habits(_for_linux, "GCC", lambda name, head: f"lib{name}.so"),
}


def _run(compiler: Compiler, arguments: list[str], output: str, folder: Path) -> str | None:
    """What the compiler said, if it failed."""
    command = [*compiler.command, *arguments, compiler.output_flag + output]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return decode(done.stdout, "replace") if done.returncode else None
