"""Writing a planned bundle in each of its formats, all of them or none."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from nativepkg.archive.entry import MemoryEntry
from nativepkg.bundle.shipment import Item
from nativepkg.errors import NativepkgError
from nativepkg.output.folder import FolderUpdate
from nativepkg.output.payload import Packed
from nativepkg.output.zip import write_zip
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


def write_release(
    files: Sequence[Packed],
    stem: str,
    formats: Sequence[str],
    output: Path,
    cache: Cache,
    progress: Progress,
) -> dict[str, list[Path]]:
    targets = {"dir": output / stem, "zip": output / f"{stem}.zip"}
    draft = output / f".{stem}.zip.new"
    if os.path.lexists(output) and not output.is_dir():
        raise NativepkgError(f"`{output}` is not a folder", "give `-o` the folder to write into")
    if "zip" in formats and targets["zip"].is_dir():
        raise NativepkgError(
            f"`{targets['zip']}` is a folder", "move it away, or choose another `-o`"
        )
    output.mkdir(parents=True, exist_ok=True)
    with cache.lock("output", str(targets["dir"].resolve())), ExitStack() as cleanup:
        cleanup.callback(draft.unlink, missing_ok=True)
        folder = FolderUpdate(targets["dir"], files, cache, progress) if "dir" in formats else None
        if folder:
            cleanup.callback(folder.discard)
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(folder.prepare) if folder else None
            if "zip" in formats:
                write_zip(draft, stem, files, cache)
            if copying:
                copying.result()
        if folder:
            folder.commit()
        if "zip" in formats:
            draft.replace(targets["zip"])
    return {name: [targets[name]] for name in FORMATS if name in formats}
