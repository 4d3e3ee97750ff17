"""What a wildcard or a folder leaves out of a bundle, and the record of it."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.opening import open_path
from nativepkg.archive.parts import is_installer, is_pack
from nativepkg.bundle.roots.private_keys import holds_private_key
from nativepkg.recipe import lock, manifest
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import EVERY
from nativepkg.util.text import base_name, decode

EXCLUDED = "what `exclude` names"
EARLIER = "nativepkg's own output"
HIDDEN = "hidden files, which ship only when the recipe names them"
KEYS = "private keys, which ship only when the recipe names them"
RECIPE = "the recipe and its lock"
DANGLING = "links that lead nowhere"
GLIBC = "parts of glibc, which only work with their own loader"
_LISTED = 30


class Skipped:
    """Paths by the reason for which they were left out."""

    def __init__(self) -> None:
        self.paths: dict[str, dict[str, None]] = {}
        self.patterns: set[str] = set()
        """Those of `exclude` that matched something."""

    def add(self, reason: str, paths: Iterable[str]) -> None:
        """Record some paths."""
        self.paths.setdefault(reason, {}).update(dict.fromkeys(paths))

    def lines(self) -> Iterator[str]:
        """A line for each reason, for the user."""
        for reason, paths in self.paths.items():
            names = ", ".join(f"`{path}`" for path in list(paths)[:_LISTED])
            more = f" and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
            yield f"skipped {reason}: {names}{more}"


def is_hidden(path: Path) -> bool:
    """Whether a file is hidden by its name, or by Windows' attribute."""
    attributes = getattr(path.lstat(), "st_file_attributes", 0)
    return path.name.startswith(".") or bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)


def recipe_files(recipe: Path | None) -> tuple[Path, ...]:
    """The real paths of a recipe and its lock."""
    return (recipe.resolve(), lock.beside(recipe).resolve()) if recipe else ()


def why_private(file: Path, own: Iterable[Path] = ()) -> str | None:
    """Why a file is private, if it is.

    `file` has its links resolved. An editor's backup of one of the `recipe_files` counts too.
    """
    if any(file.name.startswith(path.name) and file.parent == path.parent for path in own):
        return RECIPE
    return KEYS if holds_private_key(DiskEntry(file)) else None


def project_of(recipe_folder: Path) -> Path:
    """The Git checkout around the recipe, or else its folder. A home folder is no project."""
    folder, home = recipe_folder.resolve(), Path(os.path.realpath(os.path.expanduser("~")))
    around = (parent for parent in (folder, *folder.parents) if not home.is_relative_to(parent))
    return next((parent for parent in around if (parent / ".git").exists()), folder)


_STEM = rf".+-(?:{'|'.join(map(re.escape, EVERY))})\b.*"
_KEPT = re.compile(rf"{_STEM}\.kept\d*")
_TAR = re.compile(rf"{_STEM}\.(tar\.zst|7z)")
_UNFINISHED = ".nativepkg-"
_OUR_SBOM = re.compile(rb'"tools":[^\]]{0,200}"name":\s*"nativepkg"')
_OUR_REPORT = re.compile(rb"<footer>Made by nativepkg [^<]*</footer>\s*</body>\s*</html>\s*\Z")
_INDEX = re.compile(r"repodata\.json(\.zst|\.bz2)?")
_START = 1 << 16


def is_output_folder(folder: Path) -> bool:
    """Whether it is a bundle, files that were set aside from one, or an exported recipe."""
    return (
        (folder / manifest.FILE_NAME).is_file()
        or folder.name.startswith(_UNFINISHED)
        or bool(_KEPT.fullmatch(folder.name))
        or (folder.name.endswith("-conda-recipe") and (folder / "variants").is_dir())
    )


def is_output_file(file: Path) -> bool:
    """Whether it is a bundle's archive, its SBOM, a report, or a list or index that names one."""
    if _INDEX.fullmatch(file.name):
        return any(map(_holds_manifest, file.parent.parent.glob("*/*.conda")))
    if file.suffix.lower() in (".html", ".htm"):
        return bool(_OUR_REPORT.search(_end(file)))
    if file.name == "SHA256SUMS":
        names = re.findall(r"(?m)^\w{64} [ *](.+\.cdx\.json)\r?$", decode(_start(file), "replace"))
        return any(_is_sbom(file.parent / name) for name in names)
    if file.name.endswith(".cdx.json"):
        return _is_sbom(file)
    if (file.suffix == ".zip" and is_pack(file)) or is_installer(file):
        return True
    # Listing a tar means unpacking it, so only one that is named like a bundle is opened.
    if file.suffix.lower() in (".zip", ".conda") or _TAR.fullmatch(file.name):
        return _holds_manifest(file)
    return file.name.startswith(_UNFINISHED) or bool(_KEPT.fullmatch(file.name))


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_START)


def _end(file: Path) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _START, 0))
        return stream.read()


def _is_sbom(file: Path) -> bool:
    return file.is_file() and bool(_OUR_SBOM.search(_start(file)))


def _holds_manifest(archive: Path) -> bool:
    try:
        with open_path(archive) as opened:
            return any(base_name(path).endswith(manifest.FILE_NAME) for path in opened.tree.entries)
    except NativepkgError:
        return False
