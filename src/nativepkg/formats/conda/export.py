"""The folder of an exported conda-build recipe. Each export adds its variant, or replaces it."""

import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path

from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.cache.cache import Cache
from nativepkg.formats.conda.meta_yaml import (
    FINISH,
    HEADING,
    PREFIX,
    Variant,
    finishing_script,
    recipe_files,
    variant_of,
)
from nativepkg.formats.conda.package import CondaPackage, CondaRelease
from nativepkg.formats.folder import is_as_shipped
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import move, set_aside, write_atomically
from nativepkg.util.progress import Progress

_VARIANTS = "variants"


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Export the package as a conda-build recipe."""
    assert isinstance(release, CondaRelease)
    export = RecipeExport(output.path, release.package, output.cache, output.progress)
    output.add_folder(export)
    return [export.target]


class RecipeExport:
    """One export of a recipe. The caller holds the output folder's lock."""

    def __init__(
        self, output: Path, package: CondaPackage, cache: Cache, progress: Progress
    ) -> None:
        self._package, self._cache, self._variant = package, cache, variant_of(package)
        self._progress = progress
        self.target = output / f"{package.record.name}-{package.record.version}-conda-recipe"
        self._temporary = self.target.with_name(f".{self.target.name}.draft")

    def prepare(self) -> None:
        """Write the export under a hidden name."""
        key, package = self._variant["key"], self._package
        variants = sorted(
            [*self._other_variants(), self._variant], key=lambda variant: variant["key"]
        )
        self.discard()
        folder = self._temporary / _VARIANTS / key
        sums = {}
        for top, files in ((folder / PREFIX, package.payload), (folder, package.licences)):
            for file in (file for file in files if file.entry.link is None):
                sums[(top / file.path).relative_to(self._temporary).as_posix()] = (
                    file.content.sha256
                )
                (top / file.path).parent.mkdir(parents=True, exist_ok=True)
                with (top / file.path).open("wb") as stream:
                    stream.writelines(file.verified_chunks(self._cache))
                (top / file.path).chmod(file.mode & 0o777)
        if script := finishing_script(package):
            write_atomically(folder / FINISH, script)
            sums[f"{_VARIANTS}/{key}/{FINISH}"] = hashlib.sha256(script).hexdigest()
        texts = recipe_files(package.record.name, package.record.version, variants)
        texts[f"{_VARIANTS}/{key}.json"] = json.dumps(
            self._variant | {"files": sums}, indent=1
        ).encode()
        for name, text in texts.items():
            write_atomically(self._temporary / name, text)

    def _other_variants(self) -> list[Variant]:
        meta = self.target / "meta.yaml"
        if self.target.exists() and not (
            meta.is_file() and meta.read_bytes().startswith(HEADING.encode())
        ):
            raise NativepkgError(
                f"`{self.target}` exists, and is no recipe that nativepkg exported",
                "move it away, or choose another `-o`",
            )
        files = (self.target / _VARIANTS).glob("*.json")
        return [_read(file) for file in files if file.stem != self._variant["key"]]

    def cancel(self) -> None:
        """An export is small enough to run to its end."""

    def commit(self) -> None:
        """Move it into the recipe's folder, beside the other variants."""
        if not self.target.exists():
            move(self._temporary, self.target)
            return
        folder = Path(_VARIANTS, self._variant["key"])
        (self.target / _VARIANTS).mkdir(exist_ok=True)
        self._keep_edits(folder)
        if (self.target / folder).exists():
            move(self.target / folder, self._temporary / "outdated")
        move(self._temporary / folder, self.target / folder)
        for file in [*self._temporary.glob(f"{_VARIANTS}/*.json"), *self._temporary.glob("*.*")]:
            move(file, self.target / file.relative_to(self._temporary))

    def _keep_edits(self, folder: Path) -> None:
        """Keep a copy of what this export would replace, and no export wrote."""
        written = self._earlier_sums()
        texts = (self.target / file.name for file in self._temporary.glob("*.*"))
        aside = None
        for file in sorted([*texts, *(self.target / folder).rglob("*")]):
            inner = file.relative_to(self.target)
            if file.is_file() and not is_as_shipped(file, written.get(inner.as_posix(), "")):
                if aside is None:
                    (empty := self.target.with_name(f"{self._temporary.name}.kept")).mkdir(
                        exist_ok=True
                    )
                    aside = set_aside(empty, self.target.name)
                    self._progress.say(f"copied files that were added or edited to {aside}")
                (aside / inner).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, aside / inner)

    def _earlier_sums(self) -> dict[str, str]:
        variants = []
        for file in (self.target / _VARIANTS).glob("*.json"):
            with suppress(NativepkgError):
                variants.append(_read(file))
        variants.sort(key=lambda variant: variant["key"])
        texts = recipe_files(self._package.record.name, self._package.record.version, variants)
        sums = {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}
        return sums | {
            path: s for variant in variants for path, s in variant.get("files", {}).items()
        }

    def discard(self) -> None:
        """Remove whatever is left under the hidden name."""
        shutil.rmtree(self._temporary, ignore_errors=True)


def _read(file: Path) -> Variant:
    try:
        variant: Variant = json.loads(file.read_bytes())
        recipe_files("a", "0", [variant])
        variant.get("files", {}).items()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NativepkgError(
            f"`{file}` is damaged", "delete it, and export that variant again"
        ) from None
    return variant
