"""Takes a process through its loads, interpreting the initialisers of each."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

from buildcfg.inspector.startup import keys
from buildcfg.inspector.startup.control import ARegistry, Clash, Control, replay
from buildcfg.inspector.startup.guest import Guest, Initialiser
from buildcfg.inspector.startup.outcome import Outcome, Reason
from buildcfg.inspector.startup.selection import (
    FULL_STEPS,
    TRIAL_STEPS,
    InitialiserSelection,
    is_giant,
)
from buildcfg.inspector.startup.space import AnImage, MappedFile, Space, TooLarge
from buildcfg.report.wording import count

STEPS_PER_LOAD = 1_000_000_000
_CONTROLS_PER_FILE = 8


@dataclass
class StartupResult(Generic[AnImage, ARegistry]):
    """What the initialisers of one load did."""

    clashes: list[Clash[AnImage, ARegistry]] = field(default_factory=list)
    # By a clash's second file: the keys of its later initialisers, which would fail too.
    further_keys: dict[AnImage, list[str]] = field(default_factory=dict)
    death: object = None  # the first, of those that no repeated key explains
    unchecked: list[str] = field(default_factory=list)


class Moment(NamedTuple, Generic[AnImage]):
    """Where the process stands when an initialiser starts."""

    earlier: Sequence[Initialiser[AnImage]]  # those that returned
    later: Sequence[Initialiser[AnImage]]  # the rest of this load's
    unfinished: Set[AnImage]  # an initialiser of theirs was abandoned or set aside
    unsure: Set[AnImage]  # an initialiser of theirs got a made-up answer


class Timeline(ABC, Generic[AnImage, ARegistry]):
    _result: StartupResult[AnImage, ARegistry]  # of the load that is being interpreted

    def __init__(self, layout: Space[AnImage]) -> None:
        self.layout = layout
        self._given_up = False
        self._rank: dict[Initialiser[AnImage], int] = {}  # in the loader's order
        self._returned: set[Initialiser[AnImage]] = set()
        self._abandoned: dict[Initialiser[AnImage], str] = {}
        self._unsure: set[AnImage] = set()  # an initialiser of theirs got a made-up answer
        self._pending: deque[Initialiser[AnImage]] = deque()  # the rest of the current load's
        self._controls: Counter[AnImage] = Counter()
        self._inquests: Counter[AnImage] = Counter()
        self._steps_left = 0

    # What differs between systems.

    @abstractmethod
    def _new_guest(self) -> Guest[AnImage]: ...

    @abstractmethod
    def _control(
        self, earlier: Sequence[Initialiser[AnImage]], failing: Initialiser[AnImage]
    ) -> Control[AnImage, ARegistry]: ...

    @abstractmethod
    def _inquest(
        self, moment: Moment[AnImage], failing: Initialiser[AnImage], outcome: Outcome
    ) -> object:
        """Why the real process would die too. None where the failure may be the simulation's."""

    def _trial_steps(self, selection: InitialiserSelection[AnImage]) -> int:
        return TRIAL_STEPS

    def _note_return(self, initialiser: Initialiser[AnImage], outcome: Outcome) -> None:
        """Called for each initialiser that returns in its turn."""
        return

    # Running.

    def _give_up(self, problem: TooLarge) -> None:
        self._given_up = True
        self._result.unchecked.append(
            "start-up code (duplicate registrations and globals): "
            f"{problem} asks for more address space than the interpreter has"
        )

    def _run_load(
        self, guest: Guest[AnImage], selection: InitialiserSelection[AnImage], images: list[AnImage]
    ) -> None:
        self._steps_left = STEPS_PER_LOAD
        self._pending += (each for image in images for each in guest.initialisers(image))
        while self._pending:
            initialiser = self._pending.popleft()
            self._rank[initialiser] = len(self._rank)
            self._run_in_turn(guest, selection, initialiser)
        for initialiser, steps in selection.choose():
            if not self._result.clashes:
                self._run_late(guest, selection, initialiser, steps)

    def _initialise(
        self, guest: Guest[AnImage], initialiser: Initialiser[AnImage], steps: int
    ) -> Outcome:
        outcome = guest.initialise(initialiser, max(min(steps, self._steps_left), 0))
        self._steps_left -= outcome.steps
        if outcome.returned:
            self._returned.add(initialiser)
            if outcome.questions or outcome.guessed:
                self._unsure.add(initialiser.image)
        return outcome

    def _run_in_turn(
        self,
        guest: Guest[AnImage],
        selection: InitialiserSelection[AnImage],
        initialiser: Initialiser[AnImage],
    ) -> None:
        image = initialiser.image
        giant = is_giant(image) and not initialiser.is_setup
        if giant and selection.is_known_to_be_long(initialiser):
            selection.put_aside(initialiser)
            return
        steps = self._trial_steps(selection) if giant else FULL_STEPS
        outcome = self._initialise(guest, initialiser, steps)
        if outcome.returned:
            self._note_return(initialiser, outcome)
            self._pending.extendleft(reversed(guest.revealed_by(initialiser)))
            if not (giant or image.is_runtime or initialiser.is_setup):
                selection.note(initialiser, outcome.strings)
        elif giant and not _looks_repeated(outcome, image):
            if not self._really_dies(selection, initialiser, outcome):
                # If it failed, it probably depends on another initialiser that was set aside.
                selection.put_aside(initialiser, outcome.strings)
        elif not (
            (outcome.fatal and self._explain(initialiser, outcome))
            or self._really_dies(selection, initialiser, outcome)
        ):
            self._abandoned[initialiser] = self._why(outcome)

    def _really_dies(
        self,
        selection: InitialiserSelection[AnImage],
        failing: Initialiser[AnImage],
        outcome: Outcome,
    ) -> bool:
        if not (outcome.fatal or outcome.reason is Reason.UNKNOWN_INSTRUCTION):
            return False
        if (
            self._result.death
            or self._result.clashes
            or self._inquests[failing.image] >= _CONTROLS_PER_FILE
        ):
            return False
        self._inquests[failing.image] += 1
        unfinished = {each.image for each in (*self._abandoned, *selection.set_aside)}
        moment = Moment(self._before(failing), self._pending, unfinished, self._unsure)
        self._result.death = self._inquest(moment, failing, outcome)
        return self._result.death is not None

    def _explain(self, failing: Initialiser[AnImage], outcome: Outcome) -> bool:
        image = failing.image
        if any(clash.second is image and clash.repeats for clash in self._result.clashes):
            match = keys.printed_match(outcome, image.number)
            self._result.further_keys.setdefault(image, []).extend([match.text] if match else [])
            return True
        self._controls[image] += 1
        if self._controls[image] > _CONTROLS_PER_FILE and not _looks_repeated(outcome, image):
            return False
        clash = self._control(self._before(failing), failing).find_clash(outcome)
        self._result.clashes += [clash] if clash else []
        return clash is not None

    def _run_late(
        self,
        guest: Guest[AnImage],
        selection: InitialiserSelection[AnImage],
        late: Initialiser[AnImage],
        steps: int,
    ) -> None:
        outcome = self._initialise(guest, late, steps)
        if outcome.returned:
            del selection.set_aside[late]
        elif _looks_repeated(outcome, late.image):
            # We ran it after its rival, so it failed in the rival's place. Replay the real order,
            # if need be with the initialisers that were set aside before it.
            before = [i for i in selection.set_aside if self._rank[i] < self._rank[late]]
            clash = self._replay_in_order(late, []) or self._replay_in_order(late, before)
            self._result.clashes += [clash] if clash else []

    def _replay_in_order(
        self, late: Initialiser[AnImage], helpers: list[Initialiser[AnImage]]
    ) -> Clash[AnImage, ARegistry] | None:
        order = sorted({*self._returned, *helpers, late}, key=self._rank.__getitem__)
        position = order.index(late)
        guest = replay(self._new_guest(), order[:position])
        for at, initialiser in enumerate(order[position:], position):
            outcome = guest.initialise(initialiser, FULL_STEPS)
            if _looks_repeated(outcome, initialiser.image):
                control = self._control(order[:at], initialiser)
                del guest  # free its memory before the control runs build their own
                return control.find_clash(outcome, None if initialiser is late else late)
            if initialiser is late and not outcome.returned:
                break
        return None

    def _before(self, initialiser: Initialiser[AnImage]) -> list[Initialiser[AnImage]]:
        return [i for i in self._rank if i in self._returned and i is not initialiser]

    def _why(self, outcome: Outcome) -> str:
        if outcome.reason is Reason.WAITS:
            return str(outcome.reason)
        if outcome.reason is Reason.UNMODELLED:
            return f"it uses {self.layout.describe(outcome.detail)}, which is {outcome.reason}"
        if not outcome.fatal:
            return f"{outcome.reason} near {self.layout.describe(outcome.address)}"
        said = keys.message_of(outcome).partition("\n")[0][:120]
        return f"{outcome.reason} that may be due to the simulation" + (f": {said}" if said else "")

    def _unchecked(
        self, images: list[AnImage], selection: InitialiserSelection[AnImage]
    ) -> list[str]:
        lines = []
        for image in images:
            path = image.loaded.path
            if skipped := sum(i.image is image for i in selection.set_aside):
                lines.append(
                    f"{count(skipped, 'long initialiser')} of {path}: "
                    "skipped, as no other file was seen to register one of their strings"
                )
            reasons = [why for i, why in self._abandoned.items() if i.image is image]
            if reasons:
                number = count(len(reasons), "initialiser")
                lines.append(f"{number} of {path}: abandoned and undone ({reasons[0]})")
        return lines


def _looks_repeated(outcome: Outcome, image: MappedFile) -> bool:
    if not outcome.fatal:
        return False
    rival = any(len(match.owners | {image.number}) > 1 for match in outcome.matches[:1])
    return keys.speaks_of_repetition(outcome) or (rival and not outcome.output)
