// The vectorised backward kernels: a tile's share of the matrix's gradient and of the source's.
#if ONEOP_SIMD_LEVEL == 2
#include "simd/lanes.h"
#else
#include "simd/matrix_gradient.h"
#include "simd/source_gradient.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

#if ONEOP_SIMD_LEVEL == 2

// Blocks wait on their loads, so wider vectors would give them nothing.
void add_matrix_gradient(const Tile& tile, Matrix3& sum) { avx2::add_matrix_gradient(tile, sum); }

void add_source_gradient(const Tile& tile, const Strip& strip) {
  avx2::add_source_gradient(tile, strip);
}

#else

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

#endif

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
