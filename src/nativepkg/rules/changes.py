"""Binaries that are no longer what the bundle's manifest says.

Hashing a whole bundle takes many times as long as checking it, so only a strict check does that.
Any other hashes a few megabytes, and whatever is newer than the manifest.
"""

import time
from collections.abc import Iterator

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.loader.graph import Module
from nativepkg.recipe.manifest import FILE_NAME, Shipped
from nativepkg.rules.case import Case
from nativepkg.rules.report import Finding, Unchecked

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
    hashes = {file.path: file.sha256 for file, entry in _listed(case) if entry.size == file.size}
    modules = [module for module in case.graph.modules if module.binary and module.path in hashes]
    for module in _worth_hashing(case, modules):
        if _sha256(module.entry) != hashes[module.path]:
            yield Finding(
                code="damaged-binary",
                severity="warning",
                library=module.name,
                path=module.path,
                message=f"`{module.path}` has the size in the bundle's manifest, and other bytes",
                help="unless you patched it yourself, unpack or make the bundle again",
            )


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
    from nativepkg.archive.zips import ZipEntry

    return time.mktime((*entry.info.date_time, 0, 0, 0)) if isinstance(entry, ZipEntry) else 0


def _sha256(entry: Entry) -> str:
    import hashlib

    sha256 = hashlib.sha256()
    for data in entry.chunks():
        sha256.update(data)
    return sha256.hexdigest()
