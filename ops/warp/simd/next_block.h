// Prefetching for blocks.
//
// A block touches short pieces of many rows, which the processor cannot foresee. So while one block
// is computed, the memory of the next is requested a little at a time.
#pragma once

#include "block.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// The cache lines under a rectangle of pixels, in kPlanes planes.
template <int kPlanes>
class Lines {
 public:
  // They will be requested in `rows` calls of each_row(), and any `vectors` calls of each_vector().
  Lines(const Images& images, int64_t image, int64_t channel, const Rect& rect, int rows,
        int vectors = 0)
      : base_(images.data) {
    const int size = size_of(images.dtype);
    const int64_t bytes = (rect.x1 - rect.x0) * images.x_stride * size;
    // A block that reads more than this needs only a few of those lines.
    if (bytes <= 0 || bytes > 2048 || rect.y1 <= rect.y0 || rect.y1 - rect.y0 > 5 * kBandHeight)
      return;
    // The first line of each row is as a rule the last of the block before.
    row_ = images.offset(image, channel, rect.y0, rect.x0) * size + 63;
    y_step_ = images.y_stride * size;
    plane_step_ = images.channel_stride * size;
    across_ = static_cast<int>(ceil_div(bytes, 64));
    left_ = across_ * static_cast<int>(rect.y1 - rect.y0);
    // The processor drops requests that come in large bursts, but small steps cost more.
    if (vectors > 0 && left_ * kPlanes > kBurst * rows) {
      per_vector_ = static_cast<int>(ceil_div(left_, vectors));
    } else {
      per_row_ = static_cast<int>(ceil_div(left_, rows));
    }
  }

  HWY_INLINE void each_row() {
    for (const int stop = max(left_ - per_row_, 0); left_ > stop;
         left_ -= across_, row_ += y_step_) {
      for (ptrdiff_t line = 0; line < across_; ++line) request(line);
    }
  }

  HWY_INLINE void each_vector() {
    if (HWY_LIKELY(per_vector_ == 0)) return;
    for (const int stop = max(left_ - per_vector_, 0); left_ > stop; --left_) {
      request(line_);
      const bool ends = ++line_ == across_;
      row_ += ends ? y_step_ : 0;
      line_ = ends ? 0 : line_;
    }
  }

 private:
  static constexpr int kBurst = 32;

  HWY_INLINE void request(ptrdiff_t line) const {
    for (int p = 0; p < kPlanes; ++p) prefetch(base_, row_ + line * 64 + p * plane_step_);
  }

  const void* base_;
  ptrdiff_t row_ = 0, line_ = 0, y_step_ = 0, plane_step_ = 0;
  int across_ = 0, left_ = 0, per_row_ = 0, per_vector_ = 0;
};

// The output pixels that most likely come after `rect`, and the source pixels that they read.
struct NextBlock {
  int64_t item, image;
  Rect target, source;

  NextBlock(const Tile& tile, const Rect& rect) : item(tile.item), image(tile.image), target(rect) {
    const Job& job = tile.job;
    const auto move = [&](int64_t x, int64_t y) {
      target = {target.x0 + x, target.y0 + y, target.x1 + x, target.y1 + y};
    };
    move(kBlockWidth, 0);
    if (target.x0 >= job.target.width) {
      move(-target.x0 / kBlockWidth * kBlockWidth, kBandHeight);
      if (rect.x1 == job.target.width) target.x1 = kBlockWidth;
    }
    // The next item's matrix is often much like this one's.
    if (target.y0 >= job.target.height && item + 1 < job.target.count) {
      move(0, -target.y0 / kBandHeight * kBandHeight);
      image = max<int64_t>(job.image_of(++item), 0);
    }
    target.x1 = min(target.x1, job.target.width);
    target.y1 = min(target.y1, job.target.height);

    const double size[2] = {double(job.source.width), double(job.source.height)};
    double low[2] = {size[0], size[1]};
    double high[2] = {0, 0};
    for (int corner = 0; corner < 4; ++corner) {
      const Point p = tile.homography.apply(double(corner % 2 == 0 ? target.x0 : target.x1),
                                            double(corner / 2 == 0 ? target.y0 : target.y1));
      if (!p.finite()) continue;
      low[0] = min(low[0], p.x), high[0] = max(high[0], p.x + 2);
      low[1] = min(low[1], p.y), high[1] = max(high[1], p.y + 2);
    }
    source = {int64_t(max(low[0], 0.0)), int64_t(max(low[1], 0.0)), int64_t(min(high[0], size[0])),
              int64_t(min(high[1], size[1]))};
  }
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
