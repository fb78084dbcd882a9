// Writes rows of a block to a target that has the source's dtype and layout.
#pragma once

#include "emit.h"
#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For pixels that were read in the format F, with K taps along each axis.
template <class F, int K>
class Writer {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr int kPixel = F::kPixel;

 public:
  static bool suits(const Job& job) {
    return !job.normalize && job.target.x_stride == C && (C == 1 || job.target.channel_stride == 1);
  }

  // For rows of `width` pixels.
  Writer(const Images& target, int width, bool streamed)
      : data_(static_cast<T*>(target.data)),
        plane_(target.channel_stride),
        width_(width),
        streamed_(streamed) {}

  // Rounds and stores a row's samples, which are in units of kUnit, from the element `start`.
  HWY_INLINE void store_row(const float (&samples)[F::kGroup][kBlockWidth], int64_t start) const {
    if constexpr (std::is_same_v<T, float> && C == 1) {
      static_assert(kRow == kBlockWidth, "the samples lie as the buffer would");
      if (streamed_) return deliver(samples[0], data_ + start);
    }
    write(start, [&](T* to, ptrdiff_t plane) HWY_ATTR {
      for (ptrdiff_t i = 0; i < width_; i += kLanes) {
        ONEOP_UNROLL
        for (int p = 0; p < F::kPlanes; ++p) {
          VF values[C];
          for (int c = 0; c < C; ++c) values[c] = hn::Load(Floats{}, samples[p + c] + i);
          store(values, to + i * C + p * plane);
        }
      }
    });
  }

  // Copies a row's pixels, since nearest needs no arithmetic.
  template <class ForEachVector>
  HWY_INLINE void copy_row(const ForEachVector& for_each_vector, int64_t start) const {
    write(start, [&](T* to, ptrdiff_t plane) HWY_ATTR {
      for_each_vector([&](const auto& vector, const uint8_t* from, int p, ptrdiff_t i) HWY_ATTR {
        if constexpr (kPixel <= 4) {
          store_words(vector.words(from), to + i * C + p * plane);
        } else {
          vector.copy(from, to + i * C);
        }
      });
    });
  }

 private:
  static constexpr int kRow = kBlockWidth * C;

  // Calls fill(to, plane), which writes whole vectors. A buffer stands in for the target if the row
  // ends within one, or is streamed.
  template <class Fill>
  HWY_INLINE void write(int64_t start, const Fill& fill) const {
    const bool buffered = streamed_ || width_ % kLanes != 0;
    alignas(64) T buffer[F::kPlanes * kRow];
    fill(buffered ? buffer : data_ + start, buffered ? kRow : plane_);
    if (buffered) deliver(buffer, data_ + start);
  }

  HWY_INLINE void deliver(const void* buffer, T* to) const {
    const size_t bytes = width_ * C * sizeof(T);
    for (int p = 0; p < F::kPlanes; ++p) {
      const void* from = static_cast<const uint8_t*>(buffer) + p * kRow * sizeof(T);
      if (streamed_) {
        stream(from, to + p * plane_, bytes);
      } else {
        memcpy(to + p * plane_, from, bytes);
      }
    }
  }

  static HWY_INLINE void store(const VF (&samples)[C], T* to) {
    if constexpr (sizeof(T) == 1) {
      store_words(pack_pixels<C, K == 4>(samples, kUnit<T, K>), to);
    } else if constexpr (C == 1) {
      store_as(samples[0], to, kLanes);
    } else {
      using Bits = hwy::UnsignedFromSize<sizeof(T)>;
      const hn::Rebind<Bits, Floats> d;
      auto* bits = reinterpret_cast<Bits*>(to);
      const auto channel = [&](int c) HWY_ATTR { return bits_of<T>(samples[c]); };
      if constexpr (C == 3) hn::StoreInterleaved3(channel(0), channel(1), channel(2), d, bits);
      if constexpr (C == 4)
        hn::StoreInterleaved4(channel(0), channel(1), channel(2), channel(3), d, bits);
    }
  }

  // Each word starts with a pixel.
  static HWY_INLINE void store_words(VW words, T* to) {
    if constexpr (C > 1) {
      store_pixels<C>(words, to);
    } else if constexpr (kPixel == 4) {
      hn::StoreU(words, Words{}, reinterpret_cast<uint32_t*>(to));
    } else {
      const hn::Rebind<hwy::UnsignedFromSize<kPixel>, Words> d;
      hn::StoreU(hn::TruncateTo(d, words), d, reinterpret_cast<hn::TFromD<decltype(d)>*>(to));
    }
  }

  T* data_;
  ptrdiff_t plane_;
  int width_;
  bool streamed_;
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
