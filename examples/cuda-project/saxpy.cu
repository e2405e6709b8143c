#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>

#include "saxpy.h"

namespace {

constexpr unsigned kBlockSize = 256;

__host__ __device__ void update(size_t i, float a, const float* x, float* y) { y[i] += a * x[i]; }

__global__ void kernel(size_t count, float a, const float* x, float* y) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) update(i, a, x, y);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using DeviceArray = std::unique_ptr<float, cudaError_t (*)(void*)>;

DeviceArray upload(const std::vector<float>& values) {
  const size_t bytes = values.size() * sizeof(float);
  float* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  DeviceArray array(memory, cudaFree);
  check(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice));
  return array;
}

}  // namespace

std::string saxpy(float a, const std::vector<float>& x, std::vector<float>& y) {
  int devices = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    for (size_t i = 0; i < y.size(); ++i) update(i, a, x.data(), y.data());
    return std::string("the CPU (") + cudaGetErrorString(status) + ")";
  }
  const DeviceArray device_x = upload(x), device_y = upload(y);
  const auto blocks = static_cast<unsigned>((y.size() + kBlockSize - 1) / kBlockSize);
  kernel<<<blocks, kBlockSize>>>(y.size(), a, device_x.get(), device_y.get());
  check(cudaGetLastError());
  check(cudaMemcpy(y.data(), device_y.get(), y.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return "the GPU";
}
