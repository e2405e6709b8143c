// What kernels run on: one session's threads and its reusable memory.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "graph/tensor.h"

namespace dlcore {

// Hands out the smallest idle buffer that fits, so a repeated run allocates no tensor memory and
// keeps writing to lines that are still in cache. A buffer is idle when no tensor refers to it.
class BufferPool {
 public:
  Tensor take(Type type, Shape shape);
  Tensor floats(Shape shape) { return take(DLCORE_FLOAT32, std::move(shape)); }
  // Whether `tensor` is the only user of one of this pool's buffers.
  bool has_sole_user(const Tensor& tensor) const;
  // Frees the buffers that nothing took since the last call.
  void trim();

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    int64_t bytes;
    bool taken;
  };
  std::vector<Buffer> buffers_;
};

class ThreadPool {
 public:
  // `threads` counts the caller; 0 means one for each usable CPU.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int64_t size() const { return size_; }

  // Calls `task(index, worker)` for each index below `count`. Calls that overlap in time have
  // different workers, each below size(). Tasks must not use the BufferPool. Inside a task, a
  // nested loop runs on the calling thread.
  template <class Task>
  void for_each(int64_t count, const Task& task) {
    run(count, &task, [](const void* erased, int64_t index, int64_t worker) {
      (*static_cast<const Task*>(erased))(index, worker);
    });
  }

  // Covers [0, count) with calls of `task(first, end)`. `cost` is about the number of elements
  // that one index touches: little work is not worth sharing.
  template <class Task>
  void for_ranges(int64_t count, int64_t cost, const Task& task) {
    const int64_t parts = count_parts(count, cost);
    for_each(parts, [&](int64_t part, int64_t) {
      task(count * part / parts, count * (part + 1) / parts);
    });
  }

 private:
  using Invoke = void (*)(const void* task, int64_t index, int64_t worker);
  class Workers;

  void run(int64_t count, const void* task, Invoke invoke);
  int64_t count_parts(int64_t count, int64_t cost) const;

  int64_t size_;
  std::unique_ptr<Workers> workers_;  // null for one thread
};

struct Workspace {
  explicit Workspace(int thread_count) : threads(thread_count) {}
  ThreadPool threads;
  BufferPool buffers;
};

}  // namespace dlcore
