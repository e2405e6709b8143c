#include "cpu/own_product.h"

#include <algorithm>
#include <vector>

#include "cpu/convolution.h"

namespace dlcore {
namespace {

// A packed block of b, and the sums of some rows with it, fit the second-level cache together.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 192;
constexpr int64_t kBlockRows = 96;

int64_t row_step(const Matrix& matrix) { return matrix.transposed ? 1 : matrix.stride; }
int64_t column_step(const Matrix& matrix) { return matrix.transposed ? matrix.stride : 1; }
const float* element(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.data + row * row_step(matrix) + column * column_step(matrix);
}

// A beta of zero must also clear a stale NaN.
void scale_result(const Product& p) {
  for (int64_t row = 0; row < p.rows && p.beta != 1; ++row) {
    float* result = p.result + row * p.result_stride;
    for (int64_t i = 0; i < p.columns; ++i) result[i] = p.beta == 0 ? 0 : p.beta * result[i];
  }
}

void add_scaled(const float* from, int64_t count, float factor, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

void add_in_blocks(const Product& p) {
  const int64_t most_depth = std::min(p.depth, kBlockDepth);
  const int64_t stride = round_to_panels(std::min(p.columns, kBlockColumns));
  const Tensor scratch =
      Tensor::uninitialized(DLCORE_FLOAT32, {most_depth + std::min(p.rows, kBlockRows), stride});
  float* packed = scratch.floats();
  float* sums = packed + most_depth * stride;
  // The kernel reads a transposed row as that many segments of one element.
  int64_t offsets[kBlockDepth];
  for (int64_t i = 0; i < most_depth; ++i) offsets[i] = i * column_step(p.a);
  const float* rows[kBlockRows];
  for (int64_t column = 0; column < p.columns; column += kBlockColumns) {
    const int64_t width = std::min(kBlockColumns, p.columns - column);
    for (int64_t level = 0; level < p.depth; level += kBlockDepth) {
      const int64_t depth = std::min(kBlockDepth, p.depth - level);
      const int64_t run = p.a.transposed ? 1 : depth;
      pack_matrix(element(p.b, level, column), depth, row_step(p.b), width, column_step(p.b),
                  packed);
      for (int64_t row = 0; row < p.rows; row += kBlockRows) {
        const int64_t height = std::min(kBlockRows, p.rows - row);
        for (int64_t i = 0; i < height; ++i) rows[i] = element(p.a, row + i, level);
        simd().multiply(
            {rows, height, offsets, depth / run, run, packed, width, sums, stride, Epilogue{}});
        for (int64_t i = 0; i < height; ++i) {
          add_scaled(sums + i * stride, width, p.alpha,
                     p.result + (row + i) * p.result_stride + column);
        }
      }
    }
  }
}

// Packing would copy all of b to use each element once.
void add_one_row(const Product& p) {
  if (p.b.transposed) {  // the transposed product packs only the row
    const Matrix left = {p.b.data, p.b.stride};
    const Matrix right = {p.a.data, column_step(p.a)};
    return add_in_blocks({p.columns, 1, p.depth, left, right, p.result, 1, p.alpha});
  }
  // Summing in blocks keeps the rounding error of a long sum as small as the kernel's.
  for (int64_t level = 0; level < p.depth; level += kBlockDepth) {
    std::vector<float> sums(p.columns);
    for (int64_t i = level; i < std::min(level + kBlockDepth, p.depth); ++i) {
      add_scaled(element(p.b, i, 0), p.columns, *element(p.a, 0, i), sums.data());
    }
    add_scaled(sums.data(), p.columns, p.alpha, p.result);
  }
}

}  // namespace

void multiply_without_blas(const Product& product) {
  scale_result(product);
  product.rows == 1 ? add_one_row(product) : add_in_blocks(product);
}

}  // namespace dlcore
