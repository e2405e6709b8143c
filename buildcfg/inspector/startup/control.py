"""Control runs, which show whether a failure needs two files or is a flaw in our emulation.

The failing file's initialisers are replayed in a new guest, first alone. If they fail there in the
same way, no other file is to blame. Otherwise a binary search over the earlier initialisers finds
the one that brings the failure about.
"""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from buildcfg.inspector.startup import keys
from buildcfg.inspector.startup.guest import Guest, Initialiser
from buildcfg.inspector.startup.outcome import DELIBERATE, Outcome, Question
from buildcfg.inspector.startup.selection import FULL_STEPS
from buildcfg.inspector.startup.space import AnImage

AGuest = TypeVar("AGuest", bound=Guest[Any])
ARegistry = TypeVar("ARegistry")  # how a system says what two files share


class Passes(Enum):
    """The control run in which the failing initialiser succeeds."""

    WITHOUT_PARTNER = auto()  # one initialiser of the first file is left out
    WITH_OWN_COPY = auto()  # it keeps its own copy of each variable that both files define
    NEVER = auto()  # without the partner it only fails differently


@dataclass(frozen=True)
class Clash(Generic[AnImage, ARegistry]):
    first: AnImage
    second: AnImage  # whose initialiser dies
    outcome: Outcome
    key: str | None
    passes: Passes
    repeats: bool  # there is a sign of a repeated key, beyond the failure needing both files
    questions: tuple[Question, ...]  # asked of the outside world on the way
    registry: ARegistry | None


def replay(guest: AGuest, initialisers: Iterable[Initialiser[Any]]) -> AGuest:
    """`guest` is a new one."""
    for initialiser in initialisers:
        guest.initialise(initialiser, FULL_STEPS)
    return guest


class Control(ABC, Generic[AnImage, ARegistry]):
    """`earlier` holds the initialisers that returned before `failing`, in the loader's order."""

    def __init__(self, earlier: Sequence[Initialiser[AnImage]], failing: Initialiser[AnImage]):
        self._failing = failing
        self._earlier = earlier
        self._suspects = [
            i for i in earlier if i.image is not failing.image and not i.image.is_runtime
        ]

    @abstractmethod
    def _new_guest(self) -> Guest[AnImage]: ...

    @abstractmethod
    def _registry(
        self, pair: tuple[AnImage, AnImage], first: Mapping[int, bool], second: Mapping[int, bool]
    ) -> ARegistry | None:
        """`first` and `second` hold the words that each used, and whether it wrote them."""

    def _clash_of_definitions(self, outcome: Outcome) -> Clash[AnImage, ARegistry] | None:
        """Only a loader that merges two files' variables can cause one."""
        return None

    def _without(self, left_out: Iterable[Initialiser[AnImage]]) -> list[Initialiser[AnImage]]:
        dropped = set(left_out)
        return [initialiser for initialiser in self._earlier if initialiser not in dropped]

    def _outcome_without(self, left_out: Iterable[Initialiser[AnImage]]) -> Outcome:
        return replay(self._new_guest(), self._without(left_out)).initialise(
            self._failing, FULL_STEPS
        )

    def find_clash(
        self, outcome: Outcome, likely: Initialiser[AnImage] | None = None
    ) -> Clash[AnImage, ARegistry] | None:
        """None where the failure is not shown to need a second file."""
        if likely and self._outcome_without([likely]).returned:
            return self._describe(outcome, likely, Passes.WITHOUT_PARTNER)
        last_needed, passes_without = self._search(outcome)
        if last_needed and passes_without:
            return self._describe(outcome, last_needed, Passes.WITHOUT_PARTNER)
        if not keys.speaks_of_repetition(outcome):
            return None
        return self._clash_of_definitions(outcome) or (
            last_needed and self._clash_with_dependency(outcome, last_needed)
        )

    def _search(self, outcome: Outcome) -> tuple[Initialiser[AnImage] | None, bool]:
        """The last initialiser that the failure needs, and whether the run succeeds without it."""
        controls: dict[int, Outcome] = {}

        def fails_after(count: int) -> bool:
            controls[count] = self._outcome_without(self._suspects[count:])
            return controls[count].same_failure(outcome)

        if not self._suspects or fails_after(0):
            return None, False
        needed = bisect.bisect_left(range(len(self._suspects)), True, lo=1, key=fails_after)
        return self._suspects[needed - 1], controls[needed - 1].returned

    def _clash_with_dependency(
        self, outcome: Outcome, last_needed: Initialiser[AnImage]
    ) -> Clash[AnImage, ARegistry] | None:
        """The partner may also build the registry, or a second key may be repeated too.

        No control passes then, so the message and the comparison must both show the repeat.
        """
        match = keys.printed_match(outcome, self._failing.image.number)
        owners = match.owners if match else frozenset()
        owned = [i for i in self._suspects if i.image.number in owners]
        partner = owned[-1] if owned and last_needed not in owned else last_needed
        return self._describe(outcome, partner, Passes.NEVER)

    def _describe(
        self, outcome: Outcome, partner: Initialiser[AnImage], passes: Passes
    ) -> Clash[AnImage, ARegistry] | None:
        first, second = partner.image, self._failing.image
        printed = keys.printed_match(outcome, second.number)
        match = printed or keys.silent_match(outcome, first.number)
        key = printed.text if printed else keys.quoted_key(outcome) or (match and match.text)
        said = keys.speaks_of_repetition(outcome)
        if passes is Passes.WITHOUT_PARTNER:
            repeats = said or printed is not None or self._fails_in_reverse(partner)
        else:
            repeats = said and match is not None
        if not (repeats or said) and not (match and outcome.reason in DELIBERATE):
            return None
        registry, asked_first = self._trace(partner)
        asked_second = [q for q in outcome.questions if match is None or q.step < match.step]
        questions = (*asked_first, *asked_second)
        return Clash(first, second, outcome, key, passes, repeats, questions, registry)

    def _fails_in_reverse(self, partner: Initialiser[AnImage]) -> bool:
        """If two initialisers register one key, swapping them makes the other one fail."""
        guest = replay(self._new_guest(), [*self._without([partner]), self._failing])
        return guest.initialise(partner, FULL_STEPS).fatal

    def _trace(
        self, partner: Initialiser[AnImage]
    ) -> tuple[ARegistry | None, tuple[Question, ...]]:
        position = self._earlier.index(partner)
        guest = replay(self._new_guest(), self._earlier[:position])
        with guest.tracing() as first_uses:
            questions = guest.initialise(partner, FULL_STEPS).questions
        for initialiser in self._earlier[position + 1 :]:
            guest.initialise(initialiser, FULL_STEPS)
        with guest.tracing() as second_uses:
            guest.initialise(self._failing, FULL_STEPS)
        pair = (partner.image, self._failing.image)
        return self._registry(pair, first_uses, second_uses), questions
