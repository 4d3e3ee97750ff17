"""Splitting a bundle into the application's own files and packs of its libraries."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.licences.carriers import with_texts
from nativepkg.bundle.licences.texts import FOLDER as LICENCES
from nativepkg.bundle.output.payload import Packed, manifest_file, with_manifest
from nativepkg.bundle.output.writing import BundleFiles
from nativepkg.check.pipeline import check
from nativepkg.check.report import Report
from nativepkg.formats.zip import may_split
from nativepkg.loader.graph import Edge, Graph, LoadKind
from nativepkg.recipe.manifest import Component, Pack
from nativepkg.sources.session import Session

OWN_PACK_FROM = 10_000_000
"""Origins of fewer bytes share one pack, so that a customer has few files to download."""
_SHARED = "libraries"
_ROOTS = (FileKind.PROGRAM, FileKind.LAUNCHER)

_Groups = dict[Pack | None, list[Item]]
"""The files of each pack, which has no name yet. None stands for the application's zip."""


def arrange(release: BundleFiles, session: Session) -> BundleFiles:
    """Give each file its pack, and check that the bundle works without the optional ones."""
    groups = _with_licences(_groups(release), release.items)
    items = sorted((item for group in groups.values() for item in group), key=lambda i: i.path)
    files, manifest = with_manifest(items, release.manifest, session.cache)
    by_path = {file.path: file for file in files}
    named = {
        pack._replace(name=_name(release, pack, [by_path[item.path] for item in group])): group
        for pack, group in groups.items()
        if pack
    }
    pack_of = {item.path: pack.name for pack, group in named.items() for item in group}
    manifest = manifest._replace(
        packs=tuple(named),
        files=tuple(file._replace(pack=pack_of.get(file.path)) for file in manifest.files),
    )
    files[-1] = manifest_file(manifest, session.cache)
    release = replace(release, items=items, manifest=manifest, files=files)
    optional = [pack for pack in named if pack.optional]
    # A customer may take none of the optional packs, or any one of them.
    for taken in (None, *optional) if optional else ():
        left_out = {item.path for pack in optional if pack != taken for item in named[pack]}
        if left_out and not (report := _check_without(left_out, release)).ok:
            session.progress.say("the bundle is complete, but not without its optional packs")
            return replace(release, report=report)
    return release


def _groups(release: BundleFiles) -> _Groups:
    """Sort all files but the licence texts into packs, with the optional ones last."""
    items = [item for item in release.items if item.kind != FileKind.LICENCE]
    optional, own = _optional_files(release.plan, items), _own_packages(release)
    sizes = Counter[str]()
    for item in items:
        if item.attribution and item.kind not in _ROOTS and item.path not in optional:
            sizes[_origin(item)] += item.entry.size

    def pack_of(item: Item) -> Pack | None:
        if item.path in optional:
            return Pack("", optional[item.path], optional=True)
        if item.attribution is None or item.kind in _ROOTS or item.attribution.package in own:
            return None
        return Pack("", _origin(item) if sizes[_origin(item)] >= OWN_PACK_FROM else _SHARED)

    groups: _Groups = {None: []}
    for item in items:
        groups.setdefault(pack_of(item), []).append(item)
    packs = sorted(filter(None, groups), key=lambda pack: (pack.optional, pack.label))
    return {pack: groups[pack] for pack in (None, *packs)}


def _own_packages(release: BundleFiles) -> set[Component]:
    """The packages that the release is made of, as with `conda:NAME`. They change with each one."""
    programs = (item for item in release.items if item.kind is FileKind.PROGRAM)
    packages = {item.attribution.package for item in programs if item.attribution}
    version = release.manifest.version
    return {p for p in packages if p.version in (version, version.partition("+")[0])}


def _origin(item: Item) -> str:
    """The name of the package that a third-party file came in, fit for a file name."""
    assert item.attribution
    package = item.attribution.package
    name = package.carried_by.partition(" ")[0] if package.carried_by else package.name
    return _label(name)


def _label(name: str) -> str:
    return re.sub(r"[^a-z0-9_.]+", "-", name.lower()).strip("-.")[:40] or _SHARED


