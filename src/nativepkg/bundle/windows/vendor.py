"""A Windows bundle: libraries lie beside the program that loads them."""

from nativepkg.bundle.contents import FileKind
from nativepkg.bundle.libraries.locations import Found
from nativepkg.bundle.libraries.vendor import Vendor
from nativepkg.loader.graph import Module, Need
from nativepkg.loader.windows.assemblies import parse
from nativepkg.loader.windows.system import WindowsSystem
from nativepkg.loader.windows.walk import windows_of
from nativepkg.util.text import base_name, folder_of, join

_WINDOWS_VERSIONS = ((6,), (10,))


class WindowsVendor(Vendor):
    """Puts each DLL in the folder that Windows searches first."""

    @property
    def _system(self) -> WindowsSystem:
        return windows_of(self._target)

    def supply(self, importer: Module, need: Need, folder: str, machine: str) -> None:
        if not self._wants(need):
            return
        if need.assembly:
            self._assembly(need.library, folder)
        elif need.rule and need.library == need.rule.one_of:
            self._supply_each(importer, need, folder, machine)
        elif found := self._best(self._candidates(importer, need, machine), machine):
            of_windows = self._system.has(need.library.lower(), machine)
            if not of_windows or self._only_shares_a_name(found, need):
                self._contents.take(join(folder, base_name(found.path)), found)
        elif self._is_own_import(importer, need, machine):
            if found := self.environments.deep_inside(self.overriding(), need.library):
                self._contents.take(join(folder, base_name(found.path)), found)
            elif found := self._renamed(importer, need, machine):
                self._contents.take(join(folder, need.library), found)

    def _is_own_import(self, importer: Module, need: Need, machine: str) -> bool:
        """Whether the user's build linked to a library that neither Windows nor a recipe has."""
        home, name = self._location_of(importer), need.library.lower()
        is_known = self._system.has(name, machine) or self._binaries.catalog.recipe_match(name)
        return bool(home and home.is_own) and not (is_known or name.startswith(("api-", "ext-")))

    def _only_shares_a_name(self, found: Found, need: Need) -> bool:
        """Whether a file is the user's own library, which happens to have a name of Windows."""
        binary, exports = found.binary(self._binaries), self._system.exports(need.library.lower())
        if binary is None or binary.version.file[:1] in _WINDOWS_VERSIONS:
            return False
        return exports is None or any(
            s not in exports and binary.exports.find(s) for s in need.symbols
        )

    def _assembly(self, name: str, folder: str) -> None:
        """A private assembly is a manifest and the files that it lists, in a folder of its name."""
        for location in self.locations():
            manifests = (
                *location.find(f"{name}.manifest"),
                *location.find(f"{name}.manifest", [name]),
            )
            if manifests:
                self._take_assembly(name, manifests[0], folder)
                return
            if library := next(location.find(f"{name}.dll"), None):
                self._contents.take(join(folder, base_name(library.path)), library)
                return

    def _take_assembly(self, name: str, manifest: Found, folder: str) -> None:
        location, reason = manifest.location, f"part of the assembly {name}"
        for file in (base_name(manifest.path), *parse(manifest.entry.read()).files):
            if path := location.tree.find(join(folder_of(manifest.path), file)):
                kind = None if path.lower().endswith(".dll") else FileKind.DATA
                self._contents.take(
                    join(folder, f"{name}/{file}"), Found(location, path), kind, reason
                )
