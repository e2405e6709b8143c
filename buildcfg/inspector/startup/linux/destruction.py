"""Globals that two files build at one address, and what destroying them twice does.

When two files define one exported variable, the loader gives both the first definition. Each
file's initialiser still constructs it and registers its destructor for the exit.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf import Symbol
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import Image
from buildcfg.inspector.startup.linux.libc.state import Destructor
from buildcfg.inspector.startup.outcome import Outcome

_STEPS = 20_000_000
_SURVEY_DEPTH = 10  # unoptimised library code takes many calls to reach `free`


class DoubleDestruction(NamedTuple):
    first: Image
    second: Image
    holder: Image | None
    variable: Symbol | None
    failure: Outcome | None  # None: it survives, but only because it holds no heap memory yet


class Destruction:
    def __init__(self, guest: LinuxGuest) -> None:
        self._guest = guest
        self._layout = guest.layout
        self._destructors_seen = self._bindings_seen = 0
        self._by_argument: dict[int, Destructor] = {}
        self._without_argument: defaultdict[Image, list[Destructor]] = defaultdict(list)
        self._definers: defaultdict[int, dict[Image, None]] = defaultdict(dict)
        self._touched: dict[Destructor, set[int]] = {}
        self._judged: set[tuple[int, Image]] = set()

    def examine_new(self) -> Iterator[DoubleDestruction]:
        for address, earlier, later in [*self._pairs_by_argument(), *self._pairs_by_use()]:
            if (address, later.image) in self._judged:
                continue
            self._judged.add((address, later.image))
            if twice := self._destroy_twice(address, earlier, later):
                yield twice

    def _pairs_by_argument(self) -> Iterator[tuple[int, Destructor, Destructor]]:
        new = self._guest.destructors[self._destructors_seen :]
        self._destructors_seen += len(new)
        for destructor in new:
            address = destructor.argument
            if not address:
                self._without_argument[destructor.image].append(destructor)
                continue
            earlier = self._by_argument.setdefault(address, destructor)
            if earlier.image is not destructor.image and self._layout.image_at(address):
                yield address, earlier, destructor

    def _pairs_by_use(self) -> Iterator[tuple[int, Destructor, Destructor]]:
        """Destructors of arrays, and C's, take no address, so trace the memory that they use."""
        new = self._layout.foreign_bindings[self._bindings_seen :]
        self._bindings_seen += len(new)
        for binding in new:
            symbol, holder = binding.symbol, binding.definer
            if not (binding.merges_variables and holder.loaded.file.is_mutable(symbol.value)):
                continue
            definers = self._definers[binding.address]
            definers.setdefault(holder)
            if binding.user in definers or binding.user.loaded.file.is_program:
                continue
            definers[binding.user] = None
            words = range(binding.address & ~7, binding.address + symbol.size, 8)
            if later := self._destructor_of(binding.user, words):
                others = (self._destructor_of(i, words) for i in definers if i is not binding.user)
                if earlier := next(filter(None, others), None):
                    yield binding.address, earlier, later

    def _destructor_of(self, image: Image, words: range) -> Destructor | None:
        finalisers = [Destructor(function, 0, image) for function in self._guest.finalisers(image)]
        for destructor in [*self._without_argument[image], *finalisers]:
            if destructor not in self._touched:
                with self._guest.tracing() as uses:
                    self._run(destructor)
                self._guest.roll_back()
                self._touched[destructor] = set(uses)
            if any(word in words for word in self._touched[destructor]):
                return destructor
        return None

    def _run(self, destructor: Destructor) -> Outcome:
        function, argument, image = destructor
        return self._guest.call(image, function, (argument,), _STEPS)

    def _destroy_twice(
        self, address: int, earlier: Destructor, later: Destructor
    ) -> DoubleDestruction | None:
        guest = self._guest
        try:
            # The control: each destructor must be able to do its job once.
            if not self._run(earlier).returned:
                return None
            guest.roll_back()
            releases = guest.machine.releases()
            if not self._run(later).returned:
                return None
            again = self._run(earlier)
        finally:
            guest.roll_back()
        if not again.fatal:
            # A destructor that freed memory and survived a second call clears its pointers: safe.
            idle = again.returned and guest.machine.releases() == releases
            if not (idle and later.argument and self._can_free(later)):
                return None
        holder = self._layout.image_at(address)
        variable = holder.variable_at(address) if holder else None
        return DoubleDestruction(
            earlier.image, later.image, holder, variable, again if again.fatal else None
        )

    def _can_free(self, destructor: Destructor) -> bool:
        functions, _ = self._guest.survey(destructor.function, None, _SURVEY_DEPTH)
        return not self._guest.state.deallocators.isdisjoint(functions)
