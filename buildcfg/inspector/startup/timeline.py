"""Takes an x86-64 process through its loads, interpreting the initialisers of each."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from buildcfg.inspector.loader import Load, LoadedObject, Process
from buildcfg.inspector.startup import keys
from buildcfg.inspector.startup.control import Clash, Control, replay
from buildcfg.inspector.startup.destruction import Destruction, DoubleDestruction
from buildcfg.inspector.startup.guest import Guest, Initialiser
from buildcfg.inspector.startup.known_loads import KnownLoads
from buildcfg.inspector.startup.layout import AddressSpace, Image, TooLarge
from buildcfg.inspector.startup.outcome import Outcome, Question, Reason, Topic
from buildcfg.inspector.startup.selection import (
    FULL_STEPS,
    TRIAL_STEPS,
    InitialiserSelection,
    is_giant,
)
from buildcfg.report.wording import count

if TYPE_CHECKING:
    from buildcfg.inspector.startup.deaths import Death

STEPS_PER_LOAD = 1_000_000_000
_CONTROLS_PER_FILE = 8


@dataclass
class StartupResult:
    """What the initialisers of one load did."""

    clashes: list[Clash] = field(default_factory=list)
    # By a clash's second file: the keys of its later initialisers, which would fail too.
    further_keys: dict[Image, list[str]] = field(default_factory=dict)
    destroyed_twice: list[DoubleDestruction] = field(default_factory=list)
    death: "Death | None" = None  # the first, of those that no repeated key explains
    opened: list[tuple[LoadedObject, Question]] = field(default_factory=list)  # calls of dlopen
    unchecked: list[str] = field(default_factory=list)


class Timeline:
    def __init__(self, process: Process) -> None:
        self.layout = AddressSpace(process)
        self._results: dict[Load, StartupResult] = {}
        self._parts: tuple[Guest, InitialiserSelection, Destruction] | None = None
        self._given_up = False
        self._load = process.loads[0]  # the one that is being interpreted
        self._rank: dict[Initialiser, int] = {}  # in the loader's order
        self._returned: set[Initialiser] = set()
        self._abandoned: dict[Initialiser, str] = {}
        self._unsure: set[Image] = set()  # an initialiser of theirs got a made-up answer
        self._pending: deque[Initialiser] = deque()  # the rest of the current load's
        self._controls: Counter[Image] = Counter()
        self._inquests: Counter[Image] = Counter()
        self._steps_left = 0
        self._known = KnownLoads(process)
        # Loads that an earlier run found uneventful, each with the scope and variables of its time.
        self._put_off: deque[tuple[Load, list[LoadedObject], Mapping[str, str]]] = deque()

    @property
    def tally(self) -> dict[str, int]:
        """How many initialisers were run, skipped by choice, and abandoned."""
        self._catch_up()
        skipped = len(self._parts[1].set_aside) if self._parts else 0
        abandoned = len(self._abandoned)
        run = len(self._rank) - skipped - abandoned
        return {"run": run, "skipped": skipped, "abandoned": abandoned}

    @property
    def is_going(self) -> bool:
        """Whether there is a guest, which it is cheaper to ask than for the guest itself."""
        return bool(self._parts or self._put_off) and not self._given_up

    @property
    def guest(self) -> Guest | None:
        self._catch_up()
        return self._parts[0] if self._parts and not self._given_up else None

    def result_of(self, load: Load) -> StartupResult:
        """Every load that the loader accepts must be asked for, in order."""
        if load not in self._results:
            self._results[load] = StartupResult()
            # A process that cannot start runs no initialiser at all.
            if not (self._given_up or self.layout.process.loads[0].failed):
                self._recall_or_advance(load, self._results[load])
        return self._results[load]

    def _recall_or_advance(self, load: Load, result: StartupResult) -> None:
        global_scope = list(self.layout.process.global_scope)
        if known := self._known.next(load):
            result.opened, result.unchecked = known
            self._put_off.append((load, global_scope, self.layout.process.variables))
            return
        self._catch_up()
        self._advance(load, global_scope, result)
        if not (result.clashes or result.destroyed_twice or result.death or self._given_up):
            self._known.keep(load, result.opened, result.unchecked)

    def _catch_up(self) -> None:
        process = self.layout.process
        present = process.variables
        while self._put_off:
            load, global_scope, process.variables = self._put_off.popleft()
            self._advance(load, global_scope, StartupResult())
        process.variables = present

    def _advance(self, load: Load, global_scope: list[LoadedObject], result: StartupResult) -> None:
        self._load, self.layout.global_scope = load, global_scope
        if reason := self._map(load):
            self._given_up = True
            result.unchecked.append(
                f"start-up code (duplicate registrations and globals): {reason}"
            )
            return
        if self._parts is None:
            guest = Guest(self.layout)
            self._parts = guest, InitialiserSelection(guest), Destruction(guest)
        guest, selection, destruction = self._parts
        guest.map_new_images()
        self._steps_left = STEPS_PER_LOAD
        images = [i for loaded in load.initialisation_order if (i := self.layout.image_of(loaded))]
        self._pending += (each for image in images for each in guest.initialisers(image))
        while self._pending:
            initialiser = self._pending.popleft()
            self._rank[initialiser] = len(self._rank)
            self._run_in_turn(guest, selection, initialiser, result)
        for initialiser, steps in selection.choose():
            if not result.clashes:
                self._run_late(guest, selection, initialiser, steps, result)
        if not load.is_startup and images and images[-1].loaded is load.root:
            self._try_entry_point(guest, selection, images[-1], result)
        result.destroyed_twice += destruction.examine_new()
        result.unchecked += self._unchecked(images, selection)

    def _map(self, load: Load) -> str | None:
        """Why the load cannot be interpreted, if so."""
        try:
            for loaded in load.objects:
                self.layout.add(loaded)
        except TooLarge as problem:
            return f"{problem} asks for more address space than the interpreter has"
        return None

    def _initialise(self, guest: Guest, initialiser: Initialiser, steps: int) -> Outcome:
        outcome = guest.initialise(initialiser, max(min(steps, self._steps_left), 0))
        self._steps_left -= outcome.steps
        if outcome.returned:
            self._returned.add(initialiser)
            if outcome.questions or outcome.guessed:
                self._unsure.add(initialiser.image)
        return outcome

    def _run_in_turn(
        self,
        guest: Guest,
        selection: InitialiserSelection,
        initialiser: Initialiser,
        result: StartupResult,
    ) -> None:
        image = initialiser.image
        giant = is_giant(image)
        if giant and selection.is_known_to_be_long(initialiser):
            selection.put_aside(initialiser)
            return
        outcome = self._initialise(guest, initialiser, TRIAL_STEPS if giant else FULL_STEPS)
        if outcome.returned:
            calls = (q for q in outcome.questions if q.topic is Topic.DLOPEN)
            result.opened += ((image.loaded, call) for call in calls)
            if not (giant or image.is_runtime):
                selection.note(initialiser, outcome.strings)
        elif giant and not _looks_repeated(outcome, image):
            if not self._really_dies(guest, selection, initialiser, outcome, result):
                # If it failed, it probably depends on another initialiser that was set aside.
                selection.put_aside(initialiser, outcome.strings)
        elif not (
            (outcome.fatal and self._explain(initialiser, outcome, result))
            or self._really_dies(guest, selection, initialiser, outcome, result)
        ):
            self._abandoned[initialiser] = self._why(outcome)

    def _try_entry_point(
        self, guest: Guest, selection: InitialiserSelection, image: Image, result: StartupResult
    ) -> None:
        """A Python module's own code runs until it needs the interpreter, which has not started."""
        address = image.address_of(f"PyInit_{image.loaded.name.partition('.')[0]}")
        if address is None:
            return
        entry = Initialiser(image, -1, address)
        outcome = guest.rehearse(entry, TRIAL_STEPS)
        gave_up = outcome.reason in (Reason.ABORT, Reason.EXIT) and outcome.questions
        if gave_up or outcome.reason is Reason.UNKNOWN_INSTRUCTION:
            self._really_dies(guest, selection, entry, outcome, result)

    def _really_dies(
        self,
        guest: Guest,
        selection: InitialiserSelection,
        failing: Initialiser,
        outcome: Outcome,
        result: StartupResult,
    ) -> bool:
        if not (outcome.fatal or outcome.reason is Reason.UNKNOWN_INSTRUCTION):
            return False
        if result.death or result.clashes or self._inquests[failing.image] >= _CONTROLS_PER_FILE:
            return False
        self._inquests[failing.image] += 1
        # Imported late: in healthy software hardly an initialiser fails.
        from buildcfg.inspector.startup.deaths import Inquest, Moment

        unfinished = {each.image for each in (*self._abandoned, *selection.set_aside)}
        moment = Moment(self._load, self._before(failing), self._pending, unfinished, self._unsure)
        result.death = Inquest(guest, moment, failing, outcome).verdict()
        return result.death is not None

    def _explain(self, failing: Initialiser, outcome: Outcome, result: StartupResult) -> bool:
        image = failing.image
        if any(clash.second is image and clash.repeats for clash in result.clashes):
            match = keys.printed_match(outcome, image.number)
            result.further_keys.setdefault(image, []).extend([match.text] if match else [])
            return True
        self._controls[image] += 1
        if self._controls[image] > _CONTROLS_PER_FILE and not _looks_repeated(outcome, image):
            return False
        clash = Control(self.layout, self._before(failing), failing).find_clash(outcome)
        result.clashes += [clash] if clash else []
        return clash is not None

    def _run_late(
        self,
        guest: Guest,
        selection: InitialiserSelection,
        late: Initialiser,
        steps: int,
        result: StartupResult,
    ) -> None:
        outcome = self._initialise(guest, late, steps)
        if outcome.returned:
            del selection.set_aside[late]
        elif _looks_repeated(outcome, late.image):
            # We ran it after its rival, so it failed in the rival's place. Replay the real order,
            # if need be with the initialisers that were set aside before it.
            before = [i for i in selection.set_aside if self._rank[i] < self._rank[late]]
            clash = self._replay_in_order(late, []) or self._replay_in_order(late, before)
            result.clashes += [clash] if clash else []

    def _replay_in_order(self, late: Initialiser, helpers: list[Initialiser]) -> Clash | None:
        order = sorted({*self._returned, *helpers, late}, key=self._rank.__getitem__)
        position = order.index(late)
        guest = replay(self.layout, order[:position])
        for at, initialiser in enumerate(order[position:], position):
            outcome = guest.initialise(initialiser, FULL_STEPS)
            if _looks_repeated(outcome, initialiser.image):
                control = Control(self.layout, order[:at], initialiser)
                del guest  # free its memory before the control runs build their own
                return control.find_clash(outcome, None if initialiser is late else late)
            if initialiser is late and not outcome.returned:
                break
        return None

    def _before(self, initialiser: Initialiser) -> list[Initialiser]:
        return [i for i in self._rank if i in self._returned and i is not initialiser]

    def _why(self, outcome: Outcome) -> str:
        if outcome.reason is Reason.WAITS:
            return str(outcome.reason)
        if not outcome.fatal:
            return f"{outcome.reason} near {self.layout.describe(outcome.address)}"
        said = keys.message_of(outcome).partition("\n")[0][:120]
        return f"{outcome.reason} that may be due to the simulation" + (f": {said}" if said else "")

    def _unchecked(self, images: list[Image], selection: InitialiserSelection) -> list[str]:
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


def _looks_repeated(outcome: Outcome, image: Image) -> bool:
    if not outcome.fatal:
        return False
    rival = any(len(match.owners | {image.number}) > 1 for match in outcome.matches[:1])
    return keys.speaks_of_repetition(outcome) or (rival and not outcome.output)
