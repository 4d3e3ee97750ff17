"""Installing the packages that stand for programs, and finding the programs in them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.conda import (
    read_record,
    scan_package,
    split_file_name,
)
from nativepkg.archive.entry import DiskEntry
from nativepkg.binary.facts import DamagedError
from nativepkg.bundle.apps.package_specs import NoProgramsError, names_package
from nativepkg.bundle.project import Project
from nativepkg.bundle.roots.patterns import expand
from nativepkg.loader.graph import Role
from nativepkg.recipe.application import Pattern
from nativepkg.recipe.exclusions import excluding
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.package import name_part
from nativepkg.recipe.variant import Spec, parse_spec, registry_of
from nativepkg.sources.direct.conda import with_local_files
from nativepkg.sources.direct.local import LocalPackage
from nativepkg.sources.downloads import Downloads
from nativepkg.sources.packages import Package, Packages
from nativepkg.sources.query import ReleaseQuery
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, matches, quoted

COMMANDS = ("*", "bin/*", "sbin/*", "Scripts/*", "Library/bin/*", "Library/*/bin/*")
"""Where a conda package puts the programs that are meant for people."""
_SCRIPTS = (".bat", ".cmd", ".ps1", "-script.py")


class PackagePrograms:
    """The entries of `programs` that name packages. All of a kind share one environment."""

    def __init__(self, project: Project, downloads: Downloads, siblings: Sequence[Path]) -> None:
        self._project, self._downloads, self._target = project, downloads, project.target
        self._specs: dict[Pattern, list[Spec]] = {}
        self._given: dict[str, LocalPackage] = {}
        app = project.application
        for pattern in (pattern for pattern in app.programs if names_package(pattern.glob)):
            if registry_of(pattern.glob):
                self._specs[pattern] = [parse_spec(pattern.glob)]
                continue
            files = [
                self._read(entry.path)
                for entry in expand(pattern, app.folder, Path("dist")).values()
            ]
            self._specs[pattern] = [package.spec for package in files]
            for package in files:
                if (first := self._given.setdefault(package.spec.name, package)) != package:
                    raise NativepkgError(
                        f"`{first.path}` and `{package.path}` are builds of the same package",
                        "bundle one at a time",
                    )
        self.local = [*self._given.values(), *map(self._read, siblings)]
        """The conda packages that are files here."""

    def _read(self, path: Path) -> LocalPackage:
        record, platform = read_record(scan_package(path).info, path), self._target.platform.name
        if record.subdir not in (platform, "noarch"):
            raise NativepkgError(
                f"`{path}` is for {record.subdir}, not {platform}",
                f"name a package that was built for {platform}",
            )
        package = LocalPackage(path, record, self._downloads.cache.content(path).sha256)
        package.validate()
        # From here on it is known by its hash, like any pinned file.
        self._downloads.fetch(package.file, lambda: (self._downloads.http, package.file.url or ""))
        return package

    def complete(self, pins: Iterable[Pin]) -> list[Pin]:
        """Put the local files back into the lock's pins, and drop the pins that they outgrew."""
        completed = (
            with_local_files(pin, self._given[pin.name], self.local, self._target.variant)
            if pin.name in self._given
            else pin
            for pin in pins
        )
        return list(filter(None, completed))

    def install(self, packages: Packages) -> Project:
        """Install the packages with their dependencies, and name their programs in the project."""
        app, catalog = self._project.application, self._project.catalog
        requirements = (
            *(spec for specs in self._specs.values() for spec in specs),
            *app.requirements,
        )
        direct = {spec.name: spec for spec in requirements if registry_of(spec.name)}
        queries = [
            ReleaseQuery(*catalog.named(name), spec.versions, self._target.variant)
            for name, spec in direct.items()
        ]
        opened = dict(zip(direct, packages.open(packages.releases(queries)), strict=True))
        packages.keep({name: package.pin for name, package in opened.items()})

        found = {
            name: self._programs(opened[name])
            for specs in self._specs.values()
            for name, *_ in specs
        }
        for name, paths in found.items():
            # A file with no programs may be there as another one's dependency.
            if not paths and not (name in self._given and any(found.values())):
                raise self._no_programs(opened[name])
        programs, used = list[Pattern](), set[str]()
        for pattern in app.programs:
            programs += [] if pattern in self._specs else [pattern]
            for name, *_ in self._specs.get(pattern, ()):
                for path, file in found[name].items():
                    used.update(patterns := excluding(app.exclude, path))
                    programs += [] if patterns else [pattern._replace(glob=file.as_posix())]
        if not programs:
            raise NativepkgError(
                f"{app.file}: `exclude` leaves no program", f"narrow {quoted(sorted(used))}"
            )
        version = app.version
        if not version and app.programs[0] in self._specs:
            version = name_part(opened[self._specs[app.programs[0]][0].name].pin.version)
        app = replace(
            app, programs=tuple(programs), requirements=requirements, version=version,
            used_exclusions=frozenset(used),
        )  # fmt: skip
        return self._project._replace(application=app)

    def _programs(self, package: Package) -> dict[str, Path]:
        """The compiled commands of a package itself, by their path. Its scripts are reported."""
        assert package.environment
        prefix, paths = package.environment, sorted(package.own_paths())
        is_conda = package.release.source.kind == "conda"
        commands = [p for p in paths if matches(p, COMMANDS if is_conda else ["**/bin/*"])]
        found = [path for path in commands if self._is_program(prefix / path)]
        if not found and not is_conda:  # A wheel may keep them anywhere.
            found = [path for path in paths if self._is_program(prefix / path)]
        compiled = set(map(base_name, found))  # A script of such a name only stands in for it.
        others = (path for path in commands if base_name(path) not in compiled)
        if scripts := [base_name(path) for path in others if _is_script(prefix / path)]:
            self._downloads.progress.say(
                f"warning: only compiled files count as programs of {package.release.source.target}"
                f", not its scripts: {quoted(scripts)}"
            )
        return {path: prefix / path for path in found}

    def _is_program(self, file: Path) -> bool:
        system = self._target.os
        is_named_so = file.suffix.lower() == ".exe" or not self._target.platform.is_windows
        if not is_named_so or system.role_by_name(file.name) is Role.LIBRARY:
            return False
        if file.with_name(f"{file.stem}-script.py").exists():  # It only starts that script.
            return False
        if not DiskEntry(file).head().startswith((b"MZ", b"\x7fELF")):
            return False
        with suppress(DamagedError), file.open("rb") as stream:
            return system.read(stream).is_program
        return True  # The check reports the damage.

    def _no_programs(self, package: Package) -> NoProgramsError:
        assert package.environment
        source, name = package.release.source, package.pin.files[0].name
        help = "if it is a library, name a program that uses it"
        if package.pin.name not in self._given:
            help += f', and add `--with "{package.pin.name}"`'
        having = {
            split_file_name(archive)[0]: None
            for path, archive in sorted(package.file_of.items())
            if source.kind == "conda"
            and archive.startswith(f"{source.target}-")
            and matches(path, COMMANDS)
            and self._is_program(package.environment / path)
        }
        if having:
            help = f"name a package that has them: {quoted(f'conda:{other}' for other in having)}"
        return NoProgramsError(f"`{name}` holds no compiled program", help)


def _is_script(file: Path) -> bool:
    is_script = file.name.lower().endswith(_SCRIPTS) or DiskEntry(file).head().startswith(b"#!")
    return is_script and not file.name.startswith(".")  # Conda's own scripts are hidden.
