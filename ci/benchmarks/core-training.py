"""A training step of the MNIST example against torch's, and memory against the data's size."""

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import core
import numpy as np
import torch
from torch import nn

MODEL = core.ROOT / "examples/mnist/convolution.prototxt"
PIXELS = np.random.default_rng(0).integers(256, size=(64, 1, 28, 28)).astype(np.float32)
LABELS = np.arange(64) % 10


def torch_step(threads: int) -> Callable[[], None]:
    torch.set_num_threads(threads)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.Sigmoid(), nn.Linear(128, 10)),
    )
    optimiser = torch.optim.SGD(network.parameters(), lr=0.001, momentum=0.9, dampening=0.9)
    pixels, labels = torch.tensor(PIXELS), torch.tensor(LABELS)

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(pixels / 256), labels, reduction="sum").backward()
        optimiser.step()

    return step


def compare_steps(threads: int) -> bool:
    from core_support import dlcore_ctypes, library

    trainer = dlcore_ctypes.Trainer(library(), MODEL, threads=threads, momentum=0.9)
    steps = (
        functools.partial(trainer.learn, PIXELS, np.eye(10)[LABELS].astype(np.float32)),
        torch_step(threads),
    )
    clock = time.thread_time if threads == 1 else time.perf_counter
    pairs = [[core.fastest_of_a_turn(step, clock) for step in steps] for _ in range(core.PAIRS)]
    ours, theirs = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    print(f"step, {threads} thread(s): {ratio:.2f} ({ours:.1f} / {theirs:.1f} ms); target 1.0")
    return ratio <= 1


def peak_memory(folder: Path, samples: int) -> float:
    """In megabytes, for an epoch of a linear model on gzipped IDX files."""
    import digits

    digits.write_idx(
        folder, "train", np.zeros((samples, 28, 28), np.uint8), np.zeros(samples, np.uint8), True
    )
    model = folder / "linear.prototxt"
    model.write_text(
        'input: "x" layer { type: "InnerProduct" bottom: "x" top: "y" '
        "inner_product_param { num_output: 10 } }"
    )
    command = [
        core.BUILD / "bin/dlcore",
        "train",
        model,
        "--data",
        folder,
        "--epochs=1",
        "--save",
        folder / "m.onnx",
    ]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # The child's own rusage would count this process's memory from before its exec.
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peak = int(status.split()[0]) if status else peak
            time.sleep(0.005)
    assert process.returncode == 0
    return peak / 1024


def main() -> int:
    core.ensure_build()
    print(f"dlcore / torch {torch.__version__}, batch 64")
    met = [compare_steps(threads) for threads in (1, 2)]
    with tempfile.TemporaryDirectory() as folder:
        small, large = (peak_memory(Path(folder), samples) for samples in (20_000, 400_000))
    print(f"memory, 20 times the data: {large / small:.2f} ({large:.1f} / {small:.1f} MB)")
    return 0 if all(met) and large < 1.1 * small else 1


if __name__ == "__main__":
    sys.exit(main())
