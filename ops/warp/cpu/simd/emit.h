// The last stage of the vectorised forward kernel: rounds or normalises samples and stores them.
#pragma once

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Copies whole lines past the caches. Call hwy::FlushStream() before they are read.
HWY_INLINE void stream(const void* from, void* to, size_t bytes) {
  const Bytes d;
  for (size_t line = 0; line < bytes; line += kCacheLine) {
    ONEOP_UNROLL
    for (size_t i = 0; i < kCacheLine; i += hn::MaxLanes(d)) {
      hn::Stream(hn::Load(d, static_cast<const uint8_t*>(from) + line + i), d,
                 static_cast<uint8_t*>(to) + line + i);
    }
  }
}

// The samples, rounded to T.
template <class T>
HWY_INLINE auto bits_of(VF samples) {
  const hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, Floats> d;
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(d, samples);
  } else if constexpr (std::is_integral_v<T>) {
    return hn::BitCast(d, hn::DemoteTo(hn::Rebind<T, Floats>{}, nearest_int(samples)));
  } else if constexpr (std::is_same_v<T, Half> && HWY_TARGET != HWY_SSE2) {
    return hn::BitCast(d, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>{}, samples));
  } else {
    // The toolkit's own conversions, so that every instruction set and device rounds alike.
    alignas(64) float floats[kLanes];
    alignas(64) uint16_t bits[kLanes];
    hn::Store(samples, Floats{}, floats);
    for (int i = 0; i < kLanes; ++i) bits[i] = T(floats[i]).bits;
    return hn::Load(d, bits);
  }
}

// Stores the first `count` lanes, or all if there are that many.
template <class T>
HWY_INLINE void store_as(VF samples, T* to, int count) {
  const auto bits = bits_of<T>(samples);
  const hn::DFromV<decltype(bits)> d;
  auto* lanes = reinterpret_cast<hn::TFromD<decltype(d)>*>(to);
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bits, d, lanes);
  hn::StoreN(bits, d, lanes, static_cast<size_t>(count));
}

// Stores `count` samples of one channel, times `unit`, from element `offset` of the target, in any
// dtype and layout.
HWY_NOINLINE inline void emit_plane(const Job& job, const Channel& channel, const float* samples,
                                    int count, int64_t offset, float unit) {
  Vectorizable::visit(job.target.dtype, [&](auto zero) HWY_ATTR {
    using T = decltype(zero);
    const Floats d;
    T* to = static_cast<T*>(job.target.data) + offset;
    const int64_t stride = job.target.x_stride;
    const bool normalize = job.normalize;
    const VF mean = hn::Set(d, channel.mean);
    const VF scale = hn::Set(d, channel.scale);
    const auto values = [&](int i) HWY_ATTR {
      const VF value = hn::Mul(hn::Load(d, samples + i), hn::Set(d, unit));
      return normalize ? hn::Mul(hn::Sub(value, mean), scale) : value;
    };
    int i = 0;
    for (; stride == 1 && i + kLanes <= count; i += kLanes) store_as(values(i), to + i, kLanes);
    if (stride == 1 && i < count) return store_as(values(i), to + i, count - i);
    for (; i < count; i += kLanes) {
      T row[kLanes];
      store_as(values(i), row, kLanes);
      for (int k = 0; k < min(kLanes, count - i); ++k) to[(i + k) * stride] = row[k];
    }
  });
}

// Rounds C channels, times `unit`, into the bytes of a word. Only a cubic sample can leave the
// range of a byte.
template <int C, bool kSaturate>
HWY_INLINE VW pack_pixels(const VF (&samples)[C], float unit) {
  const Floats df;
  const Words d;
  VW pixels = hn::Zero(d);
  ONEOP_UNROLL
  for (int c = 0; c < C; ++c) {
    const VF value =
        kSaturate ? hn::Min(hn::Max(samples[c], hn::Zero(df)), hn::Set(df, 255)) : samples[c];
    // Adding 2^23 leaves the rounded value in the lowest byte, under two bytes of zeros. The
    // exponent above them is shifted out, or lands in the byte that three channels leave unused.
    const VW word = hn::BitCast(d, hn::MulAdd(value, hn::Set(df, unit), hn::Set(df, 0x1p23F)));
    pixels = hn::Or(pixels, c > 0    ? hn::ShiftLeftSame(word, 8 * c)
                            : C == 4 ? hn::And(word, hn::Set(d, 0xFF))
                                     : word);
  }
  return pixels;
}

