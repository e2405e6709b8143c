"""Two files construct one global variable, so it is destroyed twice at exit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load
from buildcfg.inspector.startup.linux import DoubleDestruction
from buildcfg.inspector.startup.linux.layout import Image
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class DestroyedTwice(NamedTuple):
    fatal: list[DoubleDestruction]
    latent: list[DoubleDestruction]  # harmless for as long as they hold no heap memory

    @property
    def worst(self) -> list[DoubleDestruction]:
        return self.fatal or self.latent

    def wording(self) -> Wording:
        example = self.worst[0]
        first, second = example.first.loaded, example.second.loaded
        earlier, later = short_names(first, second)
        evidence = []
        if failure := example.failure:
            evidence.append(
                f"effect: at exit the destructor runs a second time and fails ({failure.reason})"
            )
        if self.latent:
            evidence.append(
                f"effect: destroying {_names(self.latent)} twice is harmless only while the value "
                "is empty or short; once it holds heap memory, the exit frees that twice"
            )
        if example.holder:
            evidence.append(
                "shared: each file defines and initialises it, and the loader binds both to the "
                f"copy in {example.holder.loaded.name}"
            )
        return Wording(
            f"{earlier} and {later} both build and destroy {_names(self.worst)}",
            [*evidence, route_to(first), route_to(second)],
            [
                "if they should share it, define it in one shared library that both link against, "
                "or make it an inline variable (C++17), which is built once",
                "if each should have its own, stop exporting it: -Wl,--exclude-libs,ARCHIVE.a for "
                "a static archive, or else `static` or hidden visibility",
            ],
        )


def _names(variables: list[DoubleDestruction]) -> str:
    return listing(readable(t.variable.name) if t.variable else "a global" for t in variables)


def find(context: Context, load: Load) -> Iterator[Fault]:
    by_pair: defaultdict[frozenset[Image], list[DoubleDestruction]] = defaultdict(list)
    for twice in context.state(timeline).result_of(load).destroyed_twice:
        by_pair[frozenset((twice.first, twice.second))].append(twice)
    for variables in by_pair.values():
        fatal = [twice for twice in variables if twice.failure]
        latent = [twice for twice in variables if not twice.failure]
        cause = DestroyedTwice(fatal, latent)
        yield Fault(
            "duplicate-static-object",
            Severity.ERROR if fatal else Severity.WARNING,
            cause,
            objects=paths_of(cause.worst[0].second.loaded, cause.worst[0].first.loaded),
            symbols=_symbols(fatal + latent),
            subject=_symbols(cause.worst),
        )


def _symbols(variables: list[DoubleDestruction]) -> tuple[str, ...]:
    return tuple(twice.variable.name for twice in variables if twice.variable)


CHECK = Check(find, ("duplicate-static-object",), Stage.STARTUP, rank=20)
