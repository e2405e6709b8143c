// Functions of one element: activations and plain mathematics.
#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cpu/simd.h"
#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

template <class T, class Function>
void map_as(Call& call, Function function) {
  const T* x = call.in(0).data<T>();
  T* y = call.out().data<T>();
  call.workspace.threads.for_ranges(call.out().count(), 1, [=](int64_t first, int64_t end) {
    const auto local = function;  // no store can alias its parameters, so the loop vectorises
    for (int64_t i = first; i < end; ++i) y[i] = static_cast<T>(local(x[i]));
  });
}

// For functions that make sense only of floats.
template <class Function>
void map_real(Call& call, const Function& function) {
  if (call.in(0).type == DLCORE_FLOAT32) return map_as<float>(call, function);
  map_as<double>(call, function);
}

template <class Function>
void map_any(Call& call, const Function& function) {
  if (call.in(0).type == DLCORE_INT64) return map_as<int64_t>(call, function);
  map_real(call, function);
}

void real_shapes(Call& call) {
  require(is_floating(call.in(0).type), "it takes floats, not ", type_name(call.in(0).type));
  same_as_input(call);
}

template <class T>
T negated(T x) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(0 - static_cast<uint64_t>(x));
  return -x;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }

// Functions of the C library, whose speed does not gain from being inlined.
template <double (*kFunction)(double)>
void apply(Call& call) {
  map_real(call, kFunction);
}

double reciprocal(double x) { return 1 / x; }
double softsign(double x) { return x / (1 + std::fabs(x)); }
double mish(double x) { return x * std::tanh(softplus(x)); }

void absolute(Call& call) {
  map_any(call, [](auto x) { return x <= 0 ? negated(x) + 0 : x; });
}

void negate(Call& call) {
  map_any(call, [](auto x) { return negated(x); });
}

