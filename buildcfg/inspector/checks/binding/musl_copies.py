"""musl loads a second copy of a library where glibc would know the first by its soname."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.loader.rules import MUSL
from buildcfg.report import Fault, Severity, Wording


class LoadedTwice(NamedTuple):
    first: LoadedObject
    second: LoadedObject

    def wording(self) -> Wording:
        first, second = self
        return Wording(
            f"{second.requested} is loaded twice, and each copy has its own variables",
            [
                route_to(first),
                route_to(second),
                "musl reads no soname: a library answers only to the file name under which a "
                "search found it",
                "effect: what one file registers or sets, the other does not see",
            ],
            [f"or open {first.name} by the name {second.requested}, or with RTLD_GLOBAL"],
            [f"make {second.path} a link to {first.path}"],
        )


def _has_soname(member: LoadedObject) -> bool:
    return member.file.soname is not None


def find(context: Context, load: Load) -> Iterator[Fault]:
    for second in (m for m in load.objects if m.needed_by and m.requested == m.file.soname):
        twins = (m for m in context.members_where(_has_soname) if m.file.soname == second.requested)
        # A copy in the second's scope answers its references, which other checks judge.
        if first := next((m for m in twins if m not in second.scope.objects), None):
            cause = LoadedTwice(first, second)
            yield Fault("split-singleton", Severity.WARNING, cause, paths_of(first, second))


CHECK = Check(find, ("split-singleton",), Stage.BINDING, MUSL, rank=55)
