"""The doctor's entry: finds the interpreter, and has its environment examined."""

from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.choice import interpreter_for
from buildcfg.environments.request import DoctorRequest
from buildcfg.inspector.installed.python import ask_interpreter
from buildcfg.report.packages import EnvironmentReport, Health


def run_doctor(
    request: DoctorRequest, progress: Callable[[int, int], None] = lambda done, total: None
) -> EnvironmentReport:
    from buildcfg.environments.consultation import consult

    python = ask_interpreter(interpreter_for(request), request.variables)
    return consult(request, python, progress)[0]


def require_a_verdict(report: EnvironmentReport) -> None:
    """Nothing checked is never a pass."""
    if len(report.named(Health.UNCHECKED)) == len(report.packages):
        first = report.packages[0]
        raise BuildcfgError(f"no package could be checked: {first.name}: {first.reason}")
