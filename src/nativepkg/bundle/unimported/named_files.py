"""The files that would stay behind, but whose names a program's binaries or data hold."""

import mmap
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.unimported.package_files import PackageEntry, PackageFiles, package_facts
from nativepkg.origins.environment import Environment
from nativepkg.origins.package import Manager, OriginPackage
from nativepkg.util.text import matches

_SMALL_TEXT = 1 << 16
_RECORDING = (Manager.CONDA, Manager.DEB, Manager.PYPI)
"""These list what they installed. Elsewhere a hidden file may be the user's, as `.env` is."""


def kept_by_name(contents: BundleContents, files: PackageFiles) -> Iterator[PackageEntry]:
    """The hidden files and help pages that a binary of a program's own package names.

    Those that such a file names count too, as an index names its pages.
    """
    binaries = installed_files(contents)
    for package, environment in {b.package: b.environment for b in binaries}.items():
        names = package.files if package in files.main and package.manager in _RECORDING else ()
        kept = (name for name in names if matches(name, package_facts()["kept_if_named"]))
        entries = (PackageEntry(environment.prefix / n, n, environment, package) for n in kept)
        waiting = [entry for entry in entries if files.is_data(entry)]
        readers = [binary.file for binary in binaries if binary.package == package]
        for reader in readers:
            held = held_in(reader, {entry.file.name for entry in waiting})
            for entry in [entry for entry in waiting if entry.file.name in held]:
                waiting.remove(entry)
                readers.append(entry.file)
                yield entry


def held_in(file: Path, texts: Collection[str]) -> set[str]:
    """Those of a few texts that occur anywhere in a file."""
    if not (texts and file.stat().st_size):
        return set()
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {text for text in texts if data.find(text.encode(errors="replace")) >= 0}


def libraries_in_data(
    files: PackageFiles, package: OriginPackage, environment: Environment
) -> set[str]:
    """The names of libraries in a package's small data files, but for those that a build reads."""
    found: set[bytes] = set()
    for entry in files.of(package, environment):
        is_read = not matches(entry.name, package_facts()["for_building_in_libraries"])
        if is_read and files.is_data(entry) and entry.file.stat().st_size < _SMALL_TEXT:
            text = entry.file.read_bytes()
            words = re.findall(rb"[\w.+-]+", text) if b".so" in text or b".dll" in text else ()
            found.update(word for word in words if b".so" in word or word.endswith(b".dll"))
    return {word.decode("ascii") for word in found}
