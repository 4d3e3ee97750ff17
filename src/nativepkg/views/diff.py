"""How two libraries, or two bundles, differ."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import Listing, below_top_folder, open_path, top_folder
from nativepkg.binary.facts import Binary, DamagedError
from nativepkg.check.platform_rules import platform_rules
from nativepkg.inputs.opening import open_files
from nativepkg.loader.operating import OperatingSystem
from nativepkg.loader.target import Target, target_for
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.settings import Settings
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import EVERY, OsName
from nativepkg.util.text import dotted
from nativepkg.views.diff_manifest import ListedEntry, is_same, read_side
from nativepkg.views.exports import ExportChanges, compare_exports

Facts = dict[str, str | None]


class File(NamedTuple):
    """A file on one side of the comparison."""

    path: str
    entry: Entry

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "size": self.entry.size}


class ImportChange(NamedTuple):
    """How the imports from one library differ."""

    library: str
    a: str | None
    """`import` or `delay`; None where it is not imported."""
    b: str | None
    removed: list[str]
    added: list[str]


class Change(NamedTuple):
    """How two files at the same path differ."""

    a: File
    b: File
    facts: dict[str, tuple[str | None, str | None]]
    """Those that differ, of `damage`, `machine`, `version`, `cubins`, `ptx`, `link`,
    `executable` and the platform's `build_facts`."""
    imports: list[ImportChange]
    exports: ExportChanges | None
    """None unless both are binaries."""

    def to_json(self) -> dict[str, Any]:
        return {
            "a": self.a.to_json(),
            "b": self.b.to_json(),
            "facts": {name: {"a": a, "b": b} for name, (a, b) in self.facts.items()},
            "imports": [change._asdict() for change in self.imports],
            "exports": self.exports.to_json() if self.exports else None,
        }


class Difference(NamedTuple):
    """The result of a comparison."""

    sizes: tuple[int, int]
    removed: list[File]
    added: list[File]
    changed: list[Change]
    unchanged: int
    packs: tuple[list[str], list[str]] = ([], [])
    """The names of the packs of each side."""

    @property
    def same(self) -> bool:
        return not (self.removed or self.added or self.changed)

    def to_json(self) -> dict[str, Any]:
        return {
            "same": self.same,
            "size": {"a": self.sizes[0], "b": self.sizes[1]},
            "removed": [file.to_json() for file in self.removed],
            "added": [file.to_json() for file in self.added],
            "changed": [change.to_json() for change in self.changed],
            "unchanged": self.unchanged,
            "packs": {"a": self.packs[0], "b": self.packs[1]},
        }


def compare(a: Path, b: Path, session: Session) -> Difference:
    """Compare two binaries, or two folders or archives."""
    old, os = open_files(a, Settings(), session)
    new = session.cleanup.enter_context(open_path(b, lambda _: os.is_case_sensitive))
    if old.only and new.only:
        first = File(old.only, old.tree.entries[old.only])
        second = File(new.only, new.tree.entries[new.only])
        for path, file in ((a, first), (b, second)):
            if isinstance(damage := _read(os, file), str):
                help = f"name two {os.title} programs or libraries, or two folders or zips"
                raise NativepkgError(f"`{path}` {damage}", help)
        return _difference(os, session.catalog(), [], [], [(first, second)], {}, binaries=True)
    if old.only or new.only:
        single, bundle = (a, b) if old.only else (b, a)
        raise NativepkgError(
            f"`{single}` is one file and `{bundle}` holds many",
            "name two libraries, or two folders or zips",
        )
    left, right = read_side(old), read_side(new)
    matched = _matched(os, *_aligned(left.listing, right.listing))
    hashes = {**left.hashes, **right.hashes}
    packs = [pack.name for pack in left.packs], [pack.name for pack in right.packs]
    return _difference(os, session.catalog(), *matched, hashes, binaries=False)._replace(
        packs=packs
    )


def _aligned(a: Listing, b: Listing) -> tuple[Listing, ...]:
    """Strip top folders from both sides, as far as that makes more paths agree."""

    def shared(sides: tuple[Listing, ...]) -> int:
        return len(set(map(str.lower, sides[0])) & set(map(str.lower, sides[1])))

    return max(product(_descents(a), _descents(b)), key=shared)


def _descents(entries: Listing, most: int = 4) -> Iterator[Listing]:
    yield entries
    if most and top_folder(entries):
        yield from _descents(below_top_folder(entries), most - 1)


