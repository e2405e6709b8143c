#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <string_view>

#include "file_system.h"

namespace buildcfg {
namespace {

// A date beyond the year 2262 wraps round, which still tells it from others.
std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

Status status_at(int folder, const char* name) {
  struct stat found {};
  if (fstatat(folder, name, &found, 0) != 0) return {};
  Status status;
  status.kind = Status::Kind::kOther;
  if (S_ISREG(found.st_mode)) status.kind = Status::Kind::kFile;
  if (S_ISDIR(found.st_mode)) status.kind = Status::Kind::kFolder;
  status.device = found.st_dev;
  status.inode = found.st_ino;
  status.links = found.st_nlink;
  status.permissions = found.st_mode & ALLPERMS;
  status.size = found.st_size;
  status.written = nanoseconds(found.st_mtim);
  status.changed = nanoseconds(found.st_ctim);
  return status;
}

struct CloseListing {
  void operator()(DIR* listing) const { closedir(listing); }
};

}  // namespace

Status status_of(const std::string& path) { return status_at(AT_FDCWD, path.c_str()); }

Folder::Folder(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {}

Folder::~Folder() {
  if (descriptor_ >= 0) close(descriptor_);
}

Status Folder::status_of(const char* name) const { return status_at(descriptor_, name); }

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  const int copy = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return names;
  const std::unique_ptr<DIR, CloseListing> listing(fdopendir(copy));
  if (!listing) {
    close(copy);
    return names;
  }
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace buildcfg
