"""Finding the files that a recipe's patterns name, alike on every host."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from nativepkg import limits
from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.tree import find_on_disk, folder_entries
from nativepkg.errors import NativepkgError, nearest
from nativepkg.recipe.application import Pattern
from nativepkg.text import join, matches


def expand(pattern: Pattern, recipe_folder: Path, output: Path) -> dict[str, DiskEntry]:
    """The matching files by their path in the bundle. A folder stands for all that it holds."""
    parts = PurePosixPath(pattern.glob).parts
    fixed = next((n for n, part in enumerate(parts) if re.search("[*?]", part)), len(parts))
    base, wild = _resolve(recipe_folder, parts[:fixed]), parts[fixed:]
    if wild.count("**") > limits.DEEP_WILDCARDS:
        raise NativepkgError(
            f"{pattern.where}: `{pattern.glob}` has more than {limits.DEEP_WILDCARDS} `**`",
            "one `**` stands for any number of folders",
        )
    found: dict[str, Path] = {}
    if base and not wild and base.is_file():
        base, found = base.parent, {base.name: base}
    elif base and base.is_dir():
        found = dict(_matching(base, wild, output.resolve()))
    if not base or not found:
        raise NativepkgError(
            f"{pattern.where}: `{pattern.glob}` matches no file",
            _help(recipe_folder, parts[:fixed]),
        )
    folder = pattern.folder
    if folder is None:
        around_recipe = recipe_folder.resolve().is_relative_to(base.resolve())
        folder = "" if around_recipe else base.name
    return {join(folder, path): DiskEntry(file) for path, file in sorted(found.items())}


def _resolve(folder: Path, parts: tuple[str, ...]) -> Path | None:
    for part in parts:
        found: Path | None
        if part.endswith(":"):  # A drive.
            found = Path(part + "/")
        elif part == ".." or os.path.isabs(part + "/"):
            found = folder / part
        else:
            found = find_on_disk(folder, part)
        if found is None or not found.exists():
            return None
        folder = found
    return folder


def _matching(base: Path, wild: tuple[str, ...], output: Path) -> Iterator[tuple[str, Path]]:
    """Earlier bundles and version control are never data."""
    first, rest = (wild[0], wild[1:]) if wild else ("**", ())
    if first == "**" and rest:
        yield from _matching(base, rest, output)
    for child in sorted(base.iterdir()):
        if first != "**" and not matches(child.name, [first]):
            continue
        if child.is_file() and not rest:
            yield child.name, child
        elif child.is_dir() and child.name != ".git" and child.resolve() != output:
            if child.is_symlink():
                folder_entries(child)  # Refuses a link that leads in a circle.
            inside = _matching(child, wild if first == "**" else rest, output)
            yield from ((f"{child.name}/{path}", file) for path, file in inside)


def _help(recipe_folder: Path, parts: tuple[str, ...]) -> str:
    for depth in range(len(parts)):
        parent = _resolve(recipe_folder, parts[:depth])
        ends = parent and parent.is_dir() and not _resolve(parent, parts[depth : depth + 1])
        if ends and (close := nearest(parts[depth], os.listdir(parent))):
            return f"did you mean `{'/'.join([*parts[:depth], close])}`?"
    return f"paths are relative to `{recipe_folder.absolute()}`; if it is a program, build it first"
