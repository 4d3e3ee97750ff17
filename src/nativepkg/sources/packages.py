"""Turns a query into a library's files, through the lock file where there is one."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.names import follow
from nativepkg.archive.opening import is_tar
from nativepkg.archive.tree import Tree, folder_entries
from nativepkg.cache.cache import key_of
from nativepkg.cache.members import binary_entries_of, entries_of, links_of
from nativepkg.recipe.lock import FILE_NAME, Pin, PinnedFile
from nativepkg.recipe.variant import canonical
from nativepkg.sources.downloads import Downloads, redownload
from nativepkg.sources.kinds import direct_kinds, kind_of
from nativepkg.sources.labels import may_have_label, wrong_label
from nativepkg.sources.query import Release, ReleaseQuery, UpstreamFile
from nativepkg.sources.releases import choose
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import EVERY
from nativepkg.util.text import folder_of, matches

if TYPE_CHECKING:
    from nativepkg.sources.direct.environment import CachedEnvironment
    from nativepkg.sources.direct.local import LocalPackage

_LIBRARIES = {"windows": re.compile(r"(?i)\.dll$"), "linux": re.compile(r"\.so(\.\d+)*$")}
_NOT_CONTENT = {".git", ".nativepkg", FILE_NAME}


@dataclass(eq=False)
class Package:
    """The files of a release, and the pin that records it."""

    release: Release
    pin: Pin
    tree: Tree
    """It may leave out headers and Python files, which `every_file` has."""
    file_of: dict[str, str]
    """The name of the archive that each path comes from."""
    listings: Sequence[Callable[[], dict[str, Entry]]] = ()
    """Each lists the whole of one archive."""
    environment: Path | None = None
    """Where a package that was named with no recipe is installed, with the others of its kind."""

    def every_file(self) -> dict[str, Entry]:
        """All of its files by path, headers and Python files included."""
        listed = {
            path: entry for listing in reversed(self.listings) for path, entry in listing().items()
        }
        return listed | self.tree.entries

    def own_paths(self) -> list[str]:
        """The files of the release's own archive, without those of its dependencies."""
        return [path for path, name in self.file_of.items() if name == self.pin.files[0].name]

    def library_folders(self) -> list[str]:
        """The folders that hold its DLLs, in the recipe's order or else the shallowest first."""
        pattern = _LIBRARIES[EVERY[self.release.variant.platform].os]
        found = {folder_of(path) for path in self.tree.entries if pattern.search(path)}
        ordered = sorted(found, key=lambda folder: (folder.count("/"), folder))
        source, machine = self.release.source, EVERY[self.release.variant.platform].machine
        given = source.libraries or (
            self.release.library.sdk_folders if source.is_installed else ()
        )
        patterns = ["" if text == "." else text.replace("{machine}", machine) for text in given]
        named = [folder for pattern in patterns for folder in ordered if matches(folder, [pattern])]
        return named if patterns else ordered


