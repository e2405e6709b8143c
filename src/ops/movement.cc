// Operators that move elements of any type without computing with them.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

Ints first_axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t axis_of(const Call& call, int64_t fallback) {
  return normalize_axis(call.node.integer("axis", fallback), call.in(0).rank());
}

Ints permutation(const Call& call) {
  const int64_t rank = call.in(0).rank();
  const Ints axes = first_axes(rank);
  const Ints order = call.node.integers("perm", {axes.rbegin(), axes.rend()});
  require(length(order) == rank, "perm ", order, " does not fit shape ", call.in(0).shape);
  return normalize_axes(order, rank);
}

void transpose_shapes(Call& call) {
  call.produce(call.in(0).type, permuted(call.in(0).shape, permutation(call)));
}

void transpose_kernel(Call& call) { transpose(call.in(0), permutation(call), call.out()); }

void expand_shapes(Call& call) {
  call.produce(call.in(0).type, broadcast(call.in(0).shape, call.known(1).to_ints()));
}

void expand(Call& call) {
  copy_strided(call.in(0), 0, broadcast_strides(call.in(0).shape, call.out().shape), call.out());
}

void tile_shapes(Call& call) {
  Shape shape = call.known(1).to_ints();
  require(length(shape) == call.in(0).rank(), "repeats ", shape, " do not fit ", call.in(0).shape);
  element_count(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= call.in(0).shape[axis];
  call.produce(call.in(0).type, shape);
}

void tile(Call& call) {
  const Tensor& x = call.in(0);
  const Ints x_strides = strides_of(x.shape);
  Tensor interleaved = {x.type, {}, call.out().storage};
  Ints strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    interleaved.shape.insert(interleaved.shape.end(),
                             {call.out().shape[axis] / x.shape[axis], x.shape[axis]});
    strides.insert(strides.end(), {0, x_strides[axis]});
  }
  copy_strided(x, 0, strides, interleaved);
}

void concat_shapes(Call& call) {
  call.require_same_type(0, call.inputs.size());
  const int64_t axis = axis_of(call, 1);
  Shape shape = call.in(0).shape;
  int64_t total = 0;
  for (const Tensor* input : call.inputs) {
    if (input->rank() == length(shape)) shape[axis] = input->shape[axis];
    require(input->shape == shape, "cannot join ", call.in(0).shape, " and ", input->shape,
            " along axis ", axis);
    total += shape[axis];
  }
  shape[axis] = total;
  call.produce(call.in(0).type, shape);
}

void concat(Call& call) {
  const AxisView view(call.out().shape, axis_of(call, 1));
  const int64_t row_bytes = call.out().bytes() / view.outer;
  Ints part_bytes;
  for (const Tensor* input : call.inputs) part_bytes.push_back(input->bytes() / view.outer);
  call.workspace.threads.for_ranges(view.outer, row_bytes / 4, [&](int64_t first, int64_t end) {
    char* to = call.out().data<char>() + first * row_bytes;
    for (int64_t row = first; row < end; ++row) {
      for (size_t i = 0; i < part_bytes.size(); to += part_bytes[i++]) {
        std::memcpy(to, call.in(i).data<char>() + row * part_bytes[i], part_bytes[i]);
      }
    }
  });
}

void split_shapes(Call& call) {
  const int64_t axis = axis_of(call, 0);
  Shape shape = call.in(0).shape;
  const int64_t total = shape[axis];
  const int64_t parts = length(call.outputs);
  Ints sizes = call.integers(1, "split").value_or(Ints{});
  if (sizes.empty()) {
    require(call.node.has("num_outputs") || total % parts == 0, "size ", total,
            " does not split into ", parts, " equal parts");
    sizes.assign(parts, ceil_div(total, parts));
    sizes.back() = total - sizes[0] * (parts - 1);
  }
  const bool in_range = std::all_of(sizes.begin(), sizes.end(),
                                    [&](int64_t size) { return size >= 0 && size <= total; });
  require(in_range && length(sizes) == parts &&
              std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == total,
          "cannot split size ", total, " into ", parts, " parts of sizes ", sizes);
  for (int64_t i = 0; i < parts; ++i) {
    shape[axis] = sizes[i];
    call.produce(call.in(0).type, shape, i);
  }
}

void split(Call& call) {
  const int64_t axis = axis_of(call, 0);
  const Ints strides = strides_of(call.in(0).shape);
  int64_t offset = 0;
  for (const Tensor& part : call.outputs) {
    copy_strided(call.in(0), offset, strides, part);
    offset += part.shape[axis] * strides[axis];
  }
}

