"""A conda package together with all that it depends on, for a source that asks for that."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from nativepkg.platforms import EVERY
from nativepkg.recipe.source import Source
from nativepkg.store.cache import key_of
from nativepkg.store.conda import Conda, as_file
from nativepkg.store.downloads import Downloads
from nativepkg.store.index import Listed, valid_hash

# The target is data, so the answer is the same on every host.
_WINDOWS = {"__win": "10"}
_LINUX = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}


def with_dependencies(
    downloads: Downloads, source: Source, version: str, platform: str
) -> tuple[Listed, ...]:
    """The package's own file comes first. Empty if its dependencies cannot be met."""
    spec = f"{source.target} =={version} {source.builds}"
    key = key_of(source.channel, spec, platform)
    known = downloads.cache.recall("dependencies", key)
    if known and not downloads.refresh:
        return tuple(Listed(name, version, sha256) for name, sha256 in known)
    index = downloads.index(source)
    assert isinstance(index, Conda)
    records = [] if downloads.offline else _solve(index, source.target, spec, platform)
    records.sort(key=lambda record: (record.name.normalized != source.target, record.file_name))
    files = tuple(
        Listed(
            record.file_name,
            version,
            valid_hash(record.sha256.hex() if record.sha256 else None),
            f"{index.base_of(source.target, platform)}/{record.subdir}/{record.file_name}",
        )
        for record in records
    )
    downloads.cache.record([(file.name, file.sha256) for file in files], "dependencies", key)
    return files


def _solve(index: Conda, package: str, spec: str, platform: str) -> list[Any]:
    import rattler
    from rattler.exceptions import SolverError

    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (_WINDOWS if EVERY[platform].is_windows else _LINUX).items()
    ]
    base = index.base_of(package, platform)
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        indexes = []
        for subdir in (platform, "noarch") if base else ():
            if fetched := index.repodata(f"{base}/{subdir}"):
                file = stack.enter_context(as_file(*fetched))
                sparse = rattler.SparseRepoData(rattler.Channel("any"), subdir, file)
                indexes.append(stack.enter_context(sparse))
        solving = rattler.solve_with_sparse_repodata([spec], indexes, virtual_packages=machine)
        try:  # In a thread, since the caller may run an event loop of its own.
            return pool.submit(asyncio.run, solving).result()
        except SolverError:
            return []
