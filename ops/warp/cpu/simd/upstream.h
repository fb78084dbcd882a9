// Reads the gradient of the output, a row of a block at a time.
#pragma once

#include "block.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Loads lanes [begin, end) of one channel, in any dtype and layout. Zeros pad the last vector.
inline void load_lanes(const Images& target, int64_t offset, float scale, int begin, int end,
                       float* HWY_RESTRICT into) {
  hn::Store(hn::Zero(Floats{}), Floats{}, into + (end - 1) / kLanes * kLanes);
  const int64_t stride = target.x_stride;
  Vectorizable::visit(target.dtype, [&](auto zero) HWY_ATTR {
    const auto* from = static_cast<const decltype(zero)*>(target.data) + offset;
    if (stride == 1) {
      for (int i = begin; i < end; ++i) into[i] = static_cast<float>(from[i]) * scale;
    } else {
      for (int i = begin; i < end; ++i) into[i] = static_cast<float>(from[i * stride]) * scale;
    }
  });
}

// The gradient of the samples in one row of `rect`, for C channels from `first`.
template <int C>
HWY_INLINE void load_upstream(const Tile& tile, const Rect& rect, int row, int64_t first,
                              float (&into)[C][kBlockWidth]) {
  const Floats d;
  const Images& target = tile.job.target;
  const int64_t offset = target.offset(tile.item, first, rect.y0 + row, rect.x0);
  const int64_t plane = target.channel_stride;
  const auto count = static_cast<int>(rect.x1 - rect.x0);
  VF scales[C];
  for (int c = 0; c < C; ++c) scales[c] = hn::Set(d, tile.channels[first + c].scale);

  const bool planar = target.x_stride == 1;
  int done = 0;
  if (target.dtype == DType::float32 &&
      (planar || (C == 3 && target.x_stride == 3 && plane == 1))) {
    const float* from = static_cast<const float*>(target.data) + offset;
    for (; done + kLanes <= count; done += kLanes) {
      VF values[C];
      if (planar) {
        for (int c = 0; c < C; ++c) values[c] = hn::LoadU(d, from + c * plane + done);
      } else if constexpr (C == 3) {
        hn::LoadInterleaved3(d, from + 3 * done, values[0], values[1], values[2]);
      }
      for (int c = 0; c < C; ++c) hn::Store(hn::Mul(values[c], scales[c]), d, into[c] + done);
    }
  }
  for (int c = 0; c < C && done < count; ++c)
    load_lanes(target, offset + c * plane, hn::GetLane(scales[c]), done, count, into[c]);
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
