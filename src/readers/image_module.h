// Between the library and its image module, dlcore/image.so beside it. OpenCV brings some 140
// libraries and a BLAS of its own, so it is loaded only when an image is.
#pragma once

#include "dlcore.h"

extern "C" {

struct dlcore_image_request {
  const unsigned char* file;
  size_t file_size;
  int channels;
  int height;  // 0 keeps the image's own
  int width;
  void* context;
  // Where to put the planes; null if there is no room.
  float* (*make_room)(void* context, int height, int width);
  char error[256];
};

// False, with `error` set, on failure. The name changes whenever the request does.
DLCORE_API bool dlcore_image_decode_1(dlcore_image_request* request);
}
