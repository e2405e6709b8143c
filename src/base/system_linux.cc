#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "base/system.h"

namespace dlcore::os {

std::filesystem::path path_of(const std::string& text) { return text; }

// O_NONBLOCK keeps a named pipe from hanging the open.
int open_for_reading(const std::string& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int open_for_writing(const std::string& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
}

int open_temporary(std::string& place) {
  const char* folder = std::getenv("TMPDIR");
  place = std::string(folder != nullptr && *folder != '\0' ? folder : "/tmp") + "/dlcore-XXXXXX";
  const int descriptor = mkostemp(place.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(place.c_str());
  return descriptor;
}

int64_t regular_size(int descriptor) {
  struct stat facts = {};
  return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : -1;
}

int64_t read_at(int descriptor, int64_t offset, int64_t count, void* to) {
  return TEMP_FAILURE_RETRY(pread(descriptor, to, count, offset));
}

int64_t write_some(int descriptor, const void* from, int64_t count) {
  return TEMP_FAILURE_RETRY(write(descriptor, from, count));
}

bool flush_to_disk(int descriptor) { return fsync(descriptor) == 0; }

bool replace_file(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str()) == 0;
}

void remove_file(const std::string& path) { unlink(path.c_str()); }

std::filesystem::path real_path(const std::filesystem::path& path) {
  return std::filesystem::canonical(path);
}

int64_t thread_id() { return syscall(SYS_gettid); }

int usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

std::shared_ptr<void> allocate_aligned(int64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, bytes) != 0) return nullptr;
  // Weights stream through the cache on every run; huge pages spare the TLB. It is only advice.
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = (start + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t last = (start + bytes) & ~(kHugePage - 1);
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace dlcore::os
