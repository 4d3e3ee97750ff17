"""What a host and its modules need of each other, and the payloads that cannot be read."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain

from nativepkg.archive.documents import read_json
from nativepkg.binary.facts import DamagedError
from nativepkg.check.context import CheckContext, on_module
from nativepkg.check.report import Finding, Severity, Unchecked
from nativepkg.loader.graph import HostedApp, LoadKind, Module, Process, Role
from nativepkg.loader.hosts import find_files, unbuilt_packages
from nativepkg.recipe.codes import Code
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, byte_size, decode, join, matches, quoted


def missing_host_files(context: CheckContext) -> Iterator[Finding]:
    """Report each file that a host requires, or that its application lists, and that is absent."""
    for process in context.graph.rooted:
        app, program = process.app, process.root
        if not app or app.program != program.path:
            continue
        why = f"`{program.name}` is run by {app.host.title}, which needs it to start"
        absent = {path: why for path in app.host.required if not find_files(context.tree, path)}
        for file in filter(None, map(context.tree.find, app.host.dependencies)):
            absent |= dict.fromkeys(_listed_but_absent(context, app, file), f"`{file}` lists it")
        for path, note in absent.items():
            yield Finding(
                code=Code.MISSING_LIBRARY,
                severity=Severity.ERROR,
                module=program.path,
                library=base_name(path),
                kind=LoadKind.RUNTIME,
                importers=(program.path,),
                chain=(program.path,),
                message=f"`{path}` is missing",
                notes=(note,),
                help="build the application again, and ship its whole folder",
            )


def _listed_but_absent(context: CheckContext, app: HostedApp, file: str) -> Iterator[str]:
    """The native modules for the target that a `.deps.json` lists, and the application lacks."""
    from nativepkg.origins.records import as_object, as_text

    try:
        listed = as_object(
            json.loads(decode(read_json(context.tree.entries[file], file), "replace"))
        )
    except (ValueError, RecursionError):
        raise NativepkgError(f"`{file}` is not valid JSON", "build the application again") from None
    system = "win" if context.target.platform.is_windows else "linux"
    identifiers = (system, f"{system}-{context.target.machine}")
    targets = as_object(listed.get("targets")).values()
    for package in (as_object(one) for target in targets for one in as_object(target).values()):
        # A build for one platform has its libraries at the top, and a portable one by their paths.
        assets = [(base_name(path), one) for path, one in as_object(package.get("native")).items()]
        assets += [
            (path, one)
            for path, one in as_object(package.get("runtimeTargets")).items()
            if as_object(one).get("assetType") == "native" and one.get("rid") in identifiers
        ]
        for usual, asset in assets:
            path = join(app.top, as_text(as_object(asset).get("localPath")) or usual)
            is_module = matches(path, app.host.modules) and not matches(path, app.host.optional)
            places = (path, join(app.top, base_name(path)))
            if is_module and not any(map(context.tree.find, places)):
                yield path


def packages_without_build(context: CheckContext) -> Iterator[Finding]:
    """Report each installed package that has native modules, but none for the target."""
    platform = context.target.platform.name
    for name, paths in unbuilt_packages(context.installation, context.target).items():
        yield Finding(
            code=Code.MISSING_LIBRARY,
            severity=Severity.ERROR,
            library=name,
            message=f"the package `{name}` has no native module for {platform}",
            notes=(f"it only has {quoted(sorted(paths), 3)}",),
            help=f"install or build it for {platform}; if it works without its module, "
            f"pass `--allow missing-library:{name}`",
        )


def old_hosts(context: CheckContext) -> Iterator[Finding]:
    """Report the modules that need a newer version of the host's API than it has."""
    offer_of = cache(partial(_api_offer, context))
    for process, app, needed in _api_needs(context):
        offered, host = offer_of(app) or (needed, None)
        if host and offered < needed:
            finding = Finding(
                code=Code.OLD_RUNTIME,
                severity=Severity.ERROR,
                library=process.root.name,
                message=f"`{process.root.path}` needs version {needed} of {app.host.title}'s API, "
                f"and `{host.name}` has version {offered}",
                help=f"use a newer {app.host.title}, or an older release of the module's package",
            )
            yield on_module(process, process.root, finding)


def _api_needs(context: CheckContext) -> Iterator[tuple[Process, HostedApp, int]]:
    for process in context.graph.rooted:
        if process.app and (needed := _constant(process.root, process.app.host.api_needed)):
            yield process, process.app, needed


def _api_offer(context: CheckContext, app: HostedApp) -> tuple[int, Module] | None:
    """The API's version in the application's own host, or else in one that `--against` names."""
    processes = (p for p in context.graph.processes if app.program in (None, p.root.path))
    named = map(context.installation.hosted_module, context.installation.hosted)
    for module in chain(*(process.via for process in processes), named):
        if offered := _constant(module, app.host.api_offered):
            return offered, module
    return None


def _constant(module: Module, function: str) -> int | None:
    if not (function and module.binary and module.binary.exports.find(function)):
        return None
    from nativepkg.binary.constants import constant_of

    with suppress(DamagedError), module.entry.open() as stream:
        return constant_of(stream, module.binary, function)
    return None


def unread_parts(context: CheckContext) -> Iterator[Unchecked]:
    """Yield what hosts' applications hide, and the programs that carry data of unknown format."""
    firsts: dict[str, str] = {}
    for process in context.graph.rooted:
        if process.app and process.app.host.unseen and context.installation.whole:
            firsts.setdefault(process.app.host.unseen, process.app.program or process.root.path)
    yield from (Unchecked(path, reason) for reason, path in firsts.items())
    neediest = max(_api_needs(context), key=lambda need: need[2], default=None)
    if neediest and _api_offer(context, neediest[1]) is None:
        process, app, needed = neediest
        need = f"it needs version {needed} of {app.host.title}'s API"
        yield Unchecked(process.root.path, f"{need}: to compare, name the host with `--against`")
    for process in context.graph.rooted:
        program = process.root
        payload = program.binary and process.role == Role.PROGRAM and program.binary.payload
        if payload and not context.installation.binaries.frozen(program):
            yield Unchecked(
                program.path,
                f"it carries {byte_size(payload[1])} in an unknown format, and that may be code",
            )
