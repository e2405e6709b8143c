// What a GPU does for the library. dlcore/cuda.so implements it with cuDNN, cuBLAS and kernel.h, so
// that the library itself needs none of them and starts on a machine with no driver.
#pragma once

#include <string>

#include "cpu/blas.h"
#include "cuda/kernel.h"

namespace dlcore {

// A convolution or pooling whose padding before each axis also serves after it, as cuDNN needs.
struct WindowTask {
  Geometry geometry;
  int64_t batch, groups, channels, filters;  // channels and filters in each group
};

// Which of a convolution's three tensors is computed from the other two.
enum class Unknown { kOutput, kInput, kWeights };

// Pointers are to the device's memory. Failures are std::runtime_error.
class Device {
 public:
  virtual ~Device() = default;
  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  // Between the host and the device, either way; it waits for earlier work.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void launch(const Kernel& kernel) = 0;
  virtual void multiply(const Product& product) = 0;
  virtual void convolve(const WindowTask& task, Unknown unknown, float* input, float* weights,
                        float* output) = 0;
  // `kernel` is a pooling without indices, which the task describes too.
  virtual void pool(const WindowTask& task, const Kernel& kernel) = 0;
};

// Everything in the host's memory and on its CPU. With the CUDA module, it also has cuDNN check
// each descriptor.
std::unique_ptr<Device> simulate_device();
// Fails with the reason if there is no usable GPU.
std::unique_ptr<Device> open_gpu();
// The GPUs by name, or why there are none.
std::string describe_gpus();

// In kernels.cu; returns a cudaError_t.
int launch_on_gpu(const Kernel& kernel);

}  // namespace dlcore

// The module is built with the library and by the same compiler, so C++ types may cross.
struct dlcore_cuda_functions {
  dlcore::Device* (*open)();
  std::string (*describe)();
  // Throws unless cuDNN derives the task's output shape from its descriptors. Needs no GPU.
  void (*check_descriptors)(const dlcore::WindowTask& task, const dlcore::Kernel* pooling);
};
extern "C" DLCORE_API const dlcore_cuda_functions dlcore_cuda_1;
