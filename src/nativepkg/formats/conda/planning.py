"""From a planned bundle to a conda package, checked in the environment that it would get."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.conda import CondaRecord
from nativepkg.archive.entry import Entry
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.libraries.fetching import supplies
from nativepkg.bundle.licences import texts as licences
from nativepkg.bundle.output.payload import Packed, with_manifest
from nativepkg.bundle.output.writing import BundleFiles
from nativepkg.bundle.relocation.variables import BUNDLE, Variable
from nativepkg.cache.cache import key_of
from nativepkg.cache.members import content_of
from nativepkg.check.pipeline import check
from nativepkg.check.report import Report, Requirements, Severity
from nativepkg.formats.conda import development, naming
from nativepkg.formats.conda.depends import Supplied, driver_specs, supplied_libraries
from nativepkg.formats.conda.environments import environment_packages
from nativepkg.formats.conda.package import CondaPackage, CondaRelease
from nativepkg.inputs.conda import installed_package, manifest_of
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.manifest import Manifest
from nativepkg.recipe.source import Source
from nativepkg.recipe.usage import usage_of
from nativepkg.recipe.variant import package_name, registry_of
from nativepkg.sources.conda import UnsolvableError
from nativepkg.sources.http import redacted_url
from nativepkg.sources.packages import Package
from nativepkg.sources.session import Session
from nativepkg.sources.solve import SolvedPackage, Solver
from nativepkg.util.errors import UnavailableError
from nativepkg.util.text import base_name, folder_of, join


class Placed(NamedTuple):
    """A bundle's files as a conda package holds them."""

    items: Sequence[Item]
    manifest: str
    """The manifest's path."""
    top: str = ""
    """The folder of the environment that the paths of the items and the manifest start at."""
    links: Mapping[str, Entry] = {}
    """What the manifest does not list, by its path in the environment."""


