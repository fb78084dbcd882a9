// Prefetching for the windows, which walk a whole tile's width at a time.
//
// A turned tile reads short pieces of many source rows, which the processor cannot foresee. So
// while a tile is computed, the source of the next one is requested a little at a time, in memory
// order.
#pragma once

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

class Lookahead {
 public:
  // The lines will be requested in `steps` calls of step().
  Lookahead(const Tile& tile, int steps) {
    const Images& source = tile.job.source;
    const Images& target = tile.job.target;
    const int size = size_of(source.dtype);
    // Short rows lie close enough together for the processor's own prefetcher.
    if (source.y_stride * size < 1024 || source.x_stride == 0) return;
    const bool last = tile.rect.x1 == target.width;
    if (!last && tile.rect.x1 - tile.rect.x0 < kTileWidth / 2) return;  // the next is no whole tile
    const int64_t x = last ? 0 : tile.rect.x1;
    const int64_t y = last ? tile.rect.y1 : tile.rect.y0;
    const Rect next{x, y, min(x + kTileWidth, target.width), min(y + kBandHeight, target.height)};
    if (next.y0 == next.y1) return;
    list_lines(tile, next, size);
    quota_ = static_cast<int>(ceil_div(count_, steps));
  }

  // Requests the next few lines of `planes` planes, from the one at `first`.
  HWY_INLINE void step(const void* first, int planes, ptrdiff_t plane_step) {
    for (const int stop = min(done_ + quota_, count_); done_ < stop; ++done_) {
      for (int p = 0; p < planes; ++p) prefetch(first, start_ + lines_[done_] + p * plane_step);
    }
  }

 private:
  static constexpr int kCapacity = 4096;

  // Scans the rows of the quadrilateral that `rect` reads.
  void list_lines(const Tile& tile, const Rect& rect, int size) {
    const Images& source = tile.job.source;
    const Homography& h = tile.homography;
    const Point corners[4] = {
        h.apply(double(rect.x0), double(rect.y0)), h.apply(double(rect.x1), double(rect.y0)),
        h.apply(double(rect.x1), double(rect.y1)), h.apply(double(rect.x0), double(rect.y1))};
    double top = corners[0].y;
    double bottom = top;
    for (const Point& p : corners) {
      if (!(abs(p.x) < 0x1p22 && abs(p.y - corners[0].y) < 512 && abs(p.y) < 0x1p22)) return;
      top = min(top, p.y);
      bottom = max(bottom, p.y);
    }
    const auto first_row = static_cast<int>(max(top, 0.0));
    const auto end_row = static_cast<int>(min(bottom + 2, double(source.height)));
    const auto x_step = static_cast<int>(source.x_stride * size);
    const auto y_step = static_cast<int>(source.y_stride * size);
    start_ = ptrdiff_t{first_row} * y_step;

    const Floats d;
    const Ints di;
    const VF width = hn::Set(d, static_cast<float>(min<int64_t>(source.width, (1 << 29) / x_step)));
    for (int row = first_row; row < end_row; row += kLanes) {
      VF left = width;
      VF right = hn::Zero(d);
      for (int i = 0; i < 4; ++i) {
        // The part of each edge that lies within a row of each lane's.
        const Point& a = corners[i];
        const Point& b = corners[(i + 1) % 4];
        const VF rise =
            hn::Set(d, static_cast<float>(1 / (abs(b.y - a.y) < 1e-3 ? 1e-3 : b.y - a.y)));
        const VF y = hn::Sub(hn::Iota(d, row), hn::Set(d, static_cast<float>(a.y)));
        const VF t0 = hn::Mul(hn::Sub(y, hn::Set(d, 1)), rise);
        const VF t1 = hn::Mul(hn::Add(y, hn::Set(d, 1)), rise);
        const auto meets =
            hn::And(hn::Le(hn::Min(t0, t1), hn::Set(d, 1)), hn::Ge(hn::Max(t0, t1), hn::Zero(d)));
        for (const VF t : {t0, t1}) {
          const VF x = hn::MulAdd(hn::Clamp(t, hn::Zero(d), hn::Set(d, 1)),
                                  hn::Set(d, static_cast<float>(b.x - a.x)),
                                  hn::Set(d, static_cast<float>(a.x)));
          left = hn::IfThenElse(meets, hn::Min(left, x), left);
          right = hn::IfThenElse(meets, hn::Max(right, x), right);
        }
      }
      alignas(64) int32_t lefts[kLanes];
      alignas(64) int32_t rights[kLanes];
      hn::Store(hn::ConvertTo(di, hn::Max(left, hn::Zero(d))), di, lefts);
      hn::Store(hn::ConvertTo(di, hn::Min(right, width)), di, rights);
      for (int i = 0; i < min(kLanes, end_row - row); ++i) {
        if (rights[i] <= lefts[i]) continue;
        const int lines = min((rights[i] - lefts[i]) * x_step / 64 + 2, kCapacity - count_);
        const int offset = (row + i - first_row) * y_step + lefts[i] * x_step;
        for (int k = 0; k < lines; k += kLanes) {
          hn::StoreU(hn::Add(hn::ShiftLeft<6>(hn::Iota(di, k)), hn::Set(di, offset)), di,
                     lines_ + count_ + k);
        }
        count_ += lines;
      }
    }
  }

  ptrdiff_t start_ = 0;
  int count_ = 0, done_ = 0, quota_ = 0;
  int32_t lines_[kCapacity + kLanes];  // in bytes from start_
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
