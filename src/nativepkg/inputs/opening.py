"""Opening whatever `check` is given."""

from pathlib import Path

from nativepkg.archive.opening import Listing, Opened, open_path, verify_zip_members
from nativepkg.check.contents import added_files, changed_files
from nativepkg.check.context import CheckContext
from nativepkg.check.pipeline import analyze, run_checks
from nativepkg.check.report import Report
from nativepkg.inputs.detection import ENVIRONMENT_MARKS, environment_around, is_python_site, os_of
from nativepkg.inputs.folder import behind_launcher, open_folder
from nativepkg.inputs.input import Input
from nativepkg.inputs.packs import with_packs
from nativepkg.loader.operating import OperatingSystem
from nativepkg.loader.target import operating_system
from nativepkg.recipe.manifest import FILE_NAME
from nativepkg.recipe.settings import Settings
from nativepkg.sources.session import Session
from nativepkg.util.platforms import OsName


def open_input(path: Path, settings: Settings, session: Session) -> Input:
    """Open a binary, folder, archive, wheel or conda package until the session ends."""
    path = environment_around(behind_launcher(path))
    opened, os = open_files(path, settings, session)
    opened = with_packs(opened)
    tree, is_whole, suffix = opened.tree, not opened.only, path.suffix.lower()
    if is_whole and (suffix == ".conda" or "info/index.json" in tree.entries):
        from nativepkg.inputs.conda import open_package

        return open_package(path, tree, os, settings, session)
    is_linux_wheel = is_whole and os.name is OsName.LINUX and suffix == ".whl" and path.is_file()
    is_python = is_whole and (any(map(tree.find, ENVIRONMENT_MARKS)) or is_python_site(path, tree))
    if is_linux_wheel or (is_python and not tree.find(FILE_NAME)):
        from nativepkg.archive.exact import ExactTree
        from nativepkg.archive.zips import zip_entries
        from nativepkg.inputs.site import open_site

        # pip installs no links: it writes each as a plain file.
        tree = ExactTree(zip_entries(path)) if is_linux_wheel else tree
        return open_site(path, tree, settings, session)
    return open_folder(opened, os, settings, session)


def analyze_path(path: Path, settings: Settings, session: Session) -> CheckContext:
    """Open an input and work out its load graph."""
    return analyze(*open_input(path, settings, session))


def check_path(path: Path, settings: Settings, session: Session) -> tuple[CheckContext, Report]:
    """Open an input, verify every checksum that it carries, and run every rule."""
    context = analyze_path(path, settings, session)
    report = run_checks(context, [*changed_files(context), *added_files(context)])
    verify_zip_members(path, context.tree)
    return context, report


def open_files(path: Path, settings: Settings, session: Session) -> tuple[Opened, OperatingSystem]:
    """Open the files at a path, and detect the operating system that they are for."""
    chosen: list[OperatingSystem] = []

    def is_case_sensitive(listing: Listing) -> bool:
        chosen.append(operating_system(os_of(settings, listing)))
        return chosen[0].is_case_sensitive

    return session.cleanup.enter_context(open_path(path, is_case_sensitive)), chosen[0]
