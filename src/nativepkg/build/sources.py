"""Choosing, pinning, fetching and unpacking a build's source code."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.allowance import Allowance
from nativepkg.archive.names import follow, refuse_clashes
from nativepkg.archive.opening import is_tar, is_zip, not_found
from nativepkg.archive.tars import unpack_files
from nativepkg.archive.zips import zip_entries
from nativepkg.build.trees import content_key, list_tree
from nativepkg.cache.cache import Cache
from nativepkg.cache.folders import verified_folder
from nativepkg.recipe.building import BuildRecipe
from nativepkg.recipe.lock import Pin, PinnedFile
from nativepkg.recipe.source import parse_source
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Spec, Variant, in_range
from nativepkg.sources import git
from nativepkg.sources.kinds import kind_of
from nativepkg.sources.packages import Packages
from nativepkg.sources.query import Release, ReleaseQuery, parse_version
from nativepkg.util.errors import NativepkgError

_ANY_VERSION = "0"


class SourceCode(NamedTuple):
    """The exact source of a build."""

    identity: str
    files: tuple[PinnedFile, ...]
    commit: str | None
    folder: Callable[[], Path]
    """Fetches or unpacks it, which a finished build never needs."""


def label_of(release: Release) -> str:
    """The name of the source in a lock file."""
    return f"build:{release.source.kind}"


def choose_source(
    recipe: BuildRecipe, spec: Spec, variant: Variant, tree: Path | None, pin: Pin | None
) -> Release:
    """Choose the source offline. A pin is used while the recipe and the range allow it."""
    library, sources = recipe.library, recipe.sources
    if pin and in_range(pin.version, spec.versions) and not spec.exact:
        ranges = [f"=={pin.version}", spec.versions]
    else:
        ranges = [spec.versions]
    if tree:
        if not tree.exists():
            raise not_found(tree)
        table = Table({"path": "."}, recipe.file, "")
        local = parse_source(table, None if spec.exact else recipe.version)
        name = "." if tree.is_dir() else f"./{tree.name}"
        sources = (replace(local, target=name, folder=(tree if tree.is_dir() else tree.parent)),)
    fitting = [source for source in sources if source.when.holds(variant)]
    releases = (
        kind_of(source).named_release(ReleaseQuery(library, (source,), versions, variant), source)
        for versions in ranges
        for source in fitting
    )
    release = next(filter(None, releases), None)
    if release is None or (release.version == _ANY_VERSION and recipe.versions):
        raise _no_source(recipe, spec, variant, has_sources=bool(fitting))
    if parse_version(release.version) is None or not in_range(release.version, recipe.versions):
        raise NativepkgError(
            f"the recipe of {library.name} cannot build {release.version}",
            f"name a release in `{recipe.versions or '>=0'}`",
        )
    return _pinned(release, pin) if pin else release


def _no_source(
    recipe: BuildRecipe, spec: Spec, variant: Variant, *, has_sources: bool
) -> NativepkgError:
    name = recipe.library.name
    if has_sources and not spec.exact:
        within = f", in `{recipe.versions}`" if recipe.versions else ""
        return NativepkgError(
            f"a source build of {name} needs one release", f"name it: `{name}==VERSION`{within}"
        )
    return NativepkgError(
        f"`{recipe.file}` has no source code for {spec} on {variant}",
        "name another release, give a folder with `--source`, or add a [[build.source]]",
    )


def _pinned(release: Release, pin: Pin) -> Release:
    if (pin.version, pin.source) != (release.version, label_of(release)):
        return release
    hashes = dict(pin.files)
    files = (file._replace(sha256=file.sha256 or hashes.get(file.name)) for file in release.files)
    commit = release.source.revision.commit or pin.commit
    return release._replace(files=tuple(files), commit=commit)


def obtain(release: Release, packages: Packages) -> SourceCode:
    """Identify the exact source. An archive is downloaded; a git checkout waits until needed."""
    downloads, cache = packages.downloads, packages.downloads.cache
    if tree := kind_of(release.source).local_folder(release):
        return SourceCode(content_key(list_tree(tree, cache), cache), (), None, lambda: tree)
    if not release.files:
        commit = git.commit_of(downloads, release)
        identity = f"{commit} {release.source.revision.submodules}"
        return SourceCode(identity, (), commit, lambda: git.checkout(downloads, release, commit))
    name = release.files[0].name
    archive, sha256 = packages.fetch(release, release.files[0])
    files = (PinnedFile(name, sha256),)
    return SourceCode(sha256, files, None, lambda: _unpacked(cache, archive, name, sha256))


def _unpacked(cache: Cache, archive: Path, name: str, sha256: str) -> Path:
    folder = cache.path("sources", sha256[:16])
    verified_folder(cache, folder, partial(unpack_source, archive, name))
    tops = list(folder.iterdir())
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def unpack_source(archive: Path, name: str, folder: Path) -> None:
    """Unpack a source archive, keeping executable bits and copying linked folders."""
    if is_tar(name):
        links = unpack_files(archive, name, folder, empty_folders=True)
        _copy_links(links, folder, archive, name)
    elif is_zip(archive, name):
        entries = zip_entries(archive)
        refuse_clashes(entries, name)
        for path, entry in entries.items():
            entry.save(folder / path)
            if entry.info.external_attr >> 16 & 0o100:
                (folder / path).chmod(0o755)
    else:
        raise NativepkgError(f"`{name}` is not an archive", "name a folder, or a tar, zip or 7z")


def _copy_links(links: dict[str, str], folder: Path, archive: Path, name: str) -> None:
    """Links become copies: those to files first, so that the copies of folders hold them."""
    allowance = Allowance(archive, name)
    _count(folder, allowance)
    originals = {folder / path: folder / follow(path, links, archive) for path in links}
    for link, original in sorted(originals.items(), key=lambda pair: os.path.isdir(pair[1])):
        if os.path.exists(original) and not link.exists() and original not in link.parents:
            _count(original, allowance)
            link.parent.mkdir(parents=True, exist_ok=True)
            if original.is_dir():
                shutil.copytree(original, link)
            else:
                shutil.copy(original, link)


def _count(top: Path, allowance: Allowance) -> None:
    for path in (top, *top.rglob("*")):
        allowance.take(path.stat().st_size if path.is_file() else 0)
