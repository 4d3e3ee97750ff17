"""Replacing a bundle's folder as a whole, while the files that did not change stay as they are."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, Link
from nativepkg.archive.tree import folder_listing
from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.cache.cache import Cache, measure
from nativepkg.recipe import manifest
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import move, remove, set_aside
from nativepkg.util.progress import Progress

_NEW, _OLD = ".nativepkg-new", ".nativepkg-old-"


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the bundle as a folder."""
    recover(output.path, output.progress)
    target = output.path / release.stem
    output.add_folder(FolderUpdate(target, release.files, output.cache, output.progress))
    output.staged.expect_folder(target, {file.path: file.content.sha256 for file in release.files})
    return [target]


class FolderUpdate:
    """Replaces a bundle's folder.

    `prepare` builds the new folder beside the old one, and `commit` swaps them.

    The caller holds the output folder's lock, and has called `recover`.
    """

    def __init__(
        self, target: Path, files: Sequence[Packed], cache: Cache, progress: Progress
    ) -> None:
        self._target, self._files, self._cache, self._progress = target, files, cache, progress
        self._new = target.with_name(_NEW)
        self._old = target.with_name(_OLD + target.name)
        self._current = self._cancelled = False
        if os.path.lexists(target) and _our_files(target) is None:
            raise NativepkgError(
                f"`{target}` exists, and nativepkg did not make it",
                "move it away, or choose another place with `-o` or `--name`",
            )

    def prepare(self) -> None:
        """Build the new folder, reusing the files that have not changed."""
        there = folder_listing(self._target) if self._target.is_dir() else {}
        kept = {
            file.path
            for file in self._files
            if file.path in there and self._is_current(file, there[file.path])
        }
        self._current = len(kept) == len(there) == len(self._files)
        if self._current:
            return
        for folder in sorted({(self._new / file.path).parent for file in self._files}):
            folder.mkdir(parents=True, exist_ok=True)
        now = time.time_ns()
        for file in self._files:
            path = self._new / file.path
            if file.entry.link is not None:
                _link(path, file.entry.link)
            elif file.path not in kept or not _linked(self._target / file.path, path):
                self._copy(file, path)
                # An interpreter ignores compiled code that is older than its source.
                os.utime(path, ns=(now, now))
            if self._cancelled:
                return
        sizes = {path: entry.size for path, entry in folder_listing(self._new).items()}
        if sizes != {file.path: file.content.size for file in self._files}:
            raise NativepkgError(
                f"`{self._new}` does not hold what was planned", "run the command again"
            )

    def _copy(self, file: Packed, path: Path) -> None:
        with path.open("xb") as stream:
            for data in file.verified_chunks(self._cache):
                if self._cancelled:
                    return
                stream.write(data)
        if file.mode & 0o100:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.

    def _is_current(self, file: Packed, there: Entry) -> bool:
        if file.entry.link is not None or there.link is not None:
            return file.entry.link == there.link
        return (
            there.size == file.content.size
            and there.executable in (None, bool(file.mode & 0o100))
            and self._cache.content(self._target / file.path) == file.content
        )

    def cancel(self) -> None:
        """End a `prepare` that runs in another thread."""
        self._cancelled = True

    def commit(self) -> None:
        """Swap the new folder for the old one."""
        if self._current:
            return
        if self._target.exists():
            move(self._target, self._old)
        try:
            move(self._new, self._target)
        finally:
            recover(self._target.parent, self._progress)
        for file in self._files:
            self._cache.remember(self._target / file.path, file.content)

    def discard(self) -> None:
        """Remove the new folder, if it was not committed."""
        shutil.rmtree(self._new, ignore_errors=True)


def recover(output: Path, progress: Progress) -> None:
    """Finish or undo the swap of any run that was killed."""
    shutil.rmtree(output / _NEW, ignore_errors=True)
    for old in sorted(output.glob(f"{_OLD}?*")):
        target = output / old.name.removeprefix(_OLD)
        if target.exists():
            _retire(old, target, progress)
        else:
            move(old, target)


def _retire(old: Path, target: Path, progress: Progress) -> None:
    """Delete the old folder's own files. What someone else put there, or edited, is set aside."""
    ours = _our_files(old) or {}
    for root, _, names in os.walk(old, topdown=False):
        for name in names:
            path = Path(root, name)
            inner = path.relative_to(old).as_posix()
            if inner in ours and (
                _is_same_file(path, target / inner) or is_as_shipped(path, ours[inner])
            ):
                with suppress(PermissionError):  # Windows keeps a program that is running.
                    remove(path)
        if root != str(old) and not os.listdir(root):
            os.rmdir(root)
    remove(old / manifest.FILE_NAME)
    if not os.listdir(old):
        old.rmdir()
        return
    progress.say(f"moved files that were added or edited to {set_aside(old, target.name)}")


def _is_same_file(path: Path, other: Path) -> bool:
    """It was carried over, so it need not be read."""
    with suppress(OSError):
        status = path.lstat()
        return status.st_nlink > 1 and os.path.samestat(status, other.lstat())
    return False


def is_as_shipped(path: Path, sha256: str) -> bool:
    """Whether a file or link still has the hash that it was shipped with."""
    with suppress(OSError):
        if path.is_symlink():
            return measure(Link(os.readlink(path).replace(os.sep, "/")).chunks()).sha256 == sha256
        return path.is_file() and measure(DiskEntry(path).chunks()).sha256 == sha256
    return False


def _our_files(folder: Path) -> dict[str, str] | None:
    """The hash of each file that an earlier run wrote; None if the folder is not ours."""
    file = folder / manifest.FILE_NAME
    if folder.is_symlink() or not folder.is_dir():
        return None
    if not file.is_file():
        return None if os.listdir(folder) else {}
    try:
        return {
            listed.path: listed.sha256
            for listed in manifest.parse_manifest(file.read_bytes(), file).files
        }
    except NativepkgError:
        return None


def _link(path: Path, target: str) -> None:
    try:
        path.symlink_to(target)
    except OSError as error:
        raise NativepkgError(
            f"the link `{path}` cannot be made: {error.strerror}",
            "use `--format zip` or `--format tar.zst`, which hold links wherever they are made",
        ) from None


def _linked(old: Path, new: Path) -> bool:
    """Carry a file over untouched. The link goes with the old folder, so none is left."""
    try:
        if old.stat().st_nlink > 1:
            return False
        new.hardlink_to(old)
    except OSError:
        return False
    return True
