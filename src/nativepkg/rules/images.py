"""damaged-binary, wrong-machine, large-image: files that cannot be mapped into the process."""

from collections.abc import Iterator

from nativepkg import platforms
from nativepkg.loader.assemblies import declared_by
from nativepkg.loader.graph import Module, Process
from nativepkg.rules.case import Case, Use, grouped, on_edges, on_module
from nativepkg.rules.report import Finding
from nativepkg.text import byte_size, dotted

_LARGE = 7 << 28  # seven eighths of the 2 GiB that an image may span
_NEWEST_WINDOWS = (10, 0)
_RUNS_ON = {"x64": ("x64", "x86"), "x86": ("x86",), "arm64": ("arm64", "x64", "x86")}


def damaged_binaries(case: Case) -> Iterator[Finding]:
    seen: set[Module] = set()
    for process in case.graph.processes:
        for module in process.via:
            if module not in seen and (fault := _fault(case, process, module)):
                seen.add(module)
                finding = Finding(
                    code="damaged-binary",
                    severity="error",
                    library=module.name,
                    message=f"`{module.path}` {fault[0]}",
                    notes=case.origin_notes(module),
                    help=fault[1],
                )
                yield on_module(process, module, finding)


def _fault(case: Case, process: Process, module: Module) -> tuple[str, str] | None:
    binary = module.binary
    if binary is None:
        lfs = "Git LFS" in (module.damage or "")
        return (
            module.damage or "",
            "run `git lfs pull`" if lfs else "copy, download or build it again",
        )
    if module.host:
        return None
    if fault := declared_by(module, binary, case.world.tree).fault:
        return (
            f"has a manifest that is not valid XML: {fault}",
            "correct the manifest and link again",
        )
    if binary.is_program and binary.subsystem_version > _NEWEST_WINDOWS and module is process.root:
        version = dotted(binary.subsystem_version)
        return (
            f"asks for Windows {version}, which does not exist",
            "link with /SUBSYSTEM version 6.0",
        )
    if not binary.is_program and module is process.root and module.name.lower().endswith(".exe"):
        return "is a library, not a program", "link it as a program, or name it `.dll`"
    return None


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

    machine = platforms.named(case.platform).machine
    any_native = any(process.machine == machine for process in case.graph.rooted)
    for process in case.graph.processes:
        root = process.root.binary
        if root is None or (not root.imports and not root.is_program and process.role == "stray"):
            continue
        emulation_only = root.hybrid and root.machine == "x64" and machine != "arm64"
        emulated = process.machine in _RUNS_ON[machine] and (any_native and root.is_program)
        if emulation_only or (process.machine != machine and not emulated):
            built = "ARM64EC" if emulation_only else process.machine
            finding = Finding(
                code="wrong-machine",
                severity="error",
                library=process.root.name,
                message=f"`{process.root.path}` is built for {built}, and the bundle is for {case.platform}",
                help=f"build it for {machine}, or pass the right `--platform`",
            )
            yield on_module(process, process.root, finding)


def large_images(case: Case) -> Iterator[Finding]:
    for process, module, binary in case.loaded():
        if binary.image_size >= _LARGE:
            finding = Finding(
                code="large-image",
                severity="warning",
                library=module.name,
                message=f"`{module.path}` spans {byte_size(binary.image_size)} in memory, "
                "close to the limit of 2 GiB",
                help="build for fewer GPU architectures, or split the library, before LNK1248 stops you",
            )
            yield on_module(process, module, finding)
