"""An initialiser ends the process, and not because a key is registered twice."""

from collections.abc import Iterator

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault

_OWN_CODES = ("unloadable-library", "missing-dependency", "header-library-mismatch")
_TAKEOVER_AND_DLOPEN_CODES = ("symbol-collision", "missing-library", "undefined-symbol")


def find(context: Context, load: Load) -> Iterator[Fault]:
    if death := context.state(timeline).result_of(load).death:
        from buildcfg.inspector.checks.causes.deaths import faults_of

        yield from faults_of(context, load, death)


CHECK = Check(find, (*_OWN_CODES, *_TAKEOVER_AND_DLOPEN_CODES), Stage.STARTUP, rank=15)
