// Files to graphs and tensors. Every message from here starts with the file's path.
#pragma once

#include <string>

#include "graph/graph.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read as they lie in files");

namespace dlcore {

// For reading a Caffe network that is to be trained: its TRAIN phase, with first weights for the
// layers that have none, and with the inputs of its loss layer as outputs.
struct TrainingSetup {
  Shape sample;  // of one input, where the file leaves it free
  uint64_t seed;

  // The rest is what the file says.
  std::vector<std::pair<Tensor, float>> rate_factors;
  std::string loss_layer;  // its type; empty if there is none
  bool from_caffe = false;

  float rate_factor(const Tensor& weights) const;
};

// Gives an input a whole shape, with a nominal batch size that each run may change.
void fix_input_for_training(Port& port, const Shape& sample);

// ONNX, or a Caffe prototxt. `weights_path` is empty unless given.
Graph read_model(const std::string& path, const std::string& weights_path,
                 TrainingSetup* training = nullptr);
// .npy, or an ONNX TensorProto.
Tensor read_tensor(const std::string& path);

// Of the headers that the readers were built with.
const char* protobuf_version();

class File;

Graph read_onnx(const File& file);
// Of a graph with one input, one output and one opset.
void write_onnx(const Graph& graph, const std::string& path);
Tensor read_onnx_tensor(const File& file);
Graph read_caffe(const File& prototxt, const std::string& weights_path, TrainingSetup* training);
// Null past the end.
const char* caffe_layer_type(size_t index);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
Tensor read_npy(const File& file);
void write_npy(const Tensor& tensor, const std::string& path);

}  // namespace dlcore
