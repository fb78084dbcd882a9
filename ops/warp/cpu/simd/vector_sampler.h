// Samples one vector of a block's lanes, from the row that the block last located.
#pragma once

#include "fetch.h"
#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For a source in the format F. The offsets and weights serve every plane, so each function takes
// the address of one.
template <class F, int K>
class VectorSampler {
  using T = typename F::Type;
  // SSE2 has no byte shuffle to pair taps with.
  static constexpr bool kPaired = kStepped<T, K> && HWY_TARGET != HWY_SSE2;
  using Source = Runs<K, F::kPixel, kPaired>;

 public:
  using Block = OutputBlock<K, kStepped<T, K>>;
  static constexpr int kSlack = Source::kSlack;

  HWY_INLINE VectorSampler(const Block& block, ptrdiff_t lane, ptrdiff_t y_step)
      : offsets_(block.offsets + lane), y_step_(y_step) {
    if constexpr (kStepped<T, K>) {
      for (int k = 0; k < 2; ++k) pairs_[k] = hn::Load(Shorts{}, block.weights[k] + 2 * lane);
    } else if constexpr (K > 1) {
      weigh_lanes(hn::Load(Floats{}, block.fx + lane), across_);
      weigh_lanes(hn::Load(Floats{}, block.fy + lane), down_);
    }
  }

  // In units of kUnit.
  HWY_INLINE void sample(const uint8_t* pixels, VF (&samples)[F::kChannels]) const {
    const Source runs(pixels, y_step_, offsets_);
    ONEOP_UNROLL
    for (int c = 0; c < F::kChannels; ++c) {
      const auto tap = [&](int row, int k) HWY_ATTR { return runs.template tap<T>(row, k, c); };
      if constexpr (kPaired) {
        samples[c] = combine_pairs(pairs_, runs.pair(0, c), runs.pair(1, c));
      } else if constexpr (kStepped<T, K>) {
        samples[c] = combine_steps(pairs_, tap);
      } else {
        samples[c] = combine(across_, down_, tap);
      }
    }
  }

  // For nearest, which needs no arithmetic: words that start with each lane's pixel, or copies of
  // larger pixels.
  HWY_INLINE VW words(const uint8_t* pixels) const {
    return Source(pixels, 0, offsets_).first_word();
  }
  HWY_INLINE void copy(const uint8_t* pixels, T* to) const {
    constexpr int kWide = F::kPixel > 8 ? 16 : 8;
    ONEOP_UNROLL
    for (int i = 0; i < kLanes; ++i) {  // a wide store runs into the next pixel
      memcpy(to + i * F::kChannels, pixels + offsets_[i], i + 1 < kLanes ? kWide : F::kPixel);
    }
  }

 private:
  Offsets offsets_;
  ptrdiff_t y_step_;
  VF across_[K], down_[K];
  VS pairs_[2];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
