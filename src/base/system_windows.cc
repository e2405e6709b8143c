// Windows reads a char path in the user's code page, so every call here takes UTF-16.
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <sys/stat.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/system.h"

namespace dlcore::os {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestTransfer = 1 << 30;  // one call counts bytes in 32 bits
constexpr DWORD kLongestPath = 32768;

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

int last_error_as_errno() {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
      return EACCES;
    case ERROR_DISK_FULL:
      return ENOSPC;
    default:
      return EIO;
  }
}

bool is_folder(const std::wstring& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

int open_binary(const std::wstring& path, int flags) {
  const int descriptor =
      _wopen(path.c_str(), flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  if (descriptor < 0 && is_folder(path)) errno = EISDIR;
  return descriptor;
}

}  // namespace

fs::path path_of(const std::string& text) {
  try {
    return fs::u8path(text);
  } catch (const fs::filesystem_error&) {
    fail(DLCORE_INVALID_ARGUMENT, text, ": the path is not UTF-8");
  }
}

int open_for_reading(const std::string& path) { return open_binary(path_of(path), _O_RDONLY); }

int open_for_writing(const std::string& path) {
  return open_binary(path_of(path), _O_WRONLY | _O_CREAT | _O_TRUNC);
}

int open_temporary(std::string& place) {
  place = "a file in %TMP%";
  wchar_t folder[MAX_PATH + 1];
  wchar_t name[MAX_PATH];
  if (GetTempPathW(MAX_PATH + 1, folder) == 0 || GetTempFileNameW(folder, L"dlc", 0, name) == 0) {
    errno = last_error_as_errno();
    return -1;
  }
  return open_binary(name, _O_RDWR | _O_APPEND | _O_TEMPORARY);
}

int64_t regular_size(int descriptor) {
  return GetFileType(handle_of(descriptor)) == FILE_TYPE_DISK ? _filelengthi64(descriptor) : -1;
}

int64_t read_at(int descriptor, int64_t offset, int64_t count, void* to) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD got = 0;
  const auto wanted = static_cast<DWORD>(std::min(count, kLargestTransfer));
  if (ReadFile(handle_of(descriptor), to, wanted, &got, &place)) return got;
  if (GetLastError() == ERROR_HANDLE_EOF) return 0;
  errno = last_error_as_errno();
  return -1;
}

int64_t write_some(int descriptor, const void* from, int64_t count) {
  return _write(descriptor, from, static_cast<unsigned>(std::min(count, kLargestTransfer)));
}

bool flush_to_disk(int descriptor) { return _commit(descriptor) == 0; }

// Windows refuses while either file is open, and virus scanners open each new file for a moment.
bool replace_file(const std::string& from, const std::string& to) {
  constexpr DWORD kLongestWaitMilliseconds = 512;
  const std::wstring source = path_of(from);
  const std::wstring target = path_of(to);
  for (DWORD wait = 1;; wait *= 2) {
    if (MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
    errno = last_error_as_errno();
    if (is_folder(target)) errno = EISDIR;
    if (errno != EACCES || wait > kLongestWaitMilliseconds) return false;
    Sleep(wait);
  }
}

void remove_file(const std::string& path) { DeleteFileW(path_of(path).c_str()); }

// MinGW's fs::canonical follows neither symbolic links nor junctions.
fs::path real_path(const fs::path& path) {
  const HANDLE file = CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    const std::error_code cause(last_error_as_errno(), std::generic_category());
    throw fs::filesystem_error("cannot open", path, cause);
  }
  const std::unique_ptr<void, BOOL (*)(HANDLE)> closer(file, CloseHandle);
  std::wstring real(kLongestPath, L'\0');
  real.resize(GetFinalPathNameByHandleW(file, real.data(), kLongestPath, VOLUME_NAME_DOS));
  if (real.empty()) return fs::canonical(path);  // the drivers of some RAM disks cannot answer
  // The answer is \\?\C:\folder or \\?\UNC\server\share.
  return real.rfind(LR"(\\?\UNC\)", 0) == 0 ? LR"(\\)" + real.substr(8) : real.substr(4);
}

int64_t thread_id() { return GetCurrentThreadId(); }

int usable_cpus() {
  DWORD_PTR ours = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &ours, &all);
  // The mask is empty for a process that spans several groups of 64 processors.
  return ours != 0 ? __builtin_popcountll(ours)
                   : static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

std::shared_ptr<void> allocate_aligned(int64_t bytes) {
  return {_aligned_malloc(bytes, 64), _aligned_free};
}

}  // namespace dlcore::os