def _optional_files(plan: Plan, items: Sequence[Item]) -> dict[str, str]:
    """The label of each file of an optional pack.

    A link goes with its target. Data goes with its package's libraries, if they all go one way.
    """
    libraries = _optional_libraries(plan.graph)
    modules = {module.path for module in plan.graph.modules}
    ways: dict[object, set[str | None]] = {}
    for item in items:
        if item.attribution and item.path in modules:
            ways.setdefault(item.attribution.package, set()).add(libraries.get(item.path))
    found = {}
    for item in items:
        path = plan.installation.tree.find(item.path) or item.path
        labels = {libraries.get(path)}
        if item.attribution and path not in modules:
            labels = ways.get(item.attribution.package, labels)
        if len(labels) == 1 and (label := next(iter(labels))):
            found[item.path] = label
    return found


def _optional_libraries(graph: Graph) -> dict[str, str]:
    """The label of each library that is only reached through one optional pack's loads."""
    edges: dict[str, list[Edge]] = {}
    for _, edge in graph.edges():
        edges.setdefault(edge.importer.path, []).append(edge)

    def reached(taken: str | None) -> set[str]:
        seen = {process.root.path for process in graph.processes}
        waiting = list(seen)
        while waiting:
            for edge in edges.get(waiting.pop(), ()):
                if (
                    edge.target
                    and edge.target.path not in seen
                    and _leads_to(edge) in (None, taken)
                ):
                    seen.add(edge.target.path)
                    waiting.append(edge.target.path)
        return seen

    required = reached(None)
    labels = {_leads_to(edge) for _, edge in graph.edges()}
    added = [(path, label) for label in filter(None, labels) for path in reached(label) - required]
    packs = Counter(path for path, _ in added)
    return {path: label for path, label in added if packs[path] == 1}


def _leads_to(edge: Edge) -> str | None:
    """The optional pack that a load by name opens, according to the library's recipe."""
    match = edge.target and edge.target.recipe_match
    label = match.provides.pack if match and edge.need.kind == LoadKind.RUNTIME else None
    return label and _label(label)


def _with_licences(groups: _Groups, items: Sequence[Item]) -> _Groups:
    """Add to each pack the texts of its packages. Where two need one text, the later gets a copy.

    No file is in two packs, so unpacking overwrites nothing, and any file tells of its pack.
    """
    by_path = {item.path: item for item in items}
    free = {item.path: item for item in items if item.kind == FileKind.LICENCE}
    result: _Groups = {}
    for pack, group in groups.items():
        result[pack] = list(group)
        for name in sorted({name for item in group for name in _texts(item, by_path)}):
            text = by_path[f"{LICENCES}/{name}"]
            if free.pop(text.path, None):
                result[pack].append(text)
            elif pack:
                folder = f"{'optional-' if pack.optional else ''}{pack.label}-pack"
                path = f"{LICENCES}/{folder}/{name}"
                result[pack].append(replace(text, path=path, kind=FileKind.LICENCE))
    result[None] += free.values()
    return result


def _texts(item: Item, shipped: Mapping[str, Item]) -> Iterator[str]:
    """The paths of a file's licence texts below the licence folder."""
    if item.attribution:
        notice = with_texts(item.attribution.package, {"NOTICE.txt": item.entry})
        names = item.attribution.texts or notice.texts
        yield from (name for name in names if f"{LICENCES}/{name}" in shipped)


def _name(release: BundleFiles, pack: Pack, files: Sequence[Packed]) -> str:
    """It covers all that decides the pack's bytes: the files, and where they are cut into parts."""
    manifest, most = release.manifest, release.options.max_size
    listing: list[object] = [*sorted((f.path, f.mode, f.content.sha256) for f in files)]
    if most and may_split(manifest.name, files, most):
        listing.append(most)
    digest = hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    return f"{manifest.name}-{pack.label}-{manifest.settings.platform}-{digest[:12]}"


def _check_without(left_out: set[str], release: BundleFiles) -> Report:
    whole = release.plan.installation
    tree = type(whole.tree)({f.path: f.entry for f in release.files if f.path not in left_out})
    candidates = [path for path in whole.candidates if path not in left_out]
    rest = replace(whole, tree=tree, candidates=candidates, manifest=release.manifest)
    return check(rest, release.plan.target)
