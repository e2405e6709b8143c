"""What musl's loader fills in before any initialiser runs. The offsets are those since 1.2.1."""

from buildcfg.inspector.startup.linux.layout import Image
from buildcfg.inspector.startup.linux.libc.kernel import PROCESS_ID
from buildcfg.inspector.startup.linux.libc.state import PAGE_SIZE, GuestState

_GLOBAL_LOCALE = (1 << 64) - 1
# In the thread's record, from its id.
_ID_ON_X86_64, _ID_ON_AARCH64 = 48, 32
_ROBUST_LIST, _LOCALE = 88, 120
# In musl's record of the process, from the global locale that ends it.
_AUXILIARY_VECTOR, _PAGE_SIZE = -48, -8


def prepare_musl(state: GuestState, image: Image, variables: int) -> None:
    own_thread, use_locale, environ = map(
        image.address_of, ("pthread_self", "uselocale", "__environ")
    )
    if not (own_thread and use_locale and environ):
        return
    thread = state.machine.call(own_thread, ())
    fields = thread + (_ID_ON_AARCH64 if state.layout.is_aarch64 else _ID_ON_X86_64)
    state.put(thread, "<Q", thread)
    state.put(fields, "<i", PROCESS_ID)
    state.put(fields + _ROBUST_LIST, "<Q", fields + _ROBUST_LIST)
    # That record has no symbol, but the locale that this call chooses lies in it.
    state.machine.call(use_locale, (_GLOBAL_LOCALE,))
    (locale,) = state.get(fields + _LOCALE, "<Q")
    state.put(locale + _AUXILIARY_VECTOR, "<Q", state.add(bytes(16)))
    state.put(locale + _PAGE_SIZE, "<Q", PAGE_SIZE)
    # The program may have its own copy of the variable.
    for address in filter(None, (environ, state.layout.images[0].address_of("__environ"))):
        state.put(address, "<Q", variables)
