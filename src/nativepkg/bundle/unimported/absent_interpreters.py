"""Warning of an interpreter that a binary loads while it runs, and that does not ship."""

from collections.abc import Iterator, Sequence

from nativepkg.bundle.unimported.package_files import package_facts
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import Graph
from nativepkg.recipe.codes import Code
from nativepkg.util.text import quoted


def absent_interpreters(graph: Graph, hosts: Sequence[LoadingModule]) -> Iterator[Finding]:
    """One warning for each interpreter whose first function some of the hosts look up."""
    exports = [module.binary.exports for module in graph.modules if module.binary]
    for group in (group for group in package_facts()["interpreted"] if "started_by" in group):
        if any(table.find(group["symbol"]) for table in exports):
            continue
        names = [
            host.module.name
            for host in hosts
            if host.opens_libraries and host.words.intersection(group["started_by"]) - host.imported
        ]
        if names := list(dict.fromkeys(names)):
            yield Finding(
                code=Code.OPTIONAL_FEATURE,
                severity=Severity.WARNING,
                library=names[0],
                message=f"no {group['name']} ships, though {quoted(names)} can load one",
                help=f"if the program runs {group['name']} code, tell customers to install "
                f"{group['name']} with the modules that the code imports; "
                f"otherwise pass `--allow {Code.OPTIONAL_FEATURE}:{names[0]}`",
            )
