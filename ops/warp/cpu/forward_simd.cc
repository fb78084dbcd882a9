// The vectorised forward kernels, each instantiated for the formats that it reads.
#if ONEOP_SIMD_LEVEL < 2  // see ONEOP_WARP_SIMD
#include "simd/by_channel.h"
#include "simd/by_pixel.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {
namespace {

template <class T, int K>
void sample(const Tile& tile, Kernel kernel) {
  const int64_t channels = tile.job.source.channels;
  if constexpr (std::is_same_v<T, float>) {
    if (kernel == Kernel::by_pixel)
      return channels >= 16 ? by_pixel<K, 16>(tile) : by_pixel<K, 4>(tile);
  }
  for_each_format<T>(tile, [&](auto format, int64_t begin, int64_t end)
                               HWY_ATTR { ByChannel<decltype(format), K>(tile).run(begin, end); });
}

}  // namespace

void forward(const Tile& tile, Kernel kernel) {
  if (kernel == Kernel::fill) {
    emit_border(tile);
  } else {
    dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
      sample<decltype(zero), decltype(taps)::value>(tile, kernel);
    });
  }
  if (is_large(tile.job.target)) hwy::FlushStream();
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
#endif
