"""The platforms that a bundle can be made for."""

from typing import NamedTuple

from nativepkg.errors import NativepkgError, suggest


class Platform(NamedTuple):
    name: str
    machine: str
    wheel_tag: str
    """A pattern for the platform tag of its wheels."""
    triple: str
    """The architecture as GCC, clang and zig spell it."""

    @property
    def is_windows(self) -> bool:
        return self.os == "windows"

    @property
    def os(self) -> str:
        return "windows" if self.name.startswith("win-") else "linux"


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("win-64", "x64", "win_amd64", "x86_64"),
        Platform("win-32", "x86", "win32", "i686"),
        Platform("win-arm64", "arm64", "win_arm64", "aarch64"),
    )
}
DEFAULT = PLATFORMS["win-64"]
EVERY = PLATFORMS | {
    "linux-64": Platform("linux-64", "x64", "manylinux*_x86_64", "x86_64"),
    "linux-aarch64": Platform("linux-aarch64", "arm64", "manylinux*_aarch64", "aarch64"),
}


def any_named(name: str) -> Platform:
    if name.lower() not in EVERY:
        raise NativepkgError(f"unknown platform `{name}`", suggest(name, EVERY))
    return EVERY[name.lower()]


def of_machine(machine: str) -> Platform | None:
    return next((p for p in PLATFORMS.values() if p.machine == machine), None)
