"""Writing a planned bundle in each of its formats, all of them or none."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import MemoryEntry
from nativepkg.archive.parts import part_names, stem_of
from nativepkg.bundle.shipment import Item
from nativepkg.errors import NativepkgError
from nativepkg.output.drafts import Drafts
from nativepkg.output.folder import FolderUpdate
from nativepkg.output.payload import Packed
from nativepkg.output.zip import write_zips
from nativepkg.progress import Progress
from nativepkg.recipe.manifest import FILE_NAME, Manifest, Shipped
from nativepkg.store.cache import Cache
from nativepkg.store.members import content_of

FORMATS = ("dir", "zip")


def with_manifest(
    items: Sequence[Item], heading: Manifest, cache: Cache
) -> tuple[list[Packed], Manifest]:
    """Sum the files, and add the manifest that lists them."""
    files = [Packed(item.path, item.entry, content_of(cache, item.entry)) for item in items]
    manifest = heading._replace(
        files=tuple(
            Shipped(
                item.path,
                file.content.size,
                file.content.sha256,
                item.origin,
                item.kind,
                item.needed_by,
                item.reason,
            )
            for item, file in zip(items, files, strict=True)
        )
    )
    entry = MemoryEntry(manifest.to_bytes())
    return [*files, Packed(FILE_NAME, entry, content_of(cache, entry))], manifest


class Release(NamedTuple):
    stem: str
    files: Sequence[Packed]
    sbom: bytes


class Written(NamedTuple):
    outputs: dict[str, list[Path]]
    sbom: Path | None
    checksums: Path | None


def write_release(
    release: Release,
    formats: Sequence[str],
    output: Path,
    max_size: int | None,
    cache: Cache,
    progress: Progress,
) -> Written:
    stem, files = release.stem, release.files
    if os.path.lexists(output) and not output.is_dir():
        raise NativepkgError(f"`{output}` is not a folder", "give `-o` the folder to write into")
    output.mkdir(parents=True, exist_ok=True)
    outputs: dict[str, list[Path]] = {}
    with cache.lock("output", str(output.resolve())), ExitStack() as cleanup:
        drafts = Drafts(output, stem)
        cleanup.callback(drafts.discard)
        folder = FolderUpdate(output / stem, files, cache, progress) if "dir" in formats else None
        if folder:
            cleanup.callback(folder.discard)
            outputs["dir"] = [output / stem]
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(folder.prepare) if folder else None
            if "zip" in formats:
                outputs["zip"] = _zips(release, output, max_size, drafts, cache)
            if copying:
                copying.result()
        # A folder alone is a working copy, not a release.
        is_release = set(formats) != {"dir"}
        sbom = drafts.write(output / f"{stem}.cdx.json", release.sbom) if is_release else None
        if folder:
            folder.commit()
        return Written(outputs, sbom, drafts.commit())


def _zips(
    release: Release, output: Path, max_size: int | None, drafts: Drafts, cache: Cache
) -> list[Path]:
    zips = write_zips(drafts.new, release.stem, release.files, max_size, cache)
    for path in output.glob("*.zip"):
        if stem_of(path.name) == release.stem and path.is_file():
            drafts.outdate(path)
    names = part_names(release.stem, len(zips))
    return [
        drafts.ready(draft, output / name, zips[draft])
        for draft, name in zip(zips, names, strict=True)
    ]
