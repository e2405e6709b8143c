#include "formats/formats.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/system.h"
#include "formats/caffe/reader.h"
#include "formats/cntk/reader.h"
#include "formats/npy.h"
#include "formats/onnx/reader.h"

namespace dlcore {
namespace {

// An ONNX file starts with a field number and a small version, which are control characters.
bool is_text(const File& file) {
  const std::string head = file.head(256);
  return std::none_of(head.begin(), head.end(), [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r' && byte != '\f';
  });
}

}  // namespace

Graph read_model(const std::string& path, const std::string& weights_path, Selection& selection,
                 TrainingSetup* training) {
  std::set<std::string> seen;
  for (const std::string& name : selection.wanted) {
    if (!seen.insert(name).second) fail(DLCORE_INVALID_ARGUMENT, "'", name, "' is selected twice");
  }
  const File file(path);
  require(file.size() > 0, path, ": the file is empty");
  require(file.head(23) != "version https://git-lfs", path,
          ": this is a Git LFS pointer; fetch the model itself with `git lfs pull`");
  const std::string extension = os::path_of(path).extension().string();
  if (extension == ".caffemodel") {
    fail(DLCORE_INVALID_ARGUMENT, path, ": these are weights; the model is their prototxt");
  }
  if (extension == ".prototxt" || (extension != ".onnx" && is_text(file))) {
    return read_caffe(file, weights_path, selection, training);
  }
  if (!weights_path.empty()) {
    fail(DLCORE_INVALID_ARGUMENT, path, ": only a Caffe prototxt takes a file of weights");
  }
  return within(path, [&] {
    return is_cntk(file) ? read_cntk(file, selection) : read_onnx(file, selection);
  });
}

Names external_data_files(const std::string& path) {
  const File file(path);
  return is_cntk(file) ? Names() : onnx_data_files(file);
}

Tensor read_tensor(const std::string& path) {
  const File file(path);
  try {
    return is_npy(file) ? read_npy(file) : read_onnx_tensor(file);
  } catch (const Error& error) {
    const bool damaged = error.status() == DLCORE_INVALID_MODEL;
    fail(damaged ? DLCORE_INVALID_TENSOR : error.status(), path, ": ", error.what());
  }
}

}  // namespace dlcore
