"""The CUDA backend against the CPU: simulated, or with DLCORE_DEVICE=cuda on a real GPU.

The simulated device runs the GPU's own kernel bodies and the code that maps operators to them. They
stand in for cuDNN's and cuBLAS's arithmetic; in a build with cuDNN, that checks each descriptor.
"""

import os

import numpy as np
import pytest
import test_gradients as gradients
from core_support import (
    REFERENCE,
    ROOT,
    Net,
    assert_close,
    build_info,
    dlcore,
    dlcore_ctypes,
    evaluate,
    library,
    noise,
)
from test_fast_kernels import random_step
from test_onnx_backend import CASES, tensors

pytestmark = pytest.mark.cuda_backend

DEVICE = os.environ.get("DLCORE_DEVICE", "simulated-cuda")
FLAGS = dlcore_ctypes.LOAD_CUDA if DEVICE == "cuda" else dlcore_ctypes.LOAD_SIMULATED_CUDA


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_onnx_case(folder):
    """Every case, because an operator without a device kernel must fall back to the CPU."""
    data = folder / "test_data_set_0"
    actual = evaluate(folder / "model.onnx", *tensors(data, "input"), flags=FLAGS)
    assert_close(actual, tensors(data, "output"), 1e-3)  # some are stored to four digits


@pytest.mark.parametrize("seed", range(20))
def test_values_cross_between_the_device_and_the_cpu(tmp_path, seed):
    random, net = np.random.default_rng(seed), Net()
    made = [net.input([2, 3, 9, 10])]
    for _ in range(12):
        made.append(random_step(random, net, 3, made[-1], made[random.integers(len(made))]))
    path = net.save(tmp_path, made[-1], made[5])
    session = library().load(path, flags=FLAGS).session()
    for x in noise(2, 2, 3, 9, 10):
        assert_close(session.run(x), evaluate(path, x, flags=REFERENCE), 1e-4)


@pytest.mark.parametrize("size", [63, 64], ids=["inferred shape", "larger shape"])
def test_unpooling_where_windows_overlap(tmp_path, size):
    """Neighbouring windows find the same maximum, and then bring different values back to it."""
    net, x = Net(), noise(4, 8, size, size)
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    pooled, indices = net.MaxPool(net.input(x.shape), outputs=2, **window)
    changed = net.Add(pooled, noise(4, 8, 31, 31, seed=1))
    path = net.save(tmp_path, net.MaxUnpool(changed, indices, np.array(x.shape), **window))
    assert_close(evaluate(path, x, flags=FLAGS), evaluate(path, x, flags=REFERENCE), 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", [*gradients.KINDS, gradients.dropout])
def test_gradients(tmp_path, kind, rank, seed):
    case, model, _, targets = gradients.prepared(tmp_path, kind, rank, seed)
    cpu, gpu = (
        gradients.one_step(tmp_path, case, model, targets, device=device)[1]
        for device in ("cpu", DEVICE)
    )
    assert_close(list(gpu.values()), list(cpu.values()), 2e-4)


@pytest.mark.parametrize("name", ["convolution", "autoencoder"])
def test_the_mnist_examples_train_alike(tmp_path, name):
    targets = np.eye(10, dtype=np.float32)[:4] if name == "convolution" else None
    results = []
    for device in ("cpu", DEVICE):
        trainer = dlcore_ctypes.Trainer(
            library(), ROOT / f"examples/mnist/{name}.prototxt", device=device
        )
        for seed in range(3):
            trainer.learn(100 * abs(noise(4, 1, 28, 28, seed=seed)), targets)
        results.append(gradients.saved_tensors(trainer, tmp_path))
    assert_close(*results, 1e-3)


@pytest.mark.linux_only
def test_resnet18():
    import classify

    path, x = classify.fetch_resnet18(), noise(1, 3, 224, 224)
    assert_close(evaluate(path, x, flags=FLAGS), evaluate(path, x), 1e-4)


@pytest.mark.skipif(not build_info()["gpus"].startswith("none: "), reason="there is a GPU")
def test_without_a_gpu_it_says_why(tmp_path):
    net = Net()
    result = dlcore("run", net.save(tmp_path, net.Relu(noise(2))), "--device", "cuda")
    reason = build_info()["gpus"].removeprefix("none: ")
    assert (result.returncode, result.stderr) == (1, f"dlcore: cannot run on CUDA: {reason}\n")
    assert "--with-cuda" in reason or "no NVIDIA driver" in reason or "CUDA: " in reason
