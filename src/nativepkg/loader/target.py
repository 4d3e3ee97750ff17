"""The machine that the files must work on."""

from nativepkg.loader.operating import CleanSystem, OperatingSystem
from nativepkg.recipe.settings import SYSTEMS_OF, Allow, Settings
from nativepkg.recipe.variant import Variant
from nativepkg.util.errors import NativepkgError
from nativepkg.util.frozen import frozen
from nativepkg.util.platforms import OsName, Platform


@frozen(kw_only=True)
class Target:
    """The clean machine to check for, and the options of the check. None is read from the host."""

    platform: Platform
    system: CleanSystem
    is_platform_given: bool = False
    """The user named the platform. Otherwise it was read from the files."""
    cuda: str | None = None
    config: str = "release"
    gpus: tuple[str, ...] = ()
    as_plugin: bool = False
    """The libraries are loaded by a host that does not search their folder."""
    has_vcredist: bool = False
    promised_glibc: tuple[int, ...] = ()
    """The oldest glibc that a wheel's tag says it runs on."""
    allow: tuple[Allow, ...] = ()
    strict: bool = False

    @property
    def os(self) -> OperatingSystem:
        return operating_system(self.platform.os)

    @property
    def machine(self) -> str:
        return self.platform.machine

    @property
    def variant(self) -> Variant:
        """The build of each library that fits this target."""
        return Variant(self.platform.name, self.cuda, self.config)


def target_for(settings: Settings, platform: Platform) -> Target:
    """Fill in the defaults for whatever the flags, the recipe and the manifest leave open."""
    systems = SYSTEMS_OF[platform.os]
    if settings.os and settings.os not in systems:
        raise NativepkgError(
            f"`{settings.os}` is no system for {platform.name}", "use one of: " + ", ".join(systems)
        )
    return Target(
        platform=platform,
        system=operating_system(platform.os).system(settings.os or systems[0]),
        is_platform_given=settings.platform is not None,
        cuda=settings.cuda,
        config=settings.config or "release",
        gpus=settings.gpus,
        as_plugin=settings.role == "plugin",
        has_vcredist="vcredist" in settings.assume,
        allow=settings.allow,
        strict=settings.strict,
    )


def operating_system(name: str) -> OperatingSystem:
    """Return the object for an `OsName`, importing only its own code."""
    if OsName(name) is OsName.WINDOWS:
        from nativepkg.loader.windows import WINDOWS

        return WINDOWS
    from nativepkg.loader.linux import LINUX

    return LINUX
