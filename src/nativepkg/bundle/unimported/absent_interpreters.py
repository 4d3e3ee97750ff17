"""Warning of an interpreter that a program loads while it runs, and that does not ship."""

from collections.abc import Callable, Collection, Iterator, Mapping

from nativepkg.bundle.unimported.package_files import package_facts
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import Graph
from nativepkg.recipe.codes import Code
from nativepkg.util.text import quoted


def absent_interpreters(
    wanted: Mapping[str, Collection[str]], graph: Callable[[], Graph]
) -> Iterator[Finding]:
    """One warning for each. `wanted` has, by binary, the names that it may look up as it runs."""
    for group in (group for group in package_facts()["interpreted"] if "started_by" in group):
        names = [n for n, words in wanted.items() if any(w in words for w in group["started_by"])]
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
