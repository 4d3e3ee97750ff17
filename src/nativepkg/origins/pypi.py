"""Installed wheels: a site-packages or `pip --target` folder, read from each `*.dist-info`."""

import csv
import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING

from nativepkg.archive.entry import Entry
from nativepkg.archive.wheels import parse_metadata, record_hash
from nativepkg.origins.environment import Environment
from nativepkg.origins.licences import combine, recorded_licence, spdx_expression
from nativepkg.origins.package import Manager, OriginPackage, package_url
from nativepkg.origins.records import (
    files_below,
    files_named,
    licence_files_in,
    licence_texts_among,
    list_folder,
    read_text,
)
from nativepkg.origins.vendored import is_vendor_folder, vendored_package
from nativepkg.recipe.variant import canonical

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

_CLASSIFIERS = {
    "MIT License": "MIT",
    "MIT No Attribution License (MIT-0)": "MIT-0",
    "ISC License (ISCL)": "ISC",
    "The Unlicense (Unlicense)": "Unlicense",
    "Boost Software License 1.0 (BSL-1.0)": "BSL-1.0",
    "Mozilla Public License 2.0 (MPL 2.0)": "MPL-2.0",
    "Eclipse Public License 2.0 (EPL-2.0)": "EPL-2.0",
    "GNU General Public License v2 or later (GPLv2+)": "GPL-2.0-or-later",
    "GNU General Public License v3 or later (GPLv3+)": "GPL-3.0-or-later",
    "GNU Lesser General Public License v3 or later (LGPLv3+)": "LGPL-3.0-or-later",
}
"""Those that name exactly one SPDX licence."""
_FAMILY = re.compile(r"BSD|Apache|[AL]?GPL", re.IGNORECASE)


class SitePackages(Environment):
    """Packages are keyed by their normalised names."""

    manager = Manager.PYPI

    @classmethod
    def prefixes_at(cls, folder: Path, names: Collection[str]) -> list[Path]:
        if any(name.endswith(".dist-info") for name in names):
            return [folder]
        # The top of a Python installation or venv, whose programs lie outside site-packages.
        candidates = [folder / "Lib/site-packages"] if "Lib" in names else []
        for library in ("lib", "lib64"):
            if library in names:
                pythons = (n for n in list_folder(folder / library) if n.startswith("python"))
                candidates += [folder / library / name / "site-packages" for name in pythons]
        return [site for site in candidates if _dist_infos(site)]

    def covers(self, path: Path) -> bool:
        return path.is_relative_to(self.prefix) or self.owner_among([path]) is not None

    def library_folders(
        self, os: str, importer: OriginPackage | None = None, *, debug: bool = False
    ) -> list[str]:
        return self._folders_with_libraries(os, importer)

    def vendored_package(self, path: Path) -> OriginPackage | None:
        real = path.resolve()
        wheel = self.owner(path)
        if wheel and is_vendor_folder(real.parent):
            return vendored_package(wheel, real.name)
        return None

    @cached_property
    def _folders(self) -> dict[str, Path]:
        """`pip --target` leaves older releases' records behind. Those get a longer key."""
        folders: dict[str, Path] = {}
        for folder in _dist_infos(self.prefix):
            name = _project_name(folder)
            folders[folder if name in folders else name] = self.prefix / folder
        return folders

    @cached_property
    def _hashes(self) -> dict[str, dict[str, str]]:
        """Each package's files, with the hash column of its RECORD."""
        hashes: dict[str, dict[str, str]] = {name: {} for name in self._folders}
        for name, folder in self._folders.items():
            with suppress(csv.Error):
                for file, *rest in filter(
                    None, csv.reader(read_text(folder / "RECORD").split("\n"))
                ):
                    hashes[name][self._installed_path(file)] = rest[0] if rest else ""
        return hashes

    def _installed_path(self, recorded: str) -> str:
        """`pip --target` records `../../bin/tool`, and then moves that into the target."""
        file = posixpath.normpath(recorded.replace("\\", "/"))
        if file.startswith("../"):
            moved = file.replace("../", "")
            return moved if lexists(self.prefix / moved) else file
        return file

    def _names(self) -> Iterable[str]:
        return self._folders

    def _files(self, name: str) -> tuple[str, ...]:
        return tuple(self._hashes[name])

    def _has_hash(self, name: str, file: str, sha256: bytes) -> bool:
        return self._hashes[name].get(file) == record_hash(sha256)

    def _read_package(self, name: str) -> OriginPackage:
        folder = self._folders[name]
        metadata = parse_metadata(read_text(folder / "METADATA"))
        version = metadata.get("version") or folder.stem.partition("-")[2] or None
        urls = {label.lower(): url for label, url in metadata.get("project_urls", {}).items()}
        return OriginPackage(
            self.manager,
            _project_name(folder.name),
            version,
            package_url(self.manager, _project_name(folder.name), version),
            folder / "METADATA",
            licence=licence_of(metadata),
            homepage=metadata.get("home_page") or urls.get("homepage") or urls.get("home-page"),
            files=self._files(name),
            depends=_requirements(metadata),
            licence_texts=partial(self._licence_texts, name, metadata.get("license_files", [])),
        )

    def _licence_texts(self, name: str, declared: list[str]) -> dict[str, Entry]:
        """Those in the dist-info, and any that the wheel keeps among its other files."""
        folder = self._folders[name]
        files = self._hashes[name]
        listed = (file for file in declared if f"{folder.name}/{file}" in files)
        texts = licence_files_in(folder) | files_named(folder, *listed)
        texts |= files_below(folder / "license_files") | files_below(folder / "licenses")
        others = (file for file in files if not file.startswith(f"{folder.name}/"))
        return licence_texts_among(self.prefix, others) | texts


def _dist_infos(folder: Path) -> list[str]:
    return [name for name in list_folder(folder) if name.endswith(".dist-info")]


def _project_name(dist_info: str) -> str:
    return canonical(dist_info.removesuffix(".dist-info").partition("-")[0])


def licence_of(metadata: "RawMetadata") -> str | None:
    """`License` may hold a whole licence text, so classifiers go before all but a short one."""
    if expression := metadata.get("license_expression"):
        return recorded_licence(expression)
    lines = metadata.get("license", "").strip().splitlines()
    has_title = len(lines) == 1 or (lines and not lines[0].lower().startswith("copyright"))
    field = recorded_licence(lines[0]) if has_title else None
    if field and len(lines) == 1 and spdx_expression(field):
        return field
    names = [
        classifier.rpartition("::")[2].strip()
        for classifier in metadata.get("classifiers", [])
        if classifier.startswith("License ::") and not classifier.endswith("OSI Approved")
    ]
    classified = combine("AND", (_CLASSIFIERS.get(name, name) for name in names))
    if len(lines) == 1 and field and not (len(names) == 1 and names[0] in _CLASSIFIERS):
        return field
    family = _FAMILY.search(field or "") if len(lines) == 1 else None
    if field and classified and family and family[0].lower() not in classified.lower():
        return combine("AND", [field, classified])  # They disagree, and either may be right.
    return classified or field


def _requirements(metadata: "RawMetadata") -> tuple[str, ...]:
    """Whatever the platform, but without those that only an extra brings."""
    from packaging.requirements import InvalidRequirement, Requirement

    names: list[str] = []
    for line in metadata.get("requires_dist", []):
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if "extra ==" not in str(requirement.marker):
                names.append(canonical(requirement.name))
    return tuple(dict.fromkeys(names))
