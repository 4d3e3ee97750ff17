"""mixed-family, unlinked-library: libraries that come in parts."""

import re
from collections.abc import Iterator
from itertools import combinations

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Module, Process
from nativepkg.recipe.knowledge import Provides, Registers
from nativepkg.recipe.variant import describe_cuda
from nativepkg.rules.case import Case, on_module
from nativepkg.rules.report import Finding
from nativepkg.text import dotted, join, matches

_DAY = 24 * 60 * 60
_ONE_BUILD = 10 * _DAY
"""How far apart the parts of one release may have been linked."""
_REPAIR_SUFFIX = re.compile(r"-[0-9a-f]{8,}(?=\.dll$)")

_Part = tuple[Module, Binary]


def mixed_families(case: Case) -> Iterator[Finding]:
    for process in case.graph.processes:
        families: dict[tuple[str, str | None], list[_Part]] = {}
        for module, binary in process.binaries():
            if module.known and module.known.provides.family:
                key = (module.known.library.name, _generation(module.known.provides))
                families.setdefault(key, []).append((module, binary))
        for parts in families.values():
            yield from _different_releases(case, process, parts)
        yield from _different_cudas(case, process)
    yield from _renamed(case)


def _generation(provides: Provides) -> str | None:
    """Parts of different major versions never call each other, so each is its own family."""
    return provides.versions or None


def _different_releases(case: Case, process: Process, parts: list[_Part]) -> Iterator[Finding]:
    first = parts[0][0]
    assert first.known
    by_linker = first.known.provides.family == "linker"
    versioned = next((part for part in parts if part[1].version.release), None)
    anchor, ours = parts[0] if by_linker or not versioned else versioned
    for module, theirs in parts:
        days = abs((ours.timestamp or 0) - (theirs.timestamp or 0)) // _DAY
        apart = bool(ours.timestamp and theirs.timestamp) and days * _DAY > _ONE_BUILD
        severity, evidence = "error", None
        if by_linker and ours.linker != theirs.linker:
            evidence = (
                f"they were linked by toolsets {dotted(theirs.linker)} and {dotted(ours.linker)}"
            )
        elif ours.version.release and theirs.version.release:
            if ours.version.release != theirs.version.release:
                evidence = (
                    f"they are {dotted(theirs.version.release)} and {dotted(ours.version.release)}"
                )
        elif apart:
            # An incremental build of one's own also leaves parts of different ages.
            severity = "error" if versioned and not by_linker else "warning"
            evidence = f"they were linked {days} days apart"
        if evidence:
            name = first.known.library.name
            finding = Finding(
                code="mixed-family",
                severity=severity,
                library=module.name,
                message=f"`{module.name}` and `{anchor.name}` come from different releases of {name}",
                notes=(evidence, *case.origin_notes(module, anchor)),
                help=f"take every part from one release, as `--with {name}==VERSION` does",
            )
            yield on_module(process, module, finding)


def _different_cudas(case: Case, process: Process) -> Iterator[Finding]:
    ranges = {
        module: releases
        for module, _ in process.binaries()
        if module.known and (releases := module.known.provides.cuda_releases(module.name))
    }
    for one, other in combinations(ranges, 2):
        if not {major for major, _ in ranges[one]} & {major for major, _ in ranges[other]}:
            finding = Finding(
                code="mixed-family",
                severity="error",
                library=other.name,
                message=f"`{other.name}` is from CUDA {describe_cuda(ranges[other])}, "
                f"and `{one.name}` from CUDA {describe_cuda(ranges[one])}",
                notes=case.origin_notes(other, one),
                help="build the program and all its libraries for one major release of CUDA",
            )
            yield on_module(process, other, finding)
            return


def _renamed(case: Case) -> Iterator[Finding]:
    for process, module, binary in case.loaded():
        original = binary.own_name or module.name
        known = case.catalog.known(original)
        if original.lower() == module.name.lower() or known is None:
            continue
        if not known.provides.family and known.library.choose != "cuda":
            continue
        repaired = _REPAIR_SUFFIX.sub("", module.name.lower()) == original.lower()
        if (
            repaired
            and not case.catalog.loads(original)
            and not case.catalog.loaded_by_name(original)
        ):
            continue  # A wheel repair tool has rewritten its importers, and that is all it takes.
        finding = Finding(
            code="mixed-family",
            severity="error",
            library=module.name,
            message=f"`{module.path}` is a renamed `{original}`",
            notes=(
                f"the parts of {known.library.name} find each other, and their release, by name",
            ),
            help=f"ship `{original}` under its own name, and the real `{module.name}` if that is needed",
        )
        yield on_module(process, module, finding)


def unlinked_libraries(case: Case) -> Iterator[Finding]:
    hosts = [p for p in case.graph.rooted if p.role != "extension" and not p.root.known]
    for library in case.catalog.libraries.values():
        for rule in library.registers:
            users = [(p, m) for p in hosts if (m := _loaded(p, rule.into)) and not m.host]
            if not users or any(_loaded(process, rule.file) for process, _ in users):
                continue
            wanted = any(matches(e.need.library, [rule.file]) for p, _ in users for e in p.edges)
            if not wanted and not matches(rule.file, case.excluded):
                yield from _unlinked(case, *users[0], rule)


def _loaded(process: Process, name: str) -> Module | None:
    return next((module for module in process.via if module.name.lower() == name.lower()), None)


def _unlinked(case: Case, process: Process, host: Module, rule: Registers) -> Iterator[Finding]:
    tree = case.world.tree

    def nearby(name: str) -> Binary | bool:
        path = tree.find(join(host.folder, name))
        path = path or next((p for p in tree.entries if matches(p, [f"**/{name}"])), None)
        entry = tree.entries[path] if path else case.beside_origin(host, name)
        return entry is not None and (case.world.modules.facts(name, entry)[0] or True)

    found = nearby(rule.file)
    signs = [
        edge.need.library
        for edge in process.edges
        if matches(edge.need.library, rule.signs)
        and (
            edge.importer is host
            or ((known := case.known(edge)) and host.known and known.library is host.known.library)
        )
    ]
    if (not found and not signs) or (rule.unless and nearby(rule.unless)):
        return
    exported = [s for s in rule.symbols if isinstance(found, bool) or found.exports.find(s)]
    if not exported and not isinstance(found, bool):
        exported = [name for name, _ in zip(found.exports.names(), range(1), strict=False)]
    flag = f"`/INCLUDE:{exported[0]}`" if exported else "`/INCLUDE:` with one of its exports"
    yield Finding(
        code="unlinked-library",
        severity="error",
        module=process.root.path,
        library=rule.file,
        symbols=tuple(exported[:1]),
        chain=(process.root.path,),
        message=f"`{process.root.name}` never loads `{rule.file}`, which comes with its `{host.name}`",
        notes=(
            "the linker drops a library that works only by registering itself",
            f"so {rule.effect}",
            *case.origin_notes(host),
        ),
        help=f"link `{process.root.name}` with {rule.file.removesuffix('.dll')}.lib and {flag}; "
        f"to ship without it, pass `--allow unlinked-library`",
    )
