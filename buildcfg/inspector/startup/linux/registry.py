"""Why two files reach one registry: the variable that both used, and the binding that led there."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.binaries.elf import Symbol
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup.linux.layout import AddressSpace, ForeignReference, Image

_STANDARD = ("_ZNSt", "_ZNKSt", "_ZNSs", "_ZSt", "_ZT", "_ZGVNSt", "_ZN9__gnu_cxx", "__cxa_")


class Registry(NamedTuple):
    holder: Image
    variable: Symbol | None  # None where the holder does not name it
    # A reference by which one of the two files leaves itself for the holder.
    route: ForeignReference | None


def find_registry(
    layout: AddressSpace,
    pair: tuple[Image, Image],
    first: Mapping[int, bool],
    second: Mapping[int, bool],
) -> Registry | None:
    """`first` and `second` hold the words that each initialiser used, and whether it wrote them."""
    shared: list[tuple[Image, int]] = []
    for address in sorted(first.keys() & second.keys()):
        image = layout.image_at(address)
        if image and not image.is_runtime and holds_state(image, address):
            shared.append((image, address))
    # A registry on the heap shows only as a pointer that both read.
    shared = [(image, address) for image, address in shared if first[address]] or shared
    if not shared:
        return None
    holder = Counter(image for image, _ in shared).most_common(1)[0][0]
    words = [address for image, address in shared if image is holder]
    named = (holder.variable_at(address) for address in words if first[address])
    variables = Counter(v for v in named if v and not v.name.startswith("_ZGV"))  # not guards
    variable = variables.most_common(1)[0][0] if variables else None
    routes = [b for b in layout.foreign_bindings if b.user in pair and b.definer is holder]
    route = max(routes, key=lambda binding: _relevance(binding, variable), default=None)
    return Registry(holder, variable, route)


def holds_state(image: Image, address: int) -> bool:
    """Not a slot that the loader fills, nor the state of a C++ runtime that was linked in."""
    variable = image.variable_at(address)
    if variable and variable.name.startswith(_STANDARD):
        return False
    file = image.loaded.file
    offset = address - image.base
    slots = 8 * (3 + file.dynamic.get(c.DT_PLTRELSZ, 0) // 24)
    return (
        file.is_mutable(offset) and not 0 <= offset - file.dynamic.get(c.DT_PLTGOT, -slots) < slots
    )


def _relevance(binding: ForeignReference, variable: Symbol | None) -> tuple[bool, ...]:
    symbol = binding.symbol
    return (
        variable is not None and symbol.value == variable.value,
        binding.called,
        # Any two C++ files share inline functions and templates; those explain nothing.
        not symbol.name.startswith(_STANDARD),
        "regist" in symbol.name.lower() or "add" in symbol.name.lower(),
        symbol.binding != c.STB_WEAK,
        binding.passes_over_own_copy,
    )
