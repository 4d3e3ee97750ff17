"""A bundle as one zip or as several, whose bytes depend on nothing but its files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from nativepkg.archive.parts import PACK_COMMENT, is_pack, part_names, stem_of, zips_named
from nativepkg.archive.zips import members_of, verify_members
from nativepkg.bundle.output.checksums import read_lines
from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.staging import CHECKSUMS
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.cache.cache import LARGE, Cache
from nativepkg.cache.deflated import Deflated, compressed, deflate, deflated, in_parallel
from nativepkg.cache.members import Member
from nativepkg.formats.zipwriter import ZipWriter, cost
from nativepkg.recipe.manifest import Pack
from nativepkg.util.errors import NativepkgError

_MOST_PARTS = 200
_FILLS_ALL_CORES = 8 << 20
"""Smaller files are compressed side by side, and larger ones each in turn."""
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(text: str) -> int:
    """Parse a size with a decimal unit as in `500MB`, or a binary one as in `2GiB`."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", text.strip().lower())
    size = 0
    if found:
        number, prefix, is_binary = found.groups("")
        size = int(float(number) * (1024 if is_binary else 1000) ** _UNITS[prefix])
    if not size:
        raise NativepkgError(f"`{text}` is not a size", "write it as `2GiB` or `500MB`")
    return size


def may_split(top: str, files: Iterable[Packed], most: int) -> bool:
    """Whether these files could reach `--max-size`, however badly they compress."""
    return sum(cost(f"{top}/{f.path}", f.content.size * 9 // 8 + 256) for f in files) >= most


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the application's zip and its packs, each in parts if it exceeds `--max-size`."""
    manifest, most = release.manifest, release.options.max_size
    # The packs take their names first, so that no application's zip is ever there without them.
    packs = [path for pack in manifest.packs for path in write_pack(release, pack, output)]
    top = manifest.name if release.options.packs else release.stem
    return [*_stage(release.stem, top, release.files_of(None), most, output), *packs]


def write_pack(release: BundleFiles, pack: Pack, output: OutputFolder) -> list[Path]:
    """Write one pack, unless the output folder has it already."""
    if pack.name not in output.packs:
        top, files, most = release.manifest.name, release.files_of(pack), release.options.max_size
        if kept := _existing(pack.name, top, files, output):
            output.progress.say(f"keeping the pack {pack.name}, which is there already")
        output.packs[pack.name] = kept or _stage(pack.name, top, files, most, output, PACK_COMMENT)
    return output.packs[pack.name]


def _existing(stem: str, top: str, files: Sequence[Packed], output: OutputFolder) -> list[Path]:
    """The zips of this name, if they are whole and hold just these files."""
    listed = {(line.name, line.sha256) for line in read_lines(output.path / CHECKSUMS)}
    try:
        parts = zips_named(output.path, stem)
        found = sorted(member for part in parts for member in members_of(part))
        if not all(map(is_pack, parts)) or found != sorted(
            (f"{top}/{f.path}", *f.content[:2], f.mode) for f in files
        ):
            return []
        sums = {part: output.cache.content(part).sha256 for part in parts}
        for part in parts:
            if (part.name, sums[part]) not in listed:
                verify_members(part, ())
    except NativepkgError:
        return []
    return [output.staged.ready(part, part, sha256) for part, sha256 in sums.items()]


def _stage(
    stem: str,
    top: str,
    files: Sequence[Packed],
    most: int | None,
    output: OutputFolder,
    comment: bytes = b"",
) -> list[Path]:
    staged = output.staged
    zips = write_zips(staged.new, top, files, most, output.cache, comment)
    for path in output.path.glob("*.zip"):
        if stem_of(path.name) == stem and path.is_file():
            staged.outdate(path)
    pairs = zip(zips.items(), part_names(stem, len(zips)), strict=True)
    return [staged.ready(file, output.path / name, sha256) for (file, sha256), name in pairs]


def write_zips(
    new_draft: Callable[[], Path],
    top: str,
    files: Sequence[Packed],
    most: int | None,
    cache: Cache,
    comment: bytes = b"",
) -> dict[Path, str]:
    """Each file goes into the first zip that stays below `most`. Returns the zips' hashes."""
    parts: list[ZipWriter] = []
    with ExitStack() as stack:
        for file, data in _compressed(files, cache, is_pack=comment == PACK_COMMENT):
            if isinstance(data, bytes):
                length, pieces = len(data), iter([data])
            else:
                length, pieces = data.length, data.verified_chunks(cache)
            path = f"{top}/{file.path}"
            needed = cost(path, length)
            part = next(
                (writer for writer in parts if not most or writer.most_size + needed < most), None
            )
            if part is None:
                parts.append(part := ZipWriter(new_draft(), comment))
                stack.callback(part.abandon)
                _refuse_if_too_large(file, part.most_size + needed, most, len(parts))
            part.add(path, file.content, length, pieces, file.mode)
        return {part.path: part.finish() for part in parts}


def _refuse_if_too_large(file: Packed, size: int, most: int | None, parts: int) -> None:
    if most and size >= most:
        raise NativepkgError(
            f"`{file.path}` alone makes a zip of {size:,} bytes, and `--max-size` is {most:,}",
            "raise `--max-size`: a file is never cut in two, so that each part is an ordinary zip",
        )
    if parts > _MOST_PARTS:
        raise NativepkgError(
            f"the bundle would take more than {_MOST_PARTS} zips", "raise `--max-size`"
        )


def _compressed(
    files: Sequence[Packed], cache: Cache, *, is_pack: bool
) -> Iterator[tuple[Packed, bytes | Deflated]]:
    """A pack never takes upstream's stream, so that its name stands for one sequence of bytes."""

    stream_of = compressed if is_pack else deflated

    def in_worker(file: Packed) -> bytes | Deflated | None:
        """None leaves a file to the caller: it has upstream's stream, or needs every core."""
        upstream = isinstance(file.entry, Member) and file.entry.packed.is_deflated
        if (upstream and not is_pack) or file.content.size >= _FILLS_ALL_CORES:
            return None
        if file.content.size >= LARGE:
            return stream_of(cache, file.entry, file.content)
        return deflate(b"".join(file.verified_chunks(cache)))

    for batch in in_parallel(lambda some: [(f, in_worker(f)) for f in some], _batches(files)):
        for file, body in batch:
            yield file, stream_of(cache, file.entry, file.content) if body is None else body


def _batches(files: Iterable[Packed]) -> Iterator[list[Packed]]:
    """Enough small files at a time to be worth handing to a thread."""
    batch: list[Packed] = []
    size = 0
    for file in files:
        batch.append(file)
        size += min(file.content.size, LARGE) + 4096
        if size >= LARGE:
            yield batch
            batch, size = [], 0
    yield batch