struct StridedView {
  Shape shape;
  Ints strides;
  int64_t offset = 0;
};

StridedView slice_view(const Call& call) {
  const Tensor& x = call.in(0);
  const Ints starts = call.integers(1, "starts").value_or(Ints{});
  const Ints ends = call.integers(2, "ends").value_or(Ints{});
  const Ints axes =
      normalize_axes(call.integers(3, "axes").value_or(first_axes(length(starts))), x.rank());
  const Ints steps = call.integers(4, "steps").value_or(Ints(starts.size(), 1));
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "starts, ends, axes and steps differ in length");
  StridedView view = {x.shape, strides_of(x.shape)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.shape[axes[i]];
    require(steps[i] != 0, "a step is zero");
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const auto place = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + size : index, lowest, step > 0 ? size : size - 1);
    };
    const int64_t start = place(starts[i], 0);
    const int64_t end = place(ends[i], step > 0 ? 0 : -1);
    const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    view.shape[axes[i]] = ceil_div(distance, std::abs(step));
    view.offset += start * view.strides[axes[i]];
    view.strides[axes[i]] *= step;
  }
  return view;
}

void slice_shapes(Call& call) { call.produce(call.in(0).type, slice_view(call).shape); }

void slice(Call& call) {
  const StridedView view = slice_view(call);
  copy_strided(call.in(0), view.offset, view.strides, call.out());
}

Ints checked_indices(const Tensor& tensor, int64_t size) {
  Ints indices = tensor.to_ints();
  for (int64_t& index : indices) {
    require(index >= -size && index < size, "index ", index, " is out of range for size ", size);
    if (index < 0) index += size;
  }
  return indices;
}

// Takes slices along `axis`; an index of -1 takes `filler`'s one element instead.
void take_slices(const Tensor& x, int64_t axis, const Ints& indices, const Tensor& filler,
                 const Tensor& y) {
  const AxisView view(x.shape, axis);
  const int64_t bytes = view.inner * type_size(x.type);
  const Tensor blank = Tensor::uninitialized(x.type, {filler.storage ? view.inner : 0});
  copy_strided(filler, 0, {0}, blank);
  char* to = y.data<char>();
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (int64_t i = 0, run = 1; i < length(indices); i += run, to += run * bytes) {
      run = 1;
      if (indices[i] < 0) {
        std::memcpy(to, blank.data<char>(), bytes);
        continue;
      }
      while (i + run < length(indices) && indices[i + run] == indices[i] + run) ++run;
      std::memcpy(to, x.data<char>() + (outer * view.size + indices[i]) * bytes, run * bytes);
    }
  }
}

void gather_shapes(Call& call) {
  Shape shape = call.in(0).shape;
  const auto place = shape.erase(shape.begin() + axis_of(call, 0));
  shape.insert(place, call.in(1).shape.begin(), call.in(1).shape.end());
  call.produce(call.in(0).type, shape);
}

void gather(Call& call) {
  const int64_t axis = axis_of(call, 0);
  take_slices(call.in(0), axis, checked_indices(call.in(1), call.in(0).shape[axis]), {},
              call.out());
}

void gather_elements_shapes(Call& call) {
  const Shape& x = call.in(0).shape;
  const Shape& indices = call.in(1).shape;
  const int64_t along = axis_of(call, 0);
  bool fits = x.size() == indices.size();
  for (int64_t axis = 0; fits && axis < length(x); ++axis) {
    fits = axis == along || indices[axis] <= x[axis];
  }
  require(fits, "indices of shape ", indices, " do not fit data of shape ", x);
  call.produce(call.in(0).type, indices);
}

void gather_elements(Call& call) {
  const Tensor& x = call.in(0);
  const int64_t along = axis_of(call, 0);
  const Ints strides = strides_of(x.shape);
  const int64_t size = type_size(x.type);
  char* to = call.out().data<char>();
  Ints place(x.rank(), 0);
  for (int64_t index : checked_indices(call.in(1), x.shape[along])) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      offset += (axis == along ? index : place[axis]) * strides[axis];
    }
    to = std::copy_n(x.data<char>() + offset * size, size, to);
    advance(place, call.out().shape);
  }
}

// What to add before each axis, then after each; a negative amount crops.
Ints pad_amounts(const Call& call) {
  const int64_t rank = call.in(0).rank();
  const Ints pads = call.integers(1, "pads").value_or(Ints{});
  const Ints axes = normalize_axes(call.integers(3, "axes").value_or(first_axes(rank)), rank);
  require(pads.size() == 2 * axes.size(), "pads ", pads, " must have two entries for each axis");
  Ints amounts(2 * rank, 0);
  for (size_t i = 0; i < pads.size(); ++i) {
    require(pads[i] >= -kMaxElements && pads[i] <= kMaxElements, "pads ", pads, " are too large");
    amounts[axes[i % axes.size()] + (i < axes.size() ? 0 : rank)] = pads[i];
  }
  return amounts;
}

