// The warp on the GPU.
#include "framed.h"

namespace oneop::ops::warp::gpu {
namespace {

template <class T, int K>
struct Forward {
  using Shared = Tiling::Tiles;
  static constexpr int kResidentBlocks = K < 4 ? 4 : 2;  // 64 registers, or 128 for cubic

  Job job;
  Tiling tiling;
  ChannelGroup channels;

  ONEOP_FN void operator()(const Block& block, Shared& tiles) const {
    const int count = tiling.prepare(block, job, tiles);
    for (int i = 0; i < count; ++i) {
      const Tile& tile = tiles[i];
      if constexpr (std::is_same_v<T, double>) {
        for_each_pixel(tile, [&](int column, int row) {
          exact_pixel<T, K>(job, channels, tile, column, row).forward();
        });
      } else if (tile.framed) {
        framed(tile);
      } else {
        for_each_pixel(tile, [&](int column, int row) { exact(tile, column, row); });
      }
    }
  }

  template <int kRun>
  ONEOP_FN void write(const Tile& tile, int pixel, int first, float (&samples)[kRun]) const {
    if (job.normalize) {
      ONEOP_UNROLL
      for (int k = 0; k < kRun; ++k) {
        samples[k] = (samples[k] - channels[first + k].mean) * channels[first + k].scale;
      }
    }
    for_each_target<T, kRun>(job, tile, pixel, first, [&](auto& element, int k) {
      element = to_pixel<std::decay_t<decltype(element)>>(samples[k]);
    });
  }

  ONEOP_FN void framed(const Tile& tile) const {
    const auto sample = [&](const auto& pixel) {
      float wx[K];
      float wy[K];
      weigh(pixel.fx, wx);
      weigh(pixel.fy, wy);
      for_each_run<std::decay_t<decltype(pixel)>::kRun>(channels, [&](int first, auto& samples) {
        int c = first;
        ONEOP_UNROLL
        for (float& value : samples) {
          value = weighted_sum(wx, wy, pixel.template read<T>(job, tile, c, channels[c].border));
          ++c;
        }
        write(tile, pixel.target, first, samples);
      });
    };
    const auto fill = [&](const Position<K>& pixel) {
      for_each_run<1>(channels, [&](int c, float (&samples)[1]) {
        samples[0] = channels[c].border;
        write(tile, pixel.target, c, samples);
      });
    };
    for_each_framed_pixel<K>(job, job.source, tile, sample, fill);
  }

  ONEOP_OUT_OF_LINE void exact(const Tile& tile, int column, int row) const {
    exact_pixel<T, K>(job, channels, tile, column, row).forward();
  }
};

// Fills the pixels that lie outside their item's valid size. The tiles leave those out.
struct Pad {
  Job job;

  ONEOP_FN void operator()(int64_t pixel) const {
    const Images& target = job.target;
    const int64_t x = pixel % target.width;
    const int64_t y = pixel / target.width % target.height;
    const int64_t item = pixel / target.width / target.height;
    const Rect sampled = job.sampled(item);
    for (int64_t c = 0; c < target.channels && (x >= sampled.x1 || y >= sampled.y1); ++c)
      store(target.data, target.dtype, target.offset(item, c, y, x), job.valid.pad_value);
  }
};

}  // namespace

void forward(const Context& context, const Job& job, const Channels& channels) {
  if (job.valid.data != nullptr)
    cuda::for_each(context, job.target.count * job.target.height * job.target.width, Pad{job});
  const Tiling tiling(job, job.source);
  for_each_group(job, channels, [&](const ChannelGroup& group) {
    dispatch(job, [&](auto zero, auto taps) {
      cuda::launch(context, tiling.blocks(),
                   Forward<decltype(zero), decltype(taps)::value>{job, tiling, group});
    });
  });
}

}  // namespace oneop::ops::warp::gpu
