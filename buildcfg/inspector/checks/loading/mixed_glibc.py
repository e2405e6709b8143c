"""The process gets files of two glibc releases."""

from collections.abc import Iterator

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load
from buildcfg.inspector.loader.rules import GLIBC
from buildcfg.report import Fault


def find(context: Context, load: Load) -> Iterator[Fault]:
    if load.glibc_mix:
        from buildcfg.inspector.checks.causes.other_glibc import other_glibc

        yield other_glibc(context, load.glibc_mix)


CHECK = Check(find, ("unloadable-library",), Stage.LOADING, GLIBC, rank=5)
