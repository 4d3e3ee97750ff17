"""Warning of the system's C compiler, which another compiler may start to link."""

from collections.abc import Collection, Iterator, Sequence

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.unimported.package_files import package_facts
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.check.report import Finding, Severity
from nativepkg.origins.package import OriginPackage
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, quoted


def absent_compilers(
    contents: BundleContents, modules: Sequence[LoadingModule], compilers: Collection[OriginPackage]
) -> Iterator[Finding]:
    """One warning if a binary of the `compilers` names a C compiler, and none ships."""
    commands = package_facts()["c_compilers"]
    programs = (base_name(item.path) for item in contents.items.values() if item.executable)
    if not compilers or any(name.rpartition("-")[2] in commands for name in programs):
        return
    own = [one for one in modules if contents.items[one.module.path].owner in compilers]
    # The library that starts a command need not be the binary that names it.
    for one in own if any(other.starts_programs for other in modules) else ():
        if names := list(filter(one.has_command, commands)):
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
