"""Downloading or building an SDK, as the current folder's recipe and lock file direct."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nativepkg.bundle.libraries.cuda import CudaSet
from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.bundle.licences.origin_records import has_origins
from nativepkg.cache.repair import retry_after_cache_repair
from nativepkg.recipe import lock
from nativepkg.recipe.application import Application, parse_application
from nativepkg.recipe.catalog import Catalog, is_application
from nativepkg.recipe.library import Library
from nativepkg.recipe.package import FILE_NAME, FORMAT
from nativepkg.recipe.table import read_table
from nativepkg.recipe.usage import usage_of
from nativepkg.recipe.variant import Spec, Variant
from nativepkg.sdk.contents import Sdk
from nativepkg.sources.downloads import Downloads
from nativepkg.sources.kind import DownloadAddress
from nativepkg.sources.kinds import kind_of
from nativepkg.sources.packages import Packages
from nativepkg.sources.prefixes import library_to_link, prefix_of
from nativepkg.sources.query import Release, ReleaseQuery
from nativepkg.sources.releases import addresses_of, newest, nothing_fits
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError, suggest
from nativepkg.util.locks import folder_lock
from nativepkg.util.platforms import EVERY

if TYPE_CHECKING:
    from nativepkg.build.plan import BuildPlan

_RECIPE = Path(FILE_NAME)
HEADERS = "headers"
"""In a dry run, the `source` of the source code that headers are taken from."""


class SdkRequest(NamedTuple):
    """The library and variant to fetch, and optionally from which source."""

    spec: Spec
    variant: Variant
    source: str | None = None


class Fetched(NamedTuple):
    """An SDK that is ready to build against, and where it came from."""

    sdk: Sdk
    source: str
    missing: list[str]
    """The parts that it lacks, each with the fix."""
    inputs: tuple[Path, ...] = ()
    """The local files and folders that it was built from."""


def preview(request: SdkRequest, session: Session) -> list[DownloadAddress]:
    """The addresses that a fetch would use, found without the network."""
    query = _query_for(request, session.catalog())
    if request.spec.built:
        raise NativepkgError(
            f"{request.spec} is built, not downloaded", "see `nativepkg build SPEC --dry-run`"
        )
    if query.library.choose == "cuda" and not request.variant.cuda:
        raise NativepkgError(
            f"the addresses of {query.library.name} depend on the CUDA release",
            "pass it, as in `--cuda 12.6`",
        )
    downloads = Session(session.progress, offline=True).downloads
    pinned = _packages_here(downloads, request.variant).pinned(query)
    if pinned:
        query = query._replace(sources=(pinned.source,), versions=f"=={pinned.version}")
    return [*addresses_of(downloads, query), *_source_addresses(query, downloads)]


def _source_addresses(query: ReleaseQuery, downloads: Downloads) -> list[DownloadAddress]:
    """Where the headers of `from_source` come from, if the release and its source are known."""
    version = query.spec.exact
    if not version or not usage_of(query.library).from_source:
        return []
    from nativepkg.sdk.source_headers import source_release

    try:
        code = source_release(query.library, version, query.variant)
    except NativepkgError:
        return []
    exact = ReleaseQuery(code.library, (code.source,), f"=={code.version}", code.variant)
    return [found._replace(source=HEADERS) for found in addresses_of(downloads, exact)]


def fetch_sdk(request: SdkRequest, session: Session) -> Fetched:
    """Download or build an SDK, and return its prefix in the cache."""
    return retry_after_cache_repair(lambda: _fetch(request, session), session.progress)


def _fetch(request: SdkRequest, session: Session) -> Fetched:
    catalog, packages = session.catalog(), _packages_here(session.downloads, request.variant)
    if request.spec.built:
        return _built(request, _query_for(request, catalog).library, packages, catalog)
    query = _cuda_matched_query(request, packages, catalog)
    release = packages.release(query)
    if not request.spec.exact:
        session.progress.say(f"chose {release.library.name} {release.version}")
    prefix = prefix_of(packages, release)
    if release.files and not release.source.is_direct and not has_origins(prefix):
        from nativepkg.bundle.licences.texts import record_sdk

        os = EVERY[release.variant.platform].os
        record_sdk(prefix, packages.open([release])[0], catalog.on(os))
    sdk = Sdk(library_to_link(packages, release), release.version, release.variant, prefix, catalog)
    missing = []
    if sdk.usage.operators:
        from nativepkg.sdk.operators import generate_header

        missing += generate_header(sdk, packages, session, may_write=bool(release.files))
    if sdk.usage.from_source and release.files:
        from nativepkg.sdk.source_headers import add_source_headers

        missing += add_source_headers(sdk, packages)
    has_manifests = not kind_of(release.source).has_manifests and any(
        kind_of(source).has_manifests for source in query.fitting_sources()
    )
    return Fetched(sdk, release.source.title, [*missing, *_missing_parts(sdk, has_manifests)])


def _cuda_matched_query(request: SdkRequest, packages: Packages, catalog: Catalog) -> ReleaseQuery:
    """The query for a request. A CUDA library gets the version of the CUDA release."""
    query = _query_for(request, catalog)
    if query.library.choose != "cuda":
        return query
    cuda = CudaSet(packages, request.variant, Sdks(Path(), catalog))
    cuda.settle({}, [query])
    return cuda.matching(query)


def _built(request: SdkRequest, library: Library, packages: Packages, catalog: Catalog) -> Fetched:
    from nativepkg.build.builder import build

    app = _application_here(request.variant)
    plan = _build_plan(request, app, packages, catalog)
    built = build(plan, packages, catalog)
    sdk = Sdk(library, built.pin.version, request.variant, built.folder, catalog)
    inputs = plan.local_inputs(packages.downloads.cache)
    inputs += tuple(sorted({file.resolve() for file in built.outside}.difference(inputs)))
    inputs += (app.file.resolve(),) if app.file else ()
    return Fetched(sdk, "source", list(_missing_parts(sdk, has_manifests=False)), inputs)


def _build_plan(
    request: SdkRequest, app: Application, packages: Packages, catalog: Catalog
) -> "BuildPlan":
    from nativepkg.build.builder import plan_requirement

    gpus = app.settings.gpus
    return plan_requirement(request.spec, app, request.variant, gpus, packages, catalog)


def _application_here(variant: Variant) -> Application:
    """The current folder's application, so that a project links the build that it bundles."""
    if _RECIPE.is_file() and is_application(root := read_table(_RECIPE, FORMAT)):
        return parse_application(root, variant)
    return Application("", None, Path())


