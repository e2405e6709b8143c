"""The dlcore command, as its users call it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import skimage
from core_support import (
    BUILD,
    COMMAND,
    ON_WINDOWS,
    ROOT,
    Net,
    assert_close,
    build_info,
    dlcore,
    noise,
    onnx_runtime,
    sample,
)

CAT = Path(skimage.__file__).parent / "data/chelsea.png"


def identity(folder, shape, element_type=onnx.TensorProto.FLOAT):
    net = Net()
    return net.save(folder, net.Identity(net.input(shape, element_type)))


def first_output(folder, *arguments):
    result = dlcore("run", *arguments, "--output-dir", folder / "new/out")
    assert result.returncode == 0, result.stderr
    return np.load(folder / "new/out/output_0.npy")


@pytest.fixture
def subtraction(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([[5, 9, 7]]))
    onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([[1, 1, 1]])), tmp_path / "b.pb")
    net = Net()
    net.save(tmp_path, net.Sub(net.input(["n", 3]), net.input([1, 3])))
    return lambda words: dlcore(*words.split(), cwd=tmp_path)


@pytest.mark.parametrize(
    "inputs",
    [
        "--input a.npy --input b.pb",
        "--input a.npy b.pb",
        "--input x1=b.pb --input a.npy",
        "--input=x1=b.pb x0=a.npy --threads 2 --device cpu --kernels reference",
    ],
)
def test_inputs_go_by_name_or_in_order(subtraction, inputs):
    result = subtraction(f"run model.onnx {inputs} --top 2")
    assert result.stdout == "t0  float32 [1, 3]\n       1  8\n       2  6\n"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "no command"),
        ("walk", 2, "unknown command 'walk'"),
        ("run", 2, "name a model"),
        ("run model.onnx --imput a.npy", 2, "unknown option --imput"),
        ("run model.onnx --input", 2, "--input needs a value"),
        ("run model.onnx a.npy", 2, "unexpected argument 'a.npy'"),
        ("run model.onnx --input a.npy", 2, "no --input for 'x1'; the model's inputs are: x0, x1"),
        ("run model.onnx --input a.npy b.pb b.pb", 2, "no input is left for 'b.pb'"),
        ("run model.onnx --input y=a.npy", 2, "no input is named 'y'"),
        ("run model.onnx --input x0=a.npy x0=a.npy", 2, "'x0' is given twice"),
        ("run model.onnx --input a.npy gone.npy", 2, "gone.npy: No such file"),
        ("run gone.onnx --input a.npy", 2, "gone.onnx: No such file"),
        ("run . --input a.npy", 2, "not a regular file"),
        ("run a.npy --input a.npy", 1, "a.npy: not an ONNX model"),
        ("run model.onnx --input a.npy model.onnx", 1, "which is not an image"),
        ("run model.onnx --input a.npy b.pb --weights a.npy", 2, "only a Caffe prototxt takes"),
        ("run model.onnx --input a.npy b.pb --threads -1", 2, "--threads takes a whole number"),
        ("run model.onnx --input a.npy b.pb --repeat 2x", 2, "--repeat takes a whole number"),
        ("run model.onnx --input a.npy b.pb --mean 3", 2, "--mean adjusts images"),
        ("run model.onnx --input a.npy b.pb --output-dir a.npy/x", 2, "Not a directory"),
        ("info --format yaml", 2, "--format takes text or json, not 'yaml'"),
    ],
)
def test_mistakes_get_a_message_and_their_status(subtraction, words, status, message):
    result = subtraction(words)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_one_archive_for_two_inputs_gets_the_advice_to_unpack_it(subtraction, tmp_path):
    np.savez(tmp_path / "two.npz", x0=np.ones(3), x1=np.ones(3))
    assert "python3 -m zipfile -e" in subtraction("run model.onnx --input two.npz").stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("name", ["it's here.npz", "renamed.npy"])
@pytest.mark.linux_only
def test_the_advice_for_an_npz_works(tmp_path, save, name):
    with open(tmp_path / name, "wb") as file:
        save(file, pixels=noise(2, 3), other=noise(1))
    model = identity(tmp_path, [2, 3])
    refused = dlcore("run", model, "--input", name, cwd=tmp_path)
    assert refused.returncode == 1
    command, example = re.search("`(.+)`.* such as (.+)", refused.stderr).groups()
    subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    output = first_output(tmp_path, model, "--input", tmp_path / shlex.split(example)[0])
    assert_close([output], [noise(2, 3)], 0)


def test_help_version_and_timing(subtraction):
    assert subtraction("run --help").stdout.startswith("usage: dlcore")
    assert subtraction("--version").stdout == f"dlcore {build_info()['version']}\n"
    assert "3 runs: median" in subtraction("run model.onnx --input a.npy b.pb --repeat 3").stdout


def test_info_describes_the_build_and_a_model(subtraction):
    words = dlcore("info").stdout.split()
    assert set(build_info()["operators"] + build_info()["caffe_layers"]) <= set(words)
    assert build_info()["blas"].startswith("none" if ON_WINDOWS else ("OpenBLAS", "MKL"))
    assert subtraction("info model.onnx").stdout.startswith("input   x0  float32 [?, 3]\n")
    described = json.loads(subtraction("info model.onnx --format json").stdout)
    assert described["inputs"][1] == {"name": "x1", "type": "float32", "shape": [1, 3]}


def test_names_from_a_model_stay_text(tmp_path):
    name = 'a"\\\x1b[2J'
    net = Net()
    net.input([1])
    net.inputs[0].name = name
    path = net.save(tmp_path, net.Relu(name))
    assert json.loads(dlcore("info", path, "--format=json").stdout)["inputs"][0]["name"] == name
    assert 'a"\\?[2J' in dlcore("info", path).stdout
    assert "defines 'b?[2J'" in dlcore("info", net.save(tmp_path, net.Relu("b\x1b[2J"))).stderr


@pytest.mark.parametrize(
    "resave",
    [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype(np.float64)],
    ids=["column-major", "big-endian", "float64"],
)
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_every_way_that_numpy_saves_an_array(tmp_path, resave, version):
    x = noise(2, 3, 4)
    with open(tmp_path / "X.NPY", "wb") as file:
        np.lib.format.write_array(file, resave(x), version)
    model = identity(tmp_path, x.shape)
    np.testing.assert_equal(first_output(tmp_path, model, "--input", tmp_path / "X.NPY"), x)


@pytest.mark.parametrize("x", [np.int64(-7), np.array([True, False]), np.zeros((0, 2), "f2")])
def test_scalars_and_other_types_come_back_as_they_went(tmp_path, x):
    np.save(tmp_path / "x.npy", x)
    model = identity(tmp_path, x.shape, onnx.helper.np_dtype_to_tensor_dtype(x.dtype))
    y = first_output(tmp_path, model, "--input", tmp_path / "x.npy")
    np.testing.assert_array_equal(y, x, strict=True)


needs_images = pytest.mark.skipif(build_info()["images"] == "none", reason="built without OpenCV")


def cat_pixels(width, height):
    rgb = cv2.imread(CAT)[..., ::-1].astype(np.float32)
    return cv2.resize(rgb, (width, height)).transpose(2, 0, 1)[None]


@needs_images
def test_an_image_is_resized_and_adjusted(tmp_path):
    model = identity(tmp_path, [1, 3, 20, 30])
    plain = first_output(tmp_path, model, "--input", CAT)
    np.testing.assert_allclose(plain, cat_pixels(30, 20), atol=1e-2)
    options = ["--bgr", "--scale=1/2", "--mean=1,2,3", "--std=4"]
    expected = (plain[:, ::-1] / 2 - np.float32([1, 2, 3])[:, None, None]) / 4
    np.testing.assert_allclose(first_output(tmp_path, model, "--input", CAT, *options), expected)


@needs_images
def test_an_image_takes_the_models_layout_and_sets_its_free_sizes(tmp_path):
    model = identity(tmp_path, ["n", "h", "w", 3], onnx.TensorProto.UINT8)
    np.testing.assert_equal(
        first_output(tmp_path, model, "--input", CAT)[0], cv2.imread(CAT)[..., ::-1]
    )
    grey = first_output(tmp_path, identity(tmp_path, [1, 1, None, None]), "--input", CAT)
    np.testing.assert_allclose(grey[0, 0], cv2.imread(CAT) @ [0.114, 0.587, 0.299], atol=1)


@needs_images
def test_bad_images_and_adjustments(tmp_path):
    model = identity(tmp_path, [1, 3, 8, 8])
    (tmp_path / "cut.png").write_bytes(CAT.read_bytes()[:5000])
    for arguments, status, message in [
        ([tmp_path / "cut.png"], 1, "cut.png: not an image, or a damaged one"),
        ([CAT, "--mean=1,2"], 2, "--mean has 2 numbers for 3 channel(s)"),
        ([CAT, "--std=0"], 2, "--std cannot be 0"),
        ([CAT, "--scale=1/0"], 2, "--scale takes numbers"),
    ]:
        result = dlcore("run", model, "--input", *arguments)
        assert result.returncode == status
        assert message in result.stderr


@needs_images
def test_a_moved_installation_finds_its_library_and_module(tmp_path):
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, tmp_path / folder)
    command = [tmp_path / "bin/dlcore", "run", identity(tmp_path, [1, 3, 8, 8]), "--input", CAT]
    assert subprocess.run(command, env={}, capture_output=True).returncode == 0
    (tmp_path / "lib/dlcore/image.so").unlink()
    result = subprocess.run(command, env={}, capture_output=True, text=True)
    assert f"cannot load the image module: {tmp_path}/lib/dlcore/image.so" in result.stderr


@needs_images
def test_resnet18_knows_the_cat_and_agrees_with_onnx_runtime(tmp_path):
    import classify

    script = [sys.executable, ROOT / "examples/classify.py", CAT, "--dlcore", COMMAND]
    assert subprocess.check_output(script, text=True).split()[0:3:2] == ["285", "Egyptian"]
    model = classify.fetch_resnet18()
    arguments = ["--input", CAT, *classify.PREPROCESSING]
    image = first_output(tmp_path, identity(tmp_path, [1, 3, 224, 224]), *arguments)
    (expected,) = onnx_runtime(model, image)
    for kernels in ("fast", "blas"):
        logits = first_output(tmp_path, model, *arguments, "--kernels", kernels)
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.published_models
def test_cntks_mnist_model_agrees_with_onnx_runtime(tmp_path):
    model = sample("onnx/mnist.onnx")
    seven = cv2.putText(np.zeros((28, 28), np.uint8), "7", (5, 23), 0, 0.9, 255, 2)
    pixels = seven.astype(np.float32)[None, None]
    np.save(tmp_path / "seven.npy", pixels)
    logits = first_output(tmp_path, model, "--input", tmp_path / "seven.npy")
    assert logits.argmax() == 7
    # These logits run into the thousands, where one float32 step is 5e-4.
    np.testing.assert_allclose(logits, onnx_runtime(model, pixels)[0], rtol=1e-6, atol=1e-3)
    np.save(tmp_path / "seven.npy", pixels / 255)
    logits = first_output(tmp_path, model, "--input", tmp_path / "seven.npy")
    np.testing.assert_allclose(logits, onnx_runtime(model, pixels / 255)[0], rtol=0, atol=1e-4)


def test_a_misspelt_cpu_cap_is_refused():
    result = dlcore("info", env=os.environ | {"DLCORE_CPU": "avx"})
    assert (result.returncode, result.stdout) == (2, "")
    assert "DLCORE_CPU is 'avx'" in result.stderr
