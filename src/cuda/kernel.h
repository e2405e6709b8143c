// The GPU's own kernels, as plain functions of one output element. nvcc wraps them in one launch;
// the simulated device calls them in a loop, which is how they are tested without a GPU.
// No two elements add to the same place, so there are no atomics and results are repeatable.
#pragma once

#include <cfloat>

#include "ops/elementwise.h"

namespace dlcore {

// A Window with exactly three axes; the leading ones may be trivial.
struct Geometry {
  struct Axis {
    int64_t input, output, kernel, stride, dilation, before, after;
  };
  Axis axes[3];

  DLCORE_PORTABLE int64_t inputs() const { return axes[0].input * axes[1].input * axes[2].input; }
  DLCORE_PORTABLE int64_t outputs() const {
    return axes[0].output * axes[1].output * axes[2].output;
  }
  DLCORE_PORTABLE int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }

  // The input that a tap of an output reads: -1 in the padding, and -2 beyond it.
  DLCORE_PORTABLE int64_t input_at(int64_t output, int64_t tap) const {
    int64_t offset = 0;
    int64_t fault = 0;
    for (int64_t i = 2, stride = 1; i >= 0; stride *= axes[i--].input) {
      const Axis& a = axes[i];
      const int64_t at = output % a.output * a.stride - a.before + tap % a.kernel * a.dilation;
      if (at >= a.input + a.after) return -2;
      if (at < 0 || at >= a.input) fault = -1;
      offset += at * stride;
      output /= a.output;
      tap /= a.kernel;
    }
    return fault < 0 ? fault : offset;
  }

  // The output that reads an input through a tap, or -1.
  DLCORE_PORTABLE int64_t output_at(int64_t input, int64_t tap) const {
    int64_t offset = 0;
    for (int64_t i = 2, stride = 1; i >= 0; stride *= axes[i--].output) {
      const Axis& a = axes[i];
      const int64_t start = input % a.input + a.before - tap % a.kernel * a.dilation;
      if (start < 0 || start % a.stride != 0 || start / a.stride >= a.output) return -1;
      offset += start / a.stride * stride;
      input /= a.input;
      tap /= a.kernel;
    }
    return offset;
  }

  DLCORE_PORTABLE float divisor(int64_t output, bool with_padding) const {
    float count = 0;
    for (int64_t tap = 0; tap < taps(); ++tap)
      count += input_at(output, tap) >= (with_padding ? -1 : 0) ? 1 : 0;
    return count;
  }
};

struct Kernel {
  static constexpr int kMostRank = 6;

  enum class Kind {
    kZero,
    kWeightedSum,           // p * a + q * b, broadcast; a null operand is 0
    kProduct,               // a * b, broadcast
    kQuotient,              // a / b, broadcast
    kActivation,            // of a
    kActivationGradient,    // a * slope(b)
    kDropout,               // of a, with ratio p; `key`, and `limit` as the first element's place
    kSoftmax,               // of a; one call for each lane
    kMatrixProduct,         // p * a[rows, `limit`] * b[`limit`, `inner`] + q * out
    kConvolution,           // of the input a with the weights b
    kConvolutionToInput,    // from the output a and the weights b
    kConvolutionToWeights,  // from the input a and the output b
    kMaxPool,
    kAveragePool,
    kMaxPoolGradient,
    kAveragePoolGradient,
    kScatter,            // out[indices[i]] = a[i], below `limit`
    kGather,             // out[i] = a[indices[i]], below `limit`
    kPartialSum,         // p * sum of (a - c) * (b - mean) for a channel, in `limit` lanes
    kNormalize,          // (a - mean) / sqrt(variance + p) * b + c, by channel
    kNormalizeGradient,  // of the input a, from dY (b), the scale (c) and the sums of dY and dY *
                         // (a - mean)
  };

  Kind kind;
  int64_t count;
  float* out;
  const float* a = nullptr;
  const float* b = nullptr;
  const float* c = nullptr;
  const float* mean = nullptr;
  const float* variance = nullptr;
  const float* sums[2] = {};
  int64_t* indices = nullptr;
  float p = 1;
  float q = 1;
  uint64_t key = 0;
  int64_t limit = 0;
  int64_t outer = 1, channels = 1, inner = 1;
  int64_t groups = 1, filters = 1;  // of a convolution, whose batch is `outer`
  int64_t sizes[kMostRank] = {}, a_strides[kMostRank] = {}, b_strides[kMostRank] = {};
  int rank = 0;
  bool a_transposed = false, b_transposed = false;
  bool with_padding = false;
  Geometry geometry = {};
  ActivationFunction function = {};

