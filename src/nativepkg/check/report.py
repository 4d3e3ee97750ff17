"""What a check returns. These classes are public through `nativepkg.api`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Any

from nativepkg.loader.graph import LoadKind
from nativepkg.recipe.codes import Code
from nativepkg.util.frozen import frozen


class Severity(StrEnum):
    """How much a finding matters. An error fails the check, and under `--strict` a warning."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


SEVERITIES = tuple(Severity)
"""The most severe first."""


@frozen(kw_only=True)
class Finding:
    """One fault, with its cause and its fix."""

    code: Code
    severity: Severity
    module: str | None = None
    """The path of the nearest importer that it harms."""
    library: str
    """The name of the file at fault."""
    path: str | None = None
    """Where that file lies, if the bundle has it."""
    kind: LoadKind | None = None
    """How that file is loaded."""
    symbols: tuple[str, ...] = ()
    importers: tuple[str, ...] = ()
    chain: tuple[str, ...] = ()
    """The paths from a root to `module`."""
    message: str
    details: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    help: str
    allowed: bool = False


@frozen()
class GpuTargets:
    """The GPU architectures that a module has cubins (`sass`) and PTX for."""

    sass: tuple[str, ...]
    ptx: tuple[str, ...]


@frozen(kw_only=True)
class ModuleInfo:
    """A program or library that was checked."""

    path: str
    machine: str | None
    """None for a damaged file."""
    size: int
    gpu: GpuTargets | None
    """None where it cannot be read."""
    origin: str | None


@frozen(kw_only=True)
class Requirements:
    """What the customer's machine must have."""

    os: str
    vcredist: str | None
    """The oldest Visual C++ Redistributable that works; None if none is needed."""
    driver: str | None
    """The oldest NVIDIA driver that works; None if none is needed or the floor is unknown."""
    uses_driver: bool
    starts_without_driver: bool
    gpus: tuple[str, ...] | None
    """The GPUs that every module with GPU code supports; None if some code cannot be read."""
    gpus_through_ptx: tuple[str, ...]
    """Those of them whose driver has to compile PTX first."""
    ptx_driver: str | None
    """The oldest driver that can do so."""


@frozen()
class Floor:
    """The oldest version of a system, a runtime or a processor that will do."""

    version: str
    module: str
    """The path of the file that asks for it."""


@frozen(kw_only=True)
class LinuxRequirements(Requirements):
    """The requirements on Linux, with the oldest version of each system runtime."""

    glibc: Floor | None
    libstdcxx: Floor | None
    """`3.4.30` for GLIBCXX_3.4.30."""
    cxxabi: Floor | None
    """`1.3.13` for CXXABI_1.3.13, which is libstdc++'s too."""
    libgcc: Floor | None
    cpu: Floor | None = None
    """The level that the processor must have, such as `x86-64-v3`; None if no file is marked."""


@frozen(kw_only=True)
class WindowsRequirements(Requirements):
    """The requirements on Windows, with its oldest release."""

    windows: Floor | None
    """The oldest build, such as `19041`; None if that of LTSC 2019 and Server 2019 will do."""


@frozen()
class Unchecked:
    """Something about a module that the check could not see."""

    module: str
    reason: str


@frozen()
class LocalRecipe:
    """A library recipe that is not built in."""

    name: str
    folder: str


@frozen(kw_only=True)
class ShippedPackage:
    """A third-party package that some of the files belong to. What nobody recorded is None."""

    name: str
    version: str | None
    purl: str | None
    license: str | None
    """An SPDX expression, or else the words of the package's record."""
    copyleft: str | None
    """`none`; `weak`, for the library; `strong`, for its users too; or `possible`."""


@frozen(kw_only=True)
class Report:
    """The result of a check."""

    ok: bool
    platform: str
    modules: tuple[ModuleInfo, ...]
    findings: tuple[Finding, ...]
    requirements: Requirements
    unchecked: tuple[Unchecked, ...]
    recipes: tuple[LocalRecipe, ...] = ()
    """The local recipes that the check used. Without them the verdict may differ."""
    third_party: tuple[ShippedPackage, ...] = ()
    """Known only for a bundle, and for the libraries that a wheel's repair added."""

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {"schema": 1, **asdict(self, dict_factory=_with_lists)}


def _with_lists(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in items}
