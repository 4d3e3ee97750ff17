"""Finding CUDA fat binaries in a file and listing the architectures that they hold."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

from nativepkg.binary.facts import GpuCode

_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with version 1 and a header of 16 bytes
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _CUBIN = 1, 2
_ARCHITECTURE_ONLY, _FAMILY_ONLY = 1 << 20, 1 << 21
_SHORTEST_READ, _LONGEST_READ = 1 << 10, 1 << 20

_Entry = tuple[int, int, str, tuple[int, int]]


def read_gpu_code(stream: BinaryIO, ranges: Iterable[tuple[int, int]]) -> GpuCode:
    """Walk the fat binaries within some (offset, size) ranges, skipping their payloads."""
    entries: set[_Entry] = set()
    for start, size in ranges:
        position, end, stride = start, start + size, _SHORTEST_READ
        while position + 16 <= end:
            stream.seek(position)
            window = stream.read(min(stride, end - position))
            at = window.find(_MAGIC)
            if at >= 0:
                position = _walk(stream, position + at, end, entries)
                stride = _SHORTEST_READ
            elif len(window) < stride:
                break
            else:
                position += stride - len(_MAGIC)
                stride = min(stride * 4, _LONGEST_READ)

    def architectures(wanted: int) -> tuple[str, ...]:
        found = {(number, suffix) for kind, number, suffix, _ in entries if kind == wanted}
        return tuple(f"{number}{suffix}" for number, suffix in sorted(found))

    isa = max((version for kind, _, _, version in entries if kind == _PTX), default=())
    return GpuCode(architectures(_CUBIN), architectures(_PTX), isa)


def _walk(stream: BinaryIO, start: int, limit: int, entries: set[_Entry]) -> int:
    """Add one fat binary's entries, and return where to look for the next."""
    stream.seek(start + 8)
    position = start + 16
    end = position + int.from_bytes(stream.read(8), "little")
    if end > limit:
        return start + 8
    found = set()
    while position + _ENTRY.size <= end:
        stream.seek(position)
        kind, header, payload, minor, major, number, flags = _ENTRY.unpack(stream.read(_ENTRY.size))
        if header < _ENTRY.size or position + header + payload > end:
            return position  # The magic was there by chance.
        suffix = "a" if flags & _ARCHITECTURE_ONLY else "f" if flags & _FAMILY_ONLY else ""
        if 10 <= number < 1000:
            found.add((kind, number, suffix, (major, minor)))
        position += header + payload
    entries |= found
    return end
