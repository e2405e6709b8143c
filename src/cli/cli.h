// The dlcore command. It reaches the library only through the C API.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "dlcore.h"

namespace cli {

enum ExitStatus { kSuccess = 0, kImpossible = 1, kBadUsage = 2 };

struct Failure : std::runtime_error {
  Failure(ExitStatus status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  ExitStatus status;
};

// Throws a Failure with the library's message.
void check(dlcore_status status);

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

// The handle that `create(arguments..., &handle)` makes.
template <class Handle, class Create, class... Arguments>
Owned<Handle> make(void (*release)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  check(create(arguments..., &handle));
  return {handle, release};
}

// What follows the command's name.
class Options {
 public:
  // `known` lists the long options; one that ends in '=' takes a value.
  Options(int argc, char** argv, const std::vector<std::string>& known);

  const std::vector<std::string>& operands() const { return operands_; }
  std::vector<std::string> all(const std::string& name) const;
  bool has(const std::string& name) const { return !all(name).empty(); }
  // The last value given.
  std::string text(const std::string& name) const;
  // The first choice is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  int count(const std::string& name, int fallback, int least) const;
  // Numbers between commas; each may be a fraction such as 1/255.
  std::vector<float> numbers(const std::string& name, float fallback) const;

 private:
  std::vector<std::pair<std::string, std::string>> given_;
  std::vector<std::string> operands_;
};

Owned<dlcore_model> load_model(const Options& options, uint32_t flags);
// A name from a model, made safe for a terminal.
std::string printable(std::string name);
// "float32 [1, 3, ?, ?]"
std::string describe(dlcore_type type, int rank, const int64_t* dims);

void info(int argc, char** argv);
void run(int argc, char** argv);
void train(int argc, char** argv);

}  // namespace cli
