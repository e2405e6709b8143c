"""The numbers of the system calls that the kernel's model knows, from <asm/unistd.h>."""

from buildcfg.binaries.elf.constants import EM_AARCH64, EM_X86_64

# fmt: off
SYSTEM_CALLS = {
    EM_X86_64: {
        1: "write", 2: "open", 3: "close", 4: "stat", 5: "fstat", 6: "lstat", 7: "poll",
        8: "lseek", 9: "mmap", 10: "mprotect", 11: "munmap", 13: "rt_sigaction",
        14: "rt_sigprocmask", 16: "ioctl", 20: "writev", 21: "access", 24: "sched_yield",
        28: "madvise", 34: "pause", 35: "nanosleep", 39: "getpid", 56: "clone", 57: "fork",
        58: "vfork", 59: "execve", 60: "exit", 61: "wait4", 62: "kill", 72: "fcntl", 83: "mkdir",
        89: "readlink", 96: "gettimeofday", 102: "getuid", 104: "getgid", 107: "geteuid",
        108: "getegid", 131: "sigaltstack", 137: "statfs", 186: "gettid", 201: "time",
        202: "futex", 204: "sched_getaffinity", 228: "clock_gettime", 230: "clock_nanosleep",
        231: "exit_group", 234: "tgkill", 257: "openat", 258: "mkdirat", 262: "newfstatat",
        267: "readlinkat", 269: "faccessat", 302: "prlimit64", 318: "getrandom", 332: "statx",
        435: "clone3", 439: "faccessat2",
    },
    EM_AARCH64: {
        25: "fcntl", 29: "ioctl", 34: "mkdirat", 43: "statfs", 48: "faccessat", 56: "openat",
        57: "close", 62: "lseek", 64: "write", 66: "writev", 73: "ppoll", 78: "readlinkat",
        79: "newfstatat", 80: "fstat", 93: "exit", 94: "exit_group", 98: "futex",
        101: "nanosleep", 113: "clock_gettime", 115: "clock_nanosleep", 123: "sched_getaffinity",
        124: "sched_yield", 129: "kill", 131: "tgkill", 132: "sigaltstack", 134: "rt_sigaction",
        135: "rt_sigprocmask", 169: "gettimeofday", 172: "getpid", 174: "getuid", 175: "geteuid",
        176: "getgid", 177: "getegid", 178: "gettid", 215: "munmap", 220: "clone", 221: "execve",
        222: "mmap", 226: "mprotect", 233: "madvise", 260: "wait4", 261: "prlimit64",
        278: "getrandom", 291: "statx", 435: "clone3", 439: "faccessat2",
    },
}
# fmt: on