def _query_for(request: SdkRequest, catalog: Catalog) -> ReleaseQuery:
    library, sources = catalog.named(request.spec.name)
    titles = list(dict.fromkeys(source.title for source in sources))
    if request.source and request.source not in titles:
        raise NativepkgError(
            f"{library.name} has no source named `{request.source}`",
            suggest(request.source, titles) if titles else "leave `--from` out",
        )
    return ReleaseQuery(library, sources, request.spec.versions, request.variant, request.source)


def _packages_here(downloads: Downloads, variant: Variant) -> Packages:
    """Packages pinned by the current folder's lock file."""
    return Packages(downloads, lock.read_lock(lock.beside(_RECIPE)).get(variant, ()))


def _missing_parts(sdk: Sdk, has_manifests: bool) -> Iterator[str]:
    fix = "`--from redist` has them" if has_manifests else "it can only be used at run time"
    lacks = [
        *([] if sdk.include_folders else ["headers"]),
        *([] if sdk.linked else ["libraries to link"]),
    ]
    if lacks:
        yield f"{sdk} comes without {' or '.join(lacks)}: {fix}"
    for path, advice in sdk.usage.needs.items():
        if not (sdk.prefix / path).exists():
            yield f"{sdk} comes without `{path}`: {advice}"


def redownload(request: SdkRequest, session: Session) -> None:
    """Download a release again, and trust the new files in the cache and the lock file.

    Hashes that upstream or the recipe give are still checked.
    """
    catalog, downloads = session.catalog(), session.fresh_downloads
    packages = _packages_here(downloads, request.variant)
    if request.spec.built:
        unhashed = Packages(downloads, [pin._replace(files=()) for pin in packages.pins])
        app = _application_here(request.variant)
        release = _build_plan(request, app, unhashed, catalog).release
        hashes = [packages.fetch(release, file)[1] for file in release.files]
        _update_lock(release, hashes, packages)
        return
    old = packages.release(_cuda_matched_query(request, packages, catalog))
    if old.files:
        query = ReleaseQuery(old.library, (old.source,), f"=={old.version}", old.variant)
        new = newest(downloads, query, old.source)
        if new is None:
            raise nothing_fits(downloads, query)
        _update_lock(new, [sha256 for _, sha256 in packages.fetch_all([new])], packages)


def _update_lock(release: Release, hashes: list[str], packages: Packages) -> None:
    """Replace the old hashes of these files, in every variant of the lock file that has them."""
    new = {file.name: sha256 for file, sha256 in zip(release.files, hashes, strict=True)}
    own = (pin for pin in packages.pins if pin.name == release.library.name)
    changes = {
        file: file._replace(sha256=new[file.name])
        for pin in own
        for file in pin.files
        if pin.version == release.version and new.get(file.name, file.sha256) != file.sha256
    }

    def changed(pins: Sequence[lock.Pin]) -> tuple[lock.Pin, ...]:
        return tuple(p._replace(files=tuple(changes.get(f, f) for f in p.files)) for p in pins)

    if changes:
        file = lock.beside(_RECIPE)
        with folder_lock(file.parent):
            lock.write_lock(file, {v: changed(pins) for v, pins in lock.read_lock(file).items()})
        packages.downloads.progress.say(f"wrote {file}")
