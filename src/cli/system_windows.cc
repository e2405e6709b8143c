#include <windows.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "cli/system.h"

namespace cli {
namespace {

// The console outlives us, so it gets its settings back.
class Utf8Console {
 public:
  Utf8Console() {
    SetConsoleOutputCP(CP_UTF8);
    // The line that shows progress is erased by an escape sequence.
    if (has_mode_) SetConsoleMode(errors_, mode_ | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  ~Utf8Console() {
    SetConsoleOutputCP(code_page_);
    if (has_mode_) SetConsoleMode(errors_, mode_);
  }

 private:
  UINT code_page_ = GetConsoleOutputCP();
  HANDLE errors_ = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode_ = 0;
  bool has_mode_ = GetConsoleMode(errors_, &mode_) != 0;
};

}  // namespace

// main's own arguments have lost the characters that the user's code page lacks.
void use_utf8(int& argc, char**& argv) {
  static const Utf8Console console;
  static std::vector<std::string> words;
  static std::vector<char*> pointers;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &argc);
  words.resize(argc);
  pointers.resize(argc + 1);  // a null ends them
  for (int i = 0; i < argc; ++i) {
    words[i] = std::filesystem::path(wide[i]).string();
    pointers[i] = words[i].data();
  }
  LocalFree(wide);
  argv = pointers.data();
}

// _waccess ignores a folder's access list, so only opening it gives the answer.
bool may_write_in(const std::filesystem::path& folder) {
  const HANDLE opened = CreateFileW(folder.c_str(), FILE_ADD_FILE,
                                    FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                    OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (opened == INVALID_HANDLE_VALUE) return GetLastError() != ERROR_ACCESS_DENIED;
  CloseHandle(opened);
  return true;
}

void explain_termination() {}  // there is no MPI here

}  // namespace cli
