"""The further names that the libraries of a Linux bundle are looked for under."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nativepkg.bundle.contents import BundleContents
from nativepkg.bundle.libraries.environments import installed_files
from nativepkg.bundle.unimported.package_files import PackageEntry, PackageFiles
from nativepkg.bundle.unimported.plugin_signs import LoadingModule
from nativepkg.loader.graph import Module
from nativepkg.origins.package import OriginPackage
from nativepkg.util.files import relative_path
from nativepkg.util.text import join


def add_aliases(
    contents: BundleContents,
    on_disk: Mapping[Module, Path],
    hosts: Sequence[LoadingModule],
    compilers: Collection[OriginPackage],
) -> None:
    """Add the links that a host names, such as `libz.so` for a shipped `libz.so.1`.

    A compiler keeps all those of its own libraries, to link with.
    """
    named = {name for host in hosts if host.module.binary for name in host.module.binary.mentions}
    for module, file in on_disk.items():
        stem, _, version = file.name.partition(".so")
        item, numbers = contents.items[module.path], version.split(".")[1:]
        for name in (".".join([f"{stem}.so", *numbers[:n]]) for n in range(len(numbers) + 1)):
            path = join(module.folder, name)
            is_new = (item.owner in compilers or name in named) and not contents.holds(path)
            if is_new and file.with_name(name).resolve() == file:
                contents.add_link(item, path)


def link_included(contents: BundleContents, files: PackageFiles) -> None:
    """A plugin that `include` brought to `lib` is still looked for in its own folder."""
    entries = {
        PackageEntry(file, relative_path(file, environment.prefix), environment, package): item
        for item, file, environment, package in installed_files(contents)
        if item.path in contents.included
    }
    for entry, path in files.place(list(entries)) if entries else ():
        if not contents.holds(path):
            contents.add_link(entries[entry], path)
