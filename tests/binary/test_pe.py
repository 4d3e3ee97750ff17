import io
import struct

import pytest

from lab.pe import dll, exe, fatbin, mingw
from nativepkg.binary.facts import DamagedError, Export, GpuCode, VersionInfo
from nativepkg.binary.image import PeImage
from nativepkg.binary.pe import read_pe

MANIFEST = '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0"/>'
every_machine = pytest.mark.parametrize("machine", ["x86", "x64", "arm64"])


def read(source, **options):
    data = source if isinstance(source, bytes) else source.read_bytes()
    return read_pe(io.BytesIO(data), **options)


def tables(binary):
    return {(item.library, item.delayed): item.symbols for item in binary.imports}


def patched(data, offset, layout, *values):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, *values)
    return bytes(copy)


def header_of(data):
    return int.from_bytes(data[0x3C:0x40], "little")


def directory_entry(data, index):
    """The file offset of a data directory's entry in a 64-bit header."""
    return header_of(data) + 24 + 112 + 8 * index


def table_offset(data, index):
    image = PeImage(io.BytesIO(data))
    address = image.directory(index)[0]
    section = [section for section in image.sections if section.address <= address][-1]
    return section.offset + address - section.address


@every_machine
def test_headers(machine):
    keywords = {"linker": (14, 42), "timestamp": 1_700_000_000, "own_name": "first.dll"}
    library = read(dll("renamed.dll", machine=machine, exports=["f"], **keywords))
    assert (library.machine, library.is_program) == (machine, False)
    assert (library.pe.linker, library.pe.timestamp, library.own_name) == (*keywords.values(),)
    assert not (library.pe.signed or library.pe.managed or library.pe.hybrid)

    program = read(exe("a.exe", machine=machine, link_flags=["/subsystem:console,6.2"]))
    assert (program.machine, program.is_program) == (machine, True)
    assert program.pe.subsystem_version == (6, 2)


def test_a_reproducible_build_has_no_time_stamp():
    assert read(dll("a.dll", link_flags=["/Brepro"], timestamp=5)).pe.timestamp is None


@every_machine
def test_imports_and_delay_imports(machine):
    imports = {
        "DeP.Dll": ("f", "#7", "?g@@YAHXZ", "_h@4", "#65535"),
        "api-ms-win-crt-heap-l1-1-0.dll": ("free",),
    }
    binary = read(dll("a.dll", machine=machine, imports=imports, delay={"late.dll": ["x", "#2"]}))
    found = tables(binary)
    assert "LoadLibraryA" in found.pop(("KERNEL32.dll", False))
    assert found.pop(("late.dll", True)) == ("x", "#2")
    assert found == {(library, False): symbols for library, symbols in imports.items()}
    assert binary.imports_symbol("free")
    assert not binary.imports_symbol("malloc")


def test_a_library_listed_twice_is_one_import():
    data = dll("a.dll", imports={"one.dll": ["f"], "two.dll": ["g"]}).read_bytes()
    assert tables(read(data.replace(b"two.dll", b"ONE.DLL"))) == {("one.dll", False): ("f", "g")}


def test_imports_with_no_lookup_table_are_read_from_their_slots():
    data = dll("a.dll", imports={"dep.dll": ["f", "#3"]}).read_bytes()
    borland_style = patched(data, table_offset(data, 1), "<I", 0)
    assert tables(read(borland_style)) == {("dep.dll", False): ("f", "#3")}


@pytest.mark.parametrize("count", [63, 64, 65, 700])
def test_long_import_tables(count):
    symbols = tuple(f"function_{number}_{'x' * (number % 600)}" for number in range(count))
    (item,) = read(dll("a.dll", imports={"dep.dll": symbols})).imports
    assert sorted(item.symbols) == sorted(symbols)


