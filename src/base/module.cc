#include "base/module.h"

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/error.h"

namespace dlcore {

#ifdef _WIN32

void* module_symbol(const char* name, const char*) {
  fail(DLCORE_UNSUPPORTED, "dlcore for Windows has no ", name, " module");
}

#else

namespace {

namespace fs = std::filesystem;

// `make check` sets the variable, because it runs before the modules are in place.
std::string module_folder() {
  if (const char* given = secure_getenv("DLCORE_MODULE_DIR")) return given;
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&module_symbol), &self);
  std::error_code error;
  const fs::path real = fs::canonical(self.dli_fname, error);
  fs::path library = error ? fs::path(self.dli_fname) : real;
  return library.replace_filename("dlcore");
}

}  // namespace

void* module_symbol(const char* name, const char* symbol) {
  const std::string path = join({module_folder(), "/", name, ".so"});
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* found = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (found == nullptr) fail(DLCORE_UNSUPPORTED, "cannot load the ", name, " module: ", dlerror());
  return found;
}

#endif

}  // namespace dlcore
