#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <system_error>

#include "cli/commands.h"
#include "cli/inputs.h"

namespace cli {
namespace {

std::vector<OwnedTensor> evaluate(dlcore_session* session, const std::vector<OwnedTensor>& inputs,
                                  size_t output_count) {
  std::vector<const dlcore_tensor*> borrowed(inputs.size());
  std::transform(inputs.begin(), inputs.end(), borrowed.begin(),
                 [](const OwnedTensor& input) { return input.get(); });
  std::vector<dlcore_tensor*> results(output_count);
  std::vector<OwnedTensor> outputs;
  outputs.reserve(output_count);
  check(
      dlcore_session_run(session, borrowed.data(), borrowed.size(), results.data(), output_count));
  for (dlcore_tensor* result : results) outputs.emplace_back(result, dlcore_tensor_release);
  return outputs;
}

void print_output(const dlcore_port* port, const OwnedTensor& output, size_t top) {
  const dlcore_tensor* tensor = output.get();
  std::printf(
      "%s  %s\n", printable(dlcore_port_name(port)).c_str(),
      describe(dlcore_tensor_type(tensor), dlcore_tensor_rank(tensor), dlcore_tensor_dims(tensor))
          .c_str());
  const OwnedTensor wide = converted(output, DLCORE_FLOAT64);
  const auto* values = static_cast<const double*>(dlcore_tensor_data(wide.get()));
  std::vector<size_t> order(dlcore_tensor_element_count(tensor));
  std::iota(order.begin(), order.end(), 0);
  // A NaN sorts first: it is what the reader most needs to see.
  const auto key = [&](size_t i) {
    return std::pair(std::isnan(values[i]) ? -HUGE_VAL : -values[i], i);
  };
  const auto shown = order.begin() + static_cast<ptrdiff_t>(std::min(top, order.size()));
  std::partial_sort(order.begin(), shown, order.end(),
                    [&](size_t a, size_t b) { return key(a) < key(b); });
  for (auto index = order.begin(); index != shown; ++index)
    std::printf("%8zu  %.6g\n", *index, values[*index]);
}

void make_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::u8path(folder), error);
  if (error) throw Failure(kBadUsage, printable(folder) + ": " + error.message());
}

}  // namespace

void run(int argc, char** argv) {
  const Options options(argc, argv,
                        {"weights=", "input=", "output-dir=", "threads=", "repeat=", "device=",
                         "kernels=", "top=", "scale=", "mean=", "std=", "bgr", "select="});
  const int threads = options.count("threads", 0, 0);
  const int repeat = options.count("repeat", 1, 1);
  const int top = options.count("top", 5, 0);
  const std::string kernels = options.choice("kernels", {"fast", "blas", "reference"});
  const std::string device = options.choice("device", {"cpu", "cuda", "simulated-cuda"});
  uint32_t flags = kernels == "reference" ? DLCORE_LOAD_REFERENCE
                   : kernels == "blas"    ? DLCORE_LOAD_BLAS
                                          : 0;
  if (device != "cpu") flags |= device == "cuda" ? DLCORE_LOAD_CUDA : DLCORE_LOAD_SIMULATED_CUDA;
  const Owned<dlcore_model> model = load_model(options, flags);
  const std::vector<OwnedTensor> inputs = load_inputs(model.get(), options);

  const auto session = make(dlcore_session_release, dlcore_session_create, model.get(), threads);
  std::vector<OwnedTensor> outputs;
  std::vector<double> milliseconds;
  for (int round = 0; round < repeat; ++round) {
    const auto start = std::chrono::steady_clock::now();
    outputs = evaluate(session.get(), inputs, dlcore_model_output_count(model.get()));
    const std::chrono::duration<double, std::milli> taken =
        std::chrono::steady_clock::now() - start;
    milliseconds.push_back(taken.count());
  }

  const std::string folder = options.text("output-dir");
  if (options.has("output-dir")) make_folder(folder);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = folder + "/output_" + std::to_string(i) + ".npy";
    if (options.has("output-dir")) check(dlcore_tensor_save(outputs[i].get(), path.c_str()));
    print_output(dlcore_model_output(model.get(), i), outputs[i], top);
  }
  if (!options.has("repeat")) return;
  std::sort(milliseconds.begin(), milliseconds.end());
  std::printf("%d runs: median %.3f ms, fastest %.3f ms\n", repeat, milliseconds[repeat / 2],
              milliseconds[0]);
}

}  // namespace cli
