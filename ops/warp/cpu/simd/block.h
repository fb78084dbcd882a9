// Cuts a tile into blocks, and finds each lane's first tap and fractions.
//
// The loops over a block's lanes have no tests for the image's edge. A block that meets the edge
// works on a patch instead: a small copy of the source with the border applied (see patch.h).
// Where its taps lie far apart, only they are copied, so the cost follows the output.
#pragma once

#include "cells.h"
#include "fixed_point.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Where a block's taps are.
enum class Place {
  image,
  patch,  // a copy of the one area that holds them all
  cells,  // a patch with the K by K pixels of each lane, for one row of lanes at a time
};

// With kInSteps it finds `weights` (see fixed_point.h) in place of `fx`, `fy` and live().
template <int K, bool kInSteps = false>
class OutputBlock {
 public:
  OutputBlock(const Tile& tile, const Images& images, const Access& access)
      : tile_(tile),
        images_(images),
        access_(access),
        snap_(FixedPointPosition::snap_for(tile)),
        touching_(Box::live<K>(tile.frame, images)) {}

  // Calls fn() with this block set to each part of the tile in turn.
  template <class Fn>
  HWY_INLINE void cover(const Fn& fn) {
    const Rect& whole = tile_.rect;
    for (int64_t x = whole.x0; x < whole.x1; x += access_.width) {
      Rect pending[16];  // one more for each halving, which ends before a block is one vector
      static_assert(kBlockWidth * kBandHeight <= kLanes << 12);
      pending[0] = {x, whole.y0, min(x + access_.width, whole.x1), whole.y1};
      for (int count = 1; count > 0;) {
        Rect& part = pending[count - 1];
        if (set(part)) {
          fn();
          --count;
        } else {
          halve(pending[count++], part);
        }
      }
    }
  }

  // Fills `offsets`, `fx` and `fy` for one row. If asked, also what live() returns.
  HWY_INLINE void locate(int row, bool with_live = false) {
    with_live ? find<true>(row) : find<false>(row);
    if (HWY_UNLIKELY(place == Place::cells)) cells.assign(offsets, width);
  }

  // Which of the lanes from `lane` have a tap that is not the border value, if `partial`.
  HWY_INLINE auto live(ptrdiff_t lane) const {
    return hn::MaskFromVec(hn::Load(Floats{}, live_ + lane));
  }

  int patch_bytes() const {  // in each plane
    return y_step * (place == Place::cells ? pitch * K : area.height);
  }

  Rect rect{};
  int width = 0, height = 0;
  int pitch = 0;  // the width in whole vectors. The extra lanes repeat the last pixel.
  Area area{};    // holds every tap
  // The position whose first tap is the area's first pixel, from the frame's origin.
  int left = 0, top = 0;
  Place place = Place::image;
  bool partial = false;  // whether some taps may be the border value
  // Steps and offsets are in bytes, from the first pixel of the area or the patch.
  int x_step = 0, y_step = 0;
  alignas(64) float dx[kBlockWidth];  // each column, from the frame's centre
  alignas(64) int32_t offsets[kBlockWidth];
  alignas(64) float fx[kBlockWidth] = {}, fy[kBlockWidth] = {};
  alignas(64) int16_t weights[2][2 * kBlockWidth] = {};
  Cells<K> cells;

 private:
  // Costs, as the number of lone pixels that could be copied in that time: starting a row of a
  // patch, and finding and copying a lane's cell.
  static constexpr int kRowCost = 6, kCellCost = K * K + 1;

  // Moves the first half of `second` into `first`.
  static void halve(Rect& first, Rect& second) {
    first = second;
    const int64_t vectors = ceil_div(first.x1 - first.x0, kLanes);
    if (vectors > 1 && vectors * kLanes >= 2 * (first.y1 - first.y0)) {
      second.x0 = first.x1 = first.x0 + vectors / 2 * kLanes;
    } else {
      second.y0 = first.y1 = (first.y0 + first.y1) / 2;
    }
  }

  // Moves one axis of the area to where it reads the same pixels, in or near the image. Returns
  // whether it then lies inside. `start` is `left` or `top`.
  bool settle(int64_t& first, int& count, int& start, int64_t size) {
    const Border border = tile_.job.border;
    if (first >= 0 && first + count <= size) return true;
    if (border == Border::constant || border == Border::replicate) {
      // Beyond these first taps, a position reads the same as at them.
      const int beyond = border == Border::constant ? 1 : 0;
      const int64_t low = clamp<int64_t>(first, 1 - K - beyond, size - 1 + beyond);
      const int64_t high = clamp<int64_t>(first + count - K, 1 - K - beyond, size - 1 + beyond);
      if (low < high) start += static_cast<int>(low - first);
      first = low;
      count = static_cast<int>(high - low) + K;
      clamps_ = true;
    }
    const int64_t folded = fold(first, size, border);
    if (folded < 0 || fold(first + count - 1, size, border) != folded + count - 1) return false;
    first = folded;  // it lies in one upright repeat of the image
    return true;
  }

