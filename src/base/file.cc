#include "base/file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/sizes.h"
#include "base/system.h"

namespace dlcore {
namespace {

namespace fs = std::filesystem;

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t written = os::write_some(descriptor, bytes.data(), length(bytes));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

bool is_below(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

File::File(std::string path) : path_(std::move(path)), descriptor_(os::open_for_reading(path_)) {
  if (descriptor_ < 0) {
    fail(DLCORE_IO_ERROR, path_, ": ",
         errno == EISDIR ? "not a regular file" : std::strerror(errno));
  }
  size_ = os::regular_size(descriptor_);
  if (size_ < 0) {
    close(descriptor_);
    fail(DLCORE_IO_ERROR, path_, ": not a regular file");
  }
}

File::File(Temporary temporary) : path_(std::move(temporary.path_in_messages)) {
  std::string place;
  descriptor_ = os::open_temporary(place);
  if (descriptor_ < 0) fail(DLCORE_IO_ERROR, "cannot create ", place, ": ", std::strerror(errno));
}

int File::descriptor_at_start() const {
  lseek(descriptor_, 0, SEEK_SET);  // on Windows, reading at an offset moves the position
  return descriptor_;
}

void File::append(const void* data, int64_t count) {
  if (!write_all(descriptor_, {static_cast<const char*>(data), static_cast<size_t>(count)})) {
    fail(DLCORE_IO_ERROR, path_, ": cannot write a temporary file: ", std::strerror(errno));
  }
  size_ += count;
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, int64_t count, void* to) const {
  for (int64_t done = 0; done < count;) {
    const int64_t got =
        os::read_at(descriptor_, offset + done, count - done, static_cast<char*>(to) + done);
    if (got <= 0) fail(DLCORE_IO_ERROR, path_, ": ", got < 0 ? std::strerror(errno) : "ends early");
    done += got;
  }
}

std::string File::head(int64_t count) const {
  std::string bytes(std::min(count, size_), '\0');
  read(0, length(bytes), bytes.data());
  return bytes;
}

void write_atomically(const std::string& path, const std::vector<std::string_view>& parts,
                      Durability durability) {
  const std::string draft = join({path, ".", os::thread_id(), ".part"});
  const int descriptor = os::open_for_writing(draft);
  if (descriptor < 0) fail(DLCORE_IO_ERROR, path, ": ", std::strerror(errno));
  bool complete = true;
  for (std::string_view part : parts) complete = complete && write_all(descriptor, part);
  if (durability == Durability::kOnDisk) complete = complete && os::flush_to_disk(descriptor);
  complete = close(descriptor) == 0 && complete;
  if (complete && os::replace_file(draft, path)) return;
  const int cause = errno;
  os::remove_file(draft);
  fail(DLCORE_IO_ERROR, path, ": ", std::strerror(cause));
}

std::string resolve_beside(const std::string& model_path, const std::string& location) {
  try {
    const fs::path relative = os::path_of(location).lexically_normal();
    require(!relative.empty() && !relative.has_root_path() && *relative.begin() != "..",
            "external data '", location, "' is outside the model's folder");
    const fs::path model = os::path_of(model_path);
    const fs::path folder = os::real_path(fs::absolute(model).parent_path());
    const fs::path real = os::real_path(folder / relative);
    // A download cache links both the model and its data into one store.
    require(is_below(real, folder) || is_below(real, os::real_path(model).parent_path()),
            "external data '", location, "' is a link to outside the model's folder");
    return real.string();
  } catch (const fs::filesystem_error& error) {
    fail(DLCORE_IO_ERROR, "external data '", location, "': ", error.code().message());
  }
}

}  // namespace dlcore
