"""Whether the inspected files would load on every machine of a manylinux or musllinux class."""

from collections.abc import Iterator

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault


def find(context: Context, load: Load) -> Iterator[Fault]:
    target, python = context.surroundings.target, context.surroundings.python
    # The target machine has its own interpreter, so ours is not judged.
    if target and not (python and load.is_startup and load.requested == python.program):
        from buildcfg.inspector.checks.causes.off_target import judge_files

        yield from judge_files(context, target, load)


CHECK = Check(
    find,
    ("missing-version", "missing-library", "unloadable-library", "undefined-symbol"),
    Stage.FILES,
    rank=10,
)
