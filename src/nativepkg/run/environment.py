"""A temporary environment to run a test in: conda packages, or a clean Python with wheels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.wheels import unpack_wheel
from nativepkg.archive.zips import zip_entries
from nativepkg.check.context import CheckContext
from nativepkg.loader.graph import Provider
from nativepkg.pyimport.interpreter import Python
from nativepkg.recipe.variant import Variant
from nativepkg.run.linux import refuse_other_machine
from nativepkg.run.machine import WindowsHost
from nativepkg.run.windows import windows_host
from nativepkg.sources.direct.conda_prefix import install_conda_packages
from nativepkg.sources.direct.kind import FetchedArchive
from nativepkg.sources.packages import Packages
from nativepkg.sources.query import ReleaseQuery
from nativepkg.sources.session import Session
from nativepkg.util.files import scratch_folder
from nativepkg.util.text import count, dotted, matches


class FreshEnvironment(NamedTuple):
    """Installed packages, and what runs their programs."""

    prefix: Path
    """On Linux, the folder above it is a temporary one too."""
    host: WindowsHost | None
    """None for Linux, whose programs run on this machine."""

    @property
    def title(self) -> str:
        return self.host.title if self.host else "Linux"


@contextmanager
def fresh_environment(
    context: CheckContext, path: Path, archives: Sequence[FetchedArchive], session: Session
) -> Iterator[FreshEnvironment]:
    """Install conda packages for the test of `path`, or refuse if it cannot run here."""
    target, host = context.target, None
    with ExitStack() as stack:
        if target.platform.is_windows:
            host = stack.enter_context(windows_host(context, target.machine, session))
            folder, prefix = host.folder, Path(host.spelled(host.folder))
        else:
            refuse_other_machine(context, path)
            # The scripts of conda packages do not work in a prefix with a space.
            folder = prefix = stack.enter_context(scratch_folder()).resolve() / "env"
        session.progress.say(f"installing {count(len(archives), 'package')} into {folder}")
        install_conda_packages(archives, target.platform.name, folder, prefix)
        yield FreshEnvironment(folder, host)


class CleanPython(NamedTuple):
    """An installed Python. Paths are from the environment's prefix."""

    environment: FreshEnvironment
    title: str
    """As in `Python 3.11 on Wine 8.0`."""
    program: str
    site: str
    from_wheels: frozenset[str]
    """The files that the wheels installed, in lower case."""


@contextmanager
def clean_python(
    context: CheckContext, python: Python, wheels: Sequence[Path], session: Session
) -> Iterator[CleanPython]:
    """Install conda-forge's CPython, and then the wheels. The first is the one to test."""
    is_windows = context.target.platform.is_windows
    threading = "t" if (python.abi or "").endswith("t") else ""
    release = dotted(python.version)
    program = "python.exe" if is_windows else "bin/python"
    site = "Lib/site-packages" if is_windows else f"lib/python{release}{threading}/site-packages"
    schemes = {"purelib": site, "platlib": site, "scripts": "Scripts" if is_windows else "bin"}
    archives = _archives(python, threading, session)
    with fresh_environment(context, wheels[0], archives, session) as environment:
        if is_windows and not _needs_redistributable(context):
            _remove_redistributable(context, environment.prefix)
        files = (
            path
            for wheel in wheels
            for path in unpack_wheel(zip_entries(wheel), environment.prefix, schemes)
        )
        title = f"Python {release}{threading} on {environment.title}"
        yield CleanPython(environment, title, program, site, frozenset(map(str.lower, files)))


def _archives(python: Python, threading: str, session: Session) -> list[FetchedArchive]:
    build = "cpython" if python.version < (3, 13) else "cp{}{}".format(*python.version) + threading
    library, sources = session.catalog().named("conda:python")
    versions = f" {dotted(python.version)}.* *_{build}"
    packages = Packages(session.downloads)
    releases = packages.releases(
        [ReleaseQuery(library, sources, versions, Variant(python.platform))]
    )
    pairs = zip(releases[0].files, packages.fetch_all(releases), strict=True)
    return [FetchedArchive(file.name, path, None) for file, (path, _) in pairs]


def _needs_redistributable(context: CheckContext) -> bool:
    """Whether the check lets the wheel count on the customer's Visual C++ Redistributable."""
    providers = (edge.provider for _, edge in context.graph.edges())
    return (
        context.target.has_vcredist
        or context.input_rules.inherits_runtime()
        or Provider.VCREDIST in providers
    )


def _remove_redistributable(context: CheckContext, prefix: Path) -> None:
    """Leave only the part of the C runtime that every Python for Windows comes with."""
    kept = [name for python in context.catalog.pythons() for name in python.brings]
    for file in list(prefix.rglob("*.dll")):
        match = context.catalog.recipe_match(file.name.lower())
        if match and match.is_in_vcredist and not matches(file.name, kept):
            file.unlink()
