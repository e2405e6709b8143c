"""A product's own DLL has the name of one of Windows', which the loader takes in its place."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.names import readable
from buildcfg.binaries.pe import ImportedDll
from buildcfg.inspector.checks import WINDOWS, Check, Stage
from buildcfg.inspector.checks.windows import WindowsContext
from buildcfg.inspector.loader.windows import Dll, DllLoad, DllRule, OwnDll, key_of
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_RELEASES_OF_WINDOWS = ((5,), (6,), (7,), (10,))  # as its DLLs' versions start; msvcrt's is 7


class NameOfWindows(NamedTuple):
    user: Dll
    imported: ImportedDll
    ignored: str
    rule: DllRule

    def wording(self) -> Wording:
        user, imported, ignored, rule = self
        names = listing(readable(str(symbol)) for symbol in imported.symbols)
        beside = ["copy it beside the program, whose folder comes before System32"]
        return Wording(
            f"{user.name} gets Windows' own {imported.name} (by {rule}), and not {ignored}",
            [f"wanted: {names}", "effect: the load fails, unless Windows' DLL has those too"],
            [f"rename your {imported.name}, and relink {user.name}"],
            beside if rule is DllRule.SYSTEM else [],
        )


def find(context: WindowsContext, load: DllLoad) -> Iterator[Fault]:
    system = context.process.system
    unsearched = (DllRule.SYSTEM, DllRule.WINDOWS_FOLDER, DllRule.ASSUMED)
    folders = [place.folder for place in load.places if place.rule not in unsearched]
    for user in load.objects:
        for imported in user.file.imports:
            own = user.provider_of(imported.name)
            if (
                not isinstance(own, OwnDll)
                or own.file
                or own.rule not in (DllRule.KNOWN, DllRule.SYSTEM)
            ):
                continue
            homes = dict.fromkeys([os.path.dirname(user.path), *folders])
            paths = filter(None, (system.find(home, key_of(imported.name)) for home in homes))
            if path := next((p for p in paths if _was_meant(context, p, imported)), None):
                cause = NameOfWindows(user, imported, path, own.rule)
                symbols = tuple(map(str, imported.symbols))
                yield Fault("undefined-symbol", Severity.WARNING, cause, (user.path, path), symbols)


def _was_meant(context: WindowsContext, path: str, imported: ImportedDll) -> bool:
    """Products also carry spare copies of Windows' own DLLs, which do no harm."""
    file = context.process.system.try_open(path)
    if file is None or file.is_wines or file.version[:1] in _RELEASES_OF_WINDOWS:
        return False
    return all(file.exports.find(symbol.key) for symbol in imported.symbols)


CHECK = Check(find, ("undefined-symbol",), Stage.FILES, WINDOWS)
