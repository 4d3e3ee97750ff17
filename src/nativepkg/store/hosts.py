"""The libraries that `--against` names."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import BINARY_SUFFIXES, not_found, open_path
from nativepkg.progress import Progress
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.variant import Variant, parse_spec
from nativepkg.text import base_name


def hosted_libraries(
    against: Sequence[str],
    catalog: Catalog,
    variant: Variant,
    stack: ExitStack,
    progress: Progress,
    *,
    offline: bool,
) -> dict[str, tuple[str, Entry]]:
    """By lower-case name, with what named each. The first and shallowest of a name wins."""
    hosted: dict[str, tuple[str, Entry]] = {}
    for item in against:
        label, entries = item, {}
        if Path(item).exists():
            opened = stack.enter_context(open_path(Path(item)))
            entries = opened.tree.entries
            if opened.only and not opened.only.lower().endswith(".exe"):
                entries = {opened.only: entries[opened.only]}
        elif (
            "/" in item or "\\" in item or item.lower().endswith((*BINARY_SUFFIXES, ".zip", ".whl"))
        ):
            raise not_found(Path(item))
        else:
            label, entries = _fetched(item, catalog, variant, progress, offline)
        for path in sorted(entries, key=lambda path: path.count("/")):
            if path.lower().endswith(BINARY_SUFFIXES):
                hosted.setdefault(base_name(path).lower(), (label, entries[path]))
    return hosted


def _fetched(
    text: str, catalog: Catalog, variant: Variant, progress: Progress, offline: bool
) -> tuple[str, dict[str, Entry]]:
    from nativepkg.store.cache import Cache
    from nativepkg.store.downloads import Downloads
    from nativepkg.store.packages import Packages
    from nativepkg.store.releases import Wanted

    spec = parse_spec(text)
    packages = Packages(Downloads(Cache(), progress, offline=offline))
    (package,) = packages.open(
        [packages.release(Wanted(*catalog.named(spec.name), spec.versions, variant))]
    )
    paths = (path for folder in package.library_folders() for path in package.tree.files_in(folder))
    return str(package.pin), {path: package.tree.entries[path] for path in paths}
