"""The licence text of every library that is shipped."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from nativepkg.archive.entry import DiskEntry, MemoryEntry
from nativepkg.bundle.places import Found, Place
from nativepkg.bundle.shipment import Item, Shipment
from nativepkg.progress import Progress
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.library import Library
from nativepkg.store import gathered
from nativepkg.text import base_name, folder_of, matches

FOLDER = "licenses"
_NAMES = ("licen?e*", "copying*", "notice*", "eula*", "thirdpartynotices*")
_IN_PACKAGES = (
    *(f"{folder}{name}" for folder in ("", "*/") for name in _NAMES),
    "*.dist-info/licenses/**",
    "info/licenses/**",
)
_INNER_FOLDERS = ("bin", "lib", "x64", "x86", "arm64", "x86_64")


def add_licences(shipment: Shipment, catalog: Catalog, progress: Progress) -> None:
    covered = _add_those_of_archives(shipment, progress)
    owners: dict[str, tuple[Library | None, Place]] = {}
    for item in list(shipment.items.values()):
        known, place = catalog.known(base_name(item.path)), item.place
        if place is None or item.kind == "data" or item.origin in covered:
            continue
        if not known and _add_gathered(item, shipment, progress):
            continue
        if place.package:
            owners.setdefault(place.package.pin.name, (place.package.release.library, place))
        is_strangers = not place.package and not place.is_own
        if known:
            owners.setdefault(known.library.name, (known.library, place))
        elif is_strangers and all(place is not other for _, other in owners.values()):
            owners[PurePosixPath(item.path).stem] = (None, place)
    for name, (library, place) in owners.items():
        _add_texts(name, library, place, shipment, progress)


def _add_those_of_archives(shipment: Shipment, progress: Progress) -> set[str]:
    """Gives the origins that have their texts now."""
    covered = set()
    for place in dict.fromkeys(item.place for item in shipment.items.values()):
        if place and place.package and place.package.release.source.dependencies:
            for text in list(_of_archives(place, shipment, progress)):
                covered.add(text.origin)
                shipment.add(text)
    return covered


def _add_texts(
    name: str, library: Library | None, place: Place, shipment: Shipment, progress: Progress
) -> None:
    texts = list(_texts(name, library, place))
    if library and not texts:
        texts = [_pointer(library)]
        progress.say(
            f"found no licence text for {name}: before you ship, name one in "
            "`about.license_text` of its recipe, or in `data` of yours"
        )
    for item in texts:
        if shipment.tree.find(item.path) is None:
            item.kind, item.reason = "licence", f"the licence of {name}"
            shipment.add(item)


def _add_gathered(item: Item, shipment: Shipment, progress: Progress) -> bool:
    """A library that a build only copied is not under the licence of what was built."""
    package, path = item.place.package if item.place else None, PurePosixPath(item.path)
    texts = gathered.recorded(package, path.name) if package else {}
    if list(texts) == [gathered.NOTE]:
        progress.say(f"found no licence text for {path.name}: add it to `data` before you ship")
    for name, entry in texts.items():
        target, reason = f"{FOLDER}/{path.stem}/{name}", f"the licence of {path.name}"
        shipment.add(Item(target, entry, item.origin, item.source, "licence", reason=reason))
    return bool(texts)


def _of_archives(place: Place, shipment: Shipment, progress: Progress) -> Iterator[Item]:
    """A package that comes with its dependencies has the texts of each one that is used."""
    assert place.package
    origins = {item.origin for item in shipment.items.values() if item.place is place}
    for file, listing in zip(place.package.pin.files, place.package.listings, strict=True):
        origin, project = f"{place.origin} ({file.name})", re.split(r"-\d", file.name)[0]
        name = place.package.pin.name if file is place.package.pin.files[0] else project
        if origin not in origins:
            continue
        entries = {path: one for path, one in listing().items() if not path.endswith(".py")}
        usual = [path for path in entries if matches(path, (*_IN_PACKAGES, "share/licenses/**"))]
        paths = usual or [path for path in entries if matches(base_name(path), _NAMES)]
        if not paths:
            progress.say(f"found no licence text in {file.name}: add it to `data` before you ship")
        texts = {
            path.partition("/licenses/")[2] or base_name(path): entries[path] for path in paths
        }
        for inner, entry in texts.items():
            path, reason = f"{FOLDER}/{name}/{inner}", f"the licence of {name}"
            yield Item(path, entry, origin, origin, "licence", reason=reason)


def _texts(name: str, library: Library | None, place: Place) -> Iterator[Item]:
    package = place.package
    if package and library is not package.release.library:
        paths = []  # The package's licence is not that of another vendor's file in it.
    elif package:
        patterns = package.release.library.about.license_file or _IN_PACKAGES
        paths = [
            path
            for path in package.tree.entries
            if matches(path, patterns) and not path.endswith(".py")
        ]
    else:
        paths = [] if place.is_own else _beside(place)
    for found in (Found(place, path) for path in paths):
        inner = found.path.partition("/licenses/")[2] or base_name(found.path)
        yield Item(f"{FOLDER}/{name}/{inner}", found.entry, found.origin, found.source)
    if library and not paths:
        origin = f"the recipe of {name}"
        for file in (library.folder / text for text in library.about.license_text):
            yield Item(f"{FOLDER}/{name}/{file.name}", DiskEntry(file), origin, origin)


def _beside(place: Place) -> list[str]:
    """In the folder of the DLLs, or at the top of the SDK whose `bin` that is."""
    folders = [place.folders[0]]
    if base_name(folders[0]).lower() in _INNER_FOLDERS:
        folders.append(folder_of(folders[0]))
    paths = (path for folder in folders for path in place.tree.files_in(folder))
    return [path for path in paths if matches(base_name(path), _NAMES)]


def _pointer(library: Library) -> Item:
    about = library.about
    lines = [
        f"This bundle holds files of {library.name}.",
        f"Their licence is {about.license or 'not stated in its recipe'}. Its text did "
        "not come with them.",
        *filter(None, [about.home]),
    ]
    text = MemoryEntry("".join(f"{line}\n" for line in lines).encode())
    return Item(f"{FOLDER}/{library.name}/NOTICE.txt", text, "nativepkg", "nativepkg")
