"""A recipe's `[python]` table: the library as its own Python package brings it."""

from typing import NamedTuple

from nativepkg.recipe.table import Table


class PythonFacts(NamedTuple):
    module: str | None = None
    """Importing this loads every DLL of the package."""
    brings: tuple[str, ...] = ()
    """Other libraries' files that are loaded then."""
    with_cuda: tuple[str, ...] = ()
    """Files that only the package's CUDA builds have."""
    cpp_abi: str | None = None
    """`minor` or `release`: how often its C++ symbols change."""
    since: tuple[tuple[str, str], ...] = ()
    """For Python itself: files of `library.brings` with the first release that has each."""
    optional: tuple[str, ...] = ()
    """Extensions of packages that build on this one, which those packages work without."""


def parse_python(table: Table) -> PythonFacts:
    table.only(*PythonFacts._fields)
    since = table.table("since")
    return PythonFacts(
        table.string("module"),
        table.strings("brings"),
        table.strings("with_cuda"),
        table.choice("cpp_abi", ("minor", "release")),
        tuple((name.lower(), since.required(name)) for name in since.data),
        table.strings("optional"),
    )
