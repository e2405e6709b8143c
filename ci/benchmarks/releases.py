"""`diff` against abidiff, on Ceph's common library in Debian 12 and 13."""

import sys
from functools import cache

from measuring import Comparison, Peer, install, measure
from versions import CACHE, ROOT

sys.path.append(str(ROOT / "ci/checks"))
from real_releases import unpacked


def main():
    install("abidiff")
    old, new = unpacked(CACHE / "releases", "rados")
    files = [next(folder.rglob("libceph-common.so.2")) for folder in (old, new)]
    debug = ["--d1", old / "usr/lib/debug", "--d2", new / "usr/lib/debug"]

    # With no headers, so that both compare every type that any exported symbol reaches.
    @cache
    def ours(version):
        return measure([version.buildcfg, "diff", *files], statuses=(1,))

    @cache
    def theirs():
        return measure(["abidiff", "--leaf-changes-only", *debug, *files], statuses=(12,))

    bench = Comparison()
    for quantity in ("seconds", "megabytes"):
        peer = Peer("abidiff", theirs, 0.5)
        bench.compare(f"libceph-common, {quantity}", ours, peer, rounds=1, quantity=quantity)
    return bench.exit_status


if __name__ == "__main__":
    sys.exit(main())
