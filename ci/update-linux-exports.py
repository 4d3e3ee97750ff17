#!/usr/bin/env python3
"""Rewrite the export lists of Linux's core libraries from two Debian roots.

    debootstrap --variant=minbase bullseye old && debootstrap --variant=minbase trixie new
    ci/update-linux-exports.py old new

The lists answer for references that carry no symbol version. The old root must be from before
glibc 2.34, which moved the threads, `dlopen` and more into `libc.so.6`.
"""

import sys
import textwrap
from pathlib import Path

from nativepkg.binary.elf import read_elf
from nativepkg.binary.symbols import SymbolTable
from nativepkg.loader.linux.distribution import distribution, split_version

OUTPUT = Path(__file__).resolve().parents[1] / "src/nativepkg/loader/linux/exports.txt"
LIBRARIES = """ld-linux-x86-64.so.2 libanl.so.1 libc.so.6 libdl.so.2 libgcc_s.so.1 libm.so.6
libmvec.so.1 libpthread.so.0 libresolv.so.2 librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1"""


def exports(root: Path, library: str) -> dict[str, list[str]]:
    """Each name with its versions, the oldest first."""
    paths = (root / folder / "x86_64-linux-gnu" / library for folder in ("lib", "usr/lib"))
    with next(filter(Path.exists, paths)).open("rb") as stream:
        table = read_elf(stream).exports
    assert isinstance(table, SymbolTable)
    found: dict[str, list[str]] = {}
    for name, version in table.versioned_names():
        if version is None or split_version(version)[1]:
            found.setdefault(name, []).append(version or "")
    return {name: sorted(versions, key=split_version) for name, versions in found.items()}


def main(old_root: Path, new_root: Path) -> None:
    lines, before = [], distribution("debian-11")
    for library in LIBRARIES.split():
        old, new = exports(old_root, library), exports(new_root, library)
        since = {name: versions[0] for name, versions in old.items()}
        for name in new.keys() - old.keys():
            later = (v for v in new[name] if not before.has_version(v, "x64"))
            since[name] = next(later, "GLIBC_2.34")
        for version in sorted(set(since.values()), key=split_version):
            names = sorted(name for name in since if since[name] == version)
            lines.append(f"[{library} {version}".strip() + "]")
            lines += textwrap.wrap(" ".join(names), 100, break_long_words=False)
    OUTPUT.write_text("\n".join(lines) + "\n", newline="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
