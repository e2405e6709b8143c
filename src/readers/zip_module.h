// Between the library and dlcore/zip.so. libzip brings a cryptography library and several codecs.
#pragma once

#include "dlcore.h"

extern "C" {

struct dlcore_zip_functions {
  // Null on failure, with a message in `error`.
  void* (*open)(const char* path, char* error, size_t error_size);
  // -1 if there is no such member.
  int64_t (*size_of)(void* archive, const char* member);
  // Null, or the reason for a failure.
  const char* (*read)(void* archive, const char* member, void* to, int64_t size);
  void (*close)(void* archive);
};

// The name changes whenever the table does.
DLCORE_API extern const dlcore_zip_functions dlcore_zip_1;
}
