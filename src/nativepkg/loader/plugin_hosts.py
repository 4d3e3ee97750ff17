"""Choosing the programs in which each plugin of a bundle is loaded."""

from collections.abc import Iterable, Mapping, Sequence

from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Module, Role
from nativepkg.loader.installation import Installation
from nativepkg.loader.process import Root
from nativepkg.loader.target import Target
from nativepkg.util.text import base_name


def plugin_hosts(
    loaded: Sequence[str], roots: Sequence[Root], installation: Installation, target: Target
) -> dict[str, list[Root]]:
    """The roots that load each of the plugins in `loaded`."""
    tree = installation.tree
    paths = tree.paths() if loaded and len(roots) > 1 and not target.platform.is_windows else ()
    libraries = {base_name(p): file for p in paths if ".so" in p and (file := tree.find(p))}
    closures = {start.path: _closure(start.path, installation, libraries) for start in roots}
    lent = {path: _lenders(path, installation, closure) for path, closure in closures.items()}
    return {
        path: _hosts_of(path, roots, installation, libraries, closures, lent, target)
        for path in loaded
    }


def _hosts_of(
    plugin: str,
    roots: Sequence[Root],
    installation: Installation,
    libraries: Mapping[str, str],
    closures: Mapping[str, Mapping[str, Module]],
    lent: Mapping[str, Mapping[str, set[str]]],
    target: Target,
) -> list[Root]:
    """The roots that load a plugin.

    They are the programs that give it the most symbols, else the programs above it, else all.
    A program's own symbols rank first. Next come those of its libraries that the plugin does not
    load, then the system's, such as `libm.so.6`, and then those `lent` to the plugin's imports.
    Among those, a helper is dropped if another program loads more of the plugin's imports.
    """
    hosts = [host for host in roots if host.role == Role.PROGRAM] or list(roots)
    above = [h for h in hosts if plugin.startswith(h.path.removesuffix(base_name(h.path)))]
    path = installation.tree.find(plugin) if len(hosts) > 1 else None
    if path and (binary := installation.module(path).binary):
        own = {item.library for item in binary.imports}
        loads = _closure(path, installation, libraries)
        unlinked = _system_libraries_used(binary, target) - own

        def taken(module: Module) -> int:
            return _taken(installation, binary, module)

        def symbols(program: Module) -> tuple[int, ...]:
            shipped = closures[program.path]
            lenders = (library for name, library in shipped.items() if name not in loads)
            systems = unlinked and unlinked & _imported([program, *shipped.values()])
            loans = lent.get(program.path, {})
            borrowers = [name for name in own & loans.keys() if own.isdisjoint(loans[name])]
            return taken(program), sum(map(taken, lenders)), len(systems), len(borrowers)

        used = {host.path: symbols(installation.module(host.path)) for host in hosts}
        most = max(used.values())
        hosts = [h for h in hosts if used[h.path] == most] if any(most) else above or hosts
        common = {host.path: len(own & closures[host.path].keys()) for host in hosts}
        named, nearest = installation.declared.programs, max(common.values())
        return [h for h in hosts if not named or h.path in named or common[h.path] == nearest]
    return above or hosts


def _closure(
    path: str, installation: Installation, libraries: Mapping[str, str]
) -> dict[str, Module]:
    """Those of the `libraries` that a binary imports, directly or not, by their names."""
    found: dict[str, Module] = {}
    importers = [installation.module(path)] if libraries else []
    for importer in importers:
        for name in (_imported([importer]) & libraries.keys()) - found.keys():
            found[name] = installation.module(libraries[name])
            importers.append(found[name])
    return found


def _lenders(
    program: str, installation: Installation, closure: Mapping[str, Module]
) -> dict[str, set[str]]:
    """For each library of a program that uses symbols of its importers, their names."""
    lenders: dict[str, set[str]] = {}
    importers = {base_name(program): installation.module(program), **closure} if closure else {}
    for importer_name, importer in importers.items():
        for name in _imported([importer]) & closure.keys():
            if (library := closure[name].binary) and _taken(installation, library, importer):
                lenders.setdefault(name, set()).add(importer_name)
    return lenders


def _taken(installation: Installation, user: Binary, lender: Module) -> int:
    known = installation.binaries.symbols_taken
    if (user, lender) not in known:
        known[user, lender] = _symbols_from(lender, user)
    return known[user, lender]


def _imported(modules: Iterable[Module]) -> set[str]:
    return {item.library for module in modules if module.binary for item in module.binary.imports}


def _system_libraries_used(plugin: Binary, target: Target) -> set[str]:
    """Those with a symbol that a Linux plugin uses and names no library for."""
    if target.platform.is_windows:
        return set()
    from nativepkg.loader.linux.distribution import distribution

    system = distribution(target.system.name)
    names = (one.name for one in plugin.elf.references if not (one.version or one.weak))
    return set(filter(None, (system.exporter_of(name, target.machine) for name in names)))


def _symbols_from(program: Module, plugin: Binary) -> int:
    """How many symbols a plugin takes from a program."""
    if program.binary is None:
        return 0
    imports = (item for item in plugin.imports if item.library.lower() == program.name.lower())
    names = (reference.name for reference in plugin.elf.references if not reference.version)
    found = filter(None, map(program.binary.exports.find, names))
    return sum(len(item.symbols) for item in imports) + len(list(found))
