// The GPU. All work goes to the default stream, in order.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>

#include "cuda/device.h"

#if DLCORE_HAS_NVML
#include <nvml.h>
#endif

namespace dlcore {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

void check(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuDNN: ") + cudnnGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS: ") + cublasGetStatusString(status));
}

// Owns a handle that `create` makes and `destroy` ends.
template <class Handle, class Status>
std::unique_ptr<Handle, Status (*)(Handle*)> own(Status (*create)(Handle**),
                                                 Status (*destroy)(Handle*)) {
  Handle* handle = nullptr;
  check(create(&handle));
  return {handle, destroy};
}

template <class Handle>
using Cudnn = std::unique_ptr<Handle, cudnnStatus_t (*)(Handle*)>;

int narrow(int64_t size) { return static_cast<int>(size); }

// cuDNN takes two or three spatial axes, and has faster algorithms for two.
class Descriptors {
 public:
  using Sizes = std::vector<int>;

  explicit Descriptors(const WindowTask& task) : task_(task) {
    const Geometry::Axis& first = task.geometry.axes[0];
    spatial_ =
        first.input == 1 && first.output == 1 && first.kernel == 1 && first.before == 0 ? 2 : 3;
    describe(input.get(), sizes(&Geometry::Axis::input, {task.batch, task.groups * task.channels}));
    describe(output.get(), output_sizes());
  }

