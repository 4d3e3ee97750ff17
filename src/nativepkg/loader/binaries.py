"""Reading each file once, and working out what it needs."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.binary.facts import Binary, DamagedError, Reference
from nativepkg.loader.graph import LoadKind, Module, Need
from nativepkg.loader.operating import file_name
from nativepkg.loader.target import operating_system
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.knowledge import Container
from nativepkg.util.text import base_name, join

if TYPE_CHECKING:
    from nativepkg.archive.frozen import FrozenArchive

_LARGEST_SCANNED = 64 << 20

Hosted = Mapping[str, tuple[str, Entry]]
"""The libraries of `--against` by `OperatingSystem.key`, each with the words that named it."""
Definers = dict[tuple[str | None, str | None, str | None], list[Reference]]
"""References by their library, their version, and the needed library that defines them, if any."""


class BinaryCache:
    """Reads each binary once, and looks up what the recipes say about it."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.os = operating_system(catalog.os)
        self.members: dict[tuple[str, Entry, Container], list[Module]] = {}
        """The libraries of each container that has been read."""
        self.definers: dict[tuple[Binary, tuple[tuple[str, Binary], ...]], Definers] = {}
        """By an ELF file and the files that it needs. They hold for every process and walk."""
        self.symbols_taken: dict[tuple[Binary, Module], int] = {}
        """How many symbols a plugin takes from a module."""
        self._facts: dict[Entry, tuple[Binary | None, str | None]] = {}
        self._by_file: dict[tuple[str | Entry, bool], Binary] = {}
        """Several entries may stand for one file on disk."""
        self._frozen: dict[Entry, FrozenArchive | None] = {}
        self._fixes: dict[Entry, str] = {}
        self._irregular: dict[tuple[Module, str, LoadKind, Module], list[str]] = {}
        self._modules: dict[tuple[str, Entry, str | None], Module] = {}

    def irregular_imports(self, importer: Module, need: Need, library: Module) -> list[str]:
        """List the symbols of a need that the library lacks or forwards."""
        key = (importer, need.library, need.kind, library)
        if key not in self._irregular:
            assert library.binary
            exports = map(library.binary.exports.find, need.symbols, need.hints)
            pairs = zip(need.symbols, exports, strict=True)
            self._irregular[key] = [name for name, found in pairs if found is None or found.forward]
        return self._irregular[key]

    def at(self, path: str, entry: Entry, host: str | None = None) -> Module:
        """Return the module for a file, the same object each time."""
        key = (path, entry, host)
        if key not in self._modules:
            name = base_name(path)
            binary, damage = self.facts(name, entry)
            match, fix = self.catalog.recipe_match(name), self._fixes.get(entry, "")
            self._modules[key] = Module(path, entry, binary, damage, match, host, fix)
        return self._modules[key]

    def facts(self, name: str, entry: Entry) -> tuple[Binary | None, str | None]:
        """Read a file, and return the binary or else what is wrong with it."""
        if entry not in self._facts:
            if (match := self.catalog.recipe_match(name)) and not match.library.package_files:
                strings = any(rule.named or rule.if_named for rule in self.catalog.loads(name))
            else:
                strings = entry.size <= _LARGEST_SCANNED or bool(self.catalog.loads(name))
            file = os.path.realpath(entry.path) if isinstance(entry, DiskEntry) else entry
            try:
                if (file, strings) not in self._by_file:
                    with entry.open() as stream:
                        self._by_file[file, strings] = self.os.read(stream, mentions=strings)
                self._facts[entry] = (self._by_file[file, strings], None)
            except DamagedError as error:
                self._facts[entry] = (None, str(error))
                self._fixes[entry] = error.fix
        return self._facts[entry]

    def frozen(self, program: Module) -> "FrozenArchive | None":
        """Read the archive inside a program, if it has one of a known format."""
        payload = program.binary.payload if program.binary else None
        if payload and program.entry not in self._frozen:
            from nativepkg.archive.frozen import read_frozen

            self._frozen[program.entry] = read_frozen(program.entry, program.path, payload)
        return self._frozen.get(program.entry)

    def loads(self, module: Module, binary: Binary, program_folder: str) -> dict[str, Need]:
        """Return the run-time loads that recipes declare for a module, by `OperatingSystem.key`."""
        declared: dict[str, Need] = {}
        for rule in self.catalog.loads(module.name):
            if rule.applies(binary):
                folders = tuple(join(program_folder, folder) for folder in rule.folders) or None
                if rule.beside:
                    folders = (module.folder,)
                for name in [*rule.libraries(binary), *filter(None, [rule.one_of])]:
                    declared.setdefault(
                        self.os.key(name), Need(name, LoadKind.RUNTIME, (), (), folders, rule)
                    )
        declared.pop(self.os.key(module.name), None)
        return declared

    def needs(self, module: Module, binary: Binary, program_folder: str) -> Iterator[Need]:
        """Yield a module's imports, then its declared loads. A recipe may cancel a delay load."""
        declared = self.loads(module, binary, program_folder)
        for item in binary.imports:
            name = file_name(item.library)
            load = declared.get(self.os.key(name))
            rule = load.rule if load and item.delayed else None
            folders = load.folders if load and rule and rule.hooked else None
            if load and load.folders == folders:  # A load by full path is more than an import.
                del declared[self.os.key(name)]
            if not rule or rule.need != "never":
                kind = LoadKind.DELAY if item.delayed else LoadKind.IMPORT
                yield Need(name, kind, item.symbols, item.hints, folders, rule)
        yield from (need for need in declared.values() if need.rule and need.rule.need != "never")
