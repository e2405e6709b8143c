"""Damaged and impossible ONNX models and tensors each get a status and a message."""

import os

import numpy as np
import onnx
import pytest
from core_support import (
    FAST,
    INVALID_MODEL,
    INVALID_TENSOR,
    IO_ERROR,
    REFERENCE,
    UNSUPPORTED,
    DlcoreError,
    Net,
    assert_close,
    dlcore,
    evaluate,
    library,
    noise,
)
from onnx import helper

pytestmark = pytest.mark.newest_compiler

IMAGE = [1, 3, 8, 8]


def refusal(path, *inputs, flags=FAST):
    with pytest.raises(DlcoreError) as caught:
        evaluate(path, *inputs, flags=flags)
    return caught.value.status, str(caught.value).removeprefix(f"{path}: ")


def convolution(folder, shape=IMAGE):
    net = Net()
    return net.save(folder, net.Relu(net.Conv(net.input(shape), noise(4, 3, 3, 3), noise(4))))


def test_all_missing_operators_are_named_at_once(tmp_path):
    net = Net()
    x = net.input(IMAGE)
    branch = helper.make_graph([helper.make_node("Det", [x], ["d"])], "branch", [], [])
    y = net.If(net.STFT(net.STFT(net.Relu(x))), then_branch=branch)
    result = dlcore("run", net.save(tmp_path, net.Conv(y, domain="com.example")))
    assert result.returncode == 1
    assert "needs 3 operators that this build lacks: Det, STFT, com.example.Conv" in result.stderr


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = convolution(tmp_path).read_bytes()
    path = tmp_path / "cut.onnx"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert refusal(path)[0] == INVALID_MODEL


def test_an_opset_from_the_future_is_refused(tmp_path):
    newest = onnx.defs.onnx_opset_version()
    net = Net(opset=newest)
    y = net.Abs(net.input([2]))
    assert_close(evaluate(net.save(tmp_path, y), noise(2)), [abs(noise(2))])
    net.opset = 99
    status, message = refusal(net.save(tmp_path, y))
    assert status == UNSUPPORTED
    assert f"opset 99, and this release knows opsets up to {newest}" in message


def test_a_file_with_any_byte_changed_runs_or_is_refused(tmp_path):
    whole = convolution(tmp_path).read_bytes()
    path = tmp_path / "changed.onnx"
    statuses = set()
    for place in range(len(whole)):
        for change in (1, 128):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ change]) + whole[place + 1 :])
            try:
                evaluate(path, noise(*IMAGE))
            except DlcoreError as error:
                statuses.add(error.status)
    assert statuses == {INVALID_MODEL, INVALID_TENSOR, UNSUPPORTED}


FAULTS = {
    "has a cycle": lambda net, x: net.Relu(net.Add(x, "t1")),
    "nothing defines 'y'": lambda net, x: net.Add(x, "y"),
    "input 1 is missing": lambda net, x: net.Conv(x),
    "takes at most 1": lambda net, x: net.Relu(x, x),
    "take 5 channels, but the input [1, 3, 8, 8] has 3": lambda net, x: net.Conv(
        x, noise(4, 5, 1, 1)
    ),
    "the bias [5] does not fit 4": lambda net, x: net.Conv(x, noise(4, 3, 1, 1), noise(5)),
    "do not form 0 groups": lambda net, x: net.Conv(x, noise(4, 3, 1, 1), group=0),
    "is larger than the padded input": lambda net, x: net.Conv(x, noise(4, 3, 9, 9)),
    "strides [0, 1] is out of range": lambda net, x: net.MaxPool(
        x, kernel_shape=[2, 2], strides=[0, 1]
    ),
    "kernel_shape must hold numbers": lambda net, x: net.MaxPool(x, kernel_shape="big"),
    "there are 3 channels": lambda net, x: net.BatchNormalization(x, *[noise(4)] * 4),
    "cannot multiply [1, 192] by [5, 2]": lambda net, x: net.Gemm(net.Flatten(x), noise(5, 2)),
    "do not broadcast": lambda net, x: net.Add(x, noise(7)),
    "mix float32 and int64": lambda net, x: net.Add(x, np.int64(1)),
    "cannot reshape [1, 3, 8, 8] to [-1, 5]": lambda net, x: net.Reshape(x, np.int64([-1, 5])),
    "axis 4 is out of range": lambda net, x: net.Softmax(x, axis=4),
    "above the limit of 2147483647 elements": lambda net, x: net.ConstantOfShape(
        np.int64([2**32] * 2)
    ),
    "above the limit of 16": lambda net, x: net.Expand(x, np.ones(17, np.int64)),
    "are too large": lambda net, x: net.Pad(x, np.int64([2**62] * 8)),
    "index 9 is out of range": lambda net, x: net.Gather(noise(3), np.int64(9)),
    "integer division by zero": lambda net, x: net.Div(np.int64(1), np.int64(0)),
    "endless": lambda net, x: net.Range(np.float32(0), np.float32(1), np.float32(0)),
}


