"""Finding the files that a recipe's patterns name, alike on every host."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.tree import find_on_disk
from nativepkg.bundle.roots import skipping
from nativepkg.bundle.roots.skipping import is_output_file, is_output_folder
from nativepkg.recipe.application import Pattern
from nativepkg.recipe.exclusions import excluding
from nativepkg.util import limits
from nativepkg.util.errors import NativepkgError, nearest
from nativepkg.util.files import real_location
from nativepkg.util.text import join, matches


class NoMatchError(NativepkgError):
    """A pattern names no file."""


class Screen(NamedTuple):
    """What keeps private files from a pattern. Programs need none."""

    recipe_files: Sequence[Path]
    named: frozenset[Path]
    """What the recipe names outright, which any pattern may then take."""
    exclude: Sequence[str]
    skipped: skipping.Skipped


def expand(
    pattern: Pattern, recipe_folder: Path, output: Path, screen: Screen | None = None
) -> dict[str, DiskEntry]:
    """The matching files by their path in the bundle. A folder stands for all that it holds."""
    fixed, wild = _split(pattern.glob)
    if wild.count("**") > limits.DEEP_WILDCARDS:
        raise NativepkgError(
            f"{pattern.where}: `{pattern.glob}` has more than {limits.DEEP_WILDCARDS} `**`",
            "one `**` stands for any number of folders",
        )
    no_match = f"{pattern.where}: `{pattern.glob}` matches no file"
    base = _resolve(recipe_folder, fixed)
    if base and not base.exists():
        raise dangling(pattern.where, base)
    if not base or not (base.is_dir() or (base.is_file() and not wild)):
        raise NoMatchError(no_match, _help(recipe_folder, fixed))
    if base.is_file():
        search = _Search(pattern, recipe_folder, base.parent, output, screen)
        found = {} if search.excludes(base) else {base.name: base}
    else:
        search = _Search(pattern, recipe_folder, base, output, screen)
        found = {file.relative_to(base).as_posix(): file for file in search.below(base, wild)}
    if not found and skipping.EXCLUDED not in search.skipped.paths:
        raise NoMatchError(
            "\n".join([no_match, *search.skipped.lines()]), _help(recipe_folder, fixed)
        )
    if screen:
        screen.skipped.patterns |= search.skipped.patterns
        for reason, paths in search.skipped.paths.items():
            screen.skipped.add(reason, paths)
    return {join(search.folder, path): DiskEntry(file) for path, file in sorted(found.items())}


def named_outright(globs: Iterable[str], recipe_folder: Path) -> frozenset[Path]:
    """The files and folders of the patterns that have no wildcard."""
    found = (_resolve(recipe_folder, fixed) for fixed, wild in map(_split, globs) if not wild)
    return frozenset(real_location(path) for path in found if path)


def _split(glob: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The parts before the first wildcard, and the rest."""
    parts = PurePosixPath(glob).parts
    fixed = next((n for n, part in enumerate(parts) if re.search("[*?]", part)), len(parts))
    return parts[:fixed], parts[fixed:]


def _resolve(folder: Path, parts: tuple[str, ...]) -> Path | None:
    """It stops at a link that leads nowhere."""
    for part in parts:
        found: Path | None
        if part.endswith(":"):  # A drive.
            found = Path(part + "/")
        elif part == ".." or os.path.isabs(part + "/"):
            found = folder / part
        else:
            found = find_on_disk(folder, part)
        if found is None or not found.exists():
            return found if found and found.is_symlink() else None
        folder = found
    return folder


def dangling(where: str, link: Path) -> NativepkgError:
    """The error for a link that leads nowhere."""
    return NativepkgError(
        f"{where}: `{link}` is a link to `{os.readlink(link)}`, which does not exist",
        "fetch or build what it points to, or remove the link",
    )


