#include "cuda/device.h"

#include <algorithm>
#include <cstring>

#include "cpu/convolution.h"
#include "readers/module.h"

namespace dlcore {
namespace {

const dlcore_cuda_functions& cuda_module() {
  if (!DLCORE_HAS_CUDA)
    fail(DLCORE_UNSUPPORTED,
         "this build has no CUDA backend; configure it --with-cuda --with-cudnn --with-cublas");
  static const void* const functions = module_symbol("cuda", "dlcore_cuda_1");
  return *static_cast<const dlcore_cuda_functions*>(functions);
}

class SimulatedDevice : public Device {
 public:
  // Fresh memory holds NaNs, so that reading what nothing wrote shows.
  void* allocate(int64_t bytes) override { return std::memset(::operator new(bytes), 0xff, bytes); }
  void release(void* memory) noexcept override { ::operator delete(memory); }
  void copy(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void multiply(const Product& product) override { dlcore::multiply(product); }

  // Backwards, since a GPU promises no order.
  void launch(const Kernel& kernel) override {
    for (int64_t i = kernel.count - 1; i >= 0; --i) kernel.compute(i);
  }

  void convolve(const WindowTask& task, Unknown unknown, float* input, float* weights,
                float* output) override {
    if (DLCORE_HAS_CUDA) cuda_module().check_descriptors(task, nullptr);
    Convolution conv = {{}, task.batch, task.groups, task.channels, task.filters};
    for (const Geometry::Axis& a : task.geometry.axes) {
      conv.window.axes.push_back(
          {a.input, a.output, a.kernel, a.stride, a.dilation, a.before, a.before});
    }
    const int64_t slabs = task.batch * task.groups;
    if (unknown == Unknown::kOutput) {
      std::fill_n(output, slabs * task.filters * task.geometry.outputs(), 0.0F);
      convolve_im2col(conv, input, weights, output, workspace_);
    } else if (unknown == Unknown::kInput) {
      std::fill_n(input, slabs * task.channels * task.geometry.inputs(), 0.0F);
      convolve_col2im(conv, output, weights, input, workspace_);
    } else {
      std::fill_n(weights, task.groups * task.filters * task.channels * task.geometry.taps(), 0.0F);
      correlate_im2col(conv, input, output, weights, workspace_);
    }
  }

  void pool(const WindowTask& task, const Kernel& kernel) override {
    if (DLCORE_HAS_CUDA) cuda_module().check_descriptors(task, &kernel);
    launch(kernel);
  }

 private:
  Workspace workspace_{1};
};

}  // namespace

std::unique_ptr<Device> simulate_device() { return std::make_unique<SimulatedDevice>(); }

std::unique_ptr<Device> open_gpu() {
  try {
    return std::unique_ptr<Device>(cuda_module().open());
  } catch (const std::runtime_error& error) {
    fail(DLCORE_UNSUPPORTED, "cannot run on CUDA: ", error.what());
  }
}

std::string describe_gpus() {
  try {
    return cuda_module().describe();
  } catch (const std::runtime_error& error) {
    return join({"none: ", error.what()});
  }
}

}  // namespace dlcore
