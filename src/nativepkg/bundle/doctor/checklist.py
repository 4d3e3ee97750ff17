"""What a doctor tests besides the files: the loads and GPU needs that the check worked out."""

from collections.abc import Iterable, Iterator

from nativepkg.binary.facts import GpuCode
from nativepkg.bundle.collect import Plan
from nativepkg.check.report import Requirements
from nativepkg.loader.graph import Edge, Module, Provider, Role
from nativepkg.recipe import gpus
from nativepkg.util.frozen import frozen
from nativepkg.util.text import numbers


@frozen()
class OldestDriver:
    """A release of NVIDIA's driver. It is empty if any will do, or if the oldest is unknown."""

    version: str = ""
    cuda: int = 0
    """The CUDA release that this driver reports, as 12040 for 12.4."""


@frozen(kw_only=True)
class GpuNeeds:
    """What a bundle with CUDA code needs."""

    is_required: bool
    """A program loads CUDA code as it starts, so a machine with no GPU is a fault."""
    without: str
    """What happens with no driver, in the customer's words."""
    files: list[str]
    """The libraries that use the GPU. A pack with one of them is a GPU pack."""
    driver: OldestDriver
    by_capability: dict[str, OldestDriver | None]
    """The GPUs that need a newer driver than `driver`, with None for those that have no code."""


def gpu_needs(plan: Plan, needs: Requirements) -> GpuNeeds | None:
    """Work out what the doctor asks of the driver. None if nothing in the bundle uses it."""
    users = list(_gpu_users(plan))
    if not users:
        return None

    def oldest(version: str | None) -> OldestDriver:
        cuda = version and gpus.cuda_of_driver(version, plan.target.os.name)
        major, minor = (*numbers(cuda or "0"), 0)[:2]
        return OldestDriver(version or "", 1000 * major + 10 * minor)

    # The check gives no driver for code that is optional. Its oldest CUDA release then sets one.
    releases = [release for module, _ in users for release in _cuda_releases(module)]
    driver = needs.driver
    if releases and not needs.uses_driver:
        driver = gpus.driver_for_cuda(min(releases), plan.target.os.name)
    unsupported = [gpu for gpu in gpus.every_gpu() if needs.gpus and gpu not in needs.gpus]
    through_ptx = oldest(needs.ptx_driver or driver)
    return GpuNeeds(
        is_required=any(at_start for _, at_start in users),
        without="the program cannot " + ("use a GPU" if needs.starts_without_driver else "start"),
        files=sorted({module.path for module, _ in users}),
        driver=oldest(driver),
        by_capability={
            **dict.fromkeys(unsupported),
            **dict.fromkeys(needs.gpus_through_ptx, through_ptx),
        },
    )


def _gpu_users(plan: Plan) -> Iterator[tuple[Module, bool]]:
    """Each module that has GPU code or needs CUDA, and whether it is loaded at the start."""
    for process in plan.graph.rooted:
        starts = process.role in (Role.PROGRAM, Role.LIBRARY)
        for asking in (edge for edge in process.edges if edge.provider is Provider.DRIVER):
            yield asking.importer, starts and asking.at_start
        for module, binary in process.binaries():
            if binary.gpu != GpuCode() or _cuda_releases(module):
                edge = process.via[module]
                yield module, starts and (edge is None or edge.at_start)


def _cuda_releases(module: Module) -> Iterable[tuple[int, ...]]:
    return (module.recipe_match and module.recipe_match.provides.cuda_releases(module.name)) or ()


def shipped_path(edge: Edge) -> str | None:
    """The bundle's own file that answers a load, if there is one."""
    target = edge.target
    return target.path if target and not (target.host or target.member) else None


def processor_level(level: str | None) -> int:
    """3 for `x86-64-v3`, and 0 if no level is asked for."""
    return int(level[-1]) if level else 0
