// Shares a kernel's tasks among the threads that a host lends.
#include "tasks.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace oneop::hosts {
namespace {

// A late helper may outlive the call, so each one owns this jointly.
struct Progress {
  Tasks tasks;
  std::atomic<int64_t> arrivals{0};
  std::mutex mutex;
  std::condition_variable finished;
  int64_t unfinished;

  Progress(int64_t count, int64_t workers, Task task, void* data)
      : tasks(count, workers, task, data), unfinished(count) {}

  void work(int64_t worker) {
    const int64_t done = tasks.drain(worker);
    const std::lock_guard<std::mutex> lock(mutex);
    unfinished -= done;
    if (unfinished == 0) finished.notify_one();
  }
};

void help(void* data) {
  const std::unique_ptr<std::shared_ptr<Progress>> progress(
      static_cast<std::shared_ptr<Progress>*>(data));
  (*progress)->work(++(*progress)->arrivals);
}

}  // namespace

Tasks::Tasks(int64_t count, int64_t workers, Task task, void* data)
    : share_count_(std::min(workers, kMaxShares)), task_(task), data_(data) {
  for (int64_t i = 0; i < share_count_; ++i) {
    shares_[i].next.store(count * i / share_count_, std::memory_order_relaxed);
    shares_[i].end = count * (i + 1) / share_count_;
  }
}

int64_t Tasks::drain(int64_t worker) {
  int64_t done = 0;
  for (int64_t turn = 0; turn < share_count_; ++turn) {
    Share& share = shares_[(worker + turn) % share_count_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t i = share.next++;
      if (i < share.end) {
        task_(data_, i);
        ++done;
      }
    }
  }
  return done;
}

void run_with_helpers(int64_t count, int64_t threads, Task task, void* data,
                      const Schedule& schedule) {
  const int64_t workers = std::max<int64_t>(std::min(count, threads), 1);
  const auto progress = std::make_shared<Progress>(count, workers, task, data);
  for (int64_t helper = 1; helper < workers; ++helper) {
    auto* share = new std::shared_ptr<Progress>(progress);
    if (!schedule(help, share)) delete share;
  }
  progress->work(0);
  std::unique_lock<std::mutex> lock(progress->mutex);
  progress->finished.wait(lock, [&] { return progress->unfinished == 0; });
}

}  // namespace oneop::hosts
