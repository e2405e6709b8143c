"""Control runs under glibc, whose loader can merge two files' variables."""

from collections.abc import Mapping, Sequence

from buildcfg.inspector.startup import keys
from buildcfg.inspector.startup.control import Clash, Control, Passes, replay
from buildcfg.inspector.startup.guest import Initialiser
from buildcfg.inspector.startup.linux.guest import LinuxGuest
from buildcfg.inspector.startup.linux.layout import AddressSpace, ForeignReference, Image
from buildcfg.inspector.startup.linux.registry import Registry, find_registry
from buildcfg.inspector.startup.outcome import Outcome
from buildcfg.inspector.startup.selection import FULL_STEPS

LinuxClash = Clash[Image, Registry]


class LinuxControl(Control[Image, Registry]):
    def __init__(
        self,
        layout: AddressSpace,
        earlier: Sequence[Initialiser[Image]],
        failing: Initialiser[Image],
    ) -> None:
        super().__init__(earlier, failing)
        self._layout = layout

    def _new_guest(self) -> LinuxGuest:
        return LinuxGuest(self._layout)

    def _registry(
        self, pair: tuple[Image, Image], first: Mapping[int, bool], second: Mapping[int, bool]
    ) -> Registry | None:
        return find_registry(self._layout, pair, first, second)

    def _clash_of_definitions(self, outcome: Outcome) -> LinuxClash | None:
        """Both files define a variable, so one registers the other's object instead of its own."""
        second = self._failing.image
        merged: dict[Image, list[ForeignReference]] = {}
        for binding in self._layout.foreign_bindings:
            if binding.user is second and binding.merges_variables:
                merged.setdefault(binding.definer, []).append(binding)
        for first, bindings in merged.items():
            guest = replay(LinuxGuest(self._layout, bindings), self._without(self._from(first)))
            if guest.initialise(self._failing, FULL_STEPS).returned:
                key = keys.quoted_key(outcome)
                route = max(bindings, key=lambda binding: bool(key and key in binding.symbol.name))
                registry = Registry(first, route.symbol, route)
                control = Passes.WITH_OWN_COPY
                return Clash(
                    first, second, outcome, key, control, True, outcome.questions, registry
                )
        return None

    def _from(self, image: Image) -> list[Initialiser[Image]]:
        return [initialiser for initialiser in self._suspects if initialiser.image is image]
