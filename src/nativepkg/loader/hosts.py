"""Recognising the applications of hosts such as Node, by the `[[hosts]]` of recipes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.tree import Neighbourhood, Tree
from nativepkg.loader.binaries import BinaryCache
from nativepkg.loader.graph import HostedApp, Module, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.target import Target
from nativepkg.recipe.host import Host
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, folder_of, join, matches

_UNPACKED = "!"
"""The files inside the program `app` are shown below the folder `app!`."""
_OTHER_ELF_SYSTEMS = {"musl", "linuxmusl", "alpine", "android", "bionic", "freebsd", "openbsd"}
_SYSTEMS = {
    "windows": {"win", "win32", "windows"},
    "linux": {"linux"},
    "": {"darwin", "osx", *_OTHER_ELF_SYSTEMS},
}
_MACHINES = {
    "x64": {"x64", "x86_64", "amd64"},
    "x86": {"x86", "ia32"},
    "arm64": {"arm64", "aarch64"},
    "": {
        "arm",
        "armv6",
        "armv7",
        "armv7l",
        "armhf",
        "armel",
        "ppc64",
        "mips64",
        "loongarch64",
        "ppc64le",
        "riscv64",
        "s390x",
    },
}


def applications(installation: Installation, programs: Sequence[str]) -> list[HostedApp]:
    """Find the hosts of an installation: first those of its programs, then any that it lacks."""
    tree, binaries = installation.tree, installation.binaries
    found = (_of_program(tree, binaries, installation.module(path)) for path in programs)
    apps = list(filter(None, found))
    lone = None if installation.whole else next(iter(installation.candidates), None)
    for host in binaries.catalog.hosts:
        if lone and host.exports and host.supplies:
            apps.append(HostedApp(host._replace(modules=("*",), marks=())))
        elif not (host.marks or host.archive) or (not programs and is_marked(tree, host, "", "*")):
            apps.append(_filled(host, "", None, {"program": "*"}))
    return apps


def _of_program(tree: Tree, binaries: BinaryCache, program: Module) -> HostedApp | None:
    name = re.sub(r"(?i)\.exe$", "", program.name)
    for host in binaries.catalog.hosts:
        top = folder_of(program.folder) if host.program_folder else program.folder
        if join(top, host.program_folder) != program.folder:
            continue
        if not matches(program.name, host.programs):
            continue
        if host.archive and (archive := binaries.frozen(program)):
            contents = program.name + _UNPACKED if archive.members else archive.contents
            words = {"program": name, "contents": contents, "library": archive.library}
            return _filled(host, top, program.path, words)
        if is_marked(tree, host, top, name):
            return _filled(host, top, program.path, {"program": name})
    return None


def is_marked(tree: Tree, host: Host, top: str, program: str) -> bool:
    """Whether a folder has one of a host's marks, given a pattern for the program's name."""
    return any(find_files(tree, join(top, m.replace("{program}", program))) for m in host.marks)


def find_files(tree: Tree, pattern: str) -> list[str]:
    """List the files that a pattern names, where only its last part has wildcards."""
    return [
        p for p in tree.files_in(folder_of(pattern)) if matches(base_name(p), [base_name(pattern)])
    ]


def _filled(host: Host, top: str, program: str | None, words: Mapping[str, str]) -> HostedApp:
    """Turn the recipe's paths into the tree's."""

    def filled(paths: Sequence[str]) -> tuple[str, ...]:
        texts = (re.sub(r"\{(\w+)\}", lambda key: words.get(key[1], key[0]), p) for p in paths)
        return tuple(join(top, text.strip("/")) for text in texts)

    host = host._replace(
        modules=filled(host.modules),
        optional=filled(host.optional),
        helpers=filled(host.helpers),
        added=filled(host.added),
        path=filled(host.path),
        loaded=filled(host.loaded),
        required=filled(host.required),
        dependencies=filled(host.dependencies),
    )
    return HostedApp(host, top, program)


def _is_module(app: HostedApp, installation: Installation, path: str) -> bool:
    """Whether the host loads a library as one of its native modules."""
    host = app.host
    if not matches(path, host.modules) or matches(path, host.optional):
        return False
    binary = installation.module(path).binary
    if binary is None:
        return not host.exports
    names = binary.exports.names()
    is_native = not binary.pe.managed
    return is_native and (not host.exports or any(n.startswith(host.exports) for n in names))


def native_modules(
    installation: Installation, target: Target, apps: Sequence[HostedApp], kinds: Mapping[str, Role]
) -> tuple[dict[str, HostedApp], set[str]]:
    """Return the modules that the hosts load, and the files that are for other platforms.

    Of a module that has no build for the target, one build is in neither: it is a stray. In an
    installed package it is not, since `unbuilt_packages` judges the package as a whole.
    """
    libraries = [path for path, kind in kinds.items() if kind != Role.PROGRAM]
    found = {
        p: app for p in libraries for app in reversed(apps) if _is_module(app, installation, p)
    }
    packaged = {app for app in apps if app.program} | set(found.values())
    foreign = {
        path
        for path in kinds
        if any(app.holds(path) for app in packaged) and _is_foreign(installation, target, path)
    }
    modules = {path: app for path, app in found.items() if path not in foreign}
    stems = set(map(module_stem, modules))
    unbuilt = [path for path in found if path in foreign and module_stem(path) not in stems]
    unbuilt = [path for path in unbuilt if _package_of(installation, path) is None]
    # A build for another machine makes the clearest finding, and the last of each name is kept.
    unbuilt.sort(
        key=lambda p: bool((b := installation.module(p).binary) and b.machine != target.machine)
    )
    return modules, foreign - set({module_stem(path): path for path in unbuilt}.values())


def unbuilt_packages(installation: Installation, target: Target) -> dict[str, list[str]]:
    """The installed packages whose modules are all for other platforms, with those modules."""
    packages: dict[str, list[str]] = {}
    for path in installation.candidates:
        if name := _package_of(installation, path):
            packages.setdefault(name, []).append(path)
    return {
        name: paths
        for name, paths in packages.items()
        if all(_is_foreign(installation, target, path) for path in paths)
    }


def _package_of(installation: Installation, path: str) -> str | None:
    """The installed package of a module. `@img/sharp-win32-x64` is a part of `@img/sharp`.

    None too for a package such as `win-ca`, whose name says that other systems do not use it.
    """
    for host in installation.catalog.hosts:
        _, is_installed, below = f"/{path}".rpartition(f"/{host.packages}/")
        if is_installed and matches(path, host.modules):
            systems, machines = ("|".join(chain(*t.values())) for t in (_SYSTEMS, _MACHINES))
            name = "/".join(below.split("/")[: 2 if below.startswith("@") else 1])
            name = re.split(rf"[-/](?:{systems})-(?:{machines})\b", name)[0]
            return None if re.search(rf"\b(?:{systems})\b", name) else name
    return None


def module_stem(path: str) -> str:
    """A module's name without the platform that may follow it."""
    return re.split(r"[-.]", base_name(path))[0]


