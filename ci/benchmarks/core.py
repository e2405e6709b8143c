"""dlcore against ONNX Runtime at batch 1: time with 1 and 2 threads, and peak memory.

It measures the build in $DLCORE_BUILD, or else configures and makes one in build/bench.
"""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DLCORE_BUILD", ROOT / "build/bench")).resolve()
sys.path += [str(ROOT / "tests/core"), str(ROOT / "examples")]

TARGETS = {"resnet18": 1.0, "resnet50": 1.25, "squeezenet": 1.25}
UNTARGETED = ["densenet121", "inception_v1", "shufflenet"]
PAIRS = 15
RUNS_IN_A_TURN = 4


def runner(engine: str, model: Path, threads: int) -> Callable[[], object]:
    import numpy as np

    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    if engine != "onnxruntime":
        from dlcore_ctypes import LOAD_BLAS, Library

        flags = LOAD_BLAS if engine == "blas" else 0
        session = Library(BUILD / "lib/libdlcore.so").load(model, flags=flags).session(threads)
        return functools.partial(session.run, image)

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its workers spin during a run as usual, but not afterwards, through dlcore's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer = onnxruntime.InferenceSession(model, options)
    return functools.partial(peer.run, None, {peer.get_inputs()[0].name: image})


def fastest_of_a_turn(run: Callable[[], object], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(RUNS_IN_A_TURN):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def compare_time(model: Path, threads: int, kernels: str = "fast") -> tuple[float, float, float]:
    """The median ratio over alternating turns, and each side's median in milliseconds."""
    runs = [runner(engine, model, threads) for engine in (kernels, "onnxruntime")]
    clock = time.thread_time if threads == 1 else time.perf_counter
    pairs = [[fastest_of_a_turn(run, clock) for run in runs] for _ in range(PAIRS)]
    ours, theirs = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), ours, theirs


def peak_memory(engine: str, model: Path) -> float:
    """The megabytes that loading the engine and the model, and running it, add to a process."""
    return float(subprocess.check_output([sys.executable, __file__, engine, model]))


def print_own_peak_memory(engine: str, model: Path) -> None:
    import numpy.random  # noqa: F401  (both sides need it, so it is part of the baseline)

    def peak() -> float:
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    before = peak()
    run = runner(engine, model, 2)
    for _ in range(3):
        run()
    print(peak() - before)


def report(name: str, model: Path, kernels: str) -> bool:
    target = TARGETS.get(name)
    met = True
    cells = []
    for threads in (1, 2):
        ratio, ours, theirs = compare_time(model, threads, kernels)
        met &= target is None or ratio <= target
        cells.append(f"{ratio:.2f} ({ours:.1f} / {theirs:.1f} ms)")
    ours, theirs = (peak_memory(engine, model) for engine in (kernels, "onnxruntime"))
    met &= target is None or ours < theirs
    cells.append(f"{ours / theirs:.2f} ({ours:.0f} / {theirs:.0f} MB)")
    verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"{name:14}{kernels:8}", *(f"{cell:24}" for cell in cells), verdict, flush=True)
    return met


def ensure_build() -> None:
    if "DLCORE_BUILD" not in os.environ:
        BUILD.mkdir(parents=True, exist_ok=True)
        os.environ |= {"DLCORE_BUILD": str(BUILD), "BUILDCFG": f"{sys.prefix}/bin/buildcfg"}
        for command in ([ROOT / "configure", "--install-missing"], ["make", "-j"]):
            subprocess.run(command, cwd=BUILD, check=True, stdout=sys.stderr)


def main() -> int:
    ensure_build()
    import classify
    import onnxruntime
    from core_support import build_info, with_random_weights

    info = build_info()
    print(f"dlcore ({info['blas']}, {info['cpu']}) / ONNX Runtime {onnxruntime.__version__}")
    print(
        f"{'model':14}{'kernels':8}",
        *(f"{x:24}" for x in ["1 thread", "2 threads", "peak memory"]),
        "target",
    )
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for name in [*TARGETS, *UNTARGETED]:
            if name == "resnet18":
                model = classify.fetch_resnet18()
            else:
                model = with_random_weights(name, Path(folder, "model.onnx"))
            for kernels in ["fast", "blas"] if name in TARGETS else ["fast"]:
                met &= report(name, model, kernels)
    return 0 if met else 1


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print_own_peak_memory(sys.argv[1], Path(sys.argv[2]))
    else:
        sys.exit(main())
