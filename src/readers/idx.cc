#include "readers/idx.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/system.h"
#include "readers/gzip.h"

namespace dlcore {
namespace {

namespace fs = std::filesystem;

// Two zero bytes, an element type, a rank, big-endian sizes, and the elements.
class IdxFile {
 public:
  explicit IdxFile(std::unique_ptr<File> file) : file_(std::move(file)) {
    const std::string head = file_->head(4 + 4 * kMaxRank);
    const auto byte = [&](int64_t at) { return int64_t{static_cast<uint8_t>(head[at])}; };
    require_data(head.size() >= 8 && byte(0) == 0 && byte(1) == 0 && byte(3) > 0 &&
                     length(head) >= 4 + 4 * byte(3),
                 path(), ": not an IDX file");
    constexpr std::pair<int64_t, Type> kTypes[] = {{8, DLCORE_UINT8},    {9, DLCORE_INT8},
                                                   {11, DLCORE_INT16},   {12, DLCORE_INT32},
                                                   {13, DLCORE_FLOAT32}, {14, DLCORE_FLOAT64}};
    for (const auto& [code, type] : kTypes) {
      if (code == byte(2)) type_ = type;
    }
    require_data(type_ != DLCORE_NO_TYPE, path(), ": ", byte(2), " is not an IDX element type");
    for (start_ = 4; start_ < 4 + 4 * byte(3); start_ += 4) {
      shape_.push_back(byte(start_) << 24 | byte(start_ + 1) << 16 | byte(start_ + 2) << 8 |
                       byte(start_ + 3));
    }
    count_ = shape_[0];
    shape_.erase(shape_.begin());
    record_bytes_ = within(path(), [&] { return element_count(shape_); }) * type_size(type_);
    require_data(record_bytes_ > 0 && (file_->size() - start_) / record_bytes_ == count_, path(),
                 ": its header promises ", count_, " records of ", record_bytes_, " bytes, but ",
                 file_->size() - start_, " bytes follow");
  }

  const std::string& path() const { return file_->path(); }
  int64_t count() const { return count_; }
  const Shape& shape() const { return shape_; }

  Tensor record(int64_t index) const {
    Tensor tensor = Tensor::uninitialized(type_, shape_);
    file_->read(start_ + index * record_bytes_, record_bytes_, tensor.data<void>());
    swap_bytes(tensor);
    return converted(tensor, DLCORE_FLOAT32);
  }

 private:
  std::unique_ptr<File> file_;
  Type type_ = DLCORE_NO_TYPE;
  Shape shape_;
  int64_t count_, start_, record_bytes_;
};

// train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte; either may be gzipped.
std::string labels_beside(const fs::path& images) {
  std::string name = (images.extension() == ".gz" ? images.stem() : images.filename()).string();
  const size_t word = name.rfind("images");
  require_data(word != std::string::npos, images.string(),
               ": to find the labels, 'images' must be in its name");
  name.replace(word, 6, "labels");
  if (const size_t rank = name.rfind("idx"); rank != std::string::npos && rank + 3 < name.size())
    name[rank + 3] = '1';
  const fs::path plain = images.parent_path() / os::path_of(name);
  const fs::path packed = fs::path(plain) += ".gz";
  return (!fs::exists(plain) && fs::exists(packed) ? packed : plain).string();
}

class IdxDataset : public Dataset {
 public:
  explicit IdxDataset(std::unique_ptr<File> images) : images_(std::move(images)) {}

  int64_t count() const override { return images_.count(); }

  Shape natural_shape() override {
    Shape shape = images_.shape();
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    return shape;
  }

  void read(int64_t index, const Sample& sample) override {
    const Tensor features = images_.record(index);
    require_data(features.count() == element_count(sample.shape), images_.path(),
                 ": its records have shape ", features.shape, ", but the model takes ",
                 sample.shape);
    std::copy_n(features.floats(), features.count(), sample.features);
    if (sample.target_size == 0) return;
    if (!labels_) labels_.emplace(open_unpacked(labels_beside(os::path_of(images_.path()))));
    require_data(labels_->count() == count() && labels_->shape().empty(), labels_->path(),
                 ": it must hold one number for each of the ", count(), " images");
    within(join({labels_->path(), ": record ", index + 1}),
           [&] { sample.set_class(labels_->record(index).to_ints()[0]); });
  }

 private:
  IdxFile images_;
  std::optional<IdxFile> labels_;
};

}  // namespace

std::unique_ptr<Dataset> open_idx(std::unique_ptr<File> images) {
  return std::make_unique<IdxDataset>(std::move(images));
}

}  // namespace dlcore
