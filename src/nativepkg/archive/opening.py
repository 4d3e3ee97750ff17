"""Opening whatever a user names: a binary, a folder or an archive."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.exact import ExactNeighbourhood, ExactTree
from nativepkg.archive.names import is_macos_litter
from nativepkg.archive.parts import whole_set
from nativepkg.archive.tree import Neighbourhood, Tree, folder_entries, folder_listing
from nativepkg.errors import NativepkgError, nearest
from nativepkg.files import scratch_folder

BINARY_SUFFIXES = (".exe", ".dll", ".pyd", ".ocx", ".node", ".vst3", ".mexw64")
_TAR_SUFFIXES = (".conda", ".tar", ".tgz", ".tzst", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
_ZIP_SUFFIXES = (".zip", ".whl", ".nupkg")
_SPARE_EFFORT, _EFFORT_TO_OPEN = 1 << 22, 1 << 14
"""In bytes: some 20 ms in all."""


class Opened(NamedTuple):
    location: Path
    tree: Tree
    only: str | None = None
    """The one binary that was named, where the tree is merely what lies around it."""


def is_tar(name: str) -> bool:
    """Whether it is an archive that has to be unpacked as a whole."""
    return name.lower().endswith((*_TAR_SUFFIXES, ".7z"))


def is_zip(path: Path, name: str) -> bool:
    if name.lower().endswith(BINARY_SUFFIXES) or is_tar(name):
        return False
    with path.open("rb") as stream:
        return name.lower().endswith(_ZIP_SUFFIXES) or stream.read(4) == b"PK\3\4"


Listing = Mapping[str, Entry]
"""Files, and links that have not been followed."""


@contextmanager
def open_path(
    path: Path, is_exact: Callable[[Listing], bool] = lambda listing: False
) -> Iterator[Opened]:
    """The files as Windows sees them, or as Linux does if `is_exact` says so of their listing."""
    if path.is_dir():
        listing = _without_litter(folder_listing(path))
        yield _opened(path, listing, is_exact, lambda: _without_litter(folder_entries(path)))
    elif not path.is_file():
        raise not_found(path)
    elif is_tar(path.name):
        from nativepkg.archive.tars import Unpacked

        with scratch_folder() as scratch:
            unpacked = Unpacked(path, path.name, scratch)
            if is_exact(listing := _without_top_folder(unpacked.listing())):
                yield Opened(path, ExactTree(listing))
            else:
                unpacked.copy_links()
                yield Opened(path, Tree(_without_top_folder(folder_entries(scratch))))
    elif is_zip(path, path.name):
        from nativepkg.archive.zips import zip_entries, zip_listing

        def joined(read: Callable[[Path], Listing]) -> Listing:
            entries = {name: one for part in whole_set(path) for name, one in read(part).items()}
            return entries if path.suffix.lower() == ".whl" else _without_top_folder(entries)

        yield _opened(path, joined(zip_listing), is_exact, lambda: joined(zip_entries))
    elif is_exact({path.name: DiskEntry(path)}):
        real = path.resolve()
        around = ExactNeighbourhood(real.parent)
        yield Opened(path, around, around.find(real.name) or real.name)
    else:
        tree = Neighbourhood(path.parent)
        spelled = tree.find(path.name)
        yield Opened(path, tree, path.name if path.name in tree.entries else spelled)


def _opened(
    path: Path,
    listing: Listing,
    is_exact: Callable[[Listing], bool],
    followed: Callable[[], Mapping[str, Entry]],
) -> Opened:
    if is_exact(listing):
        return Opened(path, ExactTree(listing))
    has_links = any(entry.link is not None for entry in listing.values())
    return Opened(path, Tree(followed() if has_links else listing))


def verify_unread(tree: Tree, *, all_of_them: bool) -> None:
    """Test the checksums of members that nothing has read: the smallest, unless all are wanted."""
    effort = 0
    for entry in sorted((e for e in tree.entries.values() if not e.verified), key=lambda e: e.size):
        effort += entry.size + _EFFORT_TO_OPEN
        if effort > _SPARE_EFFORT and not all_of_them:
            return
        deque(entry.chunks(), 0)


def not_found(path: Path) -> NativepkgError:
    if path.exists():
        return NativepkgError(f"`{path}` is not a file or a folder", "name a regular file")
    close = nearest(path.name, os.listdir(path.parent)) if path.parent.is_dir() else None
    hint = f"did you mean `{path.with_name(close)}`?" if close else "check the path"
    return NativepkgError(f"`{path}` does not exist", hint)


def _without_litter(entries: Mapping[str, Entry]) -> Mapping[str, Entry]:
    return {path: entry for path, entry in entries.items() if not is_macos_litter(path)}


def _without_top_folder(entries: Mapping[str, Entry]) -> Mapping[str, Entry]:
    if "info/index.json" not in entries:  # A conda package lists all that it holds.
        entries = _without_litter(entries)
    tops = {path.partition("/")[:2] for path in entries}
    if len(tops) != 1 or not next(iter(tops))[1] or "info/index.json" in entries:
        return entries
    return {path.partition("/")[2]: entry for path, entry in entries.items()}
