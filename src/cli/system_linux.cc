#include <unistd.h>

#include <csignal>
#include <string_view>

#include "cli/system.h"

namespace cli {

void use_utf8(int&, char**&) {}  // paths are bytes here

bool may_write_in(const std::filesystem::path& folder) { return access(folder.c_str(), W_OK) == 0; }

void explain_termination() {
  struct sigaction action = {};
  action.sa_flags = SA_RESETHAND;
  action.sa_handler = [](int signal) {
    constexpr std::string_view kMessage =
        "dlcore: training was terminated, as it is when another rank dies; "
        "the same command resumes from the last checkpoint\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::raise(signal);
  };
  sigaction(SIGTERM, &action, nullptr);
}

}  // namespace cli
