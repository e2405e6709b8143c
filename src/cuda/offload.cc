#include "cuda/offload.h"

#include <algorithm>

#include "cpu/convolution.h"
#include "cpu/pooling.h"
#include "ops/training.h"

namespace dlcore {

// A Call whose tensors' elements are on the device.
class DeviceCall {
 public:
  DeviceCall(Offload& offload, const Call& call)
      : call(call), node(call.node), device(*offload.device_), offload_(offload) {}

  const Shape& shape(size_t index) const { return call.in(index).shape; }
  // Whether an input was computed on the device, and has not left it.
  bool only_here(size_t index) const { return !call.in(index).storage; }

  template <class T = float>
  T* in(size_t index) {
    if (!call.has(index)) return nullptr;
    std::shared_ptr<void>& memory = offload_.resident_[node.inputs[index]];
    if (!memory) {
      memory = offload_.allocate(call.in(index).bytes());
      device.copy(memory.get(), call.in(index).data<void>(), call.in(index).bytes());
    }
    return static_cast<T*>(memory.get());
  }

  // Null for an output that the node does not name.
  template <class T = float>
  T* out(size_t index = 0) {
    if (!call.wants(index) || node.outputs[index] == kAbsent) return nullptr;
    std::shared_ptr<void>& memory = offload_.resident_[node.outputs[index]];
    if (!memory) memory = offload_.allocate(call.out(index).bytes());
    return static_cast<T*>(memory.get());
  }

  void share_first_input() {
    in(0);
    offload_.resident_[node.outputs[0]] = offload_.resident_[node.inputs[0]];
  }

  float* scratch(int64_t count) {
    return static_cast<float*>(
        scratch_.emplace_back(offload_.allocate(count * int64_t{sizeof(float)})).get());
  }

  // A kernel with a call for each element of the first output.
  Kernel kernel(Kernel::Kind kind, const float* a, const float* b = nullptr) {
    return {kind, call.out().count(), out(), a, b};
  }

  const Call& call;
  const Node& node;
  Device& device;

