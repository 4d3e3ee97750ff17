"""Measuring, verifying and pruning the cache."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.files import sweep
from nativepkg.progress import Progress
from nativepkg.store.cache import Cache, measure
from nativepkg.store.folders import remove_tree
from nativepkg.store.leases import alone, last_used, take_lease
from nativepkg.store.prefixes import has_sums, is_whole

_AGEING = (
    *("archives", "unpacked", "sdks", "deflated", "relocated", "partial"),
    *("git", "sources", "work", "builds"),
)
_KEPT = ("locks", "leases", "trusted")
"""`trusted` holds the hashes of first downloads, which are what shows that upstream changed one."""
_DAY = 24 * 60 * 60


class Verified(NamedTuple):
    checked: int
    damaged: list[Path]


def sizes(cache: Cache) -> dict[str, int]:
    """Bytes by area, the largest first."""
    found = {area.name: size for area in _children(cache.root) if (size := _size(area))}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def verify(cache: Cache, progress: Progress) -> Verified:
    """Read every download, SDK and build again, and remove the damaged ones."""
    take_lease(cache)
    archives, sdks = _children(cache.path("archives")), _children(cache.path("sdks"))
    sdks = [sdk for sdk in sdks if not sdk.name.startswith(".")]
    sdks += [one for one in _children(cache.path("builds")) if has_sums(cache, one)]
    damaged = [one for one in archives if measure(DiskEntry(one).chunks()).sha256 != one.name]
    for sdk in sdks:
        with cache.lock(sdk):
            damaged += [] if is_whole(cache, sdk, thorough=True) else [sdk]
    if damaged:
        with alone(cache, progress):
            for path in damaged:
                remove_tree(path)
    # With no checksums to trust, all else is summed again when it is next used.
    for record in _children(cache.path("checksums")):
        if not record.name.startswith("."):
            with suppress(OSError):
                record.unlink()
    return Verified(len(archives) + len(sdks), damaged)


def prune(cache: Cache, days: float | None, progress: Progress) -> int:
    """Remove what has not been used for `days`, or all for None. Gives the bytes freed."""
    if not cache.root.is_dir():
        return 0
    with alone(cache, progress):
        doomed = list(_everything(cache) if days is None else _unused(cache, days))
        freed = sum(map(_size, doomed))
        for path in doomed:
            remove_tree(path)
        for folder, _, names in os.walk(cache.root):
            sweep(Path(folder), names)
    return freed


def _everything(cache: Cache) -> Iterator[Path]:
    return (area for area in _children(cache.root) if area.name not in _KEPT)


def _unused(cache: Cache, days: float) -> Iterator[Path]:
    before = time.time() - days * _DAY
    for path in (child for area in _AGEING for child in _children(cache.path(area))):
        if path.name.startswith(".") or last_used(cache, path) <= before:
            yield path


def _children(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _size(path: Path) -> int:
    """Links are not followed, and files may go while it counts."""
    total = 0
    files = (Path(root, name) for root, _, names in os.walk(path) for name in names)
    for file in files if path.is_dir() and not path.is_symlink() else [path]:
        with suppress(OSError):
            total += file.lstat().st_size
    return total
