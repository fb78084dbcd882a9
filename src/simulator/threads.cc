// Plain threads for the build that runs under ThreadSanitizer. Python's own would all take its one
// lock, which orders them, and so hides their races.
#include <oneop/table.h>

#include <thread>
#include <vector>

// OneopContext's parallel_for. Neighbouring tasks go to different threads.
extern "C" ONEOP_EXPORT int32_t oneop_simulator_parallel_for(void* /*pool*/, int64_t count,
                                                             void (*task)(void*, int64_t),
                                                             void* data) {
  constexpr int64_t kThreads = 5;
  std::vector<std::thread> threads;
  for (int64_t first = 0; first < kThreads && first < count; ++first) {
    threads.emplace_back([=] {
      for (int64_t i = first; i < count; i += kThreads) task(data, i);
    });
  }
  for (std::thread& thread : threads) thread.join();
  return 0;
}

// Makes two calls at once, as a server's threads do. Returns the status of the first.
extern "C" ONEOP_EXPORT int32_t oneop_simulator_run_both(int32_t (*run)(OneopCall*),
                                                         OneopCall* first, OneopCall* second) {
  std::thread other(run, second);
  const int32_t status = run(first);
  other.join();
  return status;
}
