"""What opening any kind of input gives."""

from typing import NamedTuple

from nativepkg.check.context import InputRules
from nativepkg.loader.installation import DeclaredRoots, Installation
from nativepkg.loader.target import Target
from nativepkg.recipe.manifest import FILE_NAME, Manifest
from nativepkg.recipe.settings import Settings


class Input(NamedTuple):
    """An opened input: the arguments of `check` and `analyze`."""

    installation: Installation
    target: Target
    rules: InputRules | None = None


def with_defaults(settings: Settings, manifest: Manifest) -> Settings:
    """Take defaults from a manifest, except `config` and `cuda`, which the caller must give."""
    return settings.over(manifest.settings._replace(config=None, cuda=None))


def declared_in(manifest: Manifest | None) -> DeclaredRoots:
    """Return the roots and run-time loads that a manifest records."""
    if manifest is None:
        return DeclaredRoots()
    return DeclaredRoots(
        manifest.of_kind("program"),
        manifest.of_kind("plugin"),
        manifest.of_kind("included"),
        [(f.needed_by, f.path) for f in manifest.files if f.kind == "runtime" and f.needed_by],
        [file.path for file in manifest.files if file.incidental],
    )


def manifest_path(name: str) -> str:
    """Return where a conda package for Windows keeps its manifest."""
    return f"Library/share/{name}/{FILE_NAME}"
