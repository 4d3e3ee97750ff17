"""The files of an output, with the checksums that the output is compared with."""

import stat
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from zlib_ng import zlib_ng

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import Item
from nativepkg.cache.cache import LARGE, Cache, Content
from nativepkg.cache.deflated import changed, in_parallel
from nativepkg.cache.members import content_of
from nativepkg.recipe.manifest import FILE_NAME, Manifest, ManifestFile


class Packed(NamedTuple):
    """A file to write, with its size and checksums."""

    path: str
    entry: Entry
    content: Content
    executable: bool = False

    @property
    def mode(self) -> int:
        """As `stat` gives it, with the kind of file."""
        if self.entry.link is not None:
            return stat.S_IFLNK | 0o777
        runs = self.executable or self.path.lower().endswith(".exe")
        return stat.S_IFREG | (0o755 if runs else 0o644)

    def verified_chunks(self, cache: Cache) -> Iterator[bytes]:
        """Its bytes, ending in an error if they are not those that were planned."""
        size = checksum = 0
        for data in self.entry.chunks():
            size, checksum = size + len(data), zlib_ng.crc32(data, checksum)
            yield data
        if (size, checksum) != self.content[:2]:
            raise changed(cache, self.entry)


def with_manifest(
    items: Sequence[Item], header: Manifest, cache: Cache
) -> tuple[list[Packed], Manifest]:
    """Sum the files, and add the manifest that lists them."""
    large = [item.entry for item in items if item.entry.size >= LARGE]
    summed = dict(zip(large, in_parallel(partial(content_of, cache), large), strict=True))
    files = [
        Packed(
            item.path,
            item.entry,
            summed.get(item.entry) or content_of(cache, item.entry),
            item.executable,
        )
        for item in items
    ]
    copied = (item.attribution.pin for item in items if item.attribution and item.attribution.pin)
    manifest = header._replace(
        packages=tuple(sorted(dict.fromkeys([*header.packages, *copied]), key=str)),
        files=tuple(
            ManifestFile(
                item.path,
                file.content.size,
                file.content.sha256,
                item.origin,
                str(item.kind),
                item.needed_by,
                item.reason,
                f"{file.content.crc32:08x}",
                item.attribution.package if item.attribution else None,
                incidental=item.is_incidental,
            )
            for item, file in zip(items, files, strict=True)
        ),
    )
    return [*files, manifest_file(manifest, cache)], manifest


def manifest_file(manifest: Manifest, cache: Cache) -> Packed:
    """The manifest as a file to write."""
    entry = MemoryEntry(manifest.to_bytes())
    return Packed(FILE_NAME, entry, content_of(cache, entry))
