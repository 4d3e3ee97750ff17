"""What a build read outside its folder, from the records of its tools.

Include folders count too, since a new header in one may hide another.
"""

import hashlib
import html
import json
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nativepkg.cache.cache import Cache
from nativepkg.util.host import changed_ns

Hashes = dict[str, str]
"""SHA-256 by absolute path. It is empty for a file that changed while the build ran.

A path that ends in a slash is an include folder, with the hash of its headers' names.
"""
CMAKE_TRACE = "cmake-trace.jsonl"
GCC_DEPFILE = "SUNPRO_DEPENDENCIES"

_MAKE_WORD = re.compile(r"(?:\\[ \t]|\S)+")
_NINJA_WORD = re.compile(r"(?:\$.|[^\s$])+")
_TRACED = re.compile(rb'"cmd":\s*"(?:file|install)"', re.IGNORECASE)
_READING = re.compile(r"READ|STRINGS|SIZE|MD5|SHA.*|COPY.*|INSTALL|ARCHIVE_EXTRACT|FILES|PROGRAMS")
_KERNEL_FOLDERS = ("/proc/", "/sys/")
_NINJA_HEADER_SIZE, _NINJA_IS_LIST = 16, 1 << 31
_INCLUDE_FLAG = re.compile(
    r"""(?<!\S)(?:[-/]I|-isystem|-iquote|[-/]external:I)[ =]*("[^"]+"|(?:\\ |\S)+)"""
)
_MSBUILD = re.compile(r"<AdditionalIncludeDirectories>([^<]*)<")
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def")


def recorded_files(work: Path) -> set[str]:
    """The outside files that the tools' records name, except CMake's and Windows' own."""
    paths: set[str] = set()
    ignored = [str(work), *filter(None, [os.environ.get("SYSTEMROOT")])]
    for parent, _, names in os.walk(work):
        for name in names:
            reader = _READERS.get(name) or _READERS.get(os.path.splitext(name)[1])
            if reader and os.path.isfile(file := Path(parent, name)):
                paths.update(reader(file))
            elif name == "CMakeCache.txt":
                ignored += re.findall(r"(?m)^CMAKE_ROOT:\w+=(.+?)\r?$", _text(Path(parent, name)))
    return files_outside(paths, ignored)


def files_outside(paths: Iterable[str], folders: Iterable[str | Path]) -> set[str]:
    """The absolute paths that name a file outside all of the folders."""
    inside = tuple(os.path.join(_real(folder), "") for folder in folders)
    files = (path for path in paths if os.path.isabs(path) and os.path.isfile(path))
    return {file for file in files if not _real(file).startswith(inside)}


def is_touched_since(file: str, time_ns: int) -> bool:
    """Whether a file, or a link to it, was changed after a time."""
    return max(changed_ns(file, status) for status in (os.stat(file), os.lstat(file))) > time_ns


def hashes_of(files: Iterable[str], began_ns: int, cache: Cache) -> Hashes:
    """Hash the files. One that changed during the build gets an empty hash."""
    return {
        file: "" if is_touched_since(file, began_ns) else cache.content(Path(file)).sha256
        for file in files
    }


def first_changed(hashes: Mapping[str, str], cache: Cache) -> str | None:
    """The first file or include folder that is gone or has another hash."""
    for file, sha256 in sorted(hashes.items()):
        if file.endswith("/"):
            if listing_hash(file, cache.root) != sha256:
                return file
        elif not os.path.isfile(file) or cache.content(Path(file)).sha256 != sha256:
            return file
    return None


def _real(path: str | Path) -> str:
    return os.path.normcase(os.path.realpath(path))


def _text(file: Path) -> str:
    return file.read_bytes().decode("utf-8", "surrogateescape")


def _ninja_deps(file: Path) -> Iterator[str]:
    """Ninja's log of depfiles and `/showIncludes`. A path's record ends in a checksum."""
    data, offset = file.read_bytes(), _NINJA_HEADER_SIZE
    while offset + 4 <= len(data):
        (size,) = struct.unpack_from("<I", data, offset)
        if not size & _NINJA_IS_LIST:
            yield data[offset + 4 : offset + size].rstrip(b"\0").decode("utf-8", "surrogateescape")
        offset += 4 + (size & ~_NINJA_IS_LIST)


def _ninja_file(file: Path) -> Iterator[str]:
    """The declared inputs of each build statement."""
    for line in re.sub(r"\$\r?\n *", "", _text(file)).split("\n"):
        if line.startswith("build "):
            inputs = re.split(r"(?<!\$):", line, maxsplit=1)[-1]
            yield from (re.sub(r"\$(.)", r"\1", word) for word in _NINJA_WORD.findall(inputs))


