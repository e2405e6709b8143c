"""Works out the cause of each DLL that a load lacks."""

import os
from collections.abc import Hashable, Iterator

from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.checks.windows.causes.absent_dll import (
    DllAbsence,
    DllNotInstalled,
    DllOfOtherPython,
    DllOutOfReach,
    Opening,
    WhyUnreached,
)
from buildcfg.inspector.checks.windows.causes.evidence import other_copies, trees_near
from buildcfg.inspector.checks.windows.causes.unusable_dll import UnusableDll
from buildcfg.inspector.installed.dlls import known_dll
from buildcfg.inspector.loader.windows import DllLoad, DllRule, LoadFlags
from buildcfg.inspector.loader.windows.search import PYTHON_DLL
from buildcfg.report import Fault, Severity
from buildcfg.report.findings import gravest_first
from buildcfg.report.wording import listing

AbsentDlls = DllNotInstalled | DllOutOfReach | DllOfOtherPython

# A program that imports one of these may choose where its DLLs are looked for.
_CHOOSES_FOLDERS = {
    *("LoadLibraryExA", "LoadLibraryExW", "SetDllDirectoryA", "SetDllDirectoryW"),
    *("AddDllDirectory", "SetCurrentDirectoryA", "SetCurrentDirectoryW"),
}


