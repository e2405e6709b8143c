"""Structured exception handling, on which both MSVC and MinGW build C++ exceptions.

RaiseException offers the exception to the handler of each frame. One that wants it calls
RtlUnwindEx, which calls the handlers again, for their clean-up, and then goes on in that frame.
The handlers are the files' own, so a `catch` works as it really would.
"""

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.windows.context import CONTEXT_SIZE, RAX, ThreadContext
from buildcfg.inspector.startup.windows.state import Transfer, WindowsState, signed, unsigned
from buildcfg.inspector.startup.windows.system.table import constant, model
from buildcfg.inspector.startup.windows.unwinding import (
    SEARCHING,
    UNWINDING,
    StackFrame,
    frames,
    unwind,
)

_GCC_THROW, _MSVC_THROW, _MSVC_MAGIC = 0x2047_4343, 0xE06D_7363, 0x1993_0520
_CONSOLIDATE = 0x8000_0029
_FOR_DEBUGGERS = (0x406D_1388, 0x4001_0006, 0x4001_000A)  # a thread's name, and text
_IS_UNWINDING, _IS_TARGET = 0x2, 0x20
_CONTINUE_EXECUTION = 0
_RECORD = struct.Struct("<IIQQQ15Q")
_MOST_PARAMETERS, _PARAMETERS_AT = 15, 32
_MOST_SCOPES = _MOST_TYPES = 1024
_HAS_TRY_BLOCKS = 0x10
_TYPE_NAME_AT = 9

constant(0, "__std_exception_destroy __uncaught_exception __uncaught_exceptions")


@model("RaiseException")
def _raise(state: WindowsState, code: int, flags: int, count: int, array: int) -> int:
    count = min(unsigned(count), _MOST_PARAMETERS) if array else 0
    return _dispatch(state, unsigned(code), flags & 1, state.get(array, f"<{count}Q"))


def _dispatch(state: WindowsState, code: int, flags: int, parameters: Sequence[int]) -> int:
    state.may_be_dying()
    if code == _MSVC_THROW and len(parameters) == 4 and parameters[2]:
        state.thrown = tuple(parameters[1:])
    context = state.callers_context()
    record = _new_record(state, code, flags, context.rip, parameters)
    at_fault = state.add(context.as_record())
    for frame in frames(state, context):
        if frame.phases & SEARCHING:
            answer, _ = _call_handler(state, frame, record, at_fault, above=context)
            if answer == _CONTINUE_EXECUTION:
                return state.return_into(_context_at(state, at_fault))
    if code in _FOR_DEBUGGERS:
        return 0
    state.is_uncaught = True
    if code == _GCC_THROW:
        return 0  # as MinGW's last filter does, so that std::terminate prints the message
    if code != _MSVC_THROW:
        state.guess()  # a vectored handler may take it
        state.print(b"exception %#x\n" % code)
    return _terminate(state)


def _new_record(
    state: WindowsState, code: int, flags: int, at: int, parameters: Sequence[int]
) -> int:
    padded = [*parameters, *[0] * _MOST_PARAMETERS][:_MOST_PARAMETERS]
    return state.add(_RECORD.pack(code, flags, 0, at, len(parameters), *padded))


def _context_at(state: WindowsState, record: int) -> ThreadContext:
    return ThreadContext.from_record(state.machine.read(record, CONTEXT_SIZE))


def _call_handler(
    state: WindowsState,
    frame: StackFrame,
    record: int,
    at_fault: int,
    above: ThreadContext,
    target: int = 0,
) -> tuple[int, ThreadContext]:
    """Its answer, and the frame's registers as it left them."""
    own = state.add(frame.context.as_record())
    fields = (
        frame.context.rip,
        frame.base,
        frame.entry,
        frame.establisher % (1 << 64),
        target,
        own,
    )
    dispatcher = state.add(struct.pack("<10Q", *fields, frame.handler, frame.handler_data, 0, 0))
    answer = state.call(
        frame.handler, record, frame.establisher, at_fault or own, dispatcher, above=above
    )
    return unsigned(answer), _context_at(state, own)


@model("RtlUnwindEx RtlUnwind")
def _unwind_to(state: WindowsState, establisher: int, target: int, record: int, result: int) -> int:
    record = record or _new_record(state, 0xC000_0027, 0, 0, ())
    code, flags = state.get(record, "<II")
    for frame in frames(state, state.callers_context()):
        is_target, context = frame.establisher == establisher, frame.context
        if frame.phases & UNWINDING:
            state.put(record + 4, "<I", flags | _IS_UNWINDING | (_IS_TARGET * is_target))
            # An exception that the handler raises starts at this frame: those below it are gone.
            _, context = _call_handler(state, frame, record, 0, above=context, target=target)
        if is_target:
            context.general[RAX] = result
            if code == _CONSOLIDATE:  # MSVC runs a catch block on top of the frames that it leaves
                target = state.call(state.word(record + _PARAMETERS_AT), record, above=context)
            context.rip = target
            raise Transfer(context)
    raise Stop(Reason.UNMODELLED, state.layout.system_address("an unwinding without a target"))


@model("RtlCaptureContext")
def _capture(state: WindowsState, record: int) -> int:
    state.machine.write(record, state.callers_context().as_record())
    return 0


@model("RtlLookupFunctionEntry")
def _find_function(state: WindowsState, address: int, base: int) -> int:
    module = state.layout.image_at(address)
    function = module.function_at(address) if module else None
    state.put(base, "<Q", module.base if module else 0)
    return function.address if function else 0


