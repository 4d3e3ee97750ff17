"""A conda package to publish: its checksums, its index record, and whether it is consistent."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.conda import (
    CONDA_SUFFIXES,
    INDEX,
    PATHS,
    RUN_EXPORTS,
    PackageScan,
    read_info,
    read_path_rows,
    scan_package,
)
from nativepkg.archive.opening import BINARY_SUFFIXES, not_found
from nativepkg.archive.zips import zip_entries
from nativepkg.publish.repodata import IndexRecord, is_subdir, make_records
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import CHUNK, chunks
from nativepkg.util.frozen import frozen
from nativepkg.util.text import quoted

_NAMES = {"name": r"[a-z0-9_.-]+", "version": r"[A-Za-z0-9_.+!]+", "build": r"[A-Za-z0-9_.+]+"}


@frozen()
class PackageFile:
    """A conda package on disk that has been read and verified."""

    path: Path
    size: int
    sha256: str
    md5: str
    record: IndexRecord
    """Its entry in a channel's index. Empty if it has problems."""
    problems: tuple[str, ...]
    has_windows_binaries: bool
    has_linux_binaries: bool

    @property
    def file(self) -> str:
        return self.path.name

    @property
    def subdir(self) -> str:
        return str(self.record["subdir"])

    @property
    def channel_path(self) -> str:
        """Its path in a channel."""
        return f"{self.subdir}/{self.file}"

    def pieces(self, advance: Callable[[int], None], size: int = CHUNK) -> Iterator[bytes]:
        """Stream the file. Fails before the last piece if it changed since it was checked."""
        digest, done = hashlib.sha256(), 0
        with self.path.open("rb") as stream:
            for data in chunks(stream, self.size, size):
                digest.update(data)
                done += len(data)
                if done == self.size and digest.hexdigest() != self.sha256:
                    break
                yield data
                advance(done)
        if digest.hexdigest() != self.sha256:
            raise NativepkgError(
                f"`{self.path}` changed after it was checked", "run the command again"
            )


def read_package(path: Path) -> PackageFile:
    """Read and verify a package. An unreadable one raises; other faults go in `problems`."""
    return with_records([verify_package(path)])[0]


VerifiedPackage = tuple[PackageFile, dict[str, bytes]]
"""A package that has no record yet, and the `info/` files to make it from."""


def verify_package(path: Path) -> VerifiedPackage:
    """All of `read_package` but the record."""
    if not path.is_file():
        raise not_found(path)
    if not path.name.endswith(CONDA_SUFFIXES):
        raise NativepkgError(
            f"`{path}` is not a conda package",
            "name a .conda or .tar.bz2 file; `nativepkg bundle --format conda` makes one",
        )
    with path.open("rb") as stream:
        if path.suffix == ".bz2" and not stream.peek(3).startswith(b"BZh"):
            raise NativepkgError(
                f"`{path}` is not a whole conda package: it is not compressed with bzip2",
                "make the package again",
            )
        size, sha256, md5 = checksums(chunks(stream))
    scan = scan_package(path)
    problems = (*_index_problems(path, scan), *_payload_problems(path, scan))
    info = {name: entry.read() for name, entry in scan.info.entries.items() if name != PATHS}
    has_pe_files = any(name.lower().endswith(BINARY_SUFFIXES) for name in scan.files)
    package = PackageFile(path, size, sha256, md5, {}, problems, has_pe_files, scan.has_elf_files)
    return package, info


def with_records(verified: Sequence[VerifiedPackage]) -> list[PackageFile]:
    """Give each package that has no problems its index record, or the problem with that."""
    infos = [info for package, info in verified if not package.problems]
    records = iter(make_records(infos) if infos else ())

    def completed(package: PackageFile) -> PackageFile:
        record = next(records)
        if isinstance(record, str):
            problem = f"`{INDEX}` or `{RUN_EXPORTS}` cannot be indexed: {record}"
            return replace(package, problems=(problem,))
        sums = {"md5": package.md5, "sha256": package.sha256, "size": package.size}
        return replace(package, record=record | sums)

    return [package if package.problems else completed(package) for package, _ in verified]


def checksums(pieces: Iterable[bytes]) -> tuple[int, str, str]:
    """The size, SHA-256 and MD5 of some content."""
    size, sha256, md5 = 0, hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    for data in pieces:
        size += len(data)
        sha256.update(data)
        md5.update(data)
    return size, sha256.hexdigest(), md5.hexdigest()


def _index_problems(path: Path, scan: PackageScan) -> Iterator[str]:
    index = read_info(scan.info, INDEX, path)
    if index is None:
        yield f"`{INDEX}` is missing or is not a JSON object"
        return
    if not is_subdir(index.get("subdir")):
        yield f"`{INDEX}` has no valid `subdir`, such as win-64 or noarch"
    bad = [
        key
        for key, pattern in _NAMES.items()
        if not (isinstance(index.get(key), str) and re.fullmatch(pattern, index[key]))
    ]
    if bad:
        yield f"`{INDEX}` has no valid {quoted(bad)}"
        return
    stem = "-".join(index[key] for key in _NAMES)
    expected = stem + next(suffix for suffix in CONDA_SUFFIXES if path.name.endswith(suffix))
    if path.name != expected:
        yield f"by its `{INDEX}` the file must be named `{expected}`"
    elif path.suffix == ".conda":
        parts = {"metadata.json", f"info-{stem}.tar.zst", f"pkg-{stem}.tar.zst"}
        if absent := parts.difference(zip_entries(path)):
            yield f"the archive lacks {quoted(sorted(absent))}"


def _payload_problems(path: Path, scan: PackageScan) -> Iterator[str]:
    entries = read_path_rows(scan.info, path)
    if entries is None:
        yield f"`{PATHS}` is missing or is not a list of paths"
        return
    listed = {
        entry["_path"]: entry
        for entry in entries
        if entry.get("path_type") != "directory" and not entry["_path"].startswith("info/")
    }
    present = scan.files.keys() | scan.links
    differing = {
        name
        for name, (size, sha256) in scan.files.items()
        if (entry := listed.get(name))
        and (entry.get("size_in_bytes", size), entry.get("sha256", sha256)) != (size, sha256)
    }
    reserved = {name for name in present if name.startswith("conda-meta/")}
    for names, problem in (
        (listed.keys() - present, f"`{PATHS}` lists {{}}, which the payload lacks"),
        (present - listed.keys(), f"the payload holds {{}}, which `{PATHS}` does not list"),
        (differing, f"`{PATHS}` gives another size or checksum for {{}}"),
        (reserved, "the payload holds {}, in a folder that belongs to conda"),
    ):
        if names:
            yield problem.format(quoted(sorted(names)))
