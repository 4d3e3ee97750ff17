"""Stand-in Windows binaries, made by clang and lld-link and cached by content.

    dll(folder / "dep.dll", exports=["f", "#7", "?g@@YAHXZ"], version=(9, 5, 1, 17))
    exe(folder / "app.exe", imports={"dep.dll": ["f", "#7"]}, delay={"late.dll": ["h"]})

Imported libraries need not exist. An x64 program runs under Wine: it calls every import that is
not the system's, each export calls its own module's imports in turn, and then it prints `ok`.
A failed delay load exits with 126 (no library) or 127 (no symbol). For this, programs and
binaries with delay loads also import a few functions of `KERNEL32.dll`.
"""

import re
import shutil
import struct
from pathlib import Path

from lab import coff
from lab.tools import cached, call, digest

_SOURCE = Path(__file__).with_name("standin.c").read_text()
_TARGETS = {"x86": "i686", "x64": "x86_64", "arm64": "aarch64"}
_SYSTEM = re.compile(
    r"(api|ext)-ms-.*|(ntdll|kernel32|kernelbase|user32|gdi32|advapi32|shell32|shlwapi|ole32"
    r"|oleaut32|ws2_32|crypt32|bcrypt|dbghelp|psapi|version|winmm|comctl32|msvcrt|ucrtbase"
    r"|mfplat|d3d1\d|dxgi|opengl32)(\.dll)?",
    re.IGNORECASE,
)


def dll(path, **keywords):
    """Write a library and return its path. See `binary` for the keywords."""
    return binary(path, program=False, **keywords)


def exe(path, **keywords):
    """Write a program and return its path. See `binary` for the keywords."""
    return binary(path, program=True, **keywords)


def binary(
    path,
    *,
    program,
    exports=(),
    imports=None,
    delay=None,
    forwards=None,
    ordinals=None,
    machine="x64",
    version=None,
    description="",
    linker=(14, 0),
    strings=(),
    manifest=None,
    load_flags=0,
    own_name=None,
    sections=None,
    timestamp=0,
    eager=False,
    link_flags=(),
):
    """Write a binary, making its folder if need be.

    exports         names, C++ mangled names, or `#7` for an ordinal with no name
    imports, delay  {library: [symbols]}; each library needs at least one symbol
    forwards        {export: "other.g"}, or "other.#7"
    ordinals        {export: number}, for named exports whose ordinal matters
    machine         x86, x64 or arm64
    version         the file version, up to four numbers; `description` goes with it
    linker          the linker version in the header
    strings         text (stored narrow) or bytes (stored as they are) for `.rdata`
    manifest        side-by-side XML: resource 1 of a program, 2 of a library
    load_flags      DependentLoadFlags
    own_name        the name that it is linked under, if not the file's
    sections        {name: bytes}
    eager           under an eager program, an eager library calls its imports once loaded
    link_flags      more arguments for lld-link
    """
    path, delay = Path(path), delay or {}
    tables = [*(imports or {}).items(), *delay.items()]
    assert all(symbols for _, symbols in tables), "a library is only imported for a symbol"
    wanted = [(library, symbol) for library, symbols in tables for symbol in symbols]
    forwards = forwards or {}
    exports = [name for name in exports if name not in forwards]

    macros = {
        "IMPORTS(X)": _each(range(len(wanted))),
        "CALLS(X)": _each(n for n, (name, _) in enumerate(wanted) if not _SYSTEM.fullmatch(name)),
        "EXPORTS(X)": _each(range(len(exports))),
        "PROGRAM": int(program),
        "EAGER": int(eager),
        "DELAYS": int(bool(delay)),
        "LOAD_CONFIG": int(bool(load_flags)),
    }
    inputs = {
        "code.obj": _compile(machine, macros),
        "imports.lib": _import_library(machine, wanted, program, bool(delay), eager),
        "data.obj": _data(machine, strings, sections or {}),
        "resources.res": _resources(program, version, description, manifest),
    }
    entry = "/entry:attach" if eager else "/noentry"
    flags = [
        *(["/entry:start", "/subsystem:console"] if program else ["/dll", entry]),
        f"/machine:{machine}",
        f"/timestamp:{timestamp}",
        *([f"/dependentloadflag:{load_flags:#x}"] if load_flags else []),
        *(f"/delayload:{library}" for library in delay),
        # lld labels a delay thunk with the symbol's name, which two libraries may share.
        *(["/force:multiple"] if len(delay) > 1 else []),
        *_export_flags(exports, forwards, ordinals or {}),
        *link_flags,
    ]
    image = bytearray(_link(own_name or path.name, inputs, flags))
    (header,) = struct.unpack_from("<I", image, 0x3C)
    image[header + 26 : header + 28] = linker
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(image)
    return path


def _each(numbers):
    return " ".join(f"X({number})" for number in numbers)