  DLCORE_PORTABLE void compute(int64_t i) const {
    const int64_t channel = i / inner % channels;
    switch (kind) {
      case Kind::kZero:
        out[i] = 0;
        break;
      case Kind::kWeightedSum:
      case Kind::kProduct:
      case Kind::kQuotient:
        out[i] = arithmetic(i);
        break;
      case Kind::kActivation:
        out[i] = activation(a[i]);
        break;
      case Kind::kActivationGradient:
        out[i] = a[i] * function.slope(b[i]);
        break;
      case Kind::kDropout:
        out[i] = uniform(key, limit + i) >= p ? a[i] / (1 - p) : 0;
        break;
      case Kind::kSoftmax:
        softmax(i / inner * channels * inner + i % inner);
        break;
      case Kind::kMatrixProduct:
        out[i] = p * dot(i / inner, i % inner) + (q != 0 ? q * out[i] : 0);
        break;
      case Kind::kConvolution:
        out[i] = convolution(i / geometry.outputs(), i % geometry.outputs());
        break;
      case Kind::kConvolutionToInput:
        out[i] = convolution_to_input(i / geometry.inputs(), i % geometry.inputs());
        break;
      case Kind::kConvolutionToWeights:
        out[i] = convolution_to_weights(i / geometry.taps(), i % geometry.taps());
        break;
      case Kind::kMaxPool:
      case Kind::kAveragePool:
        pool(i);
        break;
      case Kind::kMaxPoolGradient:
      case Kind::kAveragePoolGradient:
        out[i] = pool_gradient(i);
        break;
      case Kind::kScatter:
        if (indices[i] >= 0 && indices[i] < limit) out[indices[i]] = a[i];
        break;
      case Kind::kGather:
        out[i] = indices[i] >= 0 && indices[i] < limit ? a[indices[i]] : NAN;
        break;
      case Kind::kPartialSum:
        out[i] = partial_sum(i / limit, i % limit);
        break;
      case Kind::kNormalize:
        out[i] = (a[i] - at(mean, channel)) / sqrtf(variance[channel] + p) * at(b, channel, 1) +
                 at(c, channel);
        break;
      case Kind::kNormalizeGradient: {
        const float spread = variance[channel] + p;
        const float pull = sums[0][channel] + sums[1][channel] * (a[i] - mean[channel]) / spread;
        out[i] = c[channel] / sqrtf(spread) * (b[i] - pull / static_cast<float>(outer * inner));
      }
    }
  }

  static DLCORE_PORTABLE float at(const float* values, int64_t i, float absent = 0) {
    return values != nullptr ? values[i] : absent;
  }

  DLCORE_PORTABLE float arithmetic(int64_t i) const {
    int64_t a_offset = 0;
    int64_t b_offset = 0;
    for (int axis = rank - 1; axis >= 0; i /= sizes[axis--]) {
      a_offset += i % sizes[axis] * a_strides[axis];
      b_offset += i % sizes[axis] * b_strides[axis];
    }
    const float x = at(a, a_offset);
    const float y = at(b, b_offset);
    return kind == Kind::kWeightedSum ? p * x + q * y : kind == Kind::kProduct ? x * y : x / y;
  }

  DLCORE_PORTABLE float activation(float x) const {
    if (function.kind == Activation::kSigmoid) return ActivationFunction::logistic(x);
    if (function.kind == Activation::kTanh) return tanhf(x);
    return x < 0 ? (function.kind == Activation::kRelu ? 0 : function.a * x) : x;
  }

  DLCORE_PORTABLE void softmax(int64_t start) const {
    const int64_t end = start + channels * inner;
    float largest = -FLT_MAX;
    float total = 0;
    for (int64_t i = start; i < end; i += inner) largest = fmaxf(largest, a[i]);
    for (int64_t i = start; i < end; i += inner) total += expf(a[i] - largest);
    for (int64_t i = start; i < end; i += inner) out[i] = expf(a[i] - largest) / total;
  }

