"""Reports as SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
from importlib.metadata import version
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from buildcfg.report.catalogue import explanations, summary_of
from buildcfg.report.findings import Finding, Report
from buildcfg.report.text_format import details_of
from buildcfg.report.wording import printable, shown_path


def render(report: Report) -> str:
    codes = sorted({finding.code for finding in report.findings})
    texts = explanations()
    rules = [
        {
            "id": code,
            "shortDescription": {"text": summary_of(texts[code])},
            "help": {"text": texts[code], "markdown": texts[code]},
        }
        for code in codes
    ]
    notifications = [
        {"level": "note", "message": _message(f"not checked: {u}")} for u in report.unchecked
    ]
    run = {
        "tool": {"driver": {"name": "buildcfg", "version": version("buildcfg"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_result(finding, codes) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding, codes: list[str]) -> dict[str, Any]:
    names = [os.path.basename(path) for path in finding.objects]
    identity = json.dumps([finding.code, names, finding.keys or finding.symbols[:1]])
    locations = [_location(path) for path in dict.fromkeys(finding.objects)]
    return {
        "ruleId": finding.code,
        "ruleIndex": codes.index(finding.code),
        "level": str(finding.severity),
        "message": _message(finding.summary, *details_of(finding)),
        "locations": locations[:1],
        "relatedLocations": locations[1:],
        "partialFingerprints": {"buildcfg/v1": hashlib.sha256(identity.encode()).hexdigest()},
    }


def _message(*lines: str) -> dict[str, str]:
    # In a SARIF message, braces would start a placeholder, and "[text](target)" a link.
    text = "\n".join(map(printable, lines)).replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("](", "\\](")}


def _location(path: str) -> dict[str, Any]:
    shown = shown_path(path)
    uri = PurePath(shown).as_uri() if os.path.isabs(shown) else quote(os.fsencode(shown))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}}}