  // Returns false if the block must be smaller.
  HWY_NOINLINE bool set(const Rect& part) {
    rect = part;
    width = static_cast<int>(rect.x1 - rect.x0);
    height = static_cast<int>(rect.y1 - rect.y0);
    pitch = static_cast<int>(ceil_div(width, kLanes) * kLanes);
    area = bound(rect);
    left = static_cast<int>(area.x - tile_.frame.origin_x + kLead<K>);
    top = static_cast<int>(area.y - tile_.frame.origin_y + kLead<K>);
    clamps_ = false;
    const bool columns_inside = settle(area.x, area.width, left, images_.width);
    const bool inside = settle(area.y, area.height, top, images_.height) && columns_inside;
    last_x_ = area.width - K;
    last_y_ = area.height - K;
    partial = !inside && tile_.job.border == Border::constant;

    const Floats d;
    const auto first = static_cast<int>(rect.x0 - tile_.frame.centre_x);
    for (int i = 0; i < pitch; i += kLanes) {
      hn::Store(hn::Min(hn::Iota(d, first + i), hn::Set(d, float(first + width - 1))), d, dx + i);
    }
    if (inside && use_image()) return true;
    // Only columns that keep their order are copied in runs.
    const bool runs = columns_inside || clamps_ || tile_.job.border == Border::wrap;
    const int cost = area.height * (kRowCost + area.width / (runs ? access_.run : 1));
    return cost <= width * height * kCellCost ? use_patch() : use_cells();
  }

  // The area that holds the taps of `part`. Its image is convex, so its corners bound it.
  HWY_INLINE Area bound(const Rect& part) const {
    const Frame& frame = tile_.frame;
    const Floats d;
    const auto corners = [&](VF far, int64_t first, int64_t count) HWY_ATTR {
      return hn::MulAdd(far, hn::Set(d, float(count - 1)), hn::Set(d, float(first)));
    };
    const VF x = corners(hn::Dup128VecFromValues(d, 0, 1, 0, 1), part.x0 - frame.centre_x,
                         part.x1 - part.x0);
    const VF y = corners(hn::Dup128VecFromValues(d, 0, 0, 1, 1), part.y0 - frame.centre_y,
                         part.y1 - part.y0);
    const RowPositions edges(frame, y);
    const auto span = [&](VF at, int64_t origin, int64_t& first, int& count) HWY_ATTR {
      constexpr float kMargin = 0x1p-7F;  // more than any position's rounding error
      at = hn::MulAdd(at, edges.reciprocal(x), hn::Set(d, K == 1 ? 0.5F : 0));
      const auto low = static_cast<int>(floor(hn::ReduceMin(d, at) - kMargin));
      first = origin + low - kLead<K>;
      count = static_cast<int>(floor(hn::ReduceMax(d, at) + kMargin)) - low + K;
    };
    Area taps{};
    span(edges.u(x), frame.origin_x, taps.x, taps.width);
    span(edges.v(x), frame.origin_y, taps.y, taps.height);
    return taps;
  }

  bool use_image() {
    const int64_t across = images_.x_stride * size_of(images_.dtype);
    const int64_t down = images_.y_stride * size_of(images_.dtype);
    // Offsets are found in floats, and must be exact.
    if (!access_.direct || down < 0 || down >= (1 << 23) / area.height || across > 1 << 12)
      return false;
    if (kInSteps && max(across, down) > INT16_MAX) return false;
    const int64_t after = (images_.height - area.y - area.height) * down +
                          (images_.width - area.x - area.width) * across;
    if (after < access_.slack) return false;
    // A turned row of lanes crosses many source rows. If their stride puts those in a few of the
    // first-level cache's sets, they evict each other.
    const auto crossed = static_cast<int64_t>(abs(tile_.frame.v[0]) * float(width));
    if (crossed * access_.planes * min<int64_t>(down & -down, 4096) >= 32768 &&
        area.width * area.height < 2 * width * height)
      return false;
    place = Place::image;
    x_step = static_cast<int>(across);
    y_step = static_cast<int>(down);
    measure(x_step, y_step);
    return true;
  }

  bool use_patch() {
    area.width = (area.width + access_.columns - 1) & -access_.columns;
    x_step = access_.pixel;
    place = Place::patch;
    y_step = x_step * area.width;
    measure(x_step, y_step);
    return patch_bytes() * access_.planes <= access_.room;
  }

