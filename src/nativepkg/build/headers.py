"""Headers that CMake starts or stops generating between two builds in one folder.

A build tool knows which headers a compiler read, but not where it looked in vain. So it misses a
new header that hides another, and goes on using one that CMake no longer generates.
"""

import os
from pathlib import Path
from typing import Any

from nativepkg.files import remove
from nativepkg.store.cache import Cache
from nativepkg.store.folders import remove_tree

SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def")
_CMAKES_OWN = ("CMakeFiles", "_deps")


class Headers:
    def __init__(self, cache: Cache, build: Path) -> None:
        self._cache, self._build = cache, build

    def before_configuring(self) -> None:
        """Remove what CMake generated last time, to see whether it does so again."""
        for path, (sha256, _) in (self._recall("generated") or {}).items():
            file = self._build / path
            if file.is_file() and self._cache.content(file).sha256 == sha256:
                remove(file)  # One that the build rewrote stays, and so counts as gone.
        if self._recall("kept") is None:  # Else a configuring did not finish.
            self._record("kept", sorted(_listed(self._build)))

    def changed_by_configuring(self) -> str | None:
        """One that came or went. Those that are as before get their old time back."""
        before = self._recall("generated")
        made = _listed(self._build).difference(self._recall("kept") or ())
        if before is not None and (changed := made.symmetric_difference(before)):
            return min(changed)
        now = {}
        for path in made:
            file = self._build / path
            sha256 = self._cache.content(file).sha256
            if before and before[path][0] == sha256:
                os.utime(file, ns=(before[path][1], before[path][1]))
            now[path] = [sha256, file.stat().st_mtime_ns]
        self._record("generated", now)
        self._record("kept", None)
        return None

    def empty_build(self) -> None:
        remove_tree(self._build)
        self._build.mkdir()
        for name in ("generated", "kept"):
            remove(self._build.with_name(name))

    def _recall(self, name: str) -> Any:
        return self._cache.recall("work", self._build.parent.name, name)

    def _record(self, name: str, value: object) -> None:
        self._cache.record(value, "work", self._build.parent.name, name)


def _listed(top: Path) -> set[str]:
    found = set()
    for parent, folders, names in os.walk(top):
        folders[:] = (name for name in folders if name not in _CMAKES_OWN)
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            if file.suffix.lower() in SUFFIXES and file.is_file():
                found.add(file.relative_to(top).as_posix())
    return found
