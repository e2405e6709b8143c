"""kernel32: memory, locks, thread-local slots, clocks, variables and the ways to end."""

import struct

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.outcome import Reason, Topic
from buildcfg.inspector.startup.windows.state import (
    HANDLES_FAULTS,
    LAST_ERROR,
    PROCESS_ID,
    THREAD_ID,
    WindowsState,
    encoded,
    unsigned,
)
from buildcfg.inspector.startup.windows.system.table import (
    constant,
    guessed,
    model,
    native,
    text_model,
)

_PAGE, _GRANULE = 1 << 12, 1 << 16
_COMMITTED, _IMAGE, _PRIVATE = 0x1000, 0x100_0000, 0x20000
_READ_WRITE, _EXECUTE_READ, _WRITABLE = 0x04, 0x20, 0xCC
_FILE_NOT_FOUND, _INVALID_PARAMETER, _NO_SUCH_VARIABLE, _TIMED_OUT = 2, 87, 203, 258
_MOST_SLOTS = 1000
_MOST_SLEEPS = 100
_MUTEX, _OTHER_OBJECT = 0x10_0000, 0x20_0000  # where their handles start
_ONCE_DONE, _ONCE_CHECK_ONLY, _ONCE_FAILED = 2, 1, 4
_EPOCH = 133_444_736_000_000_000  # November 2023, in tenths of a microsecond since 1601
_FAST_FAIL = 23
_OF_ANY_X64 = (6, 8, 10, 12, 13, 14, _FAST_FAIL)  # processor features

for _name in ("HeapAlloc", "HeapFree", "HeapReAlloc", "HeapSize"):
    native(_name, _name)
constant(0x100, "GetProcessHeap HeapCreate")
constant(-1, "GetCurrentProcess")
constant(-2, "GetCurrentThread")
constant(PROCESS_ID, "GetCurrentProcessId _getpid")
constant(THREAD_ID, "GetCurrentThreadId")
constant(
    1,
    """InitializeCriticalSection InitializeCriticalSectionEx InitializeCriticalSectionAndSpinCount
    EnterCriticalSection TryEnterCriticalSection LeaveCriticalSection DeleteCriticalSection
    InitializeSRWLock AcquireSRWLockExclusive AcquireSRWLockShared TryAcquireSRWLockExclusive
    TryAcquireSRWLockShared ReleaseSRWLockExclusive ReleaseSRWLockShared InitializeConditionVariable
    WakeConditionVariable WakeAllConditionVariable WakeByAddressAll WakeByAddressSingle SetEvent
    ResetEvent ReleaseSemaphore ReleaseMutex CloseHandle TlsFree FlsFree VirtualFree HeapDestroy
    HeapSetInformation InitializeSListHead FlushInstructionCache FreeEnvironmentStringsW
    SetConsoleCtrlHandler SetThreadPriority ResumeThread SetThreadStackGuarantee
    RemoveVectoredExceptionHandler""",
)
constant(
    0,
    """IsDebuggerPresent SetErrorMode GetErrorMode SetUnhandledExceptionFilter GetThreadPriority
    UnhandledExceptionFilter InterlockedPushEntrySList InterlockedFlushSList IsThreadAFiber
    RtlCaptureStackBackTrace CaptureStackBackTrace GetCurrentProcessorNumber LocalFree GlobalFree
    EventRegister EventUnregister EventSetInformation EventWriteTransfer""",
)
guessed(1, "GetActiveProcessorCount GetMaximumProcessorCount SetEnvironmentVariableA")
guessed(1, "GetActiveProcessorGroupCount GetMaximumProcessorGroupCount SetEnvironmentVariableW")
guessed(0, "GetLargePageMinimum GetThreadTimes GetProcessTimes GetTempPathA GetTempPathW")


@model("GetLastError")
def _last_error(state: WindowsState) -> int:
    return unsigned(state.word(LAST_ERROR))


@model("SetLastError")
def _set_last_error(state: WindowsState, error: int) -> int:
    return state.fail(unsigned(error))


@model("EncodePointer DecodePointer EncodeSystemPointer DecodeSystemPointer")
def _same(state: WindowsState, pointer: int) -> int:
    return pointer


@model("ExitProcess exit _exit _Exit quick_exit _amsg_exit")
def _exit(state: WindowsState, status: int) -> int:
    raise Stop(Reason.EXIT, unsigned(status))


@model("TerminateProcess")
def _terminate(state: WindowsState, process: int, status: int) -> int:
    return _exit(state, status)


@model("DebugBreak RaiseFailFastException")
def _break(state: WindowsState) -> int:
    raise Stop(Reason.TRAP, 0)


@model("AddVectoredExceptionHandler")
def _handle_faults(state: WindowsState, is_first: int, handler: int) -> int:
    """No fault is raised as an exception, so code that expects to survive one would seem to die."""
    module = state.layout.image_at(handler)
    if not (module and module.is_runtime):  # winpthreads' is only for naming threads
        state.variable(HANDLES_FAULTS, b"\1")
    return 1


# Memory.


