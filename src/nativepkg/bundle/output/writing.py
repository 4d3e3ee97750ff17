"""Writing a bundle in each of its formats, all of them or none."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import Item
from nativepkg.bundle.output.overwriting import files_to_keep, from_earlier_build, refuse_published
from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.staging import StagedFiles
from nativepkg.bundle.project import Project
from nativepkg.check.report import Report
from nativepkg.recipe.manifest import Manifest, Pack
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import naming, set_aside
from nativepkg.util.frozen import frozen
from nativepkg.util.locks import folder_lock
from nativepkg.util.threads import Pool

_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class FormatOptions(NamedTuple):
    """The flags that only some formats have."""

    max_size: int | None = None
    build_number: int = 0
    compression: str = "default"
    conda_build: bool = False
    packs: bool = False


@frozen(kw_only=True)
class BundleFiles:
    """A checked bundle, as a format is given it."""

    project: Project
    plan: Plan
    report: Report
    options: FormatOptions
    stem: str
    """The name of its outputs, without a suffix."""
    items: Sequence[Item]
    manifest: Manifest
    files: Sequence[Packed]
    """The items with their checksums, and then the manifest."""

    def files_of(self, pack: Pack | None) -> list[Packed]:
        """The files of a pack, or for None those that are in no pack."""
        names = {file.path: file.pack for file in self.manifest.files}
        return [file for file in self.files if names.get(file.path) == (pack and pack.name)]


class OutputFolder:
    """Where formats write. Nothing takes its real name until every format has succeeded."""

    def __init__(self, path: Path, stem: str, session: Session, cleanup: ExitStack) -> None:
        self.path, self.cache, self.progress = path, session.cache, session.progress
        self.staged = StagedFiles(path, stem)
        self.packs: dict[str, list[Path]] = {}
        """The zips of each pack that a format has staged, by its name."""
        self._stem, self._cleanup = stem, cleanup
        self._preparing: list[Future[None]] = []
        self._commits: list[Callable[[], None]] = []
        cleanup.callback(self.staged.discard)

    def add_folder(self, update: "StagedFolder") -> None:
        """Prepare a folder in another thread, while the next format is written."""
        self._cleanup.callback(update.discard)
        pool = self._cleanup.enter_context(Pool(1))
        self._cleanup.callback(update.cancel)
        self._preparing.append(pool.submit(update.prepare))
        self._commits.append(update.commit)

    def commit(self) -> Path | None:
        """Give every output its name. Returns the list of checksums, if there is one."""
        changes = self.staged.changes()
        for path, sha256 in changes.items():
            if sha256 and path.suffix == ".conda":
                refuse_published(path, sha256)
        kept = list(files_to_keep(changes, self.path, self._stem, self.cache))
        for path in from_earlier_build(changes, self.path, self._stem, self.cache):
            self.progress.say(f"warning: {path} is from an earlier build, and has other files")
        for future in self._preparing:
            future.result()
        sums = self.staged.commit(*self._commits, *(partial(self._keep, path) for path in kept))
        for path, sha256 in changes.items():
            if sha256:
                self.cache.remember_output(path)
        return sums

    def _keep(self, path: Path) -> None:
        aside = set_aside(path, path.name)
        self.progress.say(f"moved {path.name}, which is not as nativepkg wrote it, to {aside}")


class StagedFolder(Protocol):
    """An output that is a folder."""

    def prepare(self) -> None:
        """Write it under a hidden name."""

    def cancel(self) -> None:
        """End a `prepare` that runs in another thread."""

    def commit(self) -> None:
        """Give it its name."""

    def discard(self) -> None:
        """Remove whatever is left under the hidden name."""


class Format(NamedTuple):
    """One way to write a bundle. `formats/table.py` lists them."""

    name: str
    write: Callable[[BundleFiles, OutputFolder], list[Path]]
    is_archive: bool = False
    """It is for customers, so it comes with an SBOM and checksums."""
    needs_utf8: bool = False
    is_conda: bool = False
    """It depends on each `conda:` requirement, whether or not that is loaded."""
    arrange: Callable[[BundleFiles, Session], BundleFiles] | None = None
    """Lays the files out anew and checks them there, for a format with a layout of its own."""


def write_outputs(
    releases: Mapping[Format, BundleFiles], folder: Path, stem: str, session: Session
) -> tuple[dict[str, list[Path]], Path | None]:
    """Write every format. Returns the paths of each, and the list of checksums."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise NativepkgError(f"`{folder}` is not a folder", "give `-o` the folder to write into")
    for format, release in releases.items():
        _refuse_unpackable_names(release, format)
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder), naming(folder), ExitStack() as cleanup:
        output = OutputFolder(folder, stem, session, cleanup)
        paths = {format.name: format.write(release, output) for format, release in releases.items()}
        return paths, output.commit()


def _refuse_unpackable_names(release: BundleFiles, format: Format) -> None:
    """Linux allows any bytes in a name. Zips, conda packages and `SHA256SUMS` hold text."""
    if format.is_archive and _NOT_UTF8.search(release.stem):
        raise NativepkgError(f"the name `{release.stem}` is not UTF-8", "pass `--name`")
    for item in release.plan.items:
        if format.is_archive and "\\" in item.path:
            raise NativepkgError(
                f"`{item.path}` has a backslash, which in an archive may be taken for a slash",
                "rename the file, or use `--format dir`",
            )
        if format.needs_utf8 and _NOT_UTF8.search(item.path):
            raise NativepkgError(
                f"the name `{item.path}` is not UTF-8, which a zip or conda package needs",
                "rename the file, or use `--format tar.zst`",
            )
