// Runs a CUDA launch on the CPU, with a real thread for each thread of a block and several blocks
// at once. Only barriers and shuffles order those threads, so ThreadSanitizer sees a kernel's
// races.
#pragma once

#include <oneop/dtype.h>
#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <thread>

namespace oneop::cuda::simulator {

constexpr int kBlocks = 2;  // the size of the largest grid
constexpr int kBlockThreads = 256;
constexpr int kLanes = 32;

// Notices when no thread of a block can go on, which would otherwise hang. Its atomics are relaxed,
// so that they hide no race.
class DeadlockWatch {
 public:
  void reset() { counts_.store(0, std::memory_order_relaxed); }
  void waits() { add(1); }
  void released(int threads) { add(-threads); }
  void returns() { add(kReturned); }

 private:
  static constexpr int kReturned = 1 << 16;  // the threads that wait are counted below this

  void add(int change) {
    const int counts = counts_.fetch_add(change, std::memory_order_relaxed) + change;
    // A release may be counted before the waits that it ends, so `waiting` can be negative.
    const int returned = (counts + kReturned / 2) / kReturned;
    const int waiting = counts - returned * kReturned;
    if (waiting <= 0 || waiting + returned < kBlockThreads) return;
    std::fprintf(stderr, "oneop: %d threads wait at a barrier or shuffle that the others skip\n",
                 waiting);
    std::abort();
  }

  std::atomic<int> counts_{0};
};

// Successive rounds use different barriers. With one, a thread that was slow to wake would appear
// to follow all that a faster one had done before its next barrier, and their race would be missed.
class Barrier {
 public:
  explicit Barrier(int threads) : threads_(threads) {
    for (pthread_barrier_t& round : rounds_) pthread_barrier_init(&round, nullptr, threads);
  }
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() {
    for (pthread_barrier_t& round : rounds_) pthread_barrier_destroy(&round);
  }

  void wait(DeadlockWatch* watch = nullptr) {
    const int64_t arrival = arrivals_.fetch_add(1, std::memory_order_relaxed);
    if (watch != nullptr) {
      const bool is_last = arrival % threads_ == threads_ - 1;
      is_last ? watch->released(threads_ - 1) : watch->waits();
    }
    pthread_barrier_wait(&rounds_[arrival / threads_ % 2]);
  }

 private:
  int threads_;
  pthread_barrier_t rounds_[2];
  std::atomic<int64_t> arrivals_{0};
};

// The threads of one block. They wait for the next launch until the process ends.
class ThreadBlock {
 public:
  // What a simulated thread knows of itself.
  struct Thread {
    ThreadBlock* block;
    int index;
    unsigned shuffles;
  };
  static Thread& current() {
    static thread_local Thread thread;
    return thread;
  }

  ThreadBlock() {
    for (int index = 0; index < kBlockThreads; ++index) {
      std::thread([this, index] { serve(index); }).detach();
    }
  }

  void start(std::function<void()> kernel) {
    kernel_ = std::move(kernel);
    watch_.reset();
    launch_.wait();
  }
  void finish() { launch_.wait(); }

  void barrier() { barrier_.wait(&watch_); }

  // Gives `bits` to the other lanes of the calling thread's warp, and returns those of one of them.
  uint64_t shuffle(uint64_t bits, int from_lane) {
    Thread& thread = current();
    Warp& warp = warps_[thread.index / kLanes];
    uint64_t* lanes = warp.lanes[thread.shuffles++ % 2];
    lanes[thread.index % kLanes] = bits;
    warp.barrier.wait(&watch_);
    return lanes[from_lane];
  }

 private:
  struct Warp {
    Barrier barrier{kLanes};
    uint64_t lanes[2][kLanes];  // one lane may start a shuffle while another still reads the last
  };

  [[noreturn]] void serve(int index) {
    for (;;) {
      launch_.wait();
      current() = {this, index, 0};
      kernel_();
      watch_.returns();
      launch_.wait();
    }
  }

  std::function<void()> kernel_;
  Barrier launch_{kBlockThreads + 1}, barrier_{kBlockThreads};
  DeadlockWatch watch_;
  Warp warps_[kBlockThreads / kLanes];
};

// Calls kernel(block) in each thread of each of `grid` blocks, and waits for them.
inline void launch(int grid, const std::function<void(int)>& kernel) {
  static std::mutex one_at_a_time;
  static auto* const blocks = new ThreadBlock[kBlocks];  // its threads outlive main()
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  for (int block = 0; block < grid; ++block) blocks[block].start([&, block] { kernel(block); });
  for (int block = 0; block < grid; ++block) blocks[block].finish();
}

}  // namespace oneop::cuda::simulator
