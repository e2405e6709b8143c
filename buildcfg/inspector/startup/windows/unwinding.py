"""Walks up the stack with a file's unwind codes, after Microsoft's "x64 exception handling".

Every walk starts at a call, so no frame is ever in the middle of an epilogue.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.inspector.startup._interpreter import RETURN_TO_HOST, Stop
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.windows.context import RSP, ThreadContext
from buildcfg.inspector.startup.windows.state import WindowsState

SEARCHING, UNWINDING, _CHAINED = 1, 2, 4  # the flags of a function's codes
_PUSH, _ALLOCATE_LARGE, _ALLOCATE_SMALL, _SET_FRAME, _SAVE, _SAVE_FAR, _EPILOGUE = range(7)
_SAVE_VECTOR, _SAVE_VECTOR_FAR = 8, 9
_MOST_CHAINED = 32
_STEPS_A_FRAME = 1000


class StackFrame(NamedTuple):
    context: ThreadContext  # inside the function
    base: int  # of its module
    entry: int  # its place in the function table
    establisher: int  # the frame's identity
    phases: int  # in which `handler` wants to be called
    handler: int
    handler_data: int


def frames(state: WindowsState, context: ThreadContext) -> Iterator[StackFrame]:
    """From the innermost to the function that the loader called."""
    while True:
        state.spend(_STEPS_A_FRAME)
        if context.rip == RETURN_TO_HOST:
            outer = [callback for callback in state.callbacks if callback.stack >= context.stack]
            if not outer:
                return
            context = outer[-1].above
            continue
        module = state.layout.image_at(context.rip)
        if module is None:
            raise Stop(Reason.UNMODELLED, state.layout.system_address("code outside any file"))
        caller = context.copy()
        if function := module.function_at(context.rip):
            yield unwind(state, module.base, function.address, caller)
        else:
            caller.rip = _pop(state, caller)
        if caller.stack <= context.stack:
            raise Stop(Reason.NESTING_LIMIT, context.rip)
        context = caller


def unwind(state: WindowsState, base: int, entry: int, context: ThreadContext) -> StackFrame:
    """Turns `context` into the caller's, and describes the frame that it left."""
    inside, establisher = context.copy(), context.stack
    start, _, address = state.get(entry, "<III")
    progress = context.rip - base - start
    for link in range(_MOST_CHAINED):
        state.spend(_STEPS_A_FRAME)
        if address & 1:  # it shares another entry's codes
            address = state.get(base + address - 1, "<III")[2]
            continue
        flags, prologue, count, frame = state.get(base + address, "<4B")
        phases, end = flags >> 3, base + address + 4 + 2 * (count + count % 2)
        in_prologue = link == 0 and 0 <= progress < prologue
        if link == 0 and frame & 15 and not in_prologue:
            establisher = context.general[frame & 15] - 16 * (frame >> 4)
        codes = state.machine.read(base + address + 4, 2 * count)
        _undo(state, context, codes, establisher, progress if in_prologue else 255)
        if not phases & _CHAINED:
            context.rip = _pop(state, context)
            phases = 0 if in_prologue else phases
            handler = base + state.get(end, "<I")[0] if phases else 0
            return StackFrame(inside, base, entry, establisher, phases, handler, end + 4)
        address = state.get(end, "<III")[2]
    raise Stop(Reason.NESTING_LIMIT, entry)


def _undo(
    state: WindowsState, context: ThreadContext, codes: bytes, frame: int, progress: int
) -> None:
    """Each code undoes one instruction of the prologue, the last first."""
    slots = iter(struct.unpack(f"<{len(codes) // 2}H", codes))
    for slot in slots:
        offset, operation, register = slot & 0xFF, slot >> 8 & 15, slot >> 12
        operand = 0
        if operation in (_SAVE_FAR, _SAVE_VECTOR_FAR) or (
            operation == _ALLOCATE_LARGE and register
        ):
            operand = next(slots, 0) + (next(slots, 0) << 16)
        elif operation in (_SAVE, _SAVE_VECTOR, _ALLOCATE_LARGE):
            operand = next(slots, 0) * (16 if operation == _SAVE_VECTOR else 8)
        if offset > progress or operation == _EPILOGUE:
            continue
        if operation == _PUSH:
            context.general[register] = _pop(state, context)
        elif operation in (_ALLOCATE_LARGE, _ALLOCATE_SMALL):
            context.general[RSP] += operand if operation == _ALLOCATE_LARGE else 8 * register + 8
        elif operation == _SET_FRAME:
            context.general[RSP] = frame
        elif operation in (_SAVE, _SAVE_FAR):
            context.general[register] = state.word(frame + operand)
        elif operation in (_SAVE_VECTOR, _SAVE_VECTOR_FAR):
            saved = state.machine.read(frame + operand, 16)
            context.vectors[16 * register : 16 * register + 16] = saved
        else:
            raise Stop(Reason.UNKNOWN_INSTRUCTION, context.rip)


def _pop(state: WindowsState, context: ThreadContext) -> int:
    context.general[RSP] += 8
    return state.word(context.stack - 8)
