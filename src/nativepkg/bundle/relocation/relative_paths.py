"""Rewriting the relative paths that lead through Debian's folder for one machine's libraries."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from nativepkg.bundle.contents import BundleContents, Item
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.linux.patching import Replacement, with_replacements
from nativepkg.bundle.relocation.shipped_paths import ShippedPaths
from nativepkg.cache.cache import Cache
from nativepkg.origins.package import Manager

_THROUGH_TRIPLE = re.compile(rb"\.\./lib/(\w+-linux-gnu)/([\w.+-]+)")


def skip_machine_folders(
    contents: BundleContents,
    shipped: ShippedPaths,
    why_unchanged: Callable[[Item], str | None],
    cache: Cache,
) -> int:
    """Make `../lib/x86_64-linux-gnu/NAME` lead to `../lib/NAME`, if that is where it ships.

    Returns how many files changed.
    """
    edited = 0
    for item, _, environment, _ in installed_files(contents):
        if environment.manager is not Manager.DEB:
            continue
        data, replacements = item.entry.read(), []
        for match in _THROUGH_TRIPLE.finditer(data):
            triple, name = map(os.fsdecode, match.groups())
            is_whole = data[match.start() - 1] == 0  # So it is no entry of a run path.
            path = shipped.path_of(environment, f"usr/lib/{triple}/{name}")
            if is_whole and path and path.split("/")[-2:] == ["lib", name]:
                here = (b"./" * len(triple))[: len(triple)]
                replacements.append(Replacement(match.start(1), len(triple), here))
        if replacements and not why_unchanged(item):
            contents.put(replace(item, entry=with_replacements(item.entry, replacements, cache)))
            edited += 1
    return edited
