// Samples a row of planar bytes, where the warp is nearly level and does not shrink much.
//
// The linear taps of a whole vector then lie in a window of 16 columns by 3 rows. Each of those
// rows is one load and one byte shuffle, and each lane drops the first row or the last.
#pragma once

#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// For a tile that lies_together(). It has the interface of PerLaneLoads, and gives the same bits.
template <class F, int K>
class ShuffledLoads {
  static_assert(F::kPixel == 1 && K == 2);

 public:
  using Lanes = OutputBlock<K>;

  static Access access(const Reader<F>& reader) {
    Access access = reader.access(kColumns);
    access.spare_rows = 1;
    return access;
  }

  HWY_INLINE ShuffledLoads(const Lanes& block, int row, bool /*with_live*/)
      : y_step_(block.y_step) {
    place_windows(block, row);
    const int snap = block.snap();
    block.for_each_position(row, [&](ptrdiff_t i, const Position& at) HWY_ATTR {
      steps_[size_t(i) / kLanes] = FixedPointPosition(at, snap);
    });
  }

  class Vector {
   public:
    HWY_INLINE Vector(const ShuffledLoads& row, size_t lane)
        : offset_(row.offsets_[lane / kLanes]), y_step_(row.y_step_) {
      const FixedPointPosition& steps = row.steps_[lane / kLanes];
      const VI corner = hn::Set(Ints{}, row.corners_[lane / kLanes]);
      const VS place = hn::Sub(steps.pixels(), hn::BitCast(Shorts{}, corner));
      // The column and the next, as the halves of a word. A top bit gives zero.
      columns_ = hn::Add(hn::BitCast(Ints{}, hn::DupEven(place)), splat<int32_t(0x80018000)>());
      lower_ = hn::Gt(hn::BitCast(Ints{}, place), splat<0xFFFF>());
      steps.weigh(pairs_);
      exchange(lower_, pairs_);
    }

    HWY_INLINE void sample(const uint8_t* pixels, VF (&samples)[1]) const {
      const auto taps = [&](int row) HWY_ATTR {
        const auto window = hn::LoadDup128(Bytes{}, pixels + row * y_step_ + offset_);
        return hn::TableLookupBytesOr0(window, columns_);
      };
      const VI outer = hn::IfThenElse(lower_, taps(2), taps(0));
      samples[0] =
          combine_pairs(pairs_, hn::BitCast(Shorts{}, outer), hn::BitCast(Shorts{}, taps(1)));
    }

   private:
    ptrdiff_t offset_, y_step_;
    VI columns_;
    hn::Mask<Ints> lower_;  // the lanes that drop the first row
    VS pairs_[2];           // for the outer row and the middle one
  };

 private:
  static constexpr int kColumns = 16;
  static constexpr int kVectors = kBlockWidth / kLanes;

  // Each starts 7 columns and half a row before its vector's centre, which lies_together() allows
  // for, but not before the block's area.
  HWY_INLINE void place_windows(const Lanes& block, int row) {
    const Floats d;
    const Ints di;
    const RowPositions line = block.line(row);
    const VF last = hn::Set(d, block.dx[block.pitch - 1]);
    for (int i = 0; i < kVectors; i += kLanes) {
      const VF centres = hn::MulAdd(hn::Iota(d, i), hn::Set(d, kLanes),
                                    hn::Set(d, block.dx[0] + (kLanes - 1) / 2.0F));
      const Position at = line.at(hn::Min(centres, last), false);
      const auto first = [&](VF position, float lead, int origin) HWY_ATTR {
        const VF start = hn::MulSub(position, at.reciprocal, hn::Set(d, lead + float(origin)));
        return hn::ConvertInRangeTo(di, hn::Max(start, hn::Zero(d)));
      };
      const VI x = first(at.u, 7, block.left);
      const VI y = first(at.v, 0.5F, block.top);
      hn::Store(hn::MulAdd(y, hn::Set(di, block.y_step), x), di, offsets_ + i);
      hn::Store(hn::Add(hn::Add(x, hn::Set(di, FixedPointPosition::pixel(block.left, block.top))),
                        hn::ShiftLeft<16>(y)),
                di, corners_ + i);
    }
  }

  ptrdiff_t y_step_;
  // The first pixel of each window: its offset, and what FixedPointPosition::pixels() gives for it.
  alignas(64) int32_t offsets_[kVectors], corners_[kVectors];
  FixedPointPosition steps_[kVectors];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
