// The configured BLAS. Only blas.cc knows which one it is.
#pragma once

#include <cstdint>
#include <string>

#include "cpu/workspace.h"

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

// On the calling thread.
void multiply(const Product& product);
// In slices, over the pool's threads.
void multiply(const Product& product, ThreadPool& threads);

// The loaded library's own account of itself.
std::string blas_version();

// While one of these lives, the BLAS starts no threads beside ours.
class SerialBlas {
 public:
  SerialBlas();
  ~SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
};

}  // namespace dlcore
