"""old-runtime, mixed-runtime, and the oldest glibc, libstdc++ and libgcc that will do."""

import re
from collections.abc import Iterable, Iterator, Sequence

from nativepkg.binary.facts import Binary
from nativepkg.check.context import CheckContext, Hint, Use, grouped, library_name, on_edges
from nativepkg.check.report import Finding, Floor, LinuxRequirements, Report, Requirements, Severity
from nativepkg.loader.graph import Edge, Provider
from nativepkg.loader.linux.distribution import (
    distribution,
    distributions,
    runtime_of,
    split_version,
    streams,
)
from nativepkg.recipe.codes import Code
from nativepkg.util.text import dotted, quoted

_NEW_STRINGS = re.compile(r"St7__cxx11|B5cxx11")
_OLD_STRINGS = re.compile(r"^_ZNK?Ss|(?:RK?|PK?|O|[IE])Ss")
_OWN_METHOD = re.compile(r"_ZNK?(?!9__gnu_cxx)\d")
"""Not one of the standard templates, which any C++ library exports."""
_CPU_FEATURES = {"x86-64-v2": "SSE4.2", "x86-64-v3": "AVX2", "x86-64-v4": "AVX-512"}
_TAG = "B5cxx11"
_FLAG = "-D_GLIBCXX_USE_CXX11_ABI"


def old_runtimes(context: CheckContext) -> Iterator[Finding]:
    """Report symbol versions that the C or C++ runtime lacks."""

    def runtime(use: Use) -> str | None:
        return next(filter(None, map(runtime_of, use.edge.lacked)), None)

    outdated = (use for use in context.uses() if runtime(use))
    for (name, _), uses in grouped(outdated, lambda use: (runtime(use), use.edge.target)).items():
        uses.sort(key=lambda use: _rank(_newest(use.edge.lacked)), reverse=True)
        edge = uses[0].edge
        version, target = _newest(edge.lacked), context.target.system
        family, release = split_version(version)
        message = f"`{edge.importer.name}` needs {version}, which "
        others = dict.fromkeys(u.edge.importer.name for u in uses[1:])
        others.pop(edge.importer.name, None)
        notes = [f"it is also too old for {quoted(others)}"] if others else []
        if edge.target:
            message += f"`{edge.target.path}` lacks"
            help = f"ship the {name} of the newest compiler that built any of the bundle"
        else:
            message += f"{target.title} lacks"
            ceiling = distribution(target.name).ceiling(family, uses[0].process.machine)
            notes.insert(0, f"its {name} goes up to {family}_{ceiling}")
            notes += _unused_copy(context, edge)
            help = _fix(context, str(name), {v: None for use in uses for v in use.edge.lacked})
        if not release:
            notes = [f"only some builds of {name} have this version", *notes[1:]]
        if version == streams().by_itself and not streams().symbols.isdisjoint(edge.symbols):
            notes.append("it counts on that release to set up `std::cout` and the other streams")
        finding = Finding(
            code=Code.OLD_RUNTIME,
            severity=Severity.ERROR,
            library=library_name(edge),
            symbols=tuple(edge.absent),
            message=message,
            notes=(*notes, *context.origin_notes(edge.importer, edge.target)),
            help=help,
        )
        yield on_edges(uses, finding)


def _rank(version: str) -> tuple[bool, tuple[int, ...]]:
    family, release = split_version(version)
    return family != "CXXABI", release


def _newest(versions: Iterable[str]) -> str:
    return max(filter(runtime_of, versions), key=_rank)


def _unused_copy(context: CheckContext, edge: Edge) -> list[str]:
    name = edge.need.library
    copy = next((path for path in context.tree.entries if f"/{name}" in f"/{path}"), None)
    if copy is None or context.target.system.is_fixed(name):
        return []
    return [f"`{copy}` is not used: the first module to need `{name}` has no run path to it"]


def _fix(context: CheckContext, runtime: str, versions: Iterable[str]) -> str:
    machine = context.target.machine
    enough = [
        system.name
        for system in distributions()
        if not system.open_ended
        and all(system.has_version(version, machine) for version in versions)
    ]
    fixes = ["build on an older system"]
    fixes += [f"ship a newer {runtime}"] if runtime != "glibc" else []
    fixes += [f"pass an `--os` that has it, such as `{enough[0]}`"] if enough else []
    return ", or ".join(fixes)


def string_abi(binary: Binary) -> int | None:
    """Return 1 for the `std::string` of C++11, 0 for the old one, or None if unknown."""
    names = [symbol.name for symbol in binary.elf.references if symbol.name.startswith("_Z")]
    if any(map(_NEW_STRINGS.search, names)):
        return 1
    is_old = any(name.startswith(("_ZNSs", "_ZNKSs")) for name in names)
    # A library that serves both uses the old string, and has its own methods for the new one.
    own = filter(_OWN_METHOD.match, binary.exports.names() if is_old else ())
    return 0 if is_old and not any(map(_NEW_STRINGS.search, own)) else None


def other_string_abi(edge: Edge, symbols: Sequence[str]) -> Hint | None:
    """Explain missing symbols by a different `std::string` ABI, if that is the cause."""
    if edge.target is None or edge.target.binary is None:
        return None
    abi = 1 if any(map(_NEW_STRINGS.search, symbols)) else 0
    exports = list(edge.target.binary.exports.names())
    if not abi and not any(map(_OLD_STRINGS.search, symbols)):
        # A string that is only returned shows in the new name as a tag, and not in the old one.
        untagged = {name.replace(_TAG, "") for name in exports if _TAG in name}
        return None if untagged.isdisjoint(symbols) else _abi_hint(edge, 0)
    has_new, has_old = (
        any(map(pattern.search, exports)) for pattern in (_NEW_STRINGS, _OLD_STRINGS)
    )
    if (has_old and not has_new) if abi else has_new:
        return _abi_hint(edge, abi)
    return None


