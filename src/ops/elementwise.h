// Formulas for one element, which the CPU's training kernels and the GPU's share.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define DLCORE_PORTABLE __host__ __device__ inline
#else
#define DLCORE_PORTABLE inline
#endif

namespace dlcore {

// SplitMix64's finaliser (Steele, Lea and Flood, 2014). Every random choice in training is a hash
// of the seed and of what is being chosen, so there is no generator state to save or to share.
DLCORE_PORTABLE uint64_t mix(uint64_t key, uint64_t index) {
  uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// In [0, 1).
DLCORE_PORTABLE float uniform(uint64_t key, uint64_t index) {
  return static_cast<float>(mix(key, index) >> 40) * 0x1p-24F;
}

// The first three have a derivative in terms of their output, so their input need not be kept.
enum class Activation {
  kRelu,
  kSigmoid,
  kTanh,
  kLeakyRelu,
  kThresholdedRelu,
  kClip,
  kElu,
  kCelu,
  kHardSigmoid,
  kHardSwish,
  kSoftplus,
  kSoftsign,
  kSwish,
  kMish,
  kGelu,
  kGeluTanh,
  kAbs,
};

struct ActivationFunction {
  Activation kind;
  float a;  // alpha, or Clip's lower bound
  float b;  // beta, Selu's gamma, or Clip's upper bound

  DLCORE_PORTABLE bool uses_output() const { return kind <= Activation::kTanh; }
  static DLCORE_PORTABLE float logistic(float x) { return 1 / (1 + expf(-x)); }
  static DLCORE_PORTABLE float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

  // At the input `v`, or with uses_output() at the output `v`.
  DLCORE_PORTABLE float slope(float v) const {
    switch (kind) {
      case Activation::kRelu:
        return v > 0 ? 1 : 0;
      case Activation::kSigmoid:
        return v * (1 - v);
      case Activation::kTanh:
        return 1 - v * v;
      case Activation::kLeakyRelu:
        return v > 0 ? 1 : a;
      case Activation::kThresholdedRelu:
        return v > a ? 1 : 0;
      case Activation::kClip:
        return v >= a && v <= b ? 1 : 0;
      case Activation::kElu:
        return b * (v > 0 ? 1 : a * expf(v));
      case Activation::kCelu:
        return v > 0 ? 1 : expf(v / a);
      case Activation::kHardSigmoid:
        return a * v + b > 0 && a * v + b < 1 ? a : 0;
      case Activation::kHardSwish:
        return v <= -3 ? 0 : v >= 3 ? 1 : v / 3 + 0.5F;
      case Activation::kSoftplus:
        return logistic(v);
      case Activation::kSoftsign:
        return 1 / ((1 + fabsf(v)) * (1 + fabsf(v)));
      case Activation::kSwish:
        return logistic(a * v) * (1 + a * v * logistic(-a * v));
      case Activation::kMish: {
        const float t = tanhf(softplus(v));
        return t + v * (1 - t * t) * logistic(v);
      }
      case Activation::kGelu:
        return erfcf(-v * 0.70710678F) / 2 + v * expf(-v * v / 2) * 0.39894228F;
      case Activation::kGeluTanh: {
        const float t = tanhf(0.79788456F * (v + 0.044715F * v * v * v));
        return (1 + t + v * (1 - t * t) * 0.79788456F * (1 + 3 * 0.044715F * v * v)) / 2;
      }
      case Activation::kAbs:
        return v > 0 ? 1.0F : v < 0 ? -1.0F : 0.0F;
    }
    return 0;
  }
};

}  // namespace dlcore