def _is_foreign(installation: Installation, target: Target, path: str) -> bool:
    """Whether a file's path names another platform, and the file does not run on the target."""
    machine = target.machine
    words = set(re.findall(r"x86_64|[a-z0-9]+", path.lower()))
    if words & _OTHER_ELF_SYSTEMS and installation.catalog.os is OsName.LINUX:
        return True
    others = [names for key, names in _SYSTEMS.items() if key != installation.catalog.os]
    others += [names for key, names in _MACHINES.items() if key != machine]
    binary = installation.module(path).binary
    if binary and binary.machine not in (*_MACHINES, "any"):  # Its name may be any word.
        others.append(set() if words & _MACHINES[machine] else _SYSTEMS[installation.catalog.os])
    if not any(words & names for names in others):
        return False
    emulated = target.system.emulates(machine) if binary and binary.is_program else ()
    return binary is None or binary.machine not in (machine, "any", *emulated)


def with_unpacked(installation: Installation) -> Installation:
    """Add the files that one-file programs unpack as they start."""
    binaries, unpacked = installation.binaries, dict[str, Entry]()
    is_case_sensitive = binaries.os.is_case_sensitive
    for path in installation.candidates:
        if is_case_sensitive or path.lower().endswith(".exe"):
            archive = binaries.frozen(installation.module(path))
            members = archive.members if archive else {}
            unpacked |= {f"{path}{_UNPACKED}/{name}": entry for name, entry in members.items()}
    if not unpacked:
        return installation
    from nativepkg.archive.exact import ExactTree

    inner = [path for path, entry in unpacked.items() if binaries.os.is_binary(path, entry)]
    shipped = list(installation.tree.entries if installation.whole else installation.candidates)
    return replace(
        installation,
        tree=(ExactTree if is_case_sensitive else Tree)(
            {**installation.tree.listing(), **unpacked}
        ),
        candidates=[*installation.candidates, *inner],
        own=shipped if installation.own is None else installation.own,
    )


def application_folder(program: DiskEntry, binaries: BinaryCache) -> Path | None:
    """Return the top folder of the application that a host's program on disk belongs to."""
    file = program.path.resolve() if program.path.is_symlink() else program.path
    if binaries.os.role_by_name(file.name) is not Role.PROGRAM:
        return None
    places, above = {file.name: file.parent}, Path(os.path.abspath(file.parent))
    if any(host.program_folder == above.name for host in binaries.catalog.hosts):
        places[join(above.name, file.name)] = above.parent
    for path, top in places.items():
        module = binaries.at(path, program)
        archive = binaries.frozen(module)
        if not (module.binary and module.binary.is_program) or (archive and archive.members):
            return None
        if (app := _of_program(Neighbourhood(top), binaries, module)) and not app.top:
            return top
    return None


def loaded_first(app: HostedApp, tree: Tree) -> Iterator[str]:
    """Yield the libraries that the host loads before any module."""
    return (path for pattern in app.host.loaded for path in find_files(tree, pattern))
