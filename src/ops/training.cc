// Operators that only training graphs hold. A gradient operator's first input is the gradient of
// the output of the node that it differentiates; its shapes were checked in the forward direction.
#include "ops/training.h"

#include <algorithm>
#include <numeric>

#include "cpu/convolution.h"
#include "cpu/pooling.h"

namespace dlcore {
namespace {

// Inputs: dY, X, W. Outputs: dX and dW, each empty unless the node names it.
void convolution_gradient_shapes(Call& call) {
  for (size_t i = 0; i < 2; ++i) {
    call.produce(DLCORE_FLOAT32, call.node.outputs[i] == kAbsent ? Shape{0} : call.in(i + 1).shape,
                 i);
  }
}

void convolution_gradient(Call& call) {
  const bool transposed = call.node.flag("transposed");
  const Convolution conv =
      describe_convolution(call.node, call.in(1).shape, call.in(2).shape, transposed);
  const float* dy = call.in(0).floats();
  const float* x = call.in(1).floats();
  float* dx = call.out(0).count() > 0 ? call.out(0).floats() : nullptr;
  float* dw = call.out(1).count() > 0 ? call.out(1).floats() : nullptr;
  if (!transposed && suits_batch_kernels(conv)) {
    return differentiate_batch(conv, x, call.in(2), dy, dx, dw, call.workspace);
  }
  for (const Tensor& output : call.outputs) std::fill_n(output.floats(), output.count(), 0.0F);
  if (dx != nullptr)
    (transposed ? convolve_im2col : convolve_col2im)(conv, dy, call.in(2).floats(), dx,
                                                     call.workspace);
  if (dw != nullptr)
    correlate_im2col(conv, transposed ? dy : x, transposed ? x : dy, dw, call.workspace);
}

void shape_of_last_input(Call& call) { call.produce(DLCORE_FLOAT32, call.inputs.back()->shape); }

// Inputs: dY, MaxPool's indices, X.
void max_pool_gradient(Call& call) {
  const AxisView x(call.out().shape, 1);
  const int64_t outputs = AxisView(call.in(0).shape, 1).inner;
  const float* dy = call.in(0).floats();
  const int64_t* indices = call.in(1).data<int64_t>();
  float* dx = call.out().floats();
  call.workspace.threads.for_ranges(x.outer * x.size, x.inner, [=](int64_t first, int64_t end) {
    for (int64_t plane = first; plane < end; ++plane) {
      std::fill_n(dx + plane * x.inner, x.inner, 0.0F);
      for (int64_t i = plane * outputs; i < (plane + 1) * outputs; ++i) dx[indices[i]] += dy[i];
    }
  });
}

// Inputs: dY, X.
void average_pool_gradient(Call& call) {
  const Shape& x = call.out().shape;
  spread_averages(pooling_window(call.node, spatial(x)), pooling_kind(call.node, false),
                  x[0] * x[1], call.in(0).floats(), call.out().floats(), call.workspace.threads);
}

// Inputs: dY, and the activation's input or output.
void activation_gradient(Call& call) {
  const ActivationFunction function = activation_of(call.node);
  const float* dy = call.in(0).floats();
  const float* v = call.in(1).floats();
  float* dx = call.out().floats();
  call.workspace.threads.for_ranges(call.out().count(), 1, [=](int64_t first, int64_t end) {
    if (function.kind == Activation::kRelu) {  // by itself, so that it vectorises
      for (int64_t i = first; i < end; ++i) dx[i] = dy[i] * static_cast<float>(v[i] > 0);
    } else {
      for (int64_t i = first; i < end; ++i) dx[i] = dy[i] * function.slope(v[i]);
    }
  });
}

// The second input's shape, lined up with the first's. A bias lies along axis 1.
Shape kept_sizes(const Call& call) {
  Shape kept = call.in(1).shape;
  if (call.node.flag("is_bias")) kept.resize(call.in(0).rank() - 1, 1);
  kept.insert(kept.begin(), call.in(0).rank() - length(kept), 1);
  return kept;
}

// Undoes a broadcast: sums the first input down to the shape of the second.
void sum_to(Call& call) {
  Tensor dy = call.in(0);
  if (dy.count() == call.out().count()) {
    call.outputs[0].storage = dy.storage;
    return;
  }
  std::optional<AxisView> view = summed_view(call);
  if (!view) {
    const Shape kept = kept_sizes(call);
    Ints order(kept.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](int64_t axis) { return kept[axis] == 1; });
    dy = transposed(dy, order);
    view = AxisView({dy.count() / call.out().count(), call.out().count()}, 1);
  }
  const int64_t row = view->size * view->inner;
  const Tensor sums = call.workspace.buffers.floats({row});
  call.workspace.threads.for_ranges(
      view->size, view->outer * view->inner, [&](int64_t first, int64_t end) {
        const int64_t inner = view->inner;
        simd().sum(dy.floats() + first * inner, view->outer, row, (end - first) * inner, 1,
                   sums.floats() + first * inner);
        for (int64_t i = first; i < end; ++i) {
          const float* terms = sums.floats() + i * inner;
          call.out().floats()[i] = static_cast<float>(std::accumulate(terms, terms + inner, 0.0));
        }
      });
}

// Inputs: dY, X, the scale. Outputs: dX, and the gradients of the scale and the bias.
void batch_norm_gradient_shapes(Call& call) {
  same_as_input(call);
  for (size_t i = 1; i < 3; ++i) call.produce(DLCORE_FLOAT32, call.in(2).shape, i);
}

void batch_norm_gradient(Call& call) {
  const AxisView view(call.in(0).shape, 1);
  const auto count = static_cast<double>(view.outer * view.inner);
  const double epsilon = call.node.real("epsilon", 1e-5F);
  const float* dy = call.in(0).floats();
  const float* x = call.in(1).floats();
  float* dx = call.out().floats();
  call.workspace.threads.for_ranges(
      view.size, view.outer * view.inner, [&](int64_t first, int64_t end) {
        for (int64_t c = first; c < end; ++c) {
          const auto for_channel = [&](const auto& visit) {
            for (int64_t n = 0; n < view.outer; ++n) {
              const int64_t start = (n * view.size + c) * view.inner;
              for (int64_t i = start; i < start + view.inner; ++i) visit(i);
            }
          };
          double x_sum = 0;
          double dy_sum = 0;
          for_channel([&](int64_t i) { x_sum += x[i], dy_sum += dy[i]; });
          const double mean = x_sum / count;
          double squares = 0;
          double products = 0;
          for_channel([&](int64_t i) {
            squares += (x[i] - mean) * (x[i] - mean), products += dy[i] * (x[i] - mean);
          });
          const double inverse = 1 / std::sqrt(squares / count + epsilon);
          const auto gain = static_cast<float>(call.in(2).floats()[c] * inverse);
          const auto level = static_cast<float>(dy_sum / count);
          const auto tilt = static_cast<float>(products * inverse * inverse / count);
          const auto center = static_cast<float>(mean);
          for_channel([=](int64_t i) { dx[i] = gain * (dy[i] - level - tilt * (x[i] - center)); });
          call.out(1).floats()[c] = static_cast<float>(products * inverse);
          call.out(2).floats()[c] = static_cast<float>(dy_sum);
        }
      });
}

// Inputs: X, and two integers: this step's key, and the place of X's first sample in the whole
// batch. The same draws again make it its own gradient.
void seeded_dropout(Call& call) {
  const int64_t* draw = call.in(1).data<int64_t>();
  const uint64_t key = mix(draw[0], call.node.integer("stream"));
  const int64_t start = draw[1] * product(call.in(0).shape, 1, call.in(0).rank());
  const float ratio = call.node.real("ratio", 0);
  const float* x = call.in(0).floats();
  float* y = call.out().floats();
  call.workspace.threads.for_ranges(call.out().count(), 2, [=](int64_t first, int64_t end) {
    const float gain = 1 / (1 - ratio);
    for (int64_t i = first; i < end; ++i)
      y[i] = x[i] * gain * static_cast<float>(uniform(key, start + i) >= ratio);
  });
}

// Inputs: the outputs and their targets. Outputs: the gradient, and a Score as two floats.
void loss_shapes(Call& call) {
  require(call.in(0).count() == call.in(1).count(), "targets of shape ", call.in(1).shape,
          " do not fit outputs of shape ", call.in(0).shape);
  same_as_input(call);
  call.produce(DLCORE_FLOAT32, {2}, 1);
}

void loss(Call& call) {
  const Score found = score(static_cast<Loss>(call.node.integer("loss")), call.in(0),
                            call.in(1).floats(), call.out().floats());
  call.out(1).floats()[0] = static_cast<float>(found.loss);
  call.out(1).floats()[1] = static_cast<float>(found.errors);
}

constexpr Kernels kAny = Kernels::kAnyType;

constexpr Operator kTable[] = {
    {"ConvGradient", {3, 3, 2}, "", kAny, convolution_gradient_shapes, convolution_gradient},
    {"MaxPoolGradient", {3, 3}, "", kAny, shape_of_last_input, max_pool_gradient},
    {"AveragePoolGradient", {2, 2}, "", kAny, shape_of_last_input, average_pool_gradient},
    {"ActivationGradient", {2, 2}, "", kAny, same_as_input, activation_gradient, nullptr, kInPlace},
    {"BatchNormGradient", {3, 3, 3}, "", kAny, batch_norm_gradient_shapes, batch_norm_gradient},
    {"SumTo", {2, 2}, "", kAny, shape_of_last_input, sum_to},
    {"SeededDropout", {2, 2}, "", kAny, same_as_input, seeded_dropout, nullptr, kInPlace},
    {"Loss", {2, 2, 2}, "", kAny, loss_shapes, loss},
};

}  // namespace

