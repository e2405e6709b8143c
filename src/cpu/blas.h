// The configured BLAS. Only blas.cc knows which one it is, and whether there is one.
#pragma once

#include <string>

#include "cpu/product.h"
#include "cpu/workspace.h"

namespace dlcore {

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
