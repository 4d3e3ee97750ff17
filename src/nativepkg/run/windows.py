"""Testing a Windows bundle, on Windows or under Wine."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.names import refuse_clashes
from nativepkg.check.context import CheckContext
from nativepkg.check.pipeline import run_checks, waived
from nativepkg.check.report import Finding, Severity
from nativepkg.explain.answers import explain_text
from nativepkg.run import ending, loading
from nativepkg.run.command import Command
from nativepkg.run.debugger import native_host
from nativepkg.run.machine import Launch, WindowsHost
from nativepkg.run.origins import LoadClassifier
from nativepkg.run.outcome import Outcome, not_allowed
from nativepkg.run.outside import with_files
from nativepkg.run.trace import Trace
from nativepkg.run.unknown import unknown_loads
from nativepkg.run.wine import wine_host
from nativepkg.sources.session import Session
from nativepkg.util.progress import Progress
from nativepkg.util.text import byte_size

_MOST_FILES, _MOST_BYTES = 20_000, 2 * 10**9


def run_windows_bundle(
    context: CheckContext, path: Path, command: Command, machine: str, session: Session
) -> Outcome:
    """Copy a bundle into a temporary folder, and test it on whichever host this machine has."""
    files = files_to_copy(context, path, session.progress)
    with windows_host(context, machine, session) as host:
        folder, program = host.folder, command.launcher or command.program
        refuse_clashes(files, "the bundle")
        for name, entry in files.items():
            entry.save(folder / name)  # A real copy, since the program may write to its files.
        session.progress.say(f"running {command.program} on {host.title}, in {folder}")
        start = command.folder or (folder / program).parent
        launch = Launch(folder, program, command.arguments, command.limit, start)
        return run_on_windows(context, command, host, launch)


def run_on_windows(
    context: CheckContext, command: Command, host: WindowsHost, launch: Launch
) -> Outcome:
    """Run an installed program, and check what it loaded and read, and how it ended."""
    trace = host.run(launch)
    outcome = outcome_of(context, command, trace, host.title)
    return with_files(outcome, context, trace.files, [launch.home, *host.system], launch.folder)


def windows_host(
    context: CheckContext, machine: str, session: Session
) -> AbstractContextManager[WindowsHost]:
    """Windows itself on Windows, and Wine elsewhere."""
    return native_host(machine) if sys.platform == "win32" else wine_host(context, machine, session)


def outcome_of(context: CheckContext, command: Command, trace: Trace, runner: str) -> Outcome:
    """Turn the trace of a run into findings."""
    classifier = LoadClassifier(context, trace)
    loaded = list(dict.fromkeys(classifier.loaded()))
    predicted = run_checks(context).findings
    root, output = trace.processes[0], trace.output.text()
    faults = [
        *loading.outside_libraries(classifier, loaded),
        *loading.unmet_imports(classifier, predicted),
        *loading.lenient_loads(classifier, predicted),
    ]
    faults = [waived(finding, context.target.allow) for finding in faults]
    symptoms = ending.symptoms(trace, command, output, context.target.allow)
    failed = bool(not_allowed(symptoms))
    unexplained = failed and not not_allowed(faults)
    limitation = loading.wine_limitation(classifier) if unexplained else None
    if unexplained and not limitation:
        faults += _likely_causes(classifier, predicted)
    boxes = [text for process in trace.own_processes for text in process.message_boxes]
    printed = "\n".join([output, *boxes]) if failed else ""
    fixes = {finding.help for finding in symptoms}
    answers = [answer for answer in explain_text(printed, context.catalog) if answer.seen]
    return Outcome(
        platform=context.target.platform.name,
        runner=runner,
        command=(command.program, *command.arguments),
        limit=command.limit,
        status=root.status,
        timed_out=trace.timed_out,
        output=output,
        loaded=tuple(loaded),
        findings=tuple({finding.message: finding for finding in [*faults, *symptoms]}.values()),
        explanations=tuple(answer for answer in answers if answer.cure not in fixes),
        unknown_loads=tuple(unknown_loads(classifier, loaded, passed=not failed)),
        inconclusive=limitation,
    )


def _likely_causes(classifier: LoadClassifier, predicted: Sequence[Finding]) -> list[Finding]:
    """The check's errors that fit a failure whose cause was not seen."""
    processes = classifier.trace.own_processes
    programs = {classifier.inner(process.program) for process in processes}
    errors = [
        finding
        for finding in predicted
        if finding.severity == Severity.ERROR
        and (not finding.chain or finding.chain[0] in programs)
    ]
    if not classifier.trace.under_wine or any(ending.is_crash(proc.status) for proc in processes):
        return errors
    failed = loading.failed_requests(classifier)
    return [finding for finding in errors if finding.library.lower() in failed]


def files_to_copy(context: CheckContext, path: Path, progress: Progress) -> dict[str, Entry]:
    """The files to install: a whole bundle, or those beside and below a single program."""
    tree = context.tree
    if context.installation.whole:
        return dict(tree.entries)
    tree.files_in("")  # The folders around a single program are only listed on demand.
    for file in context.installation.manifest.files if context.installation.manifest else ():
        tree.find(file.path)
    around = _surroundings(path.parent)
    if around is not None:
        return around | tree.entries
    progress.say(
        f"`{path.absolute().parent}` holds over {_MOST_FILES:,} files or {byte_size(_MOST_BYTES)}:"
        " leaving out the folders that no library is known to come from"
    )
    return dict(tree.entries)


def _surroundings(root: Path) -> dict[str, Entry] | None:
    """The files below a folder, or None if there are too many, as in a home folder."""
    found: dict[str, Entry] = {}
    size = 0
    for file in _files(root):
        entry = found[file.relative_to(root).as_posix()] = DiskEntry(file)
        size += entry.size
        if len(found) > _MOST_FILES or size > _MOST_BYTES:
            return None
    return found


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(folder, name) for name in names)
        yield from (path for path in paths if os.path.isfile(path))
