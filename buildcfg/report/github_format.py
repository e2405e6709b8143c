"""Reports as GitHub Actions workflow commands, which show as annotations."""

from buildcfg.base.paths import slashed
from buildcfg.report.findings import Finding, Report, Severity
from buildcfg.report.text_format import details_of, tally
from buildcfg.report.wording import printable, shown_path

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(report: Report, with_unchecked: bool = False) -> str:
    lines = report.unchecked if with_unchecked else ()
    # The runner also acts on an older form of its commands, anywhere in a line.
    unchecked = (f"not checked: {printable(u)}\n".replace("##[", "## [") for u in lines)
    return "".join((*map(_annotation, report.findings), *unchecked, tally(report), "\n"))


def _annotation(finding: Finding) -> str:
    properties = [f"title={_property(f'buildcfg: {finding.code}')}"]
    properties += [f"file={_property(slashed(shown_path(path)))}" for path in finding.objects[:1]]
    message = "%0A".join(map(_data, (finding.summary, *details_of(finding))))
    return f"::{_COMMANDS[finding.severity]} {','.join(properties)}::{message}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
