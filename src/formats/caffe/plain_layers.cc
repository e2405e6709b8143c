// The Caffe layers without weights: inputs, functions of one element, rearrangements and scores.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "base/system.h"
#include "formats/caffe/layer.h"
#include "formats/caffe/weights.h"
#include "ops/interface/listing.h"

namespace dlcore {
namespace {

void input(Layer& layer) {
  const std::vector<const Field*> shapes = layer.text().message("input_param").all("shape");
  const size_t count = layer.top_names().size();
  require(shapes.size() <= 1 || shapes.size() == count, "it needs one shape, or one for each top");
  for (size_t i = 0; i < count; ++i) {
    const Shape shape = shapes.empty() ? Shape(4, -1) : shapes[i % shapes.size()]->integers("dim");
    layer.add_top(layer.add_input(shape), length(shape));
  }
}

// Caffe looks from the working folder. A model that was downloaded has it beside the prototxt.
Tensor read_mean_file(const Layer& layer, const std::filesystem::path& named) {
  const std::filesystem::path folder = os::path_of(layer.prototxt_path()).parent_path();
  for (const std::filesystem::path& path : {named, folder / named, folder / named.filename()}) {
    std::error_code unreadable;
    if (!std::filesystem::exists(path, unreadable)) continue;
    Tensor mean = read_caffe_blob(path.string());
    require(mean.rank() == 3 || (mean.rank() == 4 && mean.shape[0] == 1), path.string(),
            ": a mean is one image, not of shape ", mean.shape);
    if (layer.training() != nullptr) layer.training()->mean_files.push_back(mean);
    return mean;
  }
  fail(DLCORE_IO_ERROR, "its mean_file '", named.string(),
       "' is neither in the working folder nor beside the prototxt");
}

// What a data layer does to images in the TEST phase: a centre crop, a mean and a scale.
ValueId transform(Layer& layer, const Field& p, ValueId x) {
  p.skip({"force_color", "force_gray"});
  require(!p.flag("mirror", false), "mirror: true would flip images at random");
  const std::vector<float> mean = p.reals("mean_value");
  const std::string mean_file = p.text("mean_file");
  require(mean.empty() || mean_file.empty(), "it has both mean_value and mean_file");
  if (!mean_file.empty())
    x = layer.emit("Sub", {x, layer.constant(read_mean_file(layer, os::path_of(mean_file)))});
  if (const int64_t size = p.integer("crop_size", 0); size > 0) {
    const ValueId spare =
        layer.emit("Sub", {layer.emit("Shape", {x}, {{"start", 2}}), layer.list({size})});
    const ValueId starts = layer.emit("Div", {spare, layer.list({2})});
    x = layer.emit(
        "Slice", {x, starts, layer.emit("Add", {starts, layer.list({size})}), layer.list({2, 3})});
  }
  if (!mean.empty()) {
    x = layer.emit("Sub", {x, layer.constant(Tensor::of(mean).reshaped({length(mean), 1, 1}))});
  }
  if (layer.training() != nullptr && !(mean.empty() && mean_file.empty()))
    layer.training()->centred = x;
  return layer.affine(x, p.real("scale", 1), 0);
}

// The caller supplies what the layer would have read: images, then labels.
void data(Layer& layer) {
  const Field& text = layer.text();
  text.message("data_param").skip({"source", "batch_size", "backend", "rand_skip", "prefetch"});
  text.message("hdf5_data_param").skip({"source", "batch_size", "shuffle"});
  const Field& list = text.message("image_data_param");
  list.skip({"source", "batch_size", "rand_skip", "shuffle", "root_folder"});
  const Field& memory = text.message("memory_data_param");
  memory.skip({"batch_size"});
  const int64_t channels = !layer.is("ImageData") ? -1 : list.flag("is_color", true) ? 3 : 1;
  Shape shape = {-1, memory.integer("channels", channels),
                 memory.integer("height", list.integer("new_height", -1)),
                 memory.integer("width", list.integer("new_width", -1))};
  std::replace(shape.begin(), shape.end(), int64_t{0}, int64_t{-1});
  require(!layer.top_names().empty(), "it needs a top");
  layer.add_top(transform(layer, text.message("transform_param"), layer.add_input(shape)), 4);
  while (layer.tops().size() < layer.top_names().size()) layer.add_top(layer.add_input({-1}), 1);
}

// Layers that are one ONNX operator, whose only possible parameter is the engine.
void same_operator(Layer& layer) {
  layer.text().message("sigmoid_param").skip({"engine"});
  layer.text().message("tanh_param").skip({"engine"});
  const char* op = layer.is("Sigmoid")  ? "Sigmoid"
                   : layer.is("TanH")   ? "Tanh"
                   : layer.is("AbsVal") ? "Abs"
                                        : "Softplus";
  layer.add_top(layer.emit(op, {layer.x()}));
}

void relu(Layer& layer) {
  const Field& p = layer.text().message("relu_param");
  p.skip({"engine"});
  const float slope = p.real("negative_slope", 0);
  layer.add_top(slope == 0 ? layer.emit("Relu", {layer.x()})
                           : layer.emit("LeakyRelu", {layer.x()}, {{"alpha", slope}}));
}

void relu6(Layer& layer) {
  layer.add_top(layer.emit("Clip", {layer.x(), layer.number(0), layer.number(6)}));
}

void clip(Layer& layer) {
  const Field& p = layer.text().message("clip_param");
  require(p.find("min") != nullptr && p.find("max") != nullptr, "it needs a min and a max");
  layer.add_top(layer.emit(
      "Clip", {layer.x(), layer.number(p.real("min", 0)), layer.number(p.real("max", 0))}));
}

void elu(Layer& layer) {
  const float alpha = layer.text().message("elu_param").real("alpha", 1);
  layer.add_top(layer.emit("Elu", {layer.x()}, {{"alpha", alpha}}));
}

void swish(Layer& layer) {
  const float beta = layer.text().message("swish_param").real("beta", 1);
  layer.add_top(layer.emit("Swish", {layer.x()}, {{"alpha", beta}}));
}

ValueId as_float(Layer& layer, ValueId value) {
  return layer.emit("Cast", {value}, {{"to", DLCORE_FLOAT32}});
}

void threshold(Layer& layer) {
  const float level = layer.text().message("threshold_param").real("threshold", 0);
  layer.add_top(as_float(layer, layer.emit("Greater", {layer.x(), layer.number(level)})));
}

ValueId scaled_and_shifted(Layer& layer, const Field& p) {
  return layer.affine(layer.x(), p.real("scale", 1), p.real("shift", 0));
}

void power(Layer& layer) {
  const Field& p = layer.text().message("power_param");
  const ValueId base = scaled_and_shifted(layer, p);
  const float exponent = p.real("power", 1);
  layer.add_top(exponent == 1 ? base : layer.emit("Pow", {base, layer.number(exponent)}));
}

// A base of -1 stands for e.
float log_of_base(const Field& p) {
  const float base = p.real("base", -1);
  require(base == -1 || base > 0, "base must be positive");
  return base == -1 ? 1 : std::log(base);
}

void exponential(Layer& layer) {
  const Field& p = layer.text().message("exp_param");
  layer.add_top(layer.emit("Exp", {layer.affine(scaled_and_shifted(layer, p), log_of_base(p), 0)}));
}

void logarithm(Layer& layer) {
  const Field& p = layer.text().message("log_param");
  layer.add_top(
      layer.affine(layer.emit("Log", {scaled_and_shifted(layer, p)}), 1 / log_of_base(p), 0));
}

void dropout(Layer& layer) {
  const Field& p = layer.text().message("dropout_param");
  const float ratio = p.real("dropout_ratio", 0.5F);
  // Faster R-CNN's fork can scale at test time instead of in training.
  if (!p.flag("scale_train", true)) return layer.add_top(layer.affine(layer.x(), 1 - ratio, 0));
  layer.add_top(layer.emit("Dropout", {layer.x(), layer.number(ratio)}));
}

void split(Layer& layer) {
  while (layer.tops().size() < layer.top_names().size()) layer.add_top(layer.x());
}

void silence(Layer&) {}

std::vector<ValueId> bottom_values(const Layer& layer) {
  std::vector<ValueId> values;
  for (const Blob& bottom : layer.bottoms()) {
    require(bottom.rank == layer.rank(), "its bottoms differ in rank");
    values.push_back(bottom.value);
  }
  return values;
}

void eltwise(Layer& layer) {
  const Field& p = layer.text().message("eltwise_param");
  p.skip({"stable_prod_grad"});
  const std::string_view operation = p.choice("operation", {"PROD", "SUM", "MAX"}, "SUM");
  std::vector<ValueId> terms = bottom_values(layer);
  const std::vector<float> factors = p.reals("coeff");
  require(factors.empty() || (operation == "SUM" && factors.size() == terms.size()),
          "coeff is for SUM, with one value for each bottom");
  for (size_t i = 0; i < factors.size(); ++i) terms[i] = layer.affine(terms[i], factors[i], 0);
  const char* op = operation == "SUM" ? "Add" : operation == "PROD" ? "Mul" : "Max";
  for (size_t i = 1; i < terms.size(); ++i) terms[0] = layer.emit(op, {terms[0], terms[i]});
  layer.add_top(terms[0]);
}

void concat(Layer& layer) {
  const Field& p = layer.text().message("concat_param");
  const int64_t axis = layer.axis(p, "axis", p.integer("concat_dim", 1));
  layer.add_top(layer.emit("Concat", bottom_values(layer), {{"axis", axis}}));
}

void slice(Layer& layer) {
  const Field& p = layer.text().message("slice_param");
  const int64_t axis = layer.axis(p, "axis", p.integer("slice_dim", 1));
  const Ints points = p.integers("slice_point");
  const size_t parts = layer.top_names().size();
  require(parts > 0 && (points.empty() || points.size() + 1 == parts),
          "it needs one slice_point fewer than its tops");
  std::vector<ValueId> inputs = {layer.x()};
  if (!points.empty()) {
    Ints sizes(points.size());
    std::adjacent_difference(points.begin(), points.end(), sizes.begin());
    const ValueId total = layer.emit("Shape", {layer.x()}, {{"start", axis}, {"end", axis + 1}});
    const ValueId rest = layer.emit("Sub", {total, layer.list({points.back()})});
    inputs.push_back(layer.emit("Concat", {layer.list(sizes), rest}, {{"axis", 0}}));
  }
  for (ValueId part : layer.emit_many("Split", inputs, parts, {{"axis", axis}}))
    layer.add_top(part);
}

void crop(Layer& layer) {
  const Field& p = layer.text().message("crop_param");
  const Ints axes = axes_between(layer.axis(p, "axis", 2), layer.rank());
  Ints offsets = p.integers("offset");
  if (offsets.size() <= 1) offsets.assign(axes.size(), offsets.empty() ? 0 : int64_t{offsets[0]});
  require(offsets.size() == axes.size(), "it needs one offset, or one for each cropped axis");
  const ValueId sizes = layer.emit("Shape", {bottom_values(layer)[1]}, {{"start", axes[0]}});
  const ValueId starts = layer.list(offsets);
  const ValueId y = layer.emit(
      "Slice", {layer.x(), starts, layer.emit("Add", {starts, sizes}), layer.list(axes)});
  // Slice would quietly give less than was asked for; this Reshape then fails, as Caffe does.
  const ValueId shape = layer.emit("Concat", {layer.list(Ints(axes[0], 0)), sizes}, {{"axis", 0}});
  layer.add_top(layer.emit("Reshape", {y, shape}));
}

// Replaces axes [first, end) with `sizes`, in which 0 keeps a size and -1 takes what is left.
void replace_axes(Layer& layer, int64_t first, int64_t end, Ints sizes) {
  require(first >= 0 && first <= end && end <= layer.rank(), "its axes do not fit rank ",
          layer.rank());
  sizes.insert(sizes.begin(), first, 0);
  const ValueId trailing = layer.emit("Shape", {layer.x()}, {{"start", end}});
  const ValueId shape = layer.emit("Concat", {layer.list(sizes), trailing}, {{"axis", 0}});
  layer.add_top(layer.emit("Reshape", {layer.x(), shape}), length(sizes) + layer.rank() - end);
}

void reshape(Layer& layer) {
  const Field& p = layer.text().message("reshape_param");
  const int64_t axis = p.integer("axis", 0);
  const int64_t first = axis >= 0 ? axis : layer.rank() + axis + 1;
  const int64_t count = p.integer("num_axes", -1);
  replace_axes(layer, first, count == -1 ? layer.rank() : first + count,
               p.message("shape").integers("dim"));
}

void flatten(Layer& layer) {
  const Field& p = layer.text().message("flatten_param");
  replace_axes(layer, layer.axis(p), layer.axis(p, "end_axis", -1) + 1, {-1});
}

void permute(Layer& layer) {
  Ints order = layer.text().message("permute_param").integers("order");
  for (int64_t axis = 0; axis < layer.rank(); ++axis) {
    if (std::find(order.begin(), order.end(), axis) == order.end()) order.push_back(axis);
  }
  layer.add_top(layer.emit("Transpose", {layer.x()}, {{"perm", order}}));
}

void tile(Layer& layer) {
  const Field& p = layer.text().message("tile_param");
  Ints repeats(layer.rank(), 1);
  const int64_t tiles = p.integer("tiles", 0);
  require(tiles > 0, "it needs a number of tiles");
  repeats[layer.axis(p)] = tiles;
  layer.add_top(layer.emit("Tile", {layer.x(), layer.list(repeats)}));
}

void reduction(Layer& layer) {
  const Field& p = layer.text().message("reduction_param");
  const std::string_view operation =
      p.choice("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, "SUM", 1);
  const char* op = operation == "SUM"     ? "ReduceSum"
                   : operation == "ASUM"  ? "ReduceL1"
                   : operation == "SUMSQ" ? "ReduceSumSquare"
                                          : "ReduceMean";
  const int64_t axis = layer.axis(p, "axis", 0);
  const ValueId y =
      layer.emit(op, {layer.x(), layer.list(axes_between(axis, layer.rank()))}, {{"keepdims", 0}});
  layer.add_top(layer.affine(y, p.real("coeff", 1), 0), axis);
}

void mvn(Layer& layer) {
  const Field& p = layer.text().message("mvn_param");
  require(layer.rank() > 2, "its input needs a spatial axis");
  const ValueId axes =
      layer.list(axes_between(p.flag("across_channels", false) ? 1 : 2, layer.rank()));
  const float epsilon = p.real("eps", 1e-9F);
  const ValueId y = layer.emit("Sub", {layer.x(), layer.emit("ReduceMean", {layer.x(), axes})});
  if (!p.flag("normalize_variance", true)) return layer.add_top(y);
  const ValueId variance = layer.emit("ReduceMean", {layer.emit("Mul", {y, y}), axes});
  layer.add_top(layer.emit("Div", {y, layer.affine(layer.emit("Sqrt", {variance}), 1, epsilon)}));
}

int64_t softmax_axis(const Layer& layer) {
  const Field& p = layer.text().message("softmax_param");
  p.skip({"engine"});
  return layer.axis(p);
}

void softmax(Layer& layer) {
  layer.add_top(layer.emit("Softmax", {layer.x()}, {{"axis", softmax_axis(layer)}}));
}

ValueId sum_of(Layer& layer, ValueId terms) {
  return layer.emit("ReduceSum", {terms}, {{"keepdims", 0}});
}

ValueId batch_size(Layer& layer, ValueId value) {
  const ValueId zero = layer.constant(Tensor::of(Ints{0}).reshaped({}));
  return as_float(layer, layer.emit("Gather", {layer.emit("Shape", {value}), zero}));
}

// Scores and labels, seen as [outer, classes, inner] and [outer, 1, inner].
struct LabelledScores {
  LabelledScores(Layer& layer, const Field& p, ValueId all_scores, int64_t axis) {
    const ValueId classes = layer.emit("Shape", {all_scores}, {{"start", axis}, {"end", axis + 1}});
    const ValueId outer =
        layer.emit("ReduceProd", {layer.emit("Shape", {all_scores}, {{"end", axis}})});
    const auto shaped = [&](ValueId value, ValueId middle, ValueId inner) {
      return layer.emit("Reshape",
                        {value, layer.emit("Concat", {outer, middle, inner}, {{"axis", 0}})});
    };
    scores = shaped(all_scores, classes, layer.list({-1}));
    const ValueId labels = shaped(layer.bottoms()[1].value, layer.list({1}),
                                  layer.emit("Shape", {scores}, {{"start", 2}}));
    const auto ignored = p.optional_integer("ignore_label");
    const ValueId is_ignored =
        layer.emit("Equal", {labels, layer.number(ignored ? static_cast<float>(*ignored) : NAN)});
    counted = as_float(layer, layer.emit("Not", {is_ignored}));
    const ValueId indices =
        layer.emit("Cast", {layer.emit("Mul", {labels, counted})}, {{"to", DLCORE_INT64}});
    true_scores = layer.emit("GatherElements", {scores, indices}, {{"axis", 1}});
  }

  // The sum of the `terms` that count, over a divisor of at least 1.
  ValueId average(Layer& layer, ValueId terms, ValueId divisor) const {
    return layer.emit("Div", {sum_of(layer, layer.emit("Mul", {terms, counted})),
                              layer.emit("Max", {divisor, layer.number(1)})});
  }

  ValueId scores;
  ValueId true_scores;
  ValueId counted;  // 1, or 0 where the label is ignored
};

void softmax_with_loss(Layer& layer) {
  const Field& p = layer.text().message("loss_param");
  const int64_t axis = softmax_axis(layer);
  const ValueId logs = layer.emit("LogSoftmax", {layer.x()}, {{"axis", axis}});
  const LabelledScores labelled(layer, p, logs, axis);
  const std::string_view mode = p.choice("normalization", {"FULL", "VALID", "BATCH_SIZE", "NONE"},
                                         p.flag("normalize", true) ? "VALID" : "BATCH_SIZE");
  const ValueId divisor = mode == "FULL" ? as_float(layer, layer.emit("Size", {labelled.counted}))
                          : mode == "VALID" ? sum_of(layer, labelled.counted)
                          : mode == "NONE"  ? layer.number(1)
                                            : batch_size(layer, labelled.scores);
  layer.add_top(labelled.average(layer, layer.emit("Neg", {labelled.true_scores}), divisor), 0);
  if (layer.top_names().size() == 2) layer.add_top(layer.emit("Exp", {logs}));
}

void accuracy(Layer& layer) {
  const Field& p = layer.text().message("accuracy_param");
  const LabelledScores labelled(layer, p, layer.x(), layer.axis(p));
  const ValueId at_least = layer.emit("GreaterOrEqual", {labelled.scores, labelled.true_scores});
  const ValueId place = layer.emit("ReduceSum", {as_float(layer, at_least), layer.list({1})});
  const ValueId hit =
      layer.emit("LessOrEqual", {place, layer.number(static_cast<float>(p.integer("top_k", 1)))});
  layer.add_top(labelled.average(layer, as_float(layer, hit), sum_of(layer, labelled.counted)), 0);
}

void euclidean_loss(Layer& layer) {
  const ValueId target =
      layer.emit("Reshape", {layer.bottoms()[1].value, layer.emit("Shape", {layer.x()})});
  const ValueId error = layer.emit("Sub", {layer.x(), target});
  const ValueId total = sum_of(layer, layer.emit("Mul", {error, error}));
  layer.add_top(layer.emit("Div", {total, layer.affine(batch_size(layer, layer.x()), 2, 0)}), 0);
}

constexpr LayerType kTable[] = {
    {"Input", 0, 0, input},
    {"Data", 0, 0, data},
    {"ImageData", 0, 0, data},
    {"HDF5Data", 0, 0, data},
    {"MemoryData", 0, 0, data},
    {"Sigmoid", 1, 1, same_operator},
    {"TanH", 1, 1, same_operator},
    {"AbsVal", 1, 1, same_operator},
    {"BNLL", 1, 1, same_operator},
    {"ReLU", 1, 1, relu},
    {"ReLU6", 1, 1, relu6},
    {"Clip", 1, 1, clip},
    {"ELU", 1, 1, elu},
    {"Swish", 1, 1, swish},
    {"Threshold", 1, 1, threshold},
    {"Power", 1, 1, power},
    {"Exp", 1, 1, exponential},
    {"Log", 1, 1, logarithm},
    {"Dropout", 1, 1, dropout},
    {"Split", 1, 1, split},
    {"Silence", 1, kManyBottoms, silence},
    {"Eltwise", 2, kManyBottoms, eltwise},
    {"Concat", 1, kManyBottoms, concat},
    {"Slice", 1, 1, slice},
    {"Crop", 2, 2, crop},
    {"Reshape", 1, 1, reshape},
    {"Flatten", 1, 1, flatten},
    {"Permute", 1, 1, permute},
    {"Tile", 1, 1, tile},
    {"Reduction", 1, 1, reduction},
    {"MVN", 1, 1, mvn},
    {"Softmax", 1, 1, softmax},
    {"SoftmaxWithLoss", 2, 2, softmax_with_loss},
    {"Accuracy", 2, 2, accuracy},
    {"EuclideanLoss", 2, 2, euclidean_loss},
};
DLCORE_LIST("caffe:", kTable);

}  // namespace

std::vector<LayerType> caffe_plain_layers() { return {std::begin(kTable), std::end(kTable)}; }

}  // namespace dlcore
