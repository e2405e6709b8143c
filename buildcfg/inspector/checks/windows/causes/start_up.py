"""What the checks of Windows' initialisers share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from buildcfg.inspector.checks.windows import WindowsContext

if TYPE_CHECKING:
    from buildcfg.inspector.startup.outcome import Outcome
    from buildcfg.inspector.startup.windows.timeline import WindowsTimeline


def timeline(context: WindowsContext) -> WindowsTimeline:
    """For `context.state`, so that the checks share one run of the initialisers."""
    # Imported late: every check of this folder is imported even for --quick.
    from buildcfg.inspector.startup.windows.timeline import WindowsTimeline

    return WindowsTimeline(context.process)


def how_it_fails(outcome: Outcome, file_name: str, at_startup: bool) -> list[str]:
    """The loader catches what a DLL's initialiser throws, and fails the load with it."""
    from buildcfg.inspector.checks.common.dying import effect_of, what_it_prints
    from buildcfg.inspector.startup.outcome import Reason

    when = "before main" if at_startup else "inside LoadLibrary"
    load = "the program does not start" if at_startup else "LoadLibrary fails with error 1114"
    if outcome.reason is Reason.REFUSED:
        status = " (0xc0000142)" if at_startup else ""
        effect = f"the DllMain of {file_name} returns FALSE, so {load}{status}"
    elif outcome.reason is Reason.EXCEPTION:
        effect = f"an initialiser of {file_name} throws, and nothing catches it, so {load}"
    elif outcome.reason is Reason.BAD_ACCESS:
        effect = f"an initialiser of {file_name} crashes on a bad memory access {when}"
    else:
        effect = f"the process {effect_of(outcome)} {when}, in an initialiser of {file_name}"
    return [f"effect: {effect}", *what_it_prints(outcome)]
