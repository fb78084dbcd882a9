// The sampler applied to each pixel of a tile: for doubles, and for tiles near the horizon.
#include "kernels.h"

namespace oneop::ops::warp::scalar {
namespace {

template <class Set = Pixels, class Fn>
void for_each_pixel(const Tile& tile, const Fn& fn) {
  dispatch<Set>(tile.job, [&](auto zero, auto taps) {
    using T = decltype(zero);
    constexpr int K = decltype(taps)::value;
    for (int64_t y = tile.rect.y0; y < tile.rect.y1; ++y) {
      for (int64_t x = tile.rect.x0; x < tile.rect.x1; ++x) {
        using Place = Site<K, Real<T>>;
        const Place site = tile.blank ? Place{} : Place::exact(tile.job, tile.homography, x, y);
        fn(Pixel<T, K, Channels>{tile.job, tile.channels, 0, tile.job.source.channels, tile.item,
                                 tile.image, x, y, site});
      }
    }
  });
}

}  // namespace

void forward(const Tile& tile) {
  for_each_pixel(tile, [](const auto& pixel) { pixel.forward(); });
}

void add_matrix_gradient(const Tile& tile, Matrix3& sum) {
  for_each_pixel(tile, [&](const auto& pixel) { pixel.add_matrix_gradient(tile.homography, sum); });
}

void add_source_gradient(const Tile& tile, const Strip& strip) {
  for_each_pixel<Floating>(tile, [&](const auto& pixel) {
    pixel.add_source_gradient(strip.sums, strip.top, strip.bottom, [&](int64_t offset, auto share) {
      static_cast<decltype(share)*>(strip.sums.data)[offset] += share;
    });
  });
}

}  // namespace oneop::ops::warp::scalar
