"""The installed packages that extend a program by putting files into its folders."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from nativepkg.origins.environment import Environment
from nativepkg.origins.package import OriginPackage
from nativepkg.util.text import base_name, folder_of, matches


def own_folder(name: str, shared: Sequence[str]) -> str | None:
    """The package's folder around a file: `share/NAME` for `share/NAME/data/file`."""
    parts = name.split("/")
    depths = (n for n in range(len(parts) - 2, 0, -1) if matches("/".join(parts[:n]), shared))
    return next(("/".join(parts[: depth + 1]) for depth in depths), None)


def add_ons(
    environment: Environment,
    family: Collection[OriginPackage],
    shared: Sequence[str],
    modules: Sequence[str],
) -> dict[OriginPackage, tuple[str, ...]]:
    """The relatives of a program's packages that fill its folders, each with those folders.

    A folder that other packages fill too, such as `share/locale`, is not the program's. Files
    that fit `modules` are an interpreter's packages, of which a program imports only some.
    """

    def folders_of(package: OriginPackage) -> set[str]:
        inside = {f"{folder_of(name)}/x" for name in package.files}  # One file for each folder.
        found = (own_folder(name, shared) for name in inside if not matches(name, modules))
        return set(filter(None, found))

    relatives = {p: folders_of(p) for p in environment.relatives(family) if p not in family}
    filled = {folder for package in family for folder in folders_of(package)} if relatives else ()
    names = {name for package in family for name in (package.name, package.source)}
    known = {name for package in (*family, *relatives) for name in package.files}
    own = {
        folder
        for folder in set().union(*relatives.values())
        if folder in filled or base_name(folder) in names
        if not has_other_owners(environment, folder, known)
    }
    return {
        package: tuple(sorted(f"{folder}/" for folder in folders & own))
        for package, folders in relatives.items()
        if folders & own
    }


def has_other_owners(environment: Environment, folder: str, known: Collection[str]) -> bool:
    """Whether a package has a file below the folder that is not among the `known` ones."""
    walked = os.walk(environment.prefix / folder)
    files = (Path(top, name) for top, _, names in walked for name in names)
    others = (f for f in files if f.relative_to(environment.prefix).as_posix() not in known)
    return any(environment.owner_among([file]) for file in others)
