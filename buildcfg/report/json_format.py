"""Reports as JSON. Scripts depend on this layout, so keys are only ever added."""

import json

from buildcfg.report.findings import Report

SCHEMA = 1


def render(report: Report) -> str:
    document = {
        "schema": SCHEMA,
        "objects": [vars(inspected) for inspected in report.objects],
        "findings": [vars(finding) for finding in report.findings],
        "unchecked": report.unchecked,
    }
    return json.dumps(document, indent=2) + "\n"
