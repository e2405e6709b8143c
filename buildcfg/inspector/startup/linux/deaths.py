"""Whether an initialiser that fails in the interpreter would really die, and of what.

The simulation has no files, threads or loader, and never runs `main`. So a failure counts only if
it used no made-up answer and no data that the real process might have filled in differently, or if
a control run shows its cause.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.image_view import in_image
from buildcfg.binaries.elf import VARIABLES, Lookup, Symbol
from buildcfg.binaries.elf.constants import RTLD_LAZY, RTLD_NOLOAD
from buildcfg.inspector.loader import Load, Process
from buildcfg.inspector.startup import processor
from buildcfg.inspector.startup.control import replay
from buildcfg.inspector.startup.guest import Initialiser
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import ForeignReference, Image
from buildcfg.inspector.startup.linux.registry import holds_state
from buildcfg.inspector.startup.outcome import Outcome, Reason, Topic
from buildcfg.inspector.startup.selection import FULL_STEPS
from buildcfg.inspector.startup.timeline import Moment

_LONGEST_INSTRUCTION = 15
_MOST_CONTROLS = 4
_SPEAKS_OF_RELEASES = re.compile(
    r"\b(compiled|built|linked) (against|with|for)\b.*\d"
    r"|\b(version|ABI|release)\b.*\b(mismatch|incompatib|too (old|new)|require|expect|differ|match)"
    r"|\b(mismatch|incompatib|wrong|unsupported|require|expect)\w* .*\b(version|ABI|release)\b",
    re.IGNORECASE | re.DOTALL,
)
_OF_MUSL = ("stdin", "stdout", "stderr")  # its symbols have no version to tell them by


class RanTooEarly(NamedTuple):
    """It succeeds once the later initialisers of `provider` have run."""

    provider: Image
    variable: Symbol | None


class TakenOver(NamedTuple):
    """It succeeds with its own definitions of what `winner` also exports."""

    winner: Image
    names: tuple[str, ...]  # those that it called come first


class OpenFailed(NamedTuple):
    """The loader would refuse its dlopen too."""

    process: Process  # a copy, in which that call was made
    load: Load


class ReleaseRefused(NamedTuple):
    library: Image | None  # the other file that its check consulted


class FailsAlone(NamedTuple):
    consulted: Image | None


Why = processor.Lacking | RanTooEarly | TakenOver | OpenFailed | ReleaseRefused | FailsAlone


class Death(NamedTuple):
    image: Image  # whose initialiser dies
    outcome: Outcome
    place: Image | None  # of the last instruction
    function: Symbol | None
    why: Why
    proven: bool


class Inquest:
    """`guest` must be as it was before `failing` ran."""

    def __init__(
        self,
        guest: LinuxGuest,
        load: Load,
        moment: Moment[Image],
        failing: Initialiser[Image],
        outcome: Outcome,
    ):
        self._guest, self._layout = guest, guest.layout
        self._failing, self._image, self._outcome = failing, failing.image, outcome
        self._load = load
        self._earlier, self._later, self._unfinished, self._unsure = moment

    def verdict(self) -> Death | None:
        """None where the failure may be the simulation's."""
        outcome = self._outcome
        if outcome.reason is Reason.UNKNOWN_INSTRUCTION:
            return None if self._layout.is_aarch64 else self._lacks_instruction()
        if outcome.guessed or self._load.has_complaints or self._image.is_runtime:
            return None
        if outcome.reason is Reason.EXIT and outcome.detail == 0:
            return None
        if outcome.questions:
            return self._open_failed()
        death = self._release_refused()
        # After an initialiser of its own file was left out, any failure may be due to that.
        if death is None and self._image not in self._unfinished:
            death = self._ran_too_early() or self._taken_over() or self._fails_alone()
        return death if death and self._dies_on_this_processor() else None

    def _death(self, why: Why, proven: bool, address: int | None = None) -> Death:
        # The interpreter stops with the address that follows a run of instructions.
        address = address or self._outcome.address - 1
        place = self._layout.image_at(address)
        function = place.function_at(address) if place and not place.is_runtime else None
        return Death(self._image, self._outcome, place, function, why, proven)

    def _lacks_instruction(self) -> Death | None:
        """Code that asks first is told of a plain processor, so this instruction has no guard."""
        outcome = self._outcome
        image = self._layout.image_at(outcome.detail)
        runs_elsewhere = self._layout.process.machine.files.sysroot or in_image()
        if image is None or outcome.guessed or runs_elsewhere:
            return None
        code = image.loaded.file.read(outcome.detail - image.base, _LONGEST_INSTRUCTION)
        lacking = processor.lacking(code)
        return lacking and self._death(lacking, not outcome.questions, outcome.detail)

    @cached_property
    def _used(self) -> list[tuple[Image, int]]:
        """The words of file data that it used."""
        with self._guest.tracing() as uses:
            self._guest.rehearse(self._failing, FULL_STEPS)
        return [(image, at) for at in sorted(uses) if (image := self._layout.image_at(at))]

    @cached_property
    def _state(self) -> list[tuple[Image, int]]:
        ours = ((i, at) for i, at in self._used if not i.is_runtime and holds_state(i, at))
        return [(image, at) for image, at in ours if not _is_copy_of_a_runtimes(image, at)]

    @cached_property
    def _consulted(self) -> Image | None:
        others = Counter(i for i, _ in self._used if i is not self._image and not i.is_runtime)
        return others.most_common(1)[0][0] if others else None

    @cached_property
    def _is_in_doubt(self) -> bool:
        """Whether the real process might hold other data, where this initialiser looked."""
        looked_at = {self._image, *(image for image, _ in self._state)}
        # `main` has run since the earlier loads, and may have changed anything in them.
        if any(i in self._unsure or i.loaded not in self._load.objects for i in looked_at):
            return True
        related = {*(image.loaded for image in looked_at), *self._image.loaded.dependencies}
        if any(image.loaded in related for image in self._unfinished):
            return True
        # The loader's data is never filled in. Throwing an exception reads it, and does without.
        if self._outcome.output.startswith("terminate called"):
            return False
        libc = self._guest.state.libc
        if libc and libc.is_musl and self._outcome.reason in (Reason.ABORT, Reason.EXIT):
            return False  # that loader is the C library too, whose data every message goes through
        loader = self._layout.process.system.interpreter
        return any(i.loaded.file is loader and not _is_guard(i, at) for i, at in self._used)

    def _may_read_a_later_environment(self) -> bool:
        libc = self._guest.state.libc
        if libc is None or (self._load.is_startup and not self._load.hostless):
            return False
        return any(
            (variable := image.variable_at(at)) and variable.name.endswith("environ")
            for image, at in self._used
            if image is libc or image.loaded.file.is_program
        )

    def _dies_on_this_processor(self) -> bool:
        """aarch64 code must die on a processor with every extension too, so on any."""
        is_aarch64 = self._layout.is_aarch64
        if not (is_aarch64 or self._guest.asked_processor):
            return True
        guest = replay(LinuxGuest(self._layout, other_processor=True), self._earlier)
        same = guest.initialise(self._failing, FULL_STEPS).same_failure(self._outcome)
        return same and (is_aarch64 or processor.is_x86())

    def _ran_too_early(self) -> Death | None:
        holders = dict.fromkeys(image for image, _ in self._state)
        for provider in sorted(holders, key=lambda image: image is self._image)[:_MOST_CONTROLS]:
            rest = [initialiser for initialiser in self._later if initialiser.image is provider]
            if rest and self._guest.rehearse(self._failing, FULL_STEPS, after=rest).returned:
                why = RanTooEarly(provider, self._variable_built_by(rest, provider))
                return self._death(why, not self._is_in_doubt)
        return None

    def _variable_built_by(
        self, rest: Sequence[Initialiser[Image]], provider: Image
    ) -> Symbol | None:
        with self._guest.tracing() as written:
            self._guest.rehearse(rest[-1], FULL_STEPS, after=rest[:-1])
        both = (at for image, at in self._state if image is provider and written.get(at))
        return next(filter(None, map(provider.variable_at, both)), None)

    def _taken_over(self) -> Death | None:
        user = self._image.loaded
        by_winner: dict[Image, list[ForeignReference]] = {}
        for binding in user.scope.bind(user, Lookup.FOREIGN):
            found = binding.definition
            winner = found and self._layout.image_of(found.object)
            if found and winner and binding.wanted.defined and not winner.is_runtime:
                index = binding.symbol_index
                reference = ForeignReference(self._image, index, winner, found.symbol, False)
                by_winner.setdefault(winner, []).append(reference)
        reached = [b for b in self._layout.foreign_bindings if b.user is self._image and b.called]
        for winner, references in list(by_winner.items())[:_MOST_CONTROLS]:
            guest = replay(LinuxGuest(self._layout, references), self._earlier)
            if guest.initialise(self._failing, FULL_STEPS).returned:
                differing = [r for r in references if r.symbol.size != r.own_symbol.size]
                if self._is_in_doubt and not differing:
                    return None
                called = [r for r in reached if r.definer is winner and r.passes_over_own_copy]
                names = dict.fromkeys(r.symbol.name for r in (*called, *(differing or references)))
                return self._death(TakenOver(winner, tuple(names)), not self._is_in_doubt)
        return None

    def _release_refused(self) -> Death | None:
        deliberate = self._outcome.reason in (Reason.ABORT, Reason.EXIT)
        if not (deliberate and _SPEAKS_OF_RELEASES.search(self._outcome.output)):
            return None
        related = {self._image, self._consulted}
        return self._death(ReleaseRefused(self._consulted), not related & self._unfinished)

    def _fails_alone(self) -> Death | None:
        if self._is_in_doubt:
            return None
        return self._death(FailsAlone(self._consulted), not self._may_read_a_later_environment())

    def _open_failed(self) -> Death | None:
        """The simulation fails every dlopen. That is the truth if the loader would do so too."""
        if any(question.topic is not Topic.DLOPEN for question in self._outcome.questions):
            return None
        failures = []
        for question in self._outcome.questions:
            # Its search starts from the file that makes the call, which may be either of these.
            for caller in filter(None, (self._image, self._consulted)):
                process = self._layout.process.fork()
                lazy = bool(question.flags & RTLD_LAZY)
                load = process.dlopen(question.name, caller=caller.loaded, lazy=lazy)
                if not load.failed or question.flags & RTLD_NOLOAD:
                    return None
                failures.append(OpenFailed(process, load))
        found = next((failure for failure in failures if failure.load.root), failures[0])
        return self._death(found, not self._load.hostless)


def _is_guard(loader: Image, address: int) -> bool:
    """On aarch64 the loader holds the random words that protect the stack. Any value will do."""
    return address in map(loader.address_of, ("__stack_chk_guard", "__pointer_chk_guard"))


def _is_copy_of_a_runtimes(image: Image, address: int) -> bool:
    """A program holds its own copy of each variable that it takes from libc, such as stderr."""
    file = image.loaded.file
    copies = file.symbols.select(types=VARIABLES) if file.is_program else ()
    offset = address - image.base
    return any(
        ((s.version or "").startswith("GLIBC") or s.name in _OF_MUSL)
        and 0 <= offset - s.value < s.size
        for s in copies
    )
