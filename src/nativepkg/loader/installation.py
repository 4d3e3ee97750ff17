"""A set of files as they will lie on the customer's machine."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

from nativepkg.archive.tree import Tree
from nativepkg.loader.binaries import BinaryCache, Hosted
from nativepkg.loader.graph import Edge, Module
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.manifest import Manifest, ManifestFile
from nativepkg.util.frozen import frozen
from nativepkg.util.text import join


class DeclaredRoots(NamedTuple):
    """What a recipe or a manifest adds to what the binaries show."""

    programs: Sequence[str] = ()
    plugins: Sequence[str] = ()
    """Libraries that a program loads by full path."""
    included: Sequence[str] = ()
    """Libraries that a program loads by name."""
    loads: Sequence[tuple[str, str]] = ()
    """Run-time loads as (importer, library), for recipes that the checker may not have."""
    incidental: Sequence[str] = ()
    """The plugins whose use of a GPU is no requirement."""


@frozen(kw_only=True)
class Installation:
    """The files to check, the roots among them, and what surrounds them."""

    tree: Tree
    binaries: BinaryCache
    candidates: Sequence[str] = ()
    """The binaries to walk. Those that no root reaches are strays."""
    declared: DeclaredRoots = field(default_factory=DeclaredRoots)
    hosted: Hosted = field(default_factory=dict)
    """The libraries that the host process has loaded."""
    path: tuple[str, ...] = ()
    """The folders on PATH, where the tree is a whole conda environment."""
    python_path: tuple[str, ...] = ()
    """Those of them that its Python searches for the libraries of an extension."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """The files of the tree that other Python packages install, each with its package."""
    whole: bool = True
    """False around a single binary, where only the files that it reaches ship."""
    own: Sequence[str] | None = None
    """The files that ship, where the tree also holds those of other packages."""
    manifest: Manifest | None = None
    nested_manifests: Mapping[str, Manifest] = field(default_factory=dict)
    """The manifests of the bundles in subfolders, by folder."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """By path, where each file came from, in words."""
    purls: Mapping[str, str | None] = field(default_factory=dict)
    """By path, the third-party package of each file, until a manifest says it."""
    excluded: Sequence[str] = ()
    """Patterns for the libraries that the recipe leaves to the customer."""
    static_libraries: Sequence[str] = ()
    """The paths of the `.lib` files to check."""

    @property
    def catalog(self) -> Catalog:
        return self.binaries.catalog

    def in_one_package(self, edge: Edge) -> bool:
        """Whether both ends are files of one third-party package, and so made for each other."""
        purl = self._every_purl.get(edge.importer.path)
        return bool(edge.target and purl and purl == self._every_purl.get(edge.target.path))

    @cached_property
    def _every_purl(self) -> dict[str, str | None]:
        return {f.path: f.package.purl for f in self.listed_files() if f.package} | {**self.purls}

    def listed_files(self) -> list[ManifestFile]:
        """Return the files that the manifests list, with their paths in the tree."""
        nested = (
            file._replace(path=join(folder, file.path))
            for folder, manifest in self.nested_manifests.items()
            for file in manifest.files
        )
        return [*(self.manifest.files if self.manifest else ()), *nested]

    def module(self, path: str) -> Module:
        """Return the module at a path of the tree."""
        return self.binaries.at(path, self.tree.entries[path], self.owners.get(path))

    def hosted_module(self, name: str) -> Module:
        """Return the module for one of the host's libraries."""
        label, entry = self.hosted[name]
        return self.binaries.at(name, entry, label)
