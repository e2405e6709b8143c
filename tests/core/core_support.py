"""The built dlcore, and small ways to write models for it."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DLCORE_BUILD", ROOT / "build/test")).resolve()
ON_WINDOWS = sys.platform == "win32"  # under Wine, in `ci/check dlcore-windows`
COMMAND = BUILD / ("bin/dlcore.exe" if ON_WINDOWS else "bin/dlcore")
LIBRARY = BUILD / ("bin/dlcore.dll" if ON_WINDOWS else "lib/libdlcore.so")
ONNX_CASES = Path(onnx.__file__).parent / "backend/test/data"

sys.path.append(str(ROOT / "examples"))
import dlcore_ctypes  # noqa: E402

DlcoreError = dlcore_ctypes.DlcoreError
FAST, REFERENCE, BLAS = 0, dlcore_ctypes.LOAD_REFERENCE, dlcore_ctypes.LOAD_BLAS
INVALID_ARGUMENT, IO_ERROR, INVALID_MODEL, INVALID_TENSOR, UNSUPPORTED = range(1, 6)


@functools.cache
def library():
    return dlcore_ctypes.Library(LIBRARY)


def dlcore(*arguments, **options):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@functools.cache
def build_info():
    return json.loads(dlcore("info", "--format", "json").stdout)


def sample(name):
    """A third party's model file. Mark a test that uses one `published_models`."""
    if "DLCORE_MODELS" not in os.environ:
        pytest.skip("needs published models: run `ci/check models FOLDER`")
    return Path(os.environ["DLCORE_MODELS"], name)


def evaluate(path, *inputs, weights=None, flags=FAST, threads=1):
    return library().load(path, weights, flags).session(threads).run(*inputs)


def ports(path):
    result = dlcore("info", path, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def convert(path, folder, weights=None):
    """The model as ONNX, which ONNX's own checker has passed."""
    converted = folder / "converted.onnx"
    library().convert(path, converted, weights)
    onnx.checker.check_model(converted, full_check=True)
    return converted


def onnx_runtime(path, *inputs, exact=False):
    options = onnxruntime.SessionOptions()
    if exact:  # on AVX2, its sums of unsigned by signed bytes otherwise saturate
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_close(actual, expected, tolerance=2e-5):
    """Each error is within `tolerance` of the size of the largest expected value."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        size = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * size)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


class Net:
    """An ONNX graph written as calls: `net.Relu(net.Conv(x, array, pads=...))`."""

    def __init__(self, opset=19):
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, shape, element_type=onnx.TensorProto.FLOAT):
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def value(self, given):
        if isinstance(given, str):
            return given
        name = f"w{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(given), name))
        return name

    def node(self, operator, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}" + "'" * index for index in range(outputs)]
        inputs = [self.value(given) for given in inputs]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, operator):
        return functools.partial(self.node, operator)

    def model(self, *outputs):
        ports = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, folder, *outputs):
        path = folder / "model.onnx"
        path.write_bytes(self.model(*outputs).SerializeToString())
        return path


def with_random_weights(light_model, path):
    """Saves one of ONNX's `light` models, whose weights are all equal, with random ones."""
    model = onnx.load(ONNX_CASES / f"light/light_{light_model}.onnx")
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    roles = {name: (node.op_type, i) for node in graph.node for i, name in enumerate(node.input)}
    for seed, node in enumerate([n for n in graph.node if n.op_type == "ConstantOfShape"]):
        values = noise(*constants[node.input[0]], seed=seed)
        if values.ndim > 1:
            values *= np.sqrt(1.5 / values[0].size)
        else:
            is_gain = roles[node.output[0]] in [
                ("BatchNormalization", 1),
                ("BatchNormalization", 4),
            ]
            values = 0.1 * values + (1 if is_gain else 0)
        constants[node.output[0]] = values.astype(np.float32)
        graph.node.remove(node)
    inputs = [port for port in graph.input if port.name not in constants]
    used = [
        numpy_helper.from_array(constants[n], n)
        for n in constants
        if n in roles and roles[n][0] != "ConstantOfShape"
    ]
    graph.CopyFrom(helper.make_graph(graph.node, graph.name, inputs, graph.output, used))
    model.ir_version = 4
    onnx.save(model, path)
    return path


def minilm(name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def tokens(lengths):
    """A batch of sequences of these lengths, padded to the longest."""
    mask = np.int64(np.arange(max(lengths)) < np.array(lengths)[:, None])
    words = np.random.default_rng(len(lengths)).integers(1000, 30000, mask.shape)
    return words * mask, mask, np.zeros_like(mask)
