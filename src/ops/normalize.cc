// Normalisations, the softmax family and dropout.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

AxisView channel_view(const Tensor& x) {
  return x.rank() < 2 ? AxisView({x.count(), 1}, 1) : AxisView(x.shape, 1);
}

void require_per_channel(const Call& call, size_t index, int64_t channels) {
  require(call.in(index).count() == channels, "input ", index, " has shape ", call.in(index).shape,
          ", but there are ", channels, " channels");
}

float epsilon_of(const Call& call) { return call.node.real("epsilon", 1e-5F); }

struct Moments {
  double mean = 0;
  double variance = 0;
  double inverse_deviation(float epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

// Of `runs` runs of `count` elements, `stride` apart.
Moments moments(const float* x, int64_t count, int64_t runs = 1, int64_t stride = 0) {
  const auto average = [&](const auto& term) {
    double total = 0;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < count; ++i) total += term(x[run * stride + i]);
    }
    return total / static_cast<double>(runs * count);
  };
  const double mean = average([](double value) { return value; });
  return {mean, average([=](double value) { return (value - mean) * (value - mean); })};
}

void standardize(const float* x, int64_t count, double mean, double gain, float bias, float* y) {
  const auto center = static_cast<float>(mean);
  const auto factor = static_cast<float>(gain);
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - center) * factor + bias;
}

void batch_norm_shapes(Call& call) {
  if (!call.node.flag("spatial", true)) fail(DLCORE_UNSUPPORTED, "spatial=0 is not supported");
  const int64_t channels = channel_view(call.in(0)).size;
  for (size_t i = 1; i < 5; ++i) require_per_channel(call, i, channels);
  require(!call.wants(1) || call.node.flag("training_mode"),
          "only training_mode gives running statistics");
  same_as_input(call);
  for (size_t i = 1; i < 3; ++i) call.produce(call.in(3).type, {channels}, i);
}

void batch_norm(Call& call) {
  const AxisView view = channel_view(call.in(0));
  const bool training = call.node.flag("training_mode");
  const double momentum = call.node.real("momentum", 0.9F);
  const float epsilon = epsilon_of(call);
  const int64_t stride = view.size * view.inner;
  call.workspace.threads.for_ranges(view.size, view.inner, [&](int64_t first, int64_t end) {
    for (int64_t c = first; c < end; ++c) {
      const float* x = call.in(0).floats() + c * view.inner;
      const Moments running = {call.in(3).floats()[c], call.in(4).floats()[c]};
      const Moments used = training ? moments(x, view.inner, view.outer, stride) : running;
      const double gain = call.in(1).floats()[c] * used.inverse_deviation(epsilon);
      for (int64_t n = 0; n < view.outer; ++n) {
        standardize(x + n * stride, view.inner, used.mean, gain, call.in(2).floats()[c],
                    call.out().floats() + n * stride + c * view.inner);
      }
      const auto blend = [&](double old_value, double new_value) {
        return static_cast<float>(old_value * momentum + new_value * (1 - momentum));
      };
      if (call.wants(1)) call.out(1).floats()[c] = blend(running.mean, used.mean);
      if (call.wants(2)) call.out(2).floats()[c] = blend(running.variance, used.variance);
    }
  });
}

// InstanceNormalization is the case of one channel a group.
int64_t group_count(const Call& call) {
  return call.node.is("GroupNormalization") ? call.node.integer("num_groups")
                                            : channel_view(call.in(0)).size;
}

void group_norm_shapes(Call& call) {
  const int64_t channels = channel_view(call.in(0)).size;
  const int64_t groups = group_count(call);
  require(groups > 0 && channels % groups == 0, channels, " channels do not form ", groups,
          " groups");
  // Opset 18 had a scale and a bias for each group.
  const bool per_group = call.node.opset < 21 && call.in(1).count() == groups;
  for (size_t i = 1; i < 3; ++i) require_per_channel(call, i, per_group ? groups : channels);
  same_as_input(call);
}

void group_norm(Call& call) {
  const AxisView view = channel_view(call.in(0));
  const int64_t groups = group_count(call);
  const int64_t members = view.size / groups;
  const int64_t sharing = view.size / call.in(1).count();
  const float epsilon = epsilon_of(call);
  const float* x = call.in(0).floats();
  const int64_t size = members * view.inner;
  call.workspace.threads.for_ranges(view.outer * groups, size, [&](int64_t first, int64_t end) {
    for (int64_t group = first; group < end; ++group) {
      const Moments found = moments(x + group * size, size);
      for (int64_t plane = group * members; plane < (group + 1) * members; ++plane) {
        const int64_t parameter = plane % view.size / sharing;
        standardize(x + plane * view.inner, view.inner, found.mean,
                    call.in(1).floats()[parameter] * found.inverse_deviation(epsilon),
                    call.in(2).floats()[parameter], call.out().floats() + plane * view.inner);
      }
    }
  });
}

