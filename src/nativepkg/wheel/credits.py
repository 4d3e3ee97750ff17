"""The licences and bill of materials of a repaired wheel, and requirements to use instead."""

from collections.abc import Sequence
from dataclasses import replace

from nativepkg.archive.entry import Entry, MemoryEntry
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.licences.texts import add_licences
from nativepkg.bundle.output.payload import with_manifest
from nativepkg.cache.cache import Cache
from nativepkg.formats.sbom import sbom
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.manifest import Manifest
from nativepkg.recipe.variant import Variant, cuda_releases
from nativepkg.util.progress import Progress
from nativepkg.util.text import base_name


def licences(items: Sequence[Item], info: str, catalog: Catalog, progress: Progress) -> list[Item]:
    """The licence texts for `items`, which must not have been renamed yet."""
    contents = BundleContents()
    for item in items:
        contents.put(item)
    add_licences(contents, catalog, progress, "to `license-files` in your `pyproject.toml`")
    texts = (item for item in contents.items.values() if item.kind == FileKind.LICENCE)
    return [replace(item, path=f"{info}/{item.path}") for item in texts]


def bill(
    items: Sequence[Item], header: Manifest, catalog: Catalog, cache: Cache
) -> tuple[Manifest, Entry]:
    """A manifest of `items`, and the CycloneDX file that is made from it."""
    manifest = with_manifest(items, header, cache)[1]
    return manifest, MemoryEntry(sbom(manifest, catalog))


def instead_of_vendoring(items: Sequence[Item], catalog: Catalog, variant: Variant) -> list[str]:
    """The requirements that would bring the CUDA libraries among `items`."""
    named = [
        (item, recipe) for item in items if (recipe := catalog.recipe_match(base_name(item.path)))
    ]
    parts = [(item, recipe) for item, recipe in named if recipe.library.choose == "cuda"]
    ranges = (recipe.provides.cuda_releases(base_name(item.path)) for item, recipe in parts)
    releases = (variant.cuda_releases or cuda_releases("")).intersection(*filter(None, ranges))
    found = {}
    for item, (library, provides) in parts:
        package = item.location.package if item.location else None
        exact = package is not None and package.release.library is library
        sources = [s for s in library.sources if s.pypi_project and s.when.cuda_releases & releases]
        if package and package.release.source in sources:
            sources = [package.release.source]
        if len(sources) == 1 and provides.fetchable:
            versions = f"=={package.pin.version}" if package and exact else provides.versions
            found[library.name] = sources[0].target + versions
    return sorted(found.values())
