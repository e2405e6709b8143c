// What `make check` runs: a small network through the C API, on every path, against the reference
// kernels. It writes its own ONNX file, so that it needs nothing but the library.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "dlcore.h"

namespace {

using Ints = std::vector<int64_t>;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>(value % 128 + 128);
  return bytes + static_cast<char>(value);
}

// Protobuf fields, with the numbers of src/formats/onnx.proto.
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
    const std::string type = field(2, field(1, field(1, DLCORE_FLOAT32)));
    const std::string ports =
        field(11, field(1, input) + type) + field(12, field(1, output) + type);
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

}  // namespace

int main() {
  const std::string model = small_model();
  char path[] = "self-check-XXXXXX";
  const int file = mkstemp(path);
  if (file < 0 || write(file, model.data(), model.size()) < 0 || close(file) != 0) {
    std::perror(path);
    return 1;
  }
  const Ints dims = {2, 3, 45, 38};
  dlcore_tensor* input = nullptr;
  check(
      dlcore_tensor_create(DLCORE_FLOAT32, dims.data(), 4, random_values(dims, 1).data(), &input));
  std::printf("%s, %s\n", dlcore_property("blas"), dlcore_property("cpu"));

  const std::vector<float> expected = evaluate(path, DLCORE_LOAD_REFERENCE, 1, input);
  bool passed = expected.size() == 20;
  for (uint32_t flags : {0U, uint32_t{DLCORE_LOAD_BLAS}}) {
    for (int threads : {1, 3}) {
      const std::vector<float> actual = evaluate(path, flags, threads, input);
      double error = 0;
      double size = 0;
      for (size_t i = 0; i < expected.size() && i < actual.size(); ++i) {
        error += std::fabs(actual[i] - expected[i]);
        size += std::fabs(expected[i]);
      }
      std::printf("%s kernels, %d thread(s): relative error %.1e\n", flags == 0 ? "fast" : "blas",
                  threads, error / size);
      passed = passed && actual.size() == expected.size() && error < 1e-5 * size;
    }
  }
  dlcore_tensor_release(input);
  unlink(path);
  return passed ? 0 : 1;
}
