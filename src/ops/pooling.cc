// Pooling and unpooling in any number of dimensions.
#include "cpu/pooling.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {

Window pooling_window(const Node& node, const Shape& spatial_sizes) {
  // A global pooling is the one that has no kernel_shape.
  return Window::forward(node, spatial_sizes, node.integers("kernel_shape", spatial_sizes));
}

Pooling pooling_kind(const Node& node, bool is_max) {
  if (is_max) return Pooling::kMax;
  return node.flag("count_include_pad") ? Pooling::kAverageWithPadding : Pooling::kAverage;
}

namespace {

using Links = std::vector<Window::Link>;

Window window_of(const Call& call) { return pooling_window(call.node, spatial(call.in(0).shape)); }

void global_shapes(Call& call) {
  const Shape& x = call.in(0).shape;
  const Shape sizes = window_of(call).sizes(&Window::Axis::output);
  const Shape shape = with_batch_and_channels(x[0], x[1], sizes);
  call.produce(call.in(0).type, shape);
  call.produce(DLCORE_INT64, shape, 1);
}

void pooling_shapes(Call& call) {
  require(call.node.has("kernel_shape"), "attribute kernel_shape is missing");
  global_shapes(call);
}

// Calls `visit(offset of the input plane, links, offset of the output)` for every output.
template <class Visit>
void for_each_window(const Call& call, const Window& window, const Visit& visit) {
  const int64_t planes = product(call.in(0).shape, 0, 2);
  const int64_t inputs = window.input_count();
  const int64_t outputs = window.output_count();
  Links links;
  for (int64_t place = 0; place < outputs; ++place) {
    window.find_links(place, links);
    for (int64_t plane = 0; plane < planes; ++plane) {
      visit(plane * inputs, links, plane * outputs + place);
    }
  }
}

int64_t to_column_major(const Window& window, int64_t offset) {
  int64_t result = 0;
  for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); ++axis) {
    result = result * axis->input + offset % axis->input;
    offset /= axis->input;
  }
  return result;
}

void max_reference(Call& call) {
  const Window window = window_of(call);
  const bool column_major = call.node.flag("storage_order");
  for_each_window(call, window, [&](int64_t plane, const Links& links, int64_t output) {
    const float* x = call.in(0).floats() + plane;
    float best = -FLT_MAX;  // what Caffe gives for a window that misses the input
    int64_t where = links.empty() ? 0 : links[0].input;
    for (const Window::Link& link : links) {
      if (x[link.input] > best) {
        best = x[link.input];
        where = link.input;
      }
    }
    call.out().floats()[output] = best;
    if (!call.wants(1)) return;
    call.out(1).data<int64_t>()[output] =
        plane + (column_major ? to_column_major(window, where) : where);
  });
}

void average_reference(Call& call) {
  const Window window = window_of(call);
  const bool with_padding = call.node.flag("count_include_pad");
  for_each_window(call, window, [&](int64_t plane, const Links& links, int64_t output) {
    double total = 0;
    for (const Window::Link& link : links) total += call.in(0).floats()[plane + link.input];
    int64_t rest = output;
    for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); ++axis) {
      total /= static_cast<double>(axis->taps(rest % axis->output, with_padding).count());
      rest /= axis->output;
    }
    call.out().floats()[output] = static_cast<float>(total);
  });
}

void lp_reference(Call& call) {
  const double p = call.node.real("p", 2);
  for_each_window(call, window_of(call), [&](int64_t plane, const Links& links, int64_t output) {
    double total = 0;
    for (const Window::Link& link : links) {
      total += std::pow(std::fabs(call.in(0).floats()[plane + link.input]), p);
    }
    call.out().floats()[output] = static_cast<float>(std::pow(total, 1 / p));
  });
}

template <bool kIsMax>
void pooling_fast(Call& call) {
  if (call.wants(1) && call.node.flag("storage_order")) return max_reference(call);
  if (call.wants(1)) {
    return max_pool_with_indices(window_of(call), product(call.in(0).shape, 0, 2),
                                 call.in(0).floats(), call.out().floats(),
                                 call.out(1).data<int64_t>(), call.workspace.threads);
  }
  pool(window_of(call), pooling_kind(call.node, kIsMax), product(call.in(0).shape, 0, 2), 1,
       call.in(0).floats(), call.out().floats(), call.workspace);
}

