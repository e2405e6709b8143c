"""Predict what the dynamic loader will do with a set of ELF files, or with a Python environment.

The names in `__all__` are the Python API. Every submodule is private and may change.
"""

from buildcfg.api import diff, doctor, inspect
from buildcfg.base.errors import BuildcfgError
from buildcfg.inspector.inputs.request import Dlopen, Import
from buildcfg.report import Finding, InspectedObject, Report, Severity
from buildcfg.report.packages import EnvironmentReport, Health, PackageFinding, PackageVerdict

__all__ = [
    "BuildcfgError",
    "Dlopen",
    "EnvironmentReport",
    "Finding",
    "Health",
    "Import",
    "InspectedObject",
    "PackageFinding",
    "PackageVerdict",
    "Report",
    "Severity",
    "diff",
    "doctor",
    "inspect",
]
