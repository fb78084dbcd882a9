// The sampler's arithmetic on vectors: positions, weights and sums. A "lane" is one output pixel.
//
// Compiled once for each instruction set.
#pragma once

#include "../kernels.h"
// Highway's header must be included after every other.
#include <oneop/simd.h>

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;
using VF = hn::Vec<Floats>;
using VI = hn::Vec<Ints>;
using VW = hn::Vec<Words>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats{}));

using Vectorizable = Types<uint8_t, uint16_t, int16_t, Half, BFloat16, float>;

// A constant that the compiler must load. Left to itself, it rebuilds integer constants inside busy
// loops, on the very ports that limit them.
template <int32_t kValue>
HWY_INLINE VI splat() {
  static constexpr int32_t kStored = kValue;
  const int32_t* hidden = &kStored;
  asm("" : "+r"(hidden));
  return hn::Set(Ints{}, *hidden);
}

// Rounds value * unit to even. Highway's NearestInt spends instructions on values out of range,
// which no lane that matters has. Adding 1.5 * 2^23 leaves the rounded value in the low bits.
HWY_INLINE VI nearest_int(VF value, float unit = 1) {
  const VF rounder = hn::Set(Floats{}, 0x1.8p23F);
  const VF sum = hn::MulAdd(value, hn::Set(Floats{}, unit), rounder);
  return hn::Sub(hn::BitCast(Ints{}, sum), hn::BitCast(Ints{}, rounder));
}

// Inclusive bounds on pixels, measured from some origin that is near them.
struct Box {
  int low_x, high_x, low_y, high_y;

  // From the frame's origin, the pixels at or before positions that have a tap in the image.
  template <int K>
  static Box live(const Frame& frame, const Images& images) {
    const auto near = [](int64_t pixel, int64_t origin) {
      return static_cast<int>(clamp<int64_t>(pixel + kLead<K> - origin, -4096, 4096));
    };
    return {near(1 - K, frame.origin_x), near(images.width - 1, frame.origin_x),
            near(1 - K, frame.origin_y), near(images.height - 1, frame.origin_y)};
  }

  HWY_INLINE auto holds(VI x, VI y) const {
    const Ints d;
    return hn::And(hn::And(hn::Gt(x, hn::Set(d, low_x - 1)), hn::Lt(x, hn::Set(d, high_x + 1))),
                   hn::And(hn::Gt(y, hn::Set(d, low_y - 1)), hn::Lt(y, hn::Set(d, high_y + 1))));
  }
};

// (u, v) * reciprocal, from the frame's origin.
struct Position {
  VF u, v, reciprocal;

  HWY_INLINE VF x() const { return hn::Mul(u, reciprocal); }
  HWY_INLINE VF y() const { return hn::Mul(v, reciprocal); }
};

// Positions from the frame's origin, and the reciprocals of their divisors, for lanes whose rows
// are `dy` from its centre.
struct RowPositions {
  VF u0, u1, v0, v1, d0, d1;

  HWY_INLINE RowPositions(const Frame& frame, VF dy) {
    const Floats d;
    u0 = hn::Set(d, frame.u[0]);
    u1 = hn::MulAdd(hn::Set(d, frame.u[1]), dy, hn::Set(d, frame.u[2]));
    v0 = hn::Set(d, frame.v[0]);
    v1 = hn::MulAdd(hn::Set(d, frame.v[1]), dy, hn::Set(d, frame.v[2]));
    d0 = hn::Set(d, frame.d[0]);
    d1 = hn::MulAdd(hn::Set(d, frame.d[1]), dy, hn::Set(d, 1));
  }
  HWY_INLINE RowPositions(const Frame& frame, int64_t row)
      : RowPositions(frame, hn::Set(Floats{}, static_cast<float>(row - frame.centre_y))) {}

  HWY_INLINE VF reciprocal(VF dx) const {
    return hn::Div(hn::Set(Floats{}, 1), hn::MulAdd(d0, dx, d1));
  }
  HWY_INLINE VF u(VF dx) const { return hn::MulAdd(u0, dx, u1); }
  HWY_INLINE VF v(VF dx) const { return hn::MulAdd(v0, dx, v1); }
  HWY_INLINE Position at(VF dx, bool affine) const {
    return {u(dx), v(dx), affine ? hn::Set(Floats{}, 1) : reciprocal(dx)};
  }
};

// The pixel at or before each position (see Frame::snap), and the distance past that pixel.
HWY_INLINE VF pixel_before(VF position, VF snap) { return hn::Floor(hn::Add(position, snap)); }
HWY_INLINE VF fraction(VF position, VF pixel) {
  return hn::Max(hn::Sub(position, pixel), hn::Zero(Floats{}));
}

