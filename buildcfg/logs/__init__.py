"""A build log or a crashed program's output -> Findings."""

import dataclasses
import os
from collections.abc import Iterator
from typing import IO

from buildcfg.logs.named_files import NamedFiles
from buildcfg.logs.rules import Hit
from buildcfg.logs.scan import Cause, Quote, Scan, scan
from buildcfg.report import Finding, Report, Severity
from buildcfg.report.wording import listing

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
    unknown, cause, is_fatal = _verdict(found)
    findings = [_unrecognised(unknown)] if unknown else []
    if cause:
        files = NamedFiles(cause, os.path.dirname(os.path.abspath(name)))
        findings += (_quoting(hit, each, is_fatal) for hit, each in _explain(cause.hits, files))
    later = f"later errors, which may follow from this one: {listing(sorted(found.other_codes))}"
    return Report((), tuple(findings), (later,) if found.other_codes else ())


def _verdict(found: Scan) -> tuple[Quote | None, Cause | None, bool]:
    """An error that no rule knows, a cause that one does, and whether that cause was fatal."""
    unknown = found.specific or found.general
    if cause := found.cause or found.disguise:
        if cause.hits[0].rule.suspicion and not found.cause:
            return unknown, cause, False
        return found.specific if found.unknown_comes_first else None, cause, True
    if found.survived and found.has_stopped and not found.specific:
        return None, found.survived, True  # the build stopped, and there is no other reason
    return unknown, found.warning or found.survived, False


def _explain(hits: list[Hit], files: NamedFiles) -> Iterator[tuple[Hit, Finding]]:
    first = hits[0]
    if first.rule.reasoning == "link":
        from buildcfg.logs.linking import explain_references

        yield from explain_references(hits, files)
        return
    symbols = tuple(dict.fromkeys(filter(None, (hit.values["symbol"] for hit in hits))))
    named = dict.fromkeys(hit.values["name"] or hit.values["key"] for hit in hits)
    others = list(filter(None, list(named)[1:]))
    evidence = (f"also: {listing(others, most=8)}",) if others else ()
    finding = Finding(
        first.rule.code, Severity.ERROR, first.summary, (), symbols, evidence, first.fix
    )
    if first.rule.reasoning == "load":
        from buildcfg.logs.loading import explain_load

        finding = explain_load(first, files, finding)
    elif first.rule.reasoning == "library":
        from buildcfg.logs.linking import explain_library

        finding = explain_library(first, files, finding)
    yield first, finding


def _quoting(hit: Hit, finding: Finding, is_fatal: bool) -> Finding:
    evidence = (_quote(Quote(hit.line_number, hit.line)), *finding.evidence)
    if not is_fatal and not hit.rule.suspicion:
        evidence += ("effect: the log goes on after this, so it may be harmless",)
    severity = finding.severity if is_fatal else Severity.WARNING
    return dataclasses.replace(finding, severity=severity, evidence=evidence)


def _quote(line: Quote) -> str:
    text = line.text if len(line.text) <= _LONGEST_QUOTE else line.text[:_LONGEST_QUOTE] + "..."
    return f"line {line.number}: {text}"


def _unrecognised(line: Quote) -> Finding:
    summary = f"the cause of the first error is not known; see {_quote(line)}"
    crashed = any(word in line.text for word in ("Segmentation", "Bus error", "Abort", "terminate"))
    fix = ("if it crashes as it starts or imports: buildcfg run -- COMMAND",) if crashed else ()
    return Finding("unrecognised-error", Severity.ERROR, summary, fix=fix)
