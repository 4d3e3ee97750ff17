"""Checks that find, before compiling, what would make a build fail or lose a feature."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from nativepkg.build import machine
from nativepkg.build.commands import Commands
from nativepkg.build.configure import BuildConfig
from nativepkg.build.shell import Shell
from nativepkg.build.toolchain import missing_tool
from nativepkg.recipe.build_choices import ToolchainKind
from nativepkg.recipe.building import Pitfall, parse_pitfalls
from nativepkg.recipe.condition import is_set
from nativepkg.recipe.table import Table, read_built_in
from nativepkg.recipe.variant import cuda_releases, describe_cuda
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.progress import Progress
from nativepkg.util.text import byte_size, quoted

_IN_CODE = (
    *("unsupported-gpu", "32-bit-linker", "missing-submodule", "unsupported-compiler"),
    *("lost-feature", "missing-tool", "missing-variable", "other-compiler"),
    *("low-disk", "low-memory"),
)
_SCRIPT = Path(__file__).with_name("features.cmake")
_LISTING = "final-variables.txt"
_LINKER_HELP = "use the x64-hosted tools: `host=x64`, or those that `vcvars64.bat` sets up"


@cache
def _data() -> Table:
    return read_built_in(Path(__file__).with_name("pitfalls.toml"))


def check_choices(setup: BuildConfig) -> Iterator[Pitfall]:
    """The pitfalls of the options and the variant, which hold on any machine."""
    own = [pitfall for _, pitfall in setup.recipe.pitfalls]
    general = parse_pitfalls(_data())
    ids = [*(pitfall.id for pitfall in own), *(pitfall.id for _, pitfall in general), *_IN_CODE]
    for name in setup.choices.allow:
        if name not in ids:
            raise NativepkgError(f"no pitfall is named `{name}`", suggest(name, dict.fromkeys(ids)))
    reported = set(setup.layer.harmless)
    for condition, pitfall in (*setup.recipe.pitfalls, *general):
        if pitfall.id not in reported and condition.holds(setup.facts):
            reported.add(pitfall.id)
            yield pitfall
    if setup.toolkit.release:
        yield from _unsupported_gpus(setup)
    if setup.toolchain.kind == ToolchainKind.MSVC and _allow_32_bit_tools(setup.facts.options):
        message = "the options allow the 32-bit linker, which runs out of memory (LNK1102)"
        yield Pitfall("32-bit-linker", True, message, _LINKER_HELP)


def _allow_32_bit_tools(options: Mapping[str, str]) -> bool:
    toolset = options.get("CMAKE_GENERATOR_TOOLSET", "host=x64").lower()
    programs = (value for name, value in options.items() if re.search("_(COMPILER|LINKER)$", name))
    return not re.search("host=(x64|arm64)", toolset) or any(map(_is_32_bit, programs))


def _is_32_bit(program: str) -> bool:
    return "hostx86" in program.lower()


def _unsupported_gpus(setup: BuildConfig) -> Iterator[Pitfall]:
    release, table = setup.toolkit.release, _data().table("toolkits")
    for gpu in setup.facts.gpus:
        able = cuda_releases(table.string(gpu) or "")
        if not able & cuda_releases(f"=={release}.*"):
            message = f"CUDA {release} cannot compile for sm_{gpu}"
            help = f"leave that GPU out, or use CUDA {describe_cuda(able)}"
            yield Pitfall("unsupported-gpu", True, message, help)


def check_machine(setup: BuildConfig, commands: Commands, work: Path) -> Iterator[Pitfall]:
    """The tools, variables, disk and memory that this machine lacks."""
    toolchain, layer = setup.toolchain, setup.layer
    yield from toolchain.problems
    yield from setup.toolkit.problems
    path = os.pathsep.join([*commands.path, toolchain.path])
    for tool in dict.fromkeys(_tools(setup, commands)):
        if not shutil.which(tool, path=path):
            yield missing_tool(tool)
    for module in layer.python_modules:
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            help = f"install it for `{sys.executable}`"
            yield Pitfall("missing-tool", True, f"the build needs Python's `{module}`", help)
    for name, purpose in layer.variables.items():
        if not os.environ.get(name):
            yield Pitfall("missing-variable", True, f"{name} is not set", f"set it to {purpose}")
    if toolchain.kind == ToolchainKind.MSVC and _is_32_bit(compiler := toolchain.which("cl") or ""):
        message = f"`{compiler}` comes with the 32-bit linker, which runs out of memory (LNK1102)"
        yield Pitfall("32-bit-linker", True, message, _LINKER_HELP)
    if not setup.choices.targets:
        yield from _disk(int((layer.disk_gb or 0) * machine.GB), work)
    needed = setup.jobs * (layer.memory_per_job_gb or 0) * machine.GB
    if (memory := machine.available_memory()) is not None and memory < needed:
        message = f"the compilers may need {byte_size(needed)}, and {byte_size(memory)} is free"
        yield Pitfall("low-memory", False, message, "close other programs, or lower `--jobs`")


def _tools(setup: BuildConfig, commands: Commands) -> Iterator[str]:
    yield from setup.layer.tools
    for step in commands.steps:
        if step.action == "run" and not re.search(r"[\\/]", step.arguments[0]):
            yield step.arguments[0]
    if setup.recipe.cmake and setup.facts.generator == "ninja":
        yield "ninja"
    if setup.recipe.cmake and setup.facts.generator == "make" and setup.toolchain.shell == Shell.SH:
        yield "make"
    if setup.layer.patches or setup.choices.patches:
        yield setup.toolchain.patch_command()[0]


def _disk(needed: int, work: Path) -> Iterator[Pitfall]:
    free = machine.free_disk(work)
    if free < needed and free + machine.disk_used(work) < needed:
        message = (
            f"the build needs about {byte_size(needed)} of disk, and {byte_size(free)} is free"
        )
        yield Pitfall("low-disk", True, message, "free some, or move the cache: NATIVEPKG_CACHE")


def check_source(setup: BuildConfig, tree: Path) -> Iterator[Pitfall]:
    """The git submodules that the build needs and the source tree lacks."""
    listing = tree / ".gitmodules"
    listed = listing.read_text(errors="replace").split() if listing.is_file() else None
    empty = []
    for path, exemptions in setup.layer.submodules.items():
        folder = tree / path
        is_foreign = listed is not None and path not in listed and not folder.exists()
        if is_foreign or any(is_set(setup.facts.options, *exemption) for exemption in exemptions):
            continue
        if not folder.is_dir() or not set(os.listdir(folder)) - {".git"}:
            empty.append(path)
    if empty:
        ways = dict.fromkeys(
            "=".join(way[0]) for path in empty if (way := setup.layer.submodules[path])
        )
        help = "run `git submodule update --init --recursive` there"
        help += f"; {quoted((f'-D {way}' for way in ways), 20)} would spare some" if ways else ""
        message = f"`{tree}` lacks the submodules in {quoted(empty, 20)}"
        yield Pitfall("missing-submodule", True, message, help)


def with_listing(configure: tuple[str, ...], build: Path) -> tuple[str, ...]:
    """CMake's configure command, made to list the variables that end up true."""
    script = Path(shutil.copyfile(_SCRIPT, build / f"nativepkg-{_SCRIPT.name}"))
    return (configure[0], f"-DCMAKE_PROJECT_INCLUDE_BEFORE={script.as_posix()}", *configure[1:])


