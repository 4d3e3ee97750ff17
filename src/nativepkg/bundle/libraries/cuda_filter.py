"""Keeping the CUDA libraries of a bundle to one release, wherever copies of them lie."""

from collections.abc import Callable, Iterable
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.binary.facts import Binary
from nativepkg.bundle.build_folder.leftovers import vendored_for
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.locations import Found, SearchLocation
from nativepkg.bundle.libraries.sdk import cuda_around
from nativepkg.check.families import cuda_of, supports_cuda
from nativepkg.loader.binaries import BinaryCache
from nativepkg.recipe.catalog import Catalog, RecipeMatch
from nativepkg.recipe.variant import Spec, Variant, describe_cuda, in_range
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, dotted, numbers


class CudaFilter:
    """Skips copies on disk that are from another CUDA release than `--cuda`."""

    def __init__(self, variant: Variant, modules: BinaryCache, say: Callable[[str], None]) -> None:
        self._variant, self._modules, self._say = variant, modules, say
        self._verdicts: dict[Path, bool] = {}

    def accepts(self, found: Found) -> bool:
        """Whether a copy may be taken. A package's may: it was chosen for the variant."""
        match, entry = self._modules.catalog.recipe_match(base_name(found.path)), found.entry
        if not (self._variant.cuda and match and match.library.choose == "cuda"):
            return True
        if found.location.package or not isinstance(entry, DiskEntry):
            return True
        if entry.path not in self._verdicts:
            other = self._other_release(match, entry)
            self._verdicts[entry.path] = other is None
            if other:
                self._say(
                    f"skipped {found.source}: it is from CUDA {other}, not {self._variant.cuda}"
                )
        return self._verdicts[entry.path]

    def _other_release(self, match: RecipeMatch, entry: DiskEntry) -> str | None:
        """By the file itself, or else by the record of `vendor` or the toolkit around it."""
        file, wanted = entry.path, self._variant.cuda_releases
        binary = self._modules.facts(file.name, entry)[0]
        told = cuda_of(match, file.name, binary, file.resolve().name)
        if told and not supports_cuda(match, told, wanted):
            return describe_cuda(told)
        if told and told <= wanted:
            return None
        labels = vendored_for(file) or list(filter(None, [cuda_around(file.parent)]))
        asked = numbers(self._variant.cuda or "")[:2]
        fits = (
            all(a == b for a, b in zip(numbers(label), asked, strict=False)) for label in labels
        )
        return labels[0] if labels and not any(fits) else None


def carried_in(locations: Iterable[SearchLocation], catalog: Catalog) -> dict[str, Found]:
    """The main file of each CUDA library inside these packages, by the name of its recipe."""
    carried: dict[str, Found] = {}
    for location in locations:
        for name in sorted(location.names(layout(catalog.os).library_pattern), key=len):
            match = catalog.recipe_match(name)
            if match and match.library.choose == "cuda":
                carried.setdefault(match.library.name, next(location.find(name)))
    return carried


def refuse_another(spec: Spec, found: Found, binary: Binary | None) -> None:
    """Raise an error unless the copy that a package carries meets the requirement."""
    release = binary.version.release if binary else ()
    if not spec.versions or (release and _meets(release, spec)):
        return
    own = f"{spec.name} {dotted(release)}".strip()
    raise NativepkgError(
        f"{found.location.origin} comes with its own {own}, "
        f"and {spec} would mix in another release",
        f"drop the requirement on {spec.name}: the copy that it was built with is used",
    )


def _meets(release: tuple[int, ...], spec: Spec) -> bool:
    """A file gives fewer numbers than its package does, or more."""
    if len(release) >= 3 and numbers(spec.exact or "")[: len(release)] == release:
        return True
    lengths = range(min(len(release), 3), len(release) + 1)
    return any(in_range(dotted(release[:length]), spec.versions) for length in lengths)