class _Search:
    """One pattern's walk from the folder that it names."""

    def __init__(
        self, pattern: Pattern, recipe_folder: Path, base: Path, output: Path, screen: Screen | None
    ) -> None:
        self._pattern, self._base, self._screen = pattern, base, screen
        self._output = output.resolve()
        self._spelled = os.path.normpath(base).replace(os.sep, "/")
        if base.is_relative_to(recipe_folder):
            self._spelled = "/".join(base.relative_to(recipe_folder).parts)
        self._own = [skipping.project_of(recipe_folder), base.resolve()]
        self._own += [path.resolve() for path in screen.named if path.is_dir()] if screen else []
        around_recipe = recipe_folder.resolve().is_relative_to(base.resolve())
        kept_name = "" if around_recipe else base.name
        self.folder = kept_name if pattern.folder is None else pattern.folder
        """Where the files go in the bundle."""
        self.skipped = skipping.Skipped()

    def below(
        self, folder: Path, wild: tuple[str, ...], above: tuple[Path, ...] = ()
    ) -> Iterator[Path]:
        first, rest = (wild[0], wild[1:]) if wild else ("**", ())
        if first == "**" and rest:
            yield from self.below(folder, rest, above)
        above = (*above, folder.resolve())
        is_behind_link = above[-1] != self._own[1] / folder.relative_to(self._base)
        for child in sorted(folder.iterdir()):
            own = above[-1] / child.name
            if first != "**" and not matches(child.name, [first]):
                continue
            if child.is_dir():
                if self._takes(child, own, first):
                    inside = wild if first == "**" else rest
                    yield from self._inside(child, inside, above)
            elif child.is_file():
                if not rest and self._takes(child, own, first):
                    if is_behind_link or child.is_symlink():
                        self._require_within_project(child)
                        self._require_outside_hidden_folders(child)
                    yield child
            elif not child.exists() and self._takes(child, own, first):
                if rest and child.suffix:  # It stands for a file, where a folder is looked for.
                    self._skip(skipping.DANGLING, child)
                elif self._screen or not rest:
                    raise dangling(self._pattern.where, child)

    def _inside(
        self, folder: Path, wild: tuple[str, ...], above: tuple[Path, ...]
    ) -> Iterator[Path]:
        if folder.resolve() in above:
            raise NativepkgError(f"`{folder}` links to a folder that holds it", "remove the link")
        if len(above) > limits.FOLDER_DEPTH:
            raise limits.exceeded(folder, f"lies more than {limits.FOLDER_DEPTH} folders deep")
        return self.below(folder, wild, above)

    def _takes(self, path: Path, own: Path, part: str) -> bool:
        """`own` is the path's `real_location`."""
        if self.excludes(path):
            return False
        if reason := self._why_not(path, own, part):
            self._skip(reason, path)
        return not reason

    def _why_not(self, path: Path, own: Path, part: str) -> str | None:
        screen, is_file = self._screen, path.is_file()
        real = own if is_file and not path.is_symlink() else Path(os.path.realpath(path))
        if screen and own in screen.named:
            return None
        if self._is_output(path, own, real):
            return skipping.EARLIER
        if not screen:
            return skipping.HIDDEN if path.name == ".git" else None
        hidden = skipping.is_hidden(path) or (is_file and skipping.is_hidden(real))
        if hidden and not part.startswith("."):
            return skipping.HIDDEN
        return skipping.why_private(real, screen.recipe_files) if is_file else None

    def _is_output(self, path: Path, own: Path, real: Path) -> bool:
        if real != own:  # A link may lead into the middle of a bundle.
            around = (parent for parent in real.parents if not self._own[1].is_relative_to(parent))
            if any(map(is_output_folder, around)):
                return True
        if path.is_dir():
            return real == self._output or is_output_folder(real)
        return path.is_file() and is_output_file(real)

    def excludes(self, path: Path) -> bool:
        """By its path from the recipe, or its path in the bundle."""
        if not self._screen or not self._screen.exclude:
            return False
        inner = path.relative_to(self._base).as_posix()
        spellings = [join(self._spelled, inner), join(self.folder, inner)]
        if patterns := excluding(self._screen.exclude, *spellings):
            self.skipped.patterns.update(patterns)
            self._skip(skipping.EXCLUDED, path)
        return bool(patterns)

    def _skip(self, reason: str, path: Path) -> None:
        shown = join(self._spelled, path.relative_to(self._base).as_posix())
        self.skipped.add(reason, [shown + "/" * path.is_dir()])

    def _require_within_project(self, file: Path) -> None:
        """Leaving such a file out would ship an incomplete bundle, so the user must decide."""
        if not self._screen or self._is_own(file) or real_location(file) in self._screen.named:
            return
        link = file
        while not self._is_own(link.parent):
            link = link.parent
        raise self._unnamed_link(link, "that leaves the project")

    def _require_outside_hidden_folders(self, file: Path) -> None:
        """Such a link may stand for a secret, or for a model that git-annex or DVC keeps."""
        screen = self._screen
        if not screen or real_location(file) in screen.named:
            return
        inner = file.relative_to(self._base)
        for link in (self._base / part for part in (inner, *inner.parents[:-1])):
            own, real = real_location(link), link.resolve()
            if own == real or not screen.named.isdisjoint([own, real]):
                continue
            for folder in (real, *real.parents):
                if own.is_relative_to(folder) or folder in self._own:
                    break
                if folder.is_dir() and skipping.is_hidden(folder):
                    raise self._unnamed_link(link, f"into the hidden folder `{folder.name}`")

    def _unnamed_link(self, link: Path, what: str) -> NativepkgError:
        inner = link.relative_to(self._base)
        path = join(self._spelled, inner.as_posix())
        folder = join(self.folder, "/".join((inner if link.is_dir() else inner.parent).parts))
        return NativepkgError(
            f"{self._pattern.where}: `{path}` is a link {what}, for `{link.resolve()}`",
            f'to ship it, name it too, as in data = {{ "{folder.strip("/") or "."}" = "{path}" }}; '
            "otherwise add it to `exclude`",
        )

    def _is_own(self, path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, self._own))


def _help(recipe_folder: Path, parts: tuple[str, ...]) -> str:
    for depth in range(len(parts)):
        parent = _resolve(recipe_folder, parts[:depth])
        ends = parent and parent.is_dir() and not _resolve(parent, parts[depth : depth + 1])
        if ends and (close := nearest(parts[depth], os.listdir(parent))):
            return f"did you mean `{'/'.join([*parts[:depth], close])}`?"
    return f"paths are relative to `{recipe_folder.absolute()}`; if it is a program, build it first"
