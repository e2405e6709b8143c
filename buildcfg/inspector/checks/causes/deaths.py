"""What each cause of an initialiser's death means, and its cures."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Context, Stage
from buildcfg.inspector.checks.common.dying import how_it_dies, what_it_prints
from buildcfg.inspector.checks.common.evidence import build_of, paths_of, route_to, short_names
from buildcfg.inspector.checks.common.takeovers import Takeover
from buildcfg.inspector.checks.selection import checks_of
from buildcfg.inspector.loader import Definition, Load, LoadedObject
from buildcfg.inspector.startup.linux import deaths
from buildcfg.inspector.startup.outcome import Outcome
from buildcfg.inspector.startup.processor import Lacking
from buildcfg.report import Cause, Fault, Severity, Wording
from buildcfg.report.wording import listing

# What the checks of bindings suspect of two files, when one takes over the other's code.
_SIGNS_OF_TAKEOVER = ("symbol-collision", "multiple-versions", "layout-mismatch")


class Dies(NamedTuple):
    """The remark that every such fault has."""

    death: deaths.Death
    at_startup: bool
    members: tuple[LoadedObject, ...]

    def amend(self, wording: Wording) -> Wording:
        image, outcome, place, function, _, proven = self.death
        lines = how_it_dies(outcome, image.loaded.name, self.at_startup)
        if place and function:
            lines.append(f"at: {readable(function.name)} in {place.loaded.name}")
        lines += wording.evidence
        if not proven:
            lines.append("unproven: it depends on something that code which we did not run may set")
        lines += map(route_to, self.members)
        return wording._replace(evidence=tuple(dict.fromkeys(lines)))


class NeedsOtherProcessor(NamedTuple):
    member: LoadedObject
    lacking: Lacking

    def wording(self) -> Wording:
        name, extensions = self.member.name, listing(self.lacking.extensions)
        return Wording(
            f"{name} runs an {extensions} instruction as it loads, which this processor lacks",
            [f"instruction: {self.lacking.instruction}", *build_of(self.member)],
            [
                f"rebuild {name} without -march=native, for the oldest processor that must run it",
                "or ask the processor first, and compile every file that has an initialiser "
                "without those instructions",
            ],
            [f"install a build of {name} for older processors, or use one that has {extensions}"],
        )


class UsedBeforeBuilt(NamedTuple):
    user: LoadedObject
    provider: LoadedObject
    variable: str | None

    def wording(self) -> Wording:
        user, provider = short_names(self.user, self.provider)
        what = readable(self.variable) if self.variable else "a global"
        confirmed = f"confirmed: it works when the other initialisers of {provider} run first"
        on_first_use = "build that global on first use, as a static variable inside a function"
        if self.provider is self.user:
            return Wording(
                f"an initialiser of {user} uses {what} before that is built",
                [confirmed, "the linker orders initialisers by the order of its object files"],
                [on_first_use, f"or link {user} with the file that defines it first"],
                [f"use another release of {user}"],
            )
        summary = f"an initialiser of {user} uses {what} of {provider} before that is built"
        if self.provider.file.is_program:
            reason = "a program's initialisers run after those of all its libraries"
            return Wording(summary, [confirmed, reason], [on_first_use])
        if self.provider in self.user.dependencies:
            reason = "the two need each other, so the loader cannot run each after the other"
            return Wording(summary, [confirmed, reason], [on_first_use, "or break the cycle"])
        return Wording(
            summary,
            [confirmed, f"{user} does not link {provider}, so the loader may start with either"],
            [f"link {user} with {provider}", f"or {on_first_use}"],
            [f"record the dependency: patchelf --add-needed {provider} {self.user.path}"],
        )


class RunsOthersCode(NamedTuple):
    user: LoadedObject
    winner: LoadedObject
    names: tuple[str, ...]

    def wording(self) -> Wording:
        user, winner = short_names(self.user, self.winner)
        names = listing(map(readable, self.names), most=3)
        return Wording(
            f"{user} has its own {names}, but gets that of {winner} and dies as it loads",
            [f"confirmed: it works when {user} keeps to its own definitions"],
        )


class RefusesRelease(NamedTuple):
    user: LoadedObject
    library: LoadedObject | None

    def wording(self) -> Wording:
        user = self.user.name
        library = self.library.name if self.library else "what its message names"
        return Wording(
            f"{user} was built for another release of {library}, and a check ends the process",
            fix=[f"or rebuild {user} with the headers and generated code of the installed release"],
            workarounds=[f"install the release of {library} that {user} was built for"],
        )


class DiesAsItLoads(NamedTuple):
    member: LoadedObject
    has_message: bool

    def wording(self) -> Wording:
        name = self.member.name
        first = "do what its message asks, or use" if self.has_message else "use"
        return Wording(
            f"an initialiser of {name} ends the process",
            fix=["for a backtrace, run the program under `buildcfg run` or a debugger"],
            workarounds=[f"{first} another release of {name}"],
        )


class OpenedByInitialiser(NamedTuple):
    opener: LoadedObject
    requested: str

    def amend(self, wording: Wording) -> Wording:
        return wording.with_evidence(
            f"opened: an initialiser of {self.opener.name} calls dlopen on {self.requested}"
        )


class CheckedInCall(NamedTuple):
    user: LoadedObject
    function: Definition
    outcome: Outcome

    def amend(self, wording: Wording) -> Wording:
        user, (library, symbol), outcome = self
        effect = f"effect: the process ends when {user.name} calls {readable(symbol.name)}"
        lines = (effect, *what_it_prints(outcome), route_to(user), route_to(library))
        return wording.with_evidence(*lines)


def refused_call(user: LoadedObject, function: Definition, outcome: Outcome) -> Fault:
    cause, paths = RefusesRelease(user, function.object), paths_of(user, function.object)
    fault = Fault("header-library-mismatch", Severity.ERROR, cause, paths, (function.symbol.name,))
    return fault.with_remark(CheckedInCall(user, function, outcome))


def faults_of(context: Context, load: Load, death: deaths.Death) -> Iterator[Fault]:
    user = death.image.loaded
    severity = Severity.ERROR if death.proven else Severity.WARNING
    at_startup = load.is_startup and not load.hostless

    def fault(code: str, cause: Cause, other: LoadedObject | None) -> Fault:
        members = tuple(dict.fromkeys([user, other or user]))
        dies = Dies(death, at_startup, members)
        return Fault(code, severity, cause, paths_of(*members), remarks=(dies,))

    match death.why:
        case Lacking() as lacking:
            member = death.place.loaded if death.place else user
            found = fault("unloadable-library", NeedsOtherProcessor(member, lacking), member)
            yield found._replace(keys=lacking.extensions)
        case deaths.RanTooEarly(provider, variable):
            cause = UsedBeforeBuilt(user, provider.loaded, variable and variable.name)
            code = "unloadable-library" if provider.loaded is user else "missing-dependency"
            yield fault(code, cause, provider.loaded)
        case deaths.TakenOver(winner, names):
            taken = RunsOthersCode(user, winner.loaded, names)
            found = fault("symbol-collision", taken, winner.loaded)
            found = found.with_remark(Takeover.between(context, winner.loaded, user))
            yield found._replace(symbols=names, explains=_SIGNS_OF_TAKEOVER)
        case deaths.ReleaseRefused(library):
            other = library.loaded if library else None
            yield fault("header-library-mismatch", RefusesRelease(user, other), other)
        case deaths.FailsAlone(consulted):
            alone = DiesAsItLoads(user, bool(death.outcome.output))
            found = fault("unloadable-library", alone, consulted.loaded if consulted else None)
            yield found._replace(is_symptom=True)
        case deaths.OpenFailed(process, inner):
            trial = Context(process, context.surroundings)
            remarks = (OpenedByInitialiser(user, inner.requested), Dies(death, at_startup, ()))
            for check in checks_of(Stage.LOADING):
                for found in check.find(trial, inner):
                    objects = tuple(dict.fromkeys([*found.objects, user.path]))
                    yield found._replace(severity=severity, objects=objects, remarks=remarks)
