"""Collecting a bundle: its roots, every library that they load, and the licence texts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nativepkg.archive.entry import Entry
from nativepkg.bundle.contents import BundleContents, FileKind, Item
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.bundle.licences import texts as licences
from nativepkg.bundle.project import Project
from nativepkg.bundle.roots.adding import Roots
from nativepkg.bundle.rules import BundleRules
from nativepkg.bundle.unimported.data_search import search_variables
from nativepkg.bundle.unimported.package_data import PackageData
from nativepkg.bundle.unimported.package_files import PackageFiles
from nativepkg.bundle.unimported.plugins import PluginFinder
from nativepkg.bundle.windows.vendor import WindowsVendor
from nativepkg.check.context import InputRules
from nativepkg.check.pipeline import analyze, run_checks
from nativepkg.check.report import Finding, Report
from nativepkg.inputs.against import host_libraries, parse_against
from nativepkg.loader.binaries import BinaryCache, Hosted
from nativepkg.loader.graph import Graph, LoadKind
from nativepkg.loader.installation import DeclaredRoots, Installation
from nativepkg.loader.target import Target
from nativepkg.loader.walk import binaries_in, walk
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.variant import Spec
from nativepkg.sources.packages import Package, Packages
from nativepkg.sources.session import Session
from nativepkg.util.frozen import frozen

_REASONS = {
    LoadKind.IMPORT: "imported by {}",
    LoadKind.DELAY: "delay-loaded by {}",
    LoadKind.FORWARD: "the target of forwarders in {}",
    LoadKind.RUNTIME: "loaded by name by {}",
}


@frozen()
class Plan:
    """The files of a bundle, before anything is checked or written."""

    items: Sequence[Item]
    installation: Installation
    target: Target
    rules: InputRules
    graph: Graph
    packages: Sequence[Package]
    """Every package that was fetched for it."""
    unused: Sequence[Spec]
    """The requirements that none of its files came from."""
    findings: Sequence[Finding]
    """What went wrong in collecting it, which the files no longer show."""

    @property
    def pins(self) -> tuple[Pin, ...]:
        """What the lock file records."""
        return tuple(sorted((package.pin for package in self.packages), key=str))

    def check(self) -> Report:
        """Check the files as `nativepkg check` will, with no search location in reach."""
        return run_checks(analyze(self.installation, self.target, self.rules), self.findings)


def collect(project: Project, packages: Packages, output: Path, session: Session) -> Plan:
    """Gather what the project's programs need. Nothing in `output` is taken for an input."""
    app, target = project.application, project.target
    binaries = BinaryCache(project.catalog)
    contents = BundleContents(layout(target.os.name).new_tree())
    roots = Roots(project, contents, output)
    # The user's own files are looked for first, so that a wrong path costs no download.
    if not app.compile:
        roots.add_own_files()
    vendor = _vendor_class(target)(
        contents, binaries, target, packages, Sdks(roots.program_folder, project.catalog),
        app.search, app.exclude,
    )  # fmt: skip
    vendor.fetcher.request(app.requirements, partial(_build, project, packages))
    if app.compile:
        _compile(project, vendor, session)
        roots.add_own_files()
    roots.add_from_vendor(vendor, session.progress)

    hosted = host_libraries(
        parse_against(app.settings.against), project.catalog, target.variant, session
    )

    def installation() -> Installation:
        return _installation(contents, binaries, hosted, app.exclude)

    def vendor_closure() -> Graph:
        """Take what the roots load, until nothing changes."""
        start = installation()
        while vendor.fetch_missing(graph := walk(start, target, vendor.supply)) or vendor.fix_graph(
            graph
        ):
            pass
        return graph

    files = PackageFiles(contents, binaries, vendor.environments, app.exclude)
    plugins = PluginFinder(contents, binaries, target, vendor, files, session.cache)
    graph, rules, has_plugins = vendor_closure(), BundleRules(contents, vendor), False
    while (has_more := plugins.add_more(graph)) or (
        has_plugins and plugins.drop_broken(analyze(installation(), target, rules))
    ):
        graph, has_plugins = vendor_closure(), has_more
    data = PackageData(contents, files, keeps_links=layout(target.os.name).has_links)
    data.add(graph)
    vendor.log_edits()
    baked: list[Finding] = []
    is_started = any(item.is_started for item in contents.items.values())
    if app.env or contents.nested_in or is_started or installed_files(contents):
        from nativepkg.bundle.relocation.prefixes import relocate

        baked = relocate(
            contents, binaries, vendor.environments, app, target, session, files.uninterpreted,
            search_variables(contents, graph, project.catalog),
        )  # fmt: skip
    graph = walk(installation(), target)
    roots.refuse_mistakes(graph)
    used = roots.skipped.patterns | vendor.used_exclusions | files.used_exclusions
    used |= app.used_exclusions
    for pattern in (pattern for pattern in app.exclude if pattern not in used):
        session.progress.say(f"warning: `{pattern}` in `exclude` matches nothing that would ship")
    _record_reasons(graph, contents)
    licences.add_licences(contents, project.catalog, session.progress)
    items = sorted(contents.items.values(), key=lambda item: item.path)
    # The recipe's own copy of a library may stand in for the requirement's.
    found = (edge.target.recipe_match for _, edge in graph.edges() if edge.target)
    loaded = {match.library.name for match in found if match}
    unused = [spec for spec in vendor.fetcher.unused(items) if spec.name not in loaded]
    left_out = plugins.left_out(lambda: analyze(installation(), target, rules).graph)
    findings = [*left_out, *data.left_out(), *baked]
    # Until here, an executable file that was discovered has been a helper program.
    layout(target.os.name).keep_plugin_modes(contents)
    opened = vendor.fetcher.opened
    return Plan(items, installation(), target, rules, graph, opened, unused, findings)


