"""Channels that are only files, so that the publisher keeps the index.

Every step leaves a channel that can be installed from, whatever happens next: a package is whole
before it has its name, has its name before the index does, and leaves the index before it is
replaced.
"""

import bz2
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import zstandard

from nativepkg.archive.conda import CONDA_SUFFIXES
from nativepkg.publish.channel import Action, Channel
from nativepkg.publish.package import PackageFile, VerifiedPackage, verify_package, with_records
from nativepkg.publish.repodata import IndexRecord, Repodata, is_subdir, updated_run_exports
from nativepkg.util.errors import NativepkgError
from nativepkg.util.progress import Progress
from nativepkg.util.text import count
from nativepkg.util.threads import map_on_all_cores

_INDEX, _RUN_EXPORTS = "repodata.json", "run_exports.json"
# Clients prefer these to the index, and remember for days that they exist, so they are updated.
_COPIES: dict[str, Callable[[bytes], bytes]] = {".zst": zstandard.compress, ".bz2": bz2.compress}
# Clients prefer these too, and fall back to the index without them: they are removed.
_OTHER_INDEXES = ("repodata_shards.msgpack.zst", "current_repodata.json", "repodata.jlap")
_TRIES = 20
_NAMED = 10
"""Of more packages that were already there, only the number is reported."""


class WriteConflictError(Exception):
    """Another publisher wrote the file first."""


class StoredFile(NamedTuple):
    """A file's content and version (ETag). Both are None if it does not exist."""

    data: bytes | None = None
    version: str | None = None


class Storage(ABC):
    """The files of a static channel. Paths are relative to it, and writes are atomic."""

    name: str
    is_remote: bool
    """A remote storage has no lock. It raises `WriteConflictError` instead."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[object]:
        """Keep other publishers out for the block, where that is possible."""

    @abstractmethod
    def folders(self) -> list[str]:
        """The names of the top-level folders."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each file in a folder, by name."""

    @abstractmethod
    def compare(self, package: PackageFile) -> Action:
        """Compare a package with the stored file of its name, ignoring the index."""

    @abstractmethod
    def read(self, path: str) -> StoredFile:
        """Read a whole file."""

    @abstractmethod
    def write(self, path: str, data: bytes, over: StoredFile) -> None:
        """Write a file. A remote storage first checks that it still is `over`."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Delete a file."""

    @abstractmethod
    def on_disk(self, path: str) -> AbstractContextManager[Path]:
        """A local path with the file's content, for the block."""

    @abstractmethod
    def staged(self, package: PackageFile) -> AbstractContextManager[Callable[[bool], None]]:
        """Transfer a package invisibly, and yield `commit(replace)`, which gives it its name."""


