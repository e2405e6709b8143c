"""Initial-exec thread-local data in a library that is opened later, which musl never accepts."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.loader.rules import MUSL
from buildcfg.report import Fault, Severity, Wording


class NoReserve(NamedTuple):
    user: LoadedObject
    owner: LoadedObject

    def wording(self) -> Wording:
        user, owner = self.user.name, self.owner.name
        return Wording(
            f"{owner} needs static TLS, and musl has none for a library that dlopen loads",
            [
                route_to(self.owner),
                f"{user} reaches that data with the initial-exec model",
                f"effect: initial-exec TLS resolves to dynamic definition in {owner}",
            ],
            [
                f"or rebuild {user} with -ftls-model=global-dynamic and no initial-exec attribute",
                f"or link the program with {owner}",
            ],
            [f"load it at start-up, when room is made: LD_PRELOAD={self.owner.path}"],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    if overflow := load.tls_overflow:
        cause = NoReserve(overflow.user, overflow.owner)
        yield Fault("static-tls", Severity.ERROR, cause, paths_of(overflow.owner, overflow.user))


CHECK = Check(find, ("static-tls",), Stage.LOADING, MUSL, rank=40)
