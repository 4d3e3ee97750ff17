"""The environment variables that a bundle's launchers set."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from nativepkg.bundle.unimported.package_files import package_facts

BUNDLE = "{bundle}"
"""Stands for the bundle's folder in a value."""
_IN_BUNDLE = re.compile(r"\{bundle\}([^:;{]*)")
_IN_PREFIX = re.compile(r"\{prefix\}([^:;\s]*)")
_SEARCH_PATH = re.compile(r"(PATHS?|DIRS)(_|$)")


class Precedence(StrEnum):
    """What becomes of a value that the customer has set. `launcher.c` reads these signs."""

    REPLACE = "="
    DEFAULT = "?"
    PREPEND = "+"


class Variable(NamedTuple):
    """A variable that a launcher sets."""

    name: str
    value: str
    precedence: Precedence
    if_unset: str = ""
    """On Linux, the default that stands in for the customer's value when prepending."""
    unless_file: str = ""
    """On Linux, the variable is not set if the customer's system has this file."""


def variable(name: str, value: str) -> Variable:
    """A path into the bundle wins: the customer's leads to the files of some other version.

    A search path that the whole system shares keeps the customer's folders, after the bundle's.
    """
    if name.upper() == "PATH":
        return Variable(name, value, Precedence.PREPEND)
    if default := package_facts()["search_paths"].get(name):
        return Variable(name, value, Precedence.PREPEND, default)
    return Variable(name, value, Precedence.REPLACE if BUNDLE in value else Precedence.DEFAULT)


def from_recipe(env: Mapping[str, str], nested_in: str, paths: Collection[str]) -> list[Variable]:
    """The recipe's variables. They follow the recipe's files where those were moved.

    One that only fits the bundle's `paths` as it is written, as for a package's data, stays.
    """

    def holds(path: str) -> bool:
        return any(f"{other}/".startswith(f"{path}/") for other in paths)

    def moved(match: re.Match[str]) -> str:
        path = match[1].replace("\\", "/").strip("/")
        stays = holds(path) and not holds(f"{nested_in}/{path}")
        return _in_bundle("" if stays else nested_in) + match[1]

    return [variable(name, _IN_BUNDLE.sub(moved, value)) for name, value in env.items()]


def from_activation(name: str, value: str, shipped: Callable[[str], str | None]) -> Variable | None:
    """A variable of an activation script, or None if nothing that it names has shipped.

    `shipped` gives the path in the bundle for a path below the prefix.
    """
    paths = {below: shipped(below.strip("/")) for below in _IN_PREFIX.findall(value)}
    if paths and all(path is None for path in paths.values()):
        return None

    def moved(match: re.Match[str]) -> str:
        path = paths[match[1]]
        end = "/" if match[1].endswith("/") else ""
        return BUNDLE + match[1] if path is None else _in_bundle(path) + end

    return variable(name, _IN_PREFIX.sub(moved, value))


def combined(variables: Iterable[Variable], separator: str) -> list[Variable]:
    """One of each name. A search path gets the folders of all, and any other keeps the first."""
    by_name: dict[str, Variable] = {}
    for later in variables:
        first = by_name.setdefault(later.name, later)
        if _SEARCH_PATH.search(later.name):
            folders = dict.fromkeys([*first.value.split(separator), *later.value.split(separator)])
            by_name[later.name] = first._replace(value=separator.join(folders))
    return list(by_name.values())


def leads_to(variable: Variable, path: str) -> bool:
    """Whether a variable other than PATH holds a path of the bundle, or a folder above it."""
    folders = (below.replace("\\", "/").rstrip("/") for below in _IN_BUNDLE.findall(variable.value))
    is_above = any(f"/{path}/".startswith(f"{folder}/") for folder in folders)
    return is_above and variable.name.upper() != "PATH"


def _in_bundle(path: str) -> str:
    return f"{BUNDLE}/{path}" if path else BUNDLE
