// The vectorised forward kernel: chooses how a tile's pixels are read.
#if ONEOP_SIMD_LEVEL == 2
#include "simd/window.h"
#else
#include "simd/by_channel.h"
#include "simd/by_pixel.h"
#include "simd/per_lane_loads.h"
#include "simd/shuffled_loads.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

#if ONEOP_SIMD_LEVEL == 2

// Blocks wait on their loads, so wider vectors would give them nothing.
bool forward(const Tile& tile) {
  bool done = false;
  dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
    done = tile.frame.valid && by_window<decltype(zero), decltype(taps)::value>(tile);
  });
  return done || avx2::forward(tile);
}

#else

namespace {

template <class T, int K>
void choose(const Tile& tile) {
  const Job& job = tile.job;
  if constexpr (std::is_same_v<T, float>) {
    if (!job.normalize && job.source.interleaved() && job.target.interleaved()) {
      if (job.source.channels >= 16) return by_pixel<K, 16>(tile);
      if (job.source.channels > 4) return by_pixel<K, 4>(tile);
    }
  }
  if constexpr (kStepped<T, K> && HWY_TARGET != HWY_SSE2) {  // which has no byte shuffle
    if (job.source.x_stride == 1 && lies_together(tile, kLanes)) {
      const int64_t channels = job.source.channels;
      const int64_t threes = channels / 3 * 3;
      if (threes > 0) ByChannel<PixelFormat<T, 1, 3>, K, ShuffledLoads>(tile).run(0, threes);
      if (threes < channels)
        ByChannel<PixelFormat<T, 1>, K, ShuffledLoads>(tile).run(threes, channels);
      return;
    }
  }
  for_each_format<T>(tile, [&](auto form, int64_t begin, int64_t end) HWY_ATTR {
    ByChannel<decltype(form), K, PerLaneLoads>(tile).run(begin, end);
  });
}

}  // namespace

bool forward(const Tile& tile) {
  return tile.frame.valid && dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
           choose<decltype(zero), decltype(taps)::value>(tile);
           if (tile.job.target.dtype == DType::float32) hwy::FlushStream();
         });
}

#endif

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