@model("LocalAlloc GlobalAlloc")
def _allocate(state: WindowsState, flags: int, size: int) -> int:
    state.spend(size)
    return state.add(bytes(size)) if size < 1 << 24 else 0


@model("VirtualAlloc")
def _allocate_pages(state: WindowsState, address: int, size: int) -> int:
    return address or state.machine.allocate(size, _GRANULE)


@model("VirtualQuery")
def _describe_pages(state: WindowsState, address: int, record: int) -> int:
    """MinGW asks this before it patches a section's references to imported variables."""
    start, size, base, protection, kind = address // _PAGE * _PAGE, _PAGE, 0, _READ_WRITE, _PRIVATE
    if module := state.layout.image_at(address):
        base, kind = module.base, _IMAGE
        if section := module.loaded.file.section_at(address - base):
            size = max(base + section.address + section.memory_size - start, size)
            protection = _READ_WRITE if section.is_writable else _EXECUTE_READ
    else:
        state.guess()
    state.put(record, "<4Q4I", start, base, protection, size, _COMMITTED, protection, kind, 0)
    return 48


@model("VirtualProtect")
def _protect(state: WindowsState, address: int, size: int, protection: int, before: int) -> int:
    if protection & _WRITABLE and state.layout.image_at(address):
        for page in range(address // _PAGE * _PAGE, address + size, _PAGE):
            state.spend(100)
            state.machine.make_writable(page)
    state.put(before, "<I", _EXECUTE_READ)
    return 1


# The one thread.


@model("TlsAlloc FlsAlloc")
def _new_slot(state: WindowsState) -> int:
    """The first word counts the slots that follow it."""
    slots = state.variable("slots")
    if (slot := state.word(slots) + 1) > _MOST_SLOTS:
        raise Stop(Reason.MEMORY_LIMIT, 0)
    state.put(slots, "<Q", slot)
    return slot


@model("TlsGetValue FlsGetValue TlsGetValue2 FlsGetValue2")
def _slot_value(state: WindowsState, slot: int) -> int:
    if not 0 < unsigned(slot) <= _MOST_SLOTS:
        return state.fail(_INVALID_PARAMETER)
    return state.fail(0, state.word(state.variable("slots") + 8 * unsigned(slot)))


@model("TlsSetValue FlsSetValue")
def _set_slot(state: WindowsState, slot: int, value: int) -> int:
    if not 0 < unsigned(slot) <= _MOST_SLOTS:
        return state.fail(_INVALID_PARAMETER)
    state.put(state.variable("slots") + 8 * unsigned(slot), "<Q", value)
    return 1


@model("InitOnceExecuteOnce")
def _once(state: WindowsState, once: int, function: int, argument: int, result: int) -> int:
    if not state.word(once) & _ONCE_DONE:
        if not unsigned(state.call(function, once, argument, result)):
            return 0
        state.put(once, "<Q", (state.word(result) if result else 0) | _ONCE_DONE)
    elif result:
        state.put(result, "<Q", state.word(once) & ~3)
    return 1


@model("InitOnceBeginInitialize __std_init_once_begin_initialize")
def _begin_once(state: WindowsState, once: int, flags: int, pending: int, result: int) -> int:
    is_done = bool(state.word(once) & _ONCE_DONE)
    state.put(pending, "<I", not is_done)
    if is_done and result:
        state.put(result, "<Q", state.word(once) & ~3)
    return is_done or not flags & _ONCE_CHECK_ONLY


@model("InitOnceComplete __std_init_once_complete")
def _complete_once(state: WindowsState, once: int, flags: int, result: int) -> int:
    state.put(once, "<Q", 0 if flags & _ONCE_FAILED else result | _ONCE_DONE)
    return 1


@model("CreateMutexA CreateMutexW", name_at=2, kind=_MUTEX)
@model("CreateMutexExA CreateMutexExW", name_at=1, kind=_MUTEX)
@model("CreateEventA CreateEventW CreateSemaphoreA CreateSemaphoreW", name_at=3, kind=_OTHER_OBJECT)
def _new_object(state: WindowsState, *, name_at: int, kind: int) -> int:
    if state.machine.argument(name_at):
        state.guess()  # it may exist already
    return state.fail(0, kind + 4 * (state.tick() % 0x10000))


@model("DuplicateHandle")
def _duplicate(state: WindowsState, source: int, handle: int, target: int, result: int) -> int:
    state.put(result, "<Q", handle if handle < _OTHER_OBJECT else _OTHER_OBJECT)
    return 1


@model("CreateThread _beginthreadex _beginthread")
def _start_thread(state: WindowsState) -> int:
    """No new thread runs while the loader's lock is held, either."""
    state.guess()
    return _OTHER_OBJECT


@model("WaitForSingleObject WaitForSingleObjectEx")
def _wait_for(state: WindowsState, handle: int, milliseconds: int) -> int:
    if _MUTEX <= handle < _OTHER_OBJECT:
        return 0
    state.guess()
    return _wait(state) if unsigned(milliseconds) else _TIMED_OUT


@model("SleepConditionVariableCS SleepConditionVariableSRW WaitOnAddress WaitForMultipleObjects")
def _wait(state: WindowsState) -> int:
    raise Stop(Reason.WAITS, 0)


@model("Sleep SleepEx SwitchToThread")
def _sleep(state: WindowsState) -> int:
    state.sleeps += 1
    return _wait(state) if state.sleeps > _MOST_SLEEPS else 0


# The machine.


@model("GetSystemTimeAsFileTime GetSystemTimePreciseAsFileTime QueryPerformanceCounter")
def _time(state: WindowsState, result: int) -> int:
    state.guess()
    state.put(result, "<Q", _EPOCH + 10_000 * state.tick())
    return 1


@model("QueryPerformanceFrequency")
def _frequency(state: WindowsState, result: int) -> int:
    state.put(result, "<Q", 10_000_000)
    return 1


@model("GetTickCount GetTickCount64 timeGetTime clock rand")
def _ticks(state: WindowsState) -> int:
    state.guess()
    return state.tick() % 0x8000


@model("SystemFunction036 ProcessPrng")
def _random(state: WindowsState, buffer: int, size: int) -> int:
    import random  # few initialisers ask

    state.machine.write(buffer, random.Random(state.tick()).randbytes(min(unsigned(size), 256)))
    return 1


@model("rand_s")
def _random_number(state: WindowsState, result: int) -> int:
    return _random(state, result, 4) - 1


@model("GetSystemInfo GetNativeSystemInfo")
def _system(state: WindowsState, record: int) -> int:
    state.guess()
    x64, highest = 9, (1 << 47) - _GRANULE - 1
    state.put(record, "<2I3Q3I2H", x64, _PAGE, _GRANULE, highest, 1, 1, 8664, _GRANULE, 6, 0)
    return 0


@model("GetProcessAffinityMask")
def _affinity(state: WindowsState, process: int, own: int, all_of_them: int) -> int:
    state.guess()
    state.put(own, "<Q", 1)
    state.put(all_of_them, "<Q", 1)
    return 1


@model("IsProcessorFeaturePresent")
def _has_feature(state: WindowsState, feature: int) -> int:
    if unsigned(feature) in _OF_ANY_X64:
        return 1
    state.guess()
    return 0


@model("RtlGetVersion", success=0)
@model("GetVersionExA GetVersionExW", success=1)
def _version(state: WindowsState, record: int, *, success: int) -> int:
    state.guess()
    state.put(record + 4, "<5I", 10, 0, 19045, 2, 0)
    return success


@model("GetStartupInfoA GetStartupInfoW")
def _startup_info(state: WindowsState, record: int) -> int:
    state.machine.write(record, struct.pack("<I100x", 104))
    return 0


@text_model("GetCommandLineA", "GetCommandLineW")
def _command_line(state: WindowsState, *, is_wide: bool) -> int:
    state.guess()
    return state.add(encoded(f"{state.layout.process.program.name}\0", is_wide))


# The environment and files.


def variable(state: WindowsState, name: int, is_wide: bool) -> str | None:
    """We know only some of the real process's variables."""
    state.guess()
    wanted = state.name(name, is_wide).upper()
    return next((v for k, v in state.layout.process.variables.items() if k.upper() == wanted), None)


@text_model("GetEnvironmentVariableA", "GetEnvironmentVariableW")
def _copy_variable(state: WindowsState, name: int, buffer: int, size: int, *, is_wide: bool) -> int:
    if (value := variable(state, name, is_wide)) is None:
        return state.fail(_NO_SUCH_VARIABLE)
    if len(value) >= unsigned(size):
        return len(value) + 1
    state.put_text(buffer, value, is_wide)
    return len(value)


@model("GetEnvironmentStringsW")
def _all_variables(state: WindowsState) -> int:
    state.guess()
    pairs = state.layout.process.variables.items()
    return state.add(encoded("".join(f"{k}={v}\0" for k, v in pairs) + "\0\0", is_wide=True))


@model("CreateFileA GetFileAttributesA FindFirstFileA _open _access", is_wide=False, failure=-1)
@model("CreateFileW GetFileAttributesW FindFirstFileW _wopen _waccess", is_wide=True, failure=-1)
@model("_stat64 _stat64i32 FindFirstFileExA", is_wide=False, failure=-1)
@model("_wstat64 _wstat64i32 FindFirstFileExW CreateFile2", is_wide=True, failure=-1)
@model("fopen _fsopen GetFileAttributesExA", is_wide=False, failure=0)
@model("_wfopen _wfsopen GetFileAttributesExW", is_wide=True, failure=0)
def _look_for_file(state: WindowsState, name: int, *, is_wide: bool, failure: int) -> int:
    state.ask(Topic.FILE, state.name(name, is_wide))
    state.put(state.variable("errno"), "<I", _FILE_NOT_FOUND)
    return state.fail(_FILE_NOT_FOUND, failure)


@text_model("RegOpenKeyExA RegGetValueA", "RegOpenKeyExW RegGetValueW")
def _look_for_key(state: WindowsState, parent: int, name: int, *, is_wide: bool) -> int:
    state.ask(Topic.REGISTRY_KEY, state.name(name, is_wide))
    return _FILE_NOT_FOUND
