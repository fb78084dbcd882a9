// What the loops of Row, Lanes and Team share: who runs a call, and how its lanes' values combine.
#pragma once

#include <oneop/cuda.h>
#include <oneop/varying.h>

#include <limits>
#include <stdexcept>

namespace oneop::detail {

// The reductions. Each works on numbers and on varying values. A maximum or a minimum keeps a NaN,
// which takes several instructions where its IgnoringNan takes one.
struct Sum {
  template <class N>
  static constexpr N kIdentity = 0;

  template <class X>
  ONEOP_FN X operator()(const X& a, const X& b) const {
    return a + b;
  }
  using IgnoringNan = Sum;
};

struct Product {
  template <class N>
  static constexpr N kIdentity = 1;
};

struct Largest {
  template <class N, class Limits = std::numeric_limits<N>>
  static constexpr N kIdentity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();

  template <class X>
  ONEOP_FN X operator()(const X& a, const X& b) const {
    return where(b > a || is_nan(b), b, a);
  }
  // Whether `a` takes the place of `b`, where the first NaN wins.
  template <class X>
  static ONEOP_FN auto beats(const X& a, const X& b) {
    return !(a <= b || is_nan(b));
  }
  struct IgnoringNan {
    template <class X>
    ONEOP_FN X operator()(const X& a, const X& b) const {
      return max(a, b);
    }
  };
};

struct Smallest {
  template <class N, class Limits = std::numeric_limits<N>>
  static constexpr N kIdentity = Limits::has_infinity ? Limits::infinity() : Limits::max();

  template <class X>
  ONEOP_FN X operator()(const X& a, const X& b) const {
    return where(b < a || is_nan(b), b, a);
  }
  template <class X>
  static ONEOP_FN auto beats(const X& a, const X& b) {
    return !(a >= b || is_nan(b));
  }
  struct IgnoringNan {
    template <class X>
    ONEOP_FN X operator()(const X& a, const X& b) const {
      return min(a, b);
    }
  };
};

// A reduction on the CPU starts afresh after so many terms in each lane, so that a long sum does
// not drift.
constexpr int64_t kTermsInSpan = 256;

// Combines the two halves of the values, until one is left. A warp's shuffles do the same.
template <class N, int kCount, class Combine>
ONEOP_FN N fold(const N (&values)[kCount], const Combine& combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    N half[kCount / 2];
    ONEOP_VECTOR
    for (int k = 0; k < kCount / 2; ++k) half[k] = combine(values[k], values[k + kCount / 2]);
    return fold(half, combine);
  }
}

// The value, with the reduction's identity in its dead lanes.
template <class Combine, class N, class Target>
ONEOP_FN Pack<N, Target> padded(const Pack<N, Target>& value, int live) {
  constexpr N kIdentity = Combine::template kIdentity<N>;
  Pack<N, Target> result = value;
  if (ONEOP_UNLIKELY(live < Target::kLanes)) {
    result = where(Pack<BitsOf<N>, Target>::counting() < live, value, kIdentity);
  }
  result.live = Target::kLanes;
  return result;
}

// Combines the live lanes.
template <class N, class Target, class Combine>
ONEOP_FN N across_lanes(const Pack<N, Target>& value, const Combine& combine) {
  return fold(padded<Combine>(value, value.live).lanes().at, combine);
}

// Raises, or in a simulated GPU's thread ends the process.
[[noreturn]] __attribute__((cold)) void refuse_kernel(const char* mistake, bool simulated);

// What the code that is running stands for. A SumOut counts an addition once for each lane.
struct Caller {
  bool on_gpu;
  int lanes = 1;
  bool between_loops = false;  // of a Team
  bool muted = false;          // the code is being repeated, and its writes are done

  // For an author's mistake that no type shows. Only the CPU can raise it.
  ONEOP_FN void expect([[maybe_unused]] bool holds, [[maybe_unused]] const char* mistake) const {
#ifndef __CUDA_ARCH__
    if (!holds && !on_gpu) throw std::logic_error(mistake);
#endif
  }

  // For one that would give a wrong gradient. A GPU cannot raise, so it stops the kernel.
  ONEOP_FN void require(bool holds, [[maybe_unused]] const char* mistake) const {
    if (ONEOP_LIKELY(holds)) return;
#ifdef __CUDA_ARCH__
    __trap();
#else
    refuse_kernel(mistake, on_gpu);
#endif
  }
};

// How many GPU threads a team has, for calls that work on so many elements. Fewer than four for
// each leave most of a block's threads with nothing to do.
constexpr int team_threads(int64_t elements) {
  return elements >= 4 * cuda::kThreads ? cuda::kThreads : cuda::kLanes;
}

// The GPU threads that run one call together: one, a warp or a block. On the CPU there are none.
class Crew {
 public:
  // Where the warps of a block leave their parts of a reduction.
  using Scratch = uint64_t[2 * cuda::kWarps];

  Crew() = default;
  ONEOP_FN Crew(int threads, uint64_t* scratch) : threads_(threads), scratch_(scratch) {}

  ONEOP_FN bool on_gpu() const {
#if defined(__CUDA_ARCH__)
    return true;
#elif defined(ONEOP_EMULATE_CUDA)
    return threads_ > 0;
#else
    return false;
#endif
  }

  ONEOP_FN int size() const { return threads_; }
  ONEOP_FN uint64_t* scratch() const { return scratch_; }
  // The calling thread's number among them.
  ONEOP_FN int member() const { return cuda::thread_index() & (threads_ - 1); }

  // Waits for them all, and makes their writes visible.
  ONEOP_FN void sync() const {
    if (threads_ > 1) threads_ == cuda::kLanes ? cuda::sync_warp() : cuda::sync_block();
  }

  // Gives each of them the combination of all their values, in a fixed order.
  template <class N, class Combine>
  ONEOP_FN N reduce(N value, const Combine& combine) const {
    const auto across = [&](int lanes) {
      ONEOP_UNROLL
      for (int mask = lanes / 2; mask > 0; mask /= 2) {
        value = combine(value, cuda::shuffle_xor(value, mask));
      }
    };
    if (threads_ == 1) return value;
    across(cuda::kLanes);
    if (threads_ == cuda::kLanes) return value;
    const int thread = cuda::thread_index();
    if (thread % cuda::kLanes == 0) memcpy(&scratch_[thread / cuda::kLanes], &value, sizeof value);
    cuda::sync_block();
    memcpy(&value, &scratch_[thread % cuda::kWarps], sizeof value);
    across(cuda::kWarps);
    cuda::sync_block();  // the next reduction reuses the scratch
    return value;
  }

 private:
  int threads_ = 0;
  uint64_t* scratch_ = nullptr;
};

}  // namespace oneop::detail
