// The kernels for one tile on the CPU, and the choice among them.
#pragma once

#include <oneop/cpu.h>

#include "tile.h"

namespace oneop::ops::warp {

enum class Kernel { fill, scalar, by_pixel, by_channel };

// The gradients have one vectorised kernel each, which stands in for the last two of these.
inline Kernel choose_kernel(const Tile& tile) {
  const Job& job = tile.job;
  const Images& source = job.source;
  if (tile.blank) return Kernel::fill;
  if (!tile.frame.valid || source.dtype == DType::float64) return Kernel::scalar;
  if (source.dtype == DType::float32 && source.channels > 4 && !job.normalize &&
      source.interleaved() && job.target.interleaved())
    return Kernel::by_pixel;
  return Kernel::by_channel;
}

ONEOP_DECLARE_SIMD(void forward(const Tile& tile, Kernel kernel))
ONEOP_DECLARE_SIMD(void add_matrix_gradient(const Tile& tile, Matrix3& sum))
ONEOP_DECLARE_SIMD(void add_source_gradient(const Tile& tile, const Strip& strip))

// Picks one of those for this processor. They wait on their loads, so wider vectors would give them
// nothing, and a processor with AVX-512 runs those for AVX2.
#ifdef __x86_64__
#define ONEOP_WARP_SIMD(name) \
  (instruction_set() == InstructionSet::baseline ? baseline::name : avx2::name)
#else
#define ONEOP_WARP_SIMD(name) (baseline::name)
#endif

// The same, a pixel at a time with positions in double precision. These take any tile.
namespace scalar {
void forward(const Tile& tile);
void add_matrix_gradient(const Tile& tile, Matrix3& sum);
void add_source_gradient(const Tile& tile, const Strip& strip);
}  // namespace scalar

}  // namespace oneop::ops::warp