int64_t last_axis_by_default(const Call& call) {
  return normalize_axis(call.node.integer("axis", -1), call.in(0).rank());
}

void layer_norm_shapes(Call& call) {
  const Shape& shape = call.in(0).shape;
  for (size_t i = 1; i < 3; ++i) {
    if (!call.has(i)) continue;
    require(broadcast(shape, call.in(i).shape) == shape, "shape ", call.in(i).shape,
            " does not broadcast to ", shape);
  }
  same_as_input(call);
  Shape statistics = shape;
  std::fill(statistics.begin() + last_axis_by_default(call), statistics.end(), 1);
  for (size_t i = 1; i < 3; ++i) call.produce(DLCORE_FLOAT32, statistics, i);
}

void layer_norm(Call& call) {
  const Shape& shape = call.in(0).shape;
  const int64_t axis = last_axis_by_default(call);
  const Shape row_shape(shape.begin() + axis, shape.end());
  const int64_t size = element_count(row_shape);
  const auto spread = [&](const Tensor& parameter) {
    const bool same_for_all_rows = parameter.rank() <= length(row_shape);
    return expanded(parameter, same_for_all_rows ? row_shape : shape, call.workspace.buffers);
  };
  const Tensor scale = spread(call.in(1));
  const Tensor bias = spread(call.has(2) ? call.in(2) : Tensor::scalar(0));
  const float epsilon = epsilon_of(call);
  call.workspace.threads.for_ranges(product(shape, 0, axis), size, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      const float* x = call.in(0).floats() + row * size;
      float* y = call.out().floats() + row * size;
      const Moments found = moments(x, size);
      const double inverse = found.inverse_deviation(epsilon);
      standardize(x, size, found.mean, inverse, 0, y);
      const float* gains = scale.floats() + (scale.count() == size ? 0 : row * size);
      const float* offsets = bias.floats() + (bias.count() == size ? 0 : row * size);
      for (int64_t i = 0; i < size; ++i) y[i] = y[i] * gains[i] + offsets[i];
      if (call.wants(1)) call.out(1).floats()[row] = static_cast<float>(found.mean);
      if (call.wants(2)) call.out(2).floats()[row] = static_cast<float>(inverse);
    }
  });
}

void lrn_shapes(Call& call) {
  const int64_t size = call.node.integer("size");
  require(size > 0 && size <= kMaxElements, "size ", size, " is out of range");
  same_as_input(call);
}

void lrn(Call& call) {
  const AxisView view = channel_view(call.in(0));
  const int64_t size = call.node.integer("size");
  const float alpha = call.node.real("alpha", 1e-4F) / static_cast<float>(size);
  const float beta = call.node.real("beta", 0.75F);
  const float bias = call.node.real("bias", 1);
  const int64_t planes = view.outer * view.size;
  call.workspace.threads.for_ranges(planes, size * view.inner, [&](int64_t first, int64_t end) {
    for (int64_t plane = first; plane < end; ++plane) {
      const int64_t channel = plane % view.size;
      const float* x = call.in(0).floats() + plane * view.inner;
      float* y = call.out().floats() + plane * view.inner;
      std::fill_n(y, view.inner, 0.0F);
      const int64_t above = std::min(size / 2, view.size - 1 - channel);
      for (int64_t shift = -std::min((size - 1) / 2, channel); shift <= above; ++shift) {
        const float* neighbour = x + shift * view.inner;
        for (int64_t i = 0; i < view.inner; ++i) y[i] += neighbour[i] * neighbour[i];
      }
      for (int64_t i = 0; i < view.inner; ++i) y[i] = bias + alpha * y[i];
      if (beta == 0.75F) {  // nearly every network's value; square roots vectorise and pow does not
        for (int64_t i = 0; i < view.inner; ++i) y[i] = x[i] / std::sqrt(y[i] * std::sqrt(y[i]));
      } else {
        for (int64_t i = 0; i < view.inner; ++i) y[i] = x[i] * std::pow(y[i], -beta);
      }
    }
  });
}

// Before opset 13, the softmax family worked on all the axes from `axis` on, as one.
AxisView lane_view(const Call& call) {
  const Shape& shape = call.in(0).shape;
  if (call.node.opset >= 13 || call.node.is("LpNormalization")) {
    return {shape, last_axis_by_default(call)};
  }
  const int64_t axis = normalize_axis(call.node.integer("axis", 1), length(shape));
  return {{product(shape, 0, axis), product(shape, axis, length(shape))}, 1};
}

void lane_shapes(Call& call) {
  lane_view(call);
  same_as_input(call);
}

