"""The public Python interface. It neither prints nor exits.

A bundle that would not start is a result whose `ok` is false. A job that cannot be done raises
`NativepkgError`, or `OSError` for trouble with the file system. Arguments mean what the flags of
the same name do, with `libraries` for `--with` and `role` for `--as`.
"""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from nativepkg.bundle.result import Bundle, BundledFile, BundledPack, VariantResult
from nativepkg.check.report import (
    Finding,
    Floor,
    GpuTargets,
    LinuxRequirements,
    ModuleInfo,
    Report,
    Requirements,
    ShippedPackage,
    Unchecked,
    WindowsRequirements,
)
from nativepkg.recipe.manifest import Component
from nativepkg.recipe.package import name_part
from nativepkg.recipe.settings import each_variant, settings_from_arguments
from nativepkg.recipe.variant import parse_requirement
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.progress import Progress

__all__ = [
    "Bundle",
    "BundledFile",
    "BundledPack",
    "Component",
    "Finding",
    "Floor",
    "GpuTargets",
    "LinuxRequirements",
    "ModuleInfo",
    "NativepkgError",
    "Progress",
    "Report",
    "Requirements",
    "ShippedPackage",
    "Unchecked",
    "VariantResult",
    "WindowsRequirements",
    "bundle",
    "check",
]

_Text = str | PathLike[str]
_Texts = _Text | Iterable[_Text]


def check(
    path: _Text,
    *,
    platform: str | None = None,
    os: str | None = None,
    cuda: str | None = None,
    gpu: _Texts = (),
    config: str | None = None,
    role: str | None = None,
    assume: _Texts = (),
    against: _Texts = (),
    allow: _Texts = (),
    strict: bool = False,
    requirements: bool = False,
    html: _Text | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Say whether a program, library, folder or zip works on a clean machine."""
    from nativepkg.inputs.opening import check_path

    settings = settings_from_arguments(
        platform=platform, os=os, cuda=cuda, gpu=_listed(gpu), config=config, role=role,
        assume=_listed(assume), against=_listed(against), allow=_listed(allow), strict=strict,
    )  # fmt: skip
    with Session(progress, offline=offline) as session:
        if requirements:
            from nativepkg.inputs.requirements import against_requirements

            settings = against_requirements(Path(path), settings, session)
        context, report = check_path(Path(path), settings, session)
        if html is not None:
            from nativepkg.views.html import write_page

            write_page(Path(html), Path(path).absolute().name, context, report)
        return report


def bundle(
    app: _Texts,
    *,
    libraries: _Texts = (),
    search: _Texts = (),
    name: str | None = None,
    version: str | None = None,
    formats: _Texts = ("dir", "zip"),
    max_size: int | str | None = None,
    packs: bool = False,
    doctor: bool = False,
    build_number: int = 0,
    compression: str = "default",
    conda_build: bool = False,
    output: _Text = "dist",
    locked: bool = False,
    learn: _Texts | None = None,
    platform: _Texts | None = None,
    os: str | None = None,
    cuda: _Texts | None = None,
    gpu: _Texts = (),
    config: str | None = None,
    role: str | None = None,
    assume: _Texts = (),
    against: _Texts = (),
    allow: _Texts = (),
    strict: bool = False,
    offline: bool = False,
    progress: Progress | None = None,
) -> Bundle:
    """Vendor what programs or a recipe need, check it, and write it if it is complete.

    `learn` is the arguments of a run that is watched. An empty list stands for the recipe's test.
    `platform` and `cuda` may be lists, and the result then has `variants`.
    """
    from nativepkg.bundle import pipeline
    from nativepkg.bundle.project import Overrides
    from nativepkg.bundle.variants import bundle_variants
    from nativepkg.cache.repair import retry_after_cache_repair
    from nativepkg.formats.table import choose_formats, format_options

    settings = settings_from_arguments(
        os=os, gpu=_listed(gpu), config=config, role=role,
        assume=_listed(assume), against=_listed(against), allow=_listed(allow), strict=strict,
    )  # fmt: skip
    each = each_variant(settings, _listed(platform or ()), _listed(cuda or ()))
    specs = [parse_requirement(text) for text in _listed(libraries)]
    options = format_options(max_size, build_number, compression, conda_build, packs)
    kinds = [kind for text in _listed(formats) for kind in text.split(",")]
    request = pipeline.BundleRequest(
        apps=_listed(app),
        overrides=Overrides(settings, specs, [Path(folder) for folder in _listed(search)]),
        name=name and name_part(name),
        version=version and name_part(version),
        formats=choose_formats(kinds, options),
        options=options,
        output=Path(output),
        locked=locked,
        learn=None if learn is None else _listed(learn),
        doctor=doctor,
    )

    def attempt() -> Bundle:
        with Session(progress, offline=offline) as session:
            return bundle_variants(request, each, session)

    return retry_after_cache_repair(attempt, progress or Progress())


def _listed(value: _Texts) -> list[str]:
    return [fspath(item) for item in ([value] if isinstance(value, str | PathLike) else value)]