void pad_shapes(Call& call) {
  const Ints amounts = pad_amounts(call);
  Shape shape = call.in(0).shape;
  for (size_t i = 0; i < amounts.size(); ++i) shape[i % shape.size()] += amounts[i];
  require(!call.has(2) || call.in(2).count() == 1, "its constant must be one number");
  call.produce(call.in(0).type, shape);
}

// Where position `index` of a padded axis reads from; -1 for the constant.
int64_t pad_source(std::string_view mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == "constant") return -1;
  require(size > 0, "only a constant can pad an empty axis");
  if (mode == "edge" || size == 1) return index < 0 ? 0 : size - 1;
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase;
}

void pad(Call& call) {
  const std::string_view mode = call.node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Ints amounts = pad_amounts(call);
  const Tensor& y = call.out();
  const Tensor filler =
      converted(call.has(2) ? call.in(2) : Tensor::scalar(call.node.real("value", 0)), y.type);
  Tensor current = call.in(0);
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (amounts[axis] == 0 && amounts[axis + y.rank()] == 0) continue;
    Ints sources(y.shape[axis]);
    for (int64_t i = 0; i < y.shape[axis]; ++i) {
      sources[i] = pad_source(mode, i - amounts[axis], current.shape[axis]);
    }
    Shape shape = current.shape;
    shape[axis] = y.shape[axis];
    Tensor next = call.workspace.buffers.take(y.type, shape);
    take_slices(current, axis, sources, filler, next);
    current = std::move(next);
  }
  call.outputs[0] = current;
}

// DepthToSpace and SpaceToDepth are transpositions of the input seen with six axes.
struct BlockMove {
  Shape split;
  Ints order;
  Shape result;
};

BlockMove block_move(const Call& call) {
  const Shape& x = call.in(0).shape;
  const int64_t b = call.node.integer("blocksize");
  require(x.size() == 4 && b > 0 && b <= kMaxElements / b, "it needs four axes and a block size");
  if (call.node.is("SpaceToDepth")) {
    require(x[2] % b == 0 && x[3] % b == 0, "shape ", x, " does not divide into blocks of ", b);
    return {{x[0], x[1], x[2] / b, b, x[3] / b, b},
            {0, 3, 5, 1, 2, 4},
            {x[0], x[1] * b * b, x[2] / b, x[3] / b}};
  }
  require(x[1] % (b * b) == 0, "shape ", x, " does not divide into blocks of ", b);
  const int64_t channels = x[1] / (b * b);
  const Shape result = {x[0], channels, x[2] * b, x[3] * b};
  if (call.node.choice("mode", {"DCR", "CRD"}) == "DCR") {
    return {{x[0], b, b, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2}, result};
  }
  return {{x[0], channels, b, b, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, result};
}

void block_shapes(Call& call) { call.produce(call.in(0).type, block_move(call).result); }

void move_blocks(Call& call) {
  const BlockMove move = block_move(call);
  transpose(call.in(0).reshaped(move.split), move.order,
            call.out().reshaped(permuted(move.split, move.order)));
}

constexpr Kernels kAny = Kernels::kAnyType;

constexpr Operator kTable[] = {
    {"Transpose", {1, 1}, "perm", kAny, transpose_shapes, transpose_kernel},
    {"Expand", {2, 2}, "", kAny, expand_shapes, expand},
    {"Tile", {2, 2}, "", kAny, tile_shapes, tile},
    {"Concat", {1, kMany}, "axis", kAny, concat_shapes, concat},
    {"Split", {1, 2, kMany}, "axis num_outputs split", kAny, split_shapes, split},
    {"Slice", {1, 5}, "axes ends starts", kAny, slice_shapes, slice},
    {"Gather", {2, 2}, "axis", kAny, gather_shapes, gather},
    {"GatherElements", {2, 2}, "axis", kAny, gather_elements_shapes, gather_elements},
    {"Pad", {1, 4}, "mode pads value", kAny, pad_shapes, pad},
    {"DepthToSpace", {1, 1}, "blocksize mode", kAny, block_shapes, move_blocks},
    {"SpaceToDepth", {1, 1}, "blocksize", kAny, block_shapes, move_blocks},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

constexpr OperatorFamily kMovements = kTable;

}  // namespace dlcore
