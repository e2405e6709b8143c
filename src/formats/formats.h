// Files to graphs and tensors. Every message from here starts with the file's path.
#pragma once

#include <string>

#include "graph/graph.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read as they lie in files");

namespace dlcore {

// ONNX, or a Caffe prototxt. `weights_path` is empty unless given.
Graph read_model(const std::string& path, const std::string& weights_path);
// .npy, or an ONNX TensorProto.
Tensor read_tensor(const std::string& path);

// Of the headers that the readers were built with.
const char* protobuf_version();

class File;

Graph read_onnx(const File& file);
Tensor read_onnx_tensor(const File& file);
Graph read_caffe(const File& prototxt, const std::string& weights_path);
// Null past the end.
const char* caffe_layer_type(size_t index);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
Tensor read_npy(const File& file);
void write_npy(const Tensor& tensor, const std::string& path);

}  // namespace dlcore
