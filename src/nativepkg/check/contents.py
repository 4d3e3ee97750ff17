"""The shipped files: those that should not ship, and those that differ from the manifest."""

from collections.abc import Iterator

from nativepkg.archive.entry import Entry, Link
from nativepkg.archive.exact import ExactTree
from nativepkg.archive.tree import Tree
from nativepkg.check.context import CheckContext, by_library
from nativepkg.check.packs import absent_packs, missing_packs, unpack_again
from nativepkg.check.report import Finding, Severity
from nativepkg.recipe.codes import Code
from nativepkg.recipe.manifest import FILE_NAME, ManifestFile, installer_files
from nativepkg.util.text import base_name


def unwanted_files(context: CheckContext) -> Iterator[Finding]:
    """Report the driver's files, and files that their licence forbids shipping."""
    for path in context.shipped():
        name = base_name(path).lower()
        match = context.catalog.recipe_match(name)
        if match and match.library.supplied_by == "driver":
            yield Finding(
                code=Code.BUNDLED_SYSTEM,
                severity=Severity.ERROR,
                library=base_name(path),
                path=path,
                message=f"`{path}` belongs to the graphics driver",
                notes=("it hides the customer's copy, and works with one driver version only",),
                help="remove it: the customer's driver brings its own",
            )
        elif match and match.provides.restricted:
            yield Finding(
                code=Code.NOT_REDISTRIBUTABLE,
                severity=Severity.WARNING,
                library=base_name(path),
                path=path,
                message=f"`{path}` may not be shipped",
                notes=(match.provides.restricted,),
                help="leave it out of what you give to others, or get its owner's permission",
            )


def missing_files(context: CheckContext) -> Iterator[Finding]:
    """Report files that a manifest lists and that are gone, unless an import error names them."""
    asked = {
        by_library(u) for u in context.uses() if u.edge.is_missing and u.severity == Severity.ERROR
    }
    in_packs = {path for absent in absent_packs(context) for path in absent.paths}
    yield from missing_packs(context)
    for file in context.installation.listed_files():
        name = base_name(file.path)
        is_named = file.kind not in ("data", "licence") and name.lower() in asked
        if _entry_of(file, context.tree) is None and not is_named and file.path not in in_packs:
            yield Finding(
                code=Code.MISSING_LIBRARY,
                severity=Severity.ERROR,
                library=name,
                path=file.path,
                message=f"`{file.path}` is missing",
                notes=(f"the bundle's manifest lists it as {file.reason or file.kind}",),
                help=unpack_again(file) or "unpack or make the bundle again",
            )


def changed_files(context: CheckContext) -> Iterator[Finding]:
    """Compare every listed file by size and CRC-32, and by SHA-256 if the check is strict."""
    files, strict = context.installation.listed_files(), context.target.strict
    if not files:
        return
    from nativepkg.util.threads import map_on_all_cores

    present = [(file, entry) for file in files if (entry := _entry_of(file, context.tree))]
    present.sort(key=lambda pair: -pair[1].size)

    def compare(pair: tuple[ManifestFile, Entry]) -> str | None:
        file, entry = pair
        if file.kind != "link" or entry.link is not None:
            return _difference(file, entry, strict)
        # Many ways of copying a folder put the file in the place of a link to it.
        originals = (other for other in files if other.kind != "link")
        is_copy = any(_difference(other, entry, strict) is None for other in originals)
        return None if is_copy else "it was a link, and is now a file that is no copy of its target"

    for (file, _), difference in zip(present, map_on_all_cores(compare, present), strict=True):
        if difference:
            yield Finding(
                code=Code.CHANGED_FILE,
                severity=Severity.ERROR,
                library=base_name(file.path),
                path=file.path,
                message=f"`{file.path}` has changed since it was bundled",
                notes=(difference,),
                help=unpack_again(file)
                or "unpack or make the bundle again; to ship signed files, let the recipe's "
                "`sign` sign them",
            )


def added_files(context: CheckContext) -> Iterator[Finding]:
    """Report the files of a bundle that its manifest does not list."""
    installation = context.installation
    if not (installation.manifest and installation.whole) or installation.own is not None:
        return
    paths = [FILE_NAME, *(file.path for file in installation.listed_files())]
    listed = set(map(context.tree.find, paths)) | set(paths)
    installers = installer_files(installation.manifest.name)
    for path in context.shipped():
        if path not in listed and path.partition("/")[0] not in installers:
            yield Finding(
                code=Code.CHANGED_FILE,
                severity=Severity.WARNING,
                library=base_name(path),
                path=path,
                message=f"`{path}` was added after the bundle was made",
                notes=("the bundle's manifest does not list it",),
                help="remove it; to ship it, list it under `data` and make the bundle again",
            )


def _entry_of(file: ManifestFile, tree: Tree) -> Entry | None:
    """A link that was shipped is compared as a link. Any other is followed."""
    found = tree.find(file.path)
    if found is None:
        return None
    if file.kind == "link" and isinstance(tree, ExactTree) and file.path in tree.links:
        return Link(tree.links[file.path])
    return tree.entries[found]


def _difference(file: ManifestFile, entry: Entry, strict: bool) -> str | None:
    if entry.size != file.size:
        return f"it has {entry.size:,} bytes, and the manifest says {file.size:,}"
    crc32, sha256 = entry.verified_crc32, file.sha256
    if strict:
        from nativepkg.cache.cache import measure

        _, crc32, sha256 = measure(entry.chunks())
    elif crc32 is None:
        from nativepkg.archive.crc import crc32_of

        crc32 = crc32_of(entry)
    if f"{crc32:08x}" != file.crc32:
        return f"its CRC-32 is {crc32:08x}, and the manifest says {file.crc32}"
    if sha256 != file.sha256:
        return f"its SHA-256 is {sha256}, and the manifest says {file.sha256}"
    return None
