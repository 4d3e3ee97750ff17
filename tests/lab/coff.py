"""The linker's simpler inputs, written directly: a tool call for each would be far slower."""

import struct

MACHINES = {"x86": 0x14C, "x64": 0x8664, "arm64": 0xAA64}
VERSION, MANIFEST = 16, 24
_BY_ORDINAL, _EXPORT_AS = 0 << 2, 4 << 2
_READ_ONLY_DATA = 0x4040_0040


def import_library(machine, imports):
    """An archive of short import objects, from (local symbol, library, name or `#7`)."""
    archive = b"!<arch>\n"
    for local, library, name in imports:
        ordinal, kind = (int(name[1:]), _BY_ORDINAL) if name[0] == "#" else (0, _EXPORT_AS)
        names = f"{local}\0{library}\0{name}\0".encode()
        header = struct.pack("<2xH2xH4xIHH", 0xFFFF, MACHINES[machine], len(names), ordinal, kind)
        archive += f"{'import/':16}{0:<12}{0:<6}{0:<6}{644:<8}{20 + len(names):<10}`\n".encode()
        archive += _padded(header + names, 2)
    return archive


def data_object(machine, sections):
    """An object file with no symbols, from (section name, bytes)."""
    headers = struct.pack("<HH16x", MACHINES[machine], len(sections))
    offset = 20 + 40 * len(sections)
    for name, data in sections:
        headers += struct.pack("<8s8xII12xI", name.encode(), len(data), offset, _READ_ONLY_DATA)
        offset += len(data)
    return headers + b"".join(data for _, data in sections)


def resource_file(resources):
    """A `.res` file, from (type, number, bytes)."""
    return b"".join(
        struct.pack("<II4H6xH8x", len(data), 32, 0xFFFF, kind, 0xFFFF, number, 1033 if kind else 0)
        + _padded(data, 4)
        for kind, number, data in [(0, 0, b""), *resources]
    )


def version_info(version, description):
    major, minor, build, revision = (*version, 0, 0, 0, 0)[:4]
    numbers = struct.pack("<4H", minor, major, revision, build)
    fixed = struct.pack("<II8s8s28x", 0xFEEF04BD, 0x10000, numbers, numbers)
    text = _block("FileDescription", _wide(description), is_text=True) if description else b""
    strings = _block("StringFileInfo", children=_block("040904b0", children=text))
    return _block("VS_VERSION_INFO", fixed, strings)


def _block(key, value=b"", children=b"", is_text=False):
    body = _padded(_padded(bytes(6) + _wide(key), 4) + value, 4)[6:] + children
    length = len(value) // 2 if is_text else len(value)
    return struct.pack("<3H", 6 + len(body), length, is_text or not value) + body


def _wide(text):
    return f"{text}\0".encode("utf-16-le")


def _padded(data, multiple):
    return data + bytes(-len(data) % multiple)
