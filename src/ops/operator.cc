#include "ops/operator.h"

#include <algorithm>

namespace dlcore {
namespace {

bool lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

void check_float_inputs(const Call& call) {
  for (const Tensor* input : call.inputs) {
    if (input != nullptr && kernel_type(Kernels::kFloat, input->type) != DLCORE_FLOAT32) {
      fail(DLCORE_UNSUPPORTED, "it computes in float32, and cannot take ", type_name(input->type));
    }
  }
}

void run_converted(Call& call, Operator::Step kernel) {
  const Kernels kernels = call.node.op->kernels;
  BufferPool& buffers = call.workspace.buffers;
  Call wide = call;
  std::vector<Tensor> wide_inputs(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.has(i) || kernel_type(kernels, call.in(i).type) == call.in(i).type) continue;
    wide_inputs[i] = buffers.take(kernel_type(kernels, call.in(i).type), call.in(i).shape);
    convert(call.in(i), wide_inputs[i]);
    wide.inputs[i] = &wide_inputs[i];
  }
  for (Tensor& output : wide.outputs) {
    const Type type = kernel_type(kernels, output.type);
    if (type != output.type) output = buffers.take(type, output.shape);
  }
  kernel(wide);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (wide.out(i).type != call.out(i).type) convert(wide.out(i), call.out(i));
  }
}

bool needs_conversion(const Call& call) {
  const auto differs = [&](const Tensor& tensor) {
    return kernel_type(call.node.op->kernels, tensor.type) != tensor.type;
  };
  for (const Tensor* input : call.inputs) {
    if (input != nullptr && differs(*input)) return true;
  }
  return std::any_of(call.outputs.begin(), call.outputs.end(), differs);
}

}  // namespace

Type kernel_type(Kernels kernels, Type type) {
  if (kernels == Kernels::kAnyType || type == DLCORE_INT64 || type == DLCORE_FLOAT64) return type;
  if (is_floating(type)) return DLCORE_FLOAT32;
  return kernels == Kernels::kFloat && type_size(type) == 1 ? DLCORE_FLOAT32 : DLCORE_INT64;
}

void Call::produce(Type type, Shape shape, size_t index) {
  if (!wants(index)) return;
  element_count(shape);
  outputs[index] = {type, std::move(shape), nullptr};
}

const Tensor& Call::known(size_t index) const {
  if (!in(index).storage) throw ElementsUnknown();
  return in(index);
}

std::optional<Ints> Call::integers(size_t index, const char* attribute) const {
  if (has(index)) return known(index).to_ints();
  if (node.has(attribute)) return node.integers(attribute);
  return std::nullopt;
}

double Call::number(size_t index, const char* attribute, double fallback) const {
  if (!has(index)) return node.has(attribute) ? node.real(attribute, 0) : fallback;
  require(in(index).count() == 1, attribute, " must be one number, not ", in(index).shape);
  return known(index).to_doubles()[0];
}

void Call::require_same_type(size_t first, size_t end) const {
  for (size_t i = first + 1; i < end; ++i) {
    if (!has(i) || in(i).type == in(first).type) continue;
    fail(DLCORE_INVALID_MODEL, "its inputs mix ", type_name(in(first).type), " and ",
         type_name(in(i).type));
  }
}

const std::vector<const Operator*>& onnx_operators() {
  static const std::vector<const Operator*> sorted = [] {
    std::vector<const Operator*> all;
    for (const OperatorFamily& family :
         {kUnaryOperators, kBinaryOperators, kReductions, kNormalizations, kConvolutions, kPoolings,
          kProducts, kShapeOperators, kMovements, kResizings}) {
      for (const Operator& op : family) all.push_back(&op);
    }
    std::sort(all.begin(), all.end(), [](const Operator* a, const Operator* b) {
      return std::string_view(a->name) < b->name;
    });
    return all;
  }();
  return sorted;
}

const Operator* find_onnx_operator(std::string_view name) {
  const auto& all = onnx_operators();
  const auto before = [](const Operator* op, std::string_view key) { return op->name < key; };
  const auto found = std::lower_bound(all.begin(), all.end(), name, before);
  return found != all.end() && (*found)->name == name ? *found : nullptr;
}

