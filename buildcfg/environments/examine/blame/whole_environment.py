"""An environment that was moved, or whose Python was upgraded from under its packages."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.model.survey import EnvironmentSurvey
from buildcfg.environments.inventory.distributions import normalised
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_FIRST_LINE = re.compile(rb"#!(/\S+)/bin/python[\d.]*\n")
_CURE = "create the environment again, and install its packages in it"


class Stranded(NamedTuple):
    names: list[str]
    folder: str
    release: str

    def wording(self) -> Wording:
        summary = f"Python {self.release} does not see {listing(self.names)}, left in {self.folder}"
        return Wording(summary, workarounds=[f"install them again with this Python, or {_CURE}"])


class Moved(NamedTuple):
    script: str
    earlier: str

    def wording(self) -> Wording:
        summary = f"this environment was made in {self.earlier}, and its scripts start that Python"
        return Wording(summary, [f"as in: {self.script}"], workarounds=[_CURE])


def records_of_other_pythons(python: Interpreter) -> list[str]:
    """When Python is upgraded in place, the packages stay in the old release's folder."""
    is_its_own = python.prefix != python.base_prefix or os.path.isdir(f"{python.prefix}/conda-meta")
    is_its_own &= not python.is_for_windows  # where every release has the same folder
    folders = (
        glob.glob(f"{glob.escape(python.prefix)}/lib/python3*/site-packages") if is_its_own else []
    )
    seen = set(map(os.path.realpath, python.path))
    others = sorted(folder for folder in folders if os.path.realpath(folder) not in seen)
    return [
        path for each in others for path in sorted(glob.glob(f"{glob.escape(each)}/*.dist-info"))
    ]


def of_the_whole(survey: EnvironmentSurvey) -> Iterator[Diagnosis]:
    python = survey.python
    records = {
        os.path.basename(path).partition("-")[0]: path for path in records_of_other_pythons(python)
    }
    if lost := [name for name in records if not survey.named(normalised(name))]:
        folder = os.path.dirname(records[lost[0]])
        yield _warning(Stranded(lost, folder, python.release), folder)
    folder = f"{python.prefix}/bin/"
    scripts = (path for each in survey.visible for path in each.files if path.startswith(folder))
    script = (
        next(filter(os.path.isfile, scripts), None) if python.prefix != python.base_prefix else None
    )
    if script and os.access(script, os.R_OK):
        with open(script, "rb") as file:
            line = _FIRST_LINE.fullmatch(file.readline(4096))
        if line and not os.path.exists(earlier := os.fsdecode(line[1])):
            yield _warning(Moved(script, earlier), script)


def _warning(cause: Stranded | Moved, path: str) -> Diagnosis:
    return Diagnosis(Fault("broken-environment", Severity.WARNING, cause, (path,)), ())
