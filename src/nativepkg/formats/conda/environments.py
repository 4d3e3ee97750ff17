"""The conda packages that a bundle's files were taken from, as dependencies."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from nativepkg.archive.conda import (
    INDEX,
    RUN_EXPORTS,
    CondaRecord,
    read_info,
    split_file_name,
)
from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.tree import Tree
from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.cache.cache import Cache
from nativepkg.cache.members import links_of
from nativepkg.formats.conda.depends import Supplied
from nativepkg.formats.conda.naming import bounds, spec_name
from nativepkg.loader.graph import LoadKind
from nativepkg.origins.package import Manager
from nativepkg.origins.records import as_object, as_text, read_object, texts_in
from nativepkg.recipe.source import Source
from nativepkg.sources.packages import Package
from nativepkg.sources.solve import SolvedPackage
from nativepkg.util.frozen import frozen
from nativepkg.util.text import base_name, folder_of, join


@frozen(eq=False)
class _Origin:
    """One package of an environment that files were taken from."""

    record: CondaRecord
    channel: str
    paths: Collection[str]
    """Its files and links."""
    run_exports: Sequence[str]
    files: Callable[[], Mapping[str, Entry]]
    builds: str = "*"
    """The pattern for build strings that a recipe chose it by."""


_Environment = Mapping[str, _Origin]
"""By the packages' names."""


def environment_packages(plan: Plan, own_name: str, store: Cache) -> Supplied | None:
    """Leave the files of conda packages to those packages, except the ones that are repackaged.

    All go or none, since they were solved together.
    """
    owners = dict(_owners(plan, store))
    named = {
        origin: environment
        for item, (origin, environment) in owners.items()
        if item.kind is FileKind.PROGRAM
        or (item.kind is FileKind.PLUGIN and not item.is_discovered)
        or origin.record.name == own_name
    }
    gone = {
        item.path: owner
        for item, owner in owners.items()
        if owner[0] not in named and item.origin != "the application"
    }
    if any(item.has_rewritten_paths and item.path not in gone for item in plan.items):
        # Those paths lead into the package, so it keeps all but the libraries that are loaded.
        loaded = {item.path for item in plan.items if isinstance(item.kind, LoadKind)}
        gone = {path: owner for path, owner in gone.items() if path in loaded}
    if not gone:
        return None
    direct: dict[_Origin, _Environment] = {}
    # The graph has a program load the plugins that were found for its libraries.
    used = gone.keys() - {i.path for i in plan.items if i.kind is FileKind.PLUGIN}
    for _, edge in plan.graph.edges():
        if edge.target and edge.target.path in used and edge.importer.path not in gone:
            origin, environment = gone[edge.target.path]
            direct[_holder(edge.need.library, edge.target.name, origin, environment)] = environment
    # A repackaged package knows best what it needs, for its headers too.
    specs = [s for origin in named for s in origin.record.depends if not s.startswith("__")]
    stated = set(map(spec_name, specs))
    reached = {env[name]: env for env in named.values() for name in stated & env.keys()}
    for origin, environment in [*direct.items(), *gone.values()]:
        if origin not in reached and (origin in direct or origin not in _closure(reached)):
            reached[origin] = environment
            specs += _specs(origin, environment)
    links = (item.path for item in plan.items if item.entry.link is not None)
    everything = _closure(reached)
    return Supplied(
        title=", ".join(sorted(origin.record.name for origin in reached)),
        specs=tuple(spec for spec in specs if spec_name(spec) != own_name),
        paths=frozenset([*gone, *(p for p in links if plan.installation.tree.find(p) in gone)]),
        channels=tuple(sorted({origin.channel for origin in everything})),
        offline_packages=lambda: [SolvedPackage(o.record, Tree(o.files())) for o in everything],
    )


def _holder(asked: str, file: str, owner: _Origin, environment: _Environment) -> _Origin:
    """The package with the name that is asked for, which may be a link to another's file."""
    if asked == file and any(base_name(path) == asked for path in owner.paths):
        return owner
    paths = {join(folder_of(path), asked) for path in owner.paths}
    return next((o for o in (owner, *environment.values()) if paths.intersection(o.paths)), owner)


