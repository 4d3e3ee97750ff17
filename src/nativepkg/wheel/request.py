"""What a repair is asked to do, and what it reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nativepkg.bundle.result import Bundle
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Spec
from nativepkg.util.frozen import frozen


class RepairRequest(NamedTuple):
    """A wheel to repair, the folder to write to, and where libraries may come from."""

    wheel: Path
    output: Path
    settings: Settings
    specs: Sequence[Spec] = ()
    search: Sequence[Path] = ()

    @property
    def name_and_version(self) -> tuple[str, str]:
        """The project and its version, spelled as in the wheel's file name."""
        name, version, *_ = self.wheel.stem.split("-")
        return name, version


@frozen()
class Repaired(Bundle):
    """The result of a repair. Its `files` are those that were added."""

    patched: tuple[str, ...] = ()
    alternative: tuple[str, ...] = ()
    """Requirements that would take the place of vendored files."""
    rewritten: bool = False
    """The wheel may differ though nothing was added, for example in its tags."""

    def to_json(self) -> dict[str, Any]:
        more = {"patched": list(self.patched), "alternative": list(self.alternative)}
        return super().to_json() | more