def _compile(machine, macros):
    source = "".join(f"#define {name} {value}\n" for name, value in macros.items()) + _SOURCE

    def fill(folder):
        (folder / "code.c").write_text(source)
        target = f"--target={_TARGETS[machine]}-pc-windows-msvc"
        call("clang-19", target, "-ffreestanding", "-c", "code.c", "-o", "code.obj", cwd=folder)

    return (cached(f"objects/{digest(machine, source)}", fill) / "code.obj").read_bytes()


def _import_library(machine, wanted, program, delays, eager):
    kernel32 = {"ExitProcess", "GetStdHandle", "WriteFile"} if program else set()
    kernel32 |= {"ExitProcess", "LoadLibraryA", "GetProcAddress"} if delays else set()
    kernel32 |= {"SleepEx" if program else "QueueUserAPC"} if eager else set()
    prefix = "_" if machine == "x86" else ""
    members = [(f"{prefix}import{number}", *item) for number, item in enumerate(wanted)]
    members += [(f"k_{name}", "KERNEL32.dll", name) for name in sorted(kernel32)]
    return coff.import_library(machine, members) if members else None


def _data(machine, strings, sections):
    text = b"".join(b"\0\0" + (s.encode() if isinstance(s, str) else s) + b"\0\0" for s in strings)
    contents = [*([(".rdata", text)] if text else []), *sections.items()]
    return coff.data_object(machine, contents) if contents else None


def _resources(program, version, description, manifest):
    resources = []
    if version or description:
        resources.append((coff.VERSION, 1, coff.version_info(version or (), description)))
    if manifest:
        xml = manifest.encode() if isinstance(manifest, str) else manifest
        resources.append((coff.MANIFEST, 1 if program else 2, xml))
    return coff.resource_file(resources) if resources else None


def _export_flags(exports, forwards, ordinals):
    own = {name: f"export{number}" for number, name in enumerate(exports)}
    for number, (name, target) in enumerate((own | forwards).items()):
        if name.startswith("#"):
            yield f"/export:public{number}={target},@{name[1:]},NONAME"
        else:
            ordinal = f",@{ordinals[name]}" if name in ordinals else ""
            yield f"/export:public{number}={target}{ordinal},EXPORTAS,{name}"


def _link(name, inputs, flags):
    inputs = {file: data for file, data in inputs.items() if data}

    def fill(folder):
        for file, data in inputs.items():
            (folder / file).write_bytes(data)
        (folder / "out").mkdir()
        common = "/nodefaultlib /noimplib /wholearchive /opt:noref /safeseh:no /threads:1"
        call("lld-link-19", *common.split(), f"/out:out/{name}", *flags, *inputs, cwd=folder)

    return (cached(f"binaries/{digest(name, inputs, flags)}", fill) / "out" / name).read_bytes()


def fatbin(sass=(), ptx=(), isa=(8, 5), payload=bytes(64)):
    """A CUDA fat binary for a `.nv_fatb` section. Architectures are like 86, "90a" or "100f"."""
    body = b""
    for kind, architectures, (major, minor) in ((2, sass, (1, 7)), (1, ptx, isa)):
        for architecture in map(str, architectures):
            flags = 0x11 | {"a": 1 << 20, "f": 1 << 21}.get(architecture[-1], 0)
            number = int(architecture.rstrip("af"))
            fields = (kind, 0x101, 64, len(payload), minor, major, number, flags)
            body += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def mingw(path, source, link=(), flags=()):
    """Compile C for x64 against DLLs or `.lib` files. A `.dll` or `.pyd` path makes a library."""
    path, link = Path(path), [Path(library).absolute() for library in link]
    flags = [*(["-shared"] if path.suffix.lower() in (".dll", ".pyd") else []), *map(str, flags)]

    def fill(folder):
        (folder / "main.c").write_text(source)
        compiler, fixed = "x86_64-w64-mingw32-gcc", ["-s", "-Wl,--no-insert-timestamp"]
        call(compiler, "main.c", "-o", path.name, *fixed, *link, *flags, cwd=folder)

    key = digest(path.name, source, flags, [_identity(library) for library in link])
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(cached(f"mingw/{key}", fill) / path.name, path)
    return path


def _identity(library):
    """Enough to tell libraries apart without reading hundreds of megabytes."""
    with library.open("rb") as stream:
        return library.name, library.stat().st_size, stream.read(1 << 20)


def many_libraries(folder, number):
    """Each imports the next two. They are one linked file with its names replaced."""
    imports = {"b1111.dll": ["f"], "c2222.dll": ["f"]}
    template = dll(folder / "a0000.dll", exports=["f"], imports=imports).read_bytes()
    (folder / "a0000.dll").unlink()
    for index in range(number):
        data = template
        for old, step in ((b"a0000", 0), (b"b1111", 1), (b"c2222", 2)):
            data = data.replace(old, b"m%04d" % ((index + step) % number))
        (folder / f"m{index:04}.dll").write_bytes(data)
    return exe(folder / "app.exe", imports={"m0000.dll": ["f"]})
