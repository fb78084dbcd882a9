// The unit of work on the CPU: one rectangle of one output image.
#pragma once

#include "../common/sampler.h"

namespace oneop::ops::warp {

constexpr int kTileWidth = 256;  // at most
constexpr int kBandHeight = 32;  // the output rows of one task, and so of a tile at most
constexpr int kCacheLine = 64;   // the bytes of a cache line

struct Tile {
  const Job& job;
  const Channels& channels;
  const Homography& homography;
  int64_t item;
  int64_t image;
  Rect rect;
  Frame frame = {};
  bool blank = false;  // it is all border value, and has no frame

  Tile blanked(const Rect& part, const Channels& values) const {
    return {job, values, homography, item, image, part, {}, true};
  }
};

// Rows [top, bottom) of the source's gradient, as floats (or doubles, for a source of doubles).
struct Strip {
  Images sums;
  int64_t top, bottom;
};

// Whether an output is of floats, and too large to stay in the caches.
inline bool is_large(const Images& target) {
  return target.dtype == DType::float32 && target.elements() >= 4 << 20;
}

// Whether to write `rect` past the caches, which spares reading each line first. That pays in a
// large output, if the rows of `rect` are whole lines.
inline bool streams(const Job& job, const Rect& rect) {
  const Images& target = job.target;
  if (!is_large(target)) return false;
  const bool planar = target.x_stride == 1;
  const int64_t steps = target.image_stride | target.y_stride |
                        (planar ? target.channel_stride : 0) | rect.x0 * target.x_stride |
                        rect.x1 * target.x_stride;
  return (planar || target.interleaved()) &&
         (reinterpret_cast<uintptr_t>(target.data) | steps * sizeof(float)) % kCacheLine == 0;
}

// Calls fn(i, pixel, step, length) where `length` positions from `first + i` fold to `pixel`,
// `pixel + step` and so on. Of the `count` positions, it leaves out those that are the border
// value.
template <class Fn>
void for_each_span(int64_t first, int count, int64_t size, Border border, const Fn& fn) {
  for (int i = 0; i < count;) {
    const int64_t at = first + i;
    const int64_t pixel = fold(at, size, border);
    const bool flat =
        (at < 0 || at >= size) && (border == Border::constant || border == Border::replicate);
    const int step = flat ? 0 : fold(at + 1, size, border) == pixel + 1 ? 1 : -1;
    int64_t length = step > 0 ? size - pixel : 1;
    if (flat) length = at < 0 ? -at : count;
    if (step < 0 && fold(at + 1, size, border) == pixel - 1) length = pixel + 1;
    length = min<int64_t>(length, count - i);
    if (pixel >= 0) fn(i, pixel, step, static_cast<int>(length));
    i += static_cast<int>(length);
  }
}

// Whether any of `count` rows from `first` folds into the strip.
inline bool reaches(const Strip& strip, int64_t first, int count, Border border) {
  bool found = false;
  for_each_span(first, count, strip.sums.height, border,
                [&](int, int64_t y, int64_t step, int length) {
                  const int64_t last = y + step * (length - 1);
                  found = found || (min(y, last) < strip.bottom && max(y, last) >= strip.top);
                });
  return found;
}

// A part of the tile outside which every pixel is the border value. Its left and right sides are
// the tile's own, or fall between cache lines of floats, so that streams() may hold for it.
inline Rect live_part(const Tile& tile) {
  constexpr int64_t kUnit = kCacheLine / sizeof(float);
  const Rect& rect = tile.rect;
  const Rect none{rect.x0, rect.y0, rect.x0, rect.y0};
  if (!tile.homography.valid || rect.empty()) return none;
  if (tile.job.border != Border::constant) return rect;
  const double* m = tile.homography.m;
  double low[2] = {double(rect.x0), double(rect.y0)};
  double high[2] = {double(rect.x1 - 1), double(rect.y1 - 1)};
  const auto most = [&](double factor, int axis) {
    return factor * (factor > 0 ? high : low)[axis];
  };
  const double sign = m[6] * low[0] + m[7] * low[1] + m[8] > 0 ? 1 : -1;
  if (most(-sign * m[6], 0) + most(-sign * m[7], 1) >= sign * m[8]) return rect;
  // While w keeps its sign, each edge of the source is a line a . (x, y, 1) = 0 in the output. Each
  // narrows the box, which lets the others narrow it again.
  for (int edge = 0; edge < 8; ++edge) {
    const Images& source = tile.job.source;
    const int row = edge % 2;
    const bool far = edge % 4 >= 2;
    const double limit =
        far ? double(row == 0 ? source.width : source.height) + 2 : -3;  // past any tap
    double a[3];
    for (int i = 0; i < 3; ++i) a[i] = (far ? -sign : sign) * (m[3 * row + i] - limit * m[6 + i]);
    if (most(-a[0], 0) + most(-a[1], 1) <= a[2]) continue;
    if (most(a[0], 0) + most(a[1], 1) < -a[2]) return none;
    for (int i = 0; i < 2; ++i) {
      const double rest = most(a[1 - i], 1 - i) + a[2];
      if (a[i] > 0) low[i] = clamp(-rest / a[i], low[i], high[i]);
      if (a[i] < 0) high[i] = clamp(-rest / a[i], low[i], high[i]);
    }
  }
  return {max(int64_t(low[0]) & -kUnit, rect.x0), int64_t(low[1]),
          min((int64_t(high[0]) + kUnit) & -kUnit, rect.x1), int64_t(high[1]) + 1};
}

// Calls fn for rectangles that cover what `whole` has beyond its `part`.
template <class Fn>
void for_each_margin(const Rect& whole, const Rect& part, const Fn& fn) {
  for (const Rect& margin : {Rect{whole.x0, whole.y0, whole.x1, part.y0},
                             {whole.x0, part.y0, part.x0, part.y1},
                             {part.x1, part.y0, whole.x1, part.y1},
                             {whole.x0, part.y1, whole.x1, whole.y1}}) {
    if (!margin.empty()) fn(margin);
  }
}

// Calls fn for tiles that cover `tile.rect`, cutting it until each part is blank, framed or small.
// The tiles depend on the matrix, the sizes and the border alone, so positions do not depend on the
// layout or the thread count.
template <class Fn>
void for_each_tile(Tile tile, const Fn& fn) {
  const Rect whole = live_part(tile);
  for_each_margin(tile.rect, whole,
                  [&](const Rect& margin) { fn(tile.blanked(margin, tile.channels)); });
  if (whole.empty()) return;
  const int64_t width = whole.x1 - whole.x0;
  const int64_t height = whole.y1 - whole.y0;
  Rect second = tile.rect = whole;
  if (width > kTileWidth) {
    second.x0 = tile.rect.x1 = whole.x0 + ceil_div(width, kTileWidth) / 2 * kTileWidth;
  } else {
    tile.frame = Frame::over(tile.homography, whole);
    if (tile.frame.valid || width * height <= 64) return fn(tile);
    if (width > 2 * height) {
      second.x0 = tile.rect.x1 = whole.x0 + (width > 32 ? (width + 16) / 32 * 16 : width / 2);
    } else {
      second.y0 = tile.rect.y1 = whole.y0 + height / 2;
    }
  }
  for_each_tile(tile, fn);
  tile.rect = second;
  for_each_tile(tile, fn);
}

}  // namespace oneop::ops::warp
