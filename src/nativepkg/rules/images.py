"""damaged-binary, wrong-machine: files that cannot be mapped into the process."""

from collections.abc import Iterator

from nativepkg.loader.graph import Module, Process
from nativepkg.rules.case import Case, Use, grouped, on_edges, on_module
from nativepkg.rules.dialect import dialect_of
from nativepkg.rules.report import Finding

_CURES = {
    "Git LFS": "run `git lfs pull`",
    "is a Linux binary": "use its Windows build, or pass `--platform linux-64`",
    "is a Windows binary": "use its Linux build, or pass `--platform win-64`",
    "is a zip archive": "use the binary inside it; for a wheel, run `nativepkg wheel repair`",
    "does not start with": "use the compiled file; if this should be it, copy or build it again",
}


def damaged_binaries(case: Case) -> Iterator[Finding]:
    faults: dict[Module, tuple[str, str] | None] = {}
    for process in case.graph.processes:
        for module in process.via:
            if module not in faults:
                faults[module] = _fault(case, module)
            if fault := faults[module]:
                problem, help = fault
                finding = Finding(
                    code="damaged-binary",
                    severity="error",
                    library=module.name,
                    message=f"`{module.path}` {problem}",
                    notes=case.origin_notes(module),
                    help=help,
                )
                yield on_module(process, module, finding)


def _fault(case: Case, module: Module) -> tuple[str, str] | None:
    """What keeps a module from loading, and the cure."""
    binary, damage = module.binary, module.damage or ""
    if binary is None:
        cures = (cure for words, cure in _CURES.items() if words in damage)
        return damage, next(cures, "copy or build it again")
    return None if module.host else dialect_of(case).load_fault(case, module, binary)


def wrong_machines(case: Case) -> Iterator[Finding]:
    foreign = (Use(process, edge) for process in case.graph.processes for edge in process.foreign)
    for target, uses in grouped(foreign, lambda use: use.edge.target).items():
        assert target and target.binary
        process = uses[0].process
        finding = Finding(
            code="wrong-machine",
            severity="error",
            library=target.name,
            message=f"`{target.path}` is built for {target.binary.machine}, "
            f"and `{process.root.name}` for {process.machine}",
            notes=case.origin_notes(target),
            help=f"ship the {process.machine} build of `{target.name}`",
        )
        yield on_edges(uses, finding)
    yield from _foreign_roots(case)


def _foreign_roots(case: Case) -> Iterator[Finding]:
    """Roots that agree with their libraries, but not with the platform."""
    machine, system = case.world.machine, case.world.system
    emulated = system.emulates(machine)
    native = [process for process in case.graph.rooted if process.machine == machine]
    for process in case.graph.processes:
        root = process.root.binary
        if root is None or not (root.imports or root.is_program or process.role != "stray"):
            continue  # A library of resources alone is loaded as data.
        built = "ARM64EC" if root.pe.hybrid and root.machine == "x64" else process.machine
        if built == "ARM64EC":
            runs = machine == "arm64" and "x64" in emulated
        else:
            runs = built == machine or (built in emulated and root.is_program and bool(native))
        if not runs:
            finding = Finding(
                code="wrong-machine",
                severity="warning" if _is_spare(case, process, native) else "error",
                library=process.root.name,
                message=f"`{process.root.path}` is built for {built}, "
                f"and the bundle is for {system.title} on {machine}",
                help=f"build it for {machine}, or pass the right `--platform` and `--os`",
            )
            yield on_module(process, process.root, finding)


def _is_spare(case: Case, process: Process, native: list[Process]) -> bool:
    """Packages keep other machines' builds beside their libraries, or below their programs."""
    root = process.root
    if case.manifest and root.path in case.manifest.of_kind("program"):
        return False
    alike = [one.root for one in native if one.role == process.role]
    if process.role == "program":
        return any(other.path.count("/") < root.path.count("/") for other in alike)
    return process.role == "library" and bool(alike)
