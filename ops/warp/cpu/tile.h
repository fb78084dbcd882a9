// The unit of work on the CPU: one rectangle of one output image.
#pragma once

#include <oneop/cpu.h>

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
  Frame frame;
};

// Rows [top, bottom) of the source's gradient, as floats (or doubles, for a source of doubles).
struct Strip {
  Images sums;
  int64_t top, bottom;
};

// Whether to write `rect` past the caches, which spares reading each line first. That pays for
// floats, in an output too large to stay in the caches, if the rows of `rect` are whole lines.
inline bool streams(const Job& job, const Rect& rect) {
  constexpr int64_t kLarge = int64_t{4} << 20;  // elements
  const Images& target = job.target;
  if (target.dtype != DType::float32 || target.elements() < kLarge) return false;
  const bool planar = target.x_stride == 1;
  const int64_t steps = target.image_stride | target.y_stride |
                        (planar ? target.channel_stride : 0) | rect.x0 * target.x_stride |
                        rect.x1 * target.x_stride;
  return (planar || target.interleaved()) &&
         (reinterpret_cast<uintptr_t>(target.data) | steps * sizeof(float)) % kCacheLine == 0;
}

// Whether the linear taps of any `lanes` neighbours in a row fit in 16 columns by 3 rows.
inline bool lies_together(const Tile& tile, int lanes) {
  const float half = float(lanes - 1) / 2;  // from their centre to their ends
  const Slant slant = tile.frame.steepest(tile.rect);
  // The window reaches 7 columns and half a row from that centre, less a margin for rounding. The
  // last two tests keep a block of such rows small enough for a patch.
  return slant.u[0] * half < 6.9F && slant.v[0] * half < 0.49F && slant.u[1] < 4 && slant.v[1] < 4;
}

// The vectorised kernels. Each returns false, having done nothing, for a tile that it cannot take.
ONEOP_DECLARE_SIMD(bool forward(const Tile& tile))
ONEOP_DECLARE_SIMD(bool add_matrix_gradient(const Tile& tile, Matrix3& sum))
ONEOP_DECLARE_SIMD(bool add_source_gradient(const Tile& tile, const Strip& strip))

// The same, a pixel at a time with positions in double precision. These take any tile.
namespace scalar {
void forward(const Tile& tile);
void add_matrix_gradient(const Tile& tile, Matrix3& sum);
void add_source_gradient(const Tile& tile, const Strip& strip);
}  // namespace scalar

// Calls fn for tiles that cover `tile.rect`, halving it until its frame is valid or it is small.
template <class Fn>
void subdivide(Tile tile, const Fn& fn) {
  const Rect whole = tile.rect;
  const int64_t width = whole.x1 - whole.x0;
  const int64_t height = whole.y1 - whole.y0;
  tile.frame = Frame::over(tile.homography, whole);
  if (tile.frame.valid || !tile.homography.valid || width * height <= 64) return fn(tile);
  Rect second = whole;
  if (width > 2 * height) {
    second.x0 = tile.rect.x1 = whole.x0 + width / 2;
  } else {
    second.y0 = tile.rect.y1 = whole.y0 + height / 2;
  }
  subdivide(tile, fn);
  tile.rect = second;
  subdivide(tile, fn);
}

// Calls fn for tiles that cover one band of an item's rows. The tiles depend on the matrix and the
// output's size alone, so positions do not depend on the layout or the thread count.
template <class Fn>
void for_each_tile(const Job& job, const Channels& channels, const Homography& homography,
                   int64_t item, int64_t band, const Fn& fn) {
  const int64_t top = band * kBandHeight;
  const int64_t bottom = min(top + kBandHeight, job.target.height);
  const int64_t width = job.target.width;
  const int64_t image = job.image_of(item);
  for (int64_t x = 0; x < width; x += kTileWidth) {
    subdivide(Tile{job,
                   channels,
                   homography,
                   item,
                   image,
                   {x, top, min(x + kTileWidth, width), bottom},
                   {}},
              fn);
  }
}

inline int64_t band_count(const Job& job) { return ceil_div(job.target.height, kBandHeight); }

}  // namespace oneop::ops::warp
