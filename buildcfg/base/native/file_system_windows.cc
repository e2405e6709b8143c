// The ctime of Windows' C runtime is when a file was made. The file system also keeps the time of
// the last change, but only an open handle tells it.
#include <windows.h>

#include <algorithm>

#include "file_system.h"

namespace buildcfg {
namespace {

std::wstring wide(const std::string& text) {
  const int size = static_cast<int>(text.size());
  std::wstring result(text.size(), L'\0');
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size));
  return result;
}

std::string narrow(const std::wstring& text) {
  std::string result(text.size() * 3, '\0');
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    result.data(), static_cast<int>(result.size()), nullptr,
                                    nullptr));
  return result;
}

// Windows counts tenths of a microsecond from 1601.
std::int64_t nanoseconds(LARGE_INTEGER time) {
  constexpr std::uint64_t kUnixEpoch = 116'444'736'000'000'000;
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(time.QuadPart) - kUnixEpoch) * 100);
}

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32U | low; }

}  // namespace

Status status_of(const std::string& path) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file = CreateFileW(wide(path).c_str(), FILE_READ_ATTRIBUTES, kShared, nullptr,
                                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return {};
  Status status;
  status.kind = Status::Kind::kOther;
  BY_HANDLE_FILE_INFORMATION found{};
  FILE_BASIC_INFO times{};
  if (GetFileInformationByHandle(file, &found) &&
      GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times)) {
    const bool is_folder = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
    status.kind = is_folder ? Status::Kind::kFolder : Status::Kind::kFile;
    status.device = found.dwVolumeSerialNumber;
    status.inode = joined(found.nFileIndexHigh, found.nFileIndexLow);
    status.links = found.nNumberOfLinks;
    status.permissions = 0444;  // access lists are not read
    status.size = static_cast<std::int64_t>(joined(found.nFileSizeHigh, found.nFileSizeLow));
    status.written = nanoseconds(times.LastWriteTime);
    // FAT keeps no time of change.
    status.changed = times.ChangeTime.QuadPart ? nanoseconds(times.ChangeTime) : status.written;
  }
  CloseHandle(file);
  return status;
}

Folder::Folder(const std::string& path) : path_(path) {}

Folder::~Folder() = default;

Status Folder::status_of(const char* name) const {
  return buildcfg::status_of(path_.empty() ? name : path_ + "/" + name);
}

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry;
  const HANDLE listing = FindFirstFileW(wide(path_ + "/*").c_str(), &entry);
  if (listing == INVALID_HANDLE_VALUE) return names;
  do {
    const std::string name = narrow(entry.cFileName);
    if (name != "." && name != "..") names.push_back(name);
  } while (FindNextFileW(listing, &entry));
  FindClose(listing);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace buildcfg