@every_machine
def test_exports_ordinals_and_forwarders(machine):
    forwards = {"moved": "other.g", "#9": "other.#3", "dotted": "lib.v2.h"}
    names = ["zeta", "Alpha", "?g@@YAHXZ", "_h@4"]
    path = dll(
        "a.dll", machine=machine, exports=[*names, "#7"], forwards=forwards, ordinals={"zeta": 12}
    )
    exports = read(path).exports
    assert list(exports.names()) == sorted([*names, "moved", "dotted"])
    assert list(exports.ordinals()) == [7, 9, *range(12, 18)]
    for symbol in (*names, "#7", "#12"):
        assert exports.find(symbol) == Export()
    assert exports.find("moved") == Export(("other", "g"))
    assert exports.find("#9") == Export(("other", "#3"))
    assert exports.find("dotted") == Export(("lib.v2", "h"))
    for symbol in ("alpha", "zet", "zetas", "", "#", "#0", "#6", "#8", "#18", "#65535"):
        assert exports.find(symbol) is None


@pytest.mark.parametrize("hint", [0, 1, 2, 3, 65535])
def test_a_wrong_hint_changes_nothing(hint):
    exports = read(dll("a.dll", exports=["a", "c"], forwards={"b": "x.y"})).exports
    assert exports.find("b", hint) == Export(("x", "y"))
    assert exports.find("d", hint) is None


def test_names_of_thousands_of_bytes():
    name = "?" + "n" * 5000 + "@@YAXXZ"
    binary = read(dll("a.dll", exports=[name], imports={"dep.dll": [name]}))
    assert binary.exports.find(name) == Export()
    assert binary.imports[0].symbols == (name,)


def test_names_that_are_not_utf8_still_match():
    data = dll("a.dll", exports=["cafe"], imports={"dep.dll": ["cafe"]}).read_bytes()
    binary = read(data.replace(b"cafe", b"caf\xe9"))
    assert binary.exports.find(binary.imports[0].symbols[0]) == Export()


def test_export_names_outside_the_directory():
    data = dll("a.dll", exports=["f", "g"]).read_bytes()
    exports = read(patched(data, directory_entry(data, 0) + 4, "<I", 40)).exports
    assert list(exports.names()) == ["f", "g"]
    assert exports.find("g") == Export()


@every_machine
def test_a_library_with_no_tables(machine):
    binary = read(dll("a.dll", machine=machine))
    assert (binary.imports, list(binary.exports.names()), binary.own_name) == ((), [], None)
    assert binary.exports.find("f") is binary.exports.find("#1") is None
    assert (binary.version, binary.pe.manifest, binary.pe.load_flags) == (VersionInfo(), None, 0)
    assert binary.gpu == GpuCode()


@every_machine
@pytest.mark.parametrize("make", [dll, exe])
def test_resources_and_load_flags(machine, make):
    keywords = {"version": (9, 5, 1, 17), "description": "Bibliothèque", "manifest": MANIFEST}
    binary = read(make("a.bin", machine=machine, load_flags=0xA00, **keywords))
    assert binary.version == VersionInfo((9, 5, 1, 17), "Bibliothèque")
    assert binary.pe.manifest == MANIFEST.encode()
    assert binary.pe.load_flags == 0xA00


def test_a_release_given_only_in_words():
    path = dll("a.dll", version=(6, 14, 11, 1264), description="CUDA BLAS, Version 12.6.4")
    assert read(path).version.release == (12, 6, 4)
    assert read(dll("b.dll", version=(9, 5, 1, 17))).version.release == (9, 5, 1, 17)


def test_unreadable_resources_are_not_damage():
    data = dll("a.dll", version=(1, 2), manifest=MANIFEST).read_bytes()
    binary = read(patched(data, directory_entry(data, 2), "<I", 0x7000_0000))
    assert (binary.version, binary.pe.manifest) == (VersionInfo(), None)


def test_library_names_in_strings():
    path = dll("a.dll", strings=["narrow-1.DLL", "C:\\x\\wide.dll".encode("utf-16-le"), "a.dllx"])
    assert read(path, mentions=True).mentions == {"narrow-1.dll", "wide.dll"}
    assert read(path).mentions == set()


def test_gpu_code_is_gathered_from_every_data_section():
    sections = {".nv_fatb": fatbin(sass=[86]), ".data": bytes(24) + fatbin(sass=["90a"], ptx=[90])}
    assert read(dll("a.dll", sections=sections)).gpu == GpuCode(("86", "90a"), ("90",), (8, 5))


def test_gpu_code_with_no_section_of_its_own():
    imports, sections = {"nvcuda.dll": ["cuModuleLoadData"]}, {".rdata": fatbin(sass=[75])}
    assert read(dll("a.dll", imports=imports, sections=sections)).gpu == GpuCode(("75",))