@pytest.mark.parametrize("flags", [FAST, REFERENCE])
@pytest.mark.parametrize("message", FAULTS)
def test_a_contradiction_is_found_at_load(tmp_path, message, flags):
    net = Net()
    status, text = refusal(net.save(tmp_path, FAULTS[message](net, net.input(IMAGE))), flags=flags)
    assert status == INVALID_MODEL
    assert message in text


def test_what_is_not_supported_is_not_guessed_at(tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Relu(net.input(IMAGE), alpha=2.0))
    assert refusal(path) == (UNSUPPORTED, "Relu 't0': attribute 'alpha' is not supported")
    net = Net()
    path = net.save(tmp_path, net.MatMul(net.input([2, 2], onnx.TensorProto.DOUBLE), np.eye(2)))
    assert refusal(path) == (
        UNSUPPORTED,
        "MatMul 't0': it computes in float32, and cannot take float64",
    )


def test_weights_with_too_few_bytes(tmp_path):
    model = onnx.load(convolution(tmp_path))
    model.graph.initializer[0].dims[0] = 5
    onnx.save(model, tmp_path / "model.onnx")
    message = "weights 'w0': shape [5, 3, 3, 3] needs 540 bytes, but it has 432"
    assert refusal(tmp_path / "model.onnx") == (INVALID_MODEL, message)


def test_a_tensor_of_the_wrong_shape_or_type(tmp_path):
    path = convolution(tmp_path)
    message = "input 'x0' has shape [1, 3, 8], but the model takes [1, 3, 8, 8]"
    assert refusal(path, noise(1, 3, 8)) == (INVALID_TENSOR, message)
    message = "input 'x0' is uint8, but the model takes float32"
    assert refusal(path, np.zeros(IMAGE, np.uint8)) == (INVALID_TENSOR, message)
    np.save(tmp_path / "x.npy", noise(1, 3, 9, 8))
    assert dlcore("run", path, "--input", tmp_path / "x.npy").returncode == 1

    status, text = refusal(convolution(tmp_path, [None] * 4), noise(1, 2, 8, 8))
    assert status == INVALID_TENSOR
    assert text.endswith(
        "Conv 't0': weights [4, 3, 3, 3] take 3 channels, but the input [1, 2, 8, 8] has 2"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "needs 768 bytes, but the file holds 767"),
        (lambda data: data[:40], "cut short"),
        (lambda data: data.replace(b"<f4", b"<c8"), "NumPy type '<c8' is not supported"),
        (lambda data: data.replace(b"(1,", b"(x,"), "shape is damaged"),
        (lambda data: data.replace(b"shape", b"shade"), "header has no shape"),
        (lambda data: b"1,2,3\n", "neither a .npy file nor an ONNX tensor"),
    ],
)
def test_a_damaged_tensor_file(tmp_path, damage, message):
    path = tmp_path / "x.npy"
    np.save(path, noise(*IMAGE))
    path.write_bytes(damage(path.read_bytes()))
    result = dlcore("run", convolution(tmp_path), "--input", path)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.linux_only
def test_files_that_are_not_models(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(path)[1]
    os.mkfifo(tmp_path / "pipe.onnx")
    assert refusal(tmp_path / "pipe.onnx") == (IO_ERROR, "not a regular file")


@pytest.fixture
def external(tmp_path):
    """Saves a model whose first weights are described by the given entries."""
    folder = tmp_path / "model"
    (folder / "sub").mkdir(parents=True)
    model = onnx.load(convolution(tmp_path))
    weights = model.graph.initializer[0]
    for place in (folder / "sub/w.bin", tmp_path / "outside.bin"):
        place.write_bytes(bytes(5) + weights.raw_data)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL

    def save(**entries):
        for key, value in ({"offset": 5} | entries).items():
            weights.external_data.add(key=key, value=str(value))
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    return save


def test_external_data_is_read(tmp_path, external):
    x = noise(*IMAGE)
    expected = evaluate(tmp_path / "model.onnx", x)
    assert_close(evaluate(external(location="sub/w.bin", length=432), x), expected, 0)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../outside.bin"}, "is outside the model's folder"),
        ({"location": "sub/../../outside.bin"}, "is outside the model's folder"),
        ({"location": "{root}/outside.bin"}, "is outside the model's folder"),
        pytest.param(
            {"location": "link.bin"},
            "is a link to outside the model's folder",
            marks=pytest.mark.linux_only,
        ),
        ({"location": "gone.bin"}, "No such file"),
        ({"location": "sub/w.bin", "offset": 6}, "runs past the end"),
        ({"location": "sub/w.bin", "offset": 2**63 - 1}, "runs past the end"),
        ({"location": "sub/w.bin", "offset": -1}, "is not an offset"),
        ({"location": "sub/w.bin", "length": 4}, "needs 432 bytes"),
    ],
)
def test_bad_external_data(tmp_path, external, entries, message):
    location = entries["location"].format(root=tmp_path)
    assert message in refusal(external(**entries | {"location": location}))[1]


def test_nodes_in_any_order_and_in_long_chains(tmp_path):
    net = Net()
    y = net.input([2])
    for _ in range(20_000):
        y = net.Add(y, "x0")
    net.nodes.reverse()
    (total,) = library().load(net.save(tmp_path, y)).session(1).run(np.float32([1, 2]))
    assert total.tolist() == [20_001, 40_002]
