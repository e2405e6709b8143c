"""Takes a Linux process through its loads."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from buildcfg.inspector.loader import Load, LoadedObject, Process
from buildcfg.inspector.startup.guest import Initialiser
from buildcfg.inspector.startup.linux.control import LinuxControl
from buildcfg.inspector.startup.linux.destruction import Destruction, DoubleDestruction
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.known_loads import KnownLoads
from buildcfg.inspector.startup.linux.layout import AddressSpace, Image
from buildcfg.inspector.startup.linux.registry import Registry
from buildcfg.inspector.startup.outcome import Outcome, Question, Reason, Topic
from buildcfg.inspector.startup.selection import TRIAL_STEPS, InitialiserSelection
from buildcfg.inspector.startup.space import TooLarge
from buildcfg.inspector.startup.timeline import Moment, StartupResult, Timeline

if TYPE_CHECKING:
    from buildcfg.inspector.startup.linux.deaths import Death


@dataclass
class LinuxResult(StartupResult[Image, Registry]):
    death: "Death | None" = None
    destroyed_twice: list[DoubleDestruction] = field(default_factory=list)
    opened: list[tuple[LoadedObject, Question]] = field(default_factory=list)  # calls of dlopen


class LinuxTimeline(Timeline[Image, Registry]):
    layout: AddressSpace
    _result: LinuxResult

    def __init__(self, process: Process) -> None:
        super().__init__(AddressSpace(process))
        self._results: dict[Load, LinuxResult] = {}
        self._parts: tuple[LinuxGuest, InitialiserSelection[Image], Destruction] | None = None
        self._load = process.loads[0]  # the one that is being interpreted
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
    def guest(self) -> LinuxGuest | None:
        self._catch_up()
        return self._parts[0] if self._parts and not self._given_up else None

    def result_of(self, load: Load) -> LinuxResult:
        """Every load that the loader accepts must be asked for, in order."""
        if load not in self._results:
            self._results[load] = LinuxResult()
            # A process that cannot start runs no initialiser at all.
            if not (self._given_up or self.layout.process.loads[0].failed):
                self._recall_or_advance(load, self._results[load])
        return self._results[load]

    def _recall_or_advance(self, load: Load, result: LinuxResult) -> None:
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
            self._advance(load, global_scope, LinuxResult())
        process.variables = present

    def _advance(self, load: Load, global_scope: list[LoadedObject], result: LinuxResult) -> None:
        self._load, self.layout.global_scope, self._result = load, global_scope, result
        try:
            for loaded in load.objects:
                self.layout.add(loaded)
        except TooLarge as problem:
            self._give_up(problem)
            return
        if self._parts is None:
            guest = self._new_guest()
            self._parts = guest, InitialiserSelection(guest), Destruction(guest)
        guest, selection, destruction = self._parts
        guest.map_new_images()
        images = [i for loaded in load.initialisation_order if (i := self.layout.image_of(loaded))]
        self._run_load(guest, selection, images)
        if not load.is_startup and images and images[-1].loaded is load.root:
            self._try_entry_point(guest, selection, images[-1])
        result.destroyed_twice += destruction.examine_new()
        result.unchecked += self._unchecked(images, selection)

    def _try_entry_point(
        self, guest: LinuxGuest, selection: InitialiserSelection[Image], image: Image
    ) -> None:
        """A Python module's own code runs until it needs the interpreter, which has not started."""
        address = image.address_of(f"PyInit_{image.loaded.name.partition('.')[0]}")
        if address is None:
            return
        entry = Initialiser(image, -1, address)
        outcome = guest.rehearse(entry, TRIAL_STEPS)
        gave_up = outcome.reason in (Reason.ABORT, Reason.EXIT) and outcome.questions
        if gave_up or outcome.reason is Reason.UNKNOWN_INSTRUCTION:
            self._really_dies(selection, entry, outcome)

    def _new_guest(self) -> LinuxGuest:
        return LinuxGuest(self.layout)

    def _control(
        self, earlier: Sequence[Initialiser[Image]], failing: Initialiser[Image]
    ) -> LinuxControl:
        return LinuxControl(self.layout, earlier, failing)

    def _inquest(
        self, moment: Moment[Image], failing: Initialiser[Image], outcome: Outcome
    ) -> "Death | None":
        # Imported late: in healthy software hardly an initialiser fails.
        from buildcfg.inspector.startup.linux.deaths import Inquest

        assert self._parts is not None
        return Inquest(self._parts[0], self._load, moment, failing, outcome).verdict()

    def _note_return(self, initialiser: Initialiser[Image], outcome: Outcome) -> None:
        calls = (q for q in outcome.questions if q.topic is Topic.DLOPEN)
        self._result.opened += ((initialiser.image.loaded, call) for call in calls)
