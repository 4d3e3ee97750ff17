"""Seeded random programs with a few DLLs each, some with faults, built by the real linker.

A graph starts sound and is then spoiled in up to three places. Whether a fault matters depends on
whether the program reaches it, and that is left for a loader to say.
"""

import random
from dataclasses import dataclass, field
from pathlib import Path

from lab import pe

_SYMBOLS = ("run", "Run", "_call@8", "?get@Tensor@@QEBAHXZ", "#1", "#40")


@dataclass
class Node:
    path: str
    exports: list = field(default_factory=list)
    forwards: dict = field(default_factory=dict)
    imports: dict = field(default_factory=dict)
    delay: dict = field(default_factory=dict)
    machine: str = "x64"
    state: str = "whole"
    """Or `absent`, `truncated` or `text`."""

    @property
    def stem(self):
        return Path(self.path).stem.lower()

    @property
    def symbols(self):
        return [*self.exports, *self.forwards]


class Graph:
    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self._home = rng.choice(["", "", "bin/"])
        self.program = Node(f"{self._home}app.exe")
        self.libraries = [
            Node(
                self._home + self._any_case(f"part{n}.dll"), rng.sample(_SYMBOLS, rng.randint(1, 4))
            )
            for n in range(rng.randint(2, 6))
        ]
        for number in range(rng.randint(0, 5)):
            library, target = rng.sample(self.libraries, 2)
            name = rng.choice([f"moved{number}", f"#{100 + number}"])
            self._forward(library, name, target, self._pick(target)[0])
        for library in rng.sample(self.libraries, rng.randint(1, 2)):
            self._link(self.program, library, self._pick(library))
        for _ in range(rng.randint(1, len(self.libraries) + 2)):
            importer, library = rng.sample(self.libraries, 2)
            self._link(importer, library, self._pick(library))

        self.faults = rng.choices(list(FAULTS), k=rng.choice([0, 0, 0, 1, 1, 1, 2, 3]))
        for fault in self.faults:
            getattr(self, f"_spoil_{fault}")(rng.choice(self.libraries))

    def __repr__(self):
        return "\n".join(map(repr, [self.faults, self.program, *self.libraries]))

    def write(self, folder):
        """Build the graph in a folder and return the program's path."""
        for node in self.libraries:
            if node.state != "absent":
                _write_library(Path(folder, node.path), node)
        tables = {"imports": self.program.imports, "delay": self.program.delay}
        return pe.exe(Path(folder, self.program.path), eager=True, **tables)

    def _any_case(self, name):
        return self._rng.choice([name, name, name.upper(), name.title()])

    def _pick(self, library):
        """Some symbols of a library, with forwarders favoured so that chains form."""
        choices = [*library.symbols, *library.forwards] or ["run"]
        return sorted(set(self._rng.choices(choices, k=self._rng.randint(1, 3))))

    def _link(self, importer, library, symbols):
        for table in (importer.imports, importer.delay):
            for name in table:
                if Path(name).stem.lower() == library.stem:
                    table[name] = sorted({*table[name], *symbols})
                    return
        table = importer.delay if self._rng.random() < 0.25 else importer.imports
        suffix = "" if self._rng.random() < 0.1 else ".dll"
        table[self._any_case(library.stem + suffix)] = symbols

    def _forward(self, library, name, target, symbol):
        suffix = ".dll" if self._rng.random() < 0.1 else ""
        library.forwards[name] = f"{self._any_case(target.stem + suffix)}.{symbol}"

    def _use(self, library, symbol):
        others = [node for node in self.libraries if node is not library]
        self._link(self._rng.choice([self.program, *others]), library, [symbol])

    def _spoil_file(self, library):
        library.state = "absent"

    def _spoil_content(self, library):
        library.state = self._rng.choice(["truncated", "text"])

    def _spoil_folder(self, library):
        elsewhere = self._rng.choice([f"{self._home}lib/", "" if self._home else "x64/"])
        library.path = elsewhere + Path(library.path).name

    def _spoil_machine(self, library):
        library.machine = self._rng.choice(["x86", "arm64"])

    def _spoil_export(self, library):
        library.exports = library.exports[1:]

    def _spoil_import(self, library):
        self._use(library, self._rng.choice(["RUN", "?get@Tensor@@QEAAHXZ", "#20", "#999"]))

    def _spoil_forwarder(self, library):
        target = self._rng.choice([Node("nowhere.dll"), *self.libraries])
        self._forward(library, "stale", target, self._rng.choice(["gone", "#998"]))
        self._use(library, "stale")

    def _spoil_cycle(self, library):
        other = self._rng.choice(self.libraries)
        self._forward(library, "ping", other, "pong")
        self._forward(other, "pong", library, "ping")
        self._use(library, "ping")


FAULTS = {
    "file": {"missing-library"},
    "content": {"damaged-binary"},
    "folder": {"missing-library"},
    "machine": {"wrong-machine"},
    "export": {"missing-symbol"},
    "import": {"missing-symbol"},
    "forwarder": {"missing-library", "missing-symbol"},
    "cycle": {"missing-symbol"},
}
"""Each kind of fault, with the findings that it may cause."""


def _write_library(path, node):
    tables = {"imports": node.imports, "delay": node.delay, "forwards": node.forwards}
    # Wine only fails on an absent symbol when it is called, so every loaded module calls all.
    pe.dll(path, exports=node.exports, machine=node.machine, eager=True, **tables)
    if node.state == "truncated":
        path.write_bytes(path.read_bytes()[:1100])
    elif node.state == "text":
        path.write_text("<!DOCTYPE html><title>Not Found</title>")
