// Serves a block on the image's edge whose taps lie far apart, at a cost that follows the output.
// Each row of lanes reads copies of just its own taps.
#pragma once

#include <algorithm>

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
  int pixel;                // bytes from one to the next in a patch
  int planes;               // in a patch
  int slack;                // bytes after the taps that it may touch
  bool direct;              // whether it can use the image itself
  int columns = 1;          // a patch's width is a multiple of this power of two
  int width = kBlockWidth;  // of a block, at most
  int room = kPatchBytes;   // for the patch, in all its planes
  int run = 1;              // the pixels of a row that it copies in the time of a lone one
};

// A lane's cell is its K by K taps, row after row.
template <int K>
class Cells {
 public:
  static constexpr int kFar = 2048;  // wider than any area

  // For a block whose taps lie in `area`.
  HWY_NOINLINE void place(const Images& images, Border border, const Area& area, int pixel_bytes) {
    x_stride_ = images.x_stride;
    cell_bytes_ = K * K * pixel_bytes;
    tabulate(area.x, area.width, images.width, images.x_stride, border, columns_);
    tabulate(area.y, area.height, images.height, images.y_stride, border, rows_);
  }

  // Takes each lane's first tap in the area, as row * kFar + column, and leaves there the offset of
  // its cell, in bytes. The extra lanes of the last vector share the last cell.
  HWY_INLINE void assign(int32_t* offsets, int width) {
    const Ints d;
    width_ = width;
    for (int i = 0; i < width; i += kLanes) {
      hn::Store(hn::Load(d, offsets + i), d, taps_ + i);
      const VI cells = hn::Min(hn::Iota(d, i), hn::Set(d, width - 1));
      hn::Store(hn::Mul(cells, hn::Set(d, cell_bytes_)), d, offsets + i);
    }
  }

  // Calls fn(bytes into the cells, elements into the image, count) for the row's taps, unless they
  // are the border value. A run of `count` pixels, which is 1 or K, lies kStride elements apart.
  template <int kPixel, int kStride, class Fn>
  HWY_INLINE void for_each_tap(const Fn& fn) const {
    const bool dense = K > 1 && kStride > 0 && x_stride_ == kStride;
    for (ptrdiff_t i = 0, lanes = width_; i < lanes; ++i) {
      const int64_t* columns = columns_ + (taps_[i] & (kFar - 1));
      const int64_t* rows = rows_ + (taps_[i] >> 11);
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

 private:
  static constexpr int kSide = 2 * int(Frame::kReach) + 16;  // of an area, at most
  static_assert(kFar == 1 << 11 && kFar > kSide);
  // In place of an offset, for the border value. Its sum with any other is below half of it.
  static constexpr int64_t kOutside = INT64_MIN / 2;

  static void tabulate(int64_t first, int count, int64_t size, int64_t stride, Border border,
                       int64_t* table) {
    if (border == Border::constant) {  // the area is clamped to K pixels beyond each edge
      std::fill_n(table, K, kOutside);
      std::fill_n(table + count - K, K, kOutside);
    }
    for_each_span(first, count, size, border,
                  [&](int start, int64_t pixel, int64_t step, int length) HWY_ATTR {
                    int64_t offset = pixel * stride;
                    for (int i = 0; i < length; ++i, offset += step * stride)
                      table[start + i] = offset;
                  });
  }

  int64_t x_stride_ = 0;
  int cell_bytes_ = 0;
  int width_ = 0;  // of the row last assigned
  alignas(64) int32_t taps_[kBlockWidth];
  int64_t columns_[kSide], rows_[kSide];  // the offsets in the image to which the area's fold
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
