// The fast pooling, for either channel order and any number of dimensions.
#pragma once

#include "cpu/workspace.h"
#include "graph/window.h"

namespace dlcore {

enum class Pooling { kMax, kAverage, kAverageWithPadding };

// From [outer, input..., inner] to [outer, output..., inner].
void pool(const Window& window, Pooling kind, int64_t outer, int64_t inner, const float* input,
          float* output, Workspace& workspace);

// What a MaxPool or AveragePool node, or a global one, asks for. Defined with the operators.
Window pooling_window(const Node& node, const Shape& spatial_sizes);
Pooling pooling_kind(const Node& node, bool is_max);

}  // namespace dlcore
