// Samples a row of a block by fetching each lane's taps on its own, which serves any warp.
#pragma once

#include "fetch.h"
#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For a source in the format F.
template <class F, int K>
class PerLaneLoads {
  using T = typename F::Type;
  // SSE2 has no byte shuffle to pair taps with.
  static constexpr bool kPaired = kStepped<T, K> && HWY_TARGET != HWY_SSE2;
  using Source = Runs<K, F::kPixel, kPaired>;

 public:
  using Lanes = OutputBlock<K, kStepped<T, K>>;

  static Access access(const Reader<F>& reader) { return reader.access(Source::kSlack); }

  HWY_INLINE PerLaneLoads(Lanes& block, int row, bool with_live) : block_(block) {
    block.locate(row, with_live, true);
    y_step_ = block.place == Place::cells ? block.cells.y_step() : block.y_step;
  }

  // The vector that starts at one lane. Its functions take the address of a plane.
  class Vector {
   public:
    HWY_INLINE Vector(const PerLaneLoads& row, ptrdiff_t lane)
        : offsets_(row.block_.offsets + lane), y_step_(row.y_step_) {
      const Lanes& block = row.block_;
      if constexpr (kStepped<T, K>) {
        for (int k = 0; k < 2; ++k) pairs_[k] = hn::LoadU(Shorts{}, block.weights[k] + 2 * lane);
      } else if constexpr (K > 1) {
        weigh_lanes(hn::LoadU(Floats{}, block.fx + lane), across_);
        weigh_lanes(hn::LoadU(Floats{}, block.fy + lane), down_);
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

 private:
  const Lanes& block_;
  ptrdiff_t y_step_;
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
