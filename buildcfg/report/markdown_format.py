"""The doctor's report to paste into a bug report. It does not give away the home folder."""

import os
import re

from buildcfg.report.doctor_format import brief, census, commands_of
from buildcfg.report.findings import Severity
from buildcfg.report.packages import EnvironmentReport, Health
from buildcfg.report.text_format import render_finding
from buildcfg.report.wording import printable


def render(report: EnvironmentReport) -> str:
    grave = [finding for finding in report.findings if finding.severity is not Severity.NOTE]
    about = f"Python {report.python_version} ({report.platform}) at {report.python}"
    blocks = ["### buildcfg doctor", f"{_inline(about)}\n\n{census(report)}."]
    for finding in grave:
        label = "Broken" if finding.severity is Severity.ERROR else "Suspect"
        names = ", ".join(map(_inline, finding.packages)) or "the environment"
        blocks += [f"**{label}:** {names}", _fenced(brief(finding, report))]
    blocks += (
        f"**Unchecked:** {_inline(each.name)}: {_inline(each.reason or '')}"
        for each in report.named(Health.UNCHECKED)
    )
    if commands := commands_of(report):
        blocks += ["To mend it:", _fenced(commands, "sh")]
    evidence = [line for finding in grave for line in render_finding(finding).split("\n")]
    evidence += (f"not checked: {line}" for line in report.unchecked)
    packages = [
        f"{each.name} {each.version}" + f" ({each.verdict})" * (each.verdict is not Health.OK)
        for each in report.packages
    ]
    blocks += [_folded("Details", evidence), _folded("Packages", packages)]
    return _without_home("\n\n".join(blocks) + "\n")


def _ticks(text: str, least: int) -> str:
    """More of them than the text has in a row, so that it cannot end its own quotation."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _inline(text: str) -> str:
    text = printable(text)
    padding = " " * ("`" in text)
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def _fenced(lines: list[str], language: str = "text") -> str:
    text = "\n".join(map(printable, lines))
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def _folded(title: str, lines: list[str]) -> str:
    return f"<details><summary>{title}</summary>\n\n{_fenced(lines)}\n\n</details>"


def _without_home(text: str) -> str:
    home = os.path.expanduser("~").rstrip(os.sep)
    for spelling in sorted({home, os.path.realpath(home or "/")} - {"", "/", "~"}, key=len)[::-1]:
        text = re.sub(rf"(?<![\w.-]){re.escape(printable(spelling))}(?![\w.-])", "~", text)
    return text
