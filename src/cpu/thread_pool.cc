#include "cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "base/system.h"

namespace dlcore {
namespace {

// Loops follow each other within microseconds, far sooner than a sleeping thread wakes.
template <class Condition>
bool spin_until(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

}  // namespace

// Work stealing. Each thread starts on its own share of a loop, whose data is likely still in its
// cache from the last loop, and then takes from the others' shares. The caller waits only for tasks
// that have begun, so a descheduled worker delays nothing.
class ThreadPool::Workers {
 public:
  explicit Workers(int64_t size) : shares_(size) {}

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  void start() {
    for (int64_t worker = 1; worker < length(shares_); ++worker) {
      threads_.emplace_back([this, worker] { serve(worker); });
    }
  }

  bool in_loop() const { return in_loop_; }

  void run(int64_t count, const void* task, Invoke invoke) {
    in_loop_ = true;
    task_ = task;
    invoke_ = invoke;
    unfinished_ = count;
    const int64_t size = length(shares_);
    for (int64_t worker = 0; worker < size; ++worker) {
      shares_[worker].range = (count * (worker + 1) / size) << 32 | count * worker / size;
    }
    announce();
    work(0);
    while (!spin_until([&] { return unfinished_ == 0; })) std::this_thread::yield();
    in_loop_ = false;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  // The end and the next index share a word, so a late thread cannot mix two loops.
  struct alignas(64) Share {
    std::atomic<int64_t> range{0};

    // The owner takes from the front and helpers from the back; -1 when none is left.
    int64_t claim(bool owner) {
      int64_t seen = range;
      while (true) {
        const int64_t next = seen & 0xffffffff;
        const int64_t end = seen >> 32;
        if (next >= end) return -1;
        if (range.compare_exchange_weak(seen, owner ? seen + 1 : (end - 1) << 32 | next)) {
          return owner ? next : end - 1;
        }
      }
    }
  };

  void announce() {
    ++generation_;
    if (sleepers_ == 0) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    wake_.notify_all();
  }

  void serve(int64_t worker) {
    int64_t seen = 0;
    while (!stopping_) {
      const auto has_news = [&] { return generation_ != seen; };
      if (!spin_until(has_news)) {
        std::unique_lock<std::mutex> lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      seen = generation_;
      work(worker);
    }
  }

  void work(int64_t worker) {
    int64_t finished = 0;
    for (int64_t distance = 0; distance < length(shares_); ++distance) {
      Share& share = shares_[(worker + distance) % length(shares_)];
      for (int64_t index; (index = share.claim(distance == 0)) >= 0; ++finished) {
        try {
          invoke_(task_, index, worker);
        } catch (...) {
          const std::lock_guard<std::mutex> lock(mutex_);
          failure_ = std::current_exception();
        }
      }
    }
    unfinished_ -= finished;
  }

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  const void* task_ = nullptr;
  Invoke invoke_ = nullptr;
  bool in_loop_ = false;
  std::exception_ptr failure_;
  std::atomic<int64_t> unfinished_{0};
  std::atomic<int64_t> generation_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
};

ThreadPool::ThreadPool(int threads) : size_(threads > 0 ? threads : os::usable_cpus()) {
  if (size_ == 1) return;
  workers_ = std::make_unique<Workers>(size_);
  try {
    workers_->start();
  } catch (const std::system_error& error) {
    fail(DLCORE_OUT_OF_MEMORY, "cannot start ", size_, " threads: ", error.what());
  }
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, const void* task, Invoke invoke) {
  if (count > 1 && workers_ && !workers_->in_loop()) return workers_->run(count, task, invoke);
  for (int64_t index = 0; index < count; ++index) invoke(task, index, 0);
}

int64_t ThreadPool::count_parts(int64_t count, int64_t cost) const {
  constexpr int64_t kLeastElements = 8192;
  const int64_t worthwhile = count * std::min(cost, kLeastElements) / kLeastElements;
  return size_ == 1 ? 1 : std::clamp<int64_t>(worthwhile, 1, 4 * size_);
}

}  // namespace dlcore