void sign(Call& call) {
  map_any(call, [](auto x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
}

void logical_not(Call& call) {
  map_any(call, [](auto x) { return x == 0; });
}

void relu(Call& call) {
  map_any(call, [](auto x) { return x < 0 ? 0 : x; });
}

void leaky_relu(Call& call) {
  const float alpha = call.node.real("alpha", 0.01F);
  map_real(call, [=](auto x) { return x * (x < 0 ? alpha : 1); });
}

void thresholded_relu(Call& call) {
  const float alpha = call.node.real("alpha", 1);
  map_real(call, [=](auto x) { return x > alpha ? x : 0; });
}

void elu(Call& call) {
  const float alpha = call.node.real("alpha", 1);
  map_real(call, [=](auto x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

void selu(Call& call) {
  const float alpha = call.node.real("alpha", 1.6732632F);
  const float gamma = call.node.real("gamma", 1.050701F);
  map_real(call, [=](auto x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

void celu(Call& call) {
  const float alpha = call.node.real("alpha", 1);
  map_real(call, [=](auto x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

void gelu(Call& call) {
  const bool exact = call.node.choice("approximate", {"none", "tanh"}) == "none";
  map_real(call, [=](double x) {
    if (exact) return x / 2 * std::erfc(-x * M_SQRT1_2);
    return x / 2 * (1 + std::tanh(std::sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
  });
}

void swish(Call& call) {
  const float alpha = call.node.real("alpha", 1);
  map_real(call, [=](double x) { return x * logistic(alpha * x); });
}

void shrink(Call& call) {
  const float bias = call.node.real("bias", 0);
  const float threshold = call.node.real("lambd", 0.5F);
  map_real(call, [=](auto x) { return x < -threshold ? x + bias : x > threshold ? x - bias : 0; });
}

// Keeps a NaN, and gives `high` when the bounds cross, as ONNX's Clip does.
template <class T>
T bounded(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}

void hard_sigmoid(Call& call) {
  const float alpha = call.node.real("alpha", 0.2F);
  const float beta = call.node.real("beta", 0.5F);
  map_real(call, [=](auto x) { return bounded<decltype(x)>(alpha * x + beta, 0, 1); });
}

void hard_swish(Call& call) {
  map_real(call, [](auto x) { return x * bounded<decltype(x)>(x / 6 + 0.5F, 0, 1); });
}

void map_vectors(Call& call, SimdKernels::Map kernel) {
  call.workspace.threads.for_ranges(call.out().count(), 2, [&](int64_t first, int64_t end) {
    kernel(call.in(0).floats() + first, end - first, call.out().floats() + first);
  });
}

void sigmoid_fast(Call& call) {
  call.in(0).type == DLCORE_FLOAT32 ? map_vectors(call, simd().sigmoid) : apply<logistic>(call);
}

void swish_fast(Call& call) {
  const bool usual = call.in(0).type == DLCORE_FLOAT32 && call.node.real("alpha", 1) == 1;
  usual ? map_vectors(call, simd().swish) : swish(call);
}

void clip_shapes(Call& call) {
  call.require_same_type(0, 3);
  for (size_t i = 1; i < 3; ++i) {
    require(!call.has(i) || call.in(i).count() == 1, "a bound must be one number");
  }
  same_as_input(call);
}

void clip(Call& call) {
  with_arithmetic_type(call.in(0).type, [&](auto zero) {
    using T = decltype(zero);
    const auto bound = [&](size_t index, const char* name, float fallback) {
      const Tensor value =
          call.has(index) ? call.in(index) : Tensor::scalar(call.node.real(name, fallback));
      return *converted(value, call.in(0).type).data<T>();
    };
    const T low = bound(1, "min", -HUGE_VALF);
    const T high = bound(2, "max", HUGE_VALF);
    map_as<T>(call, [=](T x) { return bounded(x, low, high); });
  });
}

constexpr Operator unary(const char* name, Operator::Step shapes, Operator::Step kernel,
                         const char* attributes = "", Operator::Step fast = nullptr) {
  return {name,   {1, 1}, attributes, Kernels::kArithmetic,
          shapes, kernel, fast,       kInPlace | kPointwise};
}

constexpr Operator kTable[] = {
    unary("Abs", same_as_input, absolute),
    unary("Neg", same_as_input, negate),
    unary("Sign", same_as_input, sign),
    unary("Not", same_as_input, logical_not),
    unary("Relu", same_as_input, relu),
    unary("Ceil", real_shapes, apply<std::ceil>),
    unary("Floor", real_shapes, apply<std::floor>),
    unary("Round", real_shapes, apply<std::nearbyint>),
    unary("Sqrt", real_shapes, apply<std::sqrt>),
    unary("Reciprocal", real_shapes, apply<reciprocal>),
    unary("Exp", real_shapes, apply<std::exp>),
    unary("Log", real_shapes, apply<std::log>),
    unary("Erf", real_shapes, apply<std::erf>),
    unary("Sin", real_shapes, apply<std::sin>),
    unary("Cos", real_shapes, apply<std::cos>),
    unary("Tanh", real_shapes, apply<std::tanh>),
    unary("Sigmoid", real_shapes, apply<logistic>, "", sigmoid_fast),
    unary("Softplus", real_shapes, apply<softplus>),
    unary("Softsign", real_shapes, apply<softsign>),
    unary("Mish", real_shapes, apply<mish>),
    unary("Swish", real_shapes, swish, "alpha", swish_fast),
    unary("LeakyRelu", real_shapes, leaky_relu, "alpha"),
    unary("ThresholdedRelu", real_shapes, thresholded_relu, "alpha"),
    unary("Elu", real_shapes, elu, "alpha"),
    unary("Selu", real_shapes, selu, "alpha gamma"),
    unary("Celu", real_shapes, celu, "alpha"),
    unary("Gelu", real_shapes, gelu, "approximate"),
    unary("Shrink", real_shapes, shrink, "bias lambd"),
    unary("HardSigmoid", real_shapes, hard_sigmoid, "alpha beta"),
    unary("HardSwish", real_shapes, hard_swish),
    {"Clip",
     {1, 3},
     "min max",
     Kernels::kArithmetic,
     clip_shapes,
     clip,
     nullptr,
     kInPlace | kPointwise},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

constexpr OperatorFamily kUnaryOperators = kTable;

}  // namespace dlcore
