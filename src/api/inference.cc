// The C API's models and sessions.
#include <algorithm>
#include <filesystem>

#include "api/boundary.h"
#include "base/system.h"
#include "cpu/simd.h"
#include "formats/formats.h"
#include "formats/onnx/writer.h"
#include "passes/standard.h"
#include "runtime/advice.h"
#include "runtime/session.h"

using namespace dlcore;

struct dlcore_port : Port {};

struct dlcore_model {
  std::shared_ptr<const Model> model;
  std::vector<dlcore_port> inputs;
  std::vector<dlcore_port> outputs;
};

struct dlcore_session : Session {
  using Session::Session;
};

namespace {

Tuning tuning_for(uint32_t flags) {
  check_argument((flags & ~uint32_t{DLCORE_LOAD_REFERENCE | DLCORE_LOAD_BLAS | DLCORE_LOAD_CUDA |
                                    DLCORE_LOAD_SIMULATED_CUDA}) == 0,
                 "this release does not know flags ", int64_t{flags});
  if ((flags & DLCORE_LOAD_REFERENCE) != 0) return Tuning::kReference;
  return (flags & DLCORE_LOAD_BLAS) != 0 ? Tuning::kBlas : Tuning::kFull;
}

Processor processor_for(uint32_t flags) {
  if ((flags & DLCORE_LOAD_CUDA) != 0) return Processor::kCuda;
  return (flags & DLCORE_LOAD_SIMULATED_CUDA) != 0 ? Processor::kSimulatedCuda : Processor::kCpu;
}

// Reads a model and hands its graph to `use`. Either step may refuse it.
template <class Use>
void use_model(const char* path, const char* weights_path, const char* const* outputs,
               const Use& use) {
  const std::string weights = weights_path != nullptr ? weights_path : "";
  Selection selection;
  for (; outputs != nullptr && *outputs != nullptr; ++outputs)
    selection.wanted.emplace_back(*outputs);
  try {
    Graph graph = read_model(path, weights, selection);
    within(path, [&] { use(std::move(graph)); });
  } catch (const Error& error) {
    refuse_with_advice(error, path, weights, selection);
  }
}

void refuse_to_replace(const std::string& source, const char* result, const char* role) {
  std::error_code missing;
  check_argument(!std::filesystem::equivalent(os::path_of(source), os::path_of(result), missing),
                 result, ": that is ", role, "; choose another name for the result");
}

}  // namespace

dlcore_status dlcore_model_load(const char* path, const char* weights_path, uint32_t flags,
                                dlcore_model** model) {
  return dlcore_model_load_selected(path, weights_path, nullptr, flags, model);
}

dlcore_status dlcore_model_load_selected(const char* path, const char* weights_path,
                                         const char* const* outputs, uint32_t flags,
                                         dlcore_model** model) {
  return create(model, [&] {
    const Tuning tuning = tuning_for(flags);
    simd();  // a bad DLCORE_CPU is not the model's fault
    auto handle = std::make_unique<dlcore_model>();
    use_model(given(path, "path"), weights_path, outputs, [&](Graph graph) {
      handle->model = std::make_shared<Model>(std::move(graph), tuning, processor_for(flags));
    });
    for (const Port& port : handle->model->graph.inputs) handle->inputs.push_back({port});
    for (const Port& port : handle->model->graph.outputs) handle->outputs.push_back({port});
    return handle.release();
  });
}

dlcore_status dlcore_model_convert(const char* path, const char* weights_path,
                                   const char* onnx_path) {
  return dlcore_model_convert_selected(path, weights_path, nullptr, onnx_path);
}

dlcore_status dlcore_model_convert_selected(const char* path, const char* weights_path,
                                            const char* const* outputs, const char* onnx_path) {
  return guarded([&] {
    given(onnx_path, "onnx_path");
    for (const char* source : {given(path, "path"), weights_path}) {
      if (source != nullptr) refuse_to_replace(source, onnx_path, "the file to convert");
    }
    if (std::error_code unreadable; std::filesystem::exists(os::path_of(onnx_path), unreadable)) {
      for (const std::string& source : external_data_files(path))
        refuse_to_replace(source, onnx_path, "the model's external data");
    }
    Graph graph;
    use_model(path, weights_path, outputs, [&](Graph read) {
      const Model checked(read, Tuning::kReference, Processor::kCpu);
      graph = std::move(read);
    });
    graph = within(path, [&] { return for_conversion(std::move(graph)); });
    write_onnx(graph, onnx_path, FreeSizes::kUnrelated);
  });
}

size_t dlcore_model_input_count(const dlcore_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t dlcore_model_output_count(const dlcore_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const dlcore_port* dlcore_model_input(const dlcore_model* model, size_t index) {
  return index < dlcore_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const dlcore_port* dlcore_model_output(const dlcore_model* model, size_t index) {
  return index < dlcore_model_output_count(model) ? &model->outputs[index] : nullptr;
}

int dlcore_model_output_needs(const dlcore_model* model, size_t output, size_t input) {
  const dlcore_port* result = dlcore_model_output(model, output);
  const dlcore_port* source = dlcore_model_input(model, input);
  if (result == nullptr || source == nullptr) return 0;
  bool needs = true;
  guarded([&] { needs = sources_of(model->model->graph, result->value)[source->value]; });
  return needs ? 1 : 0;
}

void dlcore_model_release(dlcore_model* model) { delete model; }

const char* dlcore_port_name(const dlcore_port* port) {
  return port != nullptr ? port->name.c_str() : nullptr;
}

dlcore_type dlcore_port_type(const dlcore_port* port) {
  return port != nullptr ? port->type : DLCORE_NO_TYPE;
}

int dlcore_port_rank(const dlcore_port* port) {
  if (port == nullptr) return 0;
  return port->shape ? static_cast<int>(port->shape->size()) : -1;
}

const int64_t* dlcore_port_dims(const dlcore_port* port) {
  return port != nullptr && port->shape ? port->shape->data() : nullptr;
}

dlcore_status dlcore_session_create(const dlcore_model* model, int threads,
                                    dlcore_session** session) {
  return create(session, [&] {
    constexpr int kMostThreads = 1024;
    check_argument(threads >= 0 && threads <= kMostThreads, "threads must be from 0 to ",
                   kMostThreads);
    return new dlcore_session(given(model, "model")->model, threads);
  });
}

dlcore_status dlcore_session_run(dlcore_session* session, const dlcore_tensor* const* inputs,
                                 size_t input_count, dlcore_tensor** outputs, size_t output_count) {
  return guarded([&] {
    std::fill_n(given(outputs, "outputs"), output_count, nullptr);
    const Graph& graph = given(session, "session")->model().graph;
    check_argument(input_count == graph.inputs.size() && output_count == graph.outputs.size(),
                   "the model has ", graph.inputs.size(), " input(s) and ", graph.outputs.size(),
                   " output(s), not ", input_count, " and ", output_count);
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < input_count; ++i) {
      tensors.push_back(*given(given(inputs, "inputs")[i], "an input"));
    }
    std::vector<std::unique_ptr<dlcore_tensor>> results;
    for (Tensor& result : session->run(tensors)) {
      results.push_back(std::make_unique<dlcore_tensor>(dlcore_tensor{std::move(result)}));
    }
    for (size_t i = 0; i < output_count; ++i) outputs[i] = results[i].release();
  });
}

void dlcore_session_release(dlcore_session* session) { delete session; }
