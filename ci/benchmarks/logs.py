"""`buildcfg explain` on a gigabyte of log, against grep over the same bytes."""

import sys

from measuring import measure

LINES = (
    b"[123/4567] g++ -O2 -Werror=return-type -Iinclude -fPIC -c src/ops/conv.cc -o conv.o\n"
    b"src/ops/conv.cc:41:9: \x1b[01;35mwarning:\x1b[m unused variable 'stride' [-Wunused]\n"
    b"   41 |     int stride = shape.size();\n"
    b"      |         ^~~~~~\n"
)
CAUSE = b"g++: fatal error: Killed signal terminated program cc1plus\n"
MOST_MEGABYTES = 100


def main():
    # The log is piped in, and never touches a disk.
    block = LINES * 4096
    log = [block] * ((1 << 30) // len(block) + 1) + [CAUSE]
    ours = measure(["buildcfg", "explain", "-"], feed=log, statuses=(0, 1))
    peer = measure(["grep", "-ciE", "error:|undefined|killed"], feed=log)
    met = "out-of-memory" in ours.output and ours.megabytes <= MOST_MEGABYTES
    print(
        f"1 GB of log: {ours.seconds:.1f} s / {peer.seconds:.1f} s for grep = "
        f"{ours.seconds / peer.seconds:.1f}, {ours.megabytes:.0f} MB (target {MOST_MEGABYTES})  "
        f"{'met' if met else 'MISSED'}"
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
