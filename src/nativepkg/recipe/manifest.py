"""The manifest that a bundle carries: each file's hash, origin and reason, and the pins."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from nativepkg.archive.documents import read_json
from nativepkg.archive.tree import Tree
from nativepkg.recipe.application import Test
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.schema import fill
from nativepkg.recipe.settings import Settings, settings_from_table
from nativepkg.recipe.table import Table
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.text import decode

FILE_NAME = "nativepkg-manifest.json"
_FORMAT = 1


@frozen()
class Component:
    """The third-party package that a file belongs to. What nobody recorded is None."""

    name: str
    version: str | None = None
    purl: str | None = None
    license: str | None = None
    """An SPDX expression, or else the words of the package's record."""
    carried_by: str | None = None
    """The package of another maker that the file came in."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


class ManifestFile(NamedTuple):
    """A file of a bundle, with where it came from and why it is there."""

    path: str
    size: int
    sha256: str
    origin: str
    kind: str
    """`program`, `plugin`, `included`, `data`, `licence`, `link`; or how `needed_by` loads it."""
    needed_by: str | None
    reason: str
    crc32: str
    """Eight hexadecimal digits."""
    package: Component | None = None
    """None for the application's own files."""
    pack: str | None = None
    """The name of the pack that holds it. None for a file of the application's own zip."""
    incidental: bool = False
    """It is a plugin that came with an installed package, whose use of a GPU is no requirement."""

    def to_json(self) -> dict[str, Any]:
        """Returns the file as the manifest lists it."""
        listed = self._asdict() | {"package": self.package and asdict(self.package)}
        rare = ("pack", "incidental")
        return {key: value for key, value in listed.items() if value or key not in rare}


class Pack(NamedTuple):
    """A zip of libraries that is downloaded beside the application's zip."""

    name: str
    """Its file name without `.zip`. It ends in a hash of its files."""
    label: str
    """What it holds, in a word that stays the same from release to release."""
    optional: bool = False


class Manifest(NamedTuple):
    """The record of what a bundle holds and what it was made for."""

    name: str
    version: str
    settings: Settings
    """What the bundle was made for. It holds no waivers, so a bundle cannot hide findings."""
    files: tuple[ManifestFile, ...]
    packages: tuple[Pin, ...] = ()
    test: Test = Test()
    packs: tuple[Pack, ...] = ()

    def of_kind(self, *kinds: str) -> list[str]:
        """Lists the paths of the files of these kinds."""
        return [file.path for file in self.files if file.kind in kinds]

    def origins(self, tree: Tree) -> dict[str, str]:
        """Maps each file to its origin, unless its size shows that it was replaced since."""
        pairs = ((file, tree.entries.get(file.path)) for file in self.files)
        return {
            file.path: file.origin for file, entry in pairs if entry and entry.size == file.size
        }

    def to_bytes(self) -> bytes:
        """Returns the manifest as JSON."""
        settings = self.settings
        document = {
            "format": _FORMAT,
            "generator": "nativepkg",
            "name": self.name,
            "version": self.version,
            "platform": settings.platform,
            "cuda": settings.cuda,
            "config": settings.config,
            "gpu": settings.gpus,
            "os": settings.os,
            "as": settings.role,
            "roots": self.of_kind("program", "plugin", "included"),
            "test": self.test._asdict(),
            "packages": [pin.to_json() for pin in self.packages],
            **({"packs": [pack._asdict() for pack in self.packs]} if self.packs else {}),
            "files": [file.to_json() for file in self.files],
        }
        return json.dumps(document, indent=1).encode() + b"\n"


def installer_files(name: str) -> tuple[str, str]:
    """What an installer adds to a bundle: the uninstaller, and the folder of its records."""
    return f"{name}-uninstall.exe", f".{name}-setup"


def find_manifest(tree: Tree, location: Path) -> Manifest | None:
    """Reads the manifest at the top of a folder or archive, if there is one."""
    path = tree.find(FILE_NAME)
    if path is None:
        return None
    return parse_manifest(read_json(tree.entries[path], location / path), location / path)


def parse_manifest(data: bytes, file: Path) -> Manifest:
    """Parses a manifest's JSON. `file` names it in errors."""
    help = "make the bundle again"
    try:
        document = json.loads(decode(data), object_hook=_without_nulls)
    except (ValueError, RecursionError) as error:
        raise NativepkgError(f"`{file}` is damaged: {error}", help) from None
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise NativepkgError(f"`{file}` is not a manifest of nativepkg", help)
    if document["format"] > _FORMAT:
        raise NativepkgError(f"`{file}` has format {document['format']}", "upgrade nativepkg")
    try:
        return _manifest(Table(document, file, ""))
    except NativepkgError as error:
        raise NativepkgError(error.message, help) from None


def _manifest(root: Table) -> Manifest:
    """Reads a manifest, ignoring the keys that a later release may have added."""
    return fill(
        Manifest,
        root,
        settings=settings_from_table(root)._replace(assume=(), allow=(), against=()),
        files=tuple(map(_manifest_file, root.tables("files"))),
        test=fill(Test, root.table("test")),
        packs=tuple(fill(Pack, table) for table in root.tables("packs")),
    )


def _manifest_file(table: Table) -> ManifestFile:
    size = int(table.number("size") or 0) if table.data.get("size") else 0
    package = fill(Component, table.table("package")) if "package" in table else None
    reason = table.string("reason") or ""
    return fill(ManifestFile, table, size=size, reason=reason, package=package)


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value is not None}
