"""The dynamic linker's services. Unwinders find their tables through these."""

import struct

from buildcfg.binaries.elf import constants as c
from buildcfg.inspector.startup.linux.layout import Image
from buildcfg.inspector.startup.linux.libc.kernel import Arguments
from buildcfg.inspector.startup.linux.libc.state import GuestState
from buildcfg.inspector.startup.outcome import Topic

_RTLD_NEXT = (1 << 64) - 1


def find_object(state: GuestState, arguments: Arguments) -> int:
    address, result = arguments[:2]
    state.may_be_dying()
    image = state.layout.image_at(address)
    if image is None:
        return -1
    frames = image.loaded.file.segment(c.PT_GNU_EH_FRAME)
    table = image.base + frames.address if frames else 0
    state.put(result, "<5Q", 0, image.start, image.end, 0, table % (1 << 64))
    return 0


def iterate_headers(state: GuestState, arguments: Arguments) -> int:
    callback, data = arguments[:2]
    state.may_be_dying()
    images = state.layout.images
    for image in images:
        record = state.header_records.get(image) or _add_header_record(state, image)
        # Unwinders keep a cache for as long as the count of loads stays the same.
        state.put(record + 32, "<Q", len(images))
        if answer := state.machine.call(callback, (record, 64, data)) & 0xFFFFFFFF:
            return answer
    return 0


def _add_header_record(state: GuestState, image: Image) -> int:
    """A dl_phdr_info."""
    file = image.loaded.file
    (offset,) = struct.unpack_from("<Q", file.data, 32)
    headers = state.add(file.data[offset : offset + 56 * len(file.segments)])
    name = state.add_string("" if file.is_program else image.loaded.path)
    fields = (image.base, name, headers, len(file.segments), 0, 0, 0, image.thread_local_block)
    state.header_records[image] = state.add(struct.pack("<8Q", *fields))
    return state.header_records[image]


def open_library(state: GuestState, arguments: Arguments) -> int:
    if not arguments[0]:
        return 0x10  # the program's own handle; any value will do
    state.ask(Topic.DLOPEN, state.string(arguments[0]), arguments[1] & 0xFFFFFFFF)
    return 0


def find_symbol(state: GuestState, arguments: Arguments) -> int:
    handle, name = arguments[0], state.string(arguments[1])
    state.ask(Topic.DLSYM, name)  # we only approximate the real search
    caller = (state.layout.image_at(state.machine.caller()) or state.image).loaded
    scope = [*state.layout.global_scope, caller, *caller.dependencies]
    if handle == _RTLD_NEXT:
        scope = [loaded for loaded in scope[scope.index(caller) :] if loaded is not caller]
    for loaded in scope:
        image = state.layout.image_of(loaded)
        if image and (symbol := loaded.file.find(name)) and symbol.type != c.STT_GNU_IFUNC:
            return image.base + symbol.value
    return 0


def describe_address(state: GuestState, arguments: Arguments) -> int:
    image = state.layout.image_at(arguments[0])
    if image is None:
        return 0
    state.put(arguments[1], "<4Q", state.add_string(image.loaded.path), image.start, 0, 0)
    return 1


def last_error(state: GuestState, arguments: Arguments) -> int:
    failed = state.questions and state.questions[-1].topic is Topic.DLOPEN
    return state.add_string("not modelled") if failed else 0
