// Prefetching for the kernels that walk a tile block by block.
//
// A block touches short pieces of many rows, which the processor cannot foresee. So while one block
// is computed, the memory of the next is requested a little at a time.
#pragma once

#include "block.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Asks for the line at `bytes` from `base`, which may lie outside any array.
HWY_INLINE void prefetch(const void* base, ptrdiff_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes), 0,
                     2);
}

// The cache lines under a rectangle of pixels, in kPlanes planes unless they are interleaved.
template <int kPlanes>
class Prefetcher {
 public:
  // They will be requested in `steps` calls of step(). The processor drops requests that come in
  // large bursts, so heavy kernels step with each vector.
  Prefetcher(const Images& images, int64_t image, int64_t channel, const Rect& rect, int steps)
      : base_(images.data) {
    const int size = size_of(images.dtype);
    const int64_t bytes = (rect.x1 - rect.x0) * images.x_stride * size;
    const int64_t rows = rect.y1 - rect.y0;
    if (images.elements() * size < kCachedBytes) return;
    // A block that spans more than this needs only a few of those lines.
    if (bytes <= 0 || rows <= 0 || rows > 5 * kBandHeight || bytes * rows > kMostBytes) return;
    next_ = images.offset(image, channel, rect.y0, rect.x0) * size;
    y_step_ = images.y_stride * size;
    plane_step_ = images.interleaved() ? 0 : images.channel_stride * size;
    const auto skew = y_step_ % kCacheLine != 0 ? kCacheLine - 1
                                                : (bit_cast<intptr_t>(base_) + next_) % kCacheLine;
    span_ = ceil_div(bytes + skew, kCacheLine) * kCacheLine;
    row_end_ = next_ + span_;
    rows_ = static_cast<int>(rows);
    quota_ = static_cast<int>(ceil_div(span_ / kCacheLine * rows, steps));
  }

  HWY_INLINE void step() {
    for (int i = quota_; i > 0; --i) {
      prefetch(base_, next_);
      for (int p = 1; p < kPlanes && plane_step_ != 0; ++p)
        prefetch(base_, next_ + p * plane_step_);
      next_ += kCacheLine;
      if (HWY_LIKELY(next_ != row_end_)) continue;
      row_end_ += y_step_;
      next_ = row_end_ - span_;
      if (--rows_ == 0) i = quota_ = 0;
    }
  }

 private:
  static constexpr int kCachedBytes = 2 << 20;  // smaller images are likely in a cache already
  static constexpr int kMostBytes = 160 * 1024;

  const void* base_;
  ptrdiff_t next_ = 0, row_end_ = 0, span_ = 0, y_step_ = 0, plane_step_ = 0;  // in bytes
  int rows_ = 0, quota_ = 0;
};

// The output pixels that most likely come after a block, and the source pixels that they read.
struct NextBlock {
  int64_t item, image;
  Rect target, source;

  HWY_NOINLINE NextBlock(const Tile& tile, const Rect& block) : item(tile.item), image(tile.image) {
    const Images& output = tile.job.target;
    int64_t x = block.x0 + kBlockWidth;
    int64_t y = block.y0;
    if (x >= output.width) {  // to the next band
      x %= kBlockWidth;
      y += kBandHeight;
    }
    if (y >= output.height && item + 1 < output.count) {  // whose matrix is often much like this
      y %= kBandHeight;
      image = max<int64_t>(tile.job.image_of(++item), 0);
    }
    const int64_t width = block.x1 == output.width ? kBlockWidth : block.x1 - block.x0;
    target = {x, y, min(x + width, output.width), min(y + block.y1 - block.y0, output.height)};
    source = read_by(tile, target);
  }

 private:
  static Rect read_by(const Tile& tile, const Rect& rect) {
    const double size[2] = {double(tile.job.source.width), double(tile.job.source.height)};
    double low[2] = {size[0], size[1]};
    double high[2] = {0, 0};
    for (int corner = 0; corner < 4; ++corner) {
      const Point p = tile.homography.apply(double(corner % 2 == 0 ? rect.x0 : rect.x1),
                                            double(corner / 2 == 0 ? rect.y0 : rect.y1));
      if (!p.finite()) continue;
      low[0] = min(low[0], p.x);
      high[0] = max(high[0], p.x + 2);
      low[1] = min(low[1], p.y);
      high[1] = max(high[1], p.y + 2);
    }
    return {int64_t(max(low[0], 0.0)), int64_t(max(low[1], 0.0)), int64_t(min(high[0], size[0])),
            int64_t(min(high[1], size[1]))};
  }
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
