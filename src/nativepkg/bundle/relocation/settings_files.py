"""Making the paths relative in a shipped settings file that a recipe describes, as `qt.conf`."""

import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.entry import MemoryEntry
from nativepkg.bundle.contents import BundleContents, Item
from nativepkg.bundle.relocation.shipped_paths import ShippedPaths
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.knowledge import SettingsFile
from nativepkg.util.text import base_name, folder_of

_SETTING = re.compile(r"^([ \t]*([^=;\s]+)[ \t]*=[ \t]*)([^\r\n]*)", re.MULTILINE)


def make_settings_relative(
    contents: BundleContents, shipped: ShippedPaths, catalog: Catalog
) -> None:
    """Rewrite the paths into environments in such files, unless they are the user's own."""
    described = {
        settings.file.lower(): settings
        for library in catalog.libraries.values()
        for settings in library.plugins.settings
        if settings.keys
    }
    for item in list(contents.items.values()):
        settings = described.get(base_name(item.path).lower())
        if settings and item.owner and (data := _relative(item, settings, shipped)):
            contents.put(replace(item, entry=MemoryEntry(data)))


def _relative(item: Item, settings: SettingsFile, shipped: ShippedPaths) -> bytes | None:
    """The first key starts from the file's folder, and every other one from the first."""
    text, first = item.entry.read().decode("utf-8", "surrogateescape"), settings.keys[0][0].lower()
    section = re.search(rf"(?ims)^\W?\[{re.escape(settings.section)}\](.*?)(?=^\[|\Z)", text)
    if not section:
        return None
    values = {key.lower(): value for _, key, value in _SETTING.findall(section[1])}
    top = _place(values.get(first, ""), shipped)
    if top is None:
        return None

    def moved(setting: re.Match[str]) -> str:
        if (place := _place(setting[3], shipped)) is None:
            return setting[0]
        start = folder_of(item.path) if setting[2].lower() == first else top
        return setting[1] + posixpath.relpath(f"/{place}", f"/{start}")

    text = text[: section.start(1)] + _SETTING.sub(moved, section[1]) + text[section.end(1) :]
    return text.encode("utf-8", "surrogateescape")


def _place(value: str, shipped: ShippedPaths) -> str | None:
    """Where in the bundle a value leads, if it is an absolute path into an environment."""
    value = value.strip().strip('"').replace("\\", "/")
    if os.path.isabs(value) and "\0" not in value:
        path = Path(os.path.realpath(value))
        for environment in shipped.environments:
            if path.is_relative_to(environment.prefix):
                return shipped.place_of(
                    environment, path.relative_to(environment.prefix).as_posix()
                )
    return None