class CondaPlanner(ABC):
    """Turns a checked bundle into a conda package, with dependencies where the check allows it."""

    sdk_top: str
    """The folder of the environment that holds `include` and `lib`."""
    library_folder: str
    """The one whose libraries every package sees."""
    ships_licences: bool
    """Whether the licence texts are installed too, besides being in `info/`."""

    def __init__(self, release: BundleFiles, session: Session) -> None:
        project, plan, header = release.project, release.plan, release.manifest
        variant, downloads = plan.target.variant, session.downloads
        self._release, self._project, self._plan, self._header = release, project, plan, header
        self._variant, self._downloads, self._session = variant, downloads, session
        self._binaries = plan.installation.binaries
        self._say = downloads.progress.say
        self._name = naming.package_name(header.name)
        self._version = naming.package_version(header.version)
        self._cuda = variant.cuda or next((pin.cuda for pin in plan.pins if pin.cuda), None)
        self._library = project.library and project.catalog.named(project.library.name)[0]
        self._solved: list[SolvedPackage] = []
        """The environment of the latest attempt."""

    @abstractmethod
    def _lay_out(self, items: Sequence[Item]) -> Placed:
        """Give the files that stay in the package their places."""

    @abstractmethod
    def _is_program(self, item: Item) -> bool:
        """Whether a file is a root that can be started."""

    def _still_shipped(self, variables: Sequence[Variable], kept: Sequence[Item]) -> list[Variable]:
        """Drop the variables that lead only to files which a dependency now installs."""

        def leads_to(variable: Variable, items: Sequence[Item]) -> bool:
            folders = re.findall(re.escape(BUNDLE) + r"/([^:;]*[^:;/])", variable.value)
            return any(f"{i.path}/".startswith(f"{folder}/") for folder in folders for i in items)

        return [v for v in variables if leads_to(v, kept) or not leads_to(v, self._plan.items)]

    def _system_specs(self) -> tuple[str, ...]:
        return ()

    def plan(self, build_number: int) -> CondaRelease:
        """The package with as many dependencies as pass the check, and the verdict on it."""
        if (self._name, self._version) != (self._header.name, self._header.version):
            self._say(f"in conda's spelling, the package is {self._name} {self._version}")
        solved = environment_packages(self._plan, self._name, self._downloads.cache)
        taken = solved.paths if solved else ()
        libraries = list(supplied_libraries(self._plan, self._variant, taken, self._downloads))
        runtime = [dep for dep in libraries if dep.is_runtime]
        others = [solved] if solved else []
        attempts = [libraries + others, runtime + others, libraries, runtime, []]
        faults: dict[str, str] = {}
        for supplied in {tuple(dep.title for dep in deps): deps for deps in attempts}.values():
            try:
                planned = self._attempt(supplied, build_number)
                findings = planned.report.findings
                fault = next((f.message for f in findings if f.severity == Severity.ERROR), "")
            except UnsolvableError as error:
                if not supplied:
                    raise UnsolvableError(error.message, "ask for releases that fit") from None
                fault = f"{error.message}\nif a channel is missing, add it to your `.condarc`"
            if not fault or not supplied:
                break
            faults |= {dep.title: fault for dep in supplied}
        for dep in (*libraries, *others):
            if dep not in supplied:
                first, *rest = faults[dep.title].split("\n")
                self._say(f"vendoring {dep.title} in the conda package: as a dependency, {first}")
                for line in rest:
                    self._say(f"    {line}")
        if planned.report.ok:
            if depends := planned.package.record.depends:
                self._say(f"the conda package depends on {'; '.join(depends)}")
            for channel in self._channels(supplied, self._solved):
                self._say(f"installing it needs the channel {redacted_url(channel)}")
        return planned

    def _attempt(self, supplied: Sequence[Supplied], build_number: int) -> CondaRelease:
        kept, texts = self._kept(supplied)
        with_texts = sorted([*kept, *texts], key=lambda item: item.path)
        placed = self._lay_out(with_texts if self.ships_licences else kept)
        left = {
            package.pin
            for package in self._plan.packages
            if supplies(package, self._plan.items) and not supplies(package, kept)
        }
        pins = tuple(pin for pin in self._header.packages if pin not in left)
        files, manifest = with_manifest(
            placed.items, self._header._replace(packages=pins), self._downloads.cache
        )
        files[-1] = files[-1]._replace(path=placed.manifest)
        payload = [file._replace(path=join(placed.top, file.path)) for file in files]
        payload += [self._packed(*link) for link in placed.links.items()]
        payload += self._development_files([file.path for file in payload])

        specs = {spec for dep in supplied for spec in dep.specs}
        # A bare name adds nothing to a spec with bounds.
        named = self._required.keys() - set(map(naming.spec_name, specs))
        depends = tuple(sorted(specs | named))
        constrains = self._conflicting_packages(file.path for file in payload)
        record = CondaRecord(
            self._name, self._version, "0", self._variant.platform, depends, constrains
        )
        report = self._check(record, payload, supplied, manifest)

        record = record._replace(depends=(*self._system_specs(), *depends))
        digest, needs = self._digest(pins, depends), report.requirements
        package = self._package(record, build_number, digest, needs, payload, texts)
        return CondaRelease(
            project=self._project,
            plan=self._plan,
            report=report,
            options=self._release.options,
            stem=f"{package.record.stem}-{self._variant.platform}",
            items=placed.items,
            manifest=manifest,
            files=package.payload,
            package=package,
        )

    def _check(
        self,
        record: CondaRecord,
        payload: Sequence[Packed],
        supplied: Sequence[Supplied],
        manifest: Manifest,
    ) -> Report:
        tree = type(self._plan.installation.tree)({file.path: file.entry for file in payload})
        package = SolvedPackage(record, tree)
        installation, target, rules = installed_package(
            package,
            self._environment(record, supplied),
            manifest_of(package, self._plan.target.os.name, Path(record.stem)),
            self._binaries,
            manifest.settings,
            self._plan.installation.hosted,
        )
        excluded = self._project.application.exclude
        return check(replace(installation, excluded=excluded), target, rules)

    def _environment(
        self, record: CondaRecord, supplied: Sequence[Supplied]
    ) -> list[SolvedPackage]:
        try:
            solver = Solver(self._downloads, self._channels(supplied))
            self._solved = solver.environment(record, record.subdir)
            return self._solved
        except UnavailableError:
            if not self._downloads.offline:
                raise
        self._say("offline, so checking against the oldest release of each dependency, unsolved")
        return [package for dep in supplied for package in dep.offline_packages()]

    @cached_property
    def _required(self) -> dict[str, str]:
        """The `conda:` requirements as match specs, each with its channel."""
        roots = [item for item in self._plan.items if item.kind is FileKind.PROGRAM]
        repackaged = {self._name, *(item.owner.name for item in roots if item.owner)}
        latest = {spec.name: spec for spec in self._project.application.requirements}
        return {
            naming.match_spec(package_name(name), spec.versions): source.channel
            for name, spec in latest.items()
            if registry_of(name) == "conda" and package_name(name) not in repackaged
            for source in self._project.catalog.named(name)[1]
        }

    def _channels(
        self, supplied: Sequence[Supplied], solved: Sequence[SolvedPackage] = ()
    ) -> list[str]:
        """The channels that the dependencies came from, except the one that is always asked."""
        named = [*self._required.values(), *(c for dep in supplied for c in dep.channels)]
        known = {base_name(channel.rstrip("/")) for channel in named}
        named += [
            p.channel for p in solved if p.channel and base_name(p.channel.rstrip("/")) not in known
        ]
        return [c for c in dict.fromkeys(named) if base_name(c.rstrip("/")) != Source.channel]

    def _kept(self, supplied: Sequence[Supplied]) -> tuple[list[Item], list[Item]]:
        """The files that stay vendored, and the licence texts that go with them."""
        gone = {path for dep in supplied for path in dep.paths}
        items = [i for i in self._plan.items if i.kind != FileKind.LICENCE and i.path not in gone]
        unused = _text_paths(self._plan.items) - _text_paths(items)
        texts = [item for item in self._plan.items if item.kind == FileKind.LICENCE]
        return items, [text for text in texts if text.path not in unused]

    def _conflicting_packages(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Constraints that keep out the packages known to hold the same libraries."""
        public = (base_name(path) for path in paths if folder_of(path) == self.library_folder)
        found = filter(None, map(self._binaries.catalog.recipe_match, public))
        sources = filter(None, (match.library.conda.supplier for match in found))
        names = {name for source in sources for name in (source.target, *source.companions)}
        return tuple(f"{name} <0.0a0" for name in sorted(names - {self._name}))

    def _run_exports(self, flavour: str) -> tuple[str, ...]:
        """The build string keeps out other variants, and another channel's build of that name."""
        if any(map(self._is_program, self._plan.items)):
            return ()
        pin = self._library.conda.pin if self._library else "x.x"
        return (f"{self._name} {naming.bounds(self._version, pin)} {flavour}_h*",)

    @cached_property
    def _sdk(self) -> tuple[Package, dict[str, Entry], dict[str, Entry]]:
        """A library's release, its SDK, and the headers and import libraries that ship."""
        assert self._library
        roots = (item for item in self._plan.items if item.kind == FileKind.PROGRAM)
        package = next(i.location.package for i in roots if i.location and i.location.package)
        own = [
            item.path
            for item in self._plan.items
            for match in [self._binaries.catalog.recipe_match(base_name(item.path))]
            if item.kind == FileKind.PROGRAM or (match and match.library is self._library)
        ]
        sdk = development.sdk_files(package)
        if usage_of(self._library).from_source:
            from nativepkg.formats.conda.completing import completed_headers

            sdk = completed_headers(package, self._project.catalog, self._session) | sdk
        parts = {"headers": development.headers(sdk, self._library.conda.own_headers, self._name)}
        if self._plan.target.platform.is_windows:
            parts["import library"] = development.import_libraries(package, own)
        for absent in (what for what, files in parts.items() if not files):
            self._say(f"{package.pin} comes with no {absent}, so the conda package has none")
        return package, sdk, {path: e for files in parts.values() for path, e in files.items()}

    def _development_files(self, paths: Sequence[str]) -> list[Packed]:
        """What a library's package holds for those who build against it."""
        if not self._library:
            return []
        (package, sdk, files), usage = self._sdk, usage_of(self._library)
        shipped = {*files, *(path.removeprefix(f"{self.sdk_top}/") for path in paths)}
        cmake = development.upstream_cmake(sdk, shipped, self._name) or development.generated_cmake(
            self._name, package.pin.version, self._variant, usage, sorted(shipped)
        )
        return [self._packed(join(self.sdk_top, path), e) for path, e in (files | cmake).items()]

    def _package(
        self,
        record: CondaRecord,
        build_number: int,
        digest: str,
        needs: Requirements,
        payload: Iterable[Packed],
        licence_texts: Iterable[Item],
    ) -> CondaPackage:
        """Gives the record its build string, and what it asks of the driver."""
        needed, constrained = driver_specs(needs, self._cuda)
        flavour = naming.flavour(self._cuda, needs.uses_driver, self._variant.config)
        about = self._project.application.about
        prefix = f"{licences.FOLDER}/"
        return CondaPackage(
            record=record._replace(
                build=f"{flavour}_h{digest}_{build_number}",
                depends=(*needed, *record.depends),
                constrains=(*constrained, *record.constrains),
            ),
            build_number=build_number,
            flavour=flavour,
            run_exports=self._run_exports(flavour),
            # conda takes a package with a feature only when it is asked for by its build string.
            track_features=(f"{self._name}_debug",) if self._variant.config == "debug" else (),
            about=about._replace(home=_without_secrets(about.home)),
            payload=sorted(payload, key=lambda file: file.path),
            licences=[self._packed(t.path.removeprefix(prefix), t.entry) for t in licence_texts],
        )

    def _digest(self, pins: Iterable[Pin], depends: Sequence[str]) -> str:
        """Tells apart the builds of one version that were made with other choices or libraries."""
        settings = self._header.settings
        choices = (tuple(self._variant), settings.gpus, settings.os, settings.role, depends)
        return key_of(choices, list(map(str, pins)))[:7]

    def _packed(self, path: str, entry: Entry) -> Packed:
        return Packed(path, entry, content_of(self._downloads.cache, entry))


def moved_items(items: Sequence[Item], moved: Mapping[str, str]) -> list[Item]:
    """The items at their new paths, which `moved` gives by the old ones."""
    return [
        replace(item, path=moved[item.path], needed_by=moved.get(item.needed_by or ""))
        for item in items
    ]


def _text_paths(items: Sequence[Item]) -> set[str]:
    """Where the licence texts of these files' packages lie."""
    names = (name for item in items if item.attribution for name in item.attribution.texts)
    return {f"{licences.FOLDER}/{name}" for name in names}


def _without_secrets(address: str) -> str:
    """A web address without its password or token. A path of this machine is none."""
    return redacted_url(address) if address.lower().startswith(("http://", "https://")) else ""
