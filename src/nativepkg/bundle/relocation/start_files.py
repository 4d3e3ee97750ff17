"""The start files, such as `crt1.o`, that a bundled compiler links into what it builds."""

import os
import re
from collections.abc import Iterator

from nativepkg.bundle.contents import BundleContents, FileKind
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.check.report import Finding, Severity
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, quoted


def unshipped_start_files(contents: BundleContents) -> Iterator[Finding]:
    """Warn where a program or helper names object files of its requirements that stayed behind."""
    shipped, binaries = set(map(base_name, contents.items)), installed_files(contents)
    unreported = {one.package for one in binaries}
    for item, file, environment, package in binaries:
        if package not in unreported or not (item.executable or item.kind is FileKind.PROGRAM):
            continue
        owners = {
            base_name(name): required.name
            for required in environment.requirements(package)
            for name in required.files
            if name.endswith(".o") and base_name(name) not in shipped
        }
        data = file.read_bytes() if owners else b""
        names = [n for n in owners if re.search(rb"%b\b" % re.escape(os.fsencode(n)), data)]
        if names:
            unreported.remove(package)
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=base_name(item.path),
                path=item.path,
                message=f"`{item.path}` links with {quoted(names)}, which stayed behind",
                notes=(f"they belong to {quoted(dict.fromkeys(map(owners.__getitem__, names)))}",),
                help="the bundle can compile but not link; "
                "to link too, customers need the whole installation",
            )
