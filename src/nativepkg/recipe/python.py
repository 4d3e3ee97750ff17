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


def parse_python(table: Table) -> PythonFacts:
    table.only(*PythonFacts._fields)
    return PythonFacts(
        table.string("module"),
        table.strings("brings"),
        table.strings("with_cuda"),
        table.choice("cpp_abi", ("minor", "release")),
    )