class Packages:
    """Chooses and opens releases, preferring those that a lock file pins."""

    def __init__(
        self,
        downloads: Downloads,
        pins: Sequence[Pin] = (),
        locked_by: Path | None = None,
        local: Sequence["LocalPackage"] = (),
    ) -> None:
        """With `locked_by`, a release that this lock file does not pin is an error."""
        self.downloads, self._pins, self._locked_by = downloads, pins, locked_by
        self._in_lock, self._local = tuple(pins), local

    @property
    def pins(self) -> Sequence[Pin]:
        return self._pins

    def drop_cuda_pins(self) -> None:
        """Forget the pins that belong to a CUDA release, so that another one can be chosen."""
        self._pins = [pin for pin in self._pins if not pin.cuda]

    def keep(self, pins: Mapping[str, Pin]) -> None:
        """Pin libraries by name, so that whoever asks for them next gets the same releases."""
        self._pins = [*(pin for pin in self._pins if pin.name not in pins), *pins.values()]

    def pinned(self, query: ReleaseQuery) -> Release | None:
        """The release in the lock, if it still satisfies the query."""
        return next(self.every_pinned(query), None)

    def every_pinned(self, query: ReleaseQuery) -> Iterator[Release]:
        """Every pinned release that satisfies the query: a runtime has one for each machine."""
        for pin in (pin for pin in self.pins if pin.name == query.library.name):
            for source in query.fitting_sources():
                kind = kind_of(source)
                fits = source.label.lower() == pin.source.lower() and kind.allows(query, pin)
                if fits and (release := kind.from_pin(query, source, pin)):
                    yield release
                    break

    def release(self, query: ReleaseQuery) -> Release:
        """The pinned release, or else the newest that fits."""
        release = self.pinned(query)
        if release is None:
            self.require_unlocked(f"{query.spec} for {query.variant}")
            release = choose(self.downloads, query)
        return kind_of(release.source).prepare(self.downloads, release)

    def releases(self, queries: Sequence[ReleaseQuery]) -> list[Release]:
        """`release` for each query. Packages that share an environment are solved together."""
        chosen: dict[str, Release] = {}
        for kind in direct_kinds(source for query in queries for source in query.sources):
            together = [query for query in queries if kind in map(kind_of, query.sources)]
            pinned = list(filter(None, map(self.pinned, together)))
            free = [query for query in together if not self.pinned(query)]
            for query in free:
                self.require_unlocked(f"{query.spec} for {query.variant}")
            solved = kind.resolve(self.downloads, free, pinned, self._local) if free else []
            chosen |= {release.library.name: release for release in (*pinned, *solved)}
        return [chosen.get(query.library.name) or self.release(query) for query in queries]

    def require_unlocked(self, what: str) -> None:
        """Raise an error under `--locked`, for something that the lock file does not pin."""
        if self._locked_by:
            raise NativepkgError(
                f"`{self._locked_by}` does not pin {what}",
                "run once without `--locked`, and commit the lock file",
            )

    def require_used(self, used: Sequence[Pin], fix: str) -> None:
        """Under `--locked`, a pin that nothing uses is an error."""
        taken = {(pin.name, pin.version, pin.files) for pin in used}
        for pin in self._in_lock if self._locked_by else ():
            if (pin.name, pin.version, pin.files) not in taken:
                raise NativepkgError(
                    f"`{self._locked_by}` pins {pin}, which the bundle does not use", fix
                )

    def with_folder(self, pin: Pin, folder: Path, sha256: str) -> Pin:
        """The pin of a folder with this hash. Under `--locked`, it must be the pinned hash."""
        pinned = next((old for old in self.pins if old._replace(folder_sha256=None) == pin), None)
        if self._locked_by and pinned:
            if pinned.folder_sha256 is None:
                self.downloads.progress.say(
                    f"warning: `{self._locked_by}` does not pin the files in `{folder}` yet: "
                    "run `nativepkg lock`"
                )
                return pinned
            if pinned.folder_sha256 != sha256:
                raise NativepkgError(
                    f"the files in `{folder}` are not those that `{self._locked_by}` pins",
                    "restore them, or run `nativepkg lock` and commit the lock file",
                )
        return pin._replace(folder_sha256=sha256)

    def _folder_sha256(self, entries: Mapping[str, Entry]) -> str:
        digest = hashlib.sha256()
        for path, entry in sorted(entries.items()):
            if isinstance(entry, DiskEntry) and _NOT_CONTENT.isdisjoint(path.split("/")):
                line = f"{self.downloads.cache.content(entry.path).sha256} {path}\0"
                digest.update(line.encode("utf-8", "surrogatepass"))
        return digest.hexdigest()

    def open(self, releases: Sequence[Release]) -> list[Package]:
        """Download the releases and list their files."""
        fetched = iter(self.fetch_all(releases))
        jobs = [(release, [next(fetched) for _ in release.files]) for release in releases]
        installed: dict[str, Package] = {}
        for kind in direct_kinds(release.source for release in releases):
            from nativepkg.sources.direct.environment import install

            together = [job for job in jobs if kind_of(job[0].source) is kind]
            environment = install(self.downloads, kind, together)
            installed |= {r.library.name: _installed(r, f, environment) for r, f in together}
        return [installed.get(job[0].library.name) or self._package(*job) for job in jobs]

    def fetch_all(self, releases: Sequence[Release]) -> list[tuple[Path, str]]:
        """Download the releases' files in parallel, and return each one's path and SHA-256."""
        jobs = [(release, file) for release in releases for file in release.files]
        return self.downloads.map_parallel(lambda job: self._fetch_labelled(*job), jobs)

    def _fetch_labelled(self, release: Release, file: UpstreamFile) -> tuple[Path, str]:
        """Fetch an archive, and refuse it if it says that it is another release."""
        path, sha256 = self.fetch(release, file)
        is_main = file is _main_file(release) and not release.source.is_direct
        cache, key = self.downloads.cache, key_of(sha256, release.version, release.variant)
        if is_main and may_have_label(release, file.name) and not cache.recall("scans", key):
            entries = binary_entries_of(cache, path, file.name, sha256)
            if label := wrong_label(release, file.name, entries):
                self.downloads.distrust(file)
                pinned = any(old.sha256 == sha256 for pin in self.pins for old in pin.files)
                raise NativepkgError(
                    f"`{file.name}` is not {release.library.name} {release.version} for "
                    f"{release.variant}: its `{label.path}` says {label.version}",
                    "correct the mirror, or the source's address or `version` in the recipe"
                    + (f"; then run `{redownload(release.library.name)}`" if pinned else ""),
                )
            if file.name.endswith(".whl"):  # No recipe bears on it, and its parser loads slowly.
                cache.record(True, "scans", key)
        return path, sha256

    def fetch(self, release: Release, file: UpstreamFile) -> tuple[Path, str]:
        """Get one file of a release, and return its path and its SHA-256."""
        return kind_of(release.source).fetch(self.downloads, release, file)

    def _package(self, release: Release, fetched: list[tuple[Path, str]]) -> Package:
        entries: dict[str, Entry] = {} if release.files else folder_entries(release.location)
        file_of: dict[str, str] = {}
        pinned, listings = [], []
        for file, (path, sha256) in zip(release.files, fetched, strict=True):
            members = binary_entries_of(self.downloads.cache, path, file.name, sha256)
            entries = members | entries
            file_of = dict.fromkeys(members, file.name) | file_of
            whole = partial(entries_of, self.downloads.cache, path, file.name, sha256)
            listings.append(members.copy if is_tar(file.name) else whole)
            pinned.append(PinnedFile(file.name, sha256))
        if release.source.dependencies:  # One conda package may link to a file of another.
            links = {
                p: t for f in pinned for p, t in links_of(self.downloads.cache, f.sha256).items()
            }
            for link in sorted(links.keys() - entries.keys()):
                if (real := follow(link, links, Path(pinned[0].name))) in entries:
                    entries[link], file_of[link] = entries[real], file_of[real]
        cuda = release.variant.cuda if release.source.when.cuda else None
        pin = Pin(release.library.name, release.version, release.source.label, tuple(pinned), cuda)
        pin = pin._replace(commit=release.commit)
        if kind_of(release.source).local_folder(release):
            refuse_other_folder(release, entries)
            pin = self.with_folder(pin, release.location, self._folder_sha256(entries))
        return Package(release, pin, Tree(entries), file_of, listings)


