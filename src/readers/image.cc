#include "readers/image.h"

#include <dlfcn.h>

#include <cstdlib>

#include "formats/file.h"
#include "readers/image_module.h"

namespace dlcore {
namespace {

// The module is never unloaded: OpenCV starts threads.
void* module_function(const char* module, const char* name) {
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&module_function), &self);
  const std::unique_ptr<char, void (*)(void*)> real(realpath(self.dli_fname, nullptr), std::free);
  const std::string library = real ? real.get() : self.dli_fname;
  const std::string path = library.substr(0, library.rfind('/') + 1) + "dlcore/" + module;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) fail(DLCORE_UNSUPPORTED, "cannot load the image module: ", dlerror());
  return function;
}

}  // namespace

Tensor read_image(const std::string& path, int channels, int height, int width) {
  const File file(path);
  if (std::string_view(DLCORE_OPENCV_VERSION).empty()) {
    fail(DLCORE_UNSUPPORTED, path, ": this build reads no images; configure it --with-opencv");
  }
  static const auto decode = reinterpret_cast<decltype(&dlcore_image_decode_1)>(
      module_function("image.so", "dlcore_image_decode_1"));
  const std::string bytes = file.head(file.size());
  Tensor image = {DLCORE_FLOAT32, {1, channels}, nullptr};
  const auto make_room = [](void* context, int rows, int columns) -> float* {
    Tensor& tensor = *static_cast<Tensor*>(context);
    try {
      tensor = Tensor::uninitialized(DLCORE_FLOAT32, {1, tensor.shape[1], rows, columns});
      return tensor.floats();
    } catch (const std::exception&) {
      return nullptr;
    }
  };
  dlcore_image_request request = {reinterpret_cast<const unsigned char*>(bytes.data()),
                                  bytes.size(),
                                  channels,
                                  height,
                                  width,
                                  &image,
                                  make_room,
                                  {}};
  if (!decode(&request)) fail(DLCORE_INVALID_TENSOR, path, ": ", request.error);
  return image;
}

}  // namespace dlcore
