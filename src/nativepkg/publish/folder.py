"""A channel in a local or shared folder."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from nativepkg.publish.channel import Action
from nativepkg.publish.package import PackageFile
from nativepkg.publish.repodata import is_subdir
from nativepkg.publish.static import Storage, StoredFile
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import flush, flush_folder, move, remove
from nativepkg.util.locks import acquired
from nativepkg.util.progress import Progress

_LOCK = ".nativepkg.lock"
_TEMPORARY = ".nativepkg-{}.part"


class FolderStorage(Storage):
    """The files of a channel in a folder."""

    is_remote = False

    def __init__(self, root: Path, progress: Progress) -> None:
        self._root, self._progress, self.name = root, progress, str(root)
        if root.exists() and not root.is_dir():
            raise NativepkgError(f"the channel `{root}` is a file", "name a folder")
        if is_subdir(root.absolute().name):
            raise NativepkgError(
                f"the channel `{root}` is named like a platform, which conda cannot tell apart",
                "name the folder above it: each package goes into its platform's folder",
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Take a file lock, which the system releases if the process dies."""
        from filelock import FileLock

        try:
            self._root.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._root / _LOCK, mode=0o666)  # Every publisher has to open it.
            with acquired(lock, self._progress, f"another publisher to `{self.name}`"):
                # Killed publishers leave these behind.
                for temporary in self._root.glob(f"*/{_TEMPORARY.format('*')}"):
                    with suppress(OSError):
                        temporary.unlink()
                yield
        except OSError as error:
            raise NativepkgError(
                f"cannot publish to `{self.name}`: {error.strerror or error}"
                + (f" at `{error.filename}`" if error.filename else ""),
                "check the folder's permissions and free space, then run the command again",
            ) from None

    def folders(self) -> list[str]:
        return sorted(child.name for child in self._root.iterdir() if child.is_dir())

    def sizes(self, folder: str) -> dict[str, int]:
        try:
            with os.scandir(self._root / folder) as listing:
                return {child.name: child.stat().st_size for child in listing if child.is_file()}
        except FileNotFoundError:
            return {}

    def compare(self, package: PackageFile) -> Action:
        try:
            with (self._root / package.channel_path).open("rb") as stream:
                same = (
                    os.fstat(stream.fileno()).st_size == package.size
                    and hashlib.file_digest(stream, "sha256").hexdigest() == package.sha256
                )
        except FileNotFoundError:
            return Action.ADDED
        return Action.UNCHANGED if same else Action.REPLACED

    def read(self, path: str) -> StoredFile:
        try:
            return StoredFile((self._root / path).read_bytes())
        except FileNotFoundError:
            return StoredFile()

    def write(self, path: str, data: bytes, over: StoredFile) -> None:
        with _temporary_file(self._root / path, [data]) as commit:
            commit()

    def remove(self, path: str) -> None:
        remove(self._root / path)

    def on_disk(self, path: str) -> AbstractContextManager[Path]:
        return nullcontext(self._root / path)

    @contextmanager
    def staged(self, package: PackageFile) -> Iterator[Callable[[bool], None]]:
        with (
            self._progress.transfer(package.file, package.size, "uploading") as advance,
            _temporary_file(self._root / package.channel_path, package.pieces(advance)) as commit,
        ):
            yield lambda replace: commit()


@contextmanager
def _temporary_file(path: Path, pieces: Iterable[bytes]) -> Iterator[Callable[[], None]]:
    """Write a temporary file beside `path`, and yield a function that renames it.

    Each step is flushed to the disk, so that their order survives a power cut.
    """

    def commit() -> None:
        move(temporary, path)
        flush_folder(path.parent)
        flush_folder(path.parent.parent)

    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(_TEMPORARY.format(os.urandom(6).hex()))
    try:
        with temporary.open("wb") as stream:
            stream.writelines(pieces)
            flush(stream)
        yield commit
    finally:
        remove(temporary)