  bool use_cells() {
    place = Place::cells;
    x_step = access_.pixel;
    y_step = x_step * K;
    if (patch_bytes() * access_.planes > access_.room) return false;
    measure(1, Cells<K>::kFar);
    cells.place(images_, tile_.job.border, area, access_.pixel);
    return true;
  }

  // Makes find() count `across` for each column from the area's first, and `down` for each row.
  void measure(int across, int down) {
    if constexpr (kInSteps) {
      steps_ = across | down << 16;
    } else {
      across_ = float(across);
      down_ = float(down);
      left_ = float(left);
      top_ = float(top);
    }
    dy_ = float(rect.y0 - tile_.frame.centre_y);
  }

  // Calls fn(lane, position) for each vector of a row.
  template <class Fn>
  HWY_INLINE void for_each_position(int row, const Fn& fn) const {
    const RowPositions along(tile_.frame, hn::Set(Floats{}, dy_ + float(row)));
    const bool affine = tile_.frame.affine;
    for (ptrdiff_t i = 0, lanes = pitch; i < lanes; i += kLanes)
      fn(i, along.at(hn::Load(Floats{}, dx + i), affine));
  }

  template <bool kLive>
  HWY_INLINE void find(int row) {
    if (kInSteps) return find_steps(row);
    clamps_ ? find_fractions<kLive, true>(row) : find_fractions<kLive, false>(row);
  }

  HWY_INLINE void find_steps(int row) {
    const Shorts d;
    const VS steps = hn::BitCast(d, hn::Set(Ints{}, steps_));
    const int snap = snap_;
    const VS corner = hn::BitCast(d, hn::Set(Ints{}, FixedPointPosition::pixel(left, top)));
    const VS last = hn::BitCast(d, hn::Set(Ints{}, last_x_ | last_y_ << 16));
    const bool clamps = clamps_;
    for_each_position(row, [&](ptrdiff_t i, const Position& position) HWY_ATTR {
      const FixedPointPosition at(position, snap);
      VS pixels = hn::Sub(at.pixels(), corner);
      if (clamps) pixels = hn::Clamp(pixels, hn::Zero(d), last);
      hn::Store(hn::WidenMulPairwiseAdd(Ints{}, pixels, steps), Ints{}, offsets + i);
      VS pairs[2];
      at.weigh(pairs);
      for (int k = 0; k < 2; ++k) hn::Store(pairs[k], d, weights[k] + 2 * i);
    });
  }

  template <bool kLive, bool kClamps>
  HWY_INLINE void find_fractions(int row) {
    const Floats d;
    const Ints di;
    // Locals, since the compiler must assume that any store may change the members.
    const VF across = hn::Set(d, across_);
    const VF down = hn::Set(d, down_);
    const VF first_x = hn::Set(d, left_);
    const VF first_y = hn::Set(d, top_);
    const VF start = hn::Set(d, -left_ * across_);
    const VF last_x = hn::Set(d, left_ + float(last_x_));
    const VF last_y = hn::Set(d, float(last_y_));
    const VF snap = hn::Set(d, tile_.frame.snap);
    const Box touching = touching_;
    for_each_position(row, [&](ptrdiff_t i, const Position& position) HWY_ATTR {
      const VF u = position.x();
      const VF v = position.y();
      const VF x = K == 1 ? hn::Round(u) : pixel_before(u, snap);
      const VF y = K == 1 ? hn::Round(v) : pixel_before(v, snap);
      if constexpr (K > 1) {
        hn::Store(fraction(u, x), d, fx + i);
        hn::Store(fraction(v, y), d, fy + i);
      }
      VF column = x;
      VF line = hn::Sub(y, first_y);
      if constexpr (kClamps) {
        column = hn::Clamp(column, first_x, last_x);
        line = hn::Clamp(line, hn::Zero(d), last_y);
      }
      const VF bytes = hn::MulAdd(line, down, hn::MulAdd(column, across, start));
      hn::Store(hn::ConvertInRangeTo(di, bytes), di, offsets + i);
      if constexpr (kLive) {
        const auto mask = touching.holds(hn::ConvertInRangeTo(di, x), hn::ConvertInRangeTo(di, y));
        hn::Store(hn::BitCast(d, hn::VecFromMask(di, mask)), d, live_ + i);
      }
    });
  }

  const Tile& tile_;
  const Images& images_;
  Access access_;
  int snap_;
  Box touching_;         // the pixels at or before positions that have a tap inside
  bool clamps_ = false;  // whether first taps must be kept to these columns and rows of the area
  int last_x_ = 0, last_y_ = 0;
  float across_ = 0, down_ = 0, left_ = 0, top_ = 0, dy_ = 0;
  int32_t steps_ = 0;  // if kInSteps: across and down, as a pair
  alignas(64) float live_[kBlockWidth] = {};
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
