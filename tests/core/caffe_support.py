"""Writes .caffemodel files byte by byte, and random weights for a prototxt."""

import math
import re

import numpy as np
from core_support import noise


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    return varint(number * 8 + 2) + varint(len(value)) + value


def blob(array, old):
    if old:
        sizes = (1,) * (4 - array.ndim) + array.shape
        shape = b"".join(field(number, size) for number, size in enumerate(sizes, 1))
    else:
        shape = field(7, field(1, b"".join(map(varint, array.shape))))
    return shape + field(5 if array.dtype == np.float32 else 8, array.tobytes())


def write_caffemodel(path, weights, old=False, extra=b""):
    """`old` writes V1 layers with four-axis blobs; `extra` goes into every layer."""
    layer_field, name_field, blob_field = (2, 4, 6) if old else (100, 1, 7)
    with open(path, "wb") as file:
        for name, arrays in weights.items():
            blobs = [field(blob_field, blob(array, old)) for array in arrays]
            file.write(
                field(layer_field, b"".join([field(name_field, name.encode()), *blobs, extra]))
            )
    return path


class Message(dict):
    """Each field's values, in a list."""

    def __missing__(self, name):
        return []

    def one(self, name, default=None):
        return (self[name] or [Message() if default is None else default])[0]


def parse_prototxt(text):
    tokens = iter(re.findall(r'"[^"]*"|[{}]|[^\s:{}]+', re.sub(r"#.*", "", text)))

    def message():
        fields = Message()
        while (name := next(tokens, "}")) != "}":
            token = next(tokens)
            value = (
                message() if token == "{" else int(token) if token.isdigit() else token.strip('"')
            )
            fields.setdefault(name, []).append(value)
        return fields

    return message()


def window_of(parameters, rank):
    """The kernel, strides and padding."""
    spellings = [
        ("kernel_shape", "kernel_size", 1),
        ("stride_shape", "stride", 1),
        ("pad_shape", "pad", 0),
    ]
    return [
        parameters.one(shaped)["dim"] or [parameters.one(plain, default)] * rank
        for shaped, plain, default in spellings
    ]


def windowed_size(parameters, sizes, rounding):
    axes = zip(sizes, *window_of(parameters, len(sizes)), strict=True)
    return [rounding((size + 2 * pad - kernel) / stride) + 1 for size, kernel, stride, pad in axes]


def filters(count, shape, seed, parameters):
    weights = noise(count, *shape, seed=seed) * np.float32(math.sqrt(2 / math.prod(shape)))
    has_bias = parameters.one("bias_term", "true") == "true"
    return [weights, noise(count, seed=seed) / 10][: 1 + has_bias]


def random_weights(net, input_shape):
    """For the layers of the well-known classifiers."""
    shapes, weights = {"data": list(input_shape[1:])}, {}
    for layer in net["layer"] + net["layers"]:
        seed = len(weights)
        kind = layer.one("type").replace("_", "").lower().removeprefix("nd")
        if not layer["bottom"]:
            continue
        channels, *sizes = shapes[layer.one("bottom")]
        near_one = 1 + noise(channels, seed=seed) / 10
        name = layer.one("name")
        if kind == "convolution":
            p = layer.one("convolution_param")
            shape = [channels // p.one("group", 1), *window_of(p, len(sizes))[0]]
            channels, sizes = p.one("num_output"), windowed_size(p, sizes, math.floor)
            weights[name] = filters(channels, shape, seed, p)
        elif kind == "pooling":
            p = layer.one("pooling_param")
            rounding = math.floor if p["ceil_mode"] or p["round_mode"] else math.ceil
            sizes = [1, 1] if p["global_pooling"] else windowed_size(p, sizes, rounding)
        elif kind == "innerproduct":
            p = layer.one("inner_product_param")
            weights[name] = filters(p.one("num_output"), [channels * math.prod(sizes)], seed, p)
            channels, sizes = p.one("num_output"), []
        elif kind == "batchnorm":
            weights[name] = [near_one - 1, 3 * near_one[::-1], np.float32([2.5])]
        elif kind == "scale":
            weights[name] = [near_one, near_one[::-1] - 1]
        elif kind == "concat":
            channels = sum(shapes[bottom][0] for bottom in layer["bottom"])
        shapes[layer.one("top")] = [channels, *sizes]
    return weights
