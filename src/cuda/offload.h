// Runs a session's nodes on a device. A value stays there until a node that the device has no
// kernel for, or the caller, needs it; so any graph runs, with the rest of its nodes on the CPU.
#pragma once

#include "cuda/device.h"
#include "ops/operator.h"

namespace dlcore {

class Offload {
 public:
  Offload(std::unique_ptr<Device> device, size_t value_count)
      : device_(std::move(device)), resident_(value_count) {}

  static bool has_kernel(const Node& node);
  // Computes a call's declared outputs on the device; false if only the CPU can take this one.
  bool compute(const Call& call);
  // Gives a tensor that only the device holds its elements.
  void fetch(ValueId id, Tensor& tensor);
  void forget(ValueId id) { resident_[id].reset(); }

 private:
  friend class DeviceCall;
  std::shared_ptr<void> allocate(int64_t bytes);

  std::unique_ptr<Device> device_;
  std::vector<std::shared_ptr<void>> resident_;
};

}  // namespace dlcore