// Stores a vector of such pixels.
template <int C>
HWY_INLINE void store_pixels(VW pixels, uint8_t* to) {
  const Bytes bytes;
  if constexpr (C == 4) return hn::StoreU(hn::BitCast(bytes, pixels), bytes, to);
  // Each 128-bit block closes up its own pixels, and then the blocks close up.
  const auto squeeze =
      hn::Dup128VecFromValues(bytes, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
  pixels = hn::BitCast(Words{}, hn::TableLookupBytes(hn::BitCast(bytes, pixels), squeeze));
  if constexpr (kLanes == 8) {
    static constexpr int32_t kJoin[8] = {0, 1, 2, 4, 5, 6, 0, 0};
    pixels = hn::TableLookupLanes(pixels, hn::SetTableIndices(Words{}, kJoin));
  }
  // Two plain stores, since AVX2's masked ones are slow.
  const auto packed = hn::BitCast(bytes, pixels);
  const hn::Half<Bytes> half;
  const hn::Half<decltype(half)> quarter;
  hn::StoreU(hn::LowerHalf(half, packed), half, to);
  hn::StoreU(hn::LowerHalf(quarter, hn::UpperHalf(half, packed)), quarter, to + 2 * kLanes);
}

// Writes the border value to all of a tile.
HWY_NOINLINE inline void emit_border(const Tile& tile) {
  const Rect& rect = tile.rect;
  const Job& job = tile.job;
  const Images target = job.target;
  const bool one_run = target.interleaved() && tile.channels.uniform();
  // A pattern of several values is written to the first row, and copied to the others.
  const bool copied = target.interleaved() && !one_run;
  int64_t length = (rect.x1 - rect.x0) * (one_run ? target.channels : 1);
  const bool joined = (one_run || target.x_stride == 1) && target.y_stride == length;
  if (joined) length *= rect.y1 - rect.y0;
  const int64_t written = copied || joined ? rect.y0 + 1 : rect.y1;
  const bool streamed = (one_run || target.x_stride == 1) && streams(job, rect);
  Pixels::visit(target.dtype, [&](auto zero) HWY_ATTR {
    using T = decltype(zero);
    using Bits = hwy::UnsignedFromSize<sizeof(T)>;
    const hn::ScalableTag<Bits> d;
    const auto step = static_cast<int64_t>(hn::Lanes(d));
    for (int64_t c = 0; c < (one_run ? 1 : target.channels); ++c) {
      const Channel& channel = tile.channels[c];
      const auto bits = bit_cast<Bits>(
          T(job.normalize ? (channel.border - channel.mean) * channel.scale : channel.border));
      for (int64_t y = rect.y0; y < written; ++y) {
        Bits* to = static_cast<Bits*>(target.data) + target.offset(tile.item, c, y, rect.x0);
        const int64_t stride = one_run ? 1 : target.x_stride;
        if (streamed) {
          for (int64_t i = 0; i < length; i += step) hn::Stream(hn::Set(d, bits), d, to + i);
        } else if (stride == 1 && (sizeof(T) == 1 || bits == 0)) {
          memset(to, static_cast<uint8_t>(bits), length * sizeof(T));
        } else if (stride == 1 && length >= step) {
          for (int64_t i = 0; i < length; i += step)
            hn::StoreU(hn::Set(d, bits), d, to + min(i, length - step));
        } else {
          for (int64_t i = 0; i < length; ++i) to[i * stride] = bits;
        }
      }
    }
    T* first = static_cast<T*>(target.data) + target.offset(tile.item, 0, rect.y0, rect.x0);
    for (int64_t y = written; y < rect.y1 && copied; ++y)
      memcpy(first + (y - rect.y0) * target.y_stride, first, length * target.channels * sizeof(T));
  });
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