class StaticChannel(Channel):
    """A channel whose `repodata.json` nativepkg maintains: a folder or an S3 bucket."""

    def __init__(self, storage: Storage, progress: Progress) -> None:
        self._storage, self._progress = storage, progress
        self.name, self.is_remote = storage.name, storage.is_remote
        self._unlisted: dict[tuple[str, int], IndexRecord | None] = {}

    def preview(self, package: PackageFile) -> Action:
        for subdir in ("noarch", package.subdir):  # Fails on a damaged index.
            index = self.read_index(subdir)
        listed = index.records().keys() if index.has_base_url else None
        if listed and listed.isdisjoint(self._storage.sizes(package.subdir)):
            raise NativepkgError(
                f"`{self.name}/{package.subdir}` holds none of its packages: clients fetch them "
                "from its index's `base_url`, and would not find this one",
                "publish to the channel that `base_url` names",
            )
        return self._storage.compare(package)

    def put(self, package: PackageFile, *, force: bool) -> Action:
        with self._storage.lock():
            action = self._storage.compare(package)
            if action is Action.REPLACED and not force:
                raise self.name_taken(package)
            for subdir in dict.fromkeys(["noarch", *self.subdirs()]):
                if subdir != package.subdir and _INDEX not in self._storage.sizes(subdir):
                    self._update(subdir)
            if action is not Action.UNCHANGED:
                action = self._store(package, action, force)
            elif not force and package.file in self.read_index(package.subdir).removed:
                self._progress.say(
                    f"`{package.channel_path}` is yanked and stays so: `--force` restores it"
                )
                return action
            self._update(package.subdir, lambda index: self._add_record(index, package))
        return action

    def subdirs(self) -> list[str]:
        """The platform folders that exist."""
        return list(filter(is_subdir, self._storage.folders()))

    def read_index(self, subdir: str) -> Repodata:
        """A platform folder's index, which is empty if there is none."""
        return self._parsed(subdir, self._storage.read(f"{subdir}/{_INDEX}"))

    def reindex(self) -> None:
        """Make each platform folder's index agree with its files."""
        with self._storage.lock():
            for subdir in dict.fromkeys(["noarch", *self.subdirs()]):
                self._update(subdir)

    def set_yanked(self, subdir: str, files: Collection[str], yanked: bool) -> None:
        """Take packages out of the index, or put them back. Their files stay."""
        with self._storage.lock():
            self._update(subdir, partial(_yank if yanked else _restore, files))

    def _store(self, package: PackageFile, action: Action, force: bool) -> Action:
        with self._storage.staged(package) as commit:
            if action is Action.REPLACED:
                self._update(package.subdir, partial(self._withdraw, package), package.file)
            else:  # The index may still name a file of this name that was deleted.
                self._update(package.subdir)
            try:
                commit(action is Action.REPLACED)
                return action
            except WriteConflictError:
                action = self._storage.compare(package)
        if action is Action.UNCHANGED:
            return action
        if not force:
            raise self.name_taken(package)
        return self._store(package, Action.REPLACED, force)

    def _withdraw(self, package: PackageFile, index: Repodata) -> None:
        index.drop(package.file)
        # With no lock, only this keeps another publisher from indexing the old file again.
        if self.is_remote:
            index.yank(package.file)

    def _add_record(self, index: Repodata, package: PackageFile) -> None:
        if self.is_remote and self._storage.compare(package) is not Action.UNCHANGED:
            raise self.name_taken(package)
        if index.records().get(package.file, {}).get("sha256") != package.sha256:
            index.add(package.file, package.record)

    def _update(
        self,
        subdir: str,
        change: Callable[[Repodata], None] = lambda index: None,
        leaving: str | None = None,
    ) -> None:
        """Make an index agree with its files, and change it. The file `leaving` is not indexed."""
        for attempt in range(_TRIES):
            try:
                return self._rewrite(subdir, change, leaving)
            except WriteConflictError:
                time.sleep(random.uniform(0, 0.1 * (attempt + 1)))
        raise NativepkgError(
            f"`{self.name}/{subdir}/{_INDEX}` was changed by others {_TRIES} times in a row",
            "run the command again",
        )

    def _rewrite(
        self, subdir: str, change: Callable[[Repodata], None], leaving: str | None
    ) -> None:
        storage = self._storage
        # In this order, whatever the index names is in the listing, or is really gone.
        exports = self._read_with_copies(f"{subdir}/{_RUN_EXPORTS}")
        forms, path = self._read_with_copies(f"{subdir}/{_INDEX}"), f"{subdir}/{_INDEX}"
        stored, sizes = forms[path], storage.sizes(subdir)

        index = self._parsed(subdir, stored)
        before, old_records = index.encoded(), index.records()
        for name, record in index.records().items():
            gone = name not in sizes and not index.has_base_url
            if gone or (name in sizes and record.get("size", sizes[name]) != sizes[name]):
                index.drop(name)
        change(index)
        unlisted = sorted(sizes.keys() - index.listed_files() - {leaving})
        found = {
            f"{subdir}/{name}": sizes[name] for name in unlisted if name.endswith(CONDA_SUFFIXES)
        }
        self._read_unlisted(found)
        for file, size in found.items():
            if new_record := self._unlisted[file, size]:
                index.add(file.partition("/")[2], new_record)
        data = index.encoded()
        if stored.data is not None and data == before:
            data = stored.data

        added = {
            name: record
            for name, record in index.records().items()
            if record is not old_records.get(name)
        }
        present = (sizes.keys() | index.records()) - {leaving}
        self._update_run_exports(f"{subdir}/{_RUN_EXPORTS}", exports, added, present)
        if _is_stale(path, forms, data):
            for name in sizes.keys() & _OTHER_INDEXES:
                storage.remove(f"{subdir}/{name}")
            self._write_with_copies(path, forms, data)

    def _update_run_exports(
        self,
        path: str,
        forms: dict[str, StoredFile],
        added: dict[str, IndexRecord],
        present: set[str],
    ) -> None:
        """It is written before the index, so that it has every package that the index has."""
        if (old := forms[path].data) is None:
            for copy in (name for name, stored in forms.items() if stored.data is not None):
                self._storage.remove(copy)
            return
        data = updated_run_exports(old, f"{self.name}/{path}", added, present.__contains__)
        if _is_stale(path, forms, data):
            self._write_with_copies(path, forms, data)

    def _read_with_copies(self, path: str) -> dict[str, StoredFile]:
        """A file's compressed copies and then the file, by path."""
        return {path + suffix: self._storage.read(path + suffix) for suffix in (*_COPIES, "")}

    def _write_with_copies(self, path: str, forms: dict[str, StoredFile], data: bytes) -> None:
        for suffix, compress in _COPIES.items():  # First, so that a copy is never the older.
            if _differs(suffix, forms[path + suffix], data):
                self._storage.write(path + suffix, compress(data), forms[path + suffix])
        self._storage.write(path, data, forms[path])

    def _parsed(self, subdir: str, stored: StoredFile) -> Repodata:
        return Repodata(stored.data, subdir, f"{self.name}/{subdir}/{_INDEX}")

    def _read_unlisted(self, sizes: Mapping[str, int]) -> None:
        """Make the records of packages that were copied in, or whose publisher was killed."""
        paths = [path for path, size in sizes.items() if (path, size) not in self._unlisted]
        if len(paths) > _NAMED:
            self._progress.say(f"indexing {count(len(paths), 'package')} that were already there")
        read = dict(zip(paths, map_on_all_cores(self._verify, paths), strict=True))
        packages = iter(
            with_records([result for result in read.values() if not isinstance(result, str)])
        )
        for path, result in read.items():
            self._unlisted[path, sizes[path]] = None
            if isinstance(result, str):
                problem = result
            elif (package := next(packages)).problems:
                problem = package.problems[0]
            elif package.channel_path != path:
                problem = f"it belongs in `{package.subdir}`"
            else:
                self._unlisted[path, sizes[path]] = package.record
                if len(paths) <= _NAMED:
                    self._progress.say(f"indexing `{path}`, which was already there")
                continue
            self._progress.say(f"leaving `{path}` out of the index: {problem}")

    def _verify(self, path: str) -> VerifiedPackage | str:
        """A stored package, or why it cannot be read."""
        with self._storage.on_disk(path) as file:
            try:
                return verify_package(file)
            except NativepkgError:
                return "it is not a whole conda package"
            except PermissionError:
                return "it may not be read"


def _yank(files: Collection[str], index: Repodata) -> None:
    for file in files:
        index.yank(file)


def _restore(files: Collection[str], index: Repodata) -> None:
    """The files are then indexed like any that were copied in."""
    index.removed[:] = [file for file in index.removed if file not in files]


def _is_stale(path: str, forms: dict[str, StoredFile], data: bytes) -> bool:
    return data != forms[path].data or any(
        _differs(suffix, forms[path + suffix], data) for suffix in _COPIES
    )


def _differs(name: str, copy: StoredFile, data: bytes) -> bool:
    if copy.data is None:
        return False
    zstd = name.endswith(".zst")
    reader = zstandard.ZstdDecompressor().decompressobj() if zstd else bz2.BZ2Decompressor()
    try:
        return reader.decompress(copy.data) != data
    except (OSError, zstandard.ZstdError):
        return True
