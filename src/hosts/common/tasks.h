// Shares a kernel's tasks among the threads that a host lends.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace oneop::hosts {

using Task = void (*)(void* data, int64_t index);

// Each worker starts on its own share, where neighbouring tasks use neighbouring memory. Then it
// helps with the others, since tasks differ in cost and threads get interrupted.
class Tasks {
 public:
  Tasks(int64_t count, int64_t workers, Task task, void* data);

  // Runs tasks until none is left to start, and says how many it ran.
  int64_t drain(int64_t worker);

 private:
  static constexpr int64_t kMaxShares = 64;  // beyond that, several workers start on each
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  Share shares_[kMaxShares];
  int64_t share_count_;
  Task task_;
  void* data_;
};

// Has another thread call fn(data), at any later time. False means that none will.
using Schedule = std::function<bool(void (*fn)(void*), void* data)>;

// For a pool that can only schedule. The calling thread works too, and waits for no helper that has
// yet to start, so this finishes even if the pool is busy.
void run_with_helpers(int64_t count, int64_t threads, Task task, void* data,
                      const Schedule& schedule);

}  // namespace oneop::hosts
