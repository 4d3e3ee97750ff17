"""Files that are written under hidden names, and take their own together with `SHA256SUMS`."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from nativepkg.errors import NativepkgError
from nativepkg.files import await_release, move, remove
from nativepkg.locks import uninterrupted
from nativepkg.text import decode

CHECKSUMS = "SHA256SUMS"
_DRAFT = ".nativepkg-draft-"


class Drafts:
    """The caller holds the output folder's lock."""

    def __init__(self, output: Path, stem: str) -> None:
        self._output, self._prefix = output, f"{_DRAFT}{stem}-"
        self._made = 0
        self._ready: dict[Path, tuple[Path, str]] = {}
        self._outdated: list[Path] = []
        self.discard()  # those of any run that was killed

    def new(self) -> Path:
        self._made += 1
        return self._output / f"{self._prefix}{self._made}"

    def ready(self, draft: Path, target: Path, sha256: str) -> Path:
        if target.is_dir():
            raise NativepkgError(f"`{target}` is a folder", "move it away, or choose another `-o`")
        self._ready[target] = (draft, sha256)
        return target

    def write(self, target: Path, data: bytes) -> Path:
        draft = self.new()
        draft.write_bytes(data)
        return self.ready(draft, target, hashlib.sha256(data).hexdigest())

    def outdate(self, path: Path) -> None:
        """Remove an earlier output on commit, unless a new one takes its name."""
        self._outdated.append(path)

    def commit(self, *first: Callable[[], None]) -> Path | None:
        """Returns the list of checksums, which keeps the lines of other releases in the folder.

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
        for target, (draft, _) in self._ready.items():
            move(draft, target)
        for path in self._outdated:
            if path not in self._ready:
                remove(path)

    def _lists(self) -> tuple[Path, Path]:
        """Drafts of the list of checksums: without the new files, and with them."""
        listing = self._output / CHECKSUMS
        text = decode(listing.read_bytes(), "replace") if listing.is_file() else ""
        others = {
            name: sha256
            for sha256, name in re.findall(r"(?m)^([0-9a-f]{64}) [ *](.+)$", text)
            if (path := self._output / name) not in self._ready
            and path not in self._outdated
            and os.path.isfile(path)
        }
        ours = {}
        for target, (_, sha256) in self._ready.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            ours[target.relative_to(self._output).as_posix()] = sha256
        return self._list(others), self._list(others | ours)

    def _list(self, sums: dict[str, str]) -> Path:
        draft = self.new()
        draft.write_bytes("".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode())
        return draft

    def discard(self) -> None:
        for path in self._output.glob(f"{_DRAFT}*"):
            remove(path)
