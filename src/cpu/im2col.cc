// Convolution as a matrix product. The column matrix has a row for each channel and tap and a
// column for each output; it is built a block of columns at a time, to stay in cache.
#include <algorithm>

#include "cpu/blas.h"
#include "cpu/convolution.h"

namespace dlcore {
namespace {

// Consecutive columns in one row of the column matrix, all on one line of the input.
struct Run {
  int64_t tap;
  int64_t column;
  int64_t input;
  int64_t count;
};

// The parts of columns [first, end) that fall on the input. They are the same for every channel.
std::vector<Run> find_runs(const Window& window, int64_t first, int64_t end) {
  Window lines = window;
  lines.axes.pop_back();
  const Window::Axis& last = window.axes.back();
  std::vector<Run> runs;
  std::vector<Window::Link> links;
  for (int64_t line = first / last.output; line * last.output < end; ++line) {
    lines.find_links(line, links);
    const int64_t line_start = line * last.output;
    for (int64_t tap = 0; tap < last.kernel; ++tap) {
      const int64_t origin = last.position(0, tap);
      const int64_t from =
          std::max({int64_t{0}, first - line_start, ceil_div(-origin, last.stride)});
      const int64_t to =
          std::min({last.output, end - line_start, ceil_div(last.input - origin, last.stride)});
      if (from >= to) continue;
      for (const Window::Link& link : links) {
        runs.push_back({link.tap * last.kernel + tap, line_start + from - first,
                        link.input * last.input + last.position(from, tap), to - from});
      }
    }
  }
  return runs;
}

struct Layout {
  explicit Layout(const Convolution& conv)
      : inputs(conv.window.input_count()),
        outputs(conv.window.output_count()),
        taps(conv.window.kernel_count()),
        depth(conv.channels * taps),
        stride(conv.window.axes.back().stride) {
    // The BLAS copies the weights on every call, which a wide block pays back.
    constexpr int64_t kBlockElements = 1 << 16;
    constexpr int64_t kLeastColumns = 256;
    const int64_t widest = std::min(std::max(kBlockElements / depth, kLeastColumns),
                                    std::max<int64_t>(kMaxElements / 64 / depth, 1));
    blocks = ceil_div(outputs, widest);
    block = ceil_div(outputs, blocks);
    blocks = ceil_div(outputs, block);
  }

  int64_t inputs, outputs, taps, depth, stride, block, blocks;
};

void gather_columns(const Convolution& conv, const Layout& layout, const float* input,
                    int64_t first, int64_t width, float* columns) {
  const std::vector<Run> runs = find_runs(conv.window, first, first + width);
  for (int64_t channel = 0; channel < conv.channels; ++channel) {
    float* rows = columns + channel * layout.taps * width;
    std::fill_n(rows, layout.taps * width, 0.0F);
    for (const Run& run : runs) {
      const float* from = input + channel * layout.inputs + run.input;
      float* to = rows + run.tap * width + run.column;
      if (layout.stride == 1) {
        std::copy_n(from, run.count, to);
      } else {
        for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * layout.stride];
      }
    }
  }
}

}  // namespace

void convolve_im2col(const Convolution& conv, const float* input, const float* weights,
                     float* output, Workspace& workspace) {
  const Layout layout(conv);
  ThreadPool& threads = workspace.threads;
  const bool pointwise = conv.window.is_pointwise();
  const int64_t tasks = conv.batch * conv.groups * layout.blocks;
  // With few blocks, the threads share each product instead.
  const int64_t workers = tasks >= 2 * threads.size() ? threads.size() : 1;
  std::vector<Tensor> scratch(workers);
  for (Tensor& columns : scratch) {
    columns = workspace.buffers.floats({layout.depth, pointwise ? 0 : layout.block});
  }
  const auto compute = [&](int64_t task, int64_t worker) {
    const int64_t slab = task / layout.blocks;  // one group of one sample
    const int64_t first = task % layout.blocks * layout.block;
    const int64_t width = std::min(layout.block, layout.outputs - first);
    const float* x = input + slab * conv.channels * layout.inputs;
    if (!pointwise) gather_columns(conv, layout, x, first, width, scratch[worker].floats());
    const Matrix filters = {weights + slab % conv.groups * conv.filters * layout.depth,
                            layout.depth};
    const Matrix columns =
        pointwise ? Matrix{x + first, layout.inputs} : Matrix{scratch[worker].floats(), width};
    float* y = output + slab * conv.filters * layout.outputs + first;
    const Product product = {
        conv.filters, width, layout.depth, filters, columns, y, layout.outputs, 1, 1};
    workers > 1 ? multiply(product) : multiply(product, threads);
  };
  if (workers > 1) return threads.for_each(tasks, compute);
  for (int64_t task = 0; task < tasks; ++task) compute(task, 0);
}

void correlate_im2col(const Convolution& conv, const float* input, const float* output,
                      float* weights, Workspace& workspace) {
  const Layout layout(conv);
  const Tensor columns = workspace.buffers.floats({layout.depth, layout.block});
  for (int64_t slab = 0; slab < conv.batch * conv.groups; ++slab) {
    for (int64_t first = 0; first < layout.outputs; first += layout.block) {
      const int64_t width = std::min(layout.block, layout.outputs - first);
      gather_columns(conv, layout, input + slab * conv.channels * layout.inputs, first, width,
                     columns.floats());
      const Matrix y = {output + slab * conv.filters * layout.outputs + first, layout.outputs};
      float* filters = weights + slab % conv.groups * conv.filters * layout.depth;
      multiply({conv.filters,
                layout.depth,
                width,
                y,
                {columns.floats(), width, true},
                filters,
                layout.depth,
                1,
                1},
               workspace.threads);
    }
  }
}

void convolve_col2im(const Convolution& conv, const float* output, const float* weights,
                     float* input, Workspace& workspace) {
  const Layout layout(conv);
  ThreadPool& threads = workspace.threads;
  const Tensor scratch = workspace.buffers.floats({layout.depth, layout.block});
  for (int64_t first = 0; first < layout.outputs; first += layout.block) {
    const int64_t width = std::min(layout.block, layout.outputs - first);
    const std::vector<Run> runs = find_runs(conv.window, first, first + width);
    for (int64_t slab = 0; slab < conv.batch * conv.groups; ++slab) {
      const Matrix filters = {weights + slab % conv.groups * conv.filters * layout.depth,
                              layout.depth, true};
      const Matrix y = {output + slab * conv.filters * layout.outputs + first, layout.outputs};
      multiply({layout.depth, width, conv.filters, filters, y, scratch.floats(), width}, threads);
      // Windows overlap, so threads share out the channels and not the columns.
      threads.for_ranges(conv.channels, layout.taps * width, [&](int64_t begin, int64_t end) {
        for (int64_t channel = begin; channel < end; ++channel) {
          for (const Run& run : runs) {
            const float* from =
                scratch.floats() + (channel * layout.taps + run.tap) * width + run.column;
            float* to = input + (slab * conv.channels + channel) * layout.inputs + run.input;
            for (int64_t i = 0; i < run.count; ++i) to[i * layout.stride] += from[i];
          }
        }
      });
    }
  }
}

}  // namespace dlcore
