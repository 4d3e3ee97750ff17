"""Findings about libraries that loaded from the wrong folder, or did not load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nativepkg.check.report import Finding, Severity
from nativepkg.check.symbols import listed
from nativepkg.loader.graph import LoadKind
from nativepkg.loader.operating import file_name
from nativepkg.loader.windows.walk import windows_of
from nativepkg.recipe.codes import Code
from nativepkg.run.origins import LoadClassifier, is_driver, is_winrt_probe, requested
from nativepkg.run.outcome import LoadedFile, LoadOrigin
from nativepkg.run.trace import TracedProcess, UnmetImport
from nativepkg.util.text import base_name, count, quoted

_UNLOADABLE = (Code.MISSING_LIBRARY, Code.WRONG_MACHINE, Code.DAMAGED_BINARY)
_SHIP = "ship it beside the program: `nativepkg bundle` takes `--with` and `--search`"


def outside_libraries(
    classifier: LoadClassifier, loaded: Sequence[LoadedFile]
) -> Iterator[Finding]:
    """A finding for each DLL that came from neither the bundle, the system nor the driver."""
    system = windows_of(classifier.context.target)
    for file in {file.path: file for file in loaded if file.origin == LoadOrigin.OUTSIDE}.values():
        path = file.path.replace("\\", "/")
        name, note, help = base_name(path), f"the customer will not have {file.path}", _SHIP
        if feature := system.lacks.get(name.lower()):
            note, help = f"{system.title} lacks {feature}", f"have customers install {feature}"
        elif classifier.trace.in_windows(path):
            note = f"this machine has {file.path}, but a clean {system.title} does not"
        elif file.path == file.program or file.asked_by:
            help = "ship it, and find it by its name or by a path from the program's own folder"
        yield outside_library(name, file, note, help)


def outside_library(name: str, file: LoadedFile, note: str, help: str) -> Finding:
    """The error for a library that this machine supplied and a customer's would not."""
    return Finding(
        code=Code.OUTSIDE_LIBRARY,
        severity=Severity.ERROR,
        library=name,
        importers=file.asked_by,
        message=f"`{name}` came from outside the bundle",
        details=(f"asked for by {quoted(file.asked_by)}",) if file.asked_by else (),
        notes=(note,),
        help=help,
    )


def unmet_imports(classifier: LoadClassifier, predicted: Sequence[Finding]) -> Iterator[Finding]:
    """The imports that Wine could not bind. The check's finding is used if it has one."""
    groups: dict[tuple[str, str, bool], list[str]] = {}
    for process in classifier.trace.own_processes:
        for unmet in _first_causes(classifier, process):
            library = file_name(unmet.library)
            if not _fails_on_windows(classifier, library, unmet.symbol):
                continue
            key = (classifier.shown(unmet.importer), library, unmet.symbol is None)
            groups.setdefault(key, []).extend(filter(None, [unmet.symbol]))
    for (importer, library, whole), symbols in groups.items():
        same = (
            finding
            for finding in predicted
            if finding.library.lower() == library.lower()
            and finding.code in (_UNLOADABLE if whole else (Code.MISSING_SYMBOL,))
            and (whole or finding.module == importer)
            # A warning means that the check believed that nothing loads the importer.
            and finding.severity != Severity.WARNING
        )
        finding = next(same, None) or _unpredicted(importer, library, list(dict.fromkeys(symbols)))
        if finding.severity != Severity.NOTE:  # A note is about an optional part.
            yield finding


def _first_causes(classifier: LoadClassifier, process: TracedProcess) -> list[UnmetImport]:
    """The failed imports, without those that only failed because of another."""
    failed = {base_name(unmet.importer).lower() for unmet in process.unmet if unmet.symbol is None}
    return [
        unmet
        for unmet in process.unmet
        if classifier.inner(unmet.importer)
        and (unmet.symbol or file_name(unmet.library).lower() not in failed)
    ]


def _fails_on_windows(classifier: LoadClassifier, library: str, symbol: str | None) -> bool:
    system, name = windows_of(classifier.context.target), library.lower()
    if not classifier.is_system(name):
        return not is_driver(classifier.context, name)
    if symbol is None or symbol.startswith("#") or system.host_of(name) not in system.complete:
        return False
    return symbol not in (system.exports(name) or (symbol,))


def _unpredicted(importer: str, library: str, symbols: Sequence[str]) -> Finding:
    finding = Finding(
        code=Code.MISSING_LIBRARY,
        severity=Severity.ERROR,
        module=importer,
        library=library,
        kind=LoadKind.IMPORT,
        importers=(importer,),
        chain=(importer,),
        message=f"`{importer}` imports `{library}`, which could not be loaded",
        help=_SHIP,
    )
    if not symbols:
        return finding
    return replace(
        finding,
        code=Code.MISSING_SYMBOL,
        symbols=tuple(symbols),
        message=f"`{library}` lacks {count(len(symbols), 'symbol')} that `{importer}` imports",
        details=listed(symbols, ()),
        notes=("Wine carries on without them, but Windows refuses the load",),
        help=f"ship the `{library}` that `{importer}` was linked against, or link it again",
    )


def lenient_loads(classifier: LoadClassifier, predicted: Sequence[Finding]) -> Iterator[Finding]:
    """Imports that this machine satisfied and the target system would not."""
    processes = classifier.trace.own_processes
    loaded = {module.path for process in processes for module in classifier.modules(process)}
    for finding in predicted:
        bound = finding.kind in (LoadKind.IMPORT, LoadKind.FORWARD) and finding.module in loaded
        if finding.code == Code.MISSING_SYMBOL and finding.severity == Severity.ERROR and bound:
            yield finding


def wine_limitation(classifier: LoadClassifier) -> str | None:
    """What Wine lacks and the customer has, which makes a failure inconclusive."""
    title = classifier.context.target.system.title
    if classifier.trace.unimplemented:
        return f"Wine has no code for `{classifier.trace.unimplemented[0]}`"
    for process in classifier.trace.own_processes:
        for unmet in _first_causes(classifier, process):
            if unmet.symbol is None and is_driver(classifier.context, unmet.library):
                return f"Wine lacks `{unmet.library}`, which comes with NVIDIA's driver"
            if unmet.symbol is None and classifier.is_system(file_name(unmet.library)):
                return f"Wine lacks `{unmet.library}`, which {title} has"
        if request := next(filter(is_winrt_probe, process.requests), None):
            return f"Wine lacks a WinRT class of `{request.name.rpartition('.')[0]}`"
    return None


def failed_requests(classifier: LoadClassifier) -> set[str]:
    """The lower-case names of the libraries for which LoadLibrary failed."""
    requests = (call for process in classifier.trace.own_processes for call in process.requests)
    return {requested(request).lower() for request in requests if not request.succeeded}
