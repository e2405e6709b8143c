#include "train/gradients.h"

#include <algorithm>
#include <numeric>

#include "ops/training.h"

namespace dlcore {
namespace {

// One node, while its gradient is being written.
class Step {
 public:
  Step(Graph& graph, const Node& node, const std::vector<bool>& varies,
       std::vector<ValueId>& gradients)
      : node(node),
        dy(gradients[node.outputs[0]]),
        graph_(graph),
        varies_(varies),
        gradients_(gradients) {}

  ValueId x(size_t index = 0) const { return node.input(index); }
  ValueId y() const { return node.outputs[0]; }
  const Tensor& tensor(ValueId id) const { return graph_.values[id]; }
  bool needs(size_t index) const { return x(index) != kAbsent && varies_[x(index)]; }

  ValueId constant(Tensor tensor) { return graph_.add_value(std::move(tensor)); }
  ValueId value_if(bool wanted) { return wanted ? graph_.add_value() : kAbsent; }
  void emit_to(const std::vector<ValueId>& outputs, const char* op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes) {
    graph_.nodes.push_back(make_node(op, "the gradient of " + node.label, std::move(inputs),
                                     outputs, std::move(attributes)));
  }
  ValueId emit(const char* op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes = {}) {
    const ValueId output = graph_.add_value();
    emit_to({output}, op, std::move(inputs), std::move(attributes));
    return output;
  }
  ValueId reshaped_like(ValueId value, ValueId model) {
    return emit("Reshape", {value, emit("Shape", {model})});
  }

  // Adds to the gradient of an input. What turns out not to be needed is dropped later.
  void give(size_t index, ValueId gradient) {
    if (!needs(index)) return;
    ValueId& total = gradients_[x(index)];
    total = total == kAbsent ? gradient : emit("Add", {gradient, total});
  }
  // Likewise, for an input that was broadcast.
  void give_summed(size_t index, ValueId gradient, bool is_bias = false) {
    if (needs(index)) give(index, emit("SumTo", {gradient, x(index)}, {{"is_bias", int{is_bias}}}));
  }

  const Node& node;
  const ValueId dy;

