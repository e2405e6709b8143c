#include "readers/zip_module.h"

#include <zip.h>

#include <cstdio>

namespace {

void* open_archive(const char* path, char* error, size_t error_size) {
  int code = 0;
  zip_t* archive = zip_open(path, ZIP_RDONLY, &code);
  if (archive != nullptr) return archive;
  zip_error_t details;
  zip_error_init_with_code(&details, code);
  std::snprintf(error, error_size, "%s", zip_error_strerror(&details));
  zip_error_fini(&details);
  return nullptr;
}

int64_t size_of(void* archive, const char* member) {
  zip_stat_t facts;
  return zip_stat(static_cast<zip_t*>(archive), member, 0, &facts) == 0
             ? static_cast<int64_t>(facts.size)
             : -1;
}

const char* read_member(void* archive, const char* member, void* to, int64_t size) {
  zip_file_t* file = zip_fopen(static_cast<zip_t*>(archive), member, 0);
  if (file == nullptr) return zip_strerror(static_cast<zip_t*>(archive));
  char beyond = 0;  // libzip compares the checksum when a read reaches the end
  const bool whole = zip_fread(file, to, size) == size && zip_fread(file, &beyond, 1) == 0;
  zip_fclose(file);
  return whole ? nullptr : "it is damaged";
}

void close_archive(void* archive) { zip_discard(static_cast<zip_t*>(archive)); }

}  // namespace

const dlcore_zip_functions dlcore_zip_1 = {open_archive, size_of, read_member, close_archive};
