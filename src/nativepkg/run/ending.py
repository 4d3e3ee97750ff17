"""Findings about how the program ended, and what it printed."""

from collections.abc import Iterator, Sequence

from nativepkg.check.pipeline import waived
from nativepkg.check.report import Finding, Severity
from nativepkg.explain.codes import decode_status
from nativepkg.explain.errors import error_for_status
from nativepkg.recipe.codes import Code
from nativepkg.recipe.settings import Allow
from nativepkg.run.command import Command
from nativepkg.run.trace import Trace, TracedProcess
from nativepkg.util.text import base_name

SEE_OUTPUT = "read the program's output; `nativepkg check` looks for a cause in the bundle"


def is_crash(status: int | None) -> bool:
    """Whether a status is a Windows error code, and not a number that the program chose."""
    return status is not None and (status >> 28 == 0xC or decode_status(status) is not None)


def status_text(status: int) -> str:
    """An exit status for display, with its Windows name if it has one."""
    if decoded := decode_status(status):
        return str(decoded)
    return f"{status:#010x}" if status > 0xFFFF else str(status)


def symptoms(trace: Trace, command: Command, output: str, allow: Sequence[Allow]) -> list[Finding]:
    """The findings about how a Windows run ended, without the effects of a bad status."""
    root = trace.processes[0]
    statuses = {
        process: waived(_bad_status(trace, process), allow)
        for process in trace.own_processes
        # A child's own status is its parent's business.
        if is_crash(process.status) or (process is root and process.status)
    }
    failed = [process for process, finding in statuses.items() if not finding.allowed]
    others: list[Finding] = []
    if trace.timed_out:
        late = next((proc for proc in trace.own_processes if proc.status is None), root)
        others += list(_message_boxes(trace)) or _overtime(late, command)
    elif root not in failed:
        others += _early_exit(root, command)
    if not any(is_crash(process.status) for process in failed):
        others += _wrong_output(root, output, command)
    return [*statuses.values(), *(waived(finding, allow) for finding in others)]


def symptoms_of_one(
    root: TracedProcess,
    bad_status: Finding | None,
    command: Command,
    output: str,
    allow: Sequence[Allow],
) -> list[Finding]:
    """The findings about how a run ended, where only its first process is known."""
    found = [bad_status] if bad_status else []
    if root.status is None:
        found += _overtime(root, command)
    elif bad_status is None or waived(bad_status, allow).allowed:
        found += _early_exit(root, command)
    found += _wrong_output(root, output, command)
    return [waived(finding, allow) for finding in found]


def _message_boxes(trace: Trace) -> Iterator[Finding]:
    help = "deal with what it says, or pass an argument that skips it"
    for process in trace.own_processes:
        for text in process.message_boxes:
            lines = tuple(text.splitlines())
            yield process_error(
                Code.MESSAGE_BOX, process, "waits on a message box", help, details=lines
            )


def _overtime(process: TracedProcess, command: Command) -> Iterator[Finding]:
    """The finding for a process that outlived the time limit, unless it may."""
    if not command.may_stay:
        help = "pass a longer `--timeout`, or `--stays-open` if it is meant to keep running"
        yield process_error(
            Code.TIMEOUT, process, f"was still running after {command.limit:g} s", help
        )


def _early_exit(root: TracedProcess, command: Command) -> Iterator[Finding]:
    """The finding for a program that exited, if it had to stay open."""
    if command.must_stay:
        help = "drop `--stays-open`, or `stays_open` in the recipe, if it is meant to exit"
        yield process_error(
            Code.EXITED_EARLY, root, f"did not stay open for {command.limit:g} s", help
        )


def _wrong_output(root: TracedProcess, output: str, command: Command) -> Iterator[Finding]:
    """The finding for output that lacks the expected text."""
    if command.expect and command.expect.replace("\r\n", "\n") not in output:
        yield process_error(
            Code.UNEXPECTED_OUTPUT,
            root,
            f"did not print `{command.expect}`",
            "compare with its output; `--expect`, or `expect` in the recipe, sets the text",
        )


def _bad_status(trace: Trace, process: TracedProcess) -> Finding:
    assert process.status is not None
    notes, help = [], SEE_OUTPUT
    if decoded := decode_status(process.status):
        notes.append(decoded.cause)
        if error := error_for_status(decoded.code):
            notes.append(error.cause)
            help = error.cure
    if trace.unimplemented:
        notes.append(f"Wine ended it at a call of `{trace.unimplemented[0]}`")
    if process.uninitialised:
        notes.append(f"`{process.uninitialised}` failed to initialise")
    predicate = f"ended with status {status_text(process.status)}"
    return process_error(Code.EXIT_STATUS, process, predicate, help, notes=tuple(notes))


def process_error(
    code: Code,
    process: TracedProcess,
    predicate: str,
    help: str,
    *,
    details: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> Finding:
    """An error whose message is the program's name followed by `predicate`."""
    name = base_name(process.program)
    return Finding(
        code=code,
        severity=Severity.ERROR,
        library=name,
        message=f"`{name}` {predicate}",
        details=details,
        notes=notes,
        help=help,
    )
