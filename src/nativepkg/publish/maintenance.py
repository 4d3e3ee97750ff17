"""Listing, yanking and indexing the packages of a folder or an S3 bucket."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path

from nativepkg.archive.conda import CONDA_SUFFIXES, split_file_name
from nativepkg.publish.address import Service, parse_address
from nativepkg.publish.folder import FolderStorage
from nativepkg.publish.static import StaticChannel, Storage
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.progress import Progress


class State(StrEnum):
    """Whether a package of a channel can be installed."""

    INDEXED = "indexed"
    YANKED = "yanked"
    UNINDEXED = "unindexed"
    """The file is there, and the index does not know it."""
    MISSING = "missing"
    """The index lists it, and the file is gone."""


@frozen(kw_only=True)
class ChannelPackage:
    """One package file of a channel."""

    subdir: str
    file: str
    name: str
    version: str
    build: str
    state: State
    size: int | None
    depends: Sequence[str]

    @property
    def path(self) -> str:
        return f"{self.subdir}/{self.file}"


def open_storage(channel: str, progress: Progress) -> Storage:
    """Open a channel that exists, and whose index nativepkg keeps."""
    address = parse_address(channel)
    storage: Storage
    if isinstance(address, Path):
        if not address.exists():
            raise NativepkgError(f"the channel `{address}` does not exist", "check the path")
        storage = FolderStorage(address, progress)
    elif address.service is Service.S3:
        from nativepkg.publish.s3 import S3Storage

        storage = S3Storage(address.server, address.channel, progress)
    else:
        raise NativepkgError(
            f"`{address}` is a service that keeps its own index",
            "use that service's tools: `nativepkg channel` is for folders and S3",
        )
    if not StaticChannel(storage, progress).subdirs():
        raise NativepkgError(
            f"`{storage.name}` is not a channel: it has no folder such as `win-64` or `noarch`",
            "name the folder above those, or make a channel with `nativepkg publish`",
        )
    return storage


def list_packages(storage: Storage, progress: Progress) -> list[ChannelPackage]:
    """Every package that is indexed or stored, by name and then from old to new."""
    from rattler import Version
    from rattler.exceptions import InvalidVersionError

    channel, found = StaticChannel(storage, progress), []
    for subdir in channel.subdirs():
        index, sizes = channel.read_index(subdir), storage.sizes(subdir)
        records, listed, removed = index.records(), index.listed_files(), set(index.removed)
        for file in {*records, *(name for name in sizes if name.endswith(CONDA_SUFFIXES))}:
            name, version, build, *_ = *split_file_name(file), "", ""
            if file in removed:
                state = State.YANKED
            elif file not in listed:
                state = State.UNINDEXED
            else:
                state = State.INDEXED if file in sizes or index.has_base_url else State.MISSING
            record = records.get(file, {})
            package = ChannelPackage(
                subdir=subdir, file=file, name=name, version=version, build=build, state=state,
                size=sizes.get(file, record.get("size")), depends=record.get("depends") or (),
            )  # fmt: skip
            try:
                order = Version(version)
            except InvalidVersionError:
                order = Version("0")
            found.append(((name, order, package.path), package))
    return [package for _, package in sorted(found, key=lambda pair: pair[0])]


def select(packages: Sequence[ChannelPackage], specs: Sequence[str]) -> list[ChannelPackage]:
    """The packages that fit any of the specs, or all if there is none. Each spec must fit one."""
    chosen = set()
    for spec in specs:
        if not (fitting := [package.path for package in filter(_matcher(spec), packages)]):
            raise NativepkgError(
                f"no package of the channel fits `{spec}`",
                "`nativepkg channel list` shows what it has",
            )
        chosen.update(fitting)
    return [package for package in packages if not specs or package.path in chosen]


def _matcher(text: str) -> Callable[[ChannelPackage], bool]:
    """A test for a file's name or path, or for a conda spec such as `app==1.0`."""
    from rattler import BuildString, MatchSpec, PackageRecord
    from rattler.exceptions import InvalidMatchSpecError

    if text.endswith(CONDA_SUFFIXES):
        return lambda package: text.replace("\\", "/") in (package.file, package.path)
    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError:
        spec = None
    # Rattler would ignore these, or file names do not show them, so too much would be chosen.
    if spec is None or "[" in text or "::" in text:
        raise NativepkgError(
            f"`{text}` names no packages",
            "give a name with a version and build if you like, as in `app==1.0` or `app<2`, or a "
            "file, as in `win-64/app-1.0-0.conda`",
        )

    def fits(package: ChannelPackage) -> bool:
        if package.name != spec.name.normalized:
            return False
        try:
            build = BuildString(package.build)
            record = PackageRecord(package.name, package.version, build, 0, package.subdir)
        except Exception:  # A stray file's name. Rattler's errors have no common base.
            return False
        return spec.matches(record)

    return fits


def yank(
    storage: Storage, specs: Sequence[str], progress: Progress, *, undo: bool = False
) -> list[ChannelPackage]:
    """Take packages out of the index, or with `undo` put them back. Returns their new state."""
    channel = StaticChannel(storage, progress)
    before = list_packages(storage, progress)
    chosen = select(before, specs)
    for subdir in dict.fromkeys(package.subdir for package in chosen):
        channel.set_yanked(subdir, [p.file for p in chosen if p.subdir == subdir], not undo)
    paths = {package.path for package in chosen}
    for package, spec in () if undo else _left_unsatisfied(before, paths):
        progress.say(
            f"warning: {package.path} needs `{spec}`, which this channel no longer supplies; "
            "unless another channel does, yank it too, or use `--undo`"
        )
    return [package for package in list_packages(storage, progress) if package.path in paths]


def _left_unsatisfied(
    packages: Sequence[ChannelPackage], yanked: set[str]
) -> Iterator[tuple[ChannelPackage, str]]:
    """Each package with a requirement that only yanked packages fulfil, at any depth."""
    indexed = [package for package in packages if package.state is State.INDEXED]
    gone, lost = set(yanked), {package.name for package in indexed if package.path in yanked}

    def is_lost(spec: str, user: ChannelPackage) -> bool:
        if re.split(r"[^\w.-]", spec)[0] not in lost:
            return False
        try:
            fitting = list(filter(_matcher(spec), indexed))
        except NativepkgError:  # File names do not show what it asks for.
            return False
        for subdir in {p.subdir for p in fitting} if user.subdir == "noarch" else {user.subdir}:
            usable = {p.path for p in fitting if p.subdir in (subdir, "noarch")}
            if usable and usable <= gone:
                return True
        return False

    while found := [
        (package, spec)
        for package in indexed
        if package.path not in gone
        and (spec := next((spec for spec in package.depends if is_lost(spec, package)), None))
    ]:
        yield from found
        gone |= {package.path for package, _ in found}
        lost |= {package.name for package, _ in found}
