"""`[sdk]`: what a program that builds against a library has to know."""

import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated

from nativepkg.recipe.knowledge import InnerPath, inner_folder
from nativepkg.recipe.library import Library
from nativepkg.recipe.schema import Key, read
from nativepkg.recipe.table import Table
from nativepkg.recipe.variant import Choice, read_choices
from nativepkg.util.frozen import frozen
from nativepkg.util.text import decode


def _read_folder_pairs(table: Table, key: str) -> dict[str, str]:
    pairs = table.table(key)
    return dict(_folder_pair(pairs, name) for name in pairs.data)


def _folder_pair(pairs: Table, name: str) -> tuple[str, str]:
    pairs.required(name)
    return pairs.parsed(name, lambda origin: (inner_folder(name), inner_folder(origin)))[0]


@frozen()
class Usage:
    """How to compile and link. Paths are relative to the SDK, and absent ones are skipped."""

    include: tuple[InnerPath, ...] = ("include",)
    link: tuple[str, ...] = ()
    """Libraries by their bare names, in link order."""
    whole: tuple[str, ...] = ()
    """Those that register things as they load, so a static build must link all of them."""
    cuda_if: str | None = None
    """The library that a static build only has with CUDA."""
    cuda_link: tuple[str, ...] = ()
    """NVIDIA's libraries that it then needs."""
    standard: Annotated[tuple[Choice, ...], Key(read=read_choices)] = ()
    msvc: tuple[str, ...] = ()
    gcc: tuple[str, ...] = ()
    abi_from: InnerPath | None = None
    """A file that names libstdc++'s ABI, unless that is the new one."""
    version_from: tuple[InnerPath, ...] = ()
    """Files whose first three-part number is the release."""
    cmake: str | None = None
    """Its name for `find_package`."""
    needs: Mapping[str, str] = field(default_factory=dict)
    """Files that a whole SDK has, each with what to do without it."""
    from_source: Annotated[Mapping[str, str], Key(read=_read_folder_pairs)] = field(
        default_factory=dict
    )
    """Folders of the SDK, each with the folder of the release's source code that completes it."""
    operators: Path | None = None
    """The description of a header to generate from the library's operators."""

    def release_in(self, prefix: Path) -> tuple[str, str | None] | None:
        """Reads the version of an SDK on disk, and the CUDA release that it is for."""
        for file in (prefix / name for name in self.version_from):
            text = decode(file.read_bytes(), "replace") if file.is_file() else ""
            if found := re.search(r"(\d+\.\d+\.\d+)(?:\+cu(\d+)(\d))?", text):
                return found[1], f"{found[2]}.{found[3]}" if found[2] else None
        return None


def usage_of(library: Library) -> Usage:
    """Reads a library's `[sdk]`. By default, a program links the library of the recipe's name."""
    table = library.sdk
    operators = table.string("operators")
    return read(
        Usage,
        table,
        link=table.strings("link") or (library.name,),
        operators=table.file.parent / operators if operators else None,
    )
