"""Reports for a person at a terminal."""

from buildcfg.report.findings import Finding, Report, Severity
from buildcfg.report.wording import count, listing, printable

_COLOURS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "1;36"}
_UNCHECKED_SHOWN = 5


def render_finding(finding: Finding, *, colour: bool = False, verbose: bool = False) -> str:
    label = f"{finding.severity}[{finding.code}]"
    if colour:
        label = f"\x1b[{_COLOURS[finding.severity]}m{label}\x1b[0m"
    details = (f"  {printable(line)}" for line in details_of(finding, verbose))
    return "\n".join([f"{label}: {printable(finding.summary)}", *details]) + "\n"


def details_of(finding: Finding, verbose: bool = False) -> list[str]:
    return [
        *finding.evidence,
        *(f"symbol: {symbol}" for symbol in finding.symbols if verbose),
        *(f"help: {cure}" for cure in finding.fix),
        f"more: buildcfg explain {finding.code}",
    ]


def render(
    report: Report, *, colour: bool = False, verbose: bool = False, notes: bool = False
) -> str:
    """Notes and the tail of what went unchecked are only counted, unless asked for."""
    shown = [f for f in report.findings if verbose or notes or f.severity is not Severity.NOTE]
    blocks = [render_finding(f, colour=colour, verbose=verbose) for f in shown]
    unchecked = report.unchecked if verbose else report.unchecked[:_UNCHECKED_SHOWN]
    closing = [f"not checked: {printable(line)}" for line in unchecked]
    if left_out := len(report.unchecked) - len(unchecked):
        closing.append(f"not checked: {left_out} more (-v lists them)")
    hint = " (-v shows notes)" if len(shown) < len(report.findings) else ""
    closing.append(tally(report) + hint)
    return "\n".join([*blocks, "\n".join(closing) + "\n"])


def tally(report: Report) -> str:
    parts = [] if report.errors else ["no errors"]
    for severity in Severity:
        if number := sum(finding.severity is severity for finding in report.findings):
            parts.append(count(number, severity))
    return f"{listing(parts)} in {count(len(report.objects), 'file')}"
