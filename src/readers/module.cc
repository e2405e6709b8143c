#include "readers/module.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "graph/error.h"

namespace dlcore {
namespace {

// The variable is for `make check`, which runs before the modules are in their place.
std::string module_folder() {
  if (const char* given = secure_getenv("DLCORE_MODULE_DIR")) return given;
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&module_symbol), &self);
  const std::unique_ptr<char, void (*)(void*)> real(realpath(self.dli_fname, nullptr), std::free);
  const std::string library = real ? real.get() : self.dli_fname;
  return library.substr(0, library.rfind('/') + 1) + "dlcore";
}

}  // namespace

void* module_symbol(const char* name, const char* symbol) {
  const std::string path = join({module_folder(), "/", name, ".so"});
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* found = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (found == nullptr) fail(DLCORE_UNSUPPORTED, "cannot load the ", name, " module: ", dlerror());
  return found;
}

}  // namespace dlcore
