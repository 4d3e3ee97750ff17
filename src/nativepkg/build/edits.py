"""Changes to the source between two builds in one folder that a build tool would miss.

It knows the sources, the headers that a compiler read, and what the project declares. It knows
neither where a compiler looked in vain, nor what else was read, such as a linker script.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from nativepkg.build.headers import SUFFIXES
from nativepkg.recipe import package
from nativepkg.store.cache import Cache, key_of

_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu")
_REPORTED = {*_CODE, *SUFFIXES} - {".def"}  # That may be the linker's.
_NEVER_COMPILED = re.compile(
    r"(^|/)\.|[~#]$|\.(md|rst|patch|diff|orig|rej|bak|cmake)$"
    rf"|(^|/)(CMakeLists\.txt|CMake\w*Presets\.json|LICENSE|{re.escape(package.FILE_NAME)})$"
)

Sums = Mapping[str, str]


def sums_of(source: Path, cache: Cache) -> Sums:
    """The hash of each file that might reach a compiler or a linker."""
    files = (Path(parent, name) for parent, _, names in os.walk(source) for name in names)
    paths = ((file.relative_to(source).as_posix(), file) for file in files if file.is_file())
    return {
        path: cache.content(file).sha256 for path, file in paths if not _NEVER_COMPILED.search(path)
    }


def unseen_change(before: Sums, now: Sums, source: Path, build: Path) -> str | None:
    """Says why the objects in `build` cannot be trusted, if so."""
    names = Counter(map(_name, now))
    for path in sorted(now.keys() - before.keys()):
        if _suffix(path) not in _CODE or names[_name(path)] > 1:
            return f"`{path}` is new"
    for path in sorted(before.keys() - now.keys()):
        if _suffix(path) not in _CODE:  # `__has_include` leaves no trace.
            return f"`{path}` is gone"
    changed = [path for path in _unreported(before) if before[path] != now[path]]
    declared = _declared(source, build) if changed else set()
    undeclared = (path for path in changed if path not in declared)
    return next((f"`{path}` has changed, and any step may read it" for path in undeclared), None)


def key_of_unreported(sums: Sums) -> str:
    return key_of([(path, sums[path]) for path in _unreported(sums)])


def _unreported(sums: Sums) -> list[str]:
    return sorted(path for path in sums if _suffix(path) not in _REPORTED)


def _declared(source: Path, build: Path) -> set[str]:
    """The inputs of Ninja's steps, but for CMake's own: what it makes of them may be undeclared."""
    found: set[str] = set()
    file, inside = build / "build.ninja", f"/{source.parent.name}/{source.name}/"
    for line in file.read_text("utf-8", "replace").splitlines() if file.is_file() else ():
        step = line.replace("$ ", "\0").replace("\\", "/").partition(": ")[2]
        if line.startswith("build ") and not step.startswith(("RERUN_CMAKE", "phony")):
            inputs = step.partition(" || ")[0].split(" ")
            found.update(word.partition(inside)[2].replace("\0", " ") for word in inputs)
    return found


def _name(path: str) -> str:
    return PurePosixPath(path).name.lower()


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()
