// The inner loops. simd_kernels.cc is compiled once for each instruction set, and simd() picks
// the best that this CPU has.
//
// That file includes nothing with inline functions: the linker keeps one copy of each, and might
// choose the AVX one for a CPU without it. So this header is plain data.
#pragma once

#include <cstdint>

namespace dlcore {

// What a convolution does to each sum before it stores it: clamp(sum + bias + residual).
struct Epilogue {
  const float* bias;      // one for each channel; null stores the bare sums
  const float* residual;  // laid out like the output; may be null
  float low;
  float high;
};

// output[row, column] = sum over segments s and i < run of
//     rows[row][offsets[s] + i] * weights[s * run + i, column]
struct PanelProduct {
  const float* const* rows;
  int64_t row_count;
  const int64_t* offsets;
  int64_t segments;
  int64_t run;
  const float* weights;  // in panels: see convolution.h
  int64_t columns;
  float* output;
  int64_t output_stride;
  Epilogue epilogue;
};

// Neighbouring pixels whose windows have the same taps inside the image:
// output[pixel, c] = sum over taps of input[pixel * input_stride + offset + c] * weights[c]
struct DepthwiseRun {
  struct Tap {
    int64_t offset;
    const float* weights;
  };
  const float* input;
  int64_t input_stride;
  const Tap* taps;
  const Tap* taps_end;
  int64_t pixels;
  int64_t channels;
  float* output;
  Epilogue epilogue;
};

// The part of a Winograd output tile that lies inside the image.
struct OutputTile {
  float* output;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t channels;
  Epilogue epilogue;
};

// Winograd's F(4, 3) interpolates at 0, these two, their negatives and infinity. They lose several
// times less precision than the usual 1 and 2.
constexpr float kWinogradNear = 0.625F;
constexpr float kWinogradFar = 1.5F;

struct SimdKernels {
  const char* name;
  int64_t panel;      // columns that `multiply` computes at once
  int64_t tile_rows;  // and rows

  void (*multiply)(const PanelProduct& product);
  void (*depthwise)(const DepthwiseRun& run);

  // Indexed by tile / 2 - 1. Each transformed point has a row of channels, padded to whole panels.
  void (*winograd_input[2])(const float* const* pixels, int64_t channels, float* points,
                            int64_t point_stride);
  void (*winograd_output[2])(const float* points, int64_t point_stride, const OutputTile& tile);

  // output[i] = scale * (the maximum or sum over t < taps of input[t * stride + i])
  using Combine = void (*)(const float* input, int64_t taps, int64_t stride, int64_t count,
                           float scale, float* output);
  Combine maximum;
  Combine sum;

  // output[pixel, c] = epilogue(input[pixel, c] * scale[c])
  void (*affine)(const float* input, const float* scale, int64_t pixels, int64_t channels,
                 const Epilogue& epilogue, float* output);

  using Map = void (*)(const float* input, int64_t count, float* output);
  Map sigmoid;
  Map swish;  // x * sigmoid(x)
};

extern const SimdKernels kBaselineKernels, kAvx2Kernels, kAvx512Kernels;

// DLCORE_CPU in the environment caps the choice.
const SimdKernels& simd();

// The epilogue for an output that starts `offset` elements later, at channel `channel`.
Epilogue shifted(const Epilogue& epilogue, int64_t offset, int64_t channel);

}  // namespace dlcore
