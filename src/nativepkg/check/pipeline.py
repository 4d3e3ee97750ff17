"""Running every rule and making the report."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from nativepkg.check import (
    contents,
    duplicates,
    families,
    gpu,
    hosts,
    images,
    libraries,
    licences,
    needed_files,
    static,
    symbols,
)
from nativepkg.check.context import CheckContext, InputRules
from nativepkg.check.platform_rules import platform_rules
from nativepkg.check.report import (
    SEVERITIES,
    Finding,
    GpuTargets,
    LocalRecipe,
    ModuleInfo,
    Report,
    Severity,
)
from nativepkg.check.requirements import requirements
from nativepkg.check.unchecked import named_libraries, unchecked
from nativepkg.loader.graph import Module
from nativepkg.loader.hosts import with_unpacked
from nativepkg.loader.installation import Installation
from nativepkg.loader.target import Target
from nativepkg.recipe.codes import CODES, Code
from nativepkg.recipe.settings import Allow
from nativepkg.util.text import base_name, matches

RULES = (
    libraries.missing_libraries,
    needed_files.missing_needed_files,
    hosts.missing_host_files,
    hosts.packages_without_build,
    hosts.old_hosts,
    contents.missing_files,
    symbols.missing_symbols,
    images.damaged_binaries,
    images.wrong_machines,
    duplicates.duplicate_runtimes,
    families.mixed_families,
    families.unlinked_libraries,
    gpu.unsupported_gpus,
    contents.unwanted_files,
    named_libraries,
)
"""The rules for every operating system. Each adds its own in `PlatformRules.rules`."""


def check(installation: Installation, target: Target, rules: InputRules | None = None) -> Report:
    """Say whether the files work on a clean machine."""
    return run_checks(analyze(installation, target, rules))


def analyze(
    installation: Installation, target: Target, rules: InputRules | None = None
) -> CheckContext:
    """Work out the load graph, which the rules and the views read."""
    rules, installation = rules or InputRules(), with_unpacked(installation)
    graph = rules.load_graph(installation, target)
    return CheckContext(installation, target, graph, rules, platform_rules(target.os.name))


def passes(findings: Iterable[Finding], target: Target) -> bool:
    """Whether there is no error, and under `--strict` no warning."""
    failing = (Severity.ERROR, Severity.WARNING) if target.strict else (Severity.ERROR,)
    return not any(finding.severity in failing for finding in findings)


def run_checks(context: CheckContext, earlier: Iterable[Finding] = ()) -> Report:
    """Run every rule, apply the waivers, and make the report with the `earlier` findings."""
    statics = static.read_statics(context)
    rules = (*RULES, *context.platform_rules.rules)
    owners = context.input_rules.third_party(context.installation)
    raw = chain(
        licences.unknown_licences(owners),
        context.input_rules.findings(context),
        earlier,
        static.static_findings(context, statics),
        *(rule(context) for rule in rules),
    )
    found = (waived(finding, context.target.allow) for finding in raw)
    findings = sorted(
        context.input_rules.revised(context, list(_once_each(found))),
        key=lambda f: (SEVERITIES.index(f.severity), CODES.index(f.code), f.library.lower()),
    )
    if any(finding.severity == Severity.ERROR for finding in findings):
        # What cannot ship needs no licence yet.
        findings = [finding for finding in findings if finding.code != Code.UNKNOWN_LICENCE]
    needs = requirements(context)
    unseen = chain(
        unchecked(context, needs),
        hosts.unread_parts(context),
        needed_files.unplaced_needed_files(context),
        static.static_blind_spots(context, statics),
        context.input_rules.unchecked(context),
    )
    return Report(
        ok=passes(findings, context.target),
        platform=context.target.platform.name,
        modules=tuple(_described(context, module) for module in context.graph.modules),
        findings=tuple(findings),
        requirements=needs,
        unchecked=tuple(dict.fromkeys(unseen)),
        third_party=licences.shipped_packages(owners),
        recipes=tuple(
            LocalRecipe(library.name, str(library.folder)) for library in context.catalog.local
        ),
    )


def _once_each(findings: Iterable[Finding]) -> Iterable[Finding]:
    """Keep the most severe of the findings that several processes have in common."""
    kept: dict[tuple[Code, str, str | None], Finding] = {}
    for finding in sorted(findings, key=lambda f: SEVERITIES.index(f.severity)):
        importer = finding.module if finding.code == Code.MISSING_SYMBOL else None
        kept.setdefault((finding.code, finding.message, importer), finding)
    return kept.values()


def waived(finding: Finding, allowed: Iterable[Allow]) -> Finding:
    """Make a finding a note if a waiver names the file at fault or all its importers."""
    harmed = finding.importers or tuple(filter(None, [finding.module]))
    waivers = [allow.file for allow in allowed if allow.code == finding.code]
    files = [file for file in waivers if file]

    def named(path: str) -> bool:
        return matches(path, files) or matches(base_name(path), files)

    at_fault = named(finding.path or finding.library)
    if None in waivers or at_fault or (harmed and all(map(named, harmed))):
        return replace(finding, severity=Severity.NOTE, allowed=True)
    return finding


def _described(context: CheckContext, module: Module) -> ModuleInfo:
    binary = module.binary
    return ModuleInfo(
        path=module.path,
        machine=binary.machine if binary else None,
        size=module.entry.size,
        gpu=GpuTargets(binary.gpu.sass, binary.gpu.ptx) if binary and binary.gpu else None,
        origin=context.installation.origins.get(module.path),
    )
