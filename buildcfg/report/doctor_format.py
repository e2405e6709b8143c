"""The doctor's report for a person at a terminal: one screen, or everything with -v."""

from buildcfg.report.findings import Severity
from buildcfg.report.packages import EnvironmentReport, Health, PackageFinding
from buildcfg.report.text_format import details_of
from buildcfg.report.wording import count, listing, printable

_LABELS = {Severity.ERROR: "broken", Severity.WARNING: "suspect", Severity.NOTE: "note"}
_COLOURS = {"broken": "1;31", "suspect": "1;33", "note": "1;36", "unchecked": "1;35"}
_FINDINGS_SHOWN = 8
_UNCHECKED_SHOWN = 3


def render(report: EnvironmentReport, *, colour: bool = False, verbose: bool = False) -> str:
    def labelled(label: str, text: str) -> str:
        painted = f"\x1b[{_COLOURS[label]}m{label}\x1b[0m" if colour else label
        return f"{painted}: {printable(text)}"

    wanted = [f for f in report.findings if verbose or f.severity is not Severity.NOTE]
    shown = wanted if verbose else wanted[:_FINDINGS_SHOWN]
    blocks = [[printable(f"Python {report.python_version} at {report.python}"), census(report)]]
    for finding in shown:
        lines = _details(finding) if verbose else brief(finding, report)
        heading = labelled(
            _LABELS[finding.severity], listing(finding.packages, most=6) or "the environment"
        )
        blocks.append([heading, *(f"  {printable(line)}" for line in lines)])
    if len(shown) < len(wanted):
        blocks.append([f"and {count(len(wanted) - len(shown), 'more finding')}"])
    unchecked = report.named(Health.UNCHECKED)
    listed = unchecked if verbose else unchecked[:_UNCHECKED_SHOWN]
    blocks.append([labelled("unchecked", f"{each.name}: {each.reason}") for each in listed])
    if len(listed) < len(unchecked):
        blocks[-1].append(f"and {len(unchecked) - len(listed)} more")
    if commands := commands_of(report):
        heading = "To mend it, add to the Dockerfile:" if report.image else "To mend it, run:"
        blocks.append([heading, *(f"  {printable(line)}" for line in commands)])
    if verbose:
        blocks.append([f"not checked: {printable(line)}" for line in report.unchecked])
    else:
        blocks.append([_what_next(report)])
    return "\n".join("\n".join(block) + "\n" for block in blocks if block)


def census(report: EnvironmentReport) -> str:
    total, sound = len(report.packages), len(report.named(Health.OK))
    others = (Health.BROKEN, Health.SUSPECT, Health.UNCHECKED)
    parts = [f"{len(named)} {health}" for health in others if (named := report.named(health))]
    verb = "is" if 1 in (sound, total) else "are"
    return (
        f"{sound} of {count(total, 'package')} {verb} sound" + "; " * bool(parts) + ", ".join(parts)
    )


def brief(finding: PackageFinding, report: EnvironmentReport) -> list[str]:
    lines = [finding.summary, *finding.layers[:1]]
    if finding.affected:
        lines.append(f"packages that import it: {listing(finding.affected, most=8)}")
    if finding.is_guess:
        advice = "; --online checks the releases on your index"
        lines.append("its command is a guess" + advice * ("--online" not in report.unavailable))
    # An order of imports is a cure that no command can be.
    if finding.fix and (len(finding.imports) > 1 or not finding.commands):
        lines.append(f"help: {finding.fix[0]}")
    return lines


def commands_of(report: EnvironmentReport) -> list[str]:
    lines: list[str] = []
    for line in (line for finding in report.findings for line in finding.commands):
        if line not in lines or line.startswith("USER "):  # which holds only until the next
            lines.append(line)
    return lines


def _details(finding: PackageFinding) -> list[str]:
    return [
        finding.summary,
        *([f"shown by: import {', '.join(finding.imports)}"] if finding.imports else []),
        *([f"affects: {', '.join(finding.affected)}"] if finding.affected else []),
        *details_of(finding),
    ]


def _what_next(report: EnvironmentReport) -> str:
    if "--confirm" in report.unavailable:
        return "-v shows the evidence, other cures, and what was not checked"
    if any(each.imports is None for each in report.named(Health.SUSPECT)):
        return (
            "-v shows the evidence and what was not checked; --confirm really imports the suspects"
        )
    if any(finding.severity is not Severity.NOTE for finding in report.findings):
        return "-v shows the evidence, other cures, and what was not checked"
    return "if an import still fails, name its package and add --confirm; -v shows more"
