// The forward kernel for many interleaved floats, in which a vector holds channels of one pixel.
#pragma once

#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Takes C channels at a time. The source and the target are interleaved, and have at least C.
template <int K, int C>
void by_pixel(const Tile& tile) {
  const Images& target = tile.job.target;
  const int64_t channels = target.channels;
  const hn::CappedTag<float, C> d;
  using V = hn::Vec<decltype(d)>;
  Reader<PixelFormat<float, C>> reader(tile);
  Access access{C * sizeof(float), 1, 0, true};
  access.width = 64;  // a bit of `dead` for each lane
  OutputBlock<K> block(tile, tile.job.source, access);
  alignas(64) float weights[2][K][kBlockWidth];
  float border[C];

  const auto run_row = [&](const uint8_t* pixels, float* to, uint64_t dead) HWY_ATTR {
    const ptrdiff_t x_step = block.x_step;
    const ptrdiff_t y_step = block.y_step;
    for (int i = 0, width = block.width; i < width; ++i, to += channels) {
      V wx[K];
      V wy[K];
      for (int k = 0; k < K && K > 1; ++k) {
        wx[k] = hn::Set(d, weights[0][k][i]);
        wy[k] = hn::Set(d, weights[1][k][i]);
      }
      const uint8_t* first = pixels + block.offsets[i];
      for (size_t c = 0; c < C; c += hn::MaxLanes(d)) {
        const auto tap = [&](int row, int k) HWY_ATTR {
          return hn::LoadU(d,
                           reinterpret_cast<const float*>(first + row * y_step + k * x_step) + c);
        };
        hn::StoreU((dead >> i & 1U) != 0 ? hn::LoadU(d, border + c) : combine(wx, wy, tap), d,
                   to + c);
      }
    }
  };

  block.cover([&]() HWY_ATTR {
    for (int64_t next = 0; next < channels; next += C) {
      const int64_t first = min(next, channels - C);  // the last group may overlap
      reader.read(block, first);
      for (int c = 0; c < C; ++c) border[c] = tile.channels[first + c].border;
      for (int row = 0; row < block.height; ++row) {
        block.locate(row, block.partial);
        uint64_t dead = 0;
        for (int i = 0; i < block.pitch; i += kLanes) {
          if (block.partial) dead |= hn::BitsFromMask(Floats{}, hn::Not(block.live(i))) << i;
          for (int axis = 0; axis < 2 && K > 1; ++axis) {
            VF lanes[K];
            weigh_lanes(hn::Load(Floats{}, (axis == 0 ? block.fx : block.fy) + i), lanes);
            for (int k = 0; k < K; ++k) hn::Store(lanes[k], Floats{}, weights[axis][k] + i);
          }
        }
        const int64_t start = target.offset(tile.item, first, block.rect.y0 + row, block.rect.x0);
        run_row(reader.row(block).first, static_cast<float*>(target.data) + start, dead);
      }
    }
  });
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
