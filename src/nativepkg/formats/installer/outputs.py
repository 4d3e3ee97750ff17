"""A bundle as an installer, and the packs that lie beside it."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.parts import INSTALLER_MARK
from nativepkg.bundle.contents import FileKind
from nativepkg.bundle.output.checksums import read_lines
from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.signing import sign_file
from nativepkg.bundle.output.staging import CHECKSUMS
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.formats import packs
from nativepkg.formats.installer.nsis import compile_script, write_list
from nativepkg.recipe.manifest import installer_files
from nativepkg.recipe.package import name_part
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder
from nativepkg.util.frozen import frozen
from nativepkg.util.text import byte_size

MOST_BYTES = 2_000_000_000
"""Of files in one program, before compression. NSIS stops at 2 GiB."""

_Numbered = Sequence[tuple[int, Packed]]


@frozen()
class _Group:
    """Files that are installed together: the application's own, or those of one pack."""

    name: str | None
    """How the programs that hold it are named. None if it is inside the installer."""
    files: Sequence[Packed]
    optional: bool = False

    @property
    def list_name(self) -> str:
        """The name of its list. It tells the installer that it has these very files already."""
        return f"{_digest(self.files)}.files"


def arrange(release: BundleFiles, session: Session) -> BundleFiles:
    """Refuse what cannot be installed, and split the bundle into packs if it has to be."""
    if not release.plan.target.platform.is_windows:
        raise NativepkgError("an installer is only made for Windows", "use `--format tar.zst`")
    manifest = release.manifest
    for text, flag in ((manifest.name, "--name"), (manifest.version, "--version")):
        try:
            name_part(text)  # It then has no character that means something to NSIS.
        except NativepkgError:
            raise NativepkgError(
                f"an installer cannot be named `{text}`", f"pass `{flag}`"
            ) from None
    reserved = {name.lower() for name in installer_files(manifest.name)}
    for file in release.files:
        if file.path.partition("/")[0].lower() in reserved:
            raise NativepkgError(f"the installer needs the name of `{file.path}`", "rename it")
        if file.content.size > MOST_BYTES:
            raise NativepkgError(
                f"`{file.path}` has {byte_size(file.content.size)}, and NSIS takes no file of "
                f"more than {byte_size(MOST_BYTES)}",
                "split the file, or use `--format zip`",
            )
    if release.options.packs or _size(release.files) > MOST_BYTES:
        return packs.arrange(release, session)
    return release


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the installer, and then each pack as one or more programs that it runs."""
    writer, written, commands = _Writer(release, output), [], []
    with scratch_folder() as folder:
        for group in _groups(release):
            numbered = list(enumerate(group.files))
            parts = list(_parts(numbered)) if group.name else []
            for number, part in enumerate(parts, 1):
                written.append(writer.pack(part, f"{group.name}.pack{number}.exe"))
            if not group.name:
                commands = [rf'SetOutPath "${{STAGING}}\{group.list_name}"']
                commands += writer.stage(numbered, folder)
            heading = (group.name or "", "optional" if group.optional else "required", len(parts))
            paths = (file.path for file in group.files)
            write_list(folder / "lists" / group.list_name, [*heading, *paths])
        write_list(folder / "lists" / "program", _programs(release)[:1])
        return [writer.setup(folder, commands), *written]


class _Writer:
    """Compiles and signs the programs of one release."""

    def __init__(self, release: BundleFiles, output: OutputFolder) -> None:
        self._release, self._output = release, output
        manifest = release.manifest
        uninstaller, records = installer_files(manifest.name)
        self._any_release: dict[str, object] = {
            "UNINSTALLER": uninstaller,
            "RECORDS_FOLDER": records,
            "NAME": manifest.name,
            "VERSION": "0",
            "NUMBERS": _four_numbers("0"),
            "PLATFORM": release.plan.target.platform.name,
            "COMPRESSION": release.options.compression,
            "MARK": INSTALLER_MARK,
        }

    def stage(self, files: _Numbered, folder: Path) -> list[str]:
        """Write each file under its number, and return the commands that take them in."""
        for number, file in files:
            with (folder / str(number)).open("wb") as stream:
                stream.writelines(file.verified_chunks(self._output.cache))
        return [f"File {number}" for number, _ in files]

    def pack(self, files: _Numbered, name: str) -> Path:
        """Write a program that later releases use too, unless an earlier one has written it."""
        output, target = self._output, self._output.path / name
        if target.is_file():
            sha256 = output.cache.content(target).sha256
            listed = {(line.name, line.sha256) for line in read_lines(output.path / CHECKSUMS)}
            if (name, sha256) in listed:
                output.progress.say(f"keeping {name}, which is there already")
                return output.staged.ready(target, target, sha256)
        output.progress.say(f"compressing {name}")
        with scratch_folder() as folder:
            made = compile_script("pack.nsi", folder, self._any_release, self.stage(files, folder))
            return self._finish(made, name)

    def setup(self, folder: Path, commands: Sequence[str]) -> Path:
        """Write the installer from a folder that has its lists and files."""
        release, name = self._release, f"{self._release.stem}-setup.exe"
        groups, version = _groups(release), release.manifest.version
        defines = self._any_release | {
            "VERSION": version,
            "NUMBERS": _four_numbers(version),
            "COPY": "copy" if os.name == "nt" else "cp",
            "TOTAL_KB": _size(release.files) >> 10,
            "PACKS_KB": sum(_size(g.files) for g in groups if g.name and not g.optional) >> 10,
        }
        compile_script("uninstall.nsi", folder, defines)
        self._sign(folder / "uninstall.exe", installer_files(release.manifest.name)[0])
        self._output.progress.say(f"compressing {name}")
        return self._finish(compile_script("setup.nsi", folder, defines, commands), name)

    def _finish(self, made: Path, name: str) -> Path:
        self._sign(made, name)
        temporary = self._output.staged.new()
        shutil.copyfile(made, temporary)
        return self._output.staged.ready(temporary, self._output.path / name)

    def _sign(self, file: Path, shown: str) -> None:
        if (app := self._release.project.application).sign:
            sign_file(file, DiskEntry(file), shown, app, self._output.progress)


def _groups(release: BundleFiles) -> list[_Group]:
    """A pack's name says how it was made, so that no release replaces it with other bytes."""
    own, compression = release.files_of(None), release.options.compression
    how = "" if compression == "default" else f"-{compression}"
    how += "-signed" if release.project.application.sign else ""
    return [
        _Group(f"{release.stem}-{_digest(own)}{how}" if _size(own) > MOST_BYTES else None, own),
        *(_Group(p.name + how, release.files_of(p), p.optional) for p in release.manifest.packs),
    ]


def _parts(files: _Numbered) -> Iterator[_Numbered]:
    """Cut the files into runs that each fit into one program."""
    start = size = 0
    for index, (_, file) in enumerate(files):
        size += file.content.size
        if size > MOST_BYTES:
            yield files[start:index]
            start, size = index, file.content.size
    yield files[start:]


def _programs(release: BundleFiles) -> list[str]:
    """What starts each program, in the order in which they were named."""
    launchers = {i.needed_by: i.path for i in release.items if i.kind is FileKind.LAUNCHER}
    programs = release.plan.installation.declared.programs
    return [launchers.get(path, path) for path in programs if path.lower().endswith(".exe")]


def _size(files: Iterable[Packed]) -> int:
    return sum(file.content.size for file in files)


def _digest(files: Iterable[Packed]) -> str:
    listing = "".join(f"{file.content.sha256} {file.path}\n" for file in files)
    return hashlib.sha256(listing.encode()).hexdigest()[:12]


def _four_numbers(version: str) -> str:
    """A version as a Windows resource holds it."""
    numbers = [*map(int, re.findall("[0-9]+", version)), 0, 0, 0, 0]
    return ".".join(str(min(number, 0xFFFF)) for number in numbers[:4])
