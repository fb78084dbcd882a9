// Launching CUDA kernels, written so that the same bodies also run in a simulator on the CPU.
#pragma once

#include <oneop/config.h>
#include <oneop/context.h>

#include <stdexcept>
#include <string>
#include <string_view>

#if defined(__CUDACC__)
#include <oneop/detail/cuda_runtime.h>
#elif defined(ONEOP_EMULATE_CUDA)
#include <oneop/detail/simulator.h>
#endif

namespace oneop::cuda {

constexpr int kThreads = 256;  // in a block
constexpr int kLanes = 32;     // in a warp
constexpr int kWarps = kThreads / kLanes;
// More pieces than this take several grids. A loop in the kernel would cost each thread registers.
constexpr int64_t kMaxGrid = 1 << 18;

// The functions down to Block are for the body of a launch(). Elsewhere they have no meaning.

// The calling thread's number in its block.
ONEOP_FN int thread_index() {
#if defined(__CUDA_ARCH__)
  return static_cast<int>(threadIdx.x);
#elif defined(ONEOP_EMULATE_CUDA)
  return simulator::ThreadBlock::current().index;
#else
  return 0;
#endif
}

// Its number in its warp, and that warp's number in the block.
ONEOP_FN int lane_index() { return thread_index() & (kLanes - 1); }
ONEOP_FN int warp_index() {
  return static_cast<int>(static_cast<unsigned>(thread_index()) / kLanes);
}

// Waits for all the block's threads, and makes their writes visible.
ONEOP_FN void sync_block() {
#if defined(__CUDA_ARCH__)
  __syncthreads();
#elif defined(ONEOP_EMULATE_CUDA)
  simulator::ThreadBlock::current().block->barrier();
#endif
}

// The `value` of the lane whose number differs from the caller's by the bits of `mask`. All the
// lanes of a warp must call it.
template <class T>
ONEOP_FN T shuffle_xor(T value, [[maybe_unused]] int mask) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "oneop: shuffle a 32-bit or 64-bit number");
#if defined(__CUDA_ARCH__)
  return __shfl_xor_sync(~0U, value, mask);
#elif defined(ONEOP_EMULATE_CUDA)
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return bit_cast<T>(static_cast<Bits>(simulator::ThreadBlock::current().block->shuffle(
      bit_cast<Bits>(value), (thread_index() ^ mask) % kLanes)));
#else
  return value;
#endif
}

// Waits for all the lanes of the caller's warp, and makes their writes visible.
ONEOP_FN void sync_warp() {
#ifdef __CUDA_ARCH__
  __syncwarp();
#else
  shuffle_xor(0, 0);
#endif
}

// Gives every lane of a warp the sum of their values, always added in the same order.
template <class T>
ONEOP_FN T warp_sum(T value) {
  ONEOP_UNROLL
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
  return value;
}

// A block of kThreads threads, at work on piece `index` of a launch.
struct Block {
  int64_t index;

