"""Telling when `APP` is a package or a conda recipe, in place of a program."""

import os
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.conda import CONDA_SUFFIXES
from nativepkg.recipe.application import Application, Pattern
from nativepkg.recipe.package import FILE_NAME, name_part
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import package_name, parse_spec, registry_of
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError

_RECIPES = ("meta.yaml", "recipe.yaml", "recipe/meta.yaml", "recipe/recipe.yaml")


class NoProgramsError(NativepkgError):
    """A package holds no compiled program."""


class RecipeOutput(NamedTuple):
    """One of the packages that a conda recipe gave."""

    path: Path
    recipe: Path
    siblings: tuple[Path, ...]
    """The recipe's other outputs, which it may depend on."""
    label: str
    """Its name, followed by its build where the recipe has several variants of it."""
    version: str | None
    """A version that tells such variants apart."""


def names_package(text: str) -> bool:
    """Whether an entry of `programs` stands for the programs of a package."""
    return bool(registry_of(text)) or text.lower().endswith(CONDA_SUFFIXES)


def conda_recipe(app: str) -> Path | None:
    """The `meta.yaml` or `recipe.yaml` that `APP` is, or holds in place of a recipe of ours."""
    path = Path(app)
    if os.path.isfile(path):
        return path if path.suffix.lower() in (".yaml", ".yml") else None
    if os.path.isfile(path / FILE_NAME):
        return None
    return next((path / name for name in _RECIPES if os.path.isfile(path / name)), None)


def package_application(app: str) -> Application | None:
    """The application for `conda:MATCHSPEC`, `pypi:REQUIREMENT` or a conda package's file."""
    path = Path(app)
    if registry_of(app) and not os.path.lexists(app):
        spec = parse_spec(app)
        programs = (Pattern(str(spec), "", app),)
        return Application(package_name(spec.name), None, Path(), programs=programs)
    if recipe := conda_recipe(app):
        raise NativepkgError(
            f"`{recipe}` is a conda recipe, which only `bundle` and `lock` take, as the only APP",
            "build it first, and name the package's file",
        )
    if not (names_package(app) and path.is_file()):
        return None
    from nativepkg.archive.conda import read_record, scan_package

    record = read_record(scan_package(path).info, path)
    platform = None if record.subdir == "noarch" else platforms.named(record.subdir).name
    return Application(
        name_part(record.name), None, path.parent,
        programs=(Pattern(path.name, "", app),), settings=Settings(platform),
    )  # fmt: skip
