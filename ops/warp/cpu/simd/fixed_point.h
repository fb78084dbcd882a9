// The linear warp of bytes, in integers.
//
// Positions are rounded to steps of 2^-13 pixel, and the four weights to steps of 2^-14 that add up
// to exactly 1. So a sample is exact whatever the order of its sum, in integers or in floats.
#pragma once

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

using Shorts = hn::Repartition<int16_t, Ints>;
using VS = hn::Vec<Shorts>;

template <class T, int K>
constexpr bool kStepped = sizeof(T) == 1 && K == 2;
// The value of a sample of 1.
template <class T, int K>
constexpr float kUnit = kStepped<T, K> ? 0x1p-14F : 1;

// Positions in steps. Pairs of numbers are the low and high halves of a word.
class FixedPointPosition {
 public:
  // What pixels() gives for (x, y) from the frame's origin. 0x2600 is bits 13 to 28 of kRounder.
  static constexpr int32_t pixel(int x, int y) { return (x + 0x2600) | (y + 0x2600) << 16; }

  // Frame::snap in steps, less the half step that rounding absorbs. It matters only where a tap
  // before the first pixel would be the border value.
  static int snap_for(const Tile& tile) {
    const Frame& frame = tile.frame;
    const bool meets = frame.origin_x + frame.low_x < 0 || frame.origin_y + frame.low_y < 0;
    if (!meets || tile.job.border != Border::constant) return 0;
    return static_cast<int>(ceil(frame.snap * 0x1p13F - 0.5F));
  }

  HWY_INLINE FixedPointPosition(const Position& at, int snap)
      : x_(round(at.u, at.reciprocal, snap)), y_(round(at.v, at.reciprocal, snap)) {}

  // The column and row at or before each position.
  HWY_INLINE VS pixels() const {
    return hn::OddEven(halves(hn::ShiftLeft<3>(y_)), halves(hn::ShiftRight<13>(x_)));
  }

  // The weights of the left and right taps, for the upper and the lower row.
  HWY_INLINE void weigh(VS (&rows)[2]) const {
    // One product adds the steps to the high half and takes them from the low one.
    const VI right = hn::And(hn::BitCast(Ints{}, x_), splat<0x1FFF>());
    const VS across = halves(hn::MulAdd(right, splat<2 * 0xFFFF>(), splat<1 << 14>()));
    const auto down =
        hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<Shorts>{}, hn::ShiftLeft<3>(y_)));
    rows[1] = hn::MulFixedPoint15(across, hn::DupEven(halves(down)));
    rows[0] = hn::Sub(across, rows[1]);
  }

 private:
  // Adding this leaves the steps in the low 23 bits.
  static constexpr float kRounder = 0x1.8p10F;
  static_assert(Frame::kReach == 512);

  static HWY_INLINE VW round(VF position, VF reciprocal, int snap) {
    const Words d;
    const VW steps = hn::BitCast(d, hn::MulAdd(position, reciprocal, hn::Set(Floats{}, kRounder)));
    if (HWY_LIKELY(snap == 0)) return steps;
    return hn::Max(steps, hn::And(hn::Add(steps, hn::Set(d, snap)), hn::Set(d, ~0x1FFFU)));
  }
  template <class V>
  static HWY_INLINE VS halves(V words) {
    return hn::BitCast(Shorts{}, words);
  }

  VW x_, y_;
};

// A sample in steps, from each row's pair of taps.
HWY_INLINE VF combine_pairs(const VS (&rows)[2], VS upper, VS lower) {
  return hn::ConvertTo(Floats{}, hn::Add(hn::WidenMulPairwiseAdd(Ints{}, upper, rows[0]),
                                         hn::WidenMulPairwiseAdd(Ints{}, lower, rows[1])));
}

// The same from tap(row, k), for kernels that hold their taps as floats.
template <class Tap>
HWY_INLINE VF combine_steps(const VS (&rows)[2], const Tap& tap) {
  VF sum = hn::Zero(Floats{});
  ONEOP_UNROLL
  for (int i = 0; i < 4; ++i) {
    const VF weight = element<uint16_t>(hn::BitCast(Words{}, rows[i / 2]), i % 2 * 2);
    sum = hn::MulAdd(tap(i / 2, i % 2), weight, sum);
  }
  return sum;
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
