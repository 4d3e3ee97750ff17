"""A conda package that is ready to be written."""

from collections.abc import Sequence
from typing import NamedTuple

from nativepkg.archive.conda import CondaRecord
from nativepkg.bundle.output.payload import Packed
from nativepkg.bundle.output.writing import BundleFiles
from nativepkg.recipe.package import About
from nativepkg.util.frozen import frozen


class CondaPackage(NamedTuple):
    """The metadata and the files of a package."""

    record: CondaRecord
    build_number: int
    flavour: str
    run_exports: tuple[str, ...]
    track_features: tuple[str, ...]
    about: About
    payload: Sequence[Packed]
    licences: Sequence[Packed]
    """Their paths start below `info/licenses`."""


@frozen(kw_only=True)
class CondaRelease(BundleFiles):
    """A bundle in conda's layout, with the report on it as it would be installed."""

    package: CondaPackage
