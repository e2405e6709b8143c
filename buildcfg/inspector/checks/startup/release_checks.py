"""Code hands the release of its headers to a library, which refuses it.

Such a call is usually in `main` or in a module's entry point, which we do not interpret. So the
library's function is run alone, with the constants that the caller passes.
"""

from collections.abc import Iterator

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Use
from buildcfg.binaries.elf.constants import EM_AARCH64
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.processor import is_x86
from buildcfg.report import Fault

_STEPS = 20_000_000


def find(context: Context, load: Load) -> Iterator[Fault]:
    # Reading x86-64's arguments needs iced-x86, which is installed only on such a machine.
    can_read = context.process.system.machine == EM_AARCH64 or is_x86()
    # If an initialiser makes the call, its death is the finding.
    if not can_read or context.state(timeline).result_of(load).death:
        return
    for name in knowledge("symbols")["release_checks"]["names"]:
        if any(member.file.find(name) for member in load.search_list):
            users = (member for member in load.objects if name in imports(member.file, name))
            yield from next(filter(None, (_refusal(context, user, name) for user in users)), ())


def _refusal(context: Context, user: LoadedObject, name: str) -> list[Fault]:
    from buildcfg.inspector.checks.causes.deaths import refused_call
    from buildcfg.inspector.startup.linux.constant_calls import constant_calls

    guest, index = context.state(timeline).guest, imports(user.file, name)[name]
    found = user.scope.resolve(user, index, Use.CALL).definition
    if not (guest and found):
        return []
    caller, library = guest.layout.image_of(user), guest.layout.image_of(found.object)
    if not (caller and library):
        return []
    for arguments in sorted(constant_calls(guest, caller, index)):
        outcome = guest.call(caller, library.base + found.symbol.value, arguments, _STEPS)
        guest.roll_back()
        if (
            outcome.reason in (Reason.ABORT, Reason.EXIT)
            and outcome.output
            and not outcome.questions
        ):
            return [refused_call(user, found, outcome)]
    return []


CHECK = Check(find, ("header-library-mismatch",), Stage.STARTUP, rank=16)
