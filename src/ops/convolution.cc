// Conv and ConvTranspose in any number of dimensions.
#include "cpu/convolution.h"

#include <algorithm>

#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

bool is_transposed(const Call& call) { return call.node.is("ConvTranspose"); }

Convolution describe(const Call& call) {
  return describe_convolution(call.node, call.in(0).shape, call.in(1).shape, is_transposed(call));
}

void convolution_shapes(Call& call) {
  call.require_same_type(0, 3);
  const Convolution conv = describe(call);
  const bool transposed = is_transposed(call);
  const int64_t channels = conv.groups * (transposed ? conv.channels : conv.filters);
  if (call.has(2)) {
    require(call.in(2).shape == Shape{channels}, "the bias ", call.in(2).shape, " does not fit ",
            channels, " output channels");
  }
  const Shape sizes = conv.window.sizes(transposed ? &Window::Axis::input : &Window::Axis::output);
  call.produce(call.in(0).type, with_batch_and_channels(conv.batch, channels, sizes));
}

void fill_with_bias(const Call& call) {
  const AxisView view(call.out().shape, 1);
  for (int64_t plane = 0; plane < view.outer * view.size; ++plane) {
    const float bias = call.has(2) ? call.in(2).floats()[plane % view.size] : 0;
    std::fill_n(call.out().floats() + plane * view.inner, view.inner, bias);
  }
}

// The definition: calls `term(input, weight, output)` with the offsets of every product's parts.
template <class Term>
void for_each_term(const Convolution& conv, const Term& term) {
  const int64_t inputs = conv.window.input_count();
  const int64_t outputs = conv.window.output_count();
  const int64_t taps = conv.window.kernel_count();
  const int64_t all_filters = conv.groups * conv.filters;
  std::vector<Window::Link> links;
  for (int64_t place = 0; place < outputs; ++place) {
    conv.window.find_links(place, links);
    for (int64_t plane = 0; plane < conv.batch * all_filters; ++plane) {
      const int64_t filter = plane % all_filters;
      const int64_t first_channel = plane / conv.filters * conv.channels;
      for (int64_t channel = 0; channel < conv.channels; ++channel) {
        for (const Window::Link& link : links) {
          term((first_channel + channel) * inputs + link.input,
               (filter * conv.channels + channel) * taps + link.tap, plane * outputs + place);
        }
      }
    }
  }
}

void convolution_reference(Call& call) {
  fill_with_bias(call);
  const float* x = call.in(0).floats();
  const float* w = call.in(1).floats();
  const Tensor totals = converted(call.out(), DLCORE_FLOAT64);
  double* y = totals.data<double>();
  const bool transposed = is_transposed(call);
  for_each_term(describe(call), [=](int64_t input, int64_t weight, int64_t output) {
    if (transposed) std::swap(input, output);
    y[output] += static_cast<double>(x[input]) * w[weight];
  });
  convert(totals, call.out());
}

void convolution_fast(Call& call) {
  if (call.node.flag("whole_batch") && suits_batch_kernels(describe(call))) {
    return convolve_batch(describe(call), call.in(0).floats(), call.in(1),
                          call.has(2) ? call.in(2).floats() : nullptr, call.out().floats(),
                          call.workspace);
  }
  fill_with_bias(call);
  const auto convolve = is_transposed(call) ? convolve_col2im : convolve_im2col;
  convolve(describe(call), call.in(0).floats(), call.in(1).floats(), call.out().floats(),
           call.workspace);
}

constexpr Operator kTable[] = {
    {"Conv",
     {2, 3},
     "auto_pad dilations group kernel_shape pads strides",
     Kernels::kFloat,
     convolution_shapes,
     convolution_reference,
     convolution_fast},
    {"ConvTranspose",
     {2, 3},
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     Kernels::kFloat,
     convolution_shapes,
     convolution_reference,
     convolution_fast},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

Convolution describe_convolution(const Node& node, const Shape& x, const Shape& w,
                                 bool transposed) {
  require(x.size() >= 3 && w.size() == x.size(), "weights ", w, " do not fit an input of shape ",
          x);
  const int64_t groups = node.integer("group", 1);
  require(element_count(w) > 0, "weights ", w, " are empty");
  require(groups > 0 && w[0] % groups == 0, "weights ", w, " do not form ", groups, " groups");
  const Shape kernel = spatial(w);
  const Shape declared = node.integers("kernel_shape", kernel);
  require(declared == kernel, "weights ", w, " do not have the kernel shape ", declared);
  const int64_t channels = transposed ? w[0] : w[1] * groups;
  require(x[1] == channels, "weights ", w, " take ", channels, " channels, but the input ", x,
          " has ", x[1]);
  Window window = (transposed ? Window::backward : Window::forward)(node, spatial(x), kernel);
  return {std::move(window), x[0], groups, w[1], w[0] / groups};
}

constexpr OperatorFamily kConvolutions = kTable;

}  // namespace dlcore
