// Launching CUDA kernels, written so that the same bodies also run on the CPU under sanitizers.
#pragma once

#include <oneop/config.h>
#include <oneop/context.h>

#include <stdexcept>
#include <string>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace oneop::cuda {

constexpr int kThreads = 256;
// Enough to fill any GPU. With more work than this, each block takes several pieces in turn.
constexpr int64_t kMaxGrid = 65535;

// A block of kThreads threads, at work on piece `index` of a launch.
struct Block {
  int64_t index;

  // Calls fn(thread) in every thread. Nothing waits, so no later step may read its results.
  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
#ifdef __CUDA_ARCH__
    fn(static_cast<int>(threadIdx.x));
#else
    for (int thread = 0; thread < kThreads; ++thread) fn(thread);
#endif
  }

  // The same, then a barrier. What outlives a step belongs in the body's shared memory.
  template <class Fn>
  ONEOP_FN void step(const Fn& fn) const {
    each(fn);
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  // Leaves the sum of each row in its first column, always adding in the same order.
  template <class T, int kRows>
  ONEOP_FN void sum(T (&rows)[kRows][kThreads]) const {
    for (int half = kThreads / 2; half > 0; half /= 2) {
      step([&](int thread) {
        if (thread >= half) return;
        for (int row = 0; row < kRows; ++row) rows[row][thread] += rows[row][thread + half];
      });
    }
  }
};

namespace detail {

template <class Body, class = void>
struct Grid {
  static ONEOP_FN void run(const Body& body, int64_t first, int64_t stride, int64_t pieces) {
    for (int64_t piece = first; piece < pieces; piece += stride) body(Block{piece});
  }
};

template <class Body>
struct Grid<Body, std::void_t<typename Body::Shared>> {
  static ONEOP_FN void run(const Body& body, int64_t first, int64_t stride, int64_t pieces) {
#ifdef __CUDA_ARCH__
    __shared__ typename Body::Shared shared;
#else
    typename Body::Shared shared;
    memset(static_cast<void*>(&shared), 0xFF, sizeof shared);  // a GPU does not clear it either
#endif
    for (int64_t piece = first; piece < pieces; piece += stride) {
      body(Block{piece}, shared);
      Block{piece}.step([](int) {});  // the next piece reuses the memory
    }
  }
};

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kThreads)
    kernel(const __grid_constant__ Body body, int64_t pieces) {
  Grid<Body>::run(body, blockIdx.x, gridDim.x, pieces);
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}
#endif

template <class Fn>
struct PerThread {
  Fn fn;
  int64_t count;

  ONEOP_FN void operator()(const Block& block) const {
    block.each([&](int thread) {
      const int64_t i = block.index * kThreads + thread;
      if (i < count) fn(i);
    });
  }
};

}  // namespace detail

#if ONEOP_CUDA_KERNELS

// Queues body(block) for each of `pieces` blocks on the host's stream, or body(block, shared) if
// the body declares a type Shared. Graphs can capture it: it never waits, allocates or copies.
template <class Body>
void launch([[maybe_unused]] const Context& context, int64_t pieces, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>,
                "oneop: a CUDA kernel gets its operator by value, so use std::array in place of "
                "std::vector for its list attributes");
  if (pieces <= 0) return;
  const int64_t grid = min(pieces, kMaxGrid);
#ifdef __CUDACC__
  // This library has its own copy of the CUDA runtime, with its own idea of the current device.
  if (context.device_index() >= 0) detail::check(cudaSetDevice(context.device_index()));
  detail::kernel<<<static_cast<unsigned>(grid), kThreads, 0,
                   static_cast<cudaStream_t>(context.stream())>>>(body, pieces);
  detail::check(cudaGetLastError());
#else
  for (int64_t block = 0; block < grid; ++block) detail::Grid<Body>::run(body, block, grid, pieces);
#endif
}

// Queues fn(i) for each i in [0, count), one thread for each.
template <class Fn>
void for_each(const Context& context, int64_t count, const Fn& fn) {
  launch(context, ceil_div(count, kThreads), detail::PerThread<Fn>{fn, count});
}

#endif

}  // namespace oneop::cuda
