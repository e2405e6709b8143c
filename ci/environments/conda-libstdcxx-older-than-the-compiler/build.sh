. "$SRC/../common.sh"
conda_environment libstdcxx-ng=11.2.0
project waiter
extension waiter native.cc
native_module >waiter/native.cc <<'END'
#include <condition_variable>
static void start() {
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  if (!Py_IsInitialized()) std::condition_variable().wait(lock);
}
END
build waiter
