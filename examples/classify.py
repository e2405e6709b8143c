#!/usr/bin/env python3
"""Fetch the pretrained ResNet-18 (47 MB, once) and classify a photo with dlcore.

pip install onnx huggingface_hub safetensors
python examples/classify.py PHOTO --dlcore bin/dlcore
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet18.a1_in1k"  # by Ross Wightman, Apache-2.0
CLASS_NAMES = "microsoft/resnet-50"  # only for its list of ImageNet's classes
PREPROCESSING = ["--scale=1/255", "--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225"]


class ResNetWriter:
    """The hub has only the weights, under PyTorch's names; this adds the graph."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolution(self, x: str, name: str, norm: str, stride: int) -> str:
        padding = self.weights[f"{name}.weight"].shape[-1] // 2
        y = self.node("Conv", name, [x, f"{name}.weight"], strides=[stride] * 2, pads=[padding] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return self.node("BatchNormalization", norm, [y, *(f"{norm}.{part}" for part in parts)])

    def block(self, x: str, name: str) -> str:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        y = self.convolution(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1)
        y = self.node("Relu", f"{name}.relu", [y])
        y = self.convolution(y, f"{name}.conv2", f"{name}.bn2", 1)
        if shrinks:
            x = self.convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return self.node("Relu", name, [self.node("Add", f"{name}.sum", [x, y])])

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", "stem", [self.convolution("image", "conv1", "bn1", 2)])
        x = self.node("MaxPool", "pool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for index in range(8):
            x = self.block(x, f"layer{index // 2 + 1}.{index % 2}")
        x = self.node("Flatten", "features", [self.node("GlobalAveragePool", "mean", [x])])
        self.node("Gemm", "logits", [x, "fc.weight", "fc.bias"], transB=1)
        used = sorted({name for node in self.nodes for name in node.input} & self.weights.keys())
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
            [numpy_helper.from_array(self.weights[name], name) for name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def fetch_resnet18() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "dlcore" / "resnet18.onnx"
    if not path.exists():
        weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.part")
        draft.write_bytes(ResNetWriter(weights).model().SerializeToString())
        draft.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify a photo with ResNet-18 and dlcore.")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--dlcore", help="the command (default: bin/dlcore, or the one on PATH)")
    arguments = parser.parse_args()
    dlcore = arguments.dlcore or shutil.which("bin/dlcore") or shutil.which("dlcore")
    if dlcore is None:
        parser.error("dlcore is neither in bin/ nor on PATH; build it, or name it with --dlcore")
    with tempfile.TemporaryDirectory() as folder:
        try:
            names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())
            command = [dlcore, "run", fetch_resnet18(), "--input", arguments.photo]
            command += [*PREPROCESSING, "--output-dir", folder]
            status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
        except OSError as error:
            sys.exit(f"classify.py: {error}")
        if status != 0:
            sys.exit(status)
        logits = np.load(Path(folder, "output_0.npy"))[0]
    odds = np.exp(logits - logits.max())
    for label in np.argsort(-logits)[:3]:
        print(f"{label:4}  {odds[label] / odds.sum():6.1%}  {names['id2label'][str(label)]}")


if __name__ == "__main__":
    main()
