"""What the packs of a release that has been written cost a customer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.opening import open_path
from nativepkg.archive.parts import stem_of
from nativepkg.bundle.output.writing import BundleFiles
from nativepkg.bundle.result import Bundle, BundledPack
from nativepkg.recipe.manifest import find_manifest
from nativepkg.util.errors import NativepkgError

_SETUP = "-setup.exe"


def with_pack_sizes(bundle: Bundle, release: BundleFiles, output: Path) -> Bundle:
    """Add the packs to a result, compared with the release before it in the output folder.

    They are the zips if there are any, and otherwise the installer's programs.
    """
    zips = bundle.outputs.get("zip")
    earlier = dict((_earlier_zips if zips else _earlier_installers)(release, output))
    before = max(earlier, key=_order, default=None)
    packs = []
    for pack in release.manifest.packs:
        if paths := [
            p for p in zips or bundle.outputs["installer"] if p.name.startswith(pack.name)
        ]:
            size = sum(path.stat().st_size for path in paths)
            is_new = before is not None and pack.name not in earlier[before]
            packs.append(BundledPack(*pack, tuple(paths), size, is_new))
    return replace(bundle, packs=tuple(packs), update_from=before)


def _earlier_zips(release: BundleFiles, output: Path) -> Iterator[tuple[str, set[str]]]:
    """Each lower version, with the packs that its manifest names."""
    for stem, path in {stem_of(path.name): path for path in output.glob("*.zip")}.items():
        if _lower_version(stem, release):
            with suppress(NativepkgError, OSError), open_path(path) as opened:
                found = find_manifest(opened.tree, path)
                if found and found.name == release.manifest.name:
                    yield found.version, {pack.name for pack in found.packs}


def _earlier_installers(release: BundleFiles, output: Path) -> Iterator[tuple[str, set[str]]]:
    """Each lower version, with the packs that its SBOM names: an installer cannot be opened."""
    for path in output.glob(f"*{_SETUP}"):
        stem = path.name.removesuffix(_SETUP)
        if version := _lower_version(stem, release):
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                sbom = json.loads((output / f"{stem}.cdx.json").read_bytes())
                files = (f for c in sbom["components"] for f in c.get("components", [c]))
                if sbom["metadata"]["component"]["name"] == release.manifest.name:
                    yield version, {p["value"] for f in files for p in f.get("properties", ())}


def _lower_version(stem: str, release: BundleFiles) -> str | None:
    """The version in an output's name, if it is a lower one of this application and variant."""
    name, version = release.manifest.name, release.manifest.version
    variant = release.stem.removeprefix(f"{name}-{version}")
    other = stem.removeprefix(f"{name}-").removesuffix(variant)
    is_lower = stem == f"{name}-{other}{variant}" and _order(other) < _order(version)
    return other if is_lower else None


def _order(version: str) -> list[tuple[int, str]]:
    """Sorts 1.9 before 1.10, and 1.10rc1 before 1.10 before 1.10.1."""
    parts = re.findall(r"[0-9]+|[a-z]+", version.lower())
    return [*((int(part), "") if part.isdigit() else (-2, part) for part in parts), (-1, "")]
