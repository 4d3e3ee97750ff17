"""Reading a Windows program or library."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

from nativepkg.binary.exports import ExportTable
from nativepkg.binary.facts import Binary, DamagedError, GpuCode, PeFacts, VersionInfo
from nativepkg.binary.fatbin import MODULE_LOADERS, read_gpu_code
from nativepkg.binary.image import Directory, PeImage, Section
from nativepkg.binary.imports import read_imports
from nativepkg.binary.mentions import dll_mentions
from nativepkg.binary.raw import Span, disjoint, not_a_binary, partly_written
from nativepkg.util import limits

_MACHINES = {0x14C: "x86", 0x8664: "x64", 0xAA64: "arm64", 0x1C4: "arm"}
_EXECUTABLE, _LIBRARY = 0x2, 0x2000
_REPRODUCIBLE = 16
_GPU_SECTION = ".nv_fatb"
_TWO_DESCRIPTORS = 40
"""An import table that lists nothing has only the descriptor that ends it."""
_SAMPLE, _PAGE = 32, 1 << 12
_VERSION, _MANIFEST = 16, 24
_SUBTREE = 0x8000_0000
_FIXED_INFO = b"\xbd\x04\xef\xfe"
_DESCRIPTION = "FileDescription\0".encode("utf-16-le")


def read_pe(stream: BinaryIO, *, mentions: bool = False) -> Binary:
    """Read the tables of a PE file that loading depends on, or raise `DamagedError`."""
    stream.seek(0)
    head = stream.read(512)
    if head[:2] != b"MZ":
        raise _wrong_type(head)
    image = PeImage(stream)
    if not image.characteristics & _EXECUTABLE:
        raise DamagedError("is marked as not executable: the link that made it failed")
    machine = _MACHINES.get(image.machine, f"{image.machine:#06x}")
    if machine in ("x86", "x64", "arm64") and image.wide == (machine == "x86"):
        raise DamagedError(f"says {machine} but has the headers of another word size")
    _refuse_zeroed_pe(image)
    is_program = not image.characteristics & _LIBRARY
    imports, exports = read_imports(image), ExportTable(image)
    load_flags, hybrid = _load_config(image)
    loads_kernels = any(s.startswith(MODULE_LOADERS) for i in imports for s in i.symbols)
    strings = _spans(s for s in image.sections if s.name in (".rdata", ".data"))
    return Binary(
        machine="any" if machine == "x86" and _is_pure_managed(image) else machine,
        is_program=is_program,
        imports=imports,
        exports=exports,
        own_name=exports.own_name,
        version=_version(image),
        gpu=_gpu_code(image, loads_kernels),
        mentions=dll_mentions(stream, strings) if mentions else frozenset(),
        string_spans=tuple(strings),
        payload=image.payload() if is_program else None,
        pe=PeFacts(
            hybrid=hybrid,
            linker=image.linker,
            timestamp=None if _is_reproducible(image) else image.timestamp or None,
            subsystem_version=image.subsystem_version,
            image_size=image.image_size,
            load_flags=load_flags,
            manifest=_manifest(image, is_program),
            signed=bool(image.directory(Directory.CERTIFICATES)[1]),
            managed=bool(image.directory(Directory.CLR)[0]),
        ),
    )


def _wrong_type(head: bytes) -> DamagedError:
    if head.startswith(b"\x7fELF"):
        return DamagedError(
            "is a Linux binary, not a Windows one",
            "use its Windows build, or pass `--platform linux-64`",
        )
    if head.startswith(b"!<arch>"):
        return DamagedError("is a static or import library, not a DLL")
    return not_a_binary(head, "is not a Windows binary: it does not start with `MZ`")


def _load_config(image: PeImage) -> tuple[int, bool]:
    """DependentLoadFlags, and whether there is hybrid metadata."""
    address = image.directory(Directory.LOAD_CONFIG)[0]
    if not address:
        return 0, False
    size = int.from_bytes(image.read(address, 4), "little")
    data = image.read_up_to(address, min(size, 208)).ljust(208, b"\0")
    (flags,) = struct.unpack_from("<H", data, 78 if image.wide else 54)
    return flags, image.wide and any(data[200:208])


def _is_reproducible(image: PeImage) -> bool:
    """Whether it was linked with /Brepro, which makes the time stamp a hash."""
    address, size = image.directory(Directory.DEBUG)
    try:
        entries = image.read(address, min(size // 28, 32) * 28) if address else b""
    except DamagedError:  # Stripping tools leave this directory dangling.
        return False
    return (_REPRODUCIBLE,) in struct.iter_unpack("<12xI12x", entries)


def _is_pure_managed(image: PeImage) -> bool:
    address = image.directory(Directory.CLR)[0]
    return bool(address) and image.read(address + 16, 1)[0] & 3 == 1  # IL only, any word size


def _gpu_code(image: PeImage, loads_kernels: bool) -> GpuCode | None:
    own = [s for s in image.sections if s.name == _GPU_SECTION]
    if not own and not loads_kernels:
        return GpuCode()
    if any(s.virtual_size > s.raw_size + (1 << 16) for s in own):
        return None  # Packed: it is only unpacked in memory.
    data = [s for s in image.sections if not s.is_code and s.name not in (".pdata", ".reloc")]
    code = read_gpu_code(image.stream, _spans(data))
    return code if code.sass or code.ptx or not own else None


def _spans(sections: Iterable[Section]) -> list[Span]:
    return disjoint((section.offset, section.raw_size) for section in sections)


def _refuse_zeroed_pe(image: PeImage) -> None:
    """Fail if a part that no linker or packer leaves blank holds only zeros."""
    imports, imports_size = image.directory(Directory.IMPORTS)
    fixups, fixups_size = image.directory(Directory.RELOCATIONS)
    if imports_size >= _TWO_DESCRIPTORS and _is_blank(image, imports, min(imports_size, _PAGE)):
        raise partly_written("import table")
    tail = min(fixups_size, _SAMPLE)
    ends_blank = fixups and tail > 8 and _is_blank(image, fixups + fixups_size - tail, tail)
    # GNU `strip` stretches the table over its section, in which an older MSVC left spare room.
    if ends_blank and not image.matches_checksum():
        raise partly_written("relocations")
    if _is_blank(image, image.entry_point, _SAMPLE):
        raise partly_written("first instructions")


def _is_blank(image: PeImage, address: int, size: int) -> bool:
    with suppress(DamagedError):
        return bool(address) and image.read_up_to(address, size) == bytes(size)
    return False


def _version(image: PeImage) -> VersionInfo:
    data = _resource(image, _VERSION, None) or b""
    at = data.find(_FIXED_INFO)
    if at < 0 or at + 16 > len(data):
        return VersionInfo()
    minor, major, revision, build = struct.unpack_from("<4H", data, at + 8)
    description = ""
    if (at := data.find(_DESCRIPTION)) >= 0:
        value = (at + len(_DESCRIPTION) + 3) & ~3
        description = data[value : value + 512].decode("utf-16-le", "ignore").partition("\0")[0]
    return VersionInfo((major, minor, build, revision), description)


def _manifest(image: PeImage, is_program: bool) -> bytes | None:
    """The side-by-side manifest that Windows applies: 1 of a program, 2 of a library."""
    return _resource(image, _MANIFEST, 1 if is_program else 2)


def _resource(image: PeImage, kind: int, number: int | None) -> bytes | None:
    root = image.directory(Directory.RESOURCES)[0]
    if not root:
        return None
    try:
        node = 0
        for identifier in (kind, number, None):
            named, numbered = struct.unpack("<12xHH", image.read(root + node, 16))
            children = struct.iter_unpack(
                "<II", image.read(root + node + 16, 8 * (named + numbered))
            )
            child = next((to for key, to in children if identifier in (key, None)), None)
            if child is None:
                return None
            node = child & ~_SUBTREE
        address, size = struct.unpack("<II", image.read(root + node, 8))
        return image.read_up_to(address, min(size, limits.XML_BYTES))
    except DamagedError:  # Packers leave resources that only they can read, and such files load.
        return None
