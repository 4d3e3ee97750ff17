"""Writing a reproducible wheel. Data that is compressed already is copied."""

import csv
import io
from collections.abc import Collection, Mapping
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, MemoryEntry
from nativepkg.archive.tree import Tree
from nativepkg.archive.wheels import record_hash
from nativepkg.archive.zips import ZipEntry
from nativepkg.cache.cache import LARGE, Cache, Content
from nativepkg.cache.deflated import deflate, deflated, in_parallel
from nativepkg.cache.members import content_of
from nativepkg.formats.zipwriter import ZipWriter
from nativepkg.pyimport.interpreter import required_tags
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import replacing
from nativepkg.util.text import folder_of, matches

_OUTDATED = ("RECORD", "RECORD.jws", "RECORD.p7s")


def dist_info(wheel: Path, tree: Tree) -> str:
    """Find the `.dist-info` folder, and refuse a file that is not a wheel."""
    required_tags(wheel)
    infos = [folder_of(path) for path in tree.entries if matches(path, ["*.dist-info/WHEEL"])]
    if len(infos) != 1 or f"{infos[0]}/METADATA" not in tree.entries:
        raise NativepkgError(
            f"`{wheel}` needs exactly one `.dist-info` folder, with WHEEL and METADATA",
            "build it again",
        )
    return infos[0]


def copy_wheel(wheel: Path, entries: Mapping[str, Entry], output: Path) -> None:
    """Copy a wheel that needs no change, unless it is damaged."""
    for entry in entries.values():
        for _ in entry.chunks():  # A damaged member is refused as it is read.
            pass
    if not (output.exists() and output.samefile(wheel)):
        with replacing(output) as stream:
            stream.writelines(DiskEntry(wheel).chunks())


def write_wheel(
    target: Path,
    entries: Mapping[str, Entry],
    info: str,
    cache: Cache,
    executables: Collection[str],
) -> None:
    """Write a wheel. `info` is its `.dist-info` folder, which goes last and gets a new RECORD."""
    outdated = {f"{info}/{name}" for name in _OUTDATED}
    paths = sorted(set(entries) - outdated, key=lambda p: (p.startswith(f"{info}/"), p))
    sums = in_parallel(lambda path: content_of(cache, entries[path]), paths)
    contents = dict(zip(paths, sums, strict=True))
    record = MemoryEntry(_record(contents, f"{info}/RECORD"))
    with replacing(target) as temporary:
        writer = ZipWriter(Path(temporary.name))
        try:
            for path, content in contents.items():
                mode = 0o100755 if path in executables else 0o100644
                _add(writer, path, entries[path], content, cache, mode)
            _add(writer, f"{info}/RECORD", record, content_of(cache, record), cache)
            writer.finish()
        finally:
            writer.abandon()


def _record(contents: Mapping[str, Content], own_path: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for path, content in contents.items():
        rows.writerow((path, record_hash(bytes.fromhex(content.sha256)), content.size))
    rows.writerow((own_path, "", ""))
    return text.getvalue().encode()


def _add(
    writer: ZipWriter, path: str, entry: Entry, content: Content, cache: Cache, mode: int = 0o100644
) -> None:
    if isinstance(entry, ZipEntry) and entry.is_deflated:
        writer.add(path, content, entry.info.compress_size, entry.compressed(), mode)
    elif content.size < LARGE or isinstance(entry, MemoryEntry):
        data = deflate(entry.read())
        writer.add(path, content, len(data), [data], mode)
    else:
        stream = deflated(cache, entry, content)
        writer.add(path, content, stream.length, stream.verified_chunks(cache), mode)
