#include "formats/caffe/weights.h"

#include <algorithm>
#include <climits>

#include "base/file.h"
#include "caffe_weights.pb.h"

namespace dlcore {
namespace {

// Empties `stored`, so that the weights are never in memory twice.
Tensor take_blob(caffe::Blob& stored) {
  const auto blob = std::make_shared<caffe::Blob>();
  blob->Swap(&stored);
  Shape shape(blob->shape().dim().begin(), blob->shape().dim().end());
  if (blob->has_num()) shape = {blob->num(), blob->channels(), blob->height(), blob->width()};
  const int64_t count = std::max(blob->data_size(), blob->double_data_size());
  require(count > 0 && element_count(shape) == count, "a blob of shape ", shape, " has ", count,
          " values");
  if (blob->data_size() == count) {
    return {DLCORE_FLOAT32, shape, {blob, blob->mutable_data()->mutable_data()}};
  }
  return converted({DLCORE_FLOAT64, shape, {blob, blob->mutable_double_data()->mutable_data()}},
                   DLCORE_FLOAT32);
}

template <class Layers>
void take_layers(Layers& layers, CaffeWeights& weights) {
  for (auto& layer : layers) {
    if (layer.blobs().empty()) continue;
    std::vector<Tensor> blobs;
    for (caffe::Blob& blob : *layer.mutable_blobs()) {
      blobs.push_back(within("layer '" + layer.name() + "'", [&] { return take_blob(blob); }));
    }
    weights[layer.name()] = std::move(blobs);
  }
}

}  // namespace

CaffeWeights read_caffe_weights(const std::string& path) {
  const File file(path);
  return within(path, [&] {
    caffe::Net net;
    require(file.size() < INT_MAX && net.ParseFromFileDescriptor(file.descriptor_at_start()),
            "not a .caffemodel, or a damaged or incomplete one");
    CaffeWeights weights;
    take_layers(*net.mutable_layers(), weights);
    take_layers(*net.mutable_layer(), weights);
    return weights;
  });
}

Tensor read_caffe_blob(const std::string& path) {
  const File file(path);
  return within(path, [&] {
    caffe::Blob blob;
    require(file.size() < INT_MAX && blob.ParseFromFileDescriptor(file.descriptor_at_start()),
            "not a .binaryproto, or a damaged or incomplete one");
    return take_blob(blob);
  });
}

Shape without_ones(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

}  // namespace dlcore
