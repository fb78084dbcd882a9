// The kernels for one tile on the CPU, and the choice among them.
#pragma once

#include <oneop/cpu.h>

#include "tile.h"

namespace oneop::ops::warp {

enum class Kernel { fill, scalar, windows, by_pixel, by_channel };

constexpr int kWindowBlock = 4;  // the side of the output pixels that one window serves
constexpr int kWindow = 8;       // and of its source pixels

// Whether every tap of a framed tile is in the source.
inline bool lies_inside(const Tile& tile) {
  const Frame& frame = tile.frame;
  return frame.origin_x + frame.low_x > 0 && frame.origin_y + frame.low_y > 0 &&
         frame.origin_x + frame.high_x + 1 < tile.job.source.width &&
         frame.origin_y + frame.high_y + 1 < tile.job.source.height;
}

// Whether the source has a form that windows hold, and each block's taps fit in one.
inline bool suits_windows(const Tile& tile) {
  const Images& source = tile.job.source;
  const Frame& frame = tile.frame;
  const bool bytes = source.dtype == DType::uint8 && source.interleaved() &&
                     (source.channels == 3 || source.channels == 4);
  // Offsets within a tile must fit in 32 bits.
  if (!(source.x_stride == 1 || bytes) || abs(source.y_stride) * size_of(source.dtype) >= 1 << 20)
    return false;
  if (!lies_inside(tile) && tile.job.border != Border::constant)
    return false;                // windows do not fold
  const Rect& rect = tile.rect;  // the last blocks may overhang it
  const Slant slant =
      frame.steepest({rect.x0, rect.y0, rect.x1 + kWindowBlock - 1, rect.y1 + kWindowBlock - 1});
  const int taps = tile.job.interpolation == Interpolation::cubic ? 4 : 2;
  const float room = (float(kWindow - taps) - 0x1p-6F) / (kWindowBlock - 1);  // less the rounding
  return slant.u[0] + slant.u[1] < room && slant.v[0] + slant.v[1] < room;
}

// The gradients have one vectorised kernel each, which stands in for the last three of these.
inline Kernel choose_kernel(const Tile& tile, InstructionSet set = instruction_set()) {
  const Job& job = tile.job;
  const Images& source = job.source;
  if (tile.blank) return Kernel::fill;
  if (!tile.frame.valid || source.dtype == DType::float64) return Kernel::scalar;
  if (set == InstructionSet::avx512 && job.interpolation != Interpolation::nearest &&
      suits_windows(tile))
    return Kernel::windows;
  if (source.dtype == DType::float32 && source.channels > 4 && !job.normalize &&
      source.interleaved() && job.target.interleaved())
    return Kernel::by_pixel;
  return Kernel::by_channel;
}

ONEOP_DECLARE_SIMD(void forward(const Tile& tile, Kernel kernel))
ONEOP_DECLARE_SIMD(void add_matrix_gradient(const Tile& tile, Matrix3& sum))
ONEOP_DECLARE_SIMD(void add_source_gradient(const Tile& tile, const Strip& strip))

// The same, a pixel at a time with positions in double precision. These take any tile.
namespace scalar {
void forward(const Tile& tile);
void add_matrix_gradient(const Tile& tile, Matrix3& sum);
void add_source_gradient(const Tile& tile, const Strip& strip);
}  // namespace scalar

}  // namespace oneop::ops::warp
