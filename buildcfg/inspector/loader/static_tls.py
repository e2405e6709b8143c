"""The fixed block of thread-local storage that every thread gets as it starts.

Code compiled with -ftls-model=initial-exec reaches its variables at a constant distance from the
thread pointer, so they must lie in this block. The loader sizes it at start-up for the objects
loaded then, plus a small reserve. A later dlopen can only use that reserve.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from buildcfg.binaries.elf import Use
from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.loader.glibc_releases import GlibcChange, tunable
from buildcfg.inspector.loader.objects import Binding, LoadedObject, TlsOverflow
from buildcfg.inspector.loader.system import GlibcSystem

# The reserve is a fixed amount for each link-map namespace, plus an optional part.
_BYTES_PER_NAMESPACE = 288
_DEFAULT_NAMESPACES, _MOST_NAMESPACES = 4, 16
_DEFAULT_OPTIONAL = 512
OPTIONAL_RESERVE_TUNABLE = "glibc.rtld.optional_static_tls"
# x86-64 lays the block out below the thread pointer. aarch64 does so above, after 16 bytes.
_CONTROL_BLOCK_ALIGN = {c.EM_X86_64: 64, c.EM_AARCH64: 16}
_CONTROL_BLOCK_ABOVE = 16
_RSEQ_AREA = 32  # its size and its alignment. It follows the start-up objects' data


class _Block(NamedTuple):
    size: int
    align: int
    skew: int  # of the first byte from an aligned address


def _block_of(member: LoadedObject) -> _Block | None:
    segment = member.file.segment(c.PT_TLS)
    if segment is None or not segment.memory_size:
        return None
    align = max(segment.align, 1)
    return _Block(segment.memory_size, align, segment.address % align)


def _round_up(value: int, align: int) -> int:
    return -(-value // align) * align


def optional_reserve(tunables: str) -> int:
    """In bytes, under that value of GLIBC_TUNABLES."""
    return tunable(tunables, OPTIONAL_RESERVE_TUNABLE, _DEFAULT_OPTIONAL)


class StaticTls:
    def __init__(
        self, startup: Iterable[LoadedObject], environment: Mapping[str, str], system: GlibcSystem
    ) -> None:
        blocks = {member: block for member in startup if (block := _block_of(member))}
        self._at_startup = frozenset(blocks)
        self._later: tuple[LoadedObject, ...] = ()
        self._grows_up = system.machine == c.EM_AARCH64
        least_align = _CONTROL_BLOCK_ALIGN[system.machine]
        if system.has(GlibcChange.RSEQ_AREA):
            least_align = max(least_align, _RSEQ_AREA)
        self._align = max([least_align, *(block.align for block in blocks.values())])
        self._used = (_lay_out_above if self._grows_up else _lay_out_below)(blocks.values())
        if system.has(GlibcChange.RSEQ_IN_STATIC_TLS):
            self._used = _round_up(self._used, _RSEQ_AREA) + _RSEQ_AREA
        is_tunable = system.has(GlibcChange.TLS_TUNABLES)
        tunables = environment.get("GLIBC_TUNABLES", "") if is_tunable else ""
        self._optional = optional_reserve(tunables)
        namespaces = tunable(tunables, "glibc.rtld.nns", _DEFAULT_NAMESPACES)
        if not 1 <= namespaces <= _MOST_NAMESPACES:
            namespaces = _DEFAULT_NAMESPACES
        reserve = namespaces * _BYTES_PER_NAMESPACE + self._optional
        self._size = _round_up(self._used + reserve, least_align if self._grows_up else self._align)
        if not is_tunable:
            self._optional = self._size

    def place(self, bindings: Iterable[Binding]) -> TlsOverflow | None:
        """Make room for the data that these references reach, or say what does not fit."""
        for binding in bindings:
            owner = binding.provider
            if owner is None or owner in self._at_startup or owner in self._later:
                continue
            if (block := _block_of(owner)) is None:
                continue
            room = self._size - self._used
            taken = self._taken_by(block)
            fits = (
                taken + (0 if self._grows_up else block.skew) <= room and block.align <= self._align
            )
            if binding.use == Use.TLS_DESCRIPTOR:
                # A descriptor takes static room if it can, and otherwise works without.
                if not fits or taken > self._optional:
                    continue
                self._optional -= taken
            elif not fits:
                return TlsOverflow(binding.user, owner, room, self._later)
            self._used += taken
            self._later += (owner,)
        return None

    def _taken_by(self, block: _Block) -> int:
        """Its size, with the padding that aligns it."""
        size, align, skew = block
        if self._grows_up:
            return _round_up(self._used - skew, align) + skew + size - self._used
        room = self._size - self._used
        return room - (room - size - skew) // align * align - skew


def _lay_out_above(blocks: Iterable[_Block]) -> int:
    """As below, but each block is aligned by its start."""
    used, gap_start, gap_end = _CONTROL_BLOCK_ABOVE, 0, 0
    for size, align, skew in blocks:
        in_gap = _round_up(gap_start - skew, align) + skew
        if in_gap + size <= gap_end:
            gap_start = in_gap + size
            continue
        start = _round_up(used - skew, align) + skew
        if start - used > gap_end - gap_start:
            gap_start, gap_end = used, start
        used = start + size
    return used


def _lay_out_below(blocks: Iterable[_Block]) -> int:
    """Bytes used below the thread pointer. A block goes in the largest alignment gap if it fits."""
    used = gap_start = gap_end = 0
    for size, align, skew in blocks:
        first = -skew % align
        in_gap = _round_up(gap_start + size - first, align) + first
        if gap_end - gap_start >= size and in_gap <= gap_end:
            gap_start = in_gap
            continue
        end = _round_up(used + size - first, align) + first
        if end - size - used > gap_end - gap_start:
            gap_start, gap_end = used, end - size
        used = end
    return used
