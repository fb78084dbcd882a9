// The threads of a host that has none to lend.
#include "pool.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "../common/platform.h"

namespace oneop::hosts::numpy {
namespace {

// Jobs for each helper. A short call often ends before its helper wakes, and leaves a job with
// nothing to do. Those must not cost the next call its threads.
constexpr size_t kMostWaiting = 256;

// It is never destroyed, so that its threads may sleep through the end of the process.
class Pool {
 public:
  // A child has none of its parent's threads, and may have a lock that one of them held.
  static Pool& get() {
    static Pool* pool = [] {
      after_fork([] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  bool schedule(void (*fn)(void*), void* data, size_t helpers) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (jobs_.size() >= kMostWaiting * helpers) return false;  // other callers keep them all busy
    try {
      for (; started_ < helpers; ++started_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      if (started_ == 0) return false;
    }
    jobs_.push_back({fn, data});
    posted_.notify_one();
    return true;
  }

 private:
  struct Job {
    void (*fn)(void*);
    void* data;
  };

  [[noreturn]] void serve() {
    for (;;) {
      std::unique_lock<std::mutex> lock(mutex_);
      posted_.wait(lock, [&] { return !jobs_.empty(); });
      const Job job = jobs_.front();
      jobs_.pop_front();
      lock.unlock();
      job.fn(job.data);
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Job> jobs_;
  size_t started_ = 0;
};

}  // namespace

int32_t parallel_for(void* threads, int64_t count, Task task, void* data) {
  const int32_t allowed = *static_cast<const int32_t*>(threads);
  run_with_helpers(count, allowed, task, data, [&](void (*fn)(void*), void* job) {
    return Pool::get().schedule(fn, job, static_cast<size_t>(allowed - 1));
  });
  return 0;
}

}  // namespace oneop::hosts::numpy
