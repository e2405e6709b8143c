"""How much it matters that a file of a folder or a wheel lacks a DLL.

Packages ship back ends for every library that a user might have, and take DLLs from the packages
that they require. One that the wheel itself was meant to bring is always an error.
"""

import functools
import os
import re
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from buildcfg.base.host import as_bytes
from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.checks.windows.causes.absent_dll import DllNotInstalled
from buildcfg.inspector.inputs.loose_packages import how_likely
from buildcfg.inspector.inputs.roots import Roots
from buildcfg.inspector.inputs.steps import Likelihood
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.scans.windows_hosts import Hosts
from buildcfg.report import Fault, Severity, Wording

_SHORTEST_WORD = 3


class Excuse(NamedTuple):
    line: str

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(self.line)


class _Wheel(NamedTuple):
    recorded: set[str]  # the names of the files that it lists, in lower case
    required: list[str]


class OptionalDlls:
    def __init__(self, hosts: Hosts, roots: Roots) -> None:
        self.working: list[str] = []  # the files of the scan that load
        self._hosts = hosts
        self._roots = roots
        self._wheel_in = functools.cache(_read_wheel)

    def judge(self, path: str, file: PeFile, fault: Fault) -> Fault:
        """`fault` is about an absent DLL, in the process of that file."""
        cause, top = fault.cause, self._hosts.scanned_folder(path)
        if not isinstance(cause, DllNotInstalled) or top is None or cause.was_bundled:
            return fault
        names = {absence.name.lower() for absence in cause.absences}
        if top in self._roots.wheels:
            wheel = self._wheel_in(top)
            if names & wheel.recorded:
                excuse = Excuse("the wheel's RECORD lists it, but the wheel does not hold it")
                return fault.with_severity(Severity.ERROR).with_remark(excuse)
            if package := _likely_provider(cause, wheel.required):
                why = Excuse(f"the wheel requires {package}, which may have it")
                return fault.at_most(Severity.NOTE).with_remark(why)._replace(subject=package)
        if self._is_needed(path, file, top):
            return fault
        is_back_end = cause.known is not None and not cause.known.is_compilers
        is_usual = is_back_end or file.is_program or self._is_a_wheels_plugin(path, top)
        ceiling = Severity.NOTE if is_usual else Severity.WARNING
        return fault.at_most(ceiling).with_remark(Excuse("only plugins or optional parts need it"))

    def _is_a_wheels_plugin(self, path: str, top: str) -> bool:
        """A DLL that none of the wheel's Python names, so that only other native code opens it."""
        stem, suffix = os.path.splitext(os.path.basename(path).lower())
        if top not in self._roots.wheels or suffix == ".pyd":
            return False
        named = re.compile(rb"""["'/]%b(\.dll)?["']""" % re.escape(as_bytes(stem)), re.IGNORECASE)
        return not any(map(named.search, self._hosts.loaders_in(top).values()))

    def _is_needed(self, path: str, file: PeFile, top: str) -> bool:
        if file.is_program:
            return not self._hosts.holds_python(top)
        if path.lower().endswith(".pyd") and (found := self._hosts.importer_for(path)):
            likelihood = how_likely(*found)
            if likelihood in (Likelihood.SURE, Likelihood.OPTIONAL):
                return likelihood is Likelihood.SURE
        return not any(each.startswith(os.path.join(top, "")) for each in self.working)


def _likely_provider(cause: DllNotInstalled, required: list[str]) -> str | None:
    """PyQt6 takes Qt6Core.dll from PyQt6-Qt6."""
    if cause.known:
        return next((name for name in required if name.startswith(cause.known.packages)), None)
    dll = cause.absences[0].name.lower()
    for name in required:
        if any(len(word) >= _SHORTEST_WORD and word in dll for word in name.split("-")):
            return name
    return None


def _read_wheel(folder: str) -> _Wheel:
    wheel, files = _Wheel(set(), []), Files()
    for metadata in Path(folder).glob("*.dist-info"):
        record = files.read_bytes(f"{metadata}/RECORD").decode(errors="replace").lower()
        wheel.recorded.update(re.findall(r"([^/\\\n]+\.(?:dll|pyd))\"?,", record))
        headers = BytesHeaderParser().parsebytes(files.read_bytes(f"{metadata}/METADATA"))
        names = (re.match(r"[\w.-]*", str(line)) for line in headers.get_all("Requires-Dist", ()))
        wheel.required.extend(re.sub(r"[_.]", "-", name[0].lower()) for name in names if name)
    return wheel
