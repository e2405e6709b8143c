"""The doctor's entry: finds the interpreter, and has its environment examined."""

import functools
from collections.abc import Callable

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.fact_store import open_store
from buildcfg.base.host import ON_WINDOWS
from buildcfg.environments.choice import interpreter_for
from buildcfg.environments.request import DoctorRequest
from buildcfg.environments.stored_reports import StoredReport
from buildcfg.inspector.installed.python import (
    Interpreter,
    answer_of,
    ask_interpreter,
    interpreter_from,
)
from buildcfg.report.packages import EnvironmentReport, Health

_LONGEST_IMPORT_SECONDS = 86_400


def run_doctor(
    request: DoctorRequest,
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    owns_process: bool = False,
) -> EnvironmentReport:
    """Only a caller that `owns_process` gets a stored report: base/tracing.py says why."""
    if not 0 < request.timeout <= _LONGEST_IMPORT_SECONDS:
        raise BuildcfgError(f"--timeout: expected seconds, up to a day's, not {request.timeout:g}")
    answer, read_interpreter = _interpreter(interpreter_for(request), request)
    python = functools.cache(read_interpreter)  # a stored report needs none

    def examine_afresh() -> EnvironmentReport:
        from buildcfg.environments.consultation import consult

        return consult(request, python(), progress)

    # On Windows, os.path asks the system by ways that cannot be traced.
    may_store = owns_process and not (request.online or request.confirm or ON_WINDOWS)
    store = open_store() if may_store else None
    if store is None:
        return examine_afresh()
    stored = StoredReport(store, request, answer)
    return stored.find() or stored.make(examine_afresh, python().package_folders)


def _interpreter(command: str, request: DoctorRequest) -> tuple[str, Callable[[], Interpreter]]:
    """A text that changes when it does, and the way to read it."""
    variables = request.variables
    if not (ON_WINDOWS or command.lower().endswith(".exe")):
        answer = answer_of(command, variables)
        return answer, lambda: interpreter_from(answer, variables)
    python = ask_interpreter(command, variables)
    return ascii(python._replace(built_in=frozenset(), redirects=())), lambda: python


def require_a_verdict(report: EnvironmentReport) -> None:
    """Nothing checked is never a pass."""
    if len(report.named(Health.UNCHECKED)) == len(report.packages):
        first = report.packages[0]
        raise BuildcfgError(f"no package could be checked: {first.name}: {first.reason}")
