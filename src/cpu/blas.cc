#include "cpu/blas.h"

#include <algorithm>
#include <mutex>

#if defined(BUILDCFG_BLAS_MKL)
#include <mkl_cblas.h>
#include <mkl_service.h>
#elif defined(BUILDCFG_BLAS_OPENBLAS)
#include <cblas.h>
#else
#define DLCORE_NO_BLAS
#include "cpu/own_product.h"
#endif

namespace dlcore {

#ifndef DLCORE_NO_BLAS
namespace {

int narrow(int64_t size) { return static_cast<int>(size); }

void call_blas(const Product& p) {
  if (p.rows == 1 && p.depth > 0) {
    // sgemm would copy all of b to use each element once.
    const bool by_rows = p.b.transposed;
    cblas_sgemv(CblasRowMajor, by_rows ? CblasNoTrans : CblasTrans,
                narrow(by_rows ? p.columns : p.depth), narrow(by_rows ? p.depth : p.columns),
                p.alpha, p.b.data, narrow(p.b.stride), p.a.data,
                p.a.transposed ? narrow(p.a.stride) : 1, p.beta, p.result, 1);
    return;
  }
  cblas_sgemm(CblasRowMajor, p.a.transposed ? CblasTrans : CblasNoTrans,
              p.b.transposed ? CblasTrans : CblasNoTrans, narrow(p.rows), narrow(p.columns),
              narrow(p.depth), p.alpha, p.a.data, std::max(narrow(p.a.stride), 1), p.b.data,
              std::max(narrow(p.b.stride), 1), p.beta, p.result, narrow(p.result_stride));
}

}  // namespace
#endif

#if defined(DLCORE_NO_BLAS)

SerialBlas::SerialBlas() = default;
SerialBlas::~SerialBlas() = default;

std::string blas_version() { return "none"; }

#elif defined(BUILDCFG_BLAS_MKL)

// MKL has a thread count for each thread, so each call sets it and nothing is shared.
SerialBlas::SerialBlas() = default;
SerialBlas::~SerialBlas() = default;

std::string blas_version() {
  MKLVersion version;
  mkl_get_version(&version);
  return join({"MKL ", version.MajorVersion, ".", version.UpdateVersion});
}

#else

// OpenBLAS has one thread count for the process. The last run to end gives the host its own back.
namespace {
std::mutex setting_mutex;
int serial_users = 0;
int host_threads = 1;
}  // namespace

SerialBlas::SerialBlas() {
  const std::lock_guard<std::mutex> lock(setting_mutex);
  if (serial_users++ > 0) return;
  host_threads = openblas_get_num_threads();
  if (host_threads != 1) openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::lock_guard<std::mutex> lock(setting_mutex);
  if (--serial_users == 0 && host_threads != 1) openblas_set_num_threads(host_threads);
}

std::string blas_version() {
  const std::string config = openblas_get_config();  // "OpenBLAS 0.3.21 DYNAMIC_ARCH ..."
  const size_t version_end = config.find(' ', config.find(' ') + 1);
  return join({config.substr(0, version_end), " (", openblas_get_corename(), ")"});
}

#endif

void multiply(const Product& product) {
  if (product.rows == 0 || product.columns == 0) return;
  // Some releases scale the old result by a zero beta in sgemv, which keeps a stale NaN.
  if (product.rows == 1 && product.beta == 0) std::fill_n(product.result, product.columns, 0.0F);
#if defined(DLCORE_NO_BLAS)
  multiply_without_blas(product);
#elif defined(BUILDCFG_BLAS_MKL)
  const int host_threads = mkl_set_num_threads_local(1);
  call_blas(product);
  mkl_set_num_threads_local(host_threads);
#else
  call_blas(product);
#endif
}

void multiply(const Product& product, ThreadPool& threads) {
  constexpr int64_t kLeastWork = 1 << 17;
  constexpr int64_t kAlignment = 16;
  const bool by_rows = product.rows > product.columns;
  const int64_t size = by_rows ? product.rows : product.columns;
  if (size == 0) return;
  const int64_t work = product.rows * product.columns * product.depth;
  const int64_t parts = std::clamp<int64_t>(work / kLeastWork, 1, threads.size());
  const int64_t slice = ceil_div(ceil_div(size, parts), kAlignment) * kAlignment;
  threads.for_each(ceil_div(size, slice), [&](int64_t index, int64_t) {
    const int64_t first = index * slice;
    Product part = product;
    if (by_rows) {
      part.rows = std::min(slice, size - first);
      part.a.data += first * (part.a.transposed ? 1 : part.a.stride);
      part.result += first * part.result_stride;
    } else {
      part.columns = std::min(slice, size - first);
      part.b.data += first * (part.b.transposed ? part.b.stride : 1);
      part.result += first;
    }
    multiply(part);
  });
}

}  // namespace dlcore
