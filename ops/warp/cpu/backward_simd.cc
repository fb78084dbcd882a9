// The vectorised backward kernels: a tile's share of the matrix's gradient and of the source's.
#if ONEOP_SIMD_LEVEL < 2  // see ONEOP_WARP_SIMD
#include "simd/matrix_gradient.h"
#include "simd/source_gradient.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

void add_matrix_gradient(const Tile& tile, Matrix3& sum) {
  dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
    constexpr int kTaps = decltype(taps)::value;
    if constexpr (kTaps > 1) {
      for_each_format<decltype(zero)>(tile, [&](auto format, int64_t begin, int64_t end) HWY_ATTR {
        matrix_gradient<decltype(format), kTaps>(tile, begin, end, sum);
      });
    }
  });
}

void add_source_gradient(const Tile& tile, const Strip& strip) {
  dispatch<Vectorizable>(tile.job, [&](auto /*zero*/, auto taps) HWY_ATTR {
    source_gradient<decltype(taps)::value>(tile, strip);
  });
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
#endif
