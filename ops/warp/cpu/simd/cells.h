// Serves a block on the image's edge whose taps lie far apart, at a cost that follows the output.
// Each row of lanes reads the image itself if it can, or else copies of just its own taps.
#pragma once

#include <algorithm>
#include <utility>

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

constexpr int kBlockWidth = 128;  // at most
constexpr int kPatchBytes = 36 * 1024;

// Source pixels, which may lie outside the image.
struct Area {
  int64_t x, y;
  int width, height;
};

// How a kernel reaches the source's pixels.
struct Access {
  int pixel;                    // bytes from one to the next in a patch
  int planes;                   // in a patch
  int slack;                    // bytes after the taps that it may touch
  bool direct;                  // whether it can use the image itself
  int columns = 1;              // a patch's width is a multiple of this power of two
  int width = kBlockWidth / 2;  // of a block, at most
  int room = kPatchBytes;       // for the patch, in all its planes
  int spare_rows = 0;           // below the taps, that it may touch. Cells have none.
  int run = 1;                  // the pixels of a row that it copies in the time of a lone one
};

// A lane's cell is its K by K taps, row after row.
template <int K>
class Cells {
 public:
  static constexpr int kFar = 2048;  // wider than any area

  // For a block whose taps lie in `area`.
  HWY_NOINLINE void place(const Images& images, Border border, const Area& area,
                          const Access& access) {
    images_ = &images, border_ = border, area_ = area, pixel_ = access.pixel, tabulated_ = false;
    const auto box = [&](int64_t low, int64_t high_x, int64_t high_y) {
      return Box::from(area.x, area.y, low, high_x, high_y);
    };
    live_ = box(1 - K, images.width - 1, images.height - 1);
    // The image's last row is left to the copies, if a load may run past its end.
    const int64_t down = images.y_stride * size_of(images.dtype);
    const bool direct = access.direct && down >= access.slack && down < 1 << 20;
    inside_ = box(0, direct ? images.width - K : -1, images.height - K - min(access.slack, 1));
    corner_x = max<int64_t>(area.x, 0), corner_y = max<int64_t>(area.y, 0);
    across_ = static_cast<int>(images.x_stride * size_of(images.dtype));
    down_ = static_cast<int>(down);
  }

  // Takes each lane's first tap in the area, as row * kFar + column, and leaves there its offset in
  // bytes: from the corner if `in_image`, or else from the first cell.
  HWY_NOINLINE void assign(int32_t* offsets, int width, bool narrows) {
    const Ints d;
    begin = 0, end = width, in_image = false;
    narrows = narrows && border_ == Border::constant;
    int first = width;
    int last = 0;
    int inside = 0;
    int i = 0;
    for (; i < width; i += kLanes) {
      const VI tap = hn::Load(d, offsets + i);
      hn::Store(tap, d, taps_ + i);
      if (!narrows) continue;
      const VI x = hn::And(tap, hn::Set(d, kFar - 1));
      const VI y = hn::ShiftRight<11>(tap);
      const auto real = hn::Lt(hn::Iota(d, i), hn::Set(d, width));
      const auto live =
          static_cast<uint32_t>(hn::BitsFromMask(d, hn::And(real, live_.holds(x, y))));
      if (live != 0)
        first = min(first, i + __builtin_ctz(live)), last = i + 32 - __builtin_clz(live);
      const auto within = hn::And(real, inside_.holds(x, y));
      inside += static_cast<int>(hn::CountTrue(d, within));
      const VI bytes =
          hn::Add(hn::Mul(hn::Sub(x, hn::Set(d, max(inside_.low_x, 0))), hn::Set(d, across_)),
                  hn::Mul(hn::Sub(y, hn::Set(d, max(inside_.low_y, 0))), hn::Set(d, down_)));
      hn::Store(hn::IfThenElseZero(within, bytes), d, offsets + i);
    }
    hn::Store(hn::Zero(d), d, offsets + i);
    if (narrows) begin = min(first, last), end = last, in_image = inside == end - begin;
    if (in_image) return;
    // The extra lanes share the last one's cell.
    for (int lane = 0, count = end - begin, cell = K * K * pixel_; lane < count; lane += kLanes) {
      const VI cells = hn::Min(hn::Iota(d, lane), hn::Set(d, count - 1));
      hn::StoreU(hn::Mul(cells, hn::Set(d, cell)), d, offsets + begin + lane);
    }
    if (!std::exchange(tabulated_, true)) {
      tabulate(area_.x, area_.width, images_->width, images_->x_stride, columns_);
      tabulate(area_.y, area_.height, images_->height, images_->y_stride, rows_);
    }
  }

  // Calls fn(bytes into the cells, elements into the image, count) for the row's taps, unless they
  // are the border value. A run of `count` pixels, which is 1 or K, lies kStride elements apart.
  template <int kPixel, int kStride, class Fn>
  HWY_INLINE void for_each_tap(const Fn& fn) const {
    const bool dense = K > 1 && kStride > 0 && images_->x_stride == kStride;
    const int32_t* taps = taps_ + begin;
    for (ptrdiff_t i = 0, lanes = end - begin; i < lanes; ++i) {
      const int64_t* columns = columns_ + (taps[i] & (kFar - 1));
      const int64_t* rows = rows_ + (taps[i] >> 11);
      int64_t x[K];
      int64_t y[K];
      for (int k = 0; k < K; ++k) x[k] = columns[k], y[k] = rows[k];
      const auto visit = [&](auto count) HWY_ATTR {
        ONEOP_UNROLL
        for (int tap = 0; tap < K * K; tap += count) {
          const int64_t offset = y[tap / K] + x[tap % K];
          if (HWY_LIKELY(offset > kOutside / 2)) fn((i * K * K + tap) * kPixel, offset, count);
        }
      };
      if (dense && x[K - 1] - x[0] == (K - 1) * kStride) {
        visit(std::integral_constant<int, K>{});
      } else {
        visit(std::integral_constant<int, 1>{});
      }
    }
  }

  int first_row(int lane) const { return taps_[lane] / kFar; }
  int y_step() const { return in_image ? down_ : K * pixel_; }

  int begin = 0, end = 0;  // the row's lanes
  bool in_image = false;
  int64_t corner_x = 0, corner_y = 0;  // a pixel of the image

 private:
  static constexpr int kSide = 2 * int(Frame::kReach) + 16;  // of an area, at most
  static_assert(kFar == 1 << 11 && kFar > kSide);
  // In place of an offset, for the border value. Its sum with any other is below half of it.
  static constexpr int64_t kOutside = INT64_MIN / 2;

  void tabulate(int64_t first, int count, int64_t size, int64_t stride, int64_t* table) const {
    if (border_ == Border::constant) {  // the area is clamped to K pixels beyond each edge
      std::fill_n(table, K, kOutside);
      std::fill_n(table + count - K, K, kOutside);
    }
    for_each_span(first, count, size, border_,
                  [&](int start, int64_t pixel, int64_t step, int length) HWY_ATTR {
                    int64_t offset = pixel * stride;
                    for (int i = 0; i < length; ++i, offset += step * stride)
                      table[start + i] = offset;
                  });
  }

  const Images* images_ = nullptr;
  Border border_ = Border::constant;
  Area area_{};
  Box live_{}, inside_{};                  // of first taps in the area
  int pixel_ = 0, across_ = 0, down_ = 0;  // in bytes
  bool tabulated_ = false;
  alignas(64) int32_t taps_[kBlockWidth];
  int64_t columns_[kSide], rows_[kSide];  // the offsets in the image to which the area's fold
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
