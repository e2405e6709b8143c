// The matrix product of a build that has no BLAS, on the kernel that the convolutions use.
#pragma once

#include "cpu/product.h"

namespace dlcore {

void multiply_without_blas(const Product& product);

}  // namespace dlcore