// The sampler's weigh() or slope() for each lane. The compiler vectorises the loop.
template <int K, void (*kFunction)(float, float (&)[K]) = weigh<K, float>>
HWY_INLINE void weigh_lanes(VF fractions, VF (&weights)[K]) {
  const Floats d;
  constexpr decltype(kFunction) kWeigh = weigh<K, float>;
  if constexpr (K == 2 && kFunction == kWeigh) {
    weights[0] = hn::Sub(hn::Set(d, 1), fractions);
    weights[1] = fractions;
  } else {
    alignas(64) float in[kLanes];
    alignas(64) float out[K][kLanes];
    hn::Store(fractions, d, in);
    _Pragma("GCC unroll 1") for (int i = 0; i < kLanes; ++i) {
      float values[K];
      kFunction(in[i], values);
      for (int k = 0; k < K; ++k) out[k][i] = values[k];
    }
    for (int k = 0; k < K; ++k) weights[k] = hn::Load(d, out[k]);
  }
}

// The sum of line(row) * down[row]. Every vectorised path that rounds adds in this order, so the
// bits do not depend on the layout.
template <int K, class V, class SumOfRow>
HWY_INLINE V combine(const V (&down)[K], const SumOfRow& line) {
  V sums[2];
  ONEOP_UNROLL
  for (int row = 0; row < K; ++row) {
    sums[row % 2] =
        row < 2 ? hn::Mul(line(row), down[row]) : hn::MulAdd(line(row), down[row], sums[row % 2]);
  }
  return hn::Add(sums[0], sums[1]);
}

// The sum of tap(row, k) * across[k] * down[row].
template <int K, class V, class Tap>
HWY_INLINE V combine(const V (&across)[K], const V (&down)[K], const Tap& tap) {
  if constexpr (K == 1) {
    return tap(0, 0);
  } else {
    return combine(down, [&](int row) HWY_ATTR {
      V line = hn::Mul(tap(row, 0), across[0]);
      ONEOP_UNROLL
      for (int k = 1; k < K; ++k) line = hn::MulAdd(tap(row, k), across[k], line);
      return line;
    });
  }
}

// A vector whose first 128-bit block comes from `low`, and whose second, if any, from `high`.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* low, const hn::TFromD<D>* high) {
  if constexpr (D{}.MaxBytes() == 16) {
    return hn::LoadU(d, low);
  } else {
    return hn::Combine(d, hn::LoadU(hn::Half<D>{}, high), hn::LoadU(hn::Half<D>{}, low));
  }
}

// Exchanges the rows and columns of each 128-bit block of four vectors.
template <class V>
HWY_INLINE void transpose(const V* in, V* out) {
  const hn::DFromV<V> d;
  const hn::Repartition<uint64_t, decltype(d)> pairs;
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, in[0], in[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, in[2], in[3]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, in[0], in[1]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, in[2], in[3]));
  out[0] = hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23));
  out[1] = hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23));
  out[2] = hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23));
  out[3] = hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23));
}

// The element of type T that starts at `byte` of each word.
template <class T>
HWY_INLINE VF element(VW word, int byte) {
  const Floats df;
  const Words d;
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(df, word);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(df,
                       byte == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, hn::Set(d, 0xFFFF0000)));
  } else if constexpr (std::is_same_v<T, int16_t>) {
    const VI top = hn::BitCast(Ints{}, byte == 0 ? hn::ShiftLeft<16>(word) : word);
    return hn::ConvertTo(df, hn::ShiftRight<16>(top));
  } else {
    VW bits = byte == 0 ? word : hn::ShiftRightSame(word, 8 * byte);
    if constexpr (std::is_same_v<T, Half>) {
      const auto halves = hn::TruncateTo(hn::Rebind<uint16_t, Words>{}, bits);
      const VF value = hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, Words>{}, halves));
      if constexpr (HWY_TARGET != HWY_SSE2) return value;
      // Highway's stand-in for the instruction makes infinity and NaN finite.
      const VW exponent = hn::Set(d, 0x7C00);
      const VW special = hn::VecFromMask(d, hn::Eq(hn::And(bits, exponent), exponent));
      return hn::Or(value, hn::BitCast(df, hn::And(special, hn::Set(d, 0x7F800000))));
    }
    if (byte + sizeof(T) < 4)
      bits = hn::And(bits, hn::BitCast(d, splat<sizeof(T) == 1 ? 0xFF : 0xFFFF>()));
#if HWY_TARGET != HWY_SSE2
    if (sizeof(T) == 1 && (byte == 1 || byte == 2)) {  // one shuffle; a top bit gives zero
      const VW first = hn::ShiftLeft<2>(hn::And(hn::Iota(d, 0), hn::Set(d, 3)));
      bits = hn::TableLookupBytesOr0(word, hn::Add(first, hn::Set(d, 0x80808000U + byte)));
    }
#endif
    return hn::ConvertTo(df, hn::BitCast(Ints{}, bits));
  }
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