def _vendor_class(target: Target) -> type[Vendor]:
    if target.platform.is_windows:
        return WindowsVendor
    from nativepkg.bundle.linux.vendor import LinuxVendor

    return LinuxVendor


def _build(project: Project, packages: Packages, spec: Spec) -> Package:
    from nativepkg.build.builder import built_package, plan_requirement

    app, target = project.application, project.target
    plan = plan_requirement(spec, app, target.variant, target.gpus, packages, project.catalog)
    return built_package(plan, packages, project.catalog)


def _compile(project: Project, vendor: Vendor, session: Session) -> None:
    """Compile the recipe's `[build] program` against its requirements."""
    from nativepkg.build.compile import compile_program

    app, target = project.application, project.target
    assert app.compile
    for spec in app.requirements:
        vendor.fetcher.fetch_now(spec)

    def import_library(name: str) -> tuple[str, Entry | None]:
        candidates = (
            (spelled, found.entry)
            for spelled in (name, f"lib{name}")  # As MinGW names it.
            for location in vendor.locations()
            for pattern in layout(target.os.name).link_names
            for found in location.find(pattern.format(spelled))
        )
        return next(candidates, (name, None))

    links = dict(map(import_library, app.compile.link))
    compile_program(app, links, target.variant, session.progress)


def _installation(
    contents: BundleContents,
    binaries: BinaryCache,
    hosted: Hosted,
    excluded: Sequence[str],
) -> Installation:
    programs, plugins = contents.of_kind(FileKind.PROGRAM), contents.of_kind(FileKind.PLUGIN)
    launchers = contents.of_kind(FileKind.LAUNCHER)
    return Installation(
        tree=contents.tree,
        binaries=binaries,
        candidates=[p for p in binaries_in(contents.tree, binaries.os.name) if p not in launchers],
        declared=DeclaredRoots(
            programs, plugins, tuple(contents.included), incidental=contents.incidental()
        ),
        hosted=hosted,
        origins={
            path: item.source
            for path, item in contents.items.items()
            if item.kind is not FileKind.PROGRAM or (item.location and item.location.package)
        },
        purls={p: i.attribution.package.purl for p, i in contents.items.items() if i.attribution},
        excluded=excluded,
    )


def _record_reasons(graph: Graph, contents: BundleContents) -> None:
    """Give each library the kind and the reason of the first load that reaches it."""
    forced = {(contents.tree.find(path) or path).lower() for path in contents.included}
    for process in graph.processes:
        for module, edge in process.via.items():
            item = None if module.host else contents.items[module.path]
            if item and not item.kind and item.path.lower() in forced:
                item.kind, item.reason = FileKind.INCLUDED, "included by the recipe"
            elif item and edge and not item.kind:
                item.kind, item.needed_by = edge.need.kind, edge.importer.path
                item.reason = _REASONS[edge.need.kind].format(edge.importer.name)
    for item in contents.items.values():
        item.kind = item.kind or FileKind.DATA
