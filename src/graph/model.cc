#include "graph/model.h"

#include <algorithm>

#include "cpu/blas.h"
#include "cuda/offload.h"
#include "graph/passes.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

Graph prepare(Graph graph, Tuning tuning, Processor processor) {
  if (tuning == Tuning::kAsGiven) return graph;
  const SerialBlas serial;
  graph = remove_unused(std::move(graph));
  graph = infer_and_fold(std::move(graph), tuning == Tuning::kReference);
  if (tuning == Tuning::kReference) return graph;
  graph = remove_identities(std::move(graph));
  graph = fold_channel_scaling(std::move(graph));
  if (processor != Processor::kCpu) return remove_unused(std::move(graph));
  graph = fuse_swish(std::move(graph));
  const Multiplier multiplier = tuning == Tuning::kBlas ? Multiplier::kBlas : Multiplier::kKernel;
  graph = to_channels_last(std::move(graph), multiplier);
  graph = fuse_epilogues(std::move(graph));
  return remove_unused(std::move(graph));
}

std::vector<std::vector<ValueId>> plan_lifetimes(const Graph& graph) {
  Ints uses = graph.count_uses();
  std::vector<std::vector<ValueId>> expiring;
  for (const Node& node : graph.nodes) {
    std::vector<ValueId>& ending = expiring.emplace_back();
    for (ValueId id : node.inputs) {
      if (id != kAbsent && --uses[id] == 0 && !graph.is_constant(id)) ending.push_back(id);
    }
    for (ValueId id : node.outputs) {
      if (id != kAbsent && uses[id] == 0) ending.push_back(id);
    }
  }
  return expiring;
}

void check_input(const Port& port, const Tensor& tensor) {
  if (tensor.type != port.type) {
    fail(DLCORE_INVALID_TENSOR, "input '", port.name, "' is ", type_name(tensor.type),
         ", but the model takes ", type_name(port.type));
  }
  if (!port.shape) return;
  const auto fits = [&](int64_t wanted, int64_t given) {
    return wanted == given || wanted == -1 || port.resizable;
  };
  const Shape& wanted = *port.shape;
  if (!std::equal(wanted.begin(), wanted.end(), tensor.shape.begin(), tensor.shape.end(), fits)) {
    const bool has_free = std::count(wanted.begin(), wanted.end(), -1) > 0;
    fail(DLCORE_INVALID_TENSOR, "input '", port.name, "' has shape ", tensor.shape,
         ", but the model takes ", wanted, has_free ? " (-1 is any size)" : "");
  }
}

}  // namespace

Model::Model(Graph loaded, Tuning tuning, Processor processor)
    : graph(prepare(std::move(loaded), tuning, processor)),
      tuning(tuning),
      processor(processor),
      expiring(plan_lifetimes(graph)) {}

Session::Session(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)), workspace_(threads), values_(model_->graph.values.size()) {
  if (model_->processor == Processor::kCpu) return;
  offload_ = std::make_unique<Offload>(
      model_->processor == Processor::kCuda ? open_gpu() : simulate_device(), values_.size());
}

Session::~Session() = default;

const Tensor& Session::value(ValueId id) const {
  return model_->graph.is_constant(id) ? model_->graph.values[id] : values_[id];
}

void Session::compute(Call& call, bool first_is_spare) {
  const Node& node = call.node;
  const bool tries_device = offload_ && Offload::has_kernel(node);
  if (tries_device) {
    declare_outputs(call);
    if (offload_->compute(call)) return;
  }
  if (offload_ && (node.op->traits & kShapeOnly) == 0) {
    for (ValueId id : node.inputs) {
      if (id != kAbsent && !model_->graph.is_constant(id)) offload_->fetch(id, values_[id]);
    }
  }
  if (!tries_device) declare_outputs(call);
  compute_outputs(call, model_->tuning == Tuning::kReference, first_is_spare);
}

// Constants stay on a device from run to run, unless a trainer changes them.
void Session::forget_values() {
  for (ValueId id = 0; id < length(values_); ++id) {
    values_[id].storage.reset();
    if (offload_ && (model_->tuning == Tuning::kAsGiven || !model_->graph.is_constant(id)))
      offload_->forget(id);
  }
  workspace_.buffers.trim();
}

void Session::run_node(size_t position) {
  const Node& node = model_->graph.nodes[position];
  const std::vector<ValueId>& expiring = model_->expiring[position];
  Call call = {node, {}, {}, workspace_};
  for (ValueId id : node.inputs) call.inputs.push_back(id == kAbsent ? nullptr : &value(id));
  const bool spare = std::find(expiring.begin(), expiring.end(), node.input(0)) != expiring.end();
  try {
    compute(call, spare);
  } catch (const Error& error) {
    if (error.status() != DLCORE_INVALID_MODEL)
      fail(error.status(), node.label, ": ", error.what());
    fail(DLCORE_INVALID_TENSOR, "the inputs do not fit the model at ", node.label, ": ",
         error.what());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) values_[node.outputs[i]] = std::move(call.outputs[i]);
  }
  for (ValueId id : expiring) {
    values_[id].storage.reset();
    if (offload_) offload_->forget(id);
  }
}

std::vector<Tensor> Session::run(const std::vector<Tensor>& inputs) {
  const Graph& graph = model_->graph;
  const SerialBlas serial;
  for (size_t i = 0; i < inputs.size(); ++i) check_input(graph.inputs[i], inputs[i]);

  std::vector<Tensor> outputs;
  try {
    for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i].value] = inputs[i];
    for (size_t position = 0; position < graph.nodes.size(); ++position) run_node(position);
    for (const Port& port : graph.outputs) {
      if (offload_ && !graph.is_constant(port.value))
        offload_->fetch(port.value, values_[port.value]);
      const Tensor& result = value(port.value);
      outputs.push_back(Tensor::copy_of(result.type, result.shape, result.data<void>()));
    }
  } catch (...) {
    forget_values();
    throw;
  }
  forget_values();
  return outputs;
}

}  // namespace dlcore