def _closure(start: Mapping[_Origin, _Environment]) -> list[_Origin]:
    found = list(start.items())
    for origin, environment in found:
        for name in map(spec_name, origin.record.depends):
            if name in environment and (environment[name], environment) not in found:
                found.append((environment[name], environment))
    return [origin for origin, _ in found]


def _specs(origin: _Origin, environment: _Environment) -> list[str]:
    """What conda-build would pin: the `run_exports` that name it, or else its major release."""
    name, version = origin.record.name, origin.record.version
    exports = (spec for other in environment.values() for spec in other.run_exports)
    specs = [spec for spec in exports if spec_name(spec) == name]
    specs = specs or [f"{name} {bounds(version, 'x.x' if version.startswith('0.') else 'x')}"]
    return specs if origin.builds == "*" else [*specs, f"{name} * {origin.builds}"]


def _owners(plan: Plan, store: Cache) -> Iterator[tuple[Item, tuple[_Origin, _Environment]]]:
    """The MSVC runtime is left out: its bound comes from the toolset."""
    installed, fetched = cache(_installed), cache(partial(_fetched, store=store))
    archives = cache(lambda p: {p.tree.entries[path]: name for path, name in p.file_of.items()})
    for item in plan.items:
        match = plan.installation.catalog.recipe_match(base_name(item.path))
        if item.kind is FileKind.LICENCE or (match and match.library.choose == "toolset"):
            continue
        package = item.location.package if item.location else None
        if item.owner and item.owner.manager is Manager.CONDA:
            environment, name = installed(item.owner.record.parent), item.owner.name
        elif package and package.release.source.kind == "conda" and _is_solved(package):
            archive = archives(package).get(item.original or item.entry, "")
            environment, name = fetched(package), split_file_name(archive)[0]
        else:
            continue
        if name in environment:
            yield item, (environment[name], environment)


def _is_solved(package: Package) -> bool:
    return package.release.source.dependencies and not package.environment


def _installed(meta: Path) -> _Environment:
    """Read an environment's `conda-meta`."""

    def files(paths: Iterable[str]) -> dict[str, Entry]:
        return {p: DiskEntry(meta.parent / p) for p in paths if (meta.parent / p).is_file()}

    origins = []
    for index in map(read_object, sorted(meta.glob("*.json"))):
        paths = [path.replace("\\", "/") for path in texts_in(index.get("files"))]
        extracted = as_text(index.get("extracted_package_dir"))
        exports = read_object(Path(extracted, RUN_EXPORTS)) if extracted else {}
        address = (as_text(index.get("url")) or "").rsplit("/", 2)[0]
        channel = address or as_text(index.get("channel")) or Source.channel
        origins.append(
            _Origin(_record(index), channel, paths, _all(exports), partial(files, paths))
        )
    return {origin.record.name: origin for origin in origins}


def _fetched(package: Package, store: Cache) -> _Environment:
    """Read the archives of a release that came with its dependencies."""
    source, origins = package.release.source, []
    for file, listing in zip(package.pin.files, package.listings, strict=True):
        tree, shown = Tree(listing()), Path(file.name)
        record = _record(read_info(tree, INDEX, shown) or {})
        links = links_of(store, file.sha256)
        files = {path: tree.entries.get(path) or package.tree.entries.get(path) for path in links}
        present = tree.entries | {path: entry for path, entry in files.items() if entry}
        exports = _all(read_info(tree, RUN_EXPORTS, shown) or {})
        builds = source.builds if record.name == source.target else "*"
        origins.append(_Origin(record, source.channel, present, exports, present.copy, builds))
    return {origin.record.name: origin for origin in origins}


def _record(index: Mapping[str, Any]) -> CondaRecord:
    name, version, build, subdir = (
        as_text(index.get(key)) or "0" for key in ("name", "version", "build", "subdir")
    )
    return CondaRecord(name, version, build, subdir, tuple(texts_in(index.get("depends"))))


def _all(run_exports: Mapping[str, Any]) -> list[str]:
    return [
        spec for key in ("weak", "strong") for spec in texts_in(as_object(run_exports).get(key))
    ]
