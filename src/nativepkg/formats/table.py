"""The output formats. Each is a module with a `write` function, and one row here."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from nativepkg.bundle.output.writing import Format, FormatOptions
from nativepkg.formats.zip import parse_size
from nativepkg.recipe.settings import one_of
from nativepkg.util.errors import NativepkgError

COMPRESSIONS = ("fast", "default", "best")
_TOOLS = {"7z": "sevenzip", "installer": "installer.nsis"}
"""The formats that need a program, and the module that finds it."""
_LAST_BUILD = 2**31 - 1


def _lazy(module: str, function: str = "write") -> Callable[..., Any]:
    """A format's module is only imported when it is used."""
    return lambda *given: getattr(import_module(f"nativepkg.formats.{module}"), function)(*given)


_AS_CONDA = _lazy("conda.outputs", "arrange")
FORMATS = {
    format.name: format
    for format in (
        Format("dir", _lazy("folder")),
        Format("zip", _lazy("zip"), is_archive=True, needs_utf8=True),
        Format("tar.zst", _lazy("tar"), is_archive=True),
        Format("7z", _lazy("sevenzip"), is_archive=True, needs_utf8=True),
        Format(
            "installer",
            _lazy("installer.outputs"),
            is_archive=True,
            needs_utf8=True,
            arrange=_lazy("installer.outputs", "arrange"),
        ),
        Format(
            "conda",
            _lazy("conda.outputs"),
            is_archive=True,
            needs_utf8=True,
            is_conda=True,
            arrange=_AS_CONDA,
        ),
        Format("conda-recipe", _lazy("conda.export"), is_conda=True, arrange=_AS_CONDA),
    )
}


def choose_formats(names: Sequence[str], options: FormatOptions) -> list[Format]:
    """Look the formats up, and add the SBOM if one is an archive."""
    # No format at all is refused like an unknown one.
    chosen = {one_of(name, list(FORMATS), "format") for name in names or [""]}
    _refuse_idle_options(options, chosen)
    for name in sorted(chosen & _TOOLS.keys()):
        _lazy(_TOOLS[name], "find_program")()
    formats = [format for name, format in FORMATS.items() if name in chosen]
    if options.packs:
        in_packs = _lazy("packs", "arrange")
        formats = [format._replace(arrange=format.arrange or in_packs) for format in formats]
    if any(format.is_archive for format in formats):
        formats.append(Format("sbom", _lazy("sbom"), arrange=formats[0].arrange))
    return formats


def format_options(
    max_size: int | str | None, build_number: int, compression: str, conda_build: bool, packs: bool
) -> FormatOptions:
    """Parse the flags of the same names."""
    if not 0 <= build_number <= _LAST_BUILD:
        raise NativepkgError(f"{build_number} cannot be a build number", "give 0, 1, 2 and so on")
    most = None if max_size is None else parse_size(str(max_size))
    return FormatOptions(
        most, build_number, one_of(compression, COMPRESSIONS, "compression"), conda_build, packs
    )


def _refuse_idle_options(options: FormatOptions, chosen: set[str]) -> None:
    """Refuse an option that would have no effect, before any work is done."""
    for flag, is_given, formats in (
        ("--conda-build", options.conda_build, {"conda"}),
        ("--build-number", options.build_number, {"conda", "conda-recipe"}),
    ):
        if is_given and not formats & chosen:
            raise NativepkgError(f"`{flag}` is for conda packages", "add `--format conda`")
    if options.packs and not chosen & {"zip", "installer"}:
        raise NativepkgError("`--packs` splits a zip, and none is written", "add `--format zip`")
    if options.compression != "default" and not chosen & {"conda", "tar.zst", *_TOOLS}:
        raise NativepkgError(
            "`--compression` is for conda packages, tar.zst, 7z and installers",
            "add `--format conda`, or another of those",
        )
    if options.conda_build and options.compression != "default":
        raise NativepkgError("conda-build chooses its own compression", "drop `--compression`")
    if options.conda_build:
        from nativepkg.formats.conda.conda_build import find_conda_build

        find_conda_build()