def _matched(
    os: OperatingSystem, a: Listing, b: Listing
) -> tuple[list[File], list[File], list[tuple[File, File]]]:
    """Return the files only in `a`, those only in `b`, and the pairs."""
    respelled = {path.lower(): path for path in b if path not in a and not os.is_case_sensitive}
    unpaired = dict(b)
    removed, pairs = [], []
    for path, entry in a.items():
        counterpart = path if path in b else respelled.pop(path.lower(), None)
        if counterpart is None:
            removed.append(File(path, entry))
        else:
            pairs.append((File(path, entry), File(counterpart, unpaired.pop(counterpart))))
    return removed, [File(*item) for item in unpaired.items()], pairs


def _difference(
    os: OperatingSystem,
    catalog: Catalog,
    removed: list[File],
    added: list[File],
    pairs: list[tuple[File, File]],
    hashes: Mapping[Entry, str],
    *,
    binaries: bool,
) -> Difference:
    # Telling C runtimes apart needs the recipes and a clean system. Any machine's will do.
    platform = next(platform for platform in EVERY.values() if platform.os == os.name)
    catalog, target = catalog.on(os.name), target_for(Settings(), platform)
    changed = [
        _change(catalog, target, a, b)
        if binaries
        or (_are_readable(a, b) and os.is_binary(a.path, a.entry) and b.entry.link is None)
        else Change(a, b, _file_facts(os, a, b), [], None)
        for a, b in pairs
        if not is_same(a.entry, b.entry, hashes) or _file_facts(os, a, b)
    ]
    sizes = (
        sum(file.entry.size for file in (*removed, *(a for a, _ in pairs))),
        sum(file.entry.size for file in (*added, *(b for _, b in pairs))),
    )
    return Difference(sizes, removed, added, changed, len(pairs) - len(changed))


def _are_readable(a: File, b: File) -> bool:
    return not any(isinstance(file.entry, ListedEntry) for file in (a, b))


def _file_facts(os: OperatingSystem, a: File, b: File) -> dict[str, tuple[str | None, str | None]]:
    """Compare link targets and executable bits, which Windows does not have."""
    if os.name is OsName.WINDOWS or not _are_readable(a, b):
        return {}
    words = {True: "yes", False: "no", None: None}
    facts = {"link": (a.entry.link, b.entry.link)}
    if None not in (a.entry.executable, b.entry.executable):
        facts["executable"] = words[a.entry.executable], words[b.entry.executable]
    return {name: (old, new) for name, (old, new) in facts.items() if old != new}


def _read(os: OperatingSystem, file: File) -> Binary | str:
    """Read a binary, or return what is wrong with it."""
    try:
        with file.entry.open() as stream:
            return os.read(stream)
    except DamagedError as error:
        return str(error)


def _change(catalog: Catalog, target: Target, a: File, b: File) -> Change:
    os = target.os
    old, new = _read(os, a), _read(os, b)
    if isinstance(old, str) or isinstance(new, str):
        before, after = (side if isinstance(side, str) else None for side in (old, new))
        return Change(a, b, {"damage": (before, after)}, [], None)
    earlier, later = _facts(catalog, target, old), _facts(catalog, target, new)
    facts = {name: (earlier[name], later[name]) for name in later if earlier[name] != later[name]}
    exports = compare_exports(old.exports, new.exports)
    return Change(a, b, facts | _file_facts(os, a, b), list(_import_changes(os, old, new)), exports)


def _facts(catalog: Catalog, target: Target, binary: Binary) -> Facts:
    gpu = binary.gpu
    return {
        "machine": binary.machine,
        "version": dotted(binary.version.release) or None,
        **platform_rules(target.os.name).build_facts(binary, catalog, target),
        "cubins": "unknown" if gpu is None else " ".join(gpu.sass) or None,
        "ptx": "unknown" if gpu is None else " ".join(gpu.ptx) or None,
    }


def _import_changes(os: OperatingSystem, a: Binary, b: Binary) -> Iterator[ImportChange]:
    old, new = _imports(os, a), _imports(os, b)
    for library in sorted({*old, *new}):
        before, used = old.get(library, (None, set()))
        after, uses = new.get(library, (None, set()))
        if (before, used) != (after, uses):
            yield ImportChange(library, before, after, sorted(used - uses), sorted(uses - used))


def _imports(os: OperatingSystem, binary: Binary) -> dict[str, tuple[str, set[str]]]:
    found: dict[str, tuple[str, set[str]]] = {}
    for item in sorted(binary.imports, key=lambda item: item.delayed):
        kind = "delay" if item.delayed else "import"
        found.setdefault(os.key(item.library), (kind, set()))[1].update(item.symbols)
    return found
