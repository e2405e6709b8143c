"""Two files register the same key in one registry, whose own code then ends the process."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.names import parse, readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.dying import how_it_dies, how_it_was_shown
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.inspector.startup.control import Passes
from buildcfg.inspector.startup.linux import LinuxClash
from buildcfg.report import Fault, Severity, Wording

_LOAD_ONE_COPY = (
    "these are two copies of one library: load only one, or make one a link to the other"
)


class RegisteredTwice(NamedTuple):
    clash: LinuxClash
    at_startup: bool
    further_keys: list[str]  # which would clash too, if the program got that far
    same_library: bool  # the two files are copies of one library

    def wording(self) -> Wording:
        clash = self.clash
        first, second = clash.first.loaded, clash.second.loaded
        earlier, later = short_names(first, second)
        key = f"'{clash.key}'" if clash.key else "one key"
        evidence = how_it_dies(clash.outcome, later, self.at_startup)
        evidence.append(f"shared: {_why_shared(clash)}")
        evidence += how_it_was_shown(clash, earlier, later, self.further_keys)
        fix = [_LOAD_ONE_COPY] if self.same_library else list(_cures(clash, key))
        evidence += [route_to(first), route_to(second)]
        return Wording(f"{earlier} and {later} both register {key}", evidence, fix)


def find(context: Context, load: Load) -> Iterator[Fault]:
    result = context.state(timeline).result_of(load)
    context.unchecked += result.unchecked
    at_startup = load.is_startup and not load.hostless
    for clash in result.clashes:
        first, second, registry = clash.first.loaded, clash.second.loaded, clash.registry
        further_keys = result.further_keys.get(clash.second, [])
        named = (registry.variable, registry.route and registry.route.symbol) if registry else ()
        yield Fault(
            "duplicate-registration",
            Severity.ERROR if clash.repeats and not clash.questions else Severity.WARNING,
            RegisteredTwice(clash, at_startup, further_keys, _same_library(first, second)),
            objects=paths_of(second, first),
            symbols=tuple(dict.fromkeys(symbol.name for symbol in named if symbol)),
            keys=(clash.key,) if clash.key else (),
        )


def _why_shared(clash: LinuxClash) -> str:
    if clash.registry is None:
        return "the two initialisers reach the same memory"
    holder, variable, route = clash.registry
    what = readable(variable.name) if variable else "the registry"
    if route is None:
        return f"both reach {what} in {holder.loaded.name}"
    user, owner = short_names(route.user.loaded, holder.loaded)
    through = "::".join(parse(route.symbol.name).bare_path)
    if holder not in (clash.first, clash.second):
        return f"both reach {what} in {owner}, through symbols such as {through}"
    if not route.passes_over_own_copy:
        return f"{what} lives in {owner}, and {user} reaches it through {through}"
    unique = route.symbol.binding == c.STB_GNU_UNIQUE and not holder.loaded.scope.is_musls
    how = "as a unique symbol" if unique else "and export it"
    return f"both define {through} {how}, so the loader gives {user} the one in {owner}"


def _same_library(first: LoadedObject, second: LoadedObject) -> bool:
    same_name = (first.file.soname or first.name) == (second.file.soname or second.name)
    return same_name and os.path.realpath(first.path) != os.path.realpath(second.path)


def _cures(clash: LinuxClash, key: str) -> Iterator[str]:
    """Hiding symbols helps only where each file has its own copy of the registry."""
    first, second = clash.first.loaded, clash.second.loaded
    earlier, later = short_names(first, second)
    holder = clash.registry.holder if clash.registry else None
    route = clash.registry.route if clash.registry else None
    merged = holder in (clash.first, clash.second) and route and route.passes_over_own_copy
    if holder is clash.first and not merged:
        yield f"{earlier} has {key} built in: do not load {later}, or build it without that entry"
    elif first.file.is_program or second.file.is_program:
        program, library = (earlier, later) if first.file.is_program else (later, earlier)
        yield (
            f"link the code that registers {key} once: have {program} take it from a shared "
            f"library, or leave it out of {library}"
        )
    else:
        yield (
            f"if both hold one source file or static archive, make that a shared library, "
            f"and link {earlier} and {later} against it"
        )
    if merged and clash.passes is not Passes.WITH_OWN_COPY:
        yield (
            "if each should have a registry of its own, make one copy private "
            "(-Wl,--exclude-libs,ARCHIVE.a or a version script); neither then sees the other's keys"
        )
    yield f"if they are different things under one name, rename {key} in one of them"
    if holder and not merged:
        yield f"hiding symbols will not help: there is only one registry, in {holder.loaded.name}"


CHECK = Check(find, ("duplicate-registration",), Stage.STARTUP, rank=10)
