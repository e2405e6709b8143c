"""--confirm: really imports what the files leave in doubt, each in a process of its own."""

import io
import signal
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from buildcfg.base.commands import CommandResult, CommandRunner
from buildcfg.base.resources import usable_cpus
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.examine.examination import Examination
from buildcfg.environments.examine.merging import rank
from buildcfg.environments.inventory.distributions import is_native_code
from buildcfg.environments.inventory.environment import Environment
from buildcfg.report import Fault, Finding, Severity, Wording
from buildcfg.report.wording import ASK_THE_DOCTOR

Modules = tuple[str, ...]
_IMPORTS = "import sys\nfor name in sys.argv[1:]: sys.argv[1:] = []; __import__(name)"
_LONGEST_QUOTE = 300
_LINES_SHOWN = 8
_FIRST_CRASH_ON_WINDOWS = 0xC000_0000


class ReallyImported(NamedTuple):
    modules: Modules
    result: CommandResult

    def amend(self, wording: Wording) -> Wording:
        statement = f"import {', '.join(self.modules)}"
        if self.result.ok:
            return wording.with_evidence(f"tried: `{statement}` works")
        return wording.with_evidence(f"confirmed: `{statement}` fails: {_last_words(self.result)}")


def _last_words(result: CommandResult) -> str:
    if result.status is not None and result.status < 0:
        return signal.strsignal(-result.status) or f"signal {-result.status}"
    if result.status is not None and result.status >= _FIRST_CRASH_ON_WINDOWS:
        return f"status {result.status:#x}"
    lines = [line for line in result.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if "Error" in line.partition(":")[0] and line[0] != " "]
    return (errors or lines or [f"exit status {result.status}"])[-1].strip()[:_LONGEST_QUOTE]


class FailsUnforeseen(NamedTuple):
    imported: ReallyImported
    known: Finding | None  # what `explain` makes of the traceback

    def wording(self) -> Wording:
        modules, result = self.imported
        lines = [line[:_LONGEST_QUOTE] for line in result.stderr.splitlines()[-_LINES_SHOWN:]]
        fix = [line for line in self.known.fix if line != ASK_THE_DOCTOR] if self.known else []
        summary = f"`import {', '.join(modules)}` fails: {_last_words(result)}"
        return Wording(summary, [f"said: {line}" for line in lines], workarounds=fix)


def confirm(
    environment: Environment, examination: Examination, named: set[str], timeout: float
) -> dict[str, bool]:
    """Settles the errors and warnings. Says of each distribution tried whether it imports."""
    grave = [each for each in examination.diagnoses if each.fault.severity is not Severity.NOTE]
    suspects = [*sorted(named), *(m for each in grave for m in (*each.culprits, *each.affected))]
    modules = {each: names for each in suspects if (names := examination.modules.get(each))}
    wanted = dict.fromkeys([*modules.values(), *(each.imports for each in grave if each.imports)])
    results = _import_all(environment, list(wanted), timeout)
    for names in [names for names, result in results.items() if result.status is None]:
        examination.unchecked.append(f"`import {', '.join(names)}`: {results.pop(names).stderr}")
    settled = [_settled(each, modules, results) for each in examination.diagnoses]
    imports = {each: results[names].ok for each, names in modules.items() if names in results}
    errors = [each for each in settled if each.fault.severity is Severity.ERROR]
    explained = {metadata for each in errors for metadata in (*each.culprits, *each.affected)}
    for each in (each for each, works in imports.items() if not (works or each in explained)):
        settled.append(_unforeseen(each, ReallyImported(modules[each], results[modules[each]])))
    examination.diagnoses = sorted(settled, key=rank)
    return imports


def _unforeseen(metadata: str, imported: ReallyImported) -> Diagnosis:
    from buildcfg import logs

    explained = logs.explain_stream(io.BytesIO(imported.result.stderr.encode()), "stderr")
    known = next(iter(explained.errors), None)
    code = known.code if known else "unrecognised-error"
    fault = Fault(code, Severity.ERROR, FailsUnforeseen(imported, known), (metadata,))
    return Diagnosis(fault, (metadata,), imports=imported.modules)


def _import_all(
    environment: Environment, wanted: list[Modules], timeout: float
) -> dict[Modules, CommandResult]:
    runner, python = CommandRunner(), environment.python.executable
    variables = {**environment.variables, "PYTHONDONTWRITEBYTECODE": "1"}

    def run(names: Modules) -> CommandResult:
        return runner.run([python, "-c", _IMPORTS, *names], env=variables, timeout=timeout)

    with ThreadPoolExecutor(usable_cpus()) as pool:
        try:
            return dict(zip(wanted, pool.map(run, wanted), strict=True))
        finally:
            runner.stop()


def _settled(
    diagnosis: Diagnosis, modules: Mapping[str, Modules], results: Mapping[Modules, CommandResult]
) -> Diagnosis:
    def works(names: Modules | None) -> bool:
        return names is not None and names in results and results[names].ok

    fault = diagnosis.fault
    affected = tuple(each for each in diagnosis.affected if not works(modules.get(each)))
    if fault.severity is Severity.NOTE:
        return diagnosis._replace(affected=affected)
    own = [diagnosis.imports] if diagnosis.imports else []
    tried = [*own, *(modules[each] for each in (*diagnosis.culprits, *affected) if each in modules)]
    if failed := next((names for names in tried if names in results and not works(names)), None):
        fault = fault.with_severity(Severity.ERROR).with_remark(
            ReallyImported(failed, results[failed])
        )
        left = [each for each in diagnosis.culprits if not works(modules.get(each))]
        # If each of them imports, the fault shows only in a part, a pair or a dependant.
        culprits = (
            tuple(each for each in left if modules.get(each) in results) or diagnosis.culprits
        )
        affected += tuple(each for each in left if each not in culprits)
        return diagnosis._replace(fault=fault, affected=affected, culprits=culprits)
    # A package that has lost its files, or has a wrong library, may import and be of no use.
    is_native = any(map(is_native_code, fault.objects))
    is_gutted = fault.code == "damaged-package" and (is_native or fault.severity is Severity.ERROR)
    if tried and all(map(works, tried)) and not is_gutted:
        fault = fault.with_severity(Severity.NOTE).with_remark(
            ReallyImported(tried[0], results[tried[0]])
        )
    return diagnosis._replace(fault=fault, affected=affected)
