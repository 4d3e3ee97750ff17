"""The doctor for Windows: the program of `c/`, with the bundle's checklist as a resource."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, field, replace
from pathlib import Path

from nativepkg.bundle.collect import Plan
from nativepkg.bundle.doctor.checklist import gpu_needs, processor_level, shipped_path
from nativepkg.bundle.windows.launcher import stored_program
from nativepkg.bundle.windows.resources import with_data
from nativepkg.check.report import WindowsRequirements
from nativepkg.loader.graph import Edge, LoadKind, Module, Process, Provider, Role
from nativepkg.loader.windows.system import releases
from nativepkg.loader.windows.walk import windows_of
from nativepkg.util.frozen import frozen
from nativepkg.util.text import numbers

_BOUND = (LoadKind.IMPORT, LoadKind.FORWARD)
_FIXES = {
    Provider.SYSTEM: "Update or repair Windows.",
    Provider.DRIVER: "Install the newest driver for the graphics card.",
    Provider.VCREDIST: "Install the newest Visual C++ Redistributable from Microsoft.",
}
_SEE_THE_MANUAL = "The program does not bring it along: see its manual for what to install."


@frozen(kw_only=True)
class LibraryLoad:
    """A library that the doctor loads."""

    name: str
    path: str | None
    """None if it is the customer's machine that has it."""
    by: str
    """The path of the first file that needs it."""
    at_start: bool = False
    is_optional: bool = False
    is_searched: bool = False
    """Windows looks for it by name, and so may find another copy."""
    fix: str | None = None
    """What to do if the customer's machine lacks it."""
    oldest: int = 0
    """The oldest version that will do, with its first number in the upper 16 bits."""


@frozen()
class ProgramLoads:
    """The libraries of one program, each after those that it imports."""

    path: str
    may_run: bool
    """Those that load at its start can be started without it."""
    libraries: list[LibraryLoad] = field(default_factory=list)


def windows_doctor(name: str, plan: Plan, needs: WindowsRequirements, cpu: str | None) -> bytes:
    """The bytes of `NAME-doctor.exe`."""
    oldest = next(r for r in releases() if not needs.windows or r.build == needs.windows.version)
    gpu = gpu_needs(plan, needs)
    checklist = {
        "name": name,
        "windows": {"build": int(oldest.build), "release": oldest.release},
        "cpu": processor_level(cpu),
        "gpu": gpu and asdict(gpu),
        "programs": [asdict(program) for program in _programs(plan, needs)],
    }
    image = stored_program(Path(__file__).with_name("doctors.toml"), plan.target.machine)
    return with_data(io.BytesIO(image), json.dumps(checklist).encode())


def _programs(plan: Plan, needs: WindowsRequirements) -> list[ProgramLoads]:
    """Plugins and other libraries are tested with the first program, if there is one."""
    processes = [p for p in plan.graph.rooted if p.machine == plan.target.machine]
    discovered = {item.path for item in plan.items if item.is_discovered}
    programs = [
        ProgramLoads(p.root.path, _is_self_contained(p), list(_loads(p, plan, needs)))
        for p in processes
        if p.role is Role.PROGRAM
    ]
    for process in (p for p in processes if p.role is not Role.PROGRAM):
        root = process.root
        programs = programs or [ProgramLoads(root.path, may_run=False)]
        own = LibraryLoad(name=root.name, path=root.path, by=root.path)
        listed = {load.path or load.name.lower() for load in programs[0].libraries}
        programs[0].libraries.extend(
            replace(load, at_start=False, is_optional=load.is_optional or root.path in discovered)
            for load in [*_loads(process, plan, needs), own]
            if (load.path or load.name.lower()) not in listed
        )
    return programs


def _is_self_contained(process: Process) -> bool:
    """Whether no library that it starts with imports from the program itself."""
    return not any(edge.at_start and edge.target is process.root for edge in process.edges)


def _loads(process: Process, plan: Plan, needs: WindowsRequirements) -> Iterator[LibraryLoad]:
    imports: dict[Module | None, list[Edge]] = defaultdict(list)
    for edge in process.edges:
        if edge.need.kind in _BOUND:
            imports[edge.importer].append(edge)
    seen = {process.root.path}

    def after_its_imports(first: Edge) -> Iterator[Edge]:
        stack = [(first, False)]  # A chain of imports may be deeper than Python can recurse.
        while stack:
            edge, is_ready = stack.pop()
            key = shipped_path(edge) or edge.need.library.lower()
            if is_ready:
                yield edge
            elif key not in seen and _is_tested(edge, process):
                seen.add(key)
                stack.append((edge, True))
                stack += [(inner, False) for inner in reversed(imports[edge.target])]

    for first in sorted(process.edges, key=lambda edge: (not edge.at_start, edge.optional)):
        yield from (_load(edge, plan, needs) for edge in after_its_imports(first))


def _is_tested(edge: Edge, process: Process) -> bool:
    """Of the customer's libraries, only those are tested that a file cannot load without."""
    if edge.target:
        binary = edge.target.binary
        return bool(shipped_path(edge) and binary and binary.machine == process.machine)
    if edge.need.assembly or edge.provider in (Provider.HOST, Provider.PYTHON):
        return False
    if edge.provider is Provider.DRIVER:
        return edge.at_start and process.role is Role.PROGRAM
    return edge.need.kind in _BOUND


def _load(edge: Edge, plan: Plan, needs: WindowsRequirements) -> LibraryLoad:
    need, path = edge.need, shipped_path(edge)
    feature = windows_of(plan.target).lacks.get(need.library.lower())
    fix = _FIXES.get(edge.provider) if edge.provider else _SEE_THE_MANUAL
    runtime = needs.vcredist if edge.provider is Provider.VCREDIST else None
    # The runtimes of Visual Studio 2013 and before have their release in their names.
    major, minor = numbers(runtime)[:2] if runtime and "140" in need.library else (0, 0)
    return LibraryLoad(
        name=need.library,
        path=path,
        by=edge.importer.path,
        at_start=edge.at_start,
        is_optional=edge.optional,
        is_searched=need.folders is None and not (need.rule and need.rule.beside),
        fix=None if path else f"Install {feature}." if feature else fix,
        oldest=major << 16 | minor,
    )
