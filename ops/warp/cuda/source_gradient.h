// The source's gradient on the GPU: each output pixel adds to its taps with atomics.
#pragma once

#include "framed.h"

namespace oneop::ops::warp::gpu {

// Atomic sums of floats depend on their order, but sums of integers do not. So when asked to be
// deterministic, the source's gradient adds up in fixed point, scaled so that nothing can overflow.
struct FixedPoint {
  int64_t* largest;  // the bits of the largest finite gradient, as a double; null when not in use
  int64_t* sums;
  int headroom;  // bits for the number of pixels that may add to one sum, and for their weights

  // A double's exponent field is 1022 more than the power of two that bounds it.
  ONEOP_FN int shift() const { return 62 - headroom - (static_cast<int>(*largest >> 52) - 1022); }
};

// A warp takes each row of the output's gradient.
struct LargestGradient {
  Job job;
  ChannelGroup channels;
  int64_t* largest;

  ONEOP_FN int64_t rows() const {
    return job.target.count * (channels.last - channels.first) * job.target.height;
  }

  ONEOP_FN void operator()(const Block& block) const {
    const Images& target = job.target;
    const int lane = cuda::lane_index();
    const int64_t row = block.index * cuda::kWarps + cuda::warp_index();
    if (row >= rows()) return;
    const int64_t plane = row / target.height;
    const int64_t count = channels.last - channels.first;
    const int64_t c = channels.first + plane % count;
    const int64_t start = target.offset(plane / count, c, row % target.height);
    const Rect sampled = job.sampled(plane / count);
    double best = 0;
    ONEOP_ROLLED
    for (int64_t x = lane; x < sampled.x1 && row % target.height < sampled.y1; x += cuda::kLanes) {
      const auto upstream = load<double>(target.data, target.dtype, start + x * target.x_stride);
      const double size = abs(upstream * channels[c].scale);
      if (is_finite(size)) best = max(best, size);
    }
    for (int mask = 1; mask < cuda::kLanes; mask *= 2)
      best = max(best, cuda::shuffle_xor(best, mask));
    // Doubles that are not negative order like their bits.
    if (lane == 0) atomic_max(largest, bit_cast<int64_t>(best));
  }
};

// C is the type of the sums. The source's own pixels are not read.
template <class C, int K, bool kFixed>
struct Scatter {
  using Shared = Tiling::Tiles;
  static constexpr int kResidentBlocks = K == 4 ? 1 : kFixed ? 2 : 3;

  Job job;
  Tiling tiling;
  ChannelGroup channels;
  Images sums;
  FixedPoint fixed;

  ONEOP_FN void operator()(const Block& block, Shared& tiles) const {
    const int count = tiling.prepare(block, job, tiles);
    const int shift = kFixed ? fixed.shift() : 0;
    for (int i = 0; i < count; ++i) {
      if constexpr (!std::is_same_v<C, double>) {
        if (tiles[i].framed) {
          framed(tiles[i], shift);
          continue;
        }
      }
      for_each_pixel(tiles[i], [&](int column, int row) { exact(tiles[i], column, row, shift); });
    }
  }

  ONEOP_FN void add(C* sum, C share, int shift) const {
    // Infinities and NaN give the same sum in any order.
    if (kFixed && is_finite(share)) {
      atomic_add(fixed.sums + (sum - static_cast<C*>(sums.data)),
                 int64_t(std::rint(std::ldexp(share, shift))));
    } else {
      atomic_add(sum, share);
    }
  }

  ONEOP_FN void framed(const Tile& tile, int shift) const {
    const auto spread = [&](const auto& pixel) {
      C* image = in_global_memory<C>(tile.source);
      float wx[K];
      float wy[K];
      weigh(pixel.fx, wx);
      weigh(pixel.fy, wy);
      for_each_run<std::decay_t<decltype(pixel)>::kRun>(channels, [&](int c, auto& upstream) {
        read_upstream<C>(job, channels, tile, pixel.target, c, upstream);
        ONEOP_UNROLL
        for (const float value : upstream) {
          pixel.for_each_tap(sums, c++, [&](int row, int column, int offset) {
            add(image + offset, value * wy[row] * wx[column], shift);
          });
        }
      });
    };
    for_each_framed_pixel<K>(job, sums, tile, spread, [](const Position<K>&) {});
  }

  ONEOP_OUT_OF_LINE void exact(const Tile& tile, int column, int row, int shift) const {
    exact_pixel<C, K>(job, channels, tile, column, row)
        .add_source_gradient(sums, 0, sums.height, [&](int64_t offset, C share) {
          add(static_cast<C*>(sums.data) + offset, share, shift);
        });
  }
};

// Moves sums from the workspace into the result.
struct Finish {
  Images sums, result;
  FixedPoint fixed;

  ONEOP_FN void operator()(int64_t i) const {
    if (fixed.largest == nullptr) {
      return store(result.data, result.dtype, i, static_cast<const float*>(sums.data)[i]);
    }
    store(result.data, result.dtype, i,
          load<double>(sums.data, sums.dtype, i) + ::ldexp(double(fixed.sums[i]), -fixed.shift()));
  }
};

// `words` has room for a fixed-point sum of each element and one more word, or is null unless the
// result must be deterministic. `floats` has room for each element, or is null unless they are
// halves.
inline void source_gradient(const Context& context, const Job& job, const Channels& channels,
                            const Images& result, int64_t* words, float* floats) {
  Images sums = result;
  if (floats != nullptr) {
    sums.data = floats;
    sums.dtype = DType::float32;
  }
  cuda::clear(context, sums.data, sums.elements() * size_of(sums.dtype));

  FixedPoint fixed{};
  if (words != nullptr) {
    const int64_t pixels = job.target.count * job.target.height * job.target.width;
    fixed = {words, words + 1, 65 - __builtin_clzll(static_cast<uint64_t>(pixels) | 1U)};
    cuda::clear(context, words, (sums.elements() + 1) * int64_t{sizeof *words});
    for_each_group(job, channels, [&](const ChannelGroup& group) {
      const LargestGradient body{job, group, fixed.largest};
      cuda::launch(context, ceil_div(body.rows(), cuda::kWarps), body);
    });
  }

  const Tiling tiling(job, sums);
  for_each_group(job, channels, [&](const ChannelGroup& group) {
    dispatch<Floating>(job, [&](auto zero, auto taps) {
      using C = Real<decltype(zero)>;
      constexpr int K = decltype(taps)::value;
      if (words != nullptr) {
        cuda::launch(context, tiling.blocks(),
                     Scatter<C, K, true>{job, tiling, group, sums, fixed});
      } else {
        cuda::launch(context, tiling.blocks(),
                     Scatter<C, K, false>{job, tiling, group, sums, fixed});
      }
    });
  });
  if (words != nullptr || floats != nullptr) {
    cuda::for_each(context, result.elements(), Finish{sums, result, fixed});
  }
}

}  // namespace oneop::ops::warp::gpu
