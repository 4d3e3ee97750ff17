"""Repairing a wheel for Linux, and choosing its manylinux tag."""

import platform
from dataclasses import replace

from nativepkg.archive.exact import ExactTree
from nativepkg.archive.zips import zip_entries
from nativepkg.check.linux.tags import promised_glibc, system_for
from nativepkg.inputs.requirements import python_of
from nativepkg.inputs.site import SiteEnvironment
from nativepkg.loader.graph import Graph, Provider
from nativepkg.loader.linux.distribution import distribution, split_version
from nativepkg.loader.target import target_for
from nativepkg.recipe.settings import SYSTEMS_OF
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.platforms import OsName
from nativepkg.util.text import dotted, numbers
from nativepkg.wheel.linux_closure import LinuxCollector
from nativepkg.wheel.relinking import LinuxWheel
from nativepkg.wheel.request import Repaired, RepairRequest
from nativepkg.wheel.writing import dist_info

_LEVELS = sorted(filter(None, map(promised_glibc, SYSTEMS_OF[OsName.LINUX])))
_Glibc = tuple[int, ...]


def repair_for_linux(request: RepairRequest, session: Session) -> Repaired:
    """Vendor what no required package provides, tag the result, check it, and write it."""
    if platform.libc_ver()[0] != "glibc":
        raise NativepkgError(
            f"`{request.wheel}` is for Linux, and repairing it takes a Linux machine with glibc",
            "repair it where it was built; `nativepkg check` checks the wheel anywhere",
        )
    tree, tagged = ExactTree(zip_entries(request.wheel)), python_of(request.wheel, request.settings)
    settings = request.settings._replace(platform=request.settings.platform or tagged.platform)
    info, asked = dist_info(request.wheel, tree), promised_glibc(settings.os or "")
    any_level = settings._replace(os=system_for(asked or _LEVELS[-1]))
    environment = SiteEnvironment(request.wheel, tree, any_level, session)
    additions = LinuxCollector(request, environment).collect()
    wheel = LinuxWheel(request, environment, info, additions)

    stem, _, tag = request.wheel.stem.rpartition("-")
    glibc = asked or _level_for(additions.graph, promised_glibc(tag), environment)
    if glibc != promised_glibc(tag):
        tag = "manylinux_{}_{}_{}".format(*glibc, environment.platform.triple)
        wheel.retag(stem, tag)
    settings = settings._replace(os=settings.os or system_for(glibc))
    target = replace(target_for(settings, environment.platform), promised_glibc=glibc)
    return wheel.finish(f"{stem}-{tag}.whl", target)


def _level_for(graph: Graph, promised: _Glibc, environment: SiteEnvironment) -> _Glibc:
    """The glibc of the oldest tag that the binaries allow, and that pip accepts on this machine."""
    needed, here = _oldest_level(graph, environment.target.machine), numbers(platform.libc_ver()[1])
    if needed <= promised:
        return promised
    if needed > here:
        environment.session.progress.say(
            f"the wheel needs a newer Linux than this one, which has glibc {dotted(here)}: "
            f"to tag it for that, pass `--os {system_for(needed)}`"
        )
        return max((level for level in _LEVELS if level <= here), default=_LEVELS[0])
    return needed


def _oldest_level(graph: Graph, machine: str) -> _Glibc:
    """The first level that has the system's libraries, or else the glibc that they take."""
    newest = distribution(system_for(_LEVELS[-1]))
    edges = [e for _, e in graph.edges() if e.provider == Provider.SYSTEM and not e.importer.host]
    versions = {version for edge in edges for version in edge.versions}
    unversioned = ((e.need.library, s) for e in edges if not e.versions for s in e.symbols)
    versions.update(filter(None, (newest.version_of(*symbol) for symbol in unversioned)))
    glibc = {v: split_version(v)[1][:2] for v in versions if split_version(v)[0] == "GLIBC"}

    def fits(level: _Glibc) -> bool:
        system = distribution(system_for(level))
        return all(system.has(edge.need.library, machine) for edge in edges) and not any(
            system.has_version(version, machine) is False for version in versions - glibc.keys()
        )

    return max([next(filter(fits, _LEVELS), _LEVELS[-1]), *glibc.values()])
