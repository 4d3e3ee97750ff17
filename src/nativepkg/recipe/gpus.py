"""Which GPUs there are, which code runs on which, and the driver that it takes."""

import re
from functools import cache
from pathlib import Path

from nativepkg.binary.facts import GpuCode
from nativepkg.recipe.table import Table, read_built_in
from nativepkg.util.errors import NativepkgError, nearest
from nativepkg.util.platforms import OsName
from nativepkg.util.text import numbers


@cache
def _data() -> Table:
    return read_built_in(Path(__file__).with_name("gpus.toml"))


@cache
def generations() -> dict[str, tuple[str, ...]]:
    """Maps each GPU generation's name to its compute capabilities."""
    table = _data().table("generations")
    return {name: table.strings(name) for name in table.data}


def every_gpu() -> list[str]:
    """Lists the compute capabilities of all generations."""
    return [gpu for members in generations().values() for gpu in members]


def generation_of(gpu: str) -> str | None:
    """Names the generation that a compute capability belongs to."""
    return next((name for name, members in generations().items() if gpu in members), None)


def parse_gpus(text: str) -> tuple[str, ...]:
    """Parses `sm_75,sm_86`, `8.6` or `Pascal` as compute capabilities without the dot."""
    by_name = {name.lower(): members for name, members in generations().items()}
    listed = [*every_gpu(), *_data().table("embedded").strings("capabilities")]
    gpus: list[str] = []
    for word in filter(None, re.split(r"[,;\s]+", text.lower())):
        found = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)[af]?(?:\+ptx)?", word)
        gpu = found[1] + found[2] if found else ""
        if word in by_name:
            gpus += by_name[word]
        elif gpu in listed or (gpu and int(gpu) > max(map(int, listed))):
            gpus.append(gpu)
        else:
            close = nearest(word, generations())
            hint = f"did you mean `{close}`?" if close else "write `sm_86`, `8.6` or `Ampere`"
            raise NativepkgError(f"`{word}` is not a GPU architecture", hint)
    return tuple(gpus)


def runs_as(code: GpuCode, gpu: str) -> str | None:
    """Tells how the code runs on a GPU: as `cubin`, as `ptx`, or None if it cannot."""
    if any(_cubin_runs(target, gpu, code.ptx_isa) for target in code.sass):
        return "cubin"
    return "ptx" if any(_ptx_runs(target, gpu) for target in code.ptx) else None


def _cubin_runs(target: str, gpu: str, isa: tuple[int, ...] = ()) -> bool:
    embedded, built = _data().table("embedded"), target.rstrip("af")
    renamed, jetsons = embedded.table("renamed"), embedded.strings("capabilities")
    since = embedded.table("desktop_cubins_since_ptx").string(gpu)
    is_apart = gpu in jetsons and not (since and isa >= numbers(since))
    if target.endswith("a") or built in jetsons or is_apart:
        return (renamed.string(built) or built) == (renamed.string(gpu) or gpu)
    return int(built) <= int(gpu) and built[:-1] == gpu[:-1]


def _ptx_runs(target: str, gpu: str) -> bool:
    """PTX for one architecture (`a`) or one family (`f`) reaches no further than its cubin."""
    return int(target) <= int(gpu) if target.isdigit() else _cubin_runs(target, gpu)


def driver_for_cuda(release: tuple[int, ...], os: OsName = OsName.WINDOWS) -> str | None:
    """Returns the oldest driver that runs a CUDA release."""
    floors = _data().table("driver")
    major, exact = floors.table(str(release[0])), floors.table(".".join(map(str, release[:2])))
    return major.string(os) or exact.string(os)


def cuda_of_driver(driver: str, os: OsName = OsName.WINDOWS) -> str | None:
    """Returns the newest CUDA release that this driver is known to run."""
    floors, ptx = _data().table("driver"), _data().table("ptx")
    rows = [(release, floors.table(release).required(os)) for release in floors.data]
    rows += [(row.required("cuda"), row.required(os)) for row in map(ptx.table, ptx.data)]
    releases = (release for release, floor in rows if numbers(floor) <= numbers(driver))
    return max(releases, key=numbers, default=None)


def ptx_origin(
    isa: tuple[int, ...], os: OsName = OsName.WINDOWS
) -> tuple[tuple[int, ...], str] | None:
    """Returns the oldest CUDA release that writes this PTX, and the driver that compiles it."""
    table = _data().table("ptx")
    versions = list(table.data)
    if isa < numbers(versions[0]) or is_ptx_too_new(isa):
        return None
    row = table.table(next(version for version in versions if numbers(version) >= isa))
    return numbers(row.required("cuda")), row.required(os)


def is_ptx_too_new(isa: tuple[int, ...]) -> bool:
    """Tells whether a version of PTX is past the table, so that its driver is unknown."""
    return bool(isa) and isa > max(map(numbers, _data().table("ptx").data))
