"""A first recipe for a program that exists already."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.opening import not_found
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.inputs.opening import analyze_path
from nativepkg.recipe.library import Library
from nativepkg.recipe.package import FILE_NAME, FORMAT, name_part
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.usage import usage_of
from nativepkg.recipe.variant import Spec
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import relative_path, write_user_file
from nativepkg.util.text import dotted

_NOTHING_REQUIRED = """\
# Libraries beside the program are shipped. To fetch and pin one, add "NAME ==VERSION";
# to build it from source, "NAME[source]".\
"""
_FETCHED = """\
# Your CMake project fetches {}. Add it as `nativepkg_fetch` names it: otherwise the copy beside
# the program is shipped as your own file, without its licence.\
"""


class Started(NamedTuple):
    """What `nativepkg init` wrote."""

    file: Path
    requirements: list[Spec]
    undecided: list[str]
    """Libraries that the program needs, and whose release nothing tells."""


def write_recipe(
    program: Path, folder: Path, name: str | None, specs: Sequence[Spec], *, force: bool
) -> Started:
    """Write a first recipe for a program."""
    file = folder / FILE_NAME
    if not program.is_file():
        raise not_found(program)
    if os.path.lexists(file) and not force:
        raise NativepkgError(f"`{file}` exists", "pass `--force` to replace it, or choose `-o DIR`")
    with Session(offline=True) as session:
        context = analyze_path(program, Settings(), session)
        root = (
            context.graph.processes[0].root
            if context.graph.processes and not context.installation.whole
            else None
        )
        if root is None or root.binary is None:
            cause = root.damage if root else "is no program"
            raise NativepkgError(f"`{program}` {cause}", "name a program or a library")
        catalog, binary = context.catalog, root.binary
        recipe_matches = (context.recipe_match(edge) for _, edge in context.graph.edges())
        missing = (
            context.recipe_match(edge) for _, edge in context.graph.edges() if edge.is_missing
        )
        used, absent = (
            {match.library: None for match in group if match} for group in (recipe_matches, missing)
        )
    requirements = {catalog.named(spec.name)[0].name: spec for spec in specs}
    sdks, cuda, undecided = Sdks(program.parent, catalog), None, []
    for library in (library for library in used if library.choose == "ask" and library.sources):
        version, built_for = _release(library, sdks) or (None, None)
        cuda = cuda or built_for
        if version:
            requirements.setdefault(library.name, Spec(library.name, f"=={version}"))
        elif library in absent and library.name not in requirements:
            undecided.append(library.name)
    if not cuda and any(library.choose == "cuda" for library in used) and (found := sdks.cuda()):
        cuda = found[0]
    automatic = [name for name, library in catalog.libraries.items() if library.choose != "ask"]
    fetched = [
        name for name in sdks.fetched() if name not in (*requirements, *undecided, *automatic)
    ]
    release = binary.version.file
    lines = [
        f"format = {FORMAT}",
        "\n[package]",
        f"name = {_text(name_part(name or _plain(program.stem)))}",
        f"version = {_text(dotted(release[:3]) if any(release) else '0.1.0')}",
        "\n[requirements]",
        *(f'# Add the release that you built against: "{name} ==VERSION"' for name in undecided),
        *map(_FETCHED.format, fetched),
        *([] if requirements or undecided or fetched else [_NOTHING_REQUIRED]),
        f"run = {_list(map(_spaced, requirements.values()))}",
        "\n[bundle]",
        f"programs = {_list([_relative(program, folder)])}",
        *([f"cuda = {_text(cuda)}"] if cuda else []),
        '# data = { models = "models/*.pt" }',
        *(["\n[test]", f"command = {_list([program.name])}"] if binary.is_program else []),
    ]
    write_user_file(file, "\n".join([*lines, ""]).encode())
    return Started(file, list(requirements.values()), undecided + fetched)


def _release(library: Library, sdks: Sdks) -> tuple[str, str | None] | None:
    """Of the SDK that the program was built against."""
    usage = usage_of(library)
    tops = (location.root for location in sdks.locations if location.root)
    return next(filter(None, map(usage.release_in, tops)), None)


def _spaced(spec: Spec) -> str:
    return f"{spec._replace(versions='')} {spec.versions.strip()}".strip()


def _plain(stem: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", stem).strip("-.") or "app"


def _relative(program: Path, folder: Path) -> str:
    try:
        return relative_path(program, folder)
    except ValueError:  # On another drive.
        return program.absolute().as_posix()


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(_text, values))}]"
