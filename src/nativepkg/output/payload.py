"""The files of an output, with the checksums that the output is held against."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zlib_ng import zlib_ng

from nativepkg.archive.entry import Entry
from nativepkg.store.cache import Cache, Content
from nativepkg.store.deflated import changed


class Packed(NamedTuple):
    path: str
    entry: Entry
    content: Content

    def verified_chunks(self, cache: Cache) -> Iterator[bytes]:
        """Its bytes, ending in an error if they are not those that were planned."""
        size = checksum = 0
        for data in self.entry.chunks():
            size, checksum = size + len(data), zlib_ng.crc32(data, checksum)
            yield data
        if (size, checksum) != self.content[:2]:
            raise changed(cache, self.entry)


def listing(files: Iterable[Packed], top: str = "") -> dict[str, int]:
    return {top + file.path: file.content.size for file in files}
