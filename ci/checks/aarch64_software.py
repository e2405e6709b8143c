"""Other people's aarch64 software has no error and no unknown instruction.

The argument is a root of Debian's arm64 packages, with unpacked wheels in its /site.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import buildcfg
from buildcfg.inspector.startup.guest import Guest
from buildcfg.inspector.startup.outcome import Reason

root = Path(sys.argv[1]).resolve()
PYTHON = root / "usr/bin/python3.11"
LIBRARIES = [
    f"usr/lib/aarch64-linux-gnu/{name}"
    for name in (
        "libprotobuf.so.32",
        "libgflags.so.2.2",
        "libabsl_flags_parse.so.20220623",
        "libLLVM-14.so.1",
        "libgrpc++.so.1.51",
        "libglog.so.1",
        "openblas-pthread/libopenblas.so.0",
    )
]
MODULES = [
    "site/torch/_C.*.so",
    "site/onnxruntime/capi/onnxruntime_pybind11_state*.so",
    "site/pyarrow/_flight.*.so",
    "site/pyarrow/_dataset_parquet.*.so",
    "site/numpy/_core/_multiarray_umath.*.so",
    "site/cv2/cv2.*.so",
]

os.environ["BUILDCFG_FACT_CACHE"] = "off"
ends = {}  # how each initialiser last ended
initialise = Guest.initialise


def counting(guest, initialiser, steps):
    outcome = initialise(guest, initialiser, steps)
    ends[initialiser.image.loaded.path, initialiser.position] = outcome.reason
    if outcome.reason is Reason.UNKNOWN_INSTRUCTION:
        word = int.from_bytes(guest.machine.read(outcome.detail, 4), "little")
        print(f"  unknown: {word:08x} at {guest.layout.describe(outcome.detail)}")
    return outcome


Guest.initialise = counting
failures = 0
for pattern in LIBRARIES + MODULES:
    (path,) = root.glob(pattern)
    ends.clear()
    report = buildcfg.inspect(PYTHON, loads=[buildcfg.Dlopen(str(path))], sysroot=root)
    tally = Counter(ends.values())
    print(f"{path.name}: {', '.join(f'{n} {reason}' for reason, n in tally.most_common())}")
    for finding in (finding for finding in report.findings if finding.severity != "note"):
        print(f"  {finding.severity}[{finding.code}]: {finding.summary}")
    failures += len(report.errors) + tally[Reason.UNKNOWN_INSTRUCTION] + (not tally)
sys.exit(bool(failures))
