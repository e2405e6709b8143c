// A maximum or mean over a box is one along each of its axes in turn. Each step combines whole
// slabs of the remaining axes, which vectorises whatever the layout, and its result stays in cache.
#include "cpu/pooling.h"

#include <algorithm>

#include "cpu/simd.h"

namespace dlcore {
namespace {

class Pooler {
 public:
  Pooler(const Window& window, Pooling kind, int64_t inner)
      : axes_(window.axes),
        kind_(kind),
        combine_(kind == Pooling::kMax ? simd().maximum : simd().sum),
        input_slabs_(axes_.size(), inner),
        output_slabs_(axes_.size(), inner) {
    for (size_t axis = axes_.size() - 1; axis > 0; --axis) {
      input_slabs_[axis - 1] = input_slabs_[axis] * axes_[axis].input;
      output_slabs_[axis - 1] = output_slabs_[axis] * axes_[axis].output;
      scratch_size_ += input_slabs_[axis - 1];
    }
  }

  int64_t scratch_size() const { return scratch_size_; }
  int64_t input_slab() const { return input_slabs_[0]; }
  int64_t output_slab() const { return output_slabs_[0]; }

  // Computes slab `out` along `axis`.
  void compute(size_t axis, int64_t out, const float* input, float* output, float* scratch) const {
    const Window::Axis& along = axes_[axis];
    const Window::Taps taps = along.taps(out);
    const int64_t slab = input_slabs_[axis];
    const int64_t divisor = along.taps(out, kind_ == Pooling::kAverageWithPadding).count();
    const bool last = axis + 1 == axes_.size();
    const float* first = taps.count() > 0 ? input + along.position(out, taps.first) * slab : input;
    combine_(first, taps.count(), along.dilation * slab, slab,
             kind_ == Pooling::kMax ? 1 : 1 / static_cast<float>(divisor), last ? output : scratch);
    if (last) return;
    for (int64_t next = 0; next < axes_[axis + 1].output; ++next) {
      compute(axis + 1, next, scratch, output + next * output_slabs_[axis + 1], scratch + slab);
    }
  }

 private:
  const std::vector<Window::Axis>& axes_;
  Pooling kind_;
  SimdKernels::Combine combine_;
  Ints input_slabs_;  // the elements under one index of each axis
  Ints output_slabs_;
  int64_t scratch_size_ = 0;
};

}  // namespace

void pool(const Window& window, Pooling kind, int64_t outer, int64_t inner, const float* input,
          float* output, Workspace& workspace) {
  const Pooler pooler(window, kind, inner);
  const Window::Axis& first = window.axes[0];
  ThreadPool& threads = workspace.threads;
  const int64_t slabs = outer * first.output;
  const int64_t parts = std::min(slabs, threads.size() == 1 ? 1 : 4 * threads.size());
  std::vector<Tensor> scratch(threads.size());
  for (Tensor& tensor : scratch) tensor = workspace.buffers.floats({pooler.scratch_size()});
  threads.for_each(parts, [&](int64_t part, int64_t worker) {
    for (int64_t slab = slabs * part / parts; slab < slabs * (part + 1) / parts; ++slab) {
      const float* x = input + slab / first.output * first.input * pooler.input_slab();
      pooler.compute(0, slab % first.output, x, output + slab * pooler.output_slab(),
                     scratch[worker].floats());
    }
  });
}

}  // namespace dlcore
