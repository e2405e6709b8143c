#pragma once

#include <string>

#include "graph/tensor.h"

namespace dlcore {

// See dlcore_tensor_load_image.
Tensor read_image(const std::string& path, int channels, int height, int width);

}  // namespace dlcore
