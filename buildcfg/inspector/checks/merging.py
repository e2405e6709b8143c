"""One cause is one finding, though several checks of a load may each see a sign of it."""

from buildcfg.inspector.checks.context import AnyContext, Context
from buildcfg.inspector.checks.two_releases import merge_two_releases
from buildcfg.report import Fault, Severity


def merge_by_cause(context: AnyContext, faults: list[Fault]) -> list[Fault]:
    if isinstance(context, Context):  # only interposition lets two releases mix
        faults = merge_two_releases(context, faults)
    causes = [fault for fault in faults if fault.explains]
    faults = [fault for fault in faults if not any(_explains(cause, fault) for cause in causes)]
    for symptom in [fault for fault in faults if fault.is_symptom]:
        # A suspicion about the very files that a death involves is its likely cause.
        suspicions = (f for f in faults if f.severity is Severity.WARNING and f is not symptom)
        if cause := next((f for f in suspicions if {*symptom.objects} <= {*f.objects}), None):
            proven = cause._replace(
                severity=symptom.severity, remarks=cause.remarks + symptom.remarks
            )
            faults = [proven if f is cause else f for f in faults if f is not symptom]
    return faults


def _explains(cause: Fault, effect: Fault) -> bool:
    """The two must have two files in common, or the effect's only one."""
    if effect.code not in cause.explains or effect.explains:
        return False
    return len({*cause.objects} & {*effect.objects}) >= min(len(effect.objects), 2)
