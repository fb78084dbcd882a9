// What the host lends to a kernel: its threads, its CUDA stream and scratch memory.
#pragma once

#include <oneop/c_api.h>
#include <oneop/math.h>

#include <vector>

namespace oneop {

class Context {
 public:
  explicit Context(const OneopContext& raw) : raw_(raw) {}

  bool on_cuda() const { return raw_.device == ONEOP_CUDA; }
  int device_index() const { return raw_.device_index; }
  // The cudaStream_t on which to launch.
  void* stream() const { return raw_.stream; }
  // Whether the user asked for the same bits on every run.
  bool deterministic() const { return raw_.deterministic != 0; }

  // False if parallel_for() runs everything on the calling thread. In workspace() it is true.
  bool has_threads() const { return raw_.parallel_for != nullptr; }

  // The bytes that the operator's workspace() asked for, on the kernel's device, uninitialised.
  template <class T>
  T* workspace() const {
    return static_cast<T*>(raw_.workspace);
  }

  // Calls fn(begin, end) on the host's threads for each chunk of `chunk` items in [0, count). The
  // chunks do not depend on the thread count. An exception from fn reaches the caller.
  template <class Fn>
  void parallel_for(int64_t count, int64_t chunk, const Fn& fn) const {
    for_each_chunk(count, chunk, &fn, [](const void* callable, int64_t begin, int64_t end) {
      (*static_cast<const Fn*>(callable))(begin, end);
    });
  }

  // The sum of fn(begin, end) over those chunks, added in order: the same at any thread count.
  template <class Fn>
  auto reduce(int64_t count, int64_t chunk, const Fn& fn) const {
    using Sum = decltype(fn(int64_t{}, int64_t{}));
    chunk = max<int64_t>(chunk, 1);
    std::vector<Sum> parts(static_cast<size_t>(ceil_div(count, chunk)));
    parallel_for(count, chunk, [&](int64_t begin, int64_t end) {
      parts[static_cast<size_t>(begin / chunk)] = fn(begin, end);
    });
    Sum total{};
    for (const Sum& part : parts) total += part;
    return total;
  }

 private:
  void for_each_chunk(int64_t count, int64_t chunk, const void* callable,
                      void (*call)(const void*, int64_t, int64_t)) const;

  OneopContext raw_;
};

}  // namespace oneop