 private:
  Graph& graph_;
  const std::vector<bool>& varies_;
  std::vector<ValueId>& gradients_;
};

void convolution(Step& s) {
  std::vector<Attribute> attributes = s.node.attributes;
  attributes.emplace_back("transposed", int{s.node.is("ConvTranspose")});
  s.give_summed(2, s.dy, true);
  const std::vector<ValueId> results = {s.value_if(s.needs(0)), s.value_if(s.needs(1))};
  s.emit_to(results, "ConvGradient", {s.dy, s.x(0), s.x(1)}, attributes);
  for (size_t i = 0; i < 2; ++i) s.give(i, results[i]);
}

void max_pool(Step& s) {
  if (s.node.flag("storage_order")) fail(DLCORE_UNSUPPORTED, "storage_order=1 cannot be trained");
  s.give(0, s.emit("MaxPoolGradient", {s.dy, s.node.outputs[1], s.x()}, s.node.attributes));
}

void average_pool(Step& s) {
  s.give(0, s.emit("AveragePoolGradient", {s.dy, s.x()}, s.node.attributes));
}

void max_unpool(Step& s) {
  const ValueId flat = s.emit("Reshape", {s.dy, s.constant(Tensor::of(Ints{-1}))});
  s.give(0, s.emit("Gather", {flat, s.x(1)}));
}

void gemm(Step& s) {
  const int flip_a = s.node.flag("transA");
  const int flip_b = s.node.flag("transB");
  const auto product = [&](ValueId left, int flip_left, ValueId right, int flip_right) {
    return s.emit(
        "Gemm", {left, right},
        {{"transA", flip_left}, {"transB", flip_right}, {"alpha", s.node.real("alpha", 1)}});
  };
  s.give(0, flip_a ? product(s.x(1), flip_b, s.dy, 1) : product(s.dy, 0, s.x(1), 1 - flip_b));
  s.give(1, flip_b ? product(s.dy, 1, s.x(0), flip_a) : product(s.x(0), 1 - flip_a, s.dy, 0));
  const float beta = s.node.real("beta", 1);
  s.give_summed(2, beta == 1 ? s.dy : s.emit("Mul", {s.dy, s.constant(Tensor::scalar(beta))}));
}

void matmul(Step& s) {
  const auto flipped = [&](ValueId id) {
    Ints order(s.tensor(id).rank());
    if (order.size() < 2) fail(DLCORE_UNSUPPORTED, "a product with a vector cannot be trained");
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    return s.emit("Transpose", {id}, {{"perm", order}});
  };
  if (s.tensor(s.x(0)).rank() == 2 && s.tensor(s.x(1)).rank() == 2) return gemm(s);
  s.give_summed(0, s.emit("MatMul", {s.dy, flipped(s.x(1))}));
  s.give_summed(1, s.emit("MatMul", {flipped(s.x(0)), s.dy}));
}

void batch_norm(Step& s) {
  const std::vector<ValueId> results = {s.value_if(true), s.value_if(true), s.value_if(true)};
  s.emit_to(results, "BatchNormGradient", {s.dy, s.x(0), s.x(1)}, s.node.attributes);
  for (size_t i = 0; i < 3; ++i) s.give(i, results[i]);
}

void dropout(Step& s) { s.give(0, s.emit("SeededDropout", {s.dy, s.x(1)}, s.node.attributes)); }

void differentiate(Step& s, Activation kind, float a = 0, float b = 0) {
  const ValueId point = ActivationFunction{kind, a, b}.uses_output() ? s.y() : s.x();
  s.give(0, s.emit("ActivationGradient", {s.dy, point},
                   {{"kind", static_cast<int>(kind)}, {"a", a}, {"b", b}}));
}

// With an alpha of 1 unless the node has its own.
template <Activation kKind>
void activation(Step& s) {
  differentiate(s, kKind, s.node.real("alpha", kKind == Activation::kLeakyRelu ? 0.01F : 1), 1);
}

void selu(Step& s) {
  differentiate(s, Activation::kElu, s.node.real("alpha", 1.6732632F),
                s.node.real("gamma", 1.050701F));
}

void hard_sigmoid(Step& s) {
  differentiate(s, Activation::kHardSigmoid, s.node.real("alpha", 0.2F), s.node.real("beta", 0.5F));
}

void gelu(Step& s) {
  const bool exact = s.node.choice("approximate", {"none", "tanh"}) == "none";
  differentiate(s, exact ? Activation::kGelu : Activation::kGeluTanh);
}

void clip(Step& s) {
  const auto bound = [&](size_t index, const char* name, float fallback) {
    if (s.x(index) == kAbsent) return s.node.real(name, fallback);
    if (!s.tensor(s.x(index)).storage) fail(DLCORE_UNSUPPORTED, "its bounds must be constant");
    return *s.tensor(s.x(index)).floats();
  };
  differentiate(s, Activation::kClip, bound(1, "min", -HUGE_VALF), bound(2, "max", HUGE_VALF));
}

void prelu(Step& s) {
  const ValueId above =
      s.emit("ActivationGradient", {s.dy, s.x()}, {{"kind", static_cast<int>(Activation::kRelu)}});
  const ValueId below = s.emit("Sub", {s.dy, above});
  s.give(0, s.emit("Add", {s.emit("Mul", {below, s.x(1)}), above}));
  s.give_summed(1, s.emit("Mul", {below, s.x()}));
}

// The sum of `value` along a softmax's axes.
ValueId lane_sum(Step& s, ValueId value) {
  const int64_t rank = s.tensor(s.x()).rank();
  const int64_t axis = normalize_axis(s.node.integer("axis", s.node.opset < 13 ? 1 : -1), rank);
  Ints axes(s.node.opset < 13 ? rank - axis : 1);
  std::iota(axes.begin(), axes.end(), axis);
  return s.emit("ReduceSum", {value}, {{"axes", axes}});
}

void softmax(Step& s) {
  const ValueId weighted = lane_sum(s, s.emit("Mul", {s.dy, s.y()}));
  s.give(0, s.emit("Mul", {s.emit("Sub", {s.dy, weighted}), s.y()}));
}

void log_softmax(Step& s) {
  s.give(0, s.emit("Sub", {s.dy, s.emit("Mul", {s.emit("Exp", {s.y()}), lane_sum(s, s.dy)})}));
}

void sum(Step& s) {
  for (size_t i = 0; i < s.node.inputs.size(); ++i) {
    s.give_summed(i, s.node.is("Sub") && i == 1 ? s.emit("Neg", {s.dy}) : s.dy);
  }
}

void multiply(Step& s) {
  for (size_t i = 0; i < 2; ++i) s.give_summed(i, s.emit("Mul", {s.dy, s.x(1 - i)}));
}

void divide(Step& s) {
  const ValueId share = s.emit("Div", {s.dy, s.x(1)});
  s.give_summed(0, share);
  s.give_summed(1, s.emit("Neg", {s.emit("Mul", {share, s.y()})}));
}

void reshape(Step& s) { s.give(0, s.reshaped_like(s.dy, s.x())); }

void transpose(Step& s) {
  const Ints order = normalize_axes(s.node.integers("perm"), s.tensor(s.x()).rank());
  Ints inverse(order.size());
  for (int64_t i = 0; i < length(order); ++i) inverse[order[i]] = i;
  // With no perm, the axes are reversed, which undoes itself.
  s.give(0, order.empty() ? s.emit("Transpose", {s.dy})
                          : s.emit("Transpose", {s.dy}, {{"perm", inverse}}));
}

void concat(Step& s) {
  const int64_t axis = normalize_axis(s.node.integer("axis", 1), s.tensor(s.y()).rank());
  std::vector<ValueId> sizes;
  std::vector<ValueId> parts;
  for (ValueId id : s.node.inputs) {
    sizes.push_back(s.emit("Shape", {id}, {{"start", axis}, {"end", axis + 1}}));
    parts.push_back(s.value_if(true));
  }
  s.emit_to(parts, "Split", {s.dy, s.emit("Concat", sizes, {{"axis", 0}})}, {{"axis", axis}});
  for (size_t i = 0; i < parts.size(); ++i) s.give(i, parts[i]);
}

void mean(Step& s) {
  Node keeping = s.node;
  keeping.set({"keepdims", 1});
  const ValueId kept = s.emit("ReduceMean", keeping.inputs, keeping.attributes);
  const auto size = [&](ValueId id) {
    return s.emit("Cast", {s.emit("Size", {id})}, {{"to", DLCORE_FLOAT32}});
  };
  const ValueId share =
      s.emit("Mul", {s.reshaped_like(s.dy, kept), s.emit("Div", {size(kept), size(s.x())})});
  s.give(0, s.emit("Expand", {share, s.emit("Shape", {s.x()})}));
}

// Padding with a constant is undone by cropping as much.
void pad(Step& s) {
  if (s.node.choice("mode", {"constant", "reflect", "edge", "wrap"}) != "constant")
    fail(DLCORE_UNSUPPORTED, "only padding with a constant can be trained");
  const ValueId pads = s.x(1) != kAbsent ? s.x(1) : s.constant(Tensor::of(s.node.integers("pads")));
  std::vector<ValueId> inputs = {s.dy, s.emit("Neg", {pads})};
  if (s.x(3) != kAbsent) inputs.insert(inputs.end(), {kAbsent, s.x(3)});
  s.give(0, s.emit("Pad", inputs));
}

// y = x / spread^beta, where spread = bias + alpha * (the mean of x^2 over nearby channels).
void local_response(Step& s) {
  const int64_t size = s.node.integer("size");
  const float alpha = s.node.real("alpha", 1e-4F);
  const float beta = s.node.real("beta", 0.75F);
  const auto with = [&](const char* op, ValueId value, float number) {
    return s.emit(op, {value, s.constant(Tensor::scalar(number))});
  };
  const auto nearby_mean = [&](ValueId value, int64_t before) {
    const Ints rows = {0, 1, s.tensor(s.x()).shape[1], -1};
    const ValueId means =
        s.emit("AveragePool", {s.emit("Reshape", {value, s.constant(Tensor::of(rows))})},
               {{"kernel_shape", Ints{size, 1}},
                {"pads", Ints{before, 0, size - 1 - before, 0}},
                {"count_include_pad", 1}});
    return s.reshaped_like(means, s.x());
  };
  const ValueId energy = nearby_mean(s.emit("Mul", {s.x(), s.x()}), (size - 1) / 2);
  const ValueId spread = with("Add", with("Mul", energy, alpha), s.node.real("bias", 1));
  // The channels whose windows hold this one: its own window, mirrored.
  const ValueId pull = nearby_mean(s.emit("Div", {s.emit("Mul", {s.dy, s.y()}), spread}), size / 2);
  s.give(0, s.emit("Sub", {s.emit("Mul", {s.dy, with("Pow", spread, -beta)}),
                           with("Mul", s.emit("Mul", {s.x(), pull}), 2 * alpha * beta)}));
}

struct Rule {
  std::string_view op;
  void (*write)(Step&);
};

constexpr Rule kRules[] = {
    {"Conv", convolution},
    {"ConvTranspose", convolution},
    {"MaxPool", max_pool},
    {"AveragePool", average_pool},
    {"GlobalAveragePool", average_pool},
    {"MaxUnpool", max_unpool},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {"BatchNormalization", batch_norm},
    {"LRN", local_response},
    {"SeededDropout", dropout},
    {"Relu", activation<Activation::kRelu>},
    {"Sigmoid", activation<Activation::kSigmoid>},
    {"Tanh", activation<Activation::kTanh>},
    {"LeakyRelu", activation<Activation::kLeakyRelu>},
    {"ThresholdedRelu", activation<Activation::kThresholdedRelu>},
    {"Elu", activation<Activation::kElu>},
    {"Celu", activation<Activation::kCelu>},
    {"HardSwish", activation<Activation::kHardSwish>},
    {"Softplus", activation<Activation::kSoftplus>},
    {"Softsign", activation<Activation::kSoftsign>},
    {"Swish", activation<Activation::kSwish>},
    {"Mish", activation<Activation::kMish>},
    {"Abs", activation<Activation::kAbs>},
    {"Selu", selu},
    {"HardSigmoid", hard_sigmoid},
    {"Gelu", gelu},
    {"Clip", clip},
    {"PRelu", prelu},
    {"Softmax", softmax},
    {"LogSoftmax", log_softmax},
    {"Add", sum},
    {"Sub", sum},
    {"Sum", sum},
    {"Mul", multiply},
    {"Div", divide},
    {"Identity", reshape},
    {"Reshape", reshape},
    {"Flatten", reshape},
    {"Squeeze", reshape},
    {"Unsqueeze", reshape},
    {"Transpose", transpose},
    {"Concat", concat},
    {"Pad", pad},
    {"ReduceMean", mean},
};

const Rule* rule_for(const Node& node) {
  const auto matches = [&](const Rule& rule) { return node.is(rule.op); };
  const Rule* found = std::find_if(std::begin(kRules), std::end(kRules), matches);
  return found != std::end(kRules) ? found : nullptr;
}

// Which float values change with the parameters. Fails if one of them has no way back.
std::vector<bool> find_varying(const Graph& graph, const std::vector<ValueId>& parameters) {
  std::vector<bool> varies(graph.values.size());
  for (ValueId id : parameters) varies[id] = true;
  std::string missing;
  for (const Node& node : graph.nodes) {
    const auto is_varying = [&](ValueId id) { return id != kAbsent && varies[id]; };
    if (node.is("Loss") || graph.values[node.outputs[0]].type != DLCORE_FLOAT32 ||
        std::none_of(node.inputs.begin(), node.inputs.end(), is_varying)) {
      continue;
    }
    varies[node.outputs[0]] = true;
    const std::string name = join({" ", node.op->name, ","});
    if (rule_for(node) == nullptr && missing.find(name) == std::string::npos) missing += name;
  }
  if (!missing.empty()) {
    missing.pop_back();
    fail(DLCORE_UNSUPPORTED,
         "these operators have no gradient, so the model cannot be trained:", missing);
  }
  return varies;
}

}  // namespace

std::vector<ValueId> add_gradients(Graph& graph, const std::vector<ValueId>& parameters,
                                   ValueId output, ValueId gradient) {
  const std::vector<bool> varies = find_varying(graph, parameters);
  std::vector<ValueId> gradients(graph.values.size(), kAbsent);
  gradients[output] = gradient;
  const std::vector<Node> forward = graph.nodes;
  for (auto node = forward.rbegin(); node != forward.rend(); ++node) {
    if (!varies[node->outputs[0]] || gradients[node->outputs[0]] == kAbsent) continue;
    Step step(graph, *node, varies, gradients);
    within(node->label, [&] { rule_for(*node)->write(step); });
  }
  std::vector<ValueId> results = permuted(gradients, parameters);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] != kAbsent) continue;
    results[i] = graph.add_value(Tensor::zeros(DLCORE_FLOAT32, graph.values[parameters[i]].shape));
  }
  return results;
}

}  // namespace dlcore
