// All that stamps.cc asks of the operating system. std::filesystem has neither inodes nor ctimes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace buildcfg {

#ifdef _WIN32
constexpr const char* kSeparators = "/\\";
#else
constexpr const char* kSeparators = "/";
#endif

struct Status {
  enum class Kind : std::uint8_t { kAbsent, kFile, kFolder, kOther };

  Kind kind = Kind::kAbsent;
  std::uint64_t device = 0, inode = 0, links = 0, permissions = 0;
  std::int64_t size = 0;
  std::int64_t written = 0, changed = 0;  // mtime and ctime, in nanoseconds
};

// Links are followed throughout.
Status status_of(const std::string& path);

// Asking an open folder about a name is twice as fast as asking about the whole path.
class Folder {
 public:
  explicit Folder(const std::string& path);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  Status status_of(const char* name) const;
  // Sorted. None if the folder cannot be read.
  std::vector<std::string> names() const;

 private:
#ifdef _WIN32
  std::string path_;
#else
  int descriptor_;
#endif
};

}  // namespace buildcfg
