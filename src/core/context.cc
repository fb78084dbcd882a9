// Divides a loop among the host's threads, and keeps exceptions out of the host's pool.
#include <oneop/context.h>

#include <atomic>
#include <exception>
#include <stdexcept>

namespace oneop {

void Context::for_each_chunk(int64_t count, int64_t chunk, const void* callable,
                             void (*call)(const void*, int64_t, int64_t)) const {
  if (count <= 0) return;
  chunk = clamp<int64_t>(chunk, 1, count);
  const auto run = [&](int64_t i) { call(callable, i * chunk, min(count, (i + 1) * chunk)); };
  const int64_t chunks = ceil_div(count, chunk);
  if (chunks == 1 || raw_.parallel_for == nullptr) {
    for (int64_t i = 0; i < chunks; ++i) run(i);
    return;
  }

  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  auto guarded = [&](int64_t i) noexcept {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      run(i);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto task = [](void* data, int64_t i) { (*static_cast<decltype(guarded)*>(data))(i); };
  if (raw_.parallel_for(raw_.pool, chunks, task, &guarded) != 0) {
    throw std::runtime_error("the host's thread pool failed");
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace oneop