  DLCORE_PORTABLE float dot(int64_t row, int64_t column) const {
    return strided_dot(a + (a_transposed ? row : row * limit), a_transposed ? count / inner : 1,
                       b + (b_transposed ? column * limit : column), b_transposed ? 1 : inner,
                       limit);
  }

  static DLCORE_PORTABLE float strided_dot(const float* x, int64_t x_stride, const float* y,
                                           int64_t y_stride, int64_t length) {
    float total = 0;
    for (int64_t k = 0; k < length; ++k) total += x[k * x_stride] * y[k * y_stride];
    return total;
  }

  // A plane is one channel or filter of one sample. Each sample has `groups` slabs of them.
  DLCORE_PORTABLE float convolution(int64_t plane, int64_t place) const {
    const int64_t inputs = geometry.inputs();
    const int64_t taps = geometry.taps();
    const float* slab = a + plane / filters * channels * inputs;
    const float* weights = b + plane % (groups * filters) * channels * taps;
    float total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t offset = geometry.input_at(place, tap);
      if (offset >= 0) total += strided_dot(slab + offset, inputs, weights + tap, taps, channels);
    }
    return total;
  }

  DLCORE_PORTABLE float convolution_to_input(int64_t plane, int64_t offset) const {
    const int64_t outputs = geometry.outputs();
    const int64_t taps = geometry.taps();
    const int64_t group = plane / channels % groups;
    const float* slab = a + plane / channels * filters * outputs;
    const float* weights = b + (group * filters * channels + plane % channels) * taps;
    float total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t place = geometry.output_at(offset, tap);
      if (place >= 0)
        total += strided_dot(slab + place, outputs, weights + tap, channels * taps, filters);
    }
    return total;
  }

  // `pair` counts the channels of each filter in turn.
  DLCORE_PORTABLE float convolution_to_weights(int64_t pair, int64_t tap) const {
    const int64_t inputs = geometry.inputs();
    const int64_t outputs = geometry.outputs();
    const int64_t filter = pair / channels;
    const float* x = a + (filter / filters * channels + pair % channels) * inputs;
    const float* y = b + filter * outputs;
    float total = 0;
    for (int64_t place = 0; place < outputs; ++place) {
      const int64_t offset = geometry.input_at(place, tap);
      if (offset < 0) continue;
      total += strided_dot(x + offset, groups * channels * inputs, y + place,
                           groups * filters * outputs, outer);
    }
    return total;
  }

  DLCORE_PORTABLE void pool(int64_t i) const {
    const int64_t plane = i / geometry.outputs() * geometry.inputs();
    const int64_t place = i % geometry.outputs();
    float best = -FLT_MAX;
    float total = 0;
    int64_t where = -1;
    for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
      const int64_t offset = geometry.input_at(place, tap);
      if (offset < 0) continue;
      const float value = a[plane + offset];
      if (value > best || where < 0) where = offset;
      best = fmaxf(best, value);
      total += value;
    }
    out[i] = kind == Kind::kMaxPool ? best : total / geometry.divisor(place, with_padding);
    if (indices != nullptr) indices[i] = plane + (where < 0 ? 0 : where);
  }

  DLCORE_PORTABLE float pool_gradient(int64_t i) const {
    const int64_t plane = i / geometry.inputs() * geometry.outputs();
    float total = 0;
    for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
      const int64_t place = geometry.output_at(i % geometry.inputs(), tap);
      if (place < 0) continue;
      if (kind == Kind::kAveragePoolGradient)
        total += a[plane + place] / geometry.divisor(place, with_padding);
      if (kind == Kind::kMaxPoolGradient && indices[plane + place] == i) total += a[plane + place];
    }
    return total;
  }

  DLCORE_PORTABLE float partial_sum(int64_t channel, int64_t lane) const {
    float total = 0;
    for (int64_t j = lane; j < outer * inner; j += limit) {
      const int64_t i = (j / inner * channels + channel) * inner + j % inner;
      total += (a[i] - at(c, channel)) * (at(b, i, 1) - at(mean, channel));
    }
    return p * total;
  }
};

}  // namespace dlcore
