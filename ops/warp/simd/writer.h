// Writes rows of a block to a target that has the source's dtype and layout.
#pragma once

#include "emit.h"
#include "fetch.h"
#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For pixels that were read in the form F, with K taps along each axis.
template <class F, int K>
class Writer {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr int kPixel = F::kPixel;
  static constexpr int kStride = F::kStride;

 public:
  static bool suits(const Job& job) {
    return !job.normalize && job.target.x_stride == kStride &&
           (kStride == 1 || job.target.channel_stride == 1);
  }

  // Rounds and stores the samples of `width` pixels. `plane` is the target's channel stride.
  static HWY_INLINE void store_row(const float (&samples)[F::kGroup][kBlockWidth], T* to,
                                   ptrdiff_t plane, int width) {
    const auto store_lanes = [&](ptrdiff_t i, int count) HWY_ATTR {
      ONEOP_UNROLL
      for (int p = 0; p < F::kPlanes; ++p) {
        VF values[C];
        for (int c = 0; c < C; ++c) values[c] = hn::Load(Floats{}, samples[p + c] + i);
        store(values, to + i * kStride + p * plane, plane, count);
      }
    };
    ptrdiff_t i = 0;
    if constexpr (sizeof(T) == 1 && kStride == 1) {
      for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
        for (int c = 0; c < F::kGroup; ++c) store_bytes(samples[c] + i, to + i + c * plane);
      }
    }
    for (; i + kLanes <= width; i += kLanes) store_lanes(i, kLanes);
    if (i < width) store_lanes(i, width - i);
  }

  // Copies a vector of pixels, or `count` if that is fewer. Nearest needs no arithmetic.
  static HWY_INLINE void copy(const uint8_t* pixels, const Offsets& offsets, T* to, ptrdiff_t plane,
                              int count) {
    if constexpr (kPixel <= 4) {
      store_words(Runs<1, kPixel>(pixels, 0, offsets).first_word(), to, plane, count);
    } else if (HWY_LIKELY(count >= kLanes)) {
      ONEOP_UNROLL
      for (int i = 0; i < kLanes; ++i) {  // a wide store runs into the next pixel
        memcpy(to + i * C, pixels + offsets[i], i + 1 < kLanes ? 16 : kPixel);
      }
    } else {
      ONEOP_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) memcpy(to + i * C, pixels + offsets[i], kPixel);
      }
    }
  }

 private:
  static HWY_INLINE void store(const VF (&values)[C], T* to, ptrdiff_t plane, int count) {
    const Floats d;
    if constexpr (sizeof(T) == 1) {
      store_words(pack_pixels<C, K == 4>(values), to, plane, count);
    } else if constexpr (C == 1) {
      store_as(values[0], to, count);
    } else {
      float spare[C * kLanes];
      float* whole = HWY_LIKELY(count >= kLanes) ? to : spare;
      if constexpr (C == 3) hn::StoreInterleaved3(values[0], values[1], values[2], d, whole);
      if constexpr (C == 4)
        hn::StoreInterleaved4(values[0], values[1], values[2], values[3], d, whole);
      if (count < kLanes) memcpy(to, spare, count * kPixel);
    }
  }

  // Each word starts with a pixel.
  static HWY_INLINE void store_words(VW words, T* to, ptrdiff_t plane, int count) {
    if constexpr (F::kJoined) {
      const hn::Rebind<uint8_t, Words> d;
      const auto gather =
          hn::Dup128VecFromValues(Bytes{}, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
      words = hn::BitCast(Words{}, hn::TableLookupBytes(hn::BitCast(Bytes{}, words), gather));
      if constexpr (kLanes == 8) {
        static constexpr int32_t kJoin[8] = {0, 4, 1, 5, 2, 6, 3, 7};
        words = hn::TableLookupLanes(words, hn::SetTableIndices(Words{}, kJoin));
      }
      const hn::Half<Bytes> half;
      const auto low = hn::LowerHalf(half, hn::BitCast(Bytes{}, words));
      store_some(hn::LowerHalf(d, low), d, to, count);
      store_some(hn::UpperHalf(d, low), d, to + plane, count);
      store_some(hn::LowerHalf(d, hn::UpperHalf(half, hn::BitCast(Bytes{}, words))), d,
                 to + 2 * plane, count);
    } else if constexpr (C > 1) {
      store_pixels<C>(words, to, count);
    } else if constexpr (kPixel == 4) {
      store_some(words, Words{}, to, count);
    } else {
      const hn::Rebind<hwy::UnsignedFromSize<kPixel>, Words> d;
      store_some(hn::TruncateTo(d, words), d, to, count);
    }
  }
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
