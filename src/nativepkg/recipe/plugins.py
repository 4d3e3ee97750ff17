"""`[plugins]`: where a library keeps the parts that it loads from subfolders."""

from typing import NamedTuple

from nativepkg.recipe.table import Table


class SettingsFile(NamedTuple):
    """An INI file beside the program that moves the folder of the plugins."""

    file: str
    section: str
    keys: tuple[tuple[str, str], ...]
    """Each with its default. Their values, each below the one before, make up the folder."""


class Plugins(NamedTuple):
    roots: tuple[str, ...]
    """The folders of a package or an SDK that hold `folders`."""
    folders: tuple[str, ...]
    """One for each kind of plugin. A plugin works from that folder below the program."""
    settings: tuple[SettingsFile, ...]


def parse_plugins(table: Table) -> Plugins:
    table.only("roots", "folders", "settings")
    settings = tuple(map(_parse_settings, table.tables("settings")))
    return Plugins(table.paths("roots"), table.paths("folders"), settings)


def _parse_settings(table: Table) -> SettingsFile:
    keys = table.only("file", "section", "keys").table("keys")
    defaults = tuple((key, keys.required(key)) for key in keys.data)
    return SettingsFile(table.required("file"), table.required("section"), defaults)
