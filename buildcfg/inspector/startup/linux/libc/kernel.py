"""A kernel with no files, network or other threads."""

from collections.abc import Callable

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.linux.libc.numbers import SYSTEM_CALLS
from buildcfg.inspector.startup.linux.libc.state import GuestState
from buildcfg.inspector.startup.outcome import Reason, Topic
from buildcfg.inspector.startup.state import LONGEST_OUTPUT

Arguments = tuple[int, ...]

PROCESS_ID = 1000
_EPOCH = 1_700_000_000
_MAP_FIXED, _MAP_ANONYMOUS = 0x10, 0x20
_FUTEX_WAITS = (0, 6, 9, 11)
_MOST_BUFFERS = 1024
# Linux's numbers, whatever system we run on.
_SIGILL, _SIGTRAP, _SIGABRT, _SIGBUS, _SIGFPE, _SIGKILL = range(4, 10)
_SIGSEGV, _SIGTERM = 11, 15
_ENOENT, _EBADF, _EAGAIN, _ENOMEM, _ENOSYS = 2, 9, 11, 12, 38
_FAULT_SIGNALS = (_SIGILL, _SIGSEGV, _SIGBUS, _SIGFPE, _SIGTRAP)
# These files affect only the format of a message, so a request for one is not recorded.
_LOCALES = "/usr/lib/locale/"
_FOR_WORDING = ("/etc/localtime", "/usr/share/zoneinfo/", "/usr/share/locale/", _LOCALES)


def _write(state: GuestState, arguments: Arguments) -> int:
    descriptor, buffer, size = arguments[:3]
    if descriptor & 0xFFFFFFFF not in (1, 2):
        return -_EBADF
    state.print(state.machine.read(buffer, min(size, LONGEST_OUTPUT - len(state.output))))
    return size


def _write_many(state: GuestState, arguments: Arguments) -> int:
    descriptor, table, count = arguments[:3]
    buffers = [state.get(table + 16 * n, "<QQ") for n in range(min(count, _MOST_BUFFERS))]
    return sum(_write(state, (descriptor, *buffer)) for buffer in buffers)


def _map(state: GuestState, arguments: Arguments) -> int:
    address, size, _, flags = arguments[:4]
    if not flags & _MAP_ANONYMOUS:
        return -_EBADF
    if flags & _MAP_FIXED:
        return address
    return state.machine.allocate(size, 4096) or -_ENOMEM


def _clock(state: GuestState, arguments: Arguments) -> int:
    state.put(arguments[1], "<qq", _EPOCH + state.tick(), 0)
    return 0


def _time_of_day(state: GuestState, arguments: Arguments) -> int:
    return _clock(state, (0, arguments[0])) if arguments[0] else 0


def _time(state: GuestState, arguments: Arguments) -> int:
    now = _EPOCH + state.tick()
    if arguments[0]:
        state.put(arguments[0], "<q", now)
    return now


def _random(state: GuestState, arguments: Arguments) -> int:
    import random  # few initialisers ask

    buffer, size = arguments[0], min(arguments[1], 256)
    state.machine.write(buffer, random.Random(state.tick()).randbytes(size))
    return size


def _limits(state: GuestState, arguments: Arguments) -> int:
    state.guess()
    if arguments[3]:
        state.put(arguments[3], "<QQ", 8 << 20, 8 << 20)
    return 0


def _affinity(state: GuestState, arguments: Arguments) -> int:
    state.guess()
    state.put(arguments[2], "<Q", 1)
    return 8


def _wait(state: GuestState, arguments: Arguments) -> int:
    raise Stop(Reason.WAITS, 0)


def _futex(state: GuestState, arguments: Arguments) -> int:
    return _wait(state, arguments) if arguments[1] & 0x7F in _FUTEX_WAITS else 0


def end_process(state: GuestState, arguments: Arguments) -> int:
    raise Stop(Reason.EXIT, arguments[0] & 0xFF)


def _set_handler(state: GuestState, arguments: Arguments) -> int:
    """No signal is delivered, so code that expects to survive a fault would seem to die."""
    if arguments[1] and arguments[0] & 0xFF in _FAULT_SIGNALS:
        state.guess()
    return 0


def _identity(state: GuestState, arguments: Arguments) -> int:
    state.guess()
    return 0


def _signal(position: int) -> Callable[[GuestState, Arguments], int]:
    def send(state: GuestState, arguments: Arguments) -> int:
        deadly = (_SIGABRT, _SIGKILL, _SIGSEGV, _SIGTRAP, _SIGTERM)
        if arguments[position] & 0xFF in deadly:
            raise Stop(Reason.ABORT, 0)
        return 0

    return send


def _look_for_file(position: int) -> Callable[[GuestState, Arguments], int]:
    def look(state: GuestState, arguments: Arguments) -> int:
        # fstat passes an empty name; stdio does that to size its buffer.
        name = state.string(arguments[position])
        if name and not name.startswith(_FOR_WORDING):
            state.ask(Topic.FILE, name)
        elif name.startswith(_LOCALES):
            state.guess()  # code may insist on the user's locale
        return -_ENOENT

    return look


_CALLS: dict[str, Callable[[GuestState, Arguments], int]] = {
    "write": _write,
    "writev": _write_many,
    "mmap": _map,
    "rt_sigaction": _set_handler,
    "kill": _signal(1),
    "tgkill": _signal(2),
    "gettimeofday": _time_of_day,
    "time": _time,
    "clock_gettime": _clock,
    "futex": _futex,
    "sched_getaffinity": _affinity,
    "prlimit64": _limits,
    "getrandom": _random,
    **dict.fromkeys(("exit", "exit_group"), end_process),
    **dict.fromkeys(("getuid", "getgid", "geteuid", "getegid"), _identity),
    **dict.fromkeys(("poll", "ppoll", "sched_yield", "pause", "wait4"), _wait),
    **dict.fromkeys(("clone", "clone3", "fork", "vfork", "execve"), _wait),
    **dict.fromkeys(("open", "stat", "lstat", "statfs"), _look_for_file(0)),
    **dict.fromkeys(("access", "mkdir", "readlink"), _look_for_file(0)),
    **dict.fromkeys(("openat", "newfstatat", "statx"), _look_for_file(1)),
    **dict.fromkeys(("faccessat", "faccessat2", "mkdirat", "readlinkat"), _look_for_file(1)),
}

_ANSWERS = {
    **dict.fromkeys(("close", "mprotect", "munmap", "madvise"), 0),
    **dict.fromkeys(("rt_sigprocmask", "sigaltstack", "nanosleep", "clock_nanosleep"), 0),
    **dict.fromkeys(("getpid", "gettid"), PROCESS_ID),
    **dict.fromkeys(("fstat", "lseek", "ioctl", "fcntl"), -_EBADF),
}


def system_call(state: GuestState, number: int, arguments: Arguments) -> int:
    name = SYSTEM_CALLS[state.layout.machine].get(number, "")
    if name in _CALLS:
        return _CALLS[name](state, arguments)
    if name not in _ANSWERS:
        state.ask(Topic.SYSTEM_CALL, str(number))
    return _ANSWERS.get(name, -_ENOSYS)
