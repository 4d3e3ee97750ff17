"""The packages of a conda recipe that become bundles."""

import re
from pathlib import Path

from nativepkg.archive.conda import read_record, scan_package
from nativepkg.build.conda_recipe import build_conda_recipe
from nativepkg.bundle.apps.package_programs import COMMANDS
from nativepkg.bundle.apps.package_specs import RecipeOutput
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Variant
from nativepkg.sources.session import Session
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import matches, quoted


def recipe_variant(settings: Settings) -> Variant:
    """A conda recipe is built for this machine's platform, unless another is asked for."""
    from rattler import Subdir

    return settings.variant(settings.platform or platforms.named(str(Subdir.current())).name)


def built_packages(recipe: Path, variant: Variant, session: Session) -> list[RecipeOutput]:
    """Build a recipe, and return the packages that may have programs."""
    scans = {path: scan_package(path) for path in build_conda_recipe(recipe, variant, session)}
    records = {path: read_record(scan.info, path) for path, scan in scans.items()}
    is_windows, found = platforms.EVERY[variant.platform].is_windows, []
    for path, record in records.items():
        commands = (
            name for name in (*scans[path].files, *scans[path].links) if matches(name, COMMANDS)
        )
        if not any(name.lower().endswith(".exe") or not is_windows for name in commands):
            continue
        siblings = tuple(other for other in records if records[other].name != record.name)
        label, version = record.name, None
        if len(records) - len(siblings) > 1:
            # A new build number is no new variant.
            label += "-" + re.sub(r"_\d+$", "", record.build)
            version = f"{record.version}+{record.build}"
        found.append(RecipeOutput(path, recipe, siblings, label, version))
    if not found:
        raise NativepkgError(
            f"`{recipe}` puts no program into {quoted(path.name for path in records)}",
            "have it install one into `bin`, or into `Library/bin` for Windows",
        )
    return found
