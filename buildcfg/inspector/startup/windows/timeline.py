"""Takes an x64 Windows process through its loads."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from buildcfg.inspector.loader.windows import DllLoad, WindowsProcess, WindowsSystem
from buildcfg.inspector.startup.control import Clash, Control, replay
from buildcfg.inspector.startup.guest import Guest, Initialiser
from buildcfg.inspector.startup.outcome import Outcome, Reason
from buildcfg.inspector.startup.selection import FULL_STEPS, TRIAL_STEPS, InitialiserSelection
from buildcfg.inspector.startup.space import TooLarge
from buildcfg.inspector.startup.timeline import Moment, StartupResult, Timeline
from buildcfg.inspector.startup.windows.guest import WindowsGuest
from buildcfg.inspector.startup.windows.keys import key_in_both
from buildcfg.inspector.startup.windows.layout import PeModule, WindowsSpace

_SURVEY_DEPTH = 2
MOST_REPEATED, _ALWAYS_REPEATED = 50_000, 300  # initialisers, in one inspection and in one load
_MOST_WORDS = 4096
_LARGEST_TRACED = 4 << 20  # of code
_FAILURES_TO_HALVE, _SHORTEST_TRIAL = 64, 2500

# The registry of a clash is known by the module that holds it.
WindowsClash = Clash[PeModule, PeModule]


class FailedStart(NamedTuple):
    module: PeModule
    outcome: Outcome
    consulted: PeModule | None  # the other module whose data it used most


@dataclass
class WindowsResult(StartupResult[PeModule, PeModule]):
    death: FailedStart | None = None


@dataclass
class Work:
    """What the constructors and the DllMain of one module did to its own data."""

    private: set[int] = field(default_factory=set)  # the words that they wrote
    shared: set[int] = field(default_factory=set)  # the same, for those that `reaches_out` is about
    strings: set[bytes] = field(default_factory=set)
    reaches_out: bool = False  # one used another module's data
    is_known: bool = True  # all of them returned


class WindowsControl(Control[PeModule, PeModule]):
    def __init__(
        self,
        layout: WindowsSpace,
        earlier: Sequence[Initialiser[PeModule]],
        failing: Initialiser[PeModule],
    ) -> None:
        super().__init__(earlier, failing)
        self._layout = layout

    def _new_guest(self) -> WindowsGuest:
        return WindowsGuest(self._layout)

    def find_clash(
        self, outcome: Outcome, likely: Initialiser[PeModule] | None = None
    ) -> WindowsClash | None:
        clash = super().find_clash(outcome, likely)
        if clash is None or clash.key:
            return clash
        guest = replay(self._new_guest(), self._earlier)
        guest.start(self._failing, FULL_STEPS)
        in_hand = guest.texts_in_hand(clash.second)
        _, named = guest.survey(self._failing.address, clash.second, _SURVEY_DEPTH)
        return replace(clash, key=key_in_both(clash, [*in_hand, *sorted(named)]))

    def _registry(
        self, pair: tuple[PeModule, PeModule], first: Mapping[int, bool], second: Mapping[int, bool]
    ) -> PeModule | None:
        shared = sorted(first.keys() & second.keys())
        written = _holders(self._layout, [address for address in shared if first[address]])
        # A registry on the heap shows only as a pointer that both read.
        return next(iter(written or _holders(self._layout, shared)), None)


def _holders(layout: WindowsSpace, addresses: Sequence[int]) -> list[PeModule]:
    """Those with the most words of state come first."""
    modules = ((layout.image_at(address), address) for address in addresses)
    counts = Counter(m for m, at in modules if m and not m.is_runtime and m.holds_state(at))
    return [module for module, _ in counts.most_common()]


class _EarlierProcesses:
    """Each file of a folder starts a process of its own, and large DLLs start again in each."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}  # of initialisers, by path
        self._repeated = 0
        self.tables: set[tuple[str, int]] = set()  # initialisers that use too much data to trace

    def admits(self, load: DllLoad) -> bool:
        again = sum(self._counts.get(each.path, 0) for each in load.objects)
        self._repeated += again
        return again <= _ALWAYS_REPEATED or self._repeated <= MOST_REPEATED

    def note(self, initialisers: Iterable[Initialiser[PeModule]]) -> None:
        self._counts |= Counter(each.image.loaded.path for each in initialisers)


_HISTORIES: WeakKeyDictionary[WindowsSystem, _EarlierProcesses] = WeakKeyDictionary()


