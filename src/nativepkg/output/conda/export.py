"""The folder of an exported conda-build recipe. Each export adds its variant, or replaces it."""

import json
import shutil
from pathlib import Path

from nativepkg.errors import NativepkgError
from nativepkg.files import move, write_whole
from nativepkg.output.conda.meta_yaml import HEADING, PREFIX, Variant, recipe_files, variant_of
from nativepkg.output.conda.package import CondaPackage
from nativepkg.store.cache import Cache

_VARIANTS = "variants"


class RecipeExport:
    """Prepared under a hidden name. The caller holds the output folder's lock."""

    def __init__(self, output: Path, package: CondaPackage, cache: Cache) -> None:
        self._package, self._cache, self._variant = package, cache, variant_of(package)
        self.target = output / f"{package.record.name}-{package.record.version}-conda-recipe"
        self._draft = self.target.with_name(f".{self.target.name}.draft")

    def prepare(self) -> None:
        key, package = self._variant["key"], self._package
        variants = sorted([*self._other_variants(), self._variant], key=lambda one: one["key"])
        self.discard()
        folder = self._draft / _VARIANTS / key
        for top, files in ((folder / PREFIX, package.payload), (folder, package.licences)):
            for file in files:
                (top / file.path).parent.mkdir(parents=True, exist_ok=True)
                with (top / file.path).open("wb") as stream:
                    stream.writelines(file.verified_chunks(self._cache))
                (top / file.path).chmod(0o755 if file.path.lower().endswith(".exe") else 0o644)
        texts = recipe_files(package.record.name, package.record.version, variants)
        texts[f"{_VARIANTS}/{key}.json"] = json.dumps(self._variant, indent=1).encode()
        for name, text in texts.items():
            write_whole(self._draft / name, text)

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

    def commit(self) -> None:
        if not self.target.exists():
            move(self._draft, self.target)
            return
        folder = Path(_VARIANTS, self._variant["key"])
        (self.target / _VARIANTS).mkdir(exist_ok=True)
        if (self.target / folder).exists():
            move(self.target / folder, self._draft / "outdated")
        move(self._draft / folder, self.target / folder)
        for file in [*self._draft.glob(f"{_VARIANTS}/*.json"), *self._draft.glob("*.*")]:
            move(file, self.target / file.relative_to(self._draft))

    def discard(self) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)


def _read(file: Path) -> Variant:
    try:
        variant: Variant = json.loads(file.read_bytes())
        recipe_files("a", "0", [variant])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NativepkgError(
            f"`{file}` is damaged", "delete it, and export that variant again"
        ) from None
    return variant
