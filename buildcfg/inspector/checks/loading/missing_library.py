"""A needed library does not load: it is absent, off the search path, or unusable."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load, MissingLibrary, SearchRule
from buildcfg.inspector.loader.libc import Libc, installed
from buildcfg.report import Fault, Severity, Wording

if TYPE_CHECKING:
    from buildcfg.inspector.installed.wheel import UnpackedWheel


class IgnoredPreload(NamedTuple):
    missing: MissingLibrary
    libc: Libc

    def wording(self) -> Wording:
        name, refusal = self.missing.name, self.missing.stopped_at
        problem = refusal.problem.reason if refusal else "is not found"
        return Wording(
            f"the preloaded library {name} {problem}, so the loader goes on without it",
            fix=["correct LD_PRELOAD" + " or /etc/ld.so.preload" * (self.libc is Libc.GLIBC)],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    if load.missing:
        yield from _explain_missing(context, load)
    for missing in load.ignored_preloads:
        preload = IgnoredPreload(missing, context.process.libc)
        yield Fault("missing-library", Severity.WARNING, preload, keys=(missing.name,))


def _explain_missing(context: Context, load: Load) -> Iterator[Fault]:
    # Imported late, so that a load with no missing library does not pay for them.
    from buildcfg.inspector.checks.causes import other_libc
    from buildcfg.inspector.checks.causes.absent_library import absences_to_faults, look_around
    from buildcfg.inspector.checks.causes.unusable_file import unusable_library

    system, program = context.process.system, context.process.program
    target = context.surroundings.target
    absences, of_glibc = [], []
    for missing in load.missing:
        user = missing.needed_by
        wheel = context.surroundings.wheel_of(user.path) if user else None
        is_promised = _is_promised(context, missing, wheel)
        if missing.stopped_at or (missing.passed_over and not system.is_foreign):
            yield unusable_library(context, missing)
        elif wheel and target and not (wheel.holds(missing.name) or is_promised):
            continue  # the check of the target reports it, whether this machine has it or not
        elif is_promised or (system.is_foreign and not (wheel and wheel.holds(missing.name))):
            context.unchecked.append(f"{missing.name}: it would come from the other machine")
        elif missing.searched and missing.searched[0].rule is SearchRule.INTERPRETER:
            if missing is load.missing[0]:  # the others are names of musl's, the same file
                yield other_libc.no_interpreter(context, missing.name)
            if context.process.libc not in installed(context.process.machine, system.machine):
                break  # whatever else it lacks from the system is missing for the same reason
        elif context.process.libc is Libc.MUSL and other_libc.is_only_for_glibc(
            context.process, missing
        ):
            of_glibc.append(missing)
        else:
            absences.append(look_around(context, missing))
    whole = (load.root or program).name
    context.unchecked.append(f"the symbols of {whole}, since a library did not load")
    yield from other_libc.parts_of_glibc(context, of_glibc)
    yield from absences_to_faults(context, load, absences)


def _is_promised(context: Context, missing: MissingLibrary, wheel: "UnpackedWheel | None") -> bool:
    """Whether the machine that the file is meant for has it, though this one does not."""
    target = context.surroundings.target
    if wheel and not (target or context.surroundings.python or context.process.files.sysroot):
        from buildcfg.inspector.installed.targets import target_of

        # A musllinux wheel is rarely inspected on the system that it is for.
        tagged = filter(None, map(target_of, wheel.tags.platforms))
        target = next((each for each in tagged if each.libc is Libc.MUSL), None)
    return target is not None and target.has_library(os.path.basename(missing.name))


CHECK = Check(find, ("missing-library", "unloadable-library"), Stage.LOADING, rank=10)
