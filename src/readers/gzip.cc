#include "readers/gzip.h"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "base/system.h"
#include "readers/dataset.h"

namespace dlcore {

std::unique_ptr<File> open_unpacked(const std::string& path) {
  constexpr int kChunk = 1 << 16;
  auto file = std::make_unique<File>(path);
  if (file->head(2) != "\x1f\x8b") return file;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> packed(gzdopen(os::open_for_reading(path), "rb"),
                                                          gzclose);
  if (!packed) fail(DLCORE_IO_ERROR, path, ": ", std::strerror(errno));
  auto unpacked = std::make_unique<File>(File::Temporary{path});
  std::vector<char> chunk(kChunk);
  for (int count; (count = gzread(packed.get(), chunk.data(), kChunk)) > 0;)
    unpacked->append(chunk.data(), count);
  int status = Z_OK;
  gzerror(packed.get(), &status);
  require_data(status == Z_OK, path, ": the gzip file is damaged or incomplete");
  return unpacked;
}

}  // namespace dlcore
