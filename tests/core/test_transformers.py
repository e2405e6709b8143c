"""A published transformer and its quantised form, against ONNX Runtime."""

import numpy as np
import pytest
from core_support import build_info, library, minilm, onnx_runtime, tokens

pytestmark = [pytest.mark.large_model, pytest.mark.linux_only]

BATCHES = [[128], [5], [40, 7, 33], [150, 130]]


def results(name):
    path = minilm(name)
    session = library().load(path).session(2)
    for inputs in map(tokens, BATCHES):
        yield session.run(*inputs)[0], onnx_runtime(path, *inputs)[0]


def test_minilm():
    for actual, expected in results("model"):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


def test_quantised_minilm():
    # The model magnifies rounding: ONNX Runtime's optimisation levels agree only to about 0.99.
    # Our AVX2 kernels are known to round as its own do.
    least = 0.999 if build_info()["cpu"] == "avx2" else 0.98
    for actual, expected in results("model_quantized"):
        assert np.vdot(actual, expected) > least * np.linalg.norm(actual) * np.linalg.norm(expected)