def test_an_unreadable_gpu_section_is_unknown_and_not_empty():
    assert read(dll("a.dll", sections={".nv_fatb": b"scrambled" * 9})).gpu is None


def test_a_packed_gpu_section_is_unknown_even_if_part_of_it_reads():
    data = dll("a.dll", sections={".nv_fatb": fatbin(sass=[86])}).read_bytes()
    assert read(patched(data, data.index(b".nv_fatb") + 8, "<I", 1 << 30)).gpu is None


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"\xef\xbb\xbf\r\n<HTML>", "web page"),
        (b"\x7fELF\2\1\1", "Linux binary"),
        (b"!<arch>\n", "static or import library"),
        (b"PK\3\4", "zip archive"),
        (bytes(4096), "does not start with `MZ`"),
        (b"MZ", "cut short"),
        (b"MZ" + bytes(200), "no PE header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_binary_is_named(content, words):
    with pytest.raises(DamagedError, match=words):
        read(content)


@every_machine
def test_every_truncation_is_damage(machine):
    data = dll("a.dll", machine=machine, exports=["f"], imports={"dep.dll": ["g"]}).read_bytes()
    for length in [*range(2, len(data), 7), len(data) - 1]:
        with pytest.raises(DamagedError, match="cut short"):
            read(data[:length])


def test_data_after_the_last_section_is_not_damage():
    data = dll("a.dll", exports=["f"]).read_bytes()
    assert read(data + b"an installer's payload").exports.find("f") == Export()


@pytest.mark.parametrize(
    ("offset", "layout", "value", "words"),
    [
        (4, "<H", 0x14C, "another word size"),
        (22, "<H", 0x2020, "not executable"),
        (24, "<H", 0x107, "corrupt optional header"),
        (24 + 112, "<I", 0x7000_0000, "points outside the file"),
        (24 + 112 + 8, "<I", 0x7000_0000, "points outside the file"),
    ],
)
def test_corrupt_headers(offset, layout, value, words):
    data = dll("a.dll", exports=["f"], imports={"dep.dll": ["g"]}).read_bytes()
    with pytest.raises(DamagedError, match=words):
        read(patched(data, header_of(data) + offset, layout, value))


def test_an_absurd_export_count_is_damage():
    data = dll("a.dll", exports=["f"]).read_bytes()
    with pytest.raises(DamagedError, match="runs past its section"):
        read(patched(data, table_offset(data, 0) + 20, "<I", 0xFFFF_FFFF))


def test_zeros_from_any_sector_on_are_damage():
    source = '#include <stdio.h>\nint main(void) { return puts("a") < 0; }'
    data = mingw("a.exe", source).read_bytes()
    assert read(data).imports
    for length in range(1024, len(data), 512):
        with pytest.raises(DamagedError, match="has zeros in place of"):
            read(data[:length].ljust(len(data), b"\0"))


def test_spare_room_after_the_relocations_is_no_damage_if_the_checksum_is_right():
    library = mingw("a.dll", "int a, *p = &a;")
    data = library.read_bytes()
    library.write_bytes(patched(data, directory_entry(data, 5) + 4, "<I", 512))
    with pytest.raises(DamagedError, match="zeros in place of its relocations"):
        read(library)
    # Only one word has changed, so the checksum of the linker grows by as much.
    at, grown = header_of(data) + 24 + 64, 512 - PeImage(io.BytesIO(data)).directory(5)[1]
    words = struct.unpack_from("<I", data, at)[0] - len(data)
    checksum = (words + grown - 1) % 0xFFFF + 1 + len(data)
    assert read(patched(library.read_bytes(), at, "<I", checksum)).imports


def test_zeros_at_the_entry_point_are_damage():
    data = mingw("a.exe", "int main(void) { return 0; }").read_bytes()
    code = PeImage(io.BytesIO(data)).sections[0]
    with pytest.raises(DamagedError, match="zeros in place of its first instructions"):
        read(patched(data, code.offset, f"{code.raw_size}x"))


def test_an_import_table_that_lists_nothing_is_not_damage():
    flags = ["-nostdlib", "-Wl,--entry=0"]
    assert read(mingw("a.dll", "int f(void) { return 1; }", flags=flags)).imports == ()
