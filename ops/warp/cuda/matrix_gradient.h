// The matrices' gradient on the GPU: a sum for each tile, then one for each matrix, in fixed
// orders.
#pragma once

#include "framed.h"

namespace oneop::ops::warp::gpu {

// Each tile's share of its matrix's gradient.
template <class T, int K>
struct MatrixPartials {
  // Each warp's sums: a framed tile has moments (see Frame::accumulate), the others a gradient.
  struct Shared {
    Tiling::Tiles tiles;
    float moments[kMostTiles][cuda::kWarps][9];
    Matrix3 gradients[kMostTiles][cuda::kWarps];
  };
  static constexpr int kResidentBlocks = K == 4 || std::is_same_v<T, double> ? 1 : 2;

  Job job;
  Tiling tiling;
  ChannelGroup channels;
  Matrix3* partials;

  ONEOP_FN void operator()(const Block& block, Shared& shared) const {
    const int count = tiling.prepare(block, job, shared.tiles);
    block.step([&](int /*thread*/) {
      const int warp = cuda::warp_index();
      for (int i = 0; i < count; ++i) {
        if constexpr (!std::is_same_v<T, double>) {
          if (shared.tiles[i].framed) {
            framed(shared.tiles[i], shared.moments[i][warp]);
            continue;
          }
        }
        exact(shared.tiles[i], shared.gradients[i][warp]);
      }
    });
    block.each([&](int i) {
      if (i < count) add_warps(shared, i, partials[block.index * tiling.in_block + i]);
    });
  }

  template <bool kEdge>
  ONEOP_FN void add_pixel(const Tile& tile, const FramedPixel<K, kEdge>& pixel,
                          float (&moments)[9]) const {
    float wx[K];
    float wy[K];
    float sx[K];
    float sy[K];
    weigh(pixel.fx, wx);
    slope(pixel.fx, sx);
    weigh(pixel.fy, wy);
    slope(pixel.fy, sy);
    float du = 0;
    float dv = 0;
    for_each_run<FramedPixel<K, kEdge>::kRun>(channels, [&](int first, auto& upstream) {
      constexpr int kRun = std::extent_v<std::remove_reference_t<decltype(upstream)>>;
      Samples<K> taps[kRun];
      ONEOP_UNROLL
      for (int k = 0; k < kRun; ++k) {
        taps[k] = pixel.template read<T>(job, tile, first + k, channels[first + k].border);
      }
      read_upstream<T>(job, channels, tile, pixel.target, first, upstream);
      ONEOP_UNROLL
      for (int k = 0; k < kRun; ++k) {
        du += upstream[k] * weighted_sum(sx, wy, taps[k]);
        dv += upstream[k] * weighted_sum(wx, sy, taps[k]);
      }
    });
    du = !kEdge || varies(pixel.x) ? du * pixel.reciprocal : 0;
    dv = !kEdge || varies(pixel.y) ? dv * pixel.reciprocal : 0;
    const float column[3] = {du, dv, du * pixel.u + dv * pixel.v};
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) {
      moments[3 * i] += column[i] * pixel.dx;
      moments[3 * i + 1] += column[i] * pixel.dy;
      moments[3 * i + 2] += column[i];
    }
  }

  ONEOP_FN void framed(const Tile& tile, float (&sums)[9]) const {
    float moments[9] = {};
    for_each_framed_pixel<K>(
        job, job.source, tile, [&](const auto& pixel) { add_pixel(tile, pixel, moments); },
        [](const Position<K>&) {});
    ONEOP_UNROLL
    for (int i = 0; i < 9; ++i) {
      const float sum = cuda::warp_sum(moments[i]);
      if (cuda::lane_index() == 0) sums[i] = sum;
    }
  }

  // A row at a time, so that nine doubles need not stay in registers while it samples. Unlike
  // for_each_pixel, this keeps the lanes that have no pixel, since they take part in the shuffles.
  ONEOP_FN void exact(const Tile& tile, Matrix3& sums) const {
    if (cuda::lane_index() == 0) memset(sums, 0, sizeof sums);
    for (int row = cuda::warp_index(); row < tile.height; row += cuda::kWarps) {
      add_exact_row(tile, row, sums);
    }
  }

  ONEOP_OUT_OF_LINE void add_exact_row(const Tile& tile, int row, Matrix3& sums) const {
    Matrix3 gradient = {};
    if (cuda::lane_index() < tile.width) {
      exact_pixel<T, K>(job, channels, tile, cuda::lane_index(), row)
          .add_matrix_gradient(tile.homography, gradient);
    }
    ONEOP_UNROLL
    for (int i = 0; i < 9; ++i) {
      const double sum = cuda::warp_sum(gradient[i]);
      if (cuda::lane_index() == 0) sums[i] += sum;
    }
  }

  ONEOP_OUT_OF_LINE void add_warps(const Shared& shared, int number, Matrix3& partial) const {
    const Tile& tile = shared.tiles[number];
    Matrix3 sum = {};
    for (int warp = 0; warp < cuda::kWarps; ++warp) {
      ONEOP_UNROLL
      for (int i = 0; i < 9; ++i) {
        sum[i] += tile.framed ? shared.moments[number][warp][i] : shared.gradients[number][warp][i];
      }
    }
    Matrix3 total = {};
    if (tile.framed) tile.frame.accumulate(sum, total);
    ONEOP_UNROLL
    for (int i = 0; i < 9; ++i) {
      partial[i] = (tile.framed ? total[i] : sum[i]) + (channels.first == 0 ? 0 : partial[i]);
    }
  }
};

// One block for each matrix adds up its `share` of the partial sums.
struct MatrixTotals {
  struct Shared {
    double sums[9][kThreads];
    Homography homography;
    Matrix3 total;
  };

  Job job;
  Matrices result;
  const Matrix3* partials;
  int64_t share;

  ONEOP_FN void operator()(const Block& block, Shared& shared) const {
    block.step([&](int thread) {
      Matrix3 sum = {};
      for (int64_t part = thread; part < share; part += kThreads) {
        ONEOP_UNROLL
        for (int i = 0; i < 9; ++i) sum[i] += partials[block.index * share + part][i];
      }
      ONEOP_UNROLL
      for (int i = 0; i < 9; ++i) shared.sums[i][thread] = sum[i];
    });
    block.sum(shared.sums);
    block.step([&](int i) {
      if (i < 9) shared.total[i] = shared.sums[i][0];
      if (i == 0) shared.homography = job.matrix(block.index);
    });
    block.each([&](int i) {
      if (i >= result.rows * 3) return;
      store(result.data, result.dtype, result.offset(block.index, i),
            shared.homography.given_gradient(shared.total, i));
    });
  }
};

// `partials` has room for every tile.
inline void matrix_gradient(const Context& context, const Job& job, const Channels& channels,
                            const Matrices& result, Matrix3* partials) {
  const Tiling tiling(job, job.source);
  int64_t share = 0;
  dispatch(job, [&](auto zero, auto taps) {
    if constexpr (decltype(taps)::value > 1) {
      using Body = MatrixPartials<decltype(zero), decltype(taps)::value>;
      share = result.count == 1 ? tiling.count : tiling.in_item;
      for_each_group(job, channels, [&](const ChannelGroup& group) {
        cuda::launch(context, tiling.blocks(), Body{job, tiling, group, partials});
      });
    }
  });
  cuda::launch(context, result.count, MatrixTotals{job, result, partials, share});
}

}  // namespace oneop::ops::warp::gpu
