"""An extension module was built for another Python than the one that loads it."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.python_extensions import is_python_api
from buildcfg.inspector.checks.causes.unbound import Explained, SymbolDiagnosis, UnboundSymbols
from buildcfg.inspector.checks.common.running_python import running_python
from buildcfg.inspector.loader import LoadedObject
from buildcfg.report import Wording


class OtherPython(NamedTuple):
    user: LoadedObject
    running: tuple[int, ...]  # empty if the interpreter does not say
    is_for_python_2: bool
    needs_at_least: tuple[int, ...] | None  # None unless that is later than the running one

    def wording(self) -> Wording:
        user = self.user.name
        this = f"Python {_dotted(self.running)}" if self.running else "this Python"
        fix = [f"install or build {user} for {this}"]
        if self.is_for_python_2:
            return Wording(f"{user} was built for Python 2, not {this}", fix=fix)
        if self.needs_at_least:
            later = f"Python {_dotted(self.needs_at_least)} or later"
            return Wording(f"{user} needs {later}, not {this}", fix=[*fix, f"or use {later}"])
        return Wording(f"{user} was built for another release than {this}", fix=fix)


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def other_python(unbound: UnboundSymbols) -> Iterator[Explained]:
    wanted = [symbol for symbol in unbound.unexplained if is_python_api(symbol.name)]
    python = next((m for m in unbound.user.scope.objects if m.file.find("Py_GetVersion")), None)
    if not wanted or python is None:
        return
    running = running_python(unbound.context)
    python_2 = tuple(knowledge("symbols")["python_2"]["prefixes"])
    needed = max(filter(None, (_first_release(symbol.name) for symbol in wanted)), default=())
    cause = OtherPython(
        unbound.user,
        running,
        is_for_python_2=any(symbol.name.startswith(python_2) for symbol in wanted),
        needs_at_least=needed if needed > running else None,
    )
    yield from (Explained(symbol, SymbolDiagnosis(cause, python)) for symbol in wanted)


def _first_release(name: str) -> tuple[int, ...] | None:
    """When the name joined the stable ABI."""
    import abi3info
    from abi3info.models import Symbol

    entry = abi3info.FUNCTIONS.get(Symbol(name)) or abi3info.DATAS.get(Symbol(name))
    return (entry.added.major, entry.added.minor) if entry else None
