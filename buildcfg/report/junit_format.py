"""Reports as JUnit XML: a test case for each finding, and one for each clean root."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from buildcfg.report.findings import Report, Severity
from buildcfg.report.text_format import render_finding
from buildcfg.report.wording import printable, shown_path


def render(report: Report, fail_on: Severity = Severity.ERROR, command: str = "inspect") -> str:
    suite = Element("testsuite", name=f"buildcfg {command}")

    def case(path: str, name: str) -> Element:
        return SubElement(
            suite, "testcase", classname=printable(shown_path(path)), name=printable(name)
        )

    for finding in report.findings:
        element = case(
            next(iter(finding.objects), "buildcfg"), f"{finding.code}: {finding.summary}"
        )
        if finding.severity.reaches(fail_on):
            detail = SubElement(
                element, "failure", type=finding.code, message=printable(finding.summary)
            )
        else:
            detail = SubElement(element, "system-out")
        detail.text = render_finding(finding)
    involved = {path for finding in report.findings for path in finding.objects}
    for inspected in report.objects:
        if inspected.needed_by is None and inspected.path not in involved:
            case(inspected.path, "no finding names it")
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    suite.set("errors", "0")
    SubElement(suite, "system-out").text = "".join(
        f"not checked: {printable(u)}\n" for u in report.unchecked
    )
    top = Element("testsuites")
    top.append(suite)
    indent(top)
    return str(tostring(top, encoding="us-ascii", xml_declaration=True), "ascii") + "\n"
