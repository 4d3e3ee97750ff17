"""Warning of a system's settings that a copy of its library reads, and that do not ship."""

from collections.abc import Iterator, Sequence

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.unimported.named_files import held_in
from nativepkg.bundle.unimported.package_files import package_facts
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.check.report import Finding, Severity
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name


def absent_settings(
    contents: BundleContents, modules: Sequence[LoadingModule]
) -> Iterator[Finding]:
    """One warning for each of the spare settings that a module reads and no package brought."""
    shipped = set(map(base_name, contents.items))
    for spare in (one for one in package_facts()["spare_settings"] if one["file"] not in shipped):
        signs = {f"/{spare['folder']}", spare["file"], spare["variable"]}
        readers = (one.module for one in modules if held_in(one.file, signs) == signs)
        if reader := next(readers, None):
            yield Finding(
                code=Code.BAKED_PATH,
                severity=Severity.WARNING,
                library=reader.name,
                path=reader.path,
                message=f"`{reader.path}` reads `/{spare['folder']}`, which a minimal system lacks",
                notes=(spare["effect"],),
                help=f"tell customers to install {spare['what']}, or ship that with `data` "
                f"and set `{spare['variable']}` to the folder of `{spare['file']}` with `env`",
            )
