"""dlopen has no room for a library's initial-exec thread-local data."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.binaries.elf.constants import PT_TLS
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.loader import Load, LoadedObject, TlsOverflow
from buildcfg.inspector.loader.glibc_releases import GlibcChange
from buildcfg.inspector.loader.rules import GLIBC
from buildcfg.inspector.loader.static_tls import OPTIONAL_RESERVE_TUNABLE
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing


class NoStaticTls(NamedTuple):
    overflow: TlsOverflow
    is_tunable: bool

    @property
    def is_too_large(self) -> bool:
        """If not, the data would fit, but needs a stricter alignment than the block has."""
        return _size_and_alignment(self.overflow.owner)[0] > self.overflow.room

    def wording(self) -> Wording:
        user, owner, room, earlier = self.overflow
        size, align = _size_and_alignment(owner)
        workarounds = [f"load it at start-up, when room is made: LD_PRELOAD={owner.path}"]
        if self.is_too_large:
            need = f"{size:,} bytes of static TLS, and {room:,} are left"
            reserve = size + align + sum(sum(_size_and_alignment(member)) for member in earlier)
            if self.is_tunable:
                setting = f"GLIBC_TUNABLES={OPTIONAL_RESERVE_TUNABLE}={reserve}"
                workarounds.append(f"or enlarge the reserve: {setting}")
        else:
            need = f"static TLS aligned to {align} bytes, more than the block is"
        evidence = [route_to(owner), f"{user.name} reaches that data with the initial-exec model"]
        if earlier:
            takers = listing(f"{m.name} ({_size_and_alignment(m)[0]:,})" for m in earlier)
            evidence.append(f"taken earlier by: {takers}")
        evidence.append("effect: cannot allocate memory in static TLS block")
        fix = (
            f"or rebuild {user.name} with -ftls-model=global-dynamic and no initial-exec attribute"
        )
        return Wording(f"{owner.name} needs {need}", evidence, [fix], workarounds)


def find(context: Context, load: Load) -> Iterator[Fault]:
    if overflow := load.tls_overflow:
        cause = NoStaticTls(overflow, context.process.system.has(GlibcChange.TLS_TUNABLES))
        paths = paths_of(overflow.owner, overflow.user)
        room = overflow.room if cause.is_too_large else None
        yield Fault("static-tls", Severity.ERROR, cause, paths, subject=room)


def _size_and_alignment(member: LoadedObject) -> tuple[int, int]:
    segment = member.file.segment(PT_TLS)
    return (segment.memory_size, segment.align) if segment else (0, 0)


CHECK = Check(find, ("static-tls",), Stage.LOADING, GLIBC, rank=40)
