"""The wheels that pip would install with a wheel, for the Python and the platform of its tags."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from nativepkg.archive.opening import not_found
from nativepkg.archive.wheels import metadata_paths, read_metadata
from nativepkg.archive.zips import zip_entries
from nativepkg.inputs.against import AgainstKind, parse_against
from nativepkg.pyimport.interpreter import Python, required_tags
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Variant, canonical, package_name, registry_of
from nativepkg.sources.direct.pypi import WheelResolver
from nativepkg.sources.projects import supports
from nativepkg.sources.pypi import requirements_of
from nativepkg.sources.query import UpstreamFile
from nativepkg.sources.session import Session
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import matches


def python_of(wheel: Path, settings: Settings) -> Python:
    """The oldest Python that a wheel's name allows, on the platform that it or a flag names."""
    if not wheel.exists():
        raise not_found(wheel)
    tags = required_tags(wheel)
    tagged = (
        platform.name
        for platform in platforms.EVERY.values()
        for tag in tags.platform.split(".")
        if matches(tag, [platform.wheel_tag, platform.wheel_tag.replace("manylinux*", "linux")])
    )
    usual = (settings.platform or platforms.DEFAULT.name) if tags.platform == "any" else None
    if (platform := next(tagged, usual)) is None:
        raise NativepkgError(
            f"`{wheel}` is for {tags.platform}",
            "only wheels for Windows or for Linux with glibc are supported",
        )
    return tags.interpreter(platform)


def required_wheels(wheel: Path, settings: Settings, session: Session) -> dict[str, Path]:
    """Download what a wheel requires, directly or not. Return each file by its name.

    A wheel or a requirement that `--against` names decides the release of its project.
    """
    python, against = python_of(wheel, settings), parse_against(settings.against)
    given = [wheel, *(item.path for item in against if item.kind is AgainstKind.WHEEL)]
    specs = (item.spec for item in against if item.kind is AgainstKind.SPEC)
    named = [
        Requirement(package_name(spec.name) + spec.versions)
        for spec in specs
        if registry_of(spec.name) != "conda" and spec.name not in session.catalog().libraries
    ]
    resolver = _Resolver(session, python, settings.variant(python.platform), given)
    roots = [*(Requirement(_project(path.name)) for path in given), *named]
    files = (file for closure in resolver.resolve(roots) for file in closure)
    return {file.name: resolver.download(file) for file in files if file.name != wheel.name}


def against_requirements(wheel: Path, settings: Settings, session: Session) -> Settings:
    """Add to `against` each release that pip would install with a wheel."""
    against = parse_against(settings.against)
    named = {package_name(item.spec.name) for item in against if item.kind is AgainstKind.SPEC}
    named |= {_project(item.path.name) for item in against if item.kind is AgainstKind.WHEEL}
    files = required_wheels(wheel, settings, session)
    pins = (f"pypi:{_project(f)}=={f.split('-')[1]}" for f in files if _project(f) not in named)
    return settings.over(Settings(against=tuple(pins)))


def _project(file_name: str) -> str:
    return canonical(file_name.partition("-")[0])


class _Resolver(WheelResolver):
    """Takes only wheels that one Python can install, and the given ones in place of an index's."""

    def __init__(
        self, session: Session, python: Python, variant: Variant, given: Sequence[Path]
    ) -> None:
        super().__init__(session.downloads, variant, {})
        self._python, self._markers = python, python.markers()
        self._given = {_project(path.name): path for path in given}

    def download(self, file: UpstreamFile) -> Path:
        """Return where a wheel lies on this machine."""
        if given := self._given.get(_project(file.name)):
            return given
        return self._downloads.fetch(file, lambda: self._index.locate(file, self._platform))[0]

    def _requires(self, file: UpstreamFile, extra: str) -> Iterator[Requirement]:
        markers = self._markers | {"extra": extra}
        required = requirements_of(self.download(file))
        return (r for r in required if not r.marker or r.marker.evaluate(markers))

    def _choose(self, name: str, versions: str, asker: str) -> UpstreamFile | None:
        if given := self._given.get(name):
            return UpstreamFile(given.name, given.name.split("-")[1], None)
        return super()._choose(name, versions, asker)

    def _listed(self, name: str, versions: str) -> list[UpstreamFile]:
        native = super()._listed(name, versions)
        for files in (native, self._index.listed(name, "any", versions)):
            tagged = [file for file in files if supports(file, self._python.version)]
            if first := next(filter(self._allows_python, tagged), None):
                return tagged[tagged.index(first) :]
        return []

    def _allows_python(self, file: UpstreamFile) -> bool:
        """Whether a wheel's `Requires-Python` does, with the last patch release of that Python."""
        entries = zip_entries(self.download(file))
        for path in metadata_paths(entries):
            fields = read_metadata(entries[path], path)
            try:
                allowed = SpecifierSet(fields.get("requires_python", ""))
            except InvalidSpecifier:
                return True
            return "{}.{}.99".format(*self._python.version) in allowed
        return False