def absence_faults(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    """One for each unusable file, each folder that is not searched and each absent product."""
    faults = []
    for missing in (*load.missing, *load.presumed):
        user = missing.needed_by or context.process.program
        absence = DllAbsence(missing, user, _opening(context, load))
        copies = other_copies(context, load, absence.name, user)
        wanted = [
            symbol
            for imported in (*user.file.imports, *user.file.delay_imports)
            if imported.name == missing.name
            for symbol in imported.symbols
        ]
        best = max(
            copies,
            key=lambda path: sum(bool(copies[path].exports.find(s.key)) for s in wanted),
            default=None,
        )
        if missing.stopped_at or missing.passed_over:
            yield _unusable(context, absence, best)
        else:
            faults.append(_absent(context, load, absence, best))
    yield from merge_absences(faults)


def merge_absences(faults: list[Fault]) -> Iterator[Fault]:
    """Those with one subject become one, as severe as the worst."""
    groups: dict[Hashable, list[Fault]] = {}
    for fault in sorted(faults, key=lambda fault: gravest_first(fault.severity)):
        groups.setdefault((type(fault.cause), fault.subject), []).append(fault)
    for first, *others in groups.values():
        causes = [each.cause for each in (first, *others) if isinstance(each.cause, AbsentDlls)]
        cause = causes[0]._replace(absences=[each for c in causes for each in c.absences])
        if isinstance(cause, DllOutOfReach):
            copies = (copy for c in causes if isinstance(c, DllOutOfReach) for copy in c.copies)
            cause = cause._replace(copies=tuple(dict.fromkeys(copies)))
        yield _fault(first.severity, cause, first.subject)._replace(remarks=first.remarks)


def _fault(severity: Severity, cause: AbsentDlls, subject: Hashable) -> Fault:
    copies = cause.copies if isinstance(cause, DllOutOfReach) else ()
    paths = tuple(dict.fromkeys([*(each.user.path for each in cause.absences), *copies]))
    names = tuple(dict.fromkeys(each.missing.name for each in cause.absences))
    return Fault("missing-library", severity, cause, paths, keys=names, subject=subject)


def _opening(context: WindowsContext, load: DllLoad) -> Opening:
    if load.flags & LoadFlags.DEFAULT_DIRS:
        return Opening.PYTHON
    return Opening.START if load.is_startup and not load.hostless else Opening.LOAD_LIBRARY


def _unusable(context: WindowsContext, absence: DllAbsence, sound_copy: str | None) -> Fault:
    missing, user, _ = absence
    refusal = missing.stopped_at or missing.passed_over[0]
    cause = UnusableDll(missing, user, refusal, context.process.search.machine, sound_copy)
    is_guess = refusal.place.rule is DllRule.ASSUMED
    severity = Severity.WARNING if is_guess else Severity.ERROR
    path = refusal.problem.path
    return Fault(
        "unloadable-library", severity, cause, (path, user.path), keys=(missing.name,), group=path
    )


def _absent(context: WindowsContext, load: DllLoad, absence: DllAbsence, copy: str | None) -> Fault:
    process, name = context.process, absence.name
    in_wheel = absence.user.path.startswith(context.surroundings.wheels)
    if other := _other_python(context, absence):
        return _fault(Severity.ERROR, other, name.lower())
    known = known_dll(name)
    doubts = _doubts(context, load, absence, copy)
    severity = Severity.WARNING if doubts else Severity.ERROR
    # Another program's private runtime is no cure for a missing redistributable.
    if copy and not (known and known.key in ("runtime", "debug-runtime")):
        home = os.path.dirname(process.program.path)
        why = _why_unsearched(context, absence, copy)
        cause = DllOutOfReach([absence], (copy,), why, home, in_wheel, doubts)
        return _fault(severity, cause, os.path.dirname(copy))
    trees = trees_near(context, absence.user)
    namesakes = (
        []
        if known and (known.is_compilers or not known.packages)
        else context.surroundings.dlls.namesakes(name, trees)
    )
    absent = DllNotInstalled([absence], known, process.search.machine, in_wheel, namesakes, doubts)
    return _fault(severity, absent, known.key if known else name.lower())


def _other_python(context: WindowsContext, absence: DllAbsence) -> DllOfOtherPython | None:
    wanted = PYTHON_DLL.fullmatch(absence.name.lower())
    loaded = (PYTHON_DLL.fullmatch(each.name.lower()) for each in context.process.objects)
    present = next((each[1] for each in loaded if each), context.process.search.host.python)
    if not (wanted and present):
        return None
    return DllOfOtherPython([absence], *(f"{tag[0]}.{tag[1:]}" for tag in (wanted[1], present)))


def _why_unsearched(context: WindowsContext, absence: DllAbsence, copy: str) -> WhyUnreached:
    folder = os.path.dirname(copy)
    if absence.missing.needed_by is None:
        return WhyUnreached.NAMED_DIRECTLY
    if folder in context.process.search.path and absence.opening is Opening.PYTHON:
        return WhyUnreached.PATH_IGNORED
    homes = {os.path.dirname(each.path) for each in absence.user.chain()}
    return WhyUnreached.BESIDE_ITS_USER if folder in homes else WhyUnreached.ON_NO_PATH


def _doubts(
    context: WindowsContext, load: DllLoad, absence: DllAbsence, copy: str | None
) -> tuple[str, ...]:
    """Why the real search may succeed where ours did not."""
    process, known = context.process, known_dll(absence.name)
    is_installed = bool(known and known.is_installed)
    is_library = load.hostless or process.search.host.may_have_runtime
    doubts = []
    if process.search.unseen_path and absence.opening is not Opening.PYTHON:
        doubts.append(f"PATH also has {listing(process.search.unseen_path)}, which we cannot see")
    if is_installed and is_library and process.system.is_assumed(process.search.machine):
        doubts.append("it loads on a machine that has this installed")
    elif copy and load.hostless and absence.opening is not Opening.PYTHON:
        doubts.append("it loads if its host program has that folder searched")
    elif process.assumed_folders and not process.hostless and (copy or is_installed):
        if not (known and known.key == "runtime"):
            doubts.append("Python code has added folders to the search that we could not work out")
    elif copy and not load.is_startup and absence.opening is Opening.LOAD_LIBRARY:
        calls = sorted(_CHOOSES_FOLDERS & process.program.file.imported_names)
        host = process.program.name
        doubts += (f"{host} may have that folder searched, with {call}" for call in calls[:1])
    return tuple(f"unproven: {doubt}" for doubt in doubts)
