"""Files that are no longer what the bundle's manifest says.

Hashing a whole bundle would take many times as long as checking it. So a file is only hashed if it
is newer than the manifest. A change that keeps both its size and its time goes unseen.
"""

from collections.abc import Iterator

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.recipe.manifest import FILE_NAME, Shipped
from nativepkg.rules.case import Case
from nativepkg.rules.report import Finding, Unchecked
from nativepkg.text import base_name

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
    manifest = case.world.tree.entries.get(FILE_NAME)
    if not isinstance(manifest, DiskEntry):
        return
    written = manifest.path.stat().st_mtime
    readable = {module.path for module in case.graph.modules if module.binary}
    for file, entry in _listed(case):
        if file.path in readable and entry.size == file.size and isinstance(entry, DiskEntry):
            slack = _COPYING_TAKES if entry.size > _LARGE else 0
            if entry.path.stat().st_mtime > written + slack and _sha256(entry) != file.sha256:
                yield Finding(
                    code="damaged-binary",
                    severity="warning",
                    library=base_name(file.path),
                    path=file.path,
                    message=f"`{file.path}` has the size in the bundle's manifest, and other bytes",
                    help="unless you patched it yourself, unpack or make the bundle again",
                )


def _sha256(entry: Entry) -> str:
    import hashlib

    sha256 = hashlib.sha256()
    for data in entry.chunks():
        sha256.update(data)
    return sha256.hexdigest()
