"""Reading and updating a bundle's pins, and making sure that they are what ships."""

from collections.abc import Sequence
from pathlib import Path

from nativepkg.archive.entry import same_content
from nativepkg.bundle.apps.package_specs import RecipeOutput, names_package
from nativepkg.bundle.collect import Plan
from nativepkg.bundle.layout import layout
from nativepkg.bundle.libraries.fetching import supplies
from nativepkg.bundle.libraries.locations import package_location
from nativepkg.bundle.project import Project
from nativepkg.recipe import lock
from nativepkg.recipe.application import Application
from nativepkg.recipe.lock import Pin
from nativepkg.recipe.variant import Variant
from nativepkg.sources.packages import Package, Packages
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.locks import folder_lock
from nativepkg.util.platforms import EVERY


class Lock:
    """A project's lock file, as far as it concerns one variant.

    It never pins a conda package that is a file here, since each build of it has another hash.
    """

    def __init__(
        self,
        project: Project,
        session: Session,
        *,
        locked: bool,
        built: RecipeOutput | None = None,
        upgrade: Sequence[str] | None = None,
    ) -> None:
        """`upgrade` names the pins to choose anew; empty for all, and None for none."""
        self._project, self._variant = project, project.target.variant
        recipe = built.recipe if built else project.application.file
        self._file, self._output = recipe and lock.beside(recipe), built and built.label
        self._pins = lock.read_lock(self._file).get(self._variant) if self._file else None
        self._locked, self._progress = locked, session.progress
        if locked and self._pins is None:
            require_entry(self._file, self._variant)
        pins = [
            pin._replace(output=None)
            for pin in self._pins or ()
            if pin.output == self._output
            and (upgrade is None or (upgrade and pin.name not in upgrade))
        ]
        downloads = session.downloads if upgrade is None else session.fresh_downloads
        self._named, local = None, []
        if any(names_package(pattern.glob) for pattern in project.application.programs):
            from nativepkg.bundle.apps.package_programs import PackagePrograms

            self._named = PackagePrograms(project, downloads, built.siblings if built else ())
            pins, local = self._named.complete(pins), self._named.local
        self._local_files = {package.file.name for package in local}
        self.packages = Packages(downloads, pins, self._file if locked else None, local)
        """Gives the pinned release of each library, where there is one."""

    def with_programs(self) -> Project:
        """The project, with the programs of each package that it names in that package's place."""
        return self._named.install(self.packages) if self._named else self._project

    def merged(self, pins: Sequence[Pin], stored: Sequence[Pin]) -> tuple[Pin, ...]:
        """What the file holds for the variant once `pins` replace this bundle's `stored` ones."""
        own = (
            pin._replace(
                files=tuple(file for file in pin.files if file.name not in self._local_files),
                output=self._output,
            )
            for pin in pins
        )
        others = (pin for pin in stored if pin.output != self._output)
        return tuple(sorted([*own, *others], key=lambda pin: (pin.output or "", str(pin))))

    def update(self, pins: tuple[Pin, ...]) -> None:
        """Write the pins, if they have changed."""
        file = self._file
        if file and not self._locked and self._pins != self.merged(pins, self._pins or ()):
            with folder_lock(file.parent):
                current = lock.read_lock(file)
                current[self._variant] = self.merged(pins, current.get(self._variant, ()))
                lock.write_lock(file, current)
            self._progress.say(f"wrote {file}")


def require_entry(file: Path | None, variant: Variant) -> None:
    """For `--locked`, raise an error unless there is a lock file that holds the variant."""
    if file is None:
        raise NativepkgError(
            "`--locked` needs a recipe: the lock file lies beside it",
            "write a recipe.toml, or give exact versions with `--with`",
        )
    if variant not in lock.read_lock(file):
        problem = f"has no entry for {variant}" if file.exists() else "does not exist"
        raise NativepkgError(
            f"`{file}` {problem}", "run once without `--locked`, and commit the lock file"
        )


def shipped_pins(
    plan: Plan, packages: Packages, app: Application, depends: set[str]
) -> tuple[Pin, ...]:
    """The pins for the manifest. Under `--locked`, any other is an error, unless in `depends`."""
    opened = plan.packages
    _refuse_other_copies(plan)
    packages.require_used(plan.pins, "run `nativepkg lock`, and commit the lock file")
    # One with no shared library can only have been linked in.
    pins = [p.pin for p in opened if supplies(p, plan.items) or not _has_libraries(p)]
    if not (app.exclude or app.compile or app.settings.against):
        packages.require_used(
            [*pins, *(pin for pin in plan.pins if pin.name in depends)],
            "if the program loads it by name, list its library under `include`; "
            "otherwise drop the requirement and run `nativepkg lock`",
        )
    return tuple(sorted(pins, key=str))


def _has_libraries(package: Package) -> bool:
    os = EVERY[package.release.variant.platform].os
    return bool(package_location(package).names(layout(os).library_pattern))


def _refuse_other_copies(plan: Plan) -> None:
    """A pattern of the recipe may sweep up a leftover, which the loader then finds first."""
    locations = {package.release.library: package_location(package) for package in plan.packages}
    graph, items = plan.graph, {item.path: item for item in plan.items}
    loaded = {module.path for process in graph.rooted for module in process.via}
    loaded.update(edge.target.path for _, edge in graph.edges() if edge.target)
    loaded.update(plan.installation.declared.plugins)
    for module in (m for m in graph.modules if m.path in loaded and not m.host):
        item = items.get(module.path)
        location = locations.get(module.library) if module.library else None
        if not (item and location) or item.origin != "the application":
            continue
        copies = [found.entry for found in location.find(module.name)]
        if copies and not any(same_content(c, item.original or item.entry) for c in copies):
            raise NativepkgError(
                f"the recipe ships `{item.source}`, which is not the {module.name} "
                f"of {location.origin}",
                "delete that copy, or narrow the pattern that matches it",
            )