def _abi_hint(edge: Edge, importers: int) -> Hint:
    assert edge.target
    names = ("pre-cxx11", "cxx11")
    return Hint(
        f"`{edge.importer.name}` was built for libstdc++'s {names[importers]} ABI, "
        f"and `{edge.target.name}` for the {names[1 - importers]} one",
        f"compile `{edge.importer.name}` with `{_FLAG}={1 - importers}`, "
        f"or take the {names[importers]} build of `{edge.target.name}`",
    )


def mixed_string_abis(context: CheckContext) -> Iterator[Finding]:
    """Report modules that share C++ objects across the two `std::string` ABIs.

    A string inside a class changes its layout, and no symbol's name.
    """
    abis = {module: string_abi(binary) for _, module, binary in context.loaded()}

    def is_mixed(edge: Edge) -> bool:
        if edge.target is None or edge.absent or any(map(runtime_of, edge.versions)):
            return False
        if context.installation.in_one_package(edge):
            return False
        mixed = {abis.get(edge.importer), abis.get(edge.target)} == {0, 1}
        return mixed and any(map(_OWN_METHOD.match, edge.symbols))

    mixed = (use for use in context.uses() if is_mixed(use.edge))
    for uses in grouped(mixed, lambda use: use.edge.importer).values():
        edge = uses[0].edge
        note, help = _abi_hint(edge, abis[edge.importer] or 0)
        finding = Finding(
            code=Code.MIXED_RUNTIME,
            severity=Severity.WARNING,
            library=library_name(edge),
            message=f"`{edge.importer.name}` and `{library_name(edge)}` share C++ objects "
            "across libstdc++'s two ABIs",
            notes=(note or "", "a class that holds a string or a list differs in layout"),
            help=help or "",
        )
        yield on_edges(uses, finding)


def with_floors(context: CheckContext, common: Requirements) -> LinuxRequirements:
    """Add the newest symbol version that is needed of each system runtime, and the processor."""
    newest: dict[str, tuple[tuple[int, ...], str]] = {}
    for edge in (edge for process in context.graph.rooted for edge in process.edges):
        for version in edge.versions if edge.provider == Provider.SYSTEM else ():
            family, release = split_version(version)
            if release > newest.get(family, ((), ""))[0]:
                newest[family] = release, edge.importer.path
    floors = {family: Floor(dotted(release), path) for family, (release, path) in newest.items()}
    return LinuxRequirements(
        **vars(common),
        glibc=floors.get("GLIBC"),
        libstdcxx=floors.get("GLIBCXX"),
        cxxabi=floors.get("CXXABI"),
        libgcc=floors.get("GCC"),
        cpu=_cpu_floor(context),
    )


def _cpu_floor(context: CheckContext) -> Floor | None:
    """The highest x86-64 level that a required file is marked with."""
    level, floor = 1, None
    for process in context.graph.rooted:
        for module, binary in process.binaries():
            if binary.elf.isa_level > level and not process.is_optional(module):
                level = binary.elf.isa_level
                floor = Floor(f"x86-64-v{level}", module.path)
    return floor


def requirement_lines(report: Report) -> list[tuple[str, str]]:
    """Describe the required system and runtimes as (label, text) pairs."""
    needs = report.requirements
    assert isinstance(needs, LinuxRequirements)

    def words(prefix: str, floor: Floor | None) -> list[str]:
        return [f"{prefix}{floor.version} or later, set by {floor.module}"] if floor else []

    cpp = [*words("GLIBCXX_", needs.libstdcxx), *words("CXXABI_", needs.cxxabi)]
    return [
        ("Checked for", f"{distribution(needs.os).title} ({report.platform})"),
        ("glibc", "".join(words("", needs.glibc)) or "no version is asked for"),
        ("libstdc++", "; ".join(cpp) or "none from the system"),
        *(("libgcc", line) for line in words("GCC_", needs.libgcc)),
        *(("Processor", _describe_cpu(cpu)) for cpu in filter(None, [needs.cpu])),
    ]


def _describe_cpu(floor: Floor) -> str:
    return f"{floor.version} ({_CPU_FEATURES[floor.version]}) or later, set by {floor.module}"


def build_facts(binary: Binary) -> dict[str, str | None]:
    """Describe how an ELF file was built, for `diff`."""
    elf = binary.elf
    needed = [split_version(v) for versions in elf.needed_versions.values() for v in versions]

    def floor(family: str) -> str | None:
        return dotted(max((r for f, r in needed if f == family), default=())) or None

    kind = "DT_RUNPATH" if elf.is_runpath else "DT_RPATH"
    return {
        "soname": binary.own_name,
        "run path": f"{':'.join(elf.run_path)} ({kind})" if elf.run_path else None,
        "glibc": floor("GLIBC"),
        "libstdc++": floor("GLIBCXX"),
        "C++ ABI": {0: "pre-cxx11", 1: "cxx11", None: None}[string_abi(binary)],
        "stack": "executable" if elf.executable_stack else None,
    }
