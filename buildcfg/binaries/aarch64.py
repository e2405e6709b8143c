"""The little of aarch64's machine code that checks read: constants, and distances.

A constant or an address is built in a register by up to four instructions, of four bytes each.
"""

import re
import struct
from collections.abc import Iterator

_NOP = 0xD503201F
_REGISTER = 31  # the mask of a register's number, and the number that stands for zero


def words_of(code: bytes) -> Iterator[int]:
    return (word for (word,) in struct.iter_unpack("<I", code[: len(code) & ~3]))


def is_branch(word: int) -> bool:
    """Or a call, a return or a trap. The system instructions of that class are left out."""
    return word >> 26 & 7 == 0b101 and word >> 22 != 0b1101010100


def calls_loaded(load: bytes, call: bytes) -> bool:
    """Whether `call` is a blr or br through the register that `load` fills."""
    first, second = (int.from_bytes(word, "little") for word in (load, call))
    return second & 0xFFDFFFFF == 0xD61F0000 | (first & _REGISTER) << 5


def additions_of(code: bytes, offset: int) -> Iterator[int]:
    """The places of what may be an `add` of that offset to a page."""
    top = re.escape(bytes([offset >> 6, 0x91]))
    return (found.start() - 2 for found in re.finditer(top, code) if found.start() % 4 == 2)


def constants_at_branches(code: bytes, address: int) -> Iterator[tuple[int, dict[int, int]]]:
    """Each branch's address, and what the instructions since the last one put in registers."""
    known: dict[int, int] = {}
    for number, word in enumerate(words_of(code)):
        here = address + 4 * number
        if is_branch(word):
            yield here, known
            known = {}
        elif (value := _constant(word, here, known)) is not None:
            known[word & _REGISTER] = value % (1 << (64 if word >> 31 else 32))
            known.pop(_REGISTER, None)
        else:
            for register in _may_change(word):
                known.pop(register, None)


def _constant(word: int, here: int, known: dict[int, int]) -> int | None:
    part, place = word >> 5 & 0xFFFF, 16 * (word >> 21 & 3)
    kind, first, second = word >> 23 & 0xFF, word >> 5 & _REGISTER, word >> 16 & _REGISTER
    if _is_page(word):
        pages = (word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3
        return (here & ~0xFFF) + ((pages ^ 1 << 20) - (1 << 20) << 12)
    if kind == 0b10100101:  # movz
        return part << place
    if kind == 0b11100101 and word & _REGISTER in known:  # movk
        return known[word & _REGISTER] & ~(0xFFFF << place) | part << place
    if _adds_offset(word) and first in known:
        return known[first] + (word >> 10 & 0xFFF)
    if word & 0x7FE0FFE0 == 0x2A0003E0:  # mov
        return 0 if second == _REGISTER else known.get(second)
    return None


def _may_change(word: int) -> tuple[int, ...]:
    destination, base = word & _REGISTER, word >> 5 & _REGISTER
    if _is_at_offset(word):
        return (destination,) if word >> 22 & 3 else ()
    if word >> 25 & 0b101 == 0b100:  # another load or store, which may have two of them and a step
        return destination, base, word >> 10 & _REGISTER, word >> 16 & _REGISTER
    return (destination,)


def _is_page(word: int) -> bool:
    return word & 0x9F000000 == 0x90000000


def _adds_offset(word: int) -> bool:
    return word & 0xFFC00000 == 0x91000000


def _is_at_offset(word: int) -> bool:
    return word & 0x3B000000 == 0x39000000


def without_distances(code: bytes) -> list[int]:
    """A function's instructions, less whatever may depend on where the linker put things."""
    words = [word & 0xFC000000 if _is_call_or_jump(word) else word for word in words_of(code)]
    if not any(map(_starts_address, words)):
        return words
    # Any offset may complete an address. A linker may also turn such a pair into adr and nop.
    return [
        0 if _starts_address(w) or _adds_offset(w) or _is_at_offset(w) or w == _NOP else w
        for w in words
    ]


def _is_call_or_jump(word: int) -> bool:
    return word >> 26 & 0b11111 == 0b00101


def _starts_address(word: int) -> bool:
    """adr, adrp, or the load of a literal."""
    return word & 0x1F000000 == 0x10000000 or word & 0x3B000000 == 0x18000000