Node make_node(std::string_view name, std::string label, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs, std::vector<Attribute> attributes) {
  const Operator* op = find_onnx_operator(name);
  for (const OperatorFamily& family : {kChannelsLastOperators, kTrainingOperators}) {
    for (const Operator& internal : family) {
      if (internal.name == name) op = &internal;
    }
  }
  if (op == nullptr) fail(DLCORE_INTERNAL_ERROR, "no operator ", std::string(name));
  return {op,
          kDefaultOpset,
          std::move(label),
          std::move(inputs),
          std::move(outputs),
          std::move(attributes)};
}

void check_signature(const Node& node) {
  const Signature& signature = node.op->signature;
  require(length(node.inputs) <= signature.most_inputs, "it has ", node.inputs.size(),
          " inputs, and takes at most ", signature.most_inputs);
  const int64_t required = signature.most_inputs == kMany
                               ? std::max<int64_t>(length(node.inputs), 1)
                               : signature.required_inputs;
  for (int64_t i = 0; i < required; ++i) {
    require(node.input(i) != kAbsent, "input ", i, " is missing");
  }
  require(!node.outputs.empty() && node.outputs[0] != kAbsent, "its output is missing");
  require(length(node.outputs) <= signature.most_outputs, "it has ", node.outputs.size(),
          " outputs, and gives at most ", signature.most_outputs);
  for (const Attribute& attribute : node.attributes) {
    // consumed_inputs was a hint about memory before opset 6.
    if (!lists(node.op->attributes, attribute.name) && attribute.name != "consumed_inputs") {
      fail(DLCORE_UNSUPPORTED, "attribute '", attribute.name, "' is not supported");
    }
  }
}

void declare_outputs(Call& call) {
  if (call.node.op->kernels == Kernels::kFloat) check_float_inputs(call);
  call.outputs.assign(call.node.outputs.size(), Tensor());
  call.node.op->shapes(call);
}

void compute_outputs(Call& call, bool reference, bool first_is_spare) {
  const Operator& op = *call.node.op;
  if (op.reference == nullptr) {
    call.outputs[0].storage = call.in(0).storage;
    return;
  }
  BufferPool& buffers = call.workspace.buffers;
  if (first_is_spare && (op.traits & kInPlace) != 0 && call.in(0).type == call.out().type &&
      call.in(0).shape == call.out().shape && buffers.has_sole_user(call.in(0))) {
    call.outputs[0].storage = call.in(0).storage;
  }
  bool all_empty = true;
  for (Tensor& output : call.outputs) {
    if (!output.storage) output = buffers.take(output.type, output.shape);
    all_empty &= output.count() == 0;
  }
  if (all_empty) return;
  const Operator::Step kernel = reference || op.fast == nullptr ? op.reference : op.fast;
  if (needs_conversion(call)) return run_converted(call, kernel);
  kernel(call);
}

void same_as_input(Call& call) { call.produce(call.in(0).type, call.in(0).shape); }

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalize_axes(Ints axes, int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalize_axis(*axis, rank);
    require(std::find(axes.begin(), axis, *axis) == axis, "axis ", *axis, " is named twice");
  }
  return axes;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& size = result[result.size() - other.size() + i];
    require(size == other[i] || size == 1 || other[i] == 1, "shapes ", a, " and ", b,
            " do not broadcast");
    if (size == 1) size = other[i];
  }
  return result;
}

Ints broadcast_strides(const Shape& shape, const Shape& target) {
  Ints strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  return strides;
}

Tensor expanded(const Tensor& tensor, const Shape& target, BufferPool& buffers) {
  if (tensor.shape == target) return tensor;
  Tensor result = buffers.take(tensor.type, target);
  copy_strided(tensor, 0, broadcast_strides(tensor.shape, target), result);
  return result;
}

Shape aligned_shape(const Node& node, int64_t rank, Shape second) {
  if (node.opset >= 7 || element_count(second) == 1) return second;
  const bool per_channel = node.is("PRelu") && second.size() == 1 && rank > 1;
  if (!per_channel && !node.has("axis")) return second;
  const int64_t axis = normalize_axis(node.integer("axis", 1), rank);
  require(axis + length(second) <= rank, "shape ", second, " does not fit at axis ", axis);
  second.resize(rank - axis, 1);
  return second;
}

}  // namespace dlcore
