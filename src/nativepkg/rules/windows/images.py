"""damaged-binary, large-image: whole files that Windows refuses, or soon will."""

from collections.abc import Iterator

from nativepkg.binary.facts import Binary
from nativepkg.loader.assemblies import declared_by
from nativepkg.loader.graph import Module
from nativepkg.rules.case import Case, on_module
from nativepkg.rules.report import Finding
from nativepkg.text import byte_size, dotted

_LARGE = 7 << 28  # seven eighths of the 2 GiB that an image may span
_NEWEST_WINDOWS = (10, 0)


def load_fault(case: Case, module: Module, binary: Binary) -> tuple[str, str] | None:
    if fault := declared_by(module, binary, case.world.tree).fault:
        return f"has a manifest that is not valid XML: {fault}", "correct it and link again"
    if binary.is_program and binary.pe.subsystem_version > _NEWEST_WINDOWS:
        problem = f"asks for Windows {dotted(binary.pe.subsystem_version)}, which does not exist"
        return problem, "link with /SUBSYSTEM version 6.0"
    if not binary.is_program and module.name.lower().endswith(".exe"):
        return "is a library, not a program", "link it as a program, or name it `.dll`"
    return None


def large_images(case: Case) -> Iterator[Finding]:
    for process, module, binary in case.loaded():
        if binary.pe.image_size >= _LARGE:
            finding = Finding(
                code="large-image",
                severity="warning",
                library=module.name,
                message=f"`{module.path}` spans {byte_size(binary.pe.image_size)} in memory, "
                "close to the limit of 2 GiB",
                help="build for fewer GPU architectures, or split it, before LNK1248 stops you",
            )
            yield on_module(process, module, finding)
