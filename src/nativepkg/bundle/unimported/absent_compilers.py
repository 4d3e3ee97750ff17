"""Warning of the system's C compiler, which another compiler may start to link."""

from collections.abc import Iterable, Iterator, Sequence

from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.unimported.named_files import held_in
from nativepkg.bundle.unimported.package_files import PackageFiles, package_facts
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.check.report import Finding, Severity
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, quoted


def absent_compilers(
    contents: BundleContents, modules: Sequence[LoadingModule], files: PackageFiles
) -> Iterator[Finding]:
    """One warning if a compiler names a C compiler, and none ships.

    A program whose package requires a C compiler counts as a compiler too.
    """
    commands = package_facts()["c_compilers"]
    if _has_compiler(item.path for item in contents.items.values() if item.executable):
        return
    programs = (one for one in installed_files(contents) if one.item.kind is FileKind.PROGRAM)
    compilers = files.compilers | {
        package
        for _, _, environment, package in programs
        for needed in environment.requirements(package)
        if _has_compiler(name for name in needed.files if name.startswith(("bin/", "usr/bin/")))
    }
    own = [one for one in modules if contents.items[one.module.path].owner in compilers]
    starters = {one.module.name for one in modules if one.starts_programs}
    for one in (one for one in own if not starters.isdisjoint(_with_imports(one))):
        # Some languages put a string's length right before it, so a longer name may be an ending.
        endings = held_in(one.file, [f"{name}\0" for name in commands if len(name) > 2])
        if names := [name for name in commands if one.has_command(name) or f"{name}\0" in endings]:
            yield Finding(
                code=Code.OPTIONAL_FEATURE,
                severity=Severity.WARNING,
                library=one.module.name,
                path=one.module.path,
                message=f"`{one.module.path}` may start a C compiler, which a minimal system lacks",
                notes=(f"it names {quoted(names)}",),
                help="if `nativepkg test` with real work shows that it does, tell customers to "
                f"install one; then pass `--allow {Code.OPTIONAL_FEATURE}:{one.module.name}`",
            )
            return


def _with_imports(one: LoadingModule) -> list[str]:
    """The names of a binary and of its libraries, any of which may start a command for it."""
    assert one.module.binary
    return [one.module.name, *(item.library for item in one.module.binary.imports)]


def _has_compiler(paths: Iterable[str]) -> bool:
    """Whether one is a C compiler, also under a name such as `x86_64-linux-gnu-gcc`."""
    commands = package_facts()["c_compilers"]
    return any(base_name(path).rpartition("-")[2] in commands for path in paths)
