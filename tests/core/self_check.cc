// What `make check` runs: a small network through the C API, on the device that the argument names,
// against the reference kernels; then it trains there. It writes its own ONNX file, so that it
// needs nothing but the library.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "dlcore.h"

namespace {

using Ints = std::vector<int64_t>;

const Ints kImages = {2, 3, 45, 38};

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>(value % 128 + 128);
  return bytes + static_cast<char>(value);
}

// Protobuf fields, with the numbers of src/formats/onnx/onnx.proto.
std::string field(uint64_t number, int64_t value) { return varint(number * 8) + varint(value); }

std::string field(uint64_t number, const std::string& bytes) {
  return varint(number * 8 + 2) + varint(bytes.size()) + bytes;
}

std::string attribute(const std::string& name, const Ints& values) {
  std::string bytes = field(1, name);
  for (int64_t value : values) bytes += field(8, value);
  return field(5, bytes);
}

std::vector<float> random_values(const Ints& dims, float size) {
  static std::minstd_rand generator;
  size_t count = 1;
  for (int64_t dim : dims) count *= dim;
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(-size, size)(generator);
  return values;
}

class Network {
 public:
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const std::string& attributes = "") {
    std::string name = fresh_name();
    std::string bytes = field(2, name) + field(4, op) + attributes;
    for (const std::string& input : inputs) bytes += field(1, input);
    graph_ += field(1, bytes);
    return name;
  }

  std::string weights(const Ints& dims, float size) {
    const std::vector<float> values = random_values(dims, size);
    std::string name = fresh_name();
    std::string bytes = field(2, DLCORE_FLOAT32) + field(8, name);
    for (int64_t dim : dims) bytes += field(1, dim);
    bytes += field(9, std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size()));
    graph_ += field(5, bytes);
    return name;
  }

  std::string conv(const std::string& x, const Ints& dims, const std::string& attributes = "") {
    return node("Conv", {x, weights(dims, 0.3F), weights({dims[0]}, 1)},
                attribute("pads", Ints(4, dims[2] / 2)) + attributes);
  }

  std::string file(const std::string& input, const std::string& output) const {
    const auto port = [](const std::string& name, const Ints& dims) {
      std::string shape;
      for (int64_t dim : dims) shape += field(1, field(1, dim));
      return field(1, name) + field(2, field(1, field(1, DLCORE_FLOAT32) + field(2, shape)));
    };
    const std::string ports = field(11, port(input, kImages)) + field(12, port(output, {2, 10}));
    return field(1, 8) + field(7, graph_ + ports) + field(8, field(2, 13));
  }

 private:
  std::string fresh_name() { return "t" + std::to_string(count_++); }

  std::string graph_;
  int count_ = 0;
};

// Direct, Winograd, depthwise and pointwise convolutions, a residual, both poolings and a product.
std::string small_model() {
  Network net;
  const std::string halving = attribute("strides", {2, 2});
  const std::string stem = net.node("Relu", {net.conv("image", {20, 3, 5, 5}, halving)});
  std::string x = net.node("Relu", {net.node("Add", {net.conv(stem, {20, 20, 3, 3}), stem})});
  x = net.node("MaxPool", {x}, attribute("kernel_shape", {3, 3}) + halving);
  x = net.conv(net.conv(x, {20, 1, 3, 3}, attribute("group", {20})), {35, 20, 1, 1});
  x = net.node("Flatten", {net.node("GlobalAveragePool", {x})});
  return net.file("image", net.node("Gemm", {x, net.weights({35, 10}, 0.3F)}));
}

void check(dlcore_status status) {
  if (status == DLCORE_OK) return;
  std::fprintf(stderr, "%s\n", dlcore_last_error());
  std::exit(1);
}