def _installed(
    release: Release, fetched: list[tuple[Path, str]], environment: "CachedEnvironment"
) -> Package:
    """The part of an environment that a release and its dependencies installed."""
    names = [file.name for file in release.files]
    pinned = (PinnedFile(name, sha256) for name, (_, sha256) in zip(names, fetched, strict=True))
    pin = Pin(release.library.name, release.version, release.source.label, tuple(pinned))
    file_of = {path: name for name in reversed(names) for path in environment.files[name]}
    tree = Tree({path: DiskEntry(environment.prefix / path) for path in file_of})
    return Package(release, pin, tree, file_of, environment=environment.prefix)


def refuse_other_folder(release: Release, entries: Mapping[str, Entry]) -> None:
    """Refuse a folder source that says it is another release."""
    if label := wrong_label(release, "", entries):
        raise NativepkgError(
            f"`{release.location}` is not {release.library.name} {release.version} for "
            f"{release.variant}: its `{label.path}` says {label.version}",
            f"correct `path`, `version` or `when` in the recipe in `{release.source.folder}`",
        )


def _main_file(release: Release) -> UpstreamFile | None:
    """The library's own archive. The others are dependencies, with versions of their own."""
    if len(release.files) == 1:
        return release.files[0]
    start = re.compile(re.escape(canonical(release.source.target)) + r"-\d")
    return next((file for file in release.files if start.match(canonical(file.name))), None)
