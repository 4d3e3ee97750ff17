"""`publish` from start to end: nothing is sent until every package has passed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nativepkg.check.report import Report
from nativepkg.inputs.against import is_channel
from nativepkg.inputs.opening import check_path
from nativepkg.publish.address import ChannelAddress, Service, parse_address
from nativepkg.publish.channel import Action, Channel, NoLoginError
from nativepkg.publish.folder import FolderStorage
from nativepkg.publish.package import PackageFile, read_package
from nativepkg.publish.static import StaticChannel
from nativepkg.recipe.settings import Settings
from nativepkg.sources.session import Session
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.progress import Progress


@frozen(kw_only=True)
class PublishRequest:
    """The packages to publish, the channel, and the command's options."""

    paths: Sequence[Path]
    channel: str = field(repr=False)
    service: str | None = None
    settings: Settings = field(default_factory=Settings)
    check: bool = True
    dry_run: bool = False
    force: bool = False
    public: bool | None = None
    """Who may read a package on Anaconda. None if no flag was given."""


@dataclass
class CheckedPackage:
    """One package, the report on its binaries, and what was done with it."""

    package: PackageFile
    report: Report | None = None
    action: Action | None = None
    """None after a failed check, and in a dry run, which asks no server."""

    @property
    def ok(self) -> bool:
        return not self.package.problems and (self.report is None or self.report.ok)

    def to_json(self) -> dict[str, Any]:
        package = self.package
        return {
            "path": str(package.path),
            "subdir": package.record.get("subdir"),
            "size": package.size,
            "sha256": package.sha256,
            "ok": self.ok,
            "action": self.action,
            "problems": list(package.problems),
            "check": self.report and self.report.to_json(),
        }


@frozen()
class Publication:
    """The result of `publish`."""

    channel: str
    service: str
    dry_run: bool
    outcomes: Sequence[CheckedPackage]

    @property
    def ok(self) -> bool:
        return all(outcome.ok for outcome in self.outcomes)

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            "channel": self.channel,
            "service": self.service,
            "dry_run": self.dry_run,
            "packages": [outcome.to_json() for outcome in self.outcomes],
        }


def publish(request: PublishRequest, session: Session) -> Publication:
    """Check the packages, and publish them if every one passes and no name is taken."""
    progress = session.progress
    address = parse_address(request.channel, request.service)
    channel = _open_channel(address, request, progress)
    try:
        channel.require_login()
    except NoLoginError as error:
        if not request.dry_run:
            raise
        progress.say(f"{error.message}; before publishing, {error.help}")

    packages = _read_packages(request.paths)
    outcomes = list(map(CheckedPackage, packages))
    if request.check and not any(package.problems for package in packages):
        settings = request.settings
        if isinstance(address, Path) and is_channel(address):
            settings = settings._replace(against=(str(address), *settings.against))
        for outcome in outcomes:
            outcome.report = _check_binaries(outcome.package, packages, settings, session)
    service = "folder" if isinstance(address, Path) else address.service
    result = Publication(channel.name, service, request.dry_run, outcomes)
    if not result.ok or (request.dry_run and channel.is_remote):
        return result

    for outcome in outcomes:
        outcome.action = channel.preview(outcome.package)
        if outcome.action is Action.REPLACED and not request.force:
            raise channel.name_taken(outcome.package)
    if request.dry_run:
        return result

    for done, outcome in enumerate(outcomes):
        try:
            outcome.action = channel.put(outcome.package, force=request.force)
        except NativepkgError:
            for earlier in packages[:done]:
                progress.say(f"{earlier.channel_path} is published")
            progress.say(f"stopped at {outcome.package.channel_path}")
            raise
    return result


def _open_channel(
    address: Path | ChannelAddress, request: PublishRequest, progress: Progress
) -> Channel:
    if request.public is not None and (
        isinstance(address, Path) or address.service is not Service.ANACONDA
    ):
        raise NativepkgError(
            f"`--{'public' if request.public else 'private'}` only applies to Anaconda's channels",
            "leave it out: elsewhere the channel's own settings decide who may read it",
        )
    if isinstance(address, Path):
        if not address.exists():
            progress.say(f"the channel is a new folder on this machine: `{address}`")
        return StaticChannel(FolderStorage(address, progress), progress)
    if address.service is Service.S3:
        from nativepkg.publish.s3 import S3Storage

        return StaticChannel(S3Storage(address.server, address.channel, progress), progress)
    if address.is_unencrypted:
        progress.say(f"`{address}` is not https: the credentials travel unencrypted")
    if address.service is Service.ANACONDA:
        from nativepkg.publish.anaconda import Anaconda

        return Anaconda(address, progress, public=request.public)
    from nativepkg.publish.services import Artifactory, PrefixService, Quetz

    if address.service is Service.QUETZ:
        return Quetz(address, progress)
    return (PrefixService if address.service is Service.PREFIX else Artifactory)(address, progress)


def _read_packages(paths: Sequence[Path]) -> list[PackageFile]:
    """Read each package once, and refuse two different files for one name."""
    packages: dict[str, PackageFile] = {}
    for package in map(read_package, dict.fromkeys(paths)):
        first = packages.setdefault(
            package.channel_path if package.record else str(package.path), package
        )
        if first.sha256 != package.sha256:
            raise NativepkgError(
                f"`{first.path}` and `{package.path}` differ, "
                f"and both would be `{package.channel_path}`",
                "publish only one of them",
            )
    return list(packages.values())


def _check_binaries(
    package: PackageFile, batch: Sequence[PackageFile], settings: Settings, session: Session
) -> Report | None:
    """Check a package as it will be installed. None if it has no binaries that can be checked."""
    subdir, say = package.subdir, session.progress.say
    if subdir != "noarch" and subdir not in platforms.EVERY:
        say(f"not checking what {package.file} loads: there are no rules for {subdir}")
        return None
    platform = platforms.EVERY.get(subdir)
    for_windows = package.has_windows_binaries and (platform is None or platform.is_windows)
    for_linux = package.has_linux_binaries and (platform is None or not platform.is_windows)
    if not (for_windows or for_linux):
        return None
    say(f"checking {package.file}")
    others = tuple(str(other.path) for other in _installable_with(package, batch))
    settings = settings._replace(against=(*settings.against, *others))
    if platform:
        settings = settings._replace(platform=subdir)
    with session.scope():
        return check_path(package.path, settings, session)[1]


def _installable_with(package: PackageFile, batch: Sequence[PackageFile]) -> list[PackageFile]:
    """The newest package of each name in the batch that fits this one's requirements."""
    from rattler import BuildString, MatchSpec, PackageRecord, Version

    record = package.record
    specs = [MatchSpec(text) for key in ("depends", "constrains") for text in record.get(key, ())]

    def fits(other: PackageFile) -> bool:
        name, version, build, number = map(
            other.record.__getitem__, ("name", "version", "build", "build_number")
        )
        offer = PackageRecord(name, version, BuildString(build), number, other.subdir)
        return (
            name != record["name"]
            and other.subdir in (package.subdir, "noarch")
            and all(spec.matches(offer) for spec in specs if spec.name.normalized == name)
        )

    fitting = sorted(
        filter(fits, batch),
        key=lambda other: (Version(other.record["version"]), other.record["build_number"]),
    )
    return list({other.record["name"]: other for other in fitting}.values())
