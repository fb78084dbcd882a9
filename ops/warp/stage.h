// The second stage of the vectorised kernels: brings the taps of a span's lanes into vectors.
//
// Gather instructions are slow on many processors. But a lane's taps in one source row are
// neighbours, so one plain load fetches that whole run. The runs are copied side by side into a
// buffer, in the order that lets the fewest shuffles turn them into a vector for each tap.
#pragma once

#include "span.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// The sum of tap(row, k) * across[k] * down[row]. Every vectorised path adds in this order, so the
// bits do not depend on the layout. Exchanging the even rows with the odd ones changes nothing.
template <int K, class V, class Tap>
HWY_INLINE V combine(const V (&across)[K], const V (&down)[K], const Tap& tap) {
  if constexpr (K == 1) {
    return tap(0, 0);
  } else {
    V sums[2];
    ONEOP_UNROLL
    for (int row = 0; row < K; ++row) {
      V line = hn::Mul(tap(row, 0), across[0]);
      ONEOP_UNROLL
      for (int k = 1; k < K; ++k) line = hn::MulAdd(tap(row, k), across[k], line);
      sums[row % 2] =
          row < 2 ? hn::Mul(line, down[row]) : hn::MulAdd(line, down[row], sums[row % 2]);
    }
    return hn::Add(sums[0], sums[1]);
  }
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
  } else {
    VW bits = byte == 0 ? word : hn::ShiftRightSame(word, 8 * byte);
    if constexpr (std::is_same_v<T, Half>) {
      const auto halves = hn::TruncateTo(hn::Rebind<uint16_t, Words>{}, bits);
      return hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, Words>{}, halves));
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

// Stops the compiler from merging neighbouring plain copies into slower vector inserts.
HWY_INLINE void keep_scalar() { asm volatile("" ::: "memory"); }

// The runs of K pixels, of C interleaved channels of type T, for all the lanes of a span.
template <class T, int K, int C>
class Stage {
  static constexpr int kPixel = C * sizeof(T);
  static constexpr int kExact = K * kPixel;
  static constexpr int kBytes = kExact <= 2 ? kExact : kExact <= 4 ? 4 : kExact <= 8 ? 8 : 16;
  static constexpr int kWords = (kBytes + 3) / 4;
  static_assert(kExact <= 16);

 public:
  // The pixels after a run that its load touches.
  static constexpr int kSlack = (kBytes - kExact + kPixel - 1) / kPixel;

  // `plane` is the first of the C channels, and `border` holds their border values.
  void fill(const Span<K>& span, const Images& source, const T* plane, const T* border) {
    if (span.any_inner) {
      const auto* anchor = reinterpret_cast<const uint8_t*>(plane + span.anchor);
      if (span.x_step() == kPixel) {
        copy_inner<true>(span, anchor);
      } else if constexpr (C == 1) {
        copy_inner<false>(span, anchor);
      }
    }
    for (int i = 0; i < span.edge_count; ++i) {
      const auto& [lane, taps] = span.edges[i];
      const auto at = static_cast<unsigned>(lane - span.begin);
      for (int row = 0; row < K; ++row) {
        uint8_t* run = runs_[at / kLanes][row] + slot(at % kLanes) * kBytes;
        for (int k = 0; k < K; ++k) {
          memcpy(run + k * kPixel,
                 taps.inside(row, k) ? plane + taps.offset(source, row, k) : border, kPixel);
        }
      }
    }
  }

  // The taps of kLanes lanes.
  class Group {
   public:
    HWY_INLINE explicit Group(const uint8_t (&runs)[K][kLanes * kBytes]) {
      ONEOP_UNROLL
      for (int row = 0; row < K; ++row) transpose(runs[row], words_[row]);
    }

    HWY_INLINE VF tap(int row, int k, int channel) const {
      const int byte = k * kPixel + channel * static_cast<int>(sizeof(T));
      return element<T>(words_[row][byte / 4], byte % 4);
    }

   private:
    VW words_[K][kWords];
  };

  // For the lanes from span.begin + index * kLanes.
  HWY_INLINE Group group(int index) const { return Group(runs_[index]); }

 private:
  // Where a lane's run goes, so that transpose() never has to cross a 128-bit block.
  static constexpr size_t slot(size_t lane) {
    return lane % kWords * (kLanes / kWords) + lane / kWords;
  }

  template <bool kAdjacent>
  HWY_INLINE void copy_inner(const Span<K>& span, const uint8_t* anchor) {
    const ptrdiff_t x_step = span.x_step();
    const uint8_t* rows[K];
    for (int row = 0; row < K; ++row) rows[row] = anchor + ptrdiff_t{row} * span.y_step();
    const int32_t* offsets = span.offset + span.begin;
    const int groups = static_cast<int>(ceil_div(span.end - span.begin, kLanes));
    for (int index = 0; index < groups; ++index, offsets += kLanes) {
      ONEOP_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        keep_scalar();
        const ptrdiff_t offset = offsets[lane];
        ONEOP_UNROLL
        for (int row = 0; row < K; ++row) {
          uint8_t* run = runs_[index][row] + slot(lane) * kBytes;
          if constexpr (kAdjacent) {
            memcpy(run, rows[row] + offset, kBytes);
          } else {
            for (int k = 0; k < K; ++k)
              memcpy(run + k * kPixel, rows[row] + offset + k * x_step, kPixel);
          }
        }
      }
    }
  }

  // Word w of every lane's run, for each w.
  static HWY_INLINE void transpose(const uint8_t* runs, VW (&words)[kWords]) {
    const Words d;
    const auto* in = reinterpret_cast<const uint32_t*>(runs);
    if constexpr (kBytes == 1) {
      words[0] = hn::PromoteTo(d, hn::Load(hn::Rebind<uint8_t, Words>{}, runs));
    } else if constexpr (kBytes == 2) {
      words[0] = hn::PromoteTo(
          d, hn::Load(hn::Rebind<uint16_t, Words>{}, reinterpret_cast<const uint16_t*>(runs)));
    } else if constexpr (kBytes == 4) {
      words[0] = hn::Load(d, in);
    } else if constexpr (kBytes == 8) {
      const VW a = hn::Load(d, in);
      const VW b = hn::Load(d, in + kLanes);
      words[0] = hn::InterleaveEven(d, a, b);
      words[1] = hn::InterleaveOdd(d, a, b);
    } else {
      const hn::Repartition<uint64_t, Words> pairs;
      VW v[4];
      for (int i = 0; i < 4; ++i) v[i] = hn::Load(d, in + i * kLanes);
      const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, v[0], v[1]));
      const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, v[2], v[3]));
      const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, v[0], v[1]));
      const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, v[2], v[3]));
      words[0] = hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23));
      words[1] = hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23));
      words[2] = hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23));
      words[3] = hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23));
    }
  }

  alignas(64) uint8_t runs_[kTileWidth / kLanes][K][kLanes * kBytes];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
