"""Combining a build recipe with the user's options and this machine's tools."""

import shutil
from collections.abc import Mapping
from contextlib import suppress

from nativepkg.build import machine
from nativepkg.build.cuda_toolkit import InstalledToolkit, find_toolkit
from nativepkg.build.toolchain import Toolchain, choose_toolchain, find_toolchain, runs_here
from nativepkg.recipe.build_choices import BuildOptions, ToolchainKind
from nativepkg.recipe.building import BuildRecipe, Layer
from nativepkg.recipe.condition import BuildFacts, is_set
from nativepkg.recipe.gpus import parse_gpus
from nativepkg.recipe.variant import Variant
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen

_MEMORY_PER_JOB_GB = 1


@frozen()
class BuildConfig:
    """Everything that has been decided about a build."""

    recipe: BuildRecipe
    choices: BuildOptions
    facts: BuildFacts
    layer: Layer
    toolchain: Toolchain
    toolkit: InstalledToolkit
    jobs: int
    compiler_cache: str | None

    @property
    def title(self) -> str:
        return f"{self.recipe.library.name} {self.facts.version}"


def configure_build(
    recipe: BuildRecipe,
    version: str,
    variant: Variant,
    gpus: tuple[str, ...],
    choices: BuildOptions,
) -> BuildConfig:
    """Apply the user's choices over the recipe's defaults, and find the compilers."""
    if not recipe.cuda:
        variant, gpus = variant._replace(cuda=None), ()
    _refuse_other_config(choices.options, variant.config)
    if recipe.cmake and "CMAKE_INSTALL_PREFIX" in choices.options:
        raise NativepkgError(
            "`CMAKE_INSTALL_PREFIX` cannot be set: a build is installed into the cache",
            "leave it out, and copy the folder that `nativepkg build` prints",
        )
    kind = choose_toolchain(recipe, variant.platform, choices.toolchain, cuda=bool(variant.cuda))
    is_here = runs_here(kind, variant.platform)
    toolkit = InstalledToolkit()
    if variant.cuda:
        toolkit = find_toolkit(
            variant.cuda, for_windows=kind == ToolchainKind.MSVC, is_here=is_here
        )
    facts = BuildFacts(
        version=version,
        variant=variant,
        gpus=_gpus_in(choices.options, recipe) or gpus,
        toolchain=kind,
        generator=choices.generator or "ninja",
        linkage=choices.linkage or _linkage_in(choices.options) or "",
        crt=choices.crt or _crt_in(choices.options) or "",
        options=choices.options,
        lacks=lambda program: is_here and not shutil.which(program),
        cuda_root=toolkit.root if is_here else "",
        is_here=is_here,
    )
    # Each default may depend on those before it.
    facts = facts._replace(linkage=facts.linkage or _layer(recipe, facts).linkage or "shared")
    facts = facts._replace(crt=facts.crt or _layer(recipe, facts).crt or "shared")
    early = _layer(recipe, facts)
    toolchain = find_toolchain(kind, variant.platform, early.visual_studio, toolkit.accepted_msvc())
    facts = facts._replace(generator=_generator(choices.generator or early.generator, toolchain))
    facts = facts._replace(names_gpu_set=_names_gpu_set(recipe, facts))
    layer = _layer(recipe, facts)
    facts = facts._replace(options={**layer.options, **choices.options})
    jobs = choices.jobs or machine.job_count(layer.memory_per_job_gb or _MEMORY_PER_JOB_GB)
    cache = None if layer.compiler_cache is False else _compiler_cache(facts, toolchain)
    return BuildConfig(recipe, choices, facts, layer, toolchain, toolkit, jobs, cache)


def _layer(recipe: BuildRecipe, facts: BuildFacts) -> Layer:
    layer = recipe.base
    for condition, addition in recipe.variants:
        if condition.holds(facts._replace(options={**layer.options, **facts.options})):
            layer = layer.under(addition)
    return layer


def _gpus_in(options: Mapping[str, str], recipe: BuildRecipe) -> tuple[str, ...]:
    """The GPUs that a `-D` option lists, so that they are checked like those of `--gpu`."""
    for name in (name for name in recipe.gpu_options if name in options):
        with suppress(NativepkgError):
            return tuple(sorted(set(parse_gpus(options[name])), key=int))
    return ()


def _names_gpu_set(recipe: BuildRecipe, facts: BuildFacts) -> bool:
    """Whether the user lists GPUs in an option that this release reads."""
    read = _layer(recipe, facts._replace(gpus=("any",))).options
    given = (facts.options.get(name, "") for name in recipe.gpu_options if name in read)
    return any(value.lower() not in ("", "auto", "native") for value in given)


def _refuse_other_config(options: Mapping[str, str], config: str) -> None:
    """Refuse an option that contradicts `--config`, which also picks the CRT and libraries."""
    for name in ("CMAKE_BUILD_TYPE", "CMAKE_CONFIGURATION_TYPES", "CMAKE_MSVC_RUNTIME_LIBRARY"):
        value = options.get(name, "")
        meant = {"debug" if "debug" in word else "release" for word in value.lower().split(";")}
        if value and "$<" not in value and config not in meant:
            raise NativepkgError(
                f"`{name}={value}` contradicts the {config} configuration of the build",
                f"use `--config {meant.pop()}`, or leave the option out",
            )


def _linkage_in(options: Mapping[str, str]) -> str | None:
    if "BUILD_SHARED_LIBS" not in options:
        return None
    return "static" if is_set(options, "BUILD_SHARED_LIBS", "OFF") else "shared"


def _crt_in(options: Mapping[str, str]) -> str | None:
    runtime = options.get("CMAKE_MSVC_RUNTIME_LIBRARY")
    return runtime and ("shared" if runtime.endswith("DLL") else "static")


def _generator(requested: str | None, toolchain: Toolchain) -> str:
    if requested == "visual-studio" and toolchain.kind != ToolchainKind.MSVC:
        raise NativepkgError("the `visual-studio` generator needs MSVC", "use `ninja` or `make`")
    if requested:
        return requested
    if toolchain.which("ninja") or not toolchain.is_here:
        return "ninja"
    return "visual-studio" if toolchain.kind == ToolchainKind.MSVC else "make"


def _compiler_cache(facts: BuildFacts, toolchain: Toolchain) -> str | None:
    """The compiler cache to use. MSBuild ignores one, and a shared PDB file defeats it."""
    is_msvc = toolchain.kind == ToolchainKind.MSVC
    if facts.generator == "visual-studio" or (is_msvc and facts.variant.config == "debug"):
        return None
    best_first = ("sccache", "ccache") if is_msvc else ("ccache", "sccache")
    return next(filter(toolchain.which, best_first), None)
