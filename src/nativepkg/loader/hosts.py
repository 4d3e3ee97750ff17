"""The libraries that `--against` names."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import not_found, open_path
from nativepkg.archive.tree import Tree
from nativepkg.loader.operating import OperatingSystem, operating_system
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
    """By `OperatingSystem.key`, with what named each. The first and shallowest of a name wins."""
    hosted: dict[str, tuple[str, Entry]] = {}
    os = operating_system(catalog.os)
    for item in against:
        if Path(item).exists():
            label, entries = item, _on_disk(Path(item), os, stack)
        elif (
            "/" in item
            or "\\" in item
            or os.has_binary_name(item)
            or item.lower().endswith((".zip", ".whl"))
        ):
            raise not_found(Path(item))
        else:
            label, entries = _fetched(item, catalog, variant, progress, offline)
        for path in sorted(entries, key=lambda path: path.count("/")):
            if os.is_binary(path, entries[path]):
                hosted.setdefault(os.key(base_name(path)), (label, entries[path]))
    return hosted


def _on_disk(path: Path, os: OperatingSystem, stack: ExitStack) -> dict[str, Entry]:
    """An `.exe` stands for the libraries beside it, and a library for itself under any name."""
    opened = stack.enter_context(open_path(path, lambda _: os.is_exact))
    entries = _files(opened.tree, opened.tree.paths())
    if not opened.only or opened.only.lower().endswith(".exe"):
        return entries
    return {name: entry for name, entry in entries.items() if entry is entries[opened.only]}


def _files(tree: Tree, paths: Iterable[str]) -> dict[str, Entry]:
    return {path: tree.entries.get(path) or tree.entries[tree.find(path) or ""] for path in paths}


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
    return str(package.pin), _files(package.tree, paths)