using Lane = std::vector<float>;

// Lets `change` rewrite each line of elements along the axis.
template <class Change>
void map_lanes(Call& call, const Change& change) {
  const AxisView view = lane_view(call);
  const int64_t lanes = view.outer * view.inner;
  call.workspace.threads.for_ranges(lanes, 4 * view.size, [&](int64_t first, int64_t end) {
    Lane lane(view.size);
    for (int64_t index = first; index < end; ++index) {
      const int64_t start = index / view.inner * view.size * view.inner + index % view.inner;
      const float* x = call.in(0).floats() + start;
      float* y = call.out().floats() + start;
      for (int64_t i = 0; i < view.size; ++i) lane[i] = x[i * view.inner];
      change(lane);
      for (int64_t i = 0; i < view.size; ++i) y[i * view.inner] = lane[i];
    }
  });
}

void softmax(Call& call) {
  map_lanes(call, [](Lane& lane) {
    const float largest = *std::max_element(lane.begin(), lane.end());
    double total = 0;
    for (float& value : lane) total += value = std::exp(value - largest);
    for (float& value : lane) value /= static_cast<float>(total);
  });
}

void log_softmax(Call& call) {
  map_lanes(call, [](Lane& lane) {
    const float largest = *std::max_element(lane.begin(), lane.end());
    double total = 0;
    for (float value : lane) total += std::exp(value - largest);
    const auto log_total = static_cast<float>(std::log(total));
    for (float& value : lane) value = value - largest - log_total;
  });
}

void hardmax(Call& call) {
  map_lanes(call, [](Lane& lane) {
    const auto largest = std::max_element(lane.begin(), lane.end());
    std::fill(lane.begin(), lane.end(), 0.0F);
    *largest = 1;
  });
}

void lp_normalization(Call& call) {
  const int64_t p = call.node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2");
  map_lanes(call, [=](Lane& lane) {
    double total = 0;
    for (double value : lane) total += p == 1 ? std::fabs(value) : value * value;
    const auto norm = static_cast<float>(p == 1 ? total : std::sqrt(total));
    for (float& value : lane) value = norm == 0 ? 0 : value / norm;
  });
}

void dropout_shapes(Call& call) {
  same_as_input(call);
  call.produce(call.node.opset < 10 ? call.in(0).type : DLCORE_BOOL, call.in(0).shape, 1);
}

void dropout(Call& call) {
  const bool training = call.number(2, "training_mode", 0) != 0;
  const double ratio = training ? call.number(1, "ratio", 0.5) : 0;
  require(ratio >= 0 && ratio < 1, "ratio must be at least 0 and below 1");
  // The same draws as NumPy's legacy generator, which ONNX's own examples use.
  std::mt19937 random(call.node.integer("seed", 0));
  const auto gain = static_cast<float>(1 / (1 - ratio));
  for (int64_t i = 0, count = call.in(0).count(); i < count; ++i) {
    bool kept = true;
    if (ratio > 0) {
      const uint64_t high = random() >> 5;
      kept = static_cast<double>(high << 26 | random() >> 6) * 0x1p-53 >= ratio;
    }
    call.out().floats()[i] = kept ? call.in(0).floats()[i] * gain : 0;
    if (call.wants(1)) call.out(1).floats()[i] = kept ? 1 : 0;
  }
}

constexpr Kernels kFloat = Kernels::kFloat;

constexpr Operator kTable[] = {
    {"BatchNormalization",
     {5, 5, 3},
     "epsilon momentum training_mode is_test spatial",
     kFloat,
     batch_norm_shapes,
     batch_norm,
     nullptr,
     kInPlace},
    {"InstanceNormalization", {3, 3}, "epsilon", kFloat, group_norm_shapes, group_norm},
    {"GroupNormalization",
     {3, 3},
     "epsilon num_groups stash_type",
     kFloat,
     group_norm_shapes,
     group_norm},
    {"LayerNormalization",
     {2, 3, 3},
     "axis epsilon stash_type",
     kFloat,
     layer_norm_shapes,
     layer_norm},
    {"LRN", {1, 1}, "alpha beta bias size", kFloat, lrn_shapes, lrn},
    {"LpNormalization", {1, 1}, "axis p", kFloat, lane_shapes, lp_normalization},
    {"Softmax", {1, 1}, "axis", kFloat, lane_shapes, softmax},
    {"LogSoftmax", {1, 1}, "axis", kFloat, lane_shapes, log_softmax},
    {"Hardmax", {1, 1}, "axis", kFloat, lane_shapes, hardmax},
    {"Dropout", {1, 3, 2}, "ratio seed is_test", kFloat, dropout_shapes, dropout},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

constexpr OperatorFamily kNormalizations = kTable;

}  // namespace dlcore
