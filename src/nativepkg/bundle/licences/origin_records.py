"""The origins of the files that `vendor` copied into a folder, or that `fetch` unpacked there."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.tree import safe_path
from nativepkg.bundle.build_folder.leftovers import RECORDS
from nativepkg.bundle.contents import Attribution
from nativepkg.cache.cache import measure_file
from nativepkg.origins.records import as_object, read_object
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.manifest import Component
from nativepkg.recipe.schema import fill
from nativepkg.recipe.table import Table
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import write_atomically

_FOLDER = f"{RECORDS}/origins"
"""It holds the index, and each licence text under its SHA-256."""
_INDEX = f"{_FOLDER}/index.json"


class KnownOrigin(NamedTuple):
    """Where a file came from."""

    origin: str
    """In the words of the manifest."""
    attribution: Attribution


def has_origins(folder: Path) -> bool:
    """Whether origins were recorded in a folder."""
    return os.path.isfile(folder / _INDEX)


def record_origins(
    folder: Path, files: Iterable[tuple[str, int, KnownOrigin]], *, may_change: bool
) -> None:
    """Add files to a folder's record, each with its path and size.

    With `may_change`, the record is only believed while the file at that path has the same hash.
    """
    (folder / _FOLDER).mkdir(parents=True, exist_ok=True)
    index = read_object(folder / _INDEX)
    stored: dict[Entry, str] = {}

    def store(text: Entry) -> str:
        if text not in stored:
            data = text.read()
            stored[text] = hashlib.sha256(data).hexdigest()
            write_atomically(folder / _FOLDER / stored[text], data)
        return stored[text]

    for path, size, (origin, attribution) in files:
        file = folder / path
        index[_key(file, size)] = {
            "origin": origin,
            "package": asdict(attribution.package),
            "pin": attribution.pin and attribution.pin.to_json(),
            "texts": {name: store(text) for name, text in attribution.texts.items()},
            "sha256": measure_file(file).sha256 if may_change else None,
            "mtime": file.stat().st_mtime_ns if may_change else None,
        }
    write_atomically(folder / _INDEX, json.dumps(index, indent=1).encode())


def _key(file: Path, size: int) -> str:
    return f"{file.name.lower()} {size}"


class OriginRecords:
    """Reads each folder's record once. A damaged one counts as absent."""

    def __init__(self) -> None:
        self._indexes: dict[Path, list[tuple[Path, dict[str, Any]]]] = {}

    def _above(self, folder: Path) -> list[tuple[Path, dict[str, Any]]]:
        """The records in a folder and in its parents, the nearest first."""
        if folder not in self._indexes:
            index = read_object(folder / _INDEX)
            higher = self._above(folder.parent) if folder.parents else []
            self._indexes[folder] = [(folder, index), *higher] if index else higher
        return self._indexes[folder]

    def find(self, file: DiskEntry) -> KnownOrigin | None:
        """What the nearest record above a file says of it, unless the file has changed since."""
        for folder, index in self._above(file.path.absolute().parent):
            row = as_object(index.get(_key(file.path, file.size)))
            if row and _is_same(file.path, row):
                with suppress(NativepkgError):
                    return _read_row(row, folder)
        return None


def _is_same(file: Path, row: dict[str, Any]) -> bool:
    is_untouched = not row.get("sha256") or row.get("mtime") == file.stat().st_mtime_ns
    return is_untouched or row["sha256"] == measure_file(file).sha256


def _read_row(row: dict[str, Any], folder: Path) -> KnownOrigin:
    def table(key: str) -> Table:
        values = {name: value for name, value in as_object(row.get(key)).items() if value}
        return Table(values, folder / _INDEX, key)

    texts: dict[str, Entry] = {
        safe_path(name, folder / _INDEX): DiskEntry(folder / _FOLDER / sha256)
        for name, sha256 in as_object(row.get("texts")).items()
        if re.fullmatch("[0-9a-f]{64}", str(sha256)) and (folder / _FOLDER / sha256).is_file()
    }
    pin = fill(Pin, table("pin")) if row.get("pin") else None
    attribution = Attribution(fill(Component, table("package")), texts, pin)
    return KnownOrigin(str(row.get("origin")), attribution)
