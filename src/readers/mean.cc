#include "readers/mean.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/system.h"
#include "base/text.h"
#include "formats/caffe/weights.h"
#include "formats/formats.h"

namespace dlcore {
namespace {

std::optional<Tensor> parse_numbers(std::string_view text) {
  std::vector<float> numbers;
  for (std::string_view part : split_at(text, ',')) {
    const std::optional<float> number = parse_number<float>(trimmed(part));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return Tensor::of(numbers);
}

Tensor read_mean_file(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::exists(path, unreadable)) {
    fail(DLCORE_INVALID_ARGUMENT, "mean takes numbers, as in 124,116,104, or a file, and '",
         path.string(), "' is neither");
  }
  if (path.extension() == ".binaryproto") return read_caffe_blob(path.string());
  return converted(read_tensor(path.string()), DLCORE_FLOAT32);
}

}  // namespace

Tensor read_mean(const std::string& text) {
  const std::optional<Tensor> numbers = parse_numbers(text);
  Tensor mean = numbers ? *numbers : read_mean_file(os::path_of(text));
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::all_of(mean.floats(), mean.floats() + mean.count(), is_finite))
    fail(DLCORE_INVALID_ARGUMENT, "the mean '", text, "' is not finite");
  return mean;
}

Tensor fit_mean(const Tensor& mean, const Shape& sample) {
  const Shape given = without_ones(mean.shape);
  const Shape wanted = without_ones(sample);
  const bool either_is_flat = given.size() == 1 || wanted.size() == 1;
  if (given == wanted || (either_is_flat && mean.count() == element_count(sample)))
    return mean.reshaped(sample);
  if (given.empty()) return mean.reshaped({});
  if (given == Shape{sample[0]}) {
    Shape along_first_axis(sample.size(), 1);
    along_first_axis[0] = sample[0];
    return mean.reshaped(along_first_axis);
  }
  if (given == Shape{sample.back()}) return mean.reshaped(given);  // channels last
  fail(DLCORE_INVALID_ARGUMENT, "the mean has shape ", mean.shape, ", but a sample has ", sample,
       "; give one number, one for each channel, or a whole sample");
}

}  // namespace dlcore
