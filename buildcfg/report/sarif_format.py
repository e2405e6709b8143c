"""Reports as SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
from collections import Counter
from importlib.metadata import version
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from buildcfg.base.paths import slashed
from buildcfg.report.catalogue import explanations, summary_of
from buildcfg.report.findings import Finding, Report
from buildcfg.report.text_format import details_of
from buildcfg.report.wording import printable, shown_path

# GitHub wants all four numbers. A binary has no lines, so a result points at the file's start.
_START_OF_FILE = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
_LONGEST_DESCRIPTION = 1000  # GitHub's limit; 1024 in its later releases


def render(report: Report) -> str:
    codes = sorted({finding.code for finding in report.findings})
    texts = explanations()
    rules = [
        {
            "id": code,
            "shortDescription": {"text": summary_of(texts[code])},
            "fullDescription": {"text": _full_description(texts[code])},
            "help": {"text": texts[code], "markdown": texts[code]},
        }
        for code in codes
    ]
    notifications = [
        {"level": "note", "message": _message(f"not checked: {u}")} for u in report.unchecked
    ]
    seen = Counter[tuple[str, ...]]()
    run = {
        "tool": {"driver": {"name": "buildcfg", "version": version("buildcfg"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_result(finding, codes, seen) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _full_description(explanation: str) -> str:
    """The opening and the cause, in as many whole paragraphs as fit."""
    paragraphs = explanation.partition("### Example")[0].split("\n\n")
    text = ""
    for paragraph in (" ".join(each.split()) for each in paragraphs if not each.startswith("#")):
        if len(text) + len(paragraph) >= _LONGEST_DESCRIPTION:
            break
        text = f"{text} {paragraph}".strip()
    return text


def _result(finding: Finding, codes: list[str], seen: Counter[tuple[str, ...]]) -> dict[str, Any]:
    names = [os.path.basename(path) for path in finding.objects]
    identity = json.dumps([finding.code, names, finding.keys or finding.symbols[:1]])
    digest = hashlib.sha256(identity.encode()).hexdigest()
    # GitHub follows an alert by its rule, its path and this hash, and merges results that share
    # all three. Its own hashes are of source lines, which would change with every rebuild.
    alert = (digest, *finding.objects[:1])
    seen[alert] += 1
    line_hash = f"{digest[:16]}:{seen[alert]}"
    locations = [_location(path) for path in dict.fromkeys(finding.objects)]
    return {
        "ruleId": finding.code,
        "ruleIndex": codes.index(finding.code),
        "level": str(finding.severity),
        "message": _message(finding.summary, *details_of(finding)),
        "locations": locations[:1],
        "relatedLocations": locations[1:],
        "partialFingerprints": {"buildcfg/v1": digest, "primaryLocationLineHash": line_hash},
    }


def _message(*lines: str) -> dict[str, str]:
    # In a SARIF message, braces would start a placeholder, and "[text](target)" a link.
    text = "\n".join(map(printable, lines)).replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("](", "\\](")}


def _location(path: str) -> dict[str, Any]:
    shown = shown_path(path)
    uri = PurePath(shown).as_uri() if os.path.isabs(shown) else quote(os.fsencode(slashed(shown)))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": _START_OF_FILE}}
