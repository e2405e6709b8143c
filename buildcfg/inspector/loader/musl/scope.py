"""How musl looks a symbol up.

It takes the first definition of the name, whatever version is asked for. It passes over a
definition that is not its name's default version, and one that is an IFUNC. -Bsymbolic's flag,
protected visibility and STB_GNU_UNIQUE mean nothing to it.
"""

from functools import cached_property

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import Lookup, Use
from buildcfg.inspector.loader.objects import Binding, LoadedObject, Scope


class MuslScope(Scope):
    is_musls = True

    def bind(
        self,
        user: LoadedObject,
        outcomes: int = Lookup.BOUND,
        uses: int = Use.ANY,
        differing_from: Scope | None = None,
    ) -> list[Binding]:
        absent = Lookup.UNRESOLVED | Lookup.ABSENT_WEAK
        bindings = super().bind(user, outcomes & ~absent, uses, differing_from)
        if outcomes & Lookup.FOREIGN and not differing_from and self._old_names:
            bindings += (b for b in super().bind(user, absent, uses) if b.provider)
        if outcomes & absent:
            bindings += (b for b in super().bind(user, outcomes & absent, uses) if not b.provider)
        return bindings

    def _binding(
        self, user: LoadedObject, index: int, use: int, found: tuple[int, int] | None
    ) -> Binding:
        if found is None and (alias := self._old_names.get(user.file.symbols[index].name)):
            return Binding(user, index, use, *alias)
        return super()._binding(user, index, use, found)

    @cached_property
    def _old_names(self) -> dict[str, tuple[LoadedObject, int]]:
        """1.2.4 stopped exporting fopen64 and its kin. Its loader answers for them instead."""
        libc = next((member for member in self.objects if member.is_loader), None)
        if libc is None or libc.file.offers("fopen64"):
            return {}
        table = knowledge("musl")["large_file_names"]
        plain = {f"{name}64": name for name in table["with_suffix"]} | table["others"]
        indices = {old: libc.file.symbols.indices_named(new) for old, new in plain.items()}
        return {old: (libc, found[0]) for old, found in indices.items() if found}
