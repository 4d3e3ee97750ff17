"""The `conda` format, and the layout that it shares with `conda-recipe`."""

from pathlib import Path

from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.formats.conda.conda_build import build_package
from nativepkg.formats.conda.linux import LinuxPlanner
from nativepkg.formats.conda.package import CondaRelease
from nativepkg.formats.conda.windows import WindowsPlanner
from nativepkg.formats.conda.writer import write_package
from nativepkg.sources.session import Session


def arrange(release: BundleFiles, session: Session) -> BundleFiles:
    """Lay the files out as conda will install them, and check them there."""
    planner = WindowsPlanner if release.plan.target.platform.is_windows else LinuxPlanner
    return planner(release, session).plan(release.options.build_number)


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the bundle as a `.conda` package."""
    assert isinstance(release, CondaRelease)
    package, file = release.package, output.staged.new()
    if release.options.conda_build:
        build_package(file, package, output.cache, output.progress)
    else:
        write_package(file, package, release.options.compression, output.cache)
    record = package.record
    return [output.staged.ready(file, output.path / record.subdir / f"{record.stem}.conda")]
