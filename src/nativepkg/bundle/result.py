"""What `bundle` returns. These classes are public through `nativepkg.api`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from nativepkg.check.report import Report
from nativepkg.recipe.manifest import Component
from nativepkg.recipe.variant import Variant
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen


@frozen()
class BundledFile:
    """One file of a bundle, with where it came from and why it ships."""

    path: str
    size: int
    sha256: str
    origin: str
    kind: str
    reason: str
    package: Component | None = None
    """None for the application's own files, and for licence texts."""


@frozen()
class VariantResult:
    """One of the bundles of a run with several, or the error that prevented it."""

    platform: str
    cuda: str | None
    config: str
    package: str | None = None
    """Which package of a conda recipe it is."""
    bundle: "Bundle | None" = None
    error: NativepkgError | None = None

    def __str__(self) -> str:
        variant = Variant(self.platform, self.cuda, self.config)
        return f"{self.package}, {variant}" if self.package else str(variant)

    @property
    def ok(self) -> bool:
        return bool(self.bundle and self.bundle.ok)

    def to_json(self) -> dict[str, Any]:
        """One item of `variants` in the JSON."""
        return {
            **{key: getattr(self, key) for key in ("platform", "cuda", "config", "package", "ok")},
            "bundle": self.bundle and self.bundle.to_json(),
            "error": self.error and self.error.message,
            "help": self.error and self.error.help,
        }


@frozen()
class BundledPack:
    """One pack of a release."""

    name: str
    label: str
    optional: bool
    paths: tuple[Path, ...]
    """Its zip or the parts of it, or without zips the installer's programs for it."""
    size: int
    """The bytes to download."""
    new: bool
    """The release `update_from` does not have it."""


@frozen()
class Bundle:
    """The report on a bundle, and what was written."""

    name: str
    version: str
    report: Report
    files: tuple[BundledFile, ...]
    outputs: dict[str, list[Path]]
    """By format. Like `files`, empty if the report is not ok: then nothing was written."""
    sbom: Path | None = None
    checksums: Path | None = None
    recipe_lines: tuple[str, ...] = ()
    """TOML for `[bundle]` that ships what `learn` added, without a run."""
    variants: tuple[VariantResult, ...] = ()
    """Only for a run with several. `outputs` then joins theirs, and `ok` means that all are."""
    packs: tuple[BundledPack, ...] = ()
    update_from: str | None = None
    """With packs, the highest of the lower versions that lie in the output folder."""

    @property
    def ok(self) -> bool:
        return self.report.ok

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        variants = {"variants": [each.to_json() for each in self.variants]} if self.variants else {}
        return self.report.to_json() | {
            **variants,
            "name": self.name,
            "version": self.version,
            "files": list(map(asdict, self.files)),
            "outputs": {name: list(map(str, paths)) for name, paths in self.outputs.items()},
            "sbom": self.sbom and str(self.sbom),
            "checksums": self.checksums and str(self.checksums),
            "recipe_lines": list(self.recipe_lines),
            "packs": [asdict(pack) | {"paths": list(map(str, pack.paths))} for pack in self.packs],
            "update_from": self.update_from,
        }
