"""A report as text and as GitHub annotations."""

from collections.abc import Iterator

from nativepkg.cli.terminal import styled
from nativepkg.rules.report import Finding, Report
from nativepkg.rules.summary import requirement_lines, verdict
from nativepkg.text import printable

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def print_report(report: Report, style: str = "text") -> None:
    for finding in report.findings:
        print(
            _annotation(finding) if style == "github" else "\n".join([*finding_lines(finding), ""])
        )
    if report.unchecked:
        print(styled("Not checked:", "bold"))
        print(
            *(printable(f"  - {one.module}: {one.reason}") for one in report.unchecked),
            "",
            sep="\n",
        )
    print(styled("The customer needs:", "bold"))
    for label, value in requirement_lines(report):
        print(printable(f"  {label + ':':<17}{value}"))
    word, summary = verdict(report)
    print(f"\n{styled(word, 'ok' if report.ok else 'error')}: {summary}")


def finding_lines(finding: Finding) -> Iterator[str]:
    heading = styled(f"{finding.severity}[{finding.code}]", finding.severity)
    allowed = " (allowed)" if finding.allowed else ""
    yield heading + styled(f": {finding.message}{allowed}", "bold")
    yield from map(printable, _body(finding))


def _body(finding: Finding) -> Iterator[str]:
    yield from (f"  {line}" for line in finding.details)
    if finding.module:
        yield "  chain: " + " -> ".join([*finding.chain, finding.library])
    yield from (f"  note: {note}" for note in finding.notes)
    yield f"  help: {finding.help}"


def _annotation(finding: Finding) -> str:
    lines = map(printable, [finding.message, *_body(finding)])
    text = "%0A".join(line.strip().replace("%", "%25") for line in lines)
    return f"::{_GITHUB_LEVELS[finding.severity]} title={finding.code}::{text}"
