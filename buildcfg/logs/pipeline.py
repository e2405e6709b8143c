"""Scan the log, choose its first real cause, and confirm that from the files where they exist."""

import os
from collections.abc import Iterator
from typing import IO, NamedTuple

from buildcfg.logs.named_files import NamedFiles
from buildcfg.logs.rules import Hit
from buildcfg.logs.scan import KnownError, LogScan, Quote, scan
from buildcfg.report import Fault, Report, Severity, Wording
from buildcfg.report.wording import ASK_THE_DOCTOR, listing

_LONGEST_QUOTE = 400
_SIGNS_OF_A_CRASH = ("Segmentation", "Bus error", "Abort", "terminate")
_SIGNS_OF_AN_IMPORT = ("ImportError", "ModuleNotFoundError", "-packages/", "binary incompatibility")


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
    faults = [_first_error(unknown, found.classified)] if unknown else []
    if cause:
        files = NamedFiles(cause, os.path.dirname(os.path.abspath(name)))
        for hit, fault in _explain(cause, files):
            fault = fault.with_remark(Logged(hit, is_fatal))
            faults.append(fault if is_fatal else fault.with_severity(Severity.WARNING))
    later = f"later errors, which may follow from this one: {listing(sorted(found.other_codes))}"
    findings = tuple(fault.finding() for fault in faults)
    return Report((), findings, (later,) if found.other_codes else ())


def _verdict(found: LogScan) -> tuple[Quote | None, KnownError | None, bool]:
    """An error that no rule knows, a cause that one does, and whether that cause was fatal."""
    unknown = found.specific or found.general
    if found.weak_cause and not found.cause and found.unknown_comes_first:
        return unknown, found.weak_cause, False  # the compiler's error is the better lead
    if cause := found.cause or found.weak_cause:
        return found.specific if found.unknown_comes_first else None, cause, True
    if found.survived and found.has_stopped and not found.specific:
        return None, found.survived, True  # the build stopped, and there is no other reason
    return unknown, found.suspected or found.warning or found.survived, False


def _first_error(line: Quote, classified: KnownError | None) -> Fault:
    if classified is None:
        return Fault("unrecognised-error", Severity.ERROR, Unrecognised(line))
    hit = classified.hits[0]
    fault = Fault(hit.rule.code, Severity.ERROR, RuleMatched([hit]))
    return fault.with_remark(Logged(hit, is_fatal=True))


def _explain(error: KnownError, files: NamedFiles) -> Iterator[tuple[Hit, Fault]]:
    hits, first = error.hits, error.hits[0]
    if first.rule.reasoning == "windows link":
        from buildcfg.logs.windows_linking import explain_unresolved

        yield from explain_unresolved(error)
        return
    if first.rule.reasoning == "windows load":
        from buildcfg.logs.windows_loading import with_file

        hits = [with_file(error)]
    if first.rule.reasoning == "link":
        from buildcfg.logs.linking import explain_references

        yield from explain_references(hits, files)
        return
    symbols = tuple(dict.fromkeys(filter(None, (hit.values["symbol"] for hit in hits))))
    fault = Fault(first.rule.code, Severity.ERROR, RuleMatched(hits), symbols=symbols)
    if first.rule.reasoning == "load":
        from buildcfg.logs.loading import explain_load

        fault = explain_load(first, files, fault)
    elif first.rule.reasoning == "library":
        from buildcfg.logs.linking import explain_library

        fault = explain_library(first, files, fault)
    yield first, fault


class RuleMatched(NamedTuple):
    hits: list[Hit]

    def wording(self) -> Wording:
        named = dict.fromkeys(hit.values["name"] or hit.values["key"] for hit in self.hits)
        others = [name for name in list(named)[1:] if name]
        evidence = [f"also: {listing(others, most=8)}"] if others else []
        return Wording(self.hits[0].summary, evidence, self.hits[0].fix)


class Unrecognised(NamedTuple):
    line: Quote

    def wording(self) -> Wording:
        crashed = any(word in self.line.text for word in _SIGNS_OF_A_CRASH)
        fix = ["if it crashes as it starts or imports: buildcfg run -- COMMAND"] if crashed else []
        fix += _if_an_import(self.line.text)
        summary = f"the cause of the first error is not known; see {_quote(self.line)}"
        return Wording(summary, fix=fix)


class Logged(NamedTuple):
    hit: Hit
    is_fatal: bool

    def amend(self, wording: Wording) -> Wording:
        evidence = [_quote(Quote(self.hit.line_number, self.hit.line)), *wording.evidence]
        if not self.is_fatal and not self.hit.rule.suspicion:
            evidence.append("effect: the log goes on after this, so it may be harmless")
        doctor = _if_an_import(self.hit.line, is_sure=self.hit.rule.code == "package-mismatch")
        return wording._replace(evidence=evidence, fix=(*wording.fix, *doctor))


def _if_an_import(line: str, is_sure: bool = False) -> list[str]:
    is_import = is_sure or any(sign in line for sign in _SIGNS_OF_AN_IMPORT)
    return [ASK_THE_DOCTOR] if is_import else []


def _quote(line: Quote) -> str:
    text = line.text if len(line.text) <= _LONGEST_QUOTE else line.text[:_LONGEST_QUOTE] + "..."
    return f"line {line.number}: {text}"
