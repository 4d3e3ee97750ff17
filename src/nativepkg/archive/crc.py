"""The CRC-32 of an entry."""

from collections.abc import Iterable
from functools import reduce

from zlib_ng import zlib_ng

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.util.files import chunks
from nativepkg.util.threads import map_on_all_cores

PART = 1 << 25


def crc32_of(entry: Entry) -> int:
    """Read an entry through. A large file is read in parts on all cores, as one often dominates."""
    if not isinstance(entry, DiskEntry) or entry.size <= PART:
        return _crc32(entry.chunks())

    def of_part(start: int) -> int:
        with entry.open() as stream:
            stream.seek(start)
            return _crc32(chunks(stream, PART))

    whole, starts = 0, range(0, entry.size, PART)
    for start, part in zip(starts, map_on_all_cores(of_part, starts), strict=True):
        whole = zlib_ng.crc32_combine(whole, part, min(PART, entry.size - start))
    return whole


def _crc32(pieces: Iterable[bytes]) -> int:
    return reduce(lambda so_far, data: zlib_ng.crc32(data, so_far), pieces, 0)
