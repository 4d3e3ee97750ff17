"""Settling on one CUDA release, and on components that match it and each other."""

from collections.abc import Iterable, Mapping, Sequence

from nativepkg.bundle.libraries.sdk import Sdks
from nativepkg.recipe.variant import (
    CudaRelease,
    Variant,
    canonical,
    cuda_releases,
    describe_cuda,
    in_range,
)
from nativepkg.sources.kinds import kind_of
from nativepkg.sources.packages import Packages
from nativepkg.sources.query import ReleaseQuery
from nativepkg.sources.releases import newest
from nativepkg.sources.toolkit import ComponentSet, toolkits
from nativepkg.util.errors import UnavailableError
from nativepkg.util.text import dotted, quoted

Releases = frozenset[CudaRelease]


class CudaSet:
    """Chooses the CUDA release of a bundle, and the version of each component for it."""

    def __init__(self, packages: Packages, variant: Variant, sdks: Sdks) -> None:
        self._packages, self._variant, self._sdks = packages, variant, sdks
        self.releases: Releases = variant.cuda_releases
        self._label = variant.cuda
        self._fixed: Sequence[ReleaseQuery] = ()
        self._toolkit: ComponentSet | None = None

    def settle(self, names: Mapping[str, Releases], fixed: Sequence[ReleaseQuery]) -> None:
        """Narrow the release down by the closure's names and the components already `fixed`."""
        self._fixed = fixed
        if self._label:
            return
        releases = cuda_releases("").intersection(*names.values())
        if not releases:
            ranges = "; ".join(f"`{name}`: {describe_cuda(its)}" for name, its in names.items())
            raise UnavailableError(
                f"no CUDA release has all that is needed ({ranges})",
                "build the program and all its libraries for one release of CUDA",
            )
        if locked := self._locked(releases):
            self._label, self.releases = locked, cuda_releases(f"=={locked}.*")
            return
        reason = f"the names {quoted(names, 3)}" if len(names) > 1 else f"the name {quoted(names)}"
        for query in fixed:
            if len(_majors(releases)) > 1 and (narrowed := releases & self._built_for(query)):
                releases, reason = narrowed, str(query.spec)
        pinned_down = any(w.versions and any(s.pinned_by for s in w.sources) for w in fixed)
        sdk = None if pinned_down and len(_majors(releases)) == 1 else self._sdks.cuda()
        if sdk and (narrowed := releases & cuda_releases(f"=={sdk[0]}.*")):
            releases, reason = narrowed, sdk[1]
        if len(_majors(releases)) > 1:
            raise UnavailableError(
                "nothing says which CUDA release it is for, and its name is the same in several",
                "pass the release that you built with, as in `--cuda 12.6`",
            )
        self.releases = releases
        self._label = dotted(min(releases)) if len(releases) == 1 else str(min(releases)[0])
        self._packages.downloads.progress.say(
            f"using CUDA {describe_cuda(releases)}, going by {reason}"
        )

    def _locked(self, releases: Releases) -> str | None:
        """The lock's release, unless the closure or the requirements have moved on from it."""
        pins = {pin.name: pin for pin in self._packages.pins if pin.cuda}
        label = max((pin.cuda or "" for pin in pins.values()), key=len, default=None)
        holds = all(
            in_range(pins[query.library.name].version, query.versions)
            for query in self._fixed
            if query.library.name in pins
        )
        if label and holds and releases & cuda_releases(f"=={label}.*"):
            return label
        self._packages.drop_cuda_pins()
        return None

    def _built_for(self, query: ReleaseQuery) -> Releases:
        self._packages.require_unlocked(str(query.spec))
        downloads = self._packages.downloads
        listed = (s for s in query.sources if not (s.is_installed or kind_of(s).has_manifests))
        sources = (source for source in listed if newest(downloads, query, source))
        return frozenset(release for source in sources for release in source.when.cuda_releases)

    def for_release(self, query: ReleaseQuery) -> ReleaseQuery:
        """Narrow a query to this CUDA release."""
        return query._replace(variant=self._variant._replace(cuda=self._label))

    def matching(self, query: ReleaseQuery) -> ReleaseQuery:
        """Narrow a query to this CUDA release, and to the version that belongs to it."""
        query = self.for_release(query)
        source = next((s for s in query.fitting_sources()[:1] if s.pinned_by), None)
        if source is None or query.spec.exact or self._packages.pinned(query):
            return query
        self._packages.require_unlocked(f"{query.spec} for {query.variant}")
        toolkit = self._toolkit = self._toolkit or self._choose_toolkit(query)
        pin = toolkit.pins.get(canonical(source.target))
        if pin is None or not in_range(pin, query.versions):
            return query
        variant = query.variant._replace(cuda=toolkit.version)
        return query._replace(versions=f"=={pin}", variant=variant)

    def _choose_toolkit(self, query: ReleaseQuery) -> ComponentSet:
        """The newest set that agrees with what is fixed, else the newest."""
        label, chosen = self._label or "", None
        for toolkit in toolkits(self._packages, query, self.releases):
            if label.count(".") == 2 and toolkit.version != label:
                continue
            if all(_agrees(toolkit, query) for query in self._fixed):
                chosen = toolkit
                break
            chosen = chosen or toolkit
        downloads = self._packages.downloads
        if chosen is None:
            where, fix = "listed", "check the release"
            if downloads.offline:
                where, fix = "in the cache", "run once without `--offline`"
            raise UnavailableError(
                f"no set of CUDA {label} packages is {where}",
                f"{fix}, name the version with `--with {query.library.name}==VERSION`, or "
                "pass `--search DIR`",
            )
        downloads.progress.say(f"taking CUDA libraries from the set of CUDA {chosen.version}")
        return chosen


def _agrees(toolkit: ComponentSet, query: ReleaseQuery) -> bool:
    pins = (toolkit.pins.get(canonical(source.target)) for source in query.sources)
    return all(in_range(pin, query.versions) for pin in pins if pin)


def _majors(releases: Iterable[CudaRelease]) -> set[int]:
    return {major for major, _ in releases}
