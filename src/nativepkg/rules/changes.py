"""Binaries that are no longer what the bundle's manifest says.

Hashing a whole bundle takes many times as long as checking it, so only a strict check does that.
Any other hashes a few megabytes, and whatever is newer than the manifest. A zip needs no
hashing: its listing has each file's CRC-32.
"""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.loader.graph import Module
from nativepkg.recipe.manifest import FILE_NAME, Shipped
from nativepkg.rules.case import Case
from nativepkg.rules.report import Finding, Unchecked

if TYPE_CHECKING:
    from zipfile import ZipInfo

_ALWAYS_HASHED = 4 << 20
"""Bytes in all, which take some 20 ms in a zip."""
_LARGE = 64 << 20
_COPYING_TAKES = 120
"""Seconds by which a plain copy of the folder may leave a large file newer than the manifest."""


def _listed(case: Case) -> Iterator[tuple[Shipped, Entry]]:
    for file in case.manifest.files if case.manifest else ():
        entry = case.world.tree.entries.get(file.path)
        if entry is not None and file.kind not in ("data", "licence"):
            yield file, entry


def replaced_files(case: Case) -> Iterator[Unchecked]:
    for file, entry in _listed(case):
        if entry.size != file.size:
            yield Unchecked(file.path, "it was signed, changed or replaced after it was bundled")


def altered_files(case: Case) -> Iterator[Finding]:
    for module in _altered(case):
        yield Finding(
            code="damaged-binary",
            severity="warning",
            library=module.name,
            path=module.path,
            message=f"`{module.path}` has the size in the bundle's manifest, and other bytes",
            help="unless you patched it yourself, unpack or make the bundle again",
        )


def _altered(case: Case) -> Iterator[Module]:
    listed = {file.path: file for file, entry in _listed(case) if entry.size == file.size}
    undecided = []
    for module in (one for one in case.graph.modules if one.binary and one.path in listed):
        crc32, member = listed[module.path].crc32, _zip_member(module.entry)
        if crc32 and member and crc32 != f"{member.CRC:08x}":
            yield module
        elif case.settings.strict or not (crc32 and member):
            undecided.append(module)
    for module in _worth_hashing(case, undecided):
        if _sha256(module.entry) != listed[module.path].sha256:
            yield module


def _worth_hashing(case: Case, modules: list[Module]) -> Iterator[Module]:
    """The user's own come first, since those are the ones that get rebuilt."""
    manifest = case.world.tree.entries.get(FILE_NAME)
    spare = _ALWAYS_HASHED
    for module in sorted(modules, key=lambda one: (one.known is not None, one.entry.size)):
        if case.settings.strict or (manifest and _is_newer(module.entry, manifest)):
            yield module
        elif module.entry.size <= spare:
            spare -= module.entry.size
            yield module


def _is_newer(entry: Entry, manifest: Entry) -> bool:
    slack = _COPYING_TAKES if entry.size > _LARGE else 0
    return _modified(entry) > _modified(manifest) + slack


def _modified(entry: Entry) -> float:
    """In seconds, for comparing the files of one folder or zip."""
    if isinstance(entry, DiskEntry):
        return entry.path.stat().st_mtime
    member = _zip_member(entry)
    return time.mktime((*member.date_time, 0, 0, 0)) if member else 0


def _zip_member(entry: Entry) -> "ZipInfo | None":
    if isinstance(entry, DiskEntry):  # The check of a folder never imports `zipfile`.
        return None
    from nativepkg.archive.zips import ZipEntry

    return entry.info if isinstance(entry, ZipEntry) else None


def _sha256(entry: Entry) -> str:
    import hashlib

    sha256 = hashlib.sha256()
    for data in entry.chunks():
        sha256.update(data)
    return sha256.hexdigest()
