"""The records that `vendor` keeps of the files that it copied into a build folder."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

RECORDS = ".nativepkg"
RECORDS_FORMAT = 2
"""Part of a record's key, so that `vendor` runs again once it has more to record."""
Stamps = dict[str, list[int] | None]


class VendorRecord(NamedTuple):
    """What `vendor` did for one program. It is stored as a JSON list."""

    key: str
    ours: Stamps
    """The files that were put there, by their path in the folder."""
    watched: Stamps
    """What the closure was read from, by absolute path."""
    cuda: str | None = None
    """The `--cuda` that they were copied for."""


def size_and_time(file: Path) -> list[int] | None:
    """A file's size and modification time, or None if it does not exist."""
    with suppress(OSError):
        status = os.stat(file)
        return [status.st_size, status.st_mtime_ns]
    return None


def read_record(file: Path) -> VendorRecord:
    """Read a record. It is empty if the file is absent or damaged."""
    with suppress(OSError, ValueError, TypeError):
        values: list[Any] = json.loads(file.read_bytes())
        key, ours, watched, *rest = values
        cuda = rest[0] if rest and isinstance(rest[0], str) else None
        inside = {
            p: s for p, s in dict(ours).items() if s and not os.path.isabs(p) and ".." not in p
        }
        return VendorRecord(key, inside, dict(watched), cuda)
    return VendorRecord("", {}, {})


def vendored_for(file: Path) -> list[str]:
    """Each `--cuda` that `vendor` put this very file in its folder for."""
    records = map(read_record, sorted((file.parent / RECORDS).glob("*.json")))
    return [r.cuda for r in records if r.cuda and r.ours.get(file.name) == size_and_time(file)]
