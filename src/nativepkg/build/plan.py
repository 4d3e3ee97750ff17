"""Planning a build without using the network."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nativepkg.build import pitfalls, sources
from nativepkg.build.commands import Commands, commands_of, portable_commands
from nativepkg.build.configure import BuildConfig, configure_build
from nativepkg.build.shell import Shell
from nativepkg.build.trees import list_tree
from nativepkg.cache.cache import Cache, key_of
from nativepkg.recipe import package
from nativepkg.recipe.build_choices import BuildOptions
from nativepkg.recipe.building import BuildStep, Pitfall, read_build
from nativepkg.recipe.library import Library
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.variant import Spec, Variant
from nativepkg.sources.kinds import kind_of
from nativepkg.sources.query import Release
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen

_COMPILER_VARIABLES = (
    *("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CUDAFLAGS", "ASMFLAGS", "FFLAGS", "RCFLAGS"),
    *("CL", "_CL_", "LINK", "_LINK_"),
    *("CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CUDAHOSTCXX", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)
_FOLDER_ELSEWHERE = {Shell.CMD: "C:/nativepkg", Shell.SH: "/var/tmp/nativepkg"}


class BuildRequest(NamedTuple):
    """The library, release and variant to build, and the user's options."""

    library: Library
    spec: Spec
    variant: Variant
    gpus: tuple[str, ...]
    choices: BuildOptions


@frozen()
class BuildPlan:
    """The source, patches and commands of a build."""

    setup: BuildConfig
    release: Release
    patches: tuple[Path, ...]
    patching: tuple[BuildStep, ...]
    commands: Commands
    work: Path
    """The same for every state of the source, so that a compiler cache hits after an edit."""
    inputs: str
    """A key for all that decides the result, but for the content of the source and patches."""

    @property
    def local_tree(self) -> Path | None:
        """The source folder, if it is the user's own."""
        return kind_of(self.release.source).local_folder(self.release)

    @property
    def source_address(self) -> str:
        """The source's path or address, for messages."""
        return kind_of(self.release.source).describe(self.release)

    def pitfalls(self, *, dry_run: bool) -> list[Pitfall]:
        """Run all checks. A dry run may be for another machine, so missing tools only warn."""
        setup = self.setup
        found = list(pitfalls.check_choices(setup))
        if setup.toolchain.is_here:
            local = pitfalls.check_machine(setup, self.commands, self.work)
            found += (item._replace(refuse=item.refuse and not dry_run) for item in local)
        if tree := self.local_tree:
            found += pitfalls.check_source(setup, tree)
        return pitfalls.apply_allow(found, setup.choices.allow)

    def local_inputs(self, cache: Cache) -> tuple[Path, ...]:
        """The files that a user may edit: the recipe, patches, and a local tree or archive."""
        found = [self.setup.recipe.file, *self.patches, *self.recipe_files(cache)]
        if kind_of(self.release.source).is_local:
            found.append(self.release.location)
        if tree := self.local_tree:
            listing = list_tree(tree, cache)
            found += (tree / path for path in (*listing.folders, *listing.files))
        return tuple(path.resolve() for path in found)

    def recipe_files(self, cache: Cache) -> list[Path]:
        """The other files in the recipe's folder, if the build uses `{recipe}` to reach them."""
        if "<recipe>" not in repr(portable_commands(self.setup)):
            return []
        listing = list_tree(self.setup.recipe.file.parent, cache)
        recipes = (package.FILE_NAME, self.setup.recipe.file.name)
        return [listing.root / name for name in listing.files if name not in recipes]

    def script(self) -> Iterator[str]:
        """The commands, for the shell of the machine that runs them."""
        setup, shell = self.setup, self.setup.toolchain.shell
        yield shell.comment(f"{setup.title} for {setup.facts.variant}")
        yield shell.comment(f"source: {self.source_address}")
        if studio := setup.toolchain.studio:
            script = studio.script(platforms.named(setup.facts.variant.platform).machine)
            yield shell.command_line(["call", script, *studio.script_arguments])
        yield from (shell.before_path(folder) for folder in reversed(self.commands.path))
        yield from (shell.assignment(*pair) for pair in self.commands.env.items())
        folder = None
        for step in (*self.patching, *self.commands.steps):
            if step.action == "run" and step.folder != folder:
                yield shell.change_folder(folder := step.folder)
            yield self.line(step)

    def line(self, step: BuildStep) -> str:
        """One step as a line of the script."""
        shell, files = self.setup.toolchain.shell, ", ".join(step.arguments)
        if step.action == "run":
            return shell.command_line(step.arguments)
        if step.action == "copy":
            return shell.comment(f"nativepkg copies {files} to {step.folder}")
        return shell.comment(f"nativepkg puts every DLL that it needs beside {files}")


def plan_build(request: BuildRequest, cache: Cache, pin: Pin | None = None) -> BuildPlan:
    """Choose the source, configure the build, and work out its commands and folder."""
    recipe, choices = read_build(request.library), request.choices
    if choices.targets and recipe.cmake is None:
        raise NativepkgError(f"`{recipe.file}` does not use CMake", "leave `--target` out")
    for patch in choices.patches:
        if not patch.is_file():
            raise NativepkgError(f"the patch `{patch}` does not exist", "check the path")
    release = sources.choose_source(recipe, request.spec, request.variant, choices.tree, pin)
    setup = configure_build(recipe, release.version, request.variant, request.gpus, choices)
    inputs = _inputs(replace(setup, choices=replace(choices, targets=())))
    name = key_of(inputs, kind_of(release.source).describe(release), setup.facts.generator)[:10]
    work = cache.path("work", name)
    is_here = setup.toolchain.is_here
    folder = work.as_posix() if is_here else f"{_FOLDER_ELSEWHERE[setup.toolchain.shell]}/{name}"
    patches = tuple(patch.absolute() for patch in (*setup.layer.patches, *choices.patches))
    patching = tuple(_patch_step(setup, patch, f"{folder}/source") for patch in patches)
    return BuildPlan(setup, release, patches, patching, commands_of(setup, folder), work, inputs)


def _inputs(setup: BuildConfig) -> str:
    facts, layer = setup.facts, setup.layer
    names = sorted({*_COMPILER_VARIABLES, *layer.reads, *layer.variables})
    return key_of(
        (setup.title, facts.variant.platform, facts.variant.config, setup.toolkit.release),
        (facts.gpus, facts.linkage, facts.crt, layer.expect),
        (setup.toolchain.title, setup.toolchain.compilers),
        [(name, os.environ.get(name, "")) for name in names],
        portable_commands(setup),
        # A build that may have lost a feature never stands in for one that may not.
        *{"lost-feature"}.intersection(setup.choices.allow),
    )


def _patch_step(setup: BuildConfig, patch: Path, source: str) -> BuildStep:
    command = (*setup.toolchain.patch_command(), patch.as_posix())
    return BuildStep(f"apply {patch.name}", "run", command, source)