@model("RtlVirtualUnwind")
def _unwind_one(
    state: WindowsState,
    phase: int,
    base: int,
    at: int,
    entry: int,
    record: int,
    data: int,
    result: int,
) -> int:
    context = _context_at(state, record)
    context.rip = at
    frame = unwind(state, base, entry, context)
    state.machine.write(record, context.as_record())
    state.put(data, "<Q", frame.handler_data % (1 << 64))
    state.put(result, "<Q", frame.establisher % (1 << 64))
    return frame.handler % (1 << 64) if frame.phases & phase else 0


@model("__C_specific_handler")
def _handle_try(
    state: WindowsState, record: int, frame: int, at_fault: int, dispatcher: int
) -> int:
    """C's __try. Each scope has its range, a filter or a __finally block, and an __except block."""
    at, base, _, _, target, _, _, table = state.get(dispatcher, "<8Q")
    code, flags = state.get(record, "<II")
    count = min(unsigned(state.word(table)), _MOST_SCOPES)
    for start, end, function, block in struct.iter_unpack("<4I", state.read(table + 4, 16 * count)):
        if not start <= at - base < end:
            continue
        if flags & _IS_UNWINDING:
            if flags & _IS_TARGET and (base + block == target or start <= target - base < end):
                break
            if not block:
                state.call(base + function, 1, frame)
        elif block:
            pointers = state.add(struct.pack("<2Q", record, at_fault))
            answer = 1 if function == 1 else signed(state.call(base + function, pointers, frame))
            if answer:
                return _unwind_to(state, frame, base + block, record, code) if answer > 0 else 0
    return 1


# What follows is vcruntime140.dll's, for a process in which that has no file.


@model("_CxxThrowException")
def _throw(state: WindowsState, thrown: int, description: int) -> int:
    module = state.layout.image_at(description)
    parameters = (_MSVC_MAGIC, thrown, description, module.base if module else 0)
    return _dispatch(state, _MSVC_THROW, 1, parameters)


@model("__CxxFrameHandler3", version=3)
@model("__CxxFrameHandler4", version=4)
def _handle_cxx(
    state: WindowsState, record: int, frame: int, at: int, dispatcher: int, *, version: int
) -> int:
    """Only a function with no try block is passed; its destructors do not matter to a death."""
    _, base, _, _, _, _, _, data = state.get(dispatcher, "<8Q")
    header, _, _, try_blocks = state.get(base + unsigned(state.word(data)), "<4I")
    may_catch = try_blocks if version == 3 else header & _HAS_TRY_BLOCKS
    if may_catch or state.get(record + 4, "<I")[0] & _IS_UNWINDING:
        place = state.layout.system_address("a catch block without vcruntime140.dll")
        raise Stop(Reason.UNMODELLED, place)
    return 1


@model("__std_type_info_compare")
def _compare_types(state: WindowsState, one: int, other: int) -> int:
    left, right = (state.text(data + _TYPE_NAME_AT) for data in (one, other))
    return (left > right) - (left < right)


@model("__std_type_info_hash")
def _hash_type(state: WindowsState, data: int) -> int:
    return zlib.crc32(state.text(data + _TYPE_NAME_AT).encode())


@model("__std_type_info_name")
def _name_type(state: WindowsState, data: int) -> int:
    state.guess()  # the real one is demangled
    return data + _TYPE_NAME_AT


@model("__std_exception_copy")
def _copy_message(state: WindowsState, source: int, target: int) -> int:
    text = state.word(source)
    state.put(target, "<QB", text and state.add_string(state.string(text)), 0)
    return 0


@model("terminate __std_terminate ?terminate@@YAXXZ")
def _terminate(state: WindowsState) -> int:
    """Windows prints nothing. We word the exception as GCC would, so that its text can be shown."""
    if state.thrown:
        with suppress(Stop):
            state.print(_described(state, *state.thrown))
    raise Stop(Reason.ABORT, 0)


def _described(state: WindowsState, thrown: int, description: int, base: int) -> bytes:
    """The description lists each type that can catch it, with that base's place in the object."""
    types = base + state.get(description + 12, "<I")[0]
    count = min(state.get(types, "<I")[0], _MOST_TYPES)
    places = {}
    for entry in state.get(types + 4, f"<{count}I"):
        _, descriptor, place = state.get(base + entry, "<IIi")
        places[state.machine.read_string(base + descriptor + 16, 256)] = thrown + place
    name = b"::".join(reversed(next(iter(places), b"")[4:].strip(b"@").split(b"@")))
    line = b"terminate called after throwing an instance of '%b'\n" % name
    if exception := places.get(b".?AVexception@std@@"):
        what = state.word(state.word(exception) + 8)  # the second virtual function
        text = state.call(what, exception)
    elif b".PEAD" in places:
        text = state.word(thrown)
    else:
        # Many a class of the program's own starts with its text, after any virtual table.
        words = (word for word in state.get(thrown, "<2Q") if _is_text(state, word))
        text = next(words, 0)
    return line + (b"  what():  %b\n" % state.machine.read_string(text, 4096) if text else b"")


def _is_text(state: WindowsState, address: int) -> bool:
    with suppress(Stop):
        text = state.text(address, limit=256)
        return len(text) > 2 and text.isascii() and text.isprintable()
    return False
