"""Files that are written under hidden names, and take their own together with `SHA256SUMS`."""

import hashlib
import re
from pathlib import Path

from nativepkg.errors import NativepkgError
from nativepkg.files import write_whole
from nativepkg.text import decode

CHECKSUMS = "SHA256SUMS"


class Drafts:
    """The caller holds the output folder's lock."""

    def __init__(self, output: Path, stem: str) -> None:
        self._output, self._prefix = output, f".{stem}.draft"
        self._made = 0
        self._ready: dict[Path, tuple[Path, str]] = {}
        self._outdated: list[Path] = []
        self.discard()  # those of a run that was killed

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

    def commit(self) -> Path | None:
        """Returns the list of checksums, which keeps the lines of other releases in the folder."""
        if not self._ready:
            return None
        listing = self._output / CHECKSUMS
        text = decode(listing.read_bytes(), "replace") if listing.is_file() else ""
        sums = {name: sha256 for sha256, name in re.findall(r"(?m)^([0-9a-f]{64}) [ *](.+)$", text)}
        for target, (draft, sha256) in self._ready.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
            sums[target.relative_to(self._output).as_posix()] = sha256
        for path in self._outdated:
            if path not in self._ready:
                path.unlink(missing_ok=True)
        lines = (
            f"{sums[name]}  {name}\n" for name in sorted(sums) if (self._output / name).is_file()
        )
        write_whole(listing, "".join(lines).encode())
        return listing

    def discard(self) -> None:
        for path in self._output.iterdir():
            if path.name.startswith(self._prefix):
                path.unlink(missing_ok=True)
