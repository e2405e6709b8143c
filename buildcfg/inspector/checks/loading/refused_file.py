"""The loader maps a file, and then refuses it for something that it states."""

from collections.abc import Iterator

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault


def find(context: Context, load: Load) -> Iterator[Fault]:
    if load.refused:
        from buildcfg.inspector.checks.causes.refused_file import refused_files

        yield from refused_files(load, context.process.libc, context.process.system)


CHECK = Check(find, ("unloadable-library",), Stage.LOADING, rank=15)
