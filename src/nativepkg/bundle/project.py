"""What `APP` stands for: a program, an application's recipe, or a library."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.opening import BINARY_SUFFIXES, not_found
from nativepkg.archive.tree import find_on_disk
from nativepkg.bundle.apps.package_specs import package_application
from nativepkg.bundle.relocation.scripts import started_programs
from nativepkg.bundle.roots.patterns import expand
from nativepkg.inputs.detection import os_of, platform_of
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.target import Target, target_for
from nativepkg.origins.finder import Origins
from nativepkg.recipe.application import Application, Pattern, parse_application
from nativepkg.recipe.catalog import Catalog, is_application
from nativepkg.recipe.library import parse_library
from nativepkg.recipe.package import FILE_NAME, FORMAT
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.table import Table, read_table
from nativepkg.recipe.variant import Spec, Variant, parse_requirement, registry_of
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError, nearest
from nativepkg.util.platforms import EVERY


class Project(NamedTuple):
    """What is bundled: an application's recipe, and the library recipes in its reach."""

    application: Application
    catalog: Catalog
    recipe: Table | None = None
    library: Spec | None = None
    """The library whose own files are the roots."""
    is_whole_folder: bool = False
    """The application's folder is a host's, such as Electron's, and ships as it is laid out."""

    def for_variant(self, variant: Variant, overrides: "Overrides | None" = None) -> "Project":
        """Apply the recipe's sections for a variant, and then what the command line adds."""
        app = parse_application(self.recipe, variant) if self.recipe else self.application
        settings, requirements, search = overrides or Overrides()
        settings = settings.over(app.settings)._replace(
            platform=variant.platform, cuda=variant.cuda, config=variant.config
        )
        app = replace(
            app,
            settings=settings,
            requirements=(*app.requirements, *requirements),
            search=(*search, *app.search),
        )
        return self._replace(application=app, catalog=self.catalog.on(EVERY[variant.platform].os))

    @property
    def target(self) -> Target:
        """The machine that it is bundled for. Only known after `for_variant`."""
        settings = self.application.settings
        assert settings.platform
        return target_for(settings, EVERY[settings.platform])


class Overrides(NamedTuple):
    """What the command line or the API adds to a recipe."""

    settings: Settings = Settings()
    requirements: Sequence[Spec] = ()
    search: Sequence[Path] = ()


def choose_variant(project: Project, asked: Settings, output: Path) -> Variant:
    """Choose the variant. The platform defaults to that of the programs, if they exist yet."""
    app = project.application
    settings = asked.over(app.settings)
    programs: dict[str, DiskEntry] = {}
    for pattern in () if app.compile else app.programs:
        with suppress(NativepkgError):  # A variant may name other programs.
            programs |= expand(pattern, app.folder, output)
    for script in [entry.path for entry in programs.values() if entry.head().startswith(b"#!")]:
        started = started_programs(script, Origins(), project.catalog)
        programs |= {file.name: DiskEntry(file) for file in started}
    binaries = BinaryCache(project.catalog.on(os_of(settings, programs)))
    return settings.variant(platform_of(binaries, settings, programs.items()).name)


def load_programs(apps: Sequence[str], session: Session) -> Project:
    """Find what `APP...` names: whatever `load_project` takes, or several programs."""
    if not apps:
        raise NativepkgError("there is nothing to bundle", "name a program or a recipe")
    first, *others = projects = [load_project(app, session) for app in apps]
    if not others:
        return first
    programs: dict[Path, Pattern] = {}
    for app, project in zip(apps, projects, strict=True):
        if project.is_whole_folder:
            raise NativepkgError(
                f"`{app}` is an application's folder, which cannot be bundled with another APP",
                "copy the other programs into it, or make a bundle for each",
            )
        if project.recipe or project.library:
            raise NativepkgError(
                f"`{app}` is a recipe, which cannot be bundled together with another APP",
                "name only programs, or list them all under `programs` in one recipe",
            )
        (program,) = project.application.programs
        path = project.application.folder.resolve() / program.glob
        is_moved = programs and not registry_of(program.glob)
        programs.setdefault(path, program._replace(glob=path.as_posix()) if is_moved else program)
    return first._replace(application=replace(first.application, programs=(*programs.values(),)))


def load_project(app: str, session: Session) -> Project:
    """Find what `APP` names: a recipe, its folder, a program, a host's folder, or a name."""
    path = Path(app)
    if application := package_application(app):
        return Project(application, session.catalog())
    if not path.exists() and "\\" in app:
        path = Path(app.replace("\\", "/"))
    if path.is_file() and path.suffix.lower() == ".toml":
        return _from_recipe(path, session)
    is_name = len(path.parts) == 1 and not path.name.lower().endswith((*BINARY_SUFFIXES, ".toml"))
    for folder in (path, *([find_on_disk(Path(), f"recipes/{app}")] if is_name else [])):
        if folder and (recipe := find_on_disk(folder, FILE_NAME)):
            return _from_recipe(recipe, session)
    if path.is_file():
        program = Pattern(path.name, "", str(path))
        name = path.name if path.suffix[1:2].isdigit() else path.stem  # As in `tclsh8.6`.
        return Project(Application(name, None, path.parent, programs=(program,)), session.catalog())
    if path.is_dir():
        from nativepkg.bundle.apps.hosted import application_in

        if application := application_in(path, session.catalog()):
            return Project(application, session.catalog(), is_whole_folder=True)
    if not is_name or "/" in app or "\\" in app:
        raise _no_recipe(path) if path.is_dir() else not_found(path)
    return _from_name(app, session)


def _from_recipe(file: Path, session: Session) -> Project:
    root = read_table(file, FORMAT)
    above = file.absolute().parent.parent
    catalog = session.catalog(
        file.parent / "recipes", *([above] if above.name.lower() == "recipes" else [])
    )
    if is_application(root):
        return Project(parse_application(root), catalog, root)
    library = parse_library(root)
    return _from_library(Spec(library.name), catalog.with_local(library))


def _from_name(app: str, session: Session) -> Project:
    catalog, spec = session.catalog(), parse_requirement(app)
    try:
        catalog.named(spec.name)
    except NativepkgError:
        if Path(app).is_dir():
            raise _no_recipe(Path(app)) from None
        own = [path.parent.name for path in Path().glob(f"recipes/*/{FILE_NAME}")]
        close = nearest(app, [*own, *catalog.libraries])
        raise NativepkgError(
            f"`{app}` is no program, and there is no `{app}/{FILE_NAME}` or "
            f"`recipes/{app}/{FILE_NAME}`",
            f"did you mean `{close}`?" if close else "give the path of a program or of its recipe",
        ) from None
    return _from_library(spec, catalog)


def _from_library(spec: Spec, catalog: Catalog) -> Project:
    library, _ = catalog.named(spec.name)
    application = Application(library.name, None, Path(), requirements=(spec,))
    return Project(
        replace(application, about=library.about._replace(license_file=())), catalog, library=spec
    )


def _no_recipe(folder: Path) -> NativepkgError:
    if (folder / "CMakeLists.txt").is_file():
        return NativepkgError(
            f"`{folder}` holds source code, but no {FILE_NAME}",
            "name the program that you built from it; for a library, write a recipe with [build]",
        )
    program = next(folder.glob("*.exe"), folder / "app.exe")
    return NativepkgError(
        f"`{folder}` holds no {FILE_NAME}", f"name the program itself, as in `{program}`"
    )
