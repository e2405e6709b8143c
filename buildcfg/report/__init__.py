"""What every command reports, and how it is shown."""

from buildcfg.report.findings import Finding, InspectedObject, Report, Severity

__all__ = ["Finding", "InspectedObject", "Report", "Severity"]
