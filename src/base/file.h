// Reading and writing files. Failures are DLCORE_IO_ERROR, and name the path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dlcore {

// A regular file, open for reading.
class File {
 public:
  explicit File(std::string path);
  // An empty file with no name in the temporary folder, which can also be appended to.
  struct Temporary {
    std::string path_in_messages;
  };
  explicit File(Temporary temporary);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::string& path() const { return path_; }
  int descriptor_at_start() const;
  int64_t size() const { return size_; }

  void read(int64_t offset, int64_t count, void* to) const;
  // At most `count` bytes from the start.
  std::string head(int64_t count) const;
  std::string contents() const { return head(size_); }
  void append(const void* data, int64_t count);

 private:
  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
};

// Whether the new contents must also survive a power cut.
enum class Durability { kCached, kOnDisk };

// Writes a temporary file and renames it, so a failure leaves the old contents in place.
void write_atomically(const std::string& path, const std::vector<std::string_view>& parts,
                      Durability durability = Durability::kCached);

// The real path of a file that a model names, which must lie in or below the model's folder.
std::string resolve_beside(const std::string& model_path, const std::string& location);

}  // namespace dlcore
