"""Files that are written under hidden names, and take their own together with `SHA256SUMS`."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from nativepkg.bundle.output.checksums import ChecksumLine, read_lines, to_bytes
from nativepkg.cache.cache import measure_file
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import await_release, flush, move, real_location, remove
from nativepkg.util.locks import uninterrupted

CHECKSUMS = "SHA256SUMS"
_TEMPORARY = ".nativepkg-draft-"


class StagedFiles:
    """The files of one run, until it commits. The caller holds the output folder's lock."""

    def __init__(self, output: Path, stem: str) -> None:
        self._output, self._prefix = output, f"{_TEMPORARY}{stem}-"
        self._made = 0
        self._ready: dict[Path, tuple[Path, str]] = {}
        self._outdated: list[Path] = []
        self._folders: dict[Path, Mapping[str, str]] = {}
        self.discard()  # those of any run that was killed

    def new(self) -> Path:
        """A hidden name to write a file under."""
        self._made += 1
        return self._output / f"{self._prefix}{self._made}"

    def ready(self, temporary: Path, target: Path, sha256: str | None = None) -> Path:
        """Have a finished file take the name `target` on commit. Pass its hash if it is known."""
        if target.is_dir():
            raise NativepkgError(f"`{target}` is a folder", "move it away, or choose another `-o`")
        self._ready[target] = (temporary, sha256 or measure_file(temporary).sha256)
        return target

    def write(self, target: Path, data: bytes) -> Path:
        """Stage a small file."""
        temporary = self.new()
        temporary.write_bytes(data)
        return self.ready(temporary, target, hashlib.sha256(data).hexdigest())

    def outdate(self, path: Path) -> None:
        """Remove an earlier output on commit, unless a new one takes its name."""
        self._outdated.append(path)

    def changes(self) -> dict[Path, str | None]:
        """The hash that each file will have after the commit, or None if it will be gone."""
        ready = {target: sha256 for target, (_, sha256) in self._ready.items()}
        return {**dict.fromkeys(self._outdated), **ready}

    def expect_folder(self, folder: Path, sums: Mapping[str, str]) -> None:
        """A step of the commit replaces this folder with one whose files have these hashes."""
        self._folders[folder] = sums

    def commit(self, *first: Callable[[], None]) -> Path | None:
        """Returns the list of checksums, which keeps the lines that the new files leave true.

        All writing comes before the first rename, and `first` in between. Wherever a kill comes,
        the list has no wrong line, and no set of parts mixes two builds.
        """
        lists = self._lists() if self._ready else None
        listing = self._output / CHECKSUMS
        for path in {*([listing] if lists else []), *self._ready, *self._outdated}:
            await_release(path)
        with uninterrupted():
            for step in first:
                step()
            if lists is None:
                return None
            without_ours, with_ours = lists
            move(without_ours, listing)
            self._replace_files()
            move(with_ours, listing)
        return listing

    def _replace_files(self) -> None:
        """Of a set of parts, only the one that is replaced first is still there at that moment."""
        replaced = [target for target in self._ready if target in self._outdated]
        for path in replaced[1:]:
            remove(path)
        for target, (temporary, _) in self._ready.items():
            move(temporary, target)
        for path in self._outdated:
            if path not in self._ready:
                remove(path)

    def _lists(self) -> tuple[Path, Path]:
        """Temporary copies of the list of checksums: without the new files, and with them."""
        ours = []
        for target, (_, sha256) in self._ready.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            name = target.relative_to(self._output).as_posix()
            ours.append(ChecksumLine(name, sha256, f"{sha256}  {name}"))
        coming = {real_location(path): sha256 for path, sha256 in self.changes().items()}
        folders = {real_location(folder): sums for folder, sums in self._folders.items()}
        others, still_true = [], []
        for line in read_lines(self._output / CHECKSUMS):
            path = real_location(self._output / line.name)
            if not line.name:
                others.append(line)
            elif folder := next(filter(path.is_relative_to, folders), None):
                inner = path.relative_to(folder).as_posix()
                still_true += [line] if folders[folder].get(inner) == line.sha256 else []
            elif path in coming:
                still_true += [line] if coming[path] == line.sha256 else []
            elif os.path.isfile(path):
                others.append(line)
        added = dict.fromkeys([*still_true, *ours])
        return self._list(others), self._list([*others, *added])

    def _list(self, lines: Iterable[ChecksumLine]) -> Path:
        temporary = self.new()
        with temporary.open("wb") as stream:
            stream.write(to_bytes(lines))
            flush(stream)  # It holds the user's lines, which no run can write again.
        return temporary

    def discard(self) -> None:
        """Remove every file that is still under a hidden name."""
        for path in self._output.glob(f"{_TEMPORARY}*"):
            remove(path)