// The shape that the pooling's input had, as far as the window tells.
Shape unpooled_shape(const Call& call) {
  const Shape& x = call.in(0).shape;
  const Window window = Window::backward(call.node, spatial(x), call.node.integers("kernel_shape"));
  return with_batch_and_channels(x[0], x[1], window.sizes(&Window::Axis::input));
}

void unpool_shapes(Call& call) {
  require(call.in(1).type == DLCORE_INT64 && call.in(1).shape == call.in(0).shape,
          "its indices must be int64 and have the input's shape ", call.in(0).shape);
  const Shape inferred = unpooled_shape(call);
  const Shape shape = call.has(2) ? call.known(2).to_ints() : inferred;
  require(shape.size() == inferred.size(), "output_shape ", shape, " has the wrong rank");
  call.produce(call.in(0).type, shape);
}

// ONNX's own example reads the indices in the inferred shape and pads to output_shape. MaxPool, and
// so every real network, numbers them in output_shape. The two differ only if the shapes do, and
// then the indices tell which is meant: each must lie in the window of the element that it places.
bool indices_fit(const Call& call, const Shape& shape) {
  const Shape pooled = spatial(call.in(0).shape);
  const Window window = Window::backward(call.node, pooled, call.node.integers("kernel_shape"));
  for (int64_t i = 0, count = call.in(1).count(); i < count; ++i) {
    int64_t index = call.in(1).data<int64_t>()[i];
    int64_t place = i;
    for (int64_t axis = length(pooled) - 1; axis >= 0; --axis) {
      const Window::Axis& along = window.axes[axis];
      const int64_t tap = index % shape[axis + 2] - along.position(place % along.output, 0);
      if (tap < 0 || tap >= along.kernel) return false;
      index /= shape[axis + 2];
      place /= along.output;
    }
    if (index != place) return false;
  }
  return true;
}

void unpool(Call& call) {
  const Tensor& y = call.out();
  Shape numbered = unpooled_shape(call);
  if (numbered == y.shape || indices_fit(call, y.shape) || !indices_fit(call, numbered)) {
    numbered = y.shape;
  }
  const Ints strides = strides_of(y.shape);
  const int64_t limit = element_count(numbered);
  const bool renumber = numbered != y.shape;
  const int64_t size = type_size(y.type);
  std::memset(y.data<void>(), 0, y.bytes());
  for (int64_t i = 0, count = call.in(0).count(); i < count; ++i) {
    int64_t index = call.in(1).data<int64_t>()[i];
    require(index >= 0 && index < limit, "index ", index, " is outside shape ", numbered);
    int64_t offset = renumber ? 0 : index;
    for (int64_t axis = y.rank() - 1; renumber && axis >= 0; index /= numbered[axis--]) {
      require(index % numbered[axis] < y.shape[axis], "an index is outside shape ", y.shape);
      offset += index % numbered[axis] * strides[axis];
    }
    std::memcpy(y.data<char>() + offset * size, call.in(0).data<char>() + i * size, size);
  }
}

constexpr Kernels kFloat = Kernels::kFloat;

constexpr Operator kTable[] = {
    {"MaxPool",
     {1, 1, 2},
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     kFloat,
     pooling_shapes,
     max_reference,
     pooling_fast<true>},
    {"AveragePool",
     {1, 1},
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     kFloat,
     pooling_shapes,
     average_reference,
     pooling_fast<false>},
    {"LpPool",
     {1, 1},
     "auto_pad ceil_mode dilations kernel_shape p pads strides",
     kFloat,
     pooling_shapes,
     lp_reference},
    {"GlobalMaxPool", {1, 1}, "", kFloat, global_shapes, max_reference, pooling_fast<true>},
    {"GlobalAveragePool",
     {1, 1},
     "",
     kFloat,
     global_shapes,
     average_reference,
     pooling_fast<false>},
    {"GlobalLpPool", {1, 1}, "p", kFloat, global_shapes, lp_reference},
    {"MaxUnpool", {2, 3}, "kernel_shape pads strides", Kernels::kAnyType, unpool_shapes, unpool},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

constexpr OperatorFamily kPoolings = kTable;

}  // namespace dlcore
