"""The check of a package's Windows binaries, as they will be installed from the channel."""

from collections.abc import Sequence

from nativepkg.channel.package import Package
from nativepkg.progress import Progress
from nativepkg.recipe.settings import Settings
from nativepkg.rules.inspect import open_case
from nativepkg.rules.judge import judge
from nativepkg.rules.report import Report


def check(
    package: Package,
    batch: Sequence[Package],
    settings: Settings,
    progress: Progress,
    *,
    offline: bool,
) -> Report | None:
    """None for a package that installs nothing which Windows would load."""
    if not (package.has_windows_binaries and package.subdir.startswith(("win-", "noarch"))):
        return None
    progress.say(f"checking {package.file}")
    others = tuple(str(other.path) for other in _companions(package, batch))
    settings = settings._replace(against=(*settings.against, *others))
    with open_case(package.path, settings, progress, offline=offline) as case:
        return judge(case)


def _companions(package: Package, batch: Sequence[Package]) -> list[Package]:
    """Those published with it that it could be installed with: the newest of each name."""
    from rattler import BuildString, MatchSpec, PackageRecord, Version

    record = package.record
    specs = [MatchSpec(text) for key in ("depends", "constrains") for text in record.get(key, ())]

    def fits(other: Package) -> bool:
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
