"""An SDK on disk, and where its parts are."""

import re
from dataclasses import field
from functools import cached_property
from pathlib import Path

from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.library import Library
from nativepkg.recipe.usage import Usage, usage_of
from nativepkg.recipe.variant import Variant
from nativepkg.util.frozen import frozen
from nativepkg.util.platforms import EVERY

_FOLDERS = ("lib", "lib/{machine}", "lib64", "bin", "bin/{machine}", "bin/{triple}", ".")


@frozen()
class Sdk:
    """A prefix with a library's headers and binaries."""

    library: Library
    version: str
    variant: Variant
    prefix: Path
    catalog: Catalog = field(repr=False)

    @cached_property
    def usage(self) -> Usage:
        """The `[sdk]` table of its recipe."""
        return usage_of(self.library)

    def __str__(self) -> str:
        return f"{self.library.name} {self.version}"

    @property
    def is_windows(self) -> bool:
        return EVERY[self.variant.platform].is_windows

    @property
    def include_folders(self) -> list[Path]:
        return [self.prefix / name for name in self.usage.include if (self.prefix / name).is_dir()]

    @cached_property
    def files(self) -> list[Path]:
        """The files in the folders that usually hold libraries."""
        platform = EVERY[self.variant.platform]._asdict()
        folders = (self.prefix / folder.format(**platform) for folder in _FOLDERS)
        return [file for folder in folders if folder.is_dir() for file in sorted(folder.iterdir())]

    def shared(self, name: str) -> Path | None:
        """The DLL or shared object for a bare library name."""
        return self._find(name, r"\.dll" if self.is_windows else r"\.so(\.\d+)*")

    def linkable(self, name: str) -> Path | None:
        """The file to give the linker for a bare library name."""
        if self.is_windows:
            return self._find(name, r"\.lib") or self._find(name, r"(\.dll)?\.a")
        return self.shared(name) or self._find(name, r"\.a")

    @cached_property
    def linked(self) -> dict[str, Path]:
        """The recipe's libraries to link that this SDK has, by bare name."""
        return {name: file for name in self.usage.link if (file := self.linkable(name))}

    def _find(self, name: str, ending: str) -> Path | None:
        pattern = re.compile(f"(lib)?{re.escape(name)}{ending}", re.IGNORECASE)
        return next((file for file in self.files if pattern.fullmatch(file.name)), None)
