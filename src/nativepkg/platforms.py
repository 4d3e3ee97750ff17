"""The platforms that a bundle can be made for."""

from typing import NamedTuple

from nativepkg.errors import NativepkgError, suggest

_MARKERS = {
    "windows": ("nt", "win32", "Windows", "10", "10.0.19045"),
    "linux": ("posix", "linux", "Linux", "4.18.0", ""),
}
_PYTHONS_MACHINES = {"win-64": "AMD64", "win-32": "x86", "win-arm64": "ARM64"}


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

    @property
    def markers(self) -> dict[str, str]:
        """What the markers of a Python requirement may ask of it."""
        names = (
            "os_name",
            "sys_platform",
            "platform_system",
            "platform_release",
            "platform_version",
        )
        machine = _PYTHONS_MACHINES.get(self.name, self.triple)
        return dict(zip(names, _MARKERS[self.os], strict=True), platform_machine=machine)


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
