"""Warning of an interpreter that a program loads while it runs, and that does not ship."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.unimported.package_files import package_facts
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import Graph
from nativepkg.origins.package import OriginPackage
from nativepkg.recipe.codes import Code
from nativepkg.util.text import quoted


def absent_interpreters(
    contents: BundleContents,
    modules: Sequence[LoadingModule],
    main: Collection[OriginPackage],
    graph: Callable[[], Graph],
) -> Iterator[Finding]:
    """One warning for each that your own binaries, or those of the `main` packages, look for.

    For a package that can be installed without the interpreter, it is only an extra.
    """
    owners = {one: contents.items[one.module.path].owner for one in modules if one.opens_libraries}
    for group in (group for group in package_facts()["interpreted"] if "started_by" in group):
        names = [
            one.module.name
            for one, owner in owners.items()
            if owner is None or (owner in main and _requires(owner, group))
            if one.words.intersection(group["started_by"]) - one.imported
        ]
        binaries = (module.binary for module in graph().modules) if names else ()
        if names and not any(one and one.exports.find(group["symbol"]) for one in binaries):
            yield Finding(
                code=Code.OPTIONAL_FEATURE,
                severity=Severity.WARNING,
                library=names[0],
                message=f"no {group['name']} ships, though {quoted(names)} can load one",
                help=f"if the program runs {group['name']} code, tell customers to install "
                f"{group['name']} with the modules that the code imports; "
                f"otherwise pass `--allow {Code.OPTIONAL_FEATURE}:{names[0]}`",
            )


def _requires(package: OriginPackage, group: dict[str, Any]) -> bool:
    return package.manager == group["manager"] or any(
        name in package.depends for name in group["packages"]
    )
