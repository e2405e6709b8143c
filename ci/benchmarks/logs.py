"""`buildcfg explain` on a gigabyte of log, against grep over the same bytes."""

import os
import subprocess
import sys

LINES = (
    b"[123/4567] g++ -O2 -Werror=return-type -Iinclude -fPIC -c src/ops/conv.cc -o conv.o\n"
    b"src/ops/conv.cc:41:9: \x1b[01;35mwarning:\x1b[m unused variable 'stride' [-Wunused]\n"
    b"   41 |     int stride = shape.size();\n"
    b"      |         ^~~~~~\n"
)
CAUSE = b"g++: fatal error: Killed signal terminated program cc1plus\n"
MOST_MEGABYTES = 100


def measure(*command):
    """Output, CPU seconds and peak megabytes. The log is piped in, and never touches a disk."""
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    block = LINES * 4096
    for _ in range((1 << 30) // len(block) + 1):
        child.stdin.write(block)
    child.stdin.write(CAUSE)
    child.stdin.close()
    text = child.stdout.read().decode()
    _, child.returncode, usage = os.wait4(child.pid, 0)
    return text, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    text, seconds, megabytes = measure("buildcfg", "explain", "-")
    _, peer_seconds, _ = measure("grep", "-ciE", "error:|undefined|killed")
    met = "out-of-memory" in text and megabytes <= MOST_MEGABYTES
    print(
        f"1 GB of log: {seconds:.1f} s / {peer_seconds:.1f} s for grep = "
        f"{seconds / peer_seconds:.1f}, {megabytes:.0f} MB (target {MOST_MEGABYTES})  "
        f"{'met' if met else 'MISSED'}"
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