class WindowsTimeline(Timeline[PeModule, PeModule]):
    layout: WindowsSpace
    _result: WindowsResult

    def __init__(self, process: WindowsProcess) -> None:
        super().__init__(WindowsSpace(process))
        self._results: dict[DllLoad, WindowsResult] = {}
        self._parts: tuple[WindowsGuest, InitialiserSelection[PeModule]] | None = None
        self.work: dict[PeModule, Work] = {}  # of each module that is small enough
        self._history = _HISTORIES.setdefault(process.system, _EarlierProcesses())
        self._load = process.loads[0]  # the one that is being interpreted

    def result_of(self, load: DllLoad) -> WindowsResult:
        """Every load that the loader accepts must be asked for, in order."""
        if load not in self._results:
            self._load = load
            self._result = self._results[load] = WindowsResult()
            if not (self._given_up or self.layout.process.loads[0].failed):
                self._advance(load)
        return self._results[load]

    def _advance(self, load: DllLoad) -> None:
        if not self._history.admits(load):
            self._given_up = True
            self._result.unchecked.append(
                f"start-up code of {load.requested}: its DLLs' initialisers have been run for "
                "many other files already; inspect it alone"
            )
            return
        try:
            for loaded in load.objects:
                self.layout.add(loaded)
        except TooLarge as problem:
            self._give_up(problem)
            return
        if self._parts is None:
            guest = self._new_guest()
            self._parts = guest, InitialiserSelection(guest)
        guest, selection = self._parts
        guest.map_new_images()
        modules = [m for loaded in load.initialisation_order if (m := self.layout.image_of(loaded))]
        before = len(self._rank)
        self._run_load(guest, selection, modules)
        self._history.note(itertools.islice(self._rank, before, None))
        self._result.unchecked += self._unchecked(modules, selection)

    @property
    def guest(self) -> WindowsGuest | None:
        return self._parts[0] if self._parts and not self._given_up else None

    def _initialise(
        self, guest: Guest[PeModule], initialiser: Initialiser[PeModule], steps: int
    ) -> Outcome:
        module = initialiser.image
        if initialiser.is_setup or module.is_runtime or module.code_size > _LARGEST_TRACED:
            return super()._initialise(guest, initialiser, steps)
        place = (module.loaded.path, initialiser.position)
        with (
            nullcontext(dict[int, bool]())
            if place in self._history.tables
            else guest.tracing() as uses
        ):
            outcome = super()._initialise(guest, initialiser, steps)
        if len(uses) > _MOST_WORDS:
            self._history.tables.add(place)
            uses.clear()
        work = self.work.setdefault(module, Work())
        work.strings.update(outcome.strings)
        work.is_known &= outcome.returned
        own = range(module.start, module.end)
        reaches_out = _holders(self.layout, [at for at in uses if at not in own])
        written = work.shared if reaches_out else work.private
        written.update(at for at, is_written in uses.items() if is_written and at in own)
        work.reaches_out |= bool(reaches_out) or place in self._history.tables
        return outcome

    def _new_guest(self) -> WindowsGuest:
        return WindowsGuest(self.layout)

    def _control(
        self, earlier: Sequence[Initialiser[PeModule]], failing: Initialiser[PeModule]
    ) -> WindowsControl:
        return WindowsControl(self.layout, earlier, failing)

    def _inquest(
        self, moment: Moment[PeModule], failing: Initialiser[PeModule], outcome: Outcome
    ) -> FailedStart | None:
        """A death counts only if it used nothing that the real process might have otherwise."""
        module, load = failing.image, self._load
        if not outcome.fatal or outcome.guessed or outcome.questions or module.is_runtime:
            return None
        if outcome.reason is Reason.EXIT and outcome.detail == 0:
            return None
        assert self._parts is not None
        guest = self._parts[0]
        with guest.tracing() as uses:
            guest.rehearse(failing, FULL_STEPS)
        others = [each for each in _holders(self.layout, sorted(uses)) if each is not module]
        # A host's own code runs before it loads a DLL, and may have set up anything that was there.
        if any(load.hostless or each.loaded not in load.objects for each in others):
            return None
        related = {module.loaded, *module.loaded.dependencies, *(each.loaded for each in others)}
        if any(each.loaded in related for each in moment.unfinished):
            return None
        if not moment.unsure.isdisjoint([module, *others]):
            return None
        return FailedStart(module, outcome, next(iter(others), None))

    def _trial_steps(self, selection: InitialiserSelection[PeModule]) -> int:
        """GCC makes one initialiser of a source file, and MSVC one of each variable.

        A giant thus has thousands of long ones, so the trials get shorter as more of them fail.
        """
        return max(TRIAL_STEPS >> len(selection.set_aside) // _FAILURES_TO_HALVE, _SHORTEST_TRIAL)
