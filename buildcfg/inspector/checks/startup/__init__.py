"""Checks of what happens when the static initialisers run."""

from buildcfg.inspector.checks.context import Context
from buildcfg.inspector.startup.linux import LinuxTimeline


def timeline(context: Context) -> LinuxTimeline:
    """For `context.state`, so that the checks share one run of the initialisers."""
    return LinuxTimeline(context.process)
