// Turns the runs of taps that a vector's lanes have fetched into their samples.
#pragma once

#include "steps.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For pixels of type T, with K taps along each axis.
template <class T, int K>
class Weights {
 public:
  // Whether the runs must be paired. SSE2 has no byte shuffle to do that with.
  static constexpr bool kPaired = kStepped<T, K> && HWY_TARGET != HWY_SSE2;
  static constexpr float kUnit = kStepped<T, K> ? kWeightStep : 1;  // of a sample

  template <class Block>
  HWY_INLINE Weights(const Block& block, ptrdiff_t lane) {
    if constexpr (kStepped<T, K>) {
      for (int k = 0; k < 2; ++k) rows_[k] = hn::Load(Shorts{}, block.weights[k] + 2 * lane);
    } else if constexpr (K > 1) {
      weigh_lanes(hn::Load(Floats{}, block.fx + lane), across_);
      weigh_lanes(hn::Load(Floats{}, block.fy + lane), down_);
    }
  }

  template <class Runs, int C>
  HWY_INLINE void apply(const Runs& runs, VF (&samples)[C]) const {
    ONEOP_UNROLL
    for (int c = 0; c < C; ++c) {
      const auto tap = [&](int row, int k) HWY_ATTR { return runs.template tap<T>(row, k, c); };
      if constexpr (kPaired) {
        samples[c] = combine_pairs(rows_, runs.pair(0, c), runs.pair(1, c));
      } else if constexpr (kStepped<T, K>) {
        samples[c] = combine_steps(rows_, tap);
      } else {
        samples[c] = combine(across_, down_, tap);
      }
    }
  }

 private:
  VF across_[K], down_[K];
  VS rows_[2];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
