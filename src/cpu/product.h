// The operands of a matrix product.
#pragma once

#include <cstdint>

namespace dlcore {

// A row-major matrix, or with `transposed` its transpose.
struct Matrix {
  const float* data;
  int64_t stride;
  bool transposed = false;
};

// result[rows, columns] = alpha * a[rows, depth] * b[depth, columns] + beta * result
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;
  float* result;
  int64_t result_stride;
  float alpha = 1;
  float beta = 0;
};

}  // namespace dlcore
