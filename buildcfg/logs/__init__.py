"""A build log or a crashed program's output -> Findings."""

import dataclasses
import os
from typing import IO

from buildcfg.logs.named_files import NamedFiles
from buildcfg.logs.rules import Hit
from buildcfg.logs.scan import Line, Scan, is_harmless, scan
from buildcfg.report import Finding, Report, Severity
from buildcfg.report.wording import count, listing

_LONGEST_QUOTE = 400


def explain_log(path: str | os.PathLike[str]) -> Report:
    with open(path, "rb") as stream:
        return explain_stream(stream, os.fspath(path))


def explain_stream(stream: IO[bytes], name: str) -> Report:
    """Files that the log names are looked for in the working folder, and beside `name`."""
    found = scan(stream, name)
    if found.is_empty:
        return Report(
            unchecked=("the log is empty; compilers write to standard error, so add 2>&1",)
        )
    files = NamedFiles(found.context, os.path.dirname(os.path.abspath(name)))
    hits = found.hits or ([found.doubtful] if found.doubtful else [])
    findings = _explain_hits(hits, files) if hits else []
    if unknown := _unexplained(found):
        findings.insert(0, _unrecognised(unknown))
    later = f"{count(found.others, 'later error')} of other kinds, which may follow from this one"
    return Report((), tuple(findings), (later,) if found.others else ())


def _unexplained(found: Scan) -> Line | None:
    if found.hits:
        return found.specific if found.unknown_comes_first else None
    if found.doubtful and not is_harmless(found.doubtful) and not found.doubtful.rule.suspicion:
        return None
    return found.specific or found.general


def _explain_hits(hits: list[Hit], files: NamedFiles) -> list[Finding]:
    first = hits[0]
    if first.rule.reasoning == "link":
        from buildcfg.logs.linking import explain_references

        return [_quoting(hit, finding) for hit, finding in explain_references(hits, files)]
    symbols = tuple(dict.fromkeys(filter(None, (hit.values["symbol"] for hit in hits))))
    others = [h.values["name"] or h.values["key"] for h in hits if h.summary != first.summary]
    evidence = (f"also: {listing(filter(None, others), most=8)}",) if any(others) else ()
    finding = Finding(
        first.rule.code, Severity.ERROR, first.summary, (), symbols, evidence, first.fix
    )
    if first.rule.reasoning == "load":
        from buildcfg.logs.loading import explain_load

        finding = explain_load(first, files, finding)
    return [_quoting(first, finding)]


def _quoting(hit: Hit, finding: Finding) -> Finding:
    severity = Severity.WARNING if hit.rule.suspicion or is_harmless(hit) else finding.severity
    evidence = (_quote(Line(hit.line_number, hit.line)), *finding.evidence)
    return dataclasses.replace(finding, severity=severity, evidence=evidence)


def _quote(line: Line) -> str:
    text = line.text if len(line.text) <= _LONGEST_QUOTE else line.text[:_LONGEST_QUOTE] + "..."
    return f"line {line.number}: {text}"


def _unrecognised(line: Line) -> Finding:
    summary = f"the cause of the first error is not known; see {_quote(line)}"
    crashed = any(word in line.text for word in ("Segmentation", "Bus error", "Abort", "terminate"))
    fix = ("if it crashes as it starts or imports: buildcfg run -- COMMAND",) if crashed else ()
    return Finding("unrecognised-error", Severity.ERROR, summary, fix=fix)