std::vector<float> evaluate(const char* path, uint32_t flags, int threads,
                            const dlcore_tensor* input) {
  dlcore_model* model = nullptr;
  dlcore_session* session = nullptr;
  dlcore_tensor* output = nullptr;
  check(dlcore_model_load(path, nullptr, flags, &model));
  check(dlcore_session_create(model, threads, &session));
  check(dlcore_session_run(session, &input, 1, &output, 1));
  const auto* data = static_cast<const float*>(dlcore_tensor_data(output));
  std::vector<float> values(data, data + dlcore_tensor_element_count(output));
  dlcore_tensor_release(output);
  dlcore_session_release(session);
  dlcore_model_release(model);
  return values;
}

bool matches_reference(const char* path, const char* name, uint32_t flags, int threads,
                       const dlcore_tensor* input) {
  const std::vector<float> expected = evaluate(path, DLCORE_LOAD_REFERENCE, 1, input);
  const std::vector<float> actual = evaluate(path, flags, threads, input);
  if (expected.size() != 20 || actual.size() != 20) return false;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::fabs(actual[i] - expected[i]);
    size += std::fabs(expected[i]);
  }
  std::printf("%s kernels, %d thread(s): relative error %.1e\n", name, threads, error / size);
  return error < 1e-5 * size;
}

// The loss of each of a few steps on one batch.
std::vector<double> losses(const char* path, const char* device, const dlcore_tensor* input) {
  const char* options[] = {"device", device, "scale", "1", "rate", "1e-5", "threads", "2", nullptr};
  const int64_t dims[] = {2, 10};
  float classes[20] = {};
  classes[3] = classes[17] = 1;
  dlcore_trainer* trainer = nullptr;
  dlcore_tensor* targets = nullptr;
  check(dlcore_trainer_create(path, options, &trainer));
  check(dlcore_tensor_create(DLCORE_FLOAT32, dims, 2, classes, &targets));
  std::vector<double> found;
  double total = 0;
  for (int step = 1; step <= 3; ++step) {
    check(dlcore_trainer_learn(trainer, input, targets));
    found.push_back(step * dlcore_trainer_figure(trainer, "loss") - total);
    total += found.back();
  }
  std::printf("training on %s: the loss goes from %g to %g\n", device, found[0], found.back());
  dlcore_tensor_release(targets);
  dlcore_trainer_release(trainer);
  return found;
}

bool passes(const char* path, const std::string& device, const dlcore_tensor* input) {
  const std::vector<double> on_cpu = losses(path, "cpu", input);
  bool passed = on_cpu[2] < on_cpu[1] && on_cpu[1] < on_cpu[0];
  if (device == "cpu") {
    for (int threads : {1, 3}) {
      passed &= matches_reference(path, "fast", 0, threads, input);
      passed &= matches_reference(path, "blas", DLCORE_LOAD_BLAS, threads, input);
    }
    return passed;
  }
  const uint32_t flags = device == "cuda" ? DLCORE_LOAD_CUDA : DLCORE_LOAD_SIMULATED_CUDA;
  const double fall = on_cpu[0] - on_cpu[2];
  return passed && matches_reference(path, device.c_str(), flags, 1, input) &&
         std::fabs(losses(path, device.c_str(), input)[2] - on_cpu[2]) < 0.01 * fall;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string device = argc > 1 ? argv[1] : "cpu";
  if (device == "cuda" && std::string(dlcore_property("gpus")).rfind("none", 0) == 0) {
    std::printf("GPUs: %s\n", dlcore_property("gpus"));
    return 77;  // Meson's status for a skipped test
  }
  const std::string model = small_model();
  const std::string name = "self-check-" + std::to_string(getpid()) + ".onnx";
  const char* path = name.c_str();
  if (!(std::ofstream(path, std::ios::binary) << model << std::flush)) {
    std::perror(path);
    return 1;
  }
  dlcore_tensor* input = nullptr;
  check(dlcore_tensor_create(DLCORE_FLOAT32, kImages.data(), 4, random_values(kImages, 1).data(),
                             &input));
  std::printf("%s, %s\n", dlcore_property("blas"), dlcore_property("cpu"));
  const bool passed = passes(path, device, input);
  dlcore_tensor_release(input);
  unlink(path);
  return passed ? 0 : 1;
}