def check_features(setup: BuildConfig, build: Path, log: Path) -> list[Pitfall]:
    """A refusal if the project has turned an option off; a warning if that cannot be known."""
    options, outcomes = setup.facts.options, setup.layer.features
    asked = [name for name in options if is_set(options, name, "ON")]
    if not asked:
        return []
    if not (build / _LISTING).is_file():
        message = "whether the options that were turned on are still on was not checked"
        help = "use CMake 3.19 or later, and leave CMAKE_PROJECT_INCLUDE_BEFORE unset"
        return [Pitfall("lost-feature", False, message, help)]
    lines = (build / _LISTING).read_text("utf-8", errors="replace").splitlines()
    final = dict(line.rpartition("=")[::2] for line in lines)
    true = {name for name, value in final.items() if value == "ON"}
    lost = [name for name in asked if not {name, *outcomes.get(name, ())} <= true]
    if not lost:
        return []
    message = f"CMake would build without {quoted(lost, 20)}, which the build asks for"
    off = " ".join(f"-D {name}=OFF" for name in lost)
    help = f"install what `{log}` says is missing, or pass `{off}`"
    return [Pitfall("lost-feature", True, message, help)]


def apply_allow(pitfalls: Iterable[Pitfall], ids: Iterable[str]) -> list[Pitfall]:
    """Turn the refusals that `--allow` names into warnings."""
    return [item._replace(refuse=False) if item.id in ids else item for item in pitfalls]


def warn(pitfall: Pitfall, progress: Progress) -> None:
    """Report a pitfall that does not stop the build."""
    progress.say(f"warning[{pitfall.id}]: {pitfall.message}")
    progress.say(f"  help: {pitfall.help}")


def raise_refusals(title: str, pitfalls: Iterable[Pitfall]) -> None:
    """Raise one error that lists every refusal, if there are any."""
    refused = [pitfall for pitfall in pitfalls if pitfall.refuse]
    if not refused:
        return
    lines = [f"the build of {title} would fail"]
    for pitfall in refused:
        lines += [f"[{pitfall.id}] {pitfall.message}", f"  {pitfall.help}"]
    ids = " ".join(f"--allow {name}" for name in dict.fromkeys(item.id for item in refused))
    help = f"to try anyway: `{ids}`, or `allow` under [requirements.source.NAME] in a recipe"
    raise NativepkgError("\n".join(lines), help)
