"""`dlcore convert` on ONNX and Caffe. The tests of the CNTK reader convert each of their models."""

import numpy as np
import onnx
import pytest
import test_caffe_layers as caffe
from core_support import (
    Net,
    assert_close,
    convert,
    dlcore,
    evaluate,
    noise,
    onnx_runtime,
    ports,
    sample,
)
from test_onnx_backend import CASES, tensors

LAYERS = caffe.LIKE_OPENCV | caffe.LIKE_NUMPY


@pytest.mark.parametrize("description", LAYERS)
def test_caffe_layer(description, tmp_path):
    inputs, blobs, *rest = LAYERS[description]
    prototxt, weights = caffe.write(
        tmp_path, description, inputs, blobs, len(rest[0]) if rest else 1
    )
    expected = evaluate(prototxt, *inputs, weights=weights)
    assert_close(onnx_runtime(convert(prototxt, tmp_path, weights), *inputs), expected)


def test_a_dropped_pooling_window_is_dropped_in_the_inferred_shapes_too(tmp_path):
    x = noise(1, 1, 5, 5)
    prototxt, _ = caffe.write(
        tmp_path, "Pooling pooling_param { kernel_size: 2 stride: 2 pad: 1 }", [x]
    )
    inferred = onnx.shape_inference.infer_shapes(onnx.load(convert(prototxt, tmp_path)))
    sizes = [size.dim_value for size in inferred.graph.output[0].type.tensor_type.shape.dim]
    assert tuple(sizes[2:]) == evaluate(prototxt, x)[0].shape[2:] == (3, 3)


@pytest.mark.published_models
@pytest.mark.parametrize(("name", "size"), [("det1", 12), ("det2", 24)])
def test_trained_mtcnn_with_any_batch(name, size, tmp_path):
    prototxt, weights = (sample(f"caffe/mtcnn_{name}.{end}") for end in ("prototxt", "caffemodel"))
    x = noise(3, 3, size, size)
    expected = evaluate(prototxt, x, weights=weights)
    assert_close(onnx_runtime(convert(prototxt, tmp_path, weights), x), expected)


def test_onnx_cases_give_the_same_results_afterwards(tmp_path):
    for folder in list(CASES)[::3]:
        inputs = tensors(folder / "test_data_set_0", "input")
        converted = convert(folder / "model.onnx", tmp_path)
        assert_close(evaluate(converted, *inputs), evaluate(folder / "model.onnx", *inputs))


def test_opset_6_becomes_one_that_onnx_runtime_has(tmp_path):
    net = Net(opset=6)
    y = net.Add(net.input([2, 3, 4]), noise(3), broadcast=1, axis=1)
    converted = convert(net.save(tmp_path, net.Dropout(y, is_test=1)), tmp_path)
    assert_close(onnx_runtime(converted, noise(2, 3, 4)), [noise(2, 3, 4) + noise(3)[:, None]])


def test_the_command_keeps_names_and_brings_external_data_in(tmp_path):
    net = Net()
    y = net.MatMul(net.input([None, 3]), noise(3, 2))
    source, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(net.model(y), source, save_as_external_data=True, location="data", size_threshold=0)
    assert dlcore("convert", source, result).returncode == 0
    (tmp_path / "data").unlink()
    assert ports(result)["inputs"] == [{"name": "x0", "type": "float32", "shape": [-1, 3]}]
    assert ports(result)["outputs"][0]["name"] == y
    assert_close(onnx_runtime(result, noise(4, 3)), [noise(4, 3) @ noise(3, 2)])


@pytest.mark.linux_only
def test_it_never_writes_over_its_input(tmp_path):
    files = caffe.write(tmp_path, "ReLU", [noise(1, 2)])
    before = [path.read_bytes() for path in files]
    (tmp_path / "link").symlink_to(files[0])
    for target in [*files, tmp_path / "link"]:
        result = dlcore("convert", files[0], "--weights", files[1], target)
        assert result.returncode == 2
        assert "that is the file to convert" in result.stderr
    assert [path.read_bytes() for path in files] == before


def test_a_faulty_model_leaves_the_old_result(tmp_path):
    net = Net()
    source = net.save(tmp_path, net.MatMul(net.input([2, 3]), np.ones((4, 2), np.float32)))
    (tmp_path / "out.onnx").write_text("old")
    result = dlcore("convert", source, tmp_path / "out.onnx")
    assert (result.returncode, (tmp_path / "out.onnx").read_text()) == (1, "old")
    assert "cannot multiply" in result.stderr


def test_it_needs_two_files():
    result = dlcore("convert", "net.model")
    assert result.returncode == 2
    assert "dlcore convert MODEL OUT.onnx" in result.stderr


def test_it_does_not_write_over_external_data(tmp_path):
    net = Net()
    model = net.model(net.Add(net.input([3]), noise(3)))
    path, data = tmp_path / "model.onnx", tmp_path / "weights.bin"
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)
    result = dlcore("convert", path, data)
    assert result.returncode == 2
    assert "that is the model's external data" in result.stderr
    assert data.read_bytes() == noise(3).tobytes()