  // Calls fn(thread) in every thread. Nothing waits, so no later step may read its results.
  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
    fn(thread_index());
#else
    for (int thread = 0; thread < kThreads; ++thread) fn(thread);
#endif
  }

  // The same, then a barrier. What another thread is to read belongs in the body's shared memory.
  template <class Fn>
  ONEOP_FN void step(const Fn& fn) const {
    each(fn);
    sync_block();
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
constexpr bool has_shared = false;
template <class Body>
inline constexpr bool has_shared<Body, std::void_t<typename Body::Shared>> = true;

template <class Body, class = void>
constexpr int resident_blocks = 0;  // leaves the choice to the compiler
template <class Body>
inline constexpr int resident_blocks<Body, std::void_t<decltype(Body::kResidentBlocks)>> =
    Body::kResidentBlocks;

template <class Fn>
struct PerThread {
  Fn fn;
  int64_t count;

  ONEOP_FN void operator()(const Block& block) const {
    const int64_t i = block.index * kThreads + thread_index();
    if (i < count) fn(i);
  }
};

#if ONEOP_CUDA_KERNELS

// Whether T is, or is made from, the type of a lambda, which nvcc refuses as a kernel's argument.
// Only its name tells, as GCC, Clang or nvcc spells it.
template <class T>
constexpr bool involves_closure() {
  constexpr std::string_view kName = __PRETTY_FUNCTION__;
  constexpr size_t kNowhere = std::string_view::npos;
  return kName.find("<lambda(") != kNowhere || kName.find("(lambda at ") != kNowhere ||
         kName.find("lambda [") != kNowhere;
}

#endif

#if defined(__CUDACC__)

template <class Body>
__global__ void __launch_bounds__(kThreads, resident_blocks<Body>)
    kernel(const __grid_constant__ Body body, int64_t first) {
  if constexpr (has_shared<Body>) {
    __shared__ typename Body::Shared shared;
    body(Block{first + blockIdx.x}, shared);
  } else {
    body(Block{first + blockIdx.x});
  }
}

template <class Body>
void start(const Context& context, int64_t pieces, const Body& body) {
  select_device(context);
  for (int64_t first = 0; first < pieces; first += kMaxGrid) {
    const auto grid = static_cast<unsigned>(min(pieces - first, kMaxGrid));
    kernel<<<grid, kThreads, 0, stream(context)>>>(body, first);
    check(cudaGetLastError());
  }
}

#elif defined(ONEOP_EMULATE_CUDA)

static_assert(simulator::kBlockThreads == kThreads && simulator::kLanes == kLanes);

template <class Body>
void start(const Context& /*context*/, int64_t pieces, const Body& body) {
  const auto grid = static_cast<int>(min<int64_t>(pieces, simulator::kBlocks));
  if constexpr (has_shared<Body>) {
    struct Memory {
      typename Body::Shared shared;
    };
    // Apart, so that AddressSanitizer knows the bounds of each.
    std::vector<std::vector<Memory>> memory(grid, std::vector<Memory>(1));
    simulator::launch(grid, [&](int block) {
      auto& shared = memory[block][0].shared;
      for (int64_t piece = block; piece < pieces; piece += grid) {
        if (piece != block) sync_block();
        // A GPU does not clear it. These bytes are NaN in every floating-point type.
        if (thread_index() == 0) memset(static_cast<void*>(&shared), 0xFF, sizeof shared);
        sync_block();
        body(Block{piece}, shared);
      }
    });
  } else {
    simulator::launch(grid, [&](int block) {
      for (int64_t piece = block; piece < pieces; piece += grid) body(Block{piece});
    });
  }
}

#endif

}  // namespace detail

#if ONEOP_CUDA_KERNELS

// Queues body(block) for each of `pieces` blocks on the host's stream, or body(block, shared) if
// the body declares a type Shared. Graphs can capture it: it never waits, allocates or copies.
// A body that declares kResidentBlocks gets few enough registers for that many blocks to share a
// multiprocessor.
template <class Body>
void launch([[maybe_unused]] const Context& context, [[maybe_unused]] int64_t pieces,
            [[maybe_unused]] const Body& body) {
  if constexpr (detail::involves_closure<Body>()) {
    throw std::logic_error(
        "a lambda cannot be launched on a GPU. Pass a struct whose operator() is const and "
        "ONEOP_FN, or rename run() to cpu()");
  } else {
    static_assert(std::is_trivially_copyable_v<Body>,
                  "oneop: a CUDA kernel gets its operator by value, so use std::array in place of "
                  "std::vector for its list attributes, and choice() in place of std::string");
    if (pieces > 0) detail::start(context, pieces, body);
  }
}

// Queues the zeroing of `bytes` bytes.
inline void clear([[maybe_unused]] const Context& context, void* data, int64_t bytes) {
  if (bytes <= 0) return;
#ifdef __CUDACC__
  detail::select_device(context);
  check(cudaMemsetAsync(data, 0, static_cast<size_t>(bytes), stream(context)));
#else
  memset(data, 0, static_cast<size_t>(bytes));
#endif
}

// Queues fn(i) for each i in [0, count), one thread for each.
template <class Fn>
void for_each(const Context& context, int64_t count, const Fn& fn) {
  launch(context, ceil_div(count, kThreads), detail::PerThread<Fn>{fn, count});
}

#endif

}  // namespace oneop::cuda
