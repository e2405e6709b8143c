// Checks a CUDA kernel against the BLAS that configure chose.
#include <cstdio>
#include <exception>
#include <numeric>

#include "saxpy.h"

#ifdef BUILDCFG_BLAS_MKL
#include <mkl.h>
#else
#include <cblas.h>
#endif

#ifdef HAVE_LZMA
#include <lzma.h>
#endif

int main() try {
  // Small whole numbers, so that both answers are exact.
  constexpr int kCount = 1000;
  std::vector<float> x(kCount);
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<float> ours(kCount, 1);
  std::vector<float> expected = ours;

  const std::string device = saxpy(2, x, ours);
  cblas_saxpy(kCount, 2, x.data(), 1, expected.data(), 1);
  std::printf("ran on %s\n%s BLAS\n", device.c_str(),
              ours == expected ? "same as" : "differs from");
#ifdef HAVE_LZMA
  const auto* bytes = reinterpret_cast<const uint8_t*>(ours.data());
  std::printf("checksum %08x\n", lzma_crc32(bytes, ours.size() * sizeof(float), 0));
#endif
  return ours == expected ? 0 : 1;
} catch (const std::exception& problem) {
  std::printf("CUDA failed: %s\n", problem.what());
  return 1;
}
