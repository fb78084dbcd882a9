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

  // Rounds and stores a vector of pixels, whose samples are multiples of `unit` if they are bytes.
  // `plane` is the target's channel stride.
  static HWY_INLINE void store(const VF (&samples)[C], float unit, T* to, ptrdiff_t plane) {
    const Floats d;
    if constexpr (sizeof(T) == 1) {
      store_words(pack_pixels<C, K == 4>(samples, unit), to, plane);
    } else if constexpr (C == 1) {
      store_as(samples[0], to, kLanes);
    } else if constexpr (C == 3) {
      hn::StoreInterleaved3(samples[0], samples[1], samples[2], d, to);
    } else {
      hn::StoreInterleaved4(samples[0], samples[1], samples[2], samples[3], d, to);
    }
  }

  // Copies a vector of pixels. Nearest needs no arithmetic.
  static HWY_INLINE void copy(const uint8_t* pixels, const Offsets& offsets, T* to,
                              ptrdiff_t plane) {
    if constexpr (kPixel <= 4) {
      store_words(Runs<1, kPixel>(pixels, 0, offsets).first_word(), to, plane);
    } else {
      ONEOP_UNROLL
      for (int i = 0; i < kLanes; ++i) {  // a wide store runs into the next pixel
        memcpy(to + i * C, pixels + offsets[i], i + 1 < kLanes ? 16 : kPixel);
      }
    }
  }

 private:
  // Each word starts with a pixel.
  static HWY_INLINE void store_words(VW words, T* to, ptrdiff_t plane) {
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
      hn::StoreU(hn::LowerHalf(d, low), d, to);
      hn::StoreU(hn::UpperHalf(d, low), d, to + plane);
      hn::StoreU(hn::LowerHalf(d, hn::UpperHalf(half, hn::BitCast(Bytes{}, words))), d,
                 to + 2 * plane);
    } else if constexpr (C > 1) {
      store_pixels<C>(words, to, kLanes);
    } else if constexpr (kPixel == 4) {
      hn::StoreU(words, Words{}, reinterpret_cast<uint32_t*>(to));
    } else {
      const hn::Rebind<hwy::UnsignedFromSize<kPixel>, Words> d;
      hn::StoreU(hn::TruncateTo(d, words), d, reinterpret_cast<hn::TFromD<decltype(d)>*>(to));
    }
  }
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