  void describe_convolution() {
    const Sizes shape =
        sizes(&Geometry::Axis::kernel, {task_.groups * task_.filters, task_.channels});
    check(cudnnSetFilterNdDescriptor(weights.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW,
                                     spatial_ + 2, shape.data()));
    check(cudnnSetConvolutionNdDescriptor(
        convolution.get(), spatial_, sizes(&Geometry::Axis::before).data(),
        sizes(&Geometry::Axis::stride).data(), sizes(&Geometry::Axis::dilation).data(),
        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(convolution.get(), narrow(task_.groups)));
    check(cudnnSetConvolutionMathType(convolution.get(), CUDNN_FMA_MATH));  // float32, not TF32
    Sizes derived(spatial_ + 2);
    check(cudnnGetConvolutionNdForwardOutputDim(convolution.get(), input.get(), weights.get(),
                                                spatial_ + 2, derived.data()));
    require_output(derived);
  }

  void describe_pooling(const Kernel& kernel) {
    const cudnnPoolingMode_t mode = kernel.kind == Kernel::Kind::kMaxPool ? CUDNN_POOLING_MAX
                                    : kernel.with_padding
                                        ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                        : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    check(cudnnSetPoolingNdDescriptor(pooling.get(), mode, CUDNN_NOT_PROPAGATE_NAN, spatial_,
                                      sizes(&Geometry::Axis::kernel).data(),
                                      sizes(&Geometry::Axis::before).data(),
                                      sizes(&Geometry::Axis::stride).data()));
    Sizes derived(spatial_ + 2);
    check(cudnnGetPoolingNdForwardOutputDim(pooling.get(), input.get(), spatial_ + 2,
                                            derived.data()));
    require_output(derived);
  }

  Cudnn<cudnnTensorStruct> input = own(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Cudnn<cudnnTensorStruct> output = own(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Cudnn<cudnnFilterStruct> weights = own(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  Cudnn<cudnnConvolutionStruct> convolution =
      own(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  Cudnn<cudnnPoolingStruct> pooling =
      own(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);

 private:
  Sizes sizes(int64_t Geometry::Axis::*member, std::initializer_list<int64_t> leading = {}) const {
    Sizes result;
    for (int64_t size : leading) result.push_back(narrow(size));
    for (int axis = 3 - spatial_; axis < 3; ++axis)
      result.push_back(narrow(task_.geometry.axes[axis].*member));
    return result;
  }

  Sizes output_sizes() const {
    return sizes(&Geometry::Axis::output, {task_.batch, task_.groups * task_.filters});
  }

  void require_output(const Sizes& derived) const {
    if (derived != output_sizes())
      throw std::runtime_error("cuDNN derives another output shape than dlcore");
  }

  static void describe(cudnnTensorDescriptor_t tensor, const Sizes& shape) {
    check(cudnnSetTensorNdDescriptorEx(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT,
                                       static_cast<int>(shape.size()), shape.data()));
  }

  const WindowTask& task_;
  int spatial_;
};

// The best of cuDNN's suggestions that gives the same result every time.
template <class Choice, class Suggest, class... Operands>
Choice choose_algorithm(Suggest suggest, Operands... operands) {
  constexpr int kMost = 16;
  constexpr size_t kMostWorkspace = size_t{1} << 30;
  Choice choices[kMost];
  int count = 0;
  check(suggest(operands..., kMost, &count, choices));
  const Choice* found = std::find_if(choices, choices + count, [](const Choice& choice) {
    return choice.status == CUDNN_STATUS_SUCCESS && choice.determinism == CUDNN_DETERMINISTIC &&
           choice.memory <= kMostWorkspace;
  });
  if (found == choices + count)
    throw std::runtime_error("cuDNN has no repeatable algorithm for this convolution");
  return *found;
}

class Gpu : public Device {
 public:
  Gpu() {
    // Keeps freed memory for the next run, where by default each copy to the host would return it.
    int device = 0;
    cudaMemPool_t pool = nullptr;
    uint64_t keep = UINT64_MAX;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetDefaultMemPool(&pool, device));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  }

  void* allocate(int64_t bytes) override {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, std::max<int64_t>(bytes, 1), nullptr));
    return memory;
  }

  void release(void* memory) noexcept override { cudaFreeAsync(memory, nullptr); }
  void copy(void* to, const void* from, int64_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }
  void launch(const Kernel& kernel) override {
    check(static_cast<cudaError_t>(launch_on_gpu(kernel)));
  }

  // cuBLAS is column-major, where the same memory holds the transposes: so b comes first.
  void multiply(const Product& p) override {
    const auto operation = [](const Matrix& matrix) {
      return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    check(cublasSgemm(cublas_.get(), operation(p.b), operation(p.a), narrow(p.columns),
                      narrow(p.rows), narrow(p.depth), &p.alpha, p.b.data, narrow(p.b.stride),
                      p.a.data, narrow(p.a.stride), &p.beta, p.result, narrow(p.result_stride)));
  }

  void convolve(const WindowTask& task, Unknown unknown, float* input, float* weights,
                float* output) override {
    Descriptors d(task);
    d.describe_convolution();
    cudnnHandle_t cudnn = cudnn_.get();
    cudnnTensorDescriptor_t x = d.input.get();
    cudnnTensorDescriptor_t y = d.output.get();
    cudnnFilterDescriptor_t w = d.weights.get();
    cudnnConvolutionDescriptor_t how = d.convolution.get();
    size_t bytes = 0;
    if (unknown == Unknown::kOutput) {
      const auto algorithm = choose_algorithm<cudnnConvolutionFwdAlgoPerf_t>(
                                 cudnnGetConvolutionForwardAlgorithm_v7, cudnn, x, w, how, y)
                                 .algo;
      check(cudnnGetConvolutionForwardWorkspaceSize(cudnn, x, w, how, y, algorithm, &bytes));
      check(cudnnConvolutionForward(cudnn, &kOne, x, input, w, weights, how, algorithm,
                                    scratch(bytes).get(), bytes, &kZero, y, output));
    } else if (unknown == Unknown::kInput) {
      const auto algorithm = choose_algorithm<cudnnConvolutionBwdDataAlgoPerf_t>(
                                 cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnn, w, y, how, x)
                                 .algo;
      check(cudnnGetConvolutionBackwardDataWorkspaceSize(cudnn, w, y, how, x, algorithm, &bytes));
      check(cudnnConvolutionBackwardData(cudnn, &kOne, w, weights, y, output, how, algorithm,
                                         scratch(bytes).get(), bytes, &kZero, x, input));
    } else {
      const auto algorithm = choose_algorithm<cudnnConvolutionBwdFilterAlgoPerf_t>(
                                 cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnn, x, y, how, w)
                                 .algo;
      check(cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnn, x, y, how, w, algorithm, &bytes));
      check(cudnnConvolutionBackwardFilter(cudnn, &kOne, x, input, y, output, how, algorithm,
                                           scratch(bytes).get(), bytes, &kZero, w, weights));
    }
  }

  void pool(const WindowTask& task, const Kernel& kernel) override {
    Descriptors d(task);
    d.describe_pooling(kernel);
    check(cudnnPoolingForward(cudnn_.get(), d.pooling.get(), &kOne, d.input.get(), kernel.a, &kZero,
                              d.output.get(), kernel.out));
  }

 private:
  // Freed in stream order, after the work that uses it.
  std::shared_ptr<void> scratch(size_t bytes) {
    return {allocate(static_cast<int64_t>(bytes)), [this](void* memory) { release(memory); }};
  }

  Cudnn<cudnnContext> cudnn_ = own(cudnnCreate, cudnnDestroy);
  std::unique_ptr<cublasContext, cublasStatus_t (*)(cublasContext*)> cublas_ =
      own(cublasCreate, cublasDestroy);
};

int count_gpus() {
  int driver = 0;
  int count = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0)
    throw std::runtime_error("no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
  check(cudaGetDeviceCount(&count));
  return count;
}

// NVML comes with the driver, so it is opened and never linked. Empty if it is absent.
std::vector<std::string> names_from_nvml() {
  std::vector<std::string> names;
#if DLCORE_HAS_NVML
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
#define NVML(name) reinterpret_cast<decltype(&(name))>(dlsym(nvml, #name))
  if (nvml == nullptr || NVML(nvmlInit_v2)() != NVML_SUCCESS) return names;
  nvmlDevice_t device = nullptr;
  char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE];
  while (NVML(nvmlDeviceGetHandleByIndex_v2)(names.size(), &device) == NVML_SUCCESS &&
         NVML(nvmlDeviceGetName)(device, name, sizeof name) == NVML_SUCCESS) {
    names.emplace_back(name);
  }
  NVML(nvmlShutdown)();
#endif
  return names;
}

std::string describe() {
  std::string text = std::to_string(count_gpus()) + " usable";
  for (const std::string& name : names_from_nvml()) text.append(", ").append(name);
  return text;
}

Device* open_first() {
  count_gpus();
  return new Gpu();
}

void check_descriptors(const WindowTask& task, const Kernel* pooling) {
  Descriptors descriptors(task);
  pooling != nullptr ? descriptors.describe_pooling(*pooling) : descriptors.describe_convolution();
}

}  // namespace
}  // namespace dlcore

const dlcore_cuda_functions dlcore_cuda_1 = {dlcore::open_first, dlcore::describe,
                                             dlcore::check_descriptors};
