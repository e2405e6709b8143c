"""The guest's libc: its own glibc or musl, interpreted, with some functions replaced.

Replaced are the allocator (so that a double free shows), the busiest string functions (for speed,
and to see which keys compare equal), the ways to die, and whatever needs the real loader's private
state. A replacement sits at the function's address, so libc's calls to itself reach it too.
"""

from collections.abc import Callable

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.linux.layout import Image
from buildcfg.inspector.startup.linux.libc import linker
from buildcfg.inspector.startup.linux.libc.kernel import (
    PROCESS_ID,
    Arguments,
    end_process,
    system_call,
)
from buildcfg.inspector.startup.linux.libc.musl import prepare_musl
from buildcfg.inspector.startup.linux.libc.state import PAGE_SIZE, Destructor, GuestState
from buildcfg.inspector.startup.outcome import Reason

__all__ = [
    "PROCESS_ID",
    "call_model",
    "flush_output",
    "prepare",
    "replace_functions",
    "system_call",
]

Replacement = Callable[[GuestState, Arguments], int]

# Each name, and the function of native/libc.cc that stands in for it.
_ALLOCATOR = {
    **{name: name for name in ("malloc", "calloc", "realloc", "free", "valloc")},
    **{name: name for name in ("aligned_alloc", "posix_memalign", "malloc_usable_size")},
    "memalign": "aligned_alloc",
}
_NEW_AND_DELETE = {
    **dict.fromkeys(("_Znwm", "_Znam", "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t"), "malloc"),
    **dict.fromkeys(("_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"), "free"),
}
_STRINGS = {
    **{name: name for name in ("memmove", "mempcpy", "memset", "strcmp", "strlen", "strncmp")},
    **dict.fromkeys(("memcmp", "bcmp", "__memcmpeq"), "memcmp"),
    **dict.fromkeys(("memcpy", "__memcpy_chk", "__memmove_chk"), "memmove"),
    "__tls_get_addr": "__tls_get_addr",
}

_SC_PAGESIZE = 30
_CONFIGURATION = {2: 100, 4: 1024, _SC_PAGESIZE: PAGE_SIZE, 75: 16384, 83: 1, 84: 1, 85: 1 << 22}


def _dies(reason: Reason) -> Replacement:
    def die(state: GuestState, arguments: Arguments) -> int:
        raise Stop(reason, 0)

    return die


def _answers(value: int) -> Replacement:
    return lambda state, arguments: value


def _at_exit(state: GuestState, arguments: Arguments) -> int:
    state.new_destructors.append(Destructor(arguments[0], arguments[1], state.image))
    return 0


def _backtrace(state: GuestState, arguments: Arguments) -> int:
    state.may_be_dying()
    return 0


def _start_thread(state: GuestState, arguments: Arguments) -> int:
    """The new thread never runs. An initialiser that waits for it is abandoned."""
    state.guess()
    state.put(arguments[0], "<Q", state.add(bytes(4096)))
    return 0


def _auxiliary_value(state: GuestState, arguments: Arguments) -> int:
    if arguments[0] not in state.auxiliary_values:
        state.guess()
    return state.auxiliary_values.get(arguments[0], 0)


def _configuration(state: GuestState, arguments: Arguments) -> int:
    name = arguments[0] & 0xFFFF
    if name != _SC_PAGESIZE:
        state.guess()
    return _CONFIGURATION.get(name, 0)


def _count_processors(state: GuestState, arguments: Arguments) -> int:
    state.guess()
    return 1


_MODELS: dict[str, Replacement] = {
    "abort": _dies(Reason.ABORT),
    "exit": end_process,
    "quick_exit": end_process,
    "__cxa_atexit": _at_exit,
    "__cxa_finalize": _answers(0),
    "__cxa_thread_atexit_impl": _answers(0),
    "backtrace": _backtrace,
    "getauxval": _auxiliary_value,
    "getpagesize": _answers(PAGE_SIZE),
    "sysconf": _configuration,
    "get_nprocs": _count_processors,
    "get_nprocs_conf": _count_processors,
    "mallopt": _answers(1),
    "pthread_create": _start_thread,
    "pthread_detach": _answers(0),
    "pthread_join": _dies(Reason.WAITS),
    "_dl_find_object": linker.find_object,
    "dl_iterate_phdr": linker.iterate_headers,
    "dladdr": linker.describe_address,
    "dlclose": _answers(0),
    "dlerror": linker.last_error,
    "dlopen": linker.open_library,
    "dlsym": linker.find_symbol,
    "dlvsym": linker.find_symbol,
}
_BY_NUMBER = list(_MODELS.values())
# Before glibc 2.34 some of these functions lived in libraries of their own.
_GLIBC = (
    "libc.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "ld-linux-x86-64.so.2",
    "ld-linux-aarch64.so.1",
)


def call_model(state: GuestState, number: int, arguments: Arguments) -> int:
    return _BY_NUMBER[number](state, arguments)


def replace_functions(state: GuestState, image: Image) -> None:
    file = image.loaded.file
    native: dict[str, str] = {}
    # A library with its own malloc, such as jemalloc, also has its own operator new and delete.
    if file.find("malloc"):
        native |= _ALLOCATOR | _NEW_AND_DELETE
    if file.soname in _GLIBC or image.is_musl:
        native |= _STRINGS
        for number, name in enumerate(_MODELS):
            for symbol in file.symbols.named(name):
                state.machine.replace_by_model(image.base + symbol.value, number)
    for name, stand_in in native.items():
        for symbol in file.symbols.named(name):
            state.machine.replace_natively(image.base + symbol.value, stand_in)
            if stand_in == "free":
                state.deallocators.add(image.base + symbol.value)


def prepare(state: GuestState, image: Image, variables: int) -> None:
    """Do the part of the loader's early call into libc that ordinary code depends on."""
    if image.is_musl:
        state.libc = image
        prepare_musl(state, image, variables)
    elif image.loaded.file.soname == "libc.so.6":
        state.libc = image
        if set_up_character_tables := image.address_of("__ctype_init"):
            state.machine.call(set_up_character_tables, ())


def flush_output(state: GuestState) -> None:
    if state.libc and (flush := state.libc.address_of("fflush")):
        state.machine.call(flush, (0,))
