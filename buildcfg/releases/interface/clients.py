"""What the programs and libraries named by --used-by take from a library."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from buildcfg.binaries.elf import ElfFile, Lookup, Symbol, Use
from buildcfg.binaries.elf import constants as c
from buildcfg.binaries.elf.symbols import TableList
from buildcfg.releases.libraries import Shipped


class Demand(NamedTuple):
    clients: tuple[str, ...]
    is_copied: bool  # a program has its own copy of the variable, at the size that it had then
    is_optional: bool  # every reference is weak


def demands_on(library: ElfFile, clients: Iterable[Shipped]) -> dict[Symbol, Demand]:
    scope = TableList([library.symbols])
    demands: dict[Symbol, Demand] = {}
    for client in (client for client in clients if client.file is not library):
        table, name = client.file.symbols, os.path.basename(client.path)
        for index, use, found in scope.bind(table, Use.ANY, Lookup.FOREIGN | Lookup.UNIQUE):
            wanted, is_copied = table[index], bool(use & Use.COPY)
            if found is None or found[0] < 0 or (wanted.defined and not is_copied):
                continue  # it has a definition of its own
            symbol = library.symbols[found[1]]
            known = demands.get(symbol, Demand((), False, True))
            demands[symbol] = Demand(
                tuple(dict.fromkeys((*known.clients, name))),
                known.is_copied or is_copied,
                known.is_optional and wanted.binding == c.STB_WEAK and not is_copied,
            )
    return demands
