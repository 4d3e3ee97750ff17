"""Repairing a wheel: collect what it lacks, check the result, and write it."""

import os

from nativepkg.archive.opening import open_path
from nativepkg.cache.repair import retry_after_cache_repair
from nativepkg.inputs.site import SiteEnvironment
from nativepkg.pyimport.interpreter import tags_in_name
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.wheel.contents import RepairedWheel
from nativepkg.wheel.request import Repaired, RepairRequest
from nativepkg.wheel.windows_closure import WindowsCollector
from nativepkg.wheel.writing import dist_info


def repair(request: RepairRequest, session: Session) -> Repaired:
    """Repair a wheel for Windows or Linux. Nothing is written unless the result passes."""
    if os.path.lexists(request.output) and not request.output.is_dir():
        raise NativepkgError(
            f"`{request.output}` is not a folder", "give `-w` a folder to write into"
        )
    tags = tags_in_name(request.wheel)

    def attempt() -> Repaired:
        with session.scope():
            if request.wheel.is_file() and tags and "linux" in tags.platform:
                from nativepkg.wheel.linux import repair_for_linux

                return repair_for_linux(request, session)
            return _repair_for_windows(request, session)

    return retry_after_cache_repair(attempt, session.progress)


def _repair_for_windows(request: RepairRequest, session: Session) -> Repaired:
    tree = session.cleanup.enter_context(open_path(request.wheel)).tree
    info = dist_info(request.wheel, tree)
    environment = SiteEnvironment(request.wheel, tree, request.settings, session)
    additions = WindowsCollector(request, environment).collect()
    wheel = RepairedWheel(request, environment, info, additions)
    # Recipes know a library by its own name, so a first check comes before the renaming.
    if additions.items and not (report := wheel.check(environment.target)).ok:
        return Repaired(*request.name_and_version, report, (), {})
    return wheel.finish(request.wheel.name, environment.target)
