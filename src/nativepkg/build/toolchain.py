"""Finding the compilers of a build: MSVC, MinGW or Linux's own."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from nativepkg.build import machine, msvc
from nativepkg.build.shell import Shell
from nativepkg.recipe.build_choices import ToolchainKind
from nativepkg.recipe.building import BuildRecipe, Pitfall
from nativepkg.recipe.catalog import Catalog
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.tools import run_tool

MINGW_RECIPES = ("mingw-runtime", "winpthreads")


@frozen(kw_only=True)
class Toolchain:
    """The compilers of a build, and their environment."""

    kind: ToolchainKind
    is_here: bool
    """False where only another kind of machine can run it."""
    title: str
    """Its name and release, which are part of the build's cache key."""
    triple: str = ""
    compilers: Mapping[str, str] = field(default_factory=dict)
    """Programs by the variable that names each, as in `CC`."""
    studio: msvc.VisualStudio | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """What Visual Studio's script sets."""
    problems: tuple[Pitfall, ...] = ()

    @property
    def shell(self) -> Shell:
        """The shell whose quoting its commands use."""
        on_windows = self.is_here and machine.host_platform().startswith("win")
        return Shell.CMD if self.kind == ToolchainKind.MSVC or on_windows else Shell.SH

    @property
    def path(self) -> str:
        return self.env.get("PATH") or os.environ.get("PATH", "")

    def which(self, program: str) -> str | None:
        """Find a program on the toolchain's PATH."""
        return shutil.which(program, path=self.path) if self.is_here else None

    def patch_command(self) -> tuple[str, ...]:
        """The command that applies a patch, without the patch's path."""
        if self.which("patch") and not self.which("git"):
            return ("patch", "-p1", "--batch", "--forward", "--input")
        return ("git", "apply", "--ignore-whitespace", "--whitespace=nowarn")

    def runtime_folders(self, catalog: Catalog) -> list[str]:
        """Where MinGW keeps the DLLs that its output imports."""
        if self.kind != ToolchainKind.MINGW:
            return []
        compiler = self.compilers["CXX"]
        recipes = (catalog.libraries[name] for name in MINGW_RECIPES)
        names = (name for recipe in recipes for name in recipe.main)
        files = (Path(output(compiler, f"-print-file-name={name}")) for name in names)
        beside = Path(self.which(compiler) or compiler)
        return [str(file.parent) for file in (*files, beside) if file.is_absolute()]


def choose_toolchain(
    recipe: BuildRecipe, platform: str, requested: str | None, *, cuda: bool
) -> ToolchainKind:
    """The requested kind of toolchain if the recipe and platform allow it, else the default."""
    if not platforms.named(platform).is_windows:
        possible = [ToolchainKind.GCC]
    elif cuda:
        possible = [ToolchainKind.MSVC]  # The only host compiler that nvcc takes on Windows.
    elif machine.host_platform().startswith("win"):
        possible = [ToolchainKind.MSVC, ToolchainKind.MINGW]
    else:
        possible = [ToolchainKind.MINGW, ToolchainKind.MSVC]
    possible = [kind for kind in possible if kind in recipe.toolchains]
    if not possible or requested not in (None, *possible):
        raise NativepkgError(
            f"{recipe.library.name} cannot be built for {platform}"
            + (" with CUDA" if cuda else "")
            + (f" by {requested}" if requested else ""),
            f"use {' or '.join(possible)}" if possible else f"see `toolchains` in `{recipe.file}`",
        )
    return ToolchainKind(requested or possible[0])


def runs_here(kind: ToolchainKind, platform: str) -> bool:
    """Whether this machine can run a kind of toolchain for a platform."""
    host = machine.host_platform()
    if kind == ToolchainKind.MSVC:
        return host.startswith("win")
    return kind == ToolchainKind.MINGW or host == platform


def find_toolchain(
    kind: ToolchainKind, platform: str, visual_studio: str | None, accepted_msvc: range | None
) -> Toolchain:
    """Find the compilers. Missing ones, and an MSVC that nvcc refuses, are listed in `problems`."""
    target, is_here = platforms.named(platform), runs_here(kind, platform)
    if kind == ToolchainKind.MSVC:
        return _msvc(target.machine, visual_studio, accepted_msvc, is_here=is_here)
    if kind == ToolchainKind.GCC:
        triple = f"{target.triple}-linux-gnu"
        compilers = {"CC": os.environ.get("CC", "cc"), "CXX": os.environ.get("CXX", "c++")}
        help = "install GCC (Debian: `apt install g++`), or set CC and CXX"
    else:
        triple = f"{target.triple}-w64-mingw32"
        compilers = {
            # Debian's other flavour has no `std::thread`.
            name: next(filter(shutil.which, [f"{triple}-{tool}-posix"]), f"{triple}-{tool}")
            for name, tool in (("CC", "gcc"), ("CXX", "g++"), ("RC", "windres"), ("AR", "ar"))
        }
        help = f"install MinGW (Debian: `apt install g++-mingw-w64-{target.triple}-posix`)"
        help = help.replace("x86_64", "x86-64")
    programs = [(compilers[name].split() or ["cc"])[0] for name in ("CC", "CXX")]
    absent = [name for name in programs if is_here and not shutil.which(name)]
    version = output(*compilers["CXX"].split(), "--version") if is_here and not absent else ""
    return Toolchain(
        kind=kind,
        is_here=is_here,
        title=version.partition("\n")[0] or compilers["CXX"],
        triple=triple,
        compilers=compilers,
        problems=tuple(missing_tool(name, help) for name in absent[:1]),
    )


def _msvc(target: str, year: str | None, accepted: range | None, *, is_here: bool) -> Toolchain:
    found = msvc.installed(year, accepted) if is_here else None
    studio = found or msvc.assumed(year)
    env = msvc.environment(studio, target) if found else {}
    variables = {**os.environ, **env}
    problems = []
    if is_here and not found:
        help = 'install it or its Build Tools, with "Desktop development with C++"'
        problems.append(Pitfall("missing-tool", True, "Visual Studio was not found", help))
    if found and year not in (None, found.year):
        message = f"the recipe is for Visual Studio {year}, and {found.year} is used"
        problems.append(Pitfall("other-compiler", False, message, f"install {year} beside it"))
    release = variables.get("VCTOOLSVERSION") if found else None
    if release and accepted and not msvc.is_accepted(release, accepted):
        oldest, newest = (
            f"14.{max(number - 1900, 0):02}" for number in (accepted[0], accepted[-1])
        )
        message = f"the CUDA toolkit's nvcc takes MSVC {oldest} to {newest}, and this is {release}"
        help = "add such a toolset in the Visual Studio Installer, or use another `--cuda X.Y`"
        problems.append(Pitfall("unsupported-compiler", True, message, help))
    return Toolchain(
        kind=ToolchainKind.MSVC,
        is_here=is_here,
        title=f"Visual Studio {studio.year}" + (f", MSVC {release}" if release else ""),
        compilers={"CC": "cl", "CXX": "cl"},
        studio=studio,
        env=env,
        problems=tuple(problems),
    )


def missing_tool(name: str, help: str = "install it, on PATH") -> Pitfall:
    """The refusal for a program that was not found."""
    return Pitfall("missing-tool", True, f"`{name}` was not found", help)


def output(*command: str) -> str:
    """A tool's standard output, or an empty string if it cannot be run."""
    try:
        return run_tool(command).stdout.strip()
    except OSError:
        return ""
