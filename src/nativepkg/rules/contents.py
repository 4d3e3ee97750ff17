"""bundled-system, not-redistributable: files that should not ship, on any system."""

from collections.abc import Iterator

from nativepkg.rules.case import Case
from nativepkg.rules.report import Finding
from nativepkg.text import base_name


def unwanted_files(case: Case) -> Iterator[Finding]:
    for path in case.shipped():
        name = base_name(path).lower()
        known = case.catalog.known(name)
        if known and known.library.supplied_by == "driver":
            yield Finding(
                code="bundled-system",
                severity="error",
                library=base_name(path),
                path=path,
                message=f"`{path}` belongs to the graphics driver",
                notes=("it hides the customer's copy, and works with one driver version only",),
                help="remove it: the customer's driver brings its own",
            )
        elif known and known.provides.restricted:
            yield Finding(
                code="not-redistributable",
                severity="warning",
                library=base_name(path),
                path=path,
                message=f"`{path}` may not be shipped",
                notes=(known.provides.restricted,),
                help="leave it out of what you give to others, or get its owner's permission",
            )
