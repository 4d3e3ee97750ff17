"""Adding resources to the launcher and the doctor, such as the icon of the user's program."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from nativepkg.binary.facts import DamagedError
from nativepkg.binary.image import Directory, PeImage

Resources = dict[int, dict[int, dict[int, bytes]]]
"""By type, number and language."""

_ICON, _DATA, _ICON_GROUP, _VERSION, _MANIFEST = 3, 10, 14, 16, 24
_SUBTREE = _NAMED = 0x8000_0000
_LEVEL = re.compile(rb"requestedExecutionLevel\s[^>]*?level=.(\w+)")
_READABLE_DATA = 0x4000_0040
_PAGE, _SECTOR = 0x1000, 0x200
_MOST_ENTRIES, _LARGEST = 256, 1 << 20


def with_resources_of(launcher: BinaryIO, program: BinaryIO) -> bytes:
    """The launcher's image with a further section, which holds its new resources."""
    resources = _read(PeImage(launcher))
    try:
        theirs = _read(PeImage(program))
    except DamagedError:  # Packers leave resources that only they can read.
        theirs = {}
    manifests = theirs.pop(_MANIFEST, {}).get(1, {})
    if level := _LEVEL.search(b"".join(manifests.values())):
        own = resources[_MANIFEST][1]
        own |= {language: text.replace(b"asInvoker", level[1]) for language, text in own.items()}
    launcher.seek(0)
    return _with_section(bytearray(launcher.read()), resources | theirs)


def with_data(program: BinaryIO, data: bytes) -> bytes:
    """The program's image with the data as its RCDATA resource 1."""
    resources = _read(PeImage(program)) | {_DATA: {1: {0: data}}}
    program.seek(0)
    return _with_section(bytearray(program.read()), resources)


def _read(image: PeImage) -> Resources:
    root = image.directory(Directory.RESOURCES)[0]

    def children(node: int) -> Iterator[tuple[int, int]]:
        number = min(sum(struct.unpack("<12xHH", image.read(root + node, 16))), _MOST_ENTRIES)
        entries = struct.iter_unpack("<II", image.read(root + node + 16, 8 * number))
        return ((key, child & ~_SUBTREE) for key, child in entries)

    found: Resources = {}
    for kind, names in children(0) if root else ():
        if kind in (_ICON, _ICON_GROUP, _VERSION, _MANIFEST):
            for position, (key, languages) in enumerate(children(names), 1):
                # Explorer shows the first group, whatever its name.
                number = position if kind == _ICON_GROUP or key & _NAMED else key
                for language, leaf in list(children(languages))[:1]:
                    address, size = struct.unpack("<II", image.read(root + leaf, 8))
                    data = image.read(address, min(size, _LARGEST))
                    found.setdefault(kind, {})[number] = {language & 0xFFFF: data}
    return found


def _serialise(resources: Resources, address: int) -> bytearray:
    section = bytearray()

    def write(node: object) -> int:
        section.extend(bytes(-len(section) % 8))
        start = len(section)
        if isinstance(node, bytes):
            section.extend(struct.pack("<II8x", address + start + 16, len(node)) + node)
            return start
        assert isinstance(node, dict)
        section.extend(struct.pack("<14xH", len(node)) + bytes(8 * len(node)))
        for index, key in enumerate(sorted(node)):
            child = write(node[key])
            struct.pack_into("<II", section, start + 16 + 8 * index, key, child)
        return start | _SUBTREE

    write(resources)
    return section


def _with_section(image: bytearray, resources: Resources) -> bytes:
    (header,) = struct.unpack_from("<I", image, 0x3C)
    sections, optional_size = struct.unpack_from("<H12xH", image, header + 6)
    optional, table = header + 24, header + 24 + optional_size
    (address,) = struct.unpack_from("<I", image, optional + 56)
    data = _serialise(resources, address)
    padded = data + bytes(-len(data) % _SECTOR)
    old = image.index(b".rsrc\0", table)
    image[old : old + 5] = b".old\0"
    fields = (b".rsrc", len(data), address, len(padded), len(image), _READABLE_DATA)
    struct.pack_into("<8s4I12xI", image, table + 40 * sections, *fields)
    struct.pack_into("<H", image, header + 6, sections + 1)
    struct.pack_into("<I", image, optional + 56, address + len(data) + -len(data) % _PAGE)
    struct.pack_into("<II", image, table - 8 * (16 - Directory.RESOURCES), address, len(data))
    return bytes(image + padded)
