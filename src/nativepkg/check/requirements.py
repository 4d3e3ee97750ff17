"""What the customer's machine must have."""

from collections.abc import Iterable, Iterator

from nativepkg.check.context import CheckContext
from nativepkg.check.gpu import Kernels, kernels_of
from nativepkg.check.report import Requirements
from nativepkg.loader.graph import Edge, Provider, Role
from nativepkg.recipe import gpus
from nativepkg.util.text import numbers


def requirements(context: CheckContext) -> Requirements:
    """Work out the system, runtimes, driver and GPUs that the required modules need."""
    edges = [
        edge for process in context.graph.rooted for edge in process.edges if not edge.optional
    ]
    spare = context.graph.only_for(context.installation.declared.incidental)
    for_gpu = [edge for edge in edges if edge.importer not in spare]
    kernels = [
        group
        for group in kernels_of(context)
        if group.process.role != Role.STRAY and not _is_dispensable(group)
        if not spare.issuperset(group.modules)
    ]
    codes = [group.code for group in kernels if group.code]
    candidates = sorted({*gpus.every_gpu(), *context.target.gpus}, key=int)
    supported = [gpu for gpu in candidates if codes and all(gpus.runs_as(c, gpu) for c in codes)]
    compiled = {
        gpu: [code for code in codes if gpus.runs_as(code, gpu) == "ptx"] for gpu in supported
    }

    floors = list(_cuda_floors(context, for_gpu, kernels))

    def driver_for(names: Iterable[str]) -> str | None:
        isas = {code.ptx_isa for gpu in names for code in compiled.get(gpu, ())}
        if any(map(gpus.is_ptx_too_new, isas)):
            return None
        origins = filter(None, (gpus.ptx_origin(isa, context.target.os.name) for isa in isas))
        return max([*floors, *(driver for _, driver in origins)], key=numbers, default=None)

    from_driver = [edge for edge in for_gpu if edge.provider == Provider.DRIVER]
    readable = len(codes) == len(kernels)
    through_ptx = tuple(gpu for gpu in supported if compiled[gpu] and readable)
    common = Requirements(
        os=context.target.system.name,
        vcredist=None,
        driver=driver_for(context.target.gpus),
        uses_driver=bool(floors or kernels or from_driver),
        starts_without_driver=not any(edge.at_start for edge in from_driver),
        gpus=tuple(supported) if readable else None,
        gpus_through_ptx=through_ptx,
        ptx_driver=driver_for(through_ptx) if through_ptx else None,
    )
    return context.platform_rules.requirements(context, edges, common)


def _is_dispensable(kernels: Kernels) -> bool:
    edge = kernels.process.via[kernels.modules[0]]
    picked = edge is not None and edge.need.rule is not None and edge.need.rule.one_of is not None
    return kernels.process.is_optional(kernels.modules[0]) and not picked


def _cuda_floors(context: CheckContext, edges: list[Edge], kernels: list[Kernels]) -> Iterator[str]:
    roots = (process.root.name for process in context.graph.rooted)
    releases: set[tuple[int, ...]] = set()
    for name in {*roots, *(edge.need.library for edge in edges)}:
        match = context.catalog.recipe_match(name)
        if match and (possible := match.provides.cuda_releases(name)):
            releases.add(min(possible))
    for group in kernels:
        if group.code and group.code.ptx_isa and (origin := gpus.ptx_origin(group.code.ptx_isa)):
            releases.add(origin[0])
    return filter(None, (gpus.driver_for_cuda(cuda, context.target.os.name) for cuda in releases))
