// Brings the taps of a vector's lanes into registers, for vectors of one or two 128-bit blocks.
//
// Gather instructions are slow on many processors. But a lane's taps in one source row are
// neighbours, so one plain load fetches that whole run, and blends join the runs of all the lanes.
#pragma once

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// The offsets of a vector's lanes. Loads limit the kernels, so these come two at a time.
class Offsets {
 public:
  HWY_INLINE explicit Offsets(const int32_t* offsets) {
    ONEOP_UNROLL
    for (int i = 0; i < kLanes; i += 2) {
      uint64_t two = 0;
      memcpy(&two, offsets + i, sizeof two);
      asm("" : "+r"(two));  // or the compiler splits the load again
      lanes_[i] = two & 0xFFFFFFFF;
      lanes_[i + 1] = two >> 32;
    }
  }
  HWY_INLINE size_t operator[](int lane) const { return lanes_[lane]; }

 private:
  size_t lanes_[kLanes];
};

// Runs of K pixels that lie kPixel bytes apart, in each of K rows. With kPaired they are two
// pixels of bytes, and are read with pair() in place of tap().
template <int K, int kPixel, bool kPaired = false>
class Runs {
  static constexpr int kNeeded = (K * kPixel + 3) / 4;
  static constexpr int kWords = kNeeded % 4 == 3 ? kNeeded + 1 : kNeeded;

 public:
  // The bytes after a run that its loads touch.
  static constexpr int kSlack = kWords * 4 - K * kPixel;

  // Each lane's first tap is its offset from `first`, in bytes.
  HWY_INLINE Runs(const uint8_t* first, ptrdiff_t y_step, const Offsets& offsets) {
    ONEOP_UNROLL
    for (int row = 0; row < K; ++row) {
      const uint8_t* line = first + row * y_step;
      // Or the compiler adds up each lane's address beforehand, and runs out of registers.
      asm volatile("" : "+r"(line));
      ONEOP_UNROLL
      for (int word = 0; word < kWords; word += 4) {
        const uint8_t* from = line + word * 4;
        if constexpr (kWords == 1) {
          words_[row][0] = fetch_one(from, offsets);
        } else if (word + 2 == kWords) {
          fetch_two(from, offsets, words_[row] + word);
        } else if constexpr (kWords >= 4) {
          fetch_four(from, offsets, words_[row] + word);
        }
      }
    }
  }

  HWY_INLINE VW first_word() const { return words_[0][0]; }

  template <class T>
  HWY_INLINE VF tap(int row, int k, int channel) const {
    const int byte = k * kPixel + channel * static_cast<int>(sizeof(T));
    return element<T>(words_[row][byte / 4], byte % 4);
  }

  // A row's two taps as the halves of each word.
  HWY_INLINE auto pair(int row, int channel) const {
    const hn::Repartition<uint16_t, Words> d;
    const hn::RebindToSigned<decltype(d)> result;
    if constexpr (kPixel == 1) {  // a top bit gives zero
      const VW from =
          hn::Dup128VecFromValues(Words{}, 0x80018000, 0x80058004, 0x80098008, 0x800D800C);
      return hn::BitCast(result, hn::TableLookupBytesOr0(words_[row][0], from));
    } else {
      const auto both = hn::BitCast(d, words_[row][channel / 2]);
      return hn::BitCast(
          result, channel % 2 == 0 ? hn::And(both, hn::Set(d, 0xFF)) : hn::ShiftRight<8>(both));
    }
  }

 private:
  // For pair(), orders the 8 bytes of each run by channel: 0 1 0 1 2 3 2 3.
  static HWY_INLINE VW arrange(VW runs) {
    if constexpr (!kPaired) return runs;
    const auto from = [](uint32_t at) {
      return 0x01000100 + at * 0x01010101 + kPixel * 0x01010000U;
    };
    return hn::TableLookupBytes(
        runs, hn::Dup128VecFromValues(Words{}, from(0), from(2), from(8), from(10)));
  }

  // Calls block(lane) for the first lane of each block, and keeps that block of its result.
  template <class OutputBlock>
  static HWY_INLINE VW join(const OutputBlock& block) {
    if constexpr (kLanes == 4) {
      return block(0);
    } else {
      return hn::ConcatUpperLower(Words{}, block(4), block(0));
    }
  }

  // Two items of type Item from any addresses, repeated along the vector.
  template <class Item>
  static HWY_INLINE auto alternate(const uint8_t* even, const uint8_t* odd) {
    const hn::Repartition<Item, Words> d;
    Item items[2];
    memcpy(&items[0], even, sizeof(Item));
    memcpy(&items[1], odd, sizeof(Item));
    return hn::OddEven(hn::Set(d, items[1]), hn::Set(d, items[0]));
  }

  static HWY_INLINE VW fetch_one(const uint8_t* from, const Offsets& at) {
    return join([&](int i) HWY_ATTR {
      const hn::Repartition<double, Words> d;
      return hn::BitCast(
          Words{}, hn::OddEven(hn::BitCast(d, alternate<float>(from + at[i + 2], from + at[i + 3])),
                               hn::BitCast(d, alternate<float>(from + at[i], from + at[i + 1]))));
    });
  }

  static HWY_INLINE void fetch_two(const uint8_t* from, const Offsets& at, VW* words) {
    const Floats d;
    const auto lanes = [&](int first) HWY_ATTR {
      const VW runs = join([&](int i) HWY_ATTR {
        return hn::BitCast(Words{},
                           alternate<double>(from + at[first + i], from + at[first + i + 1]));
      });
      return hn::BitCast(d, arrange(runs));
    };
    const VF low = lanes(0);
    const VF high = lanes(2);
#if HWY_TARGET == HWY_AVX2  // Highway has no ConcatEven that stays within blocks
    words[0] = hn::BitCast(Words{}, VF{_mm256_shuffle_ps(low.raw, high.raw, 0x88)});
    words[1] = hn::BitCast(Words{}, VF{_mm256_shuffle_ps(low.raw, high.raw, 0xDD)});
#else
    words[0] = hn::BitCast(Words{}, hn::ConcatEven(d, high, low));
    words[1] = hn::BitCast(Words{}, hn::ConcatOdd(d, high, low));
#endif
  }

  static HWY_INLINE void fetch_four(const uint8_t* from, const Offsets& at, VW* words) {
    VW lanes[4];
    ONEOP_UNROLL
    for (int first = 0; first < 4; ++first) {
      lanes[first] = hn::BitCast(
          Words{}, load_blocks(Bytes{}, from + at[first], from + at[kLanes - 4 + first]));
    }
    transpose(lanes, words);
  }

  VW words_[K][kWords];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
