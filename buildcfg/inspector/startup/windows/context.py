"""A thread's registers, in the interpreter's form and as Windows' CONTEXT record."""

import struct
from dataclasses import dataclass
from typing import Self

RAX, RSP = 0, 4
CONTEXT_SIZE = 0x4D0
_INTEGERS = struct.Struct("<17Q")
_INTEGERS_AT, _VECTORS_AT, _VECTORS_SIZE = 0x78, 0x1A0, 256
_WORD = (1 << 64) - 1


@dataclass
class ThreadContext:
    general: list[int]
    rip: int
    vectors: bytearray

    @classmethod
    def from_registers(cls, saved: bytes) -> Self:
        *general, rip = _INTEGERS.unpack_from(saved)
        return cls(general, rip, bytearray(saved[_INTEGERS.size :]))

    @classmethod
    def from_record(cls, record: bytes) -> Self:
        integers = record[_INTEGERS_AT : _INTEGERS_AT + _INTEGERS.size]
        return cls.from_registers(integers + record[_VECTORS_AT : _VECTORS_AT + _VECTORS_SIZE])

    def as_registers(self) -> bytes:
        return _INTEGERS.pack(*(word & _WORD for word in (*self.general, self.rip))) + self.vectors

    def as_record(self) -> bytes:
        record, saved = bytearray(CONTEXT_SIZE), self.as_registers()
        record[_INTEGERS_AT : _INTEGERS_AT + _INTEGERS.size] = saved[: _INTEGERS.size]
        record[_VECTORS_AT : _VECTORS_AT + _VECTORS_SIZE] = self.vectors
        return bytes(record)

    def copy(self) -> "ThreadContext":
        return ThreadContext(self.general.copy(), self.rip, self.vectors.copy())

    @property
    def stack(self) -> int:
        return self.general[RSP]
