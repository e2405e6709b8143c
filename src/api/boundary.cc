#include "api/boundary.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

namespace dlcore {
namespace {

#ifdef _WIN32
// MinGW frees a thread's variables before it runs their destructors, so this one must have none.
thread_local char last_error[16384];

char* keep(const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return last_error;
}
#else
thread_local std::string last_error;

char* keep(const char* message) {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return last_error.data();
}
#endif

}  // namespace

dlcore_status report(dlcore_status status, const char* message) noexcept {
  char* kept = keep(message);
  // Messages quote names from files, which must not steer the terminal that shows them.
  const auto is_control = [](unsigned char byte) {
    return (byte < ' ' && byte != '\n') || byte == 127;
  };
  std::replace_if(kept, kept + std::strlen(kept), is_control, '?');
  return status;
}

}  // namespace dlcore

const char* dlcore_last_error(void) { return std::data(dlcore::last_error); }
