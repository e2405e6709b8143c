#include "cli/inputs.h"

#include <algorithm>
#include <filesystem>

namespace cli {
namespace {

std::string lower_case_extension(const std::string& path) {
  std::string extension = std::filesystem::u8path(path).extension().string();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

// Names the outputs that can do without an input, if there are any.
std::string advice_to_select(const dlcore_model* model, size_t missing) {
  constexpr size_t kMostOutputs = 100;
  std::string listed;
  for (size_t i = 0; i < std::min(dlcore_model_output_count(model), kMostOutputs); ++i) {
    if (dlcore_model_output_needs(model, i, missing) != 0) continue;
    listed += (listed.empty() ? "'" : ", '") +
              printable(dlcore_port_name(dlcore_model_output(model, i))) + "'";
  }
  if (listed.empty()) return "";
  return "\n  these outputs do not need it: " + listed +
         "\n  keep only those that you need with --select NAME";
}

// The file for each of the model's inputs.
std::vector<std::string> assign_files(const dlcore_model* model,
                                      const std::vector<std::string>& words) {
  std::vector<std::string> names;
  std::string listed;
  for (size_t i = 0; const dlcore_port* port = dlcore_model_input(model, i); ++i) {
    names.emplace_back(dlcore_port_name(port));
    listed += (i > 0 ? ", " : "") + printable(names.back());
  }
  const auto misuse = [&](const std::string& fault, const std::string& advice = "") {
    return Failure(kBadUsage, printable(fault) + "; the model's inputs are: " + listed + advice);
  };
  std::vector<std::string> files(names.size());
  std::vector<std::string> unnamed;
  for (const std::string& word : words) {
    const auto named = std::find_if(names.begin(), names.end(), [&](const std::string& name) {
      return word.compare(0, name.size() + 1, name + "=") == 0;
    });
    if (named != names.end()) {
      std::string& file = files[named - names.begin()];
      if (!file.empty()) throw misuse("input '" + *named + "' is given twice");
      file = word.substr(named->size() + 1);
    } else if (word.find('=') != std::string::npos &&
               !std::filesystem::exists(std::filesystem::u8path(word))) {
      throw misuse("no input is named '" + word.substr(0, word.find('=')) + "'");
    } else {
      unnamed.push_back(word);
    }
  }
  // An archive may be meant for several inputs. Loading it says how to unpack it.
  for (const std::string& file : unnamed) {
    if (lower_case_extension(file) == ".npz")
      make(dlcore_tensor_release, dlcore_tensor_load, file.c_str());
  }
  auto next = unnamed.begin();
  for (size_t i = 0; i < files.size(); ++i) {
    if (!files[i].empty()) continue;
    if (next == unnamed.end())
      throw misuse("no --input for '" + names[i] + "'", advice_to_select(model, i));
    files[i] = *next++;
  }
  if (next != unnamed.end()) throw misuse("no input is left for '" + *next + "'");
  return files;
}

// Where an input wants an image's channels, height and width; a size of 0 is free.
struct ImageLayout {
  explicit ImageLayout(const dlcore_port* port) {
    const int64_t free_sizes[] = {-1, -1, -1};
    const int rank = dlcore_port_rank(port);
    const int64_t* dims = rank < 3 ? free_sizes : dlcore_port_dims(port) + rank - 3;
    const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
    channels_last = !is_channels(dims[0]) && is_channels(dims[2]);
    batched = rank != 3;
    const int64_t declared = dims[channels_last ? 2 : 0];
    if ((rank >= 0 && rank != 3 && rank != 4) || !(is_channels(declared) || declared < 0)) {
      throw Failure(kImpossible,
                    "input '" + printable(dlcore_port_name(port)) + "' is " +
                        describe(dlcore_port_type(port), rank, dlcore_port_dims(port)) +
                        ", which is not an image; give it a .npy or .pb file");
    }
    channels = declared == 1 ? 1 : 3;
    height = static_cast<int>(std::max<int64_t>(dims[channels_last ? 0 : 1], 0));
    width = static_cast<int>(std::max<int64_t>(dims[channels_last ? 1 : 2], 0));
  }

  bool channels_last, batched;
  int channels, height, width;
};

OwnedTensor load_image(const std::string& path, const dlcore_port* port, const Options& options) {
  const ImageLayout layout(port);
  const int64_t channels = layout.channels;
  const auto per_channel = [&](const std::string& name, float fallback) {
    std::vector<float> values = options.numbers(name, fallback);
    if (values.size() == 1) values.resize(channels, float{values[0]});
    if (values.size() == static_cast<size_t>(channels)) return values;
    throw Failure(kBadUsage, "--" + name + " has " + std::to_string(values.size()) +
                                 " numbers for " + std::to_string(channels) + " channel(s)");
  };
  const std::vector<float> scale = per_channel("scale", 1);
  const std::vector<float> mean = per_channel("mean", 0);
  const std::vector<float> deviation = per_channel("std", 1);
  if (std::count(deviation.begin(), deviation.end(), 0.0F) > 0)
    throw Failure(kBadUsage, "--std cannot be 0");

  const OwnedTensor image = make(dlcore_tensor_release, dlcore_tensor_load_image, path.c_str(),
                                 layout.channels, layout.height, layout.width);
  std::vector<int64_t> dims(dlcore_tensor_dims(image.get()), dlcore_tensor_dims(image.get()) + 4);
  const int64_t pixels = dims[2] * dims[3];
  const auto* planes = static_cast<const float*>(dlcore_tensor_data(image.get()));
  std::vector<float> values(channels * pixels);
  for (int64_t c = 0; c < channels; ++c) {
    const float* plane = planes + (options.has("bgr") ? channels - 1 - c : c) * pixels;
    for (int64_t i = 0; i < pixels; ++i) {
      values[layout.channels_last ? i * channels + c : c * pixels + i] =
          (plane[i] * scale[c] - mean[c]) / deviation[c];
    }
  }
  if (layout.channels_last) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  if (!layout.batched) dims.erase(dims.begin());
  return converted(make(dlcore_tensor_release, dlcore_tensor_create, DLCORE_FLOAT32, dims.data(),
                        static_cast<int>(dims.size()), values.data()),
                   dlcore_port_type(port));
}

bool is_tensor_file(const std::string& path) {
  const std::string extension = lower_case_extension(path);
  return extension == ".npy" || extension == ".npz" || extension == ".pb";
}

OwnedTensor load_input(const std::string& path, const dlcore_port* port, const Options& options) {
  if (!is_tensor_file(path)) return load_image(path, port, options);
  OwnedTensor tensor = make(dlcore_tensor_release, dlcore_tensor_load, path.c_str());
  // float64 is what NumPy saves unless told otherwise.
  const bool narrow = dlcore_tensor_type(tensor.get()) == DLCORE_FLOAT64 &&
                      dlcore_port_type(port) == DLCORE_FLOAT32;
  return narrow ? converted(tensor, DLCORE_FLOAT32) : std::move(tensor);
}

}  // namespace

std::vector<OwnedTensor> load_inputs(const dlcore_model* model, const Options& options) {
  const std::vector<std::string> files = assign_files(model, options.all("input"));
  for (const std::string name : {"scale", "mean", "std", "bgr"}) {
    if (options.has(name) && std::all_of(files.begin(), files.end(), is_tensor_file)) {
      throw Failure(kBadUsage, "--" + name + " adjusts images, and no input is one");
    }
  }
  std::vector<OwnedTensor> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    inputs.push_back(load_input(files[i], dlcore_model_input(model, i), options));
  }
  return inputs;
}

}  // namespace cli
