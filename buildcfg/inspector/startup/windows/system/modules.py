"""The loader's services. They find what is loaded already, and load nothing more."""

from buildcfg.binaries.pe import Imported
from buildcfg.inspector.loader.windows import BoundImport
from buildcfg.inspector.loader.windows.objects import key_of
from buildcfg.inspector.startup.outcome import Topic
from buildcfg.inspector.startup.windows.state import WindowsState, unsigned
from buildcfg.inspector.startup.windows.system.table import (
    CONSTANTS,
    MODELS,
    NATIVE,
    constant,
    model,
    text_model,
)

_NO_MODULE, _NO_PROCEDURE = 126, 127
_FROM_ADDRESS = 4
_LARGEST_ORDINAL = 0xFFFF
_ANY_OF_WINDOWS = "the headers of one of Windows' DLLs"

constant(1, "FreeLibrary DisableThreadLibraryCalls SetDefaultDllDirectories")
# Error messages often come with a stack trace.
constant(0, "SymInitialize SymGetOptions SymSetOptions SymFromAddr SymGetLineFromAddr64 SymCleanup")


def _handle(state: WindowsState, name: str) -> int:
    layout = state.layout
    key = key_of(name.replace("\\", "/").rpartition("/")[2])
    if layout.process.search.before_any_folder(key):
        return layout.system_address(_ANY_OF_WINDOWS)
    state.spend(len(layout.images))
    return next((each.base for each in layout.images if each.loaded.name.lower() == key), 0)


@text_model("GetModuleHandleA", "GetModuleHandleW")
def _find_module(state: WindowsState, name: int, *, is_wide: bool) -> int:
    if name and (handle := _handle(state, state.name(name, is_wide))):
        return handle
    if name or state.layout.process.hostless:
        state.guess()  # the program may have loaded it
    return state.fail(_NO_MODULE) if name else state.layout.images[0].base


@text_model("GetModuleHandleExA", "GetModuleHandleExW")
def _store_module(state: WindowsState, flags: int, name: int, result: int, *, is_wide: bool) -> int:
    if flags & _FROM_ADDRESS:
        handle = module.base if (module := state.layout.image_at(name)) else 0
    else:
        handle = _find_module(state, name, is_wide=is_wide)
    state.put(result, "<Q", handle)
    return handle != 0


@model("RtlPcToFileHeader")
def _module_at(state: WindowsState, address: int, result: int) -> int:
    _store_module(state, _FROM_ADDRESS, address, result, is_wide=False)
    return state.word(result)


@text_model("LoadLibraryA LoadLibraryExA", "LoadLibraryW LoadLibraryExW")
def _load(state: WindowsState, name: int, *, is_wide: bool) -> int:
    if handle := _handle(state, state.name(name, is_wide)):
        return handle
    state.ask(Topic.LOAD_LIBRARY, state.name(name, is_wide))
    return state.fail(_NO_MODULE)


@model("GetProcAddress")
def _find_export(state: WindowsState, handle: int, name: int) -> int:
    layout = state.layout
    key = name if name <= _LARGEST_ORDINAL else state.name(name, is_wide=False)
    if module := layout.image_at(handle):
        export = module.loaded.file.exports.find(key)
        if export and export.forwarder is None:
            return layout.address_of(BoundImport(module.loaded, key, export))
        if export:
            state.ask(Topic.DLSYM, str(Imported(key)))
    elif isinstance(key, str) and (key in MODELS or key in CONSTANTS or key in NATIVE):
        return layout.system_address(key)
    else:
        state.guess()  # as an older Windows would answer
    return state.fail(_NO_PROCEDURE)


@text_model("GetModuleFileNameA", "GetModuleFileNameW")
def _file_name(state: WindowsState, handle: int, buffer: int, size: int, *, is_wide: bool) -> int:
    state.guess()
    module = state.layout.image_at(handle) or state.layout.images[0]
    path = f"C:\\{module.loaded.name}"[: max(unsigned(size) - 1, 0)]
    state.put_text(buffer, path, is_wide)
    return len(path)