def _make_rules(file: Path) -> Iterator[str]:
    """The prerequisites in a depfile or a generated makefile."""
    for line in re.sub(r"\\\r?\n", " ", _text(file)).split("\n"):
        if not line.startswith(("\t", "#")):
            for word in _MAKE_WORD.findall(line.partition(": ")[2]):
                yield re.sub(r"\\([ \t#:])", r"\1", word).replace("$$", "$")


def _quoted_paths(file: Path) -> list[str]:
    """The files that CMake read to generate makefiles."""
    return re.findall(r'"([^"\n]+)"', _text(file))


def _cmake_trace(file: Path) -> Iterator[str]:
    """The files that CMake's scripts read or install. The kernel's differ at each reading."""
    with file.open("rb") as stream:
        for line in filter(_TRACED.search, stream):
            with suppress(ValueError):  # A kill may cut the last line short.
                action, *words = json.loads(line)["args"]
                paths = ";".join(words).split(";") if _READING.fullmatch(action) else []
                yield from (path for path in paths if not path.startswith(_KERNEL_FOLDERS))


def _lines(file: Path) -> list[str]:
    return _text(file).splitlines()


def _clang_headers(file: Path) -> list[str]:
    """Clang writes each path as in a C string."""
    return [re.sub(r"\\(.)", r"\1", line) for line in _lines(file)]


def _msbuild_log(file: Path) -> list[str]:
    """MSBuild's file tracker writes UTF-16, and marks each group's sources with `^`."""
    if ".read." not in file.name.lower():
        return []
    return re.split(r"[\r\n|]+\^?|^\^", file.read_bytes().decode("utf-16", "replace"))


_READERS: dict[str, Callable[[Path], Iterable[str]]] = {
    ".ninja_deps": _ninja_deps,
    ".ninja": _ninja_file,
    **dict.fromkeys((".d", ".Po", ".Plo", "build.make"), _make_rules),
    CMAKE_TRACE: _cmake_trace,
    "Makefile.cmake": _quoted_paths,
    "generate.stamp.depend": _lines,
    "clang-headers.txt": _clang_headers,
    ".tlog": _msbuild_log,
}


def recording_environment(work: Path) -> dict[str, str]:
    """The variables that make GCC and Clang list the headers that they read."""
    # GCC ends the path at a space. A bare name is written where the compiler runs.
    depfile = "gcc-headers.d" if " " in str(work) else str(work / "gcc-headers.d")
    return {
        GCC_DEPFILE: depfile,
        "CC_PRINT_HEADERS": "1",
        "CC_PRINT_HEADERS_FILE": str(work / "clang-headers.txt"),
    }


def include_folders(
    build: Path, arguments: Iterable[str], env: Mapping[str, str], cache: Path
) -> set[str]:
    """The include folders outside the cache that a command or CMake's output names.

    Each ends in a slash, and need not exist.
    """
    words = (f'-I"{word[2:]}"' if word[:2] == "-I" and word[2:] else word for word in arguments)
    folders = [
        *_includes_in(" ".join([*words, *(env.get(name, "") for name in _FLAG_VARIABLES)])),
        *(folder for name in _INCLUDE_VARIABLES for folder in env.get(name, "").split(os.pathsep)),
        *_generated_includes(build),
    ]
    absolute = {os.path.normpath(folder) for folder in folders if os.path.isabs(folder)}
    own = cache.resolve()
    return {f"{path}/" for path in absolute if not Path(path).resolve().is_relative_to(own)}


def _generated_includes(build: Path) -> Iterator[str]:
    for parent, _, names in os.walk(build):
        for name in names:
            if name.endswith((".ninja", "flags.make", ".rsp", ".vcxproj")):
                text = _text(Path(parent, name))
                yield from _includes_in(text)
                for folders in _MSBUILD.findall(text):
                    yield from html.unescape(folders).split(";")


def _includes_in(text: str) -> set[str]:
    """Undo the escapes of Make or Ninja, and then the shell's."""
    words = (word.strip('"').replace("$$", "$") for word in set(_INCLUDE_FLAG.findall(text)))
    return {re.sub(r"\\([ $#`])", r"\1", word) for word in words}


def listing_hash(folder: str, cache: Path) -> str:
    """The SHA-256 of the names of the headers below a folder."""
    headers = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name) != cache]
        headers += [os.path.join(parent, name) for name in names if name.lower().endswith(_HEADERS)]
    return hashlib.sha256(b"\0".join(map(os.fsencode, sorted(headers)))).hexdigest()