constexpr OperatorFamily kTrainingOperators = kTable;

Score score(Loss loss, const Tensor& outputs, const float* targets, float* gradient) {
  const int64_t size = product(outputs.shape, 1, outputs.rank());
  Score total;
  for (int64_t start = 0, end = outputs.count(); start < end; start += size) {
    const float* y = outputs.floats() + start;
    const float* t = targets + start;
    const float* largest = std::max_element(y, y + size);
    total.errors += largest - y != std::max_element(t, t + size) - t ? 1 : 0;
    double log_sum = 0;
    double mass = 0;
    if (loss == Loss::kCrossEntropy) {
      for (int64_t i = 0; i < size; ++i) log_sum += std::exp(y[i] - *largest), mass += t[i];
      log_sum = std::log(log_sum) + *largest;
    }
    for (int64_t i = 0; i < size; ++i) {
      const bool squared = loss == Loss::kSquaredError;
      const double slope = squared ? y[i] - t[i] : mass * std::exp(y[i] - log_sum) - t[i];
      total.loss += squared ? slope * slope / 2 : t[i] * (log_sum - y[i]);
      if (gradient != nullptr) gradient[start + i] = static_cast<float>(slope);
    }
  }
  return total;
}

ActivationFunction activation_of(const Node& node) {
  return {static_cast<Activation>(node.integer("kind")), node.real("a", 0), node.real("b", 0)};
}

std::optional<AxisView> summed_view(const Call& call) {
  const Shape& shape = call.in(0).shape;
  const Shape kept = kept_sizes(call);
  int64_t first = 0;
  int64_t end = length(kept);
  while (first < end && kept[first] == 1) ++first;
  while (end > first && kept[end - 1] == 1) --end;
  const int64_t size = product(shape, first, end);
  if (size != call.in(1).count()) return std::nullopt;
  return AxisView({product(shape, 0, first), size, product(shape, end, length(shape))}, 1);
}

}  // namespace dlcore