 private:
  Offload& offload_;
  std::vector<std::shared_ptr<void>> scratch_;
};

namespace {

using Kind = Kernel::Kind;

Kernel around(Kernel kernel, const AxisView& view) {
  kernel.outer = view.outer;
  kernel.channels = view.size;
  kernel.inner = view.inner;
  return kernel;
}

Kernel broadcasting(Kernel kernel, const Shape& a, const Shape& b, const Shape& result) {
  kernel.rank = static_cast<int>(result.size());
  std::copy(result.begin(), result.end(), kernel.sizes);
  std::copy_n(broadcast_strides(a, result).begin(), result.size(), kernel.a_strides);
  std::copy_n(broadcast_strides(b, result).begin(), result.size(), kernel.b_strides);
  return kernel;
}

bool arithmetic(DeviceCall& d) {
  if (d.call.inputs.size() != 2) return false;
  const Kind kind = d.node.is("Mul")   ? Kind::kProduct
                    : d.node.is("Div") ? Kind::kQuotient
                                       : Kind::kWeightedSum;
  Kernel kernel = d.kernel(kind, d.in(0), d.in(1));
  kernel.q = d.node.is("Sub") ? -1 : 1;
  d.device.launch(broadcasting(kernel, d.shape(0),
                               aligned_shape(d.node, length(d.shape(0)), d.shape(1)),
                               d.call.out().shape));
  return true;
}

template <Activation kKind>
bool activation(DeviceCall& d) {
  Kernel kernel = d.kernel(Kind::kActivation, d.in(0));
  kernel.function = {kKind, d.node.real("alpha", 0.01F), 0};
  d.device.launch(kernel);
  return true;
}

bool activation_gradient(DeviceCall& d) {
  Kernel kernel = d.kernel(Kind::kActivationGradient, d.in(0), d.in(1));
  kernel.function = activation_of(d.node);
  d.device.launch(kernel);
  return true;
}

bool dropout(DeviceCall& d) {
  const int64_t* draw = d.call.in(1).data<int64_t>();
  Kernel kernel = d.kernel(Kind::kDropout, d.in(0));
  kernel.p = d.node.real("ratio", 0);
  kernel.key = mix(draw[0], d.node.integer("stream"));
  kernel.limit = draw[1] * product(d.shape(0), 1, length(d.shape(0)));
  d.device.launch(kernel);
  return true;
}

bool softmax(DeviceCall& d) {
  if (d.node.opset < 13) return false;
  const AxisView view(d.shape(0), normalize_axis(d.node.integer("axis", -1), length(d.shape(0))));
  d.device.launch(around({Kind::kSoftmax, view.outer * view.inner, d.out(), d.in(0)}, view));
  return true;
}

bool view(DeviceCall& d) {
  d.share_first_input();
  return true;
}

bool gemm(DeviceCall& d) {
  const Shape& y = d.call.out().shape;
  if (d.call.has(2))
    d.device.launch(broadcasting(d.kernel(Kind::kWeightedSum, d.in(2)), d.shape(2), {}, y));
  Kernel kernel = d.kernel(Kind::kMatrixProduct, d.in(0), d.in(1));
  kernel.a_transposed = d.node.flag("transA");
  kernel.b_transposed = d.node.flag("transB");
  kernel.inner = y[1];
  kernel.limit = d.shape(0)[kernel.a_transposed ? 0 : 1];
  kernel.p = d.node.real("alpha", 1);
  kernel.q = d.call.has(2) ? d.node.real("beta", 1) : 0;
  d.device.launch(kernel);
  return true;
}

bool matmul(DeviceCall& d) { return d.shape(0).size() == 2 && d.shape(1).size() == 2 && gemm(d); }

Geometry geometry_of(const Window& window) {
  Geometry geometry = {};
  for (Geometry::Axis& axis : geometry.axes) axis = {1, 1, 1, 1, 1, 0, 0};
  Geometry::Axis* to = std::end(geometry.axes) - window.axes.size();
  for (const Window::Axis& a : window.axes)
    *to++ = {a.input, a.output, a.kernel, a.stride, a.dilation, a.pad_before, a.pad_after};
  return geometry;
}

// Computes the node's `output`, which is one of a convolution's three tensors, from the other two.
void convolve(DeviceCall& d, const Convolution& conv, Kind kind, size_t output, const float* a,
              const float* b) {
  Kernel kernel = {kind, d.call.out(output).count(), d.out(output), a, b};
  kernel.geometry = geometry_of(conv.window);
  kernel.outer = conv.batch;
  kernel.groups = conv.groups;
  kernel.channels = conv.channels;
  kernel.filters = conv.filters;
  d.device.launch(kernel);
}

bool convolution(DeviceCall& d) {
  if (d.shape(0).size() > 5) return false;
  const bool transposed = d.node.is("ConvTranspose");
  const Convolution conv = describe_convolution(d.node, d.shape(0), d.shape(1), transposed);
  convolve(d, conv, transposed ? Kind::kConvolutionToInput : Kind::kConvolution, 0, d.in(0),
           d.in(1));
  if (!d.call.has(2)) return true;
  const AxisView y(d.call.out().shape, 1);
  const Shape shape = {y.outer, y.size, y.inner};
  d.device.launch(
      broadcasting(d.kernel(Kind::kWeightedSum, d.out(), d.in(2)), shape, {y.size, 1}, shape));
  return true;
}

// From the output's gradient, the input and the weights.
bool convolution_gradient(DeviceCall& d) {
  if (d.shape(0).size() > 5) return false;
  const bool transposed = d.node.flag("transposed");
  const Convolution conv = describe_convolution(d.node, d.shape(1), d.shape(2), transposed);
  if (d.out(0) != nullptr) {
    convolve(d, conv, transposed ? Kind::kConvolution : Kind::kConvolutionToInput, 0, d.in(0),
             d.in(2));
  }
  if (d.out(1) != nullptr) {
    convolve(d, conv, Kind::kConvolutionToWeights, 1, d.in(transposed ? 0 : 1),
             d.in(transposed ? 1 : 0));
  }
  return true;
}

// The input of the pooling is the node's last, both forward and backward.
template <Kind kKind>
bool pooling(DeviceCall& d) {
  const Shape& x = d.call.inputs.back()->shape;
  if (x.size() > 5 || d.node.flag("storage_order")) return false;
  const Window window = pooling_window(d.node, spatial(x));
  Kernel kernel = d.kernel(kKind, d.in(0));
  kernel.geometry = geometry_of(window);
  kernel.with_padding = d.node.flag("count_include_pad");
  kernel.indices = kKind == Kind::kMaxPoolGradient ? d.in<int64_t>(1) : d.out<int64_t>(1);
  kernel.outer = x[0];
  kernel.channels = kernel.filters = x[1];
  d.device.launch(kernel);
  return true;
}

// Indices that never left the device came from its MaxPool; others need the CPU's checks.
bool max_unpool(DeviceCall& d) {
  if (!d.only_here(1)) return false;
  d.device.launch(d.kernel(Kind::kZero, nullptr));
  Kernel kernel = {Kind::kScatter, d.call.in(0).count(), d.out(), d.in(0)};
  kernel.indices = d.in<int64_t>(1);
  kernel.limit = d.call.out().count();
  d.device.launch(kernel);
  return true;
}

// MaxUnpool's gradient.
bool gather(DeviceCall& d) {
  if (!d.only_here(1) || d.call.in(1).type != DLCORE_INT64 || d.shape(0).size() != 1) return false;
  Kernel kernel = d.kernel(Kind::kGather, d.in(0));
  kernel.indices = d.in<int64_t>(1);
  kernel.limit = d.call.in(0).count();
  d.device.launch(kernel);
  return true;
}

struct Terms {
  const float* values;
  const float* center = nullptr;  // one for each channel, subtracted from its values
};

// For each channel, scale * sum(a * b): first in many lanes, then across them.
float* sum_channels(DeviceCall& d, const AxisView& view, Terms a, Terms b, float scale,
                    float* result = nullptr) {
  const int64_t lanes = std::min<int64_t>(ceil_div(view.outer * view.inner, 16), 1024);
  Kernel partial = around({Kind::kPartialSum, view.size * lanes, d.scratch(view.size * lanes),
                           a.values, b.values, a.center, b.center},
                          view);
  partial.limit = lanes;
  d.device.launch(partial);
  Kernel total = around({Kind::kPartialSum, view.size,
                         result != nullptr ? result : d.scratch(view.size), partial.out},
                        AxisView({1, view.size, lanes}, 1));
  total.limit = 1;
  total.p = scale;
  d.device.launch(total);
  return total.out;
}

bool sum_to(DeviceCall& d) {
  if (d.call.in(0).count() == d.call.out().count()) return view(d);
  const std::optional<AxisView> summed = summed_view(d.call);
  if (summed) sum_channels(d, *summed, {d.in(0)}, {nullptr}, 1, d.out());
  return summed.has_value();
}

// Gives `kernel` the mean and variance of its first operand.
void measure(DeviceCall& d, const AxisView& view, Kernel& kernel) {
  const float share = 1 / static_cast<float>(view.outer * view.inner);
  kernel.mean = sum_channels(d, view, {kernel.a}, {nullptr}, share);
  kernel.variance = sum_channels(d, view, {kernel.a, kernel.mean}, {kernel.a, kernel.mean}, share);
}

bool batch_norm(DeviceCall& d) {
  if (d.shape(0).size() < 2) return false;
  const AxisView view(d.shape(0), 1);
  Kernel kernel = around({Kind::kNormalize, d.call.out().count(), d.out(), d.in(0), d.in(1),
                          d.in(2), d.in(3), d.in(4)},
                         view);
  kernel.p = d.node.real("epsilon", 1e-5F);
  if (d.node.flag("training_mode")) measure(d, view, kernel);
  d.device.launch(kernel);
  for (size_t i = 1; i < 3; ++i) {
    if (d.out(i) == nullptr) continue;
    Kernel blend = {Kind::kWeightedSum, view.size, d.out(i), d.in(i + 2),
                    i == 1 ? kernel.mean : kernel.variance};
    blend.p = d.node.real("momentum", 0.9F);
    blend.q = 1 - blend.p;
    d.device.launch(broadcasting(blend, {view.size}, {view.size}, {view.size}));
  }
  return true;
}

bool batch_norm_gradient(DeviceCall& d) {
  const AxisView view(d.shape(0), 1);
  Kernel kernel = around(
      {Kind::kNormalizeGradient, d.call.out().count(), d.out(), d.in(1), d.in(0), d.in(2)}, view);
  kernel.p = d.node.real("epsilon", 1e-5F);
  measure(d, view, kernel);
  kernel.sums[0] = sum_channels(d, view, {d.in(0)}, {nullptr}, 1, d.out(2));
  kernel.sums[1] = sum_channels(d, view, {d.in(0)}, {d.in(1), kernel.mean}, 1);
  d.device.launch(kernel);
  Kernel scale =
      around({Kind::kNormalize, view.size, d.out(1), kernel.sums[1]}, AxisView({1, view.size}, 1));
  scale.variance = kernel.variance;
  scale.p = kernel.p;
  d.device.launch(scale);
  return true;
}

// Each returns false, before it makes any output, to leave the node to the CPU.
using Lowering = bool (*)(DeviceCall&);

constexpr std::pair<std::string_view, Lowering> kLowerings[] = {
    {"Add", arithmetic},
    {"Sum", arithmetic},
    {"Sub", arithmetic},
    {"Mul", arithmetic},
    {"Div", arithmetic},
    {"Relu", activation<Activation::kRelu>},
    {"LeakyRelu", activation<Activation::kLeakyRelu>},
    {"Sigmoid", activation<Activation::kSigmoid>},
    {"Tanh", activation<Activation::kTanh>},
    {"ActivationGradient", activation_gradient},
    {"SeededDropout", dropout},
    {"Softmax", softmax},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {"Conv", convolution},
    {"ConvTranspose", convolution},
    {"ConvGradient", convolution_gradient},
    {"MaxPool", pooling<Kind::kMaxPool>},
    {"GlobalMaxPool", pooling<Kind::kMaxPool>},
    {"AveragePool", pooling<Kind::kAveragePool>},
    {"GlobalAveragePool", pooling<Kind::kAveragePool>},
    {"MaxPoolGradient", pooling<Kind::kMaxPoolGradient>},
    {"AveragePoolGradient", pooling<Kind::kAveragePoolGradient>},
    {"MaxUnpool", max_unpool},
    {"Gather", gather},
    {"SumTo", sum_to},
    {"BatchNormalization", batch_norm},
    {"BatchNormGradient", batch_norm_gradient},
};

Lowering lowering_of(const Node& node) {
  for (const auto& [name, lowering] : kLowerings) {
    if (node.is(name)) return lowering;
  }
  return node.op->reference == nullptr ? view : nullptr;
}

}  // namespace

bool Offload::has_kernel(const Node& node) { return lowering_of(node) != nullptr; }

bool Offload::compute(const Call& call) {
  if (call.in(0).type != DLCORE_FLOAT32 || call.out().type != DLCORE_FLOAT32 ||
      call.out().rank() > Kernel::kMostRank)
    return false;
  for (const Tensor* input : call.inputs) {
    if (input != nullptr &&
        (input->count() == 0 || (input->type != DLCORE_FLOAT32 && input->type != DLCORE_INT64)))
      return false;
  }
  DeviceCall on_device(*this, call);
  return lowering_of(call.node)(on_device);
}

void Offload::fetch(ValueId id, Tensor& tensor) {
  if (tensor.storage || !resident_[id]) return;
  tensor.storage = dlcore::allocate(tensor.bytes());
  device_->copy(tensor.data<void>(), resident_[id].get(), tensor.bytes());
}

std::shared_ptr<void> Offload::allocate(int64_t bytes) {
  return {device_->allocate(bytes),
          [device = device_.get()](void* memory) { device->release(memory); }};
}

}  // namespace dlcore
