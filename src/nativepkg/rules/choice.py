"""Telling which operating system and platform some files are for."""

from collections import Counter
from collections.abc import Iterable, Mapping

from nativepkg import platforms
from nativepkg.archive.entry import Entry
from nativepkg.archive.opening import BINARY_SUFFIXES
from nativepkg.errors import NativepkgError
from nativepkg.loader.modules import Modules
from nativepkg.platforms import Platform
from nativepkg.recipe.settings import SYSTEMS_OF, Settings
from nativepkg.text import base_name

_ELF = b"\x7fELF"


def os_of(settings: Settings, files: Mapping[str, Entry]) -> str:
    """What was asked for, else the system of the programs, else that of most libraries."""
    said = next((os for os, names in SYSTEMS_OF.items() if settings.os in names), None)
    if settings.platform is None:
        return said or _by_content(files)
    os = platforms.named(settings.platform).os
    if said not in (None, os):
        raise NativepkgError(
            f"`{settings.os}` is no system for {settings.platform}",
            "use one of: " + ", ".join(SYSTEMS_OF[os]),
        )
    return os


def _by_content(files: Mapping[str, Entry]) -> str:
    """Only files whose names leave it open are read."""
    names = [(base_name(path).lower(), entry) for path, entry in files.items()]
    windows = [name for name, _ in names if name.endswith((*BINARY_SUFFIXES, ".lib"))]
    libraries = sum(name.endswith(".so") or ".so." in name for name, _ in names)
    if windows and not libraries:
        return "windows"
    unclear = (entry for name, entry in names if "." not in name or not libraries)
    has_program = any(entry.link is None and entry.head().startswith(_ELF) for entry in unclear)
    if has_program != any(name.endswith(".exe") for name in windows):
        return "linux" if has_program else "windows"
    return "linux" if libraries > len(windows) else "windows"


def platform_of(
    modules: Modules, settings: Settings, files: Iterable[tuple[str, Entry]]
) -> Platform:
    """What was asked for, else the machine of most programs, else of most libraries."""
    if settings.platform:
        return platforms.named(settings.platform)
    files, os = list(files), modules.os
    possible = [platform for platform in platforms.EVERY.values() if platform.os == os.name]
    for role in ("program", "extension", None):
        chosen = (file for file in files if role in (None, os.role_by_name(file[0])))
        binaries = filter(None, (modules.facts(base_name(p), entry)[0] for p, entry in chosen))
        machines = Counter("arm64" if binary.pe.hybrid else binary.machine for binary in binaries)
        if found := [platform for platform in possible if machines[platform.machine]]:
            # A 32-bit installer or helper beside a 64-bit program does not make the bundle 32-bit.
            wide = [p for p in found if p.machine != "x86" or role is None] or found
            return max(wide, key=lambda platform: machines[platform.machine])
    return possible[0]
