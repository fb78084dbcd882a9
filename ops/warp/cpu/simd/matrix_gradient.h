// A tile's share of the matrix's gradient.
#pragma once

#include "fetch.h"
#include "next_block.h"
#include "patch.h"
#include "upstream.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Adds up the gradients of a frame's positions, times (dx, dy, 1).
class FrameGradient {
 public:
  HWY_INLINE explicit FrameGradient(const Frame& frame) : frame_(frame) {
    for (auto& row : sums_) row[0] = row[1] = row[2] = hn::Zero(Floats{});
  }

  // For `count` lanes of row y, in whole vectors.
  HWY_INLINE void add(int64_t y, const float* dx, const float* du, const float* dv, int count) {
    const Floats d;
    const RowPositions line(frame_, y);
    VF plain[3] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    VF along[3] = {sums_[0][0], sums_[1][0], sums_[2][0]};
    for (int i = 0; i < count; i += kLanes) {
      const VF x = hn::Load(d, dx + i);
      const VF reciprocal = line.reciprocal(x);
      const VF a = hn::Mul(hn::Load(d, du + i), reciprocal);
      const VF b = hn::Mul(hn::Load(d, dv + i), reciprocal);
      const VF terms[3] = {a, b,
                           hn::Mul(hn::MulAdd(a, line.u(x), hn::Mul(b, line.v(x))), reciprocal)};
      for (int row = 0; row < 3; ++row) {
        along[row] = hn::MulAdd(terms[row], x, along[row]);
        plain[row] = hn::Add(terms[row], plain[row]);
      }
    }
    const VF dy = hn::Set(d, static_cast<float>(y - frame_.centre_y));
    for (int row = 0; row < 3; ++row) {
      sums_[row][0] = along[row];
      sums_[row][1] = hn::MulAdd(plain[row], dy, sums_[row][1]);
      sums_[row][2] = hn::Add(plain[row], sums_[row][2]);
    }
  }

  // Turns the sums into the gradient for the homography itself.
  HWY_INLINE void add_to(Matrix3& sum) const {
    Matrix3 moments;
    for (int i = 0; i < 9; ++i) moments[i] = hn::ReduceSum(Floats{}, sums_[i / 3][i % 3]);
    frame_.accumulate(moments, sum);
  }

 private:
  const Frame& frame_;
  VF sums_[3][3];
};

// The derivatives of the samples of a vector's lanes along both axes. They are built from
// differences, so are exactly zero where the border makes all the taps of an axis one finite pixel.
// A rounding error there would grow with a distant position.
template <int K>
class Slopes {
 public:
  HWY_INLINE Slopes(VF fx, VF fy) {
    weigh_lanes(fx, wx_);
    weigh_lanes(fy, wy_);
    if constexpr (K > 2) {
      weigh_lanes<K, slope<K, float>>(fx, sx_);
      weigh_lanes<K, slope<K, float>>(fy, sy_);
    }
  }

  HWY_INLINE VF across(const VF (&taps)[K][K]) const {
    return combine(wy_, [&](int row) HWY_ATTR {
      return rise(sx_, [&](int k) HWY_ATTR { return taps[row][k]; });
    });
  }

  HWY_INLINE VF down(const VF (&taps)[K][K]) const {
    return combine(wx_, [&](int k) HWY_ATTR {
      return rise(sy_, [&](int row) HWY_ATTR { return taps[row][k]; });
    });
  }

 private:
  // Slopes add up to zero, so the first tap can be taken from all.
  template <class Tap>
  static HWY_INLINE VF rise(const VF (&slopes)[K], const Tap& tap) {
    VF sum = hn::Sub(tap(1), tap(0));
    if constexpr (K > 2) {
      sum = hn::Mul(sum, slopes[1]);
      ONEOP_UNROLL
      for (int k = 2; k < K; ++k) sum = hn::MulAdd(hn::Sub(tap(k), tap(0)), slopes[k], sum);
    }
    return sum;
  }

  VF wx_[K], wy_[K], sx_[K], sy_[K];
};

// For channels [begin, end), read in the format F.
template <class F, int K>
void matrix_gradient(const Tile& tile, int64_t begin, int64_t end, Matrix3& sum) {
  using Source = Runs<K, F::kPixel>;
  using Ahead = Prefetcher<F::kPlanes>;
  const Floats d;
  const Images& target = tile.job.target;
  Reader<F> reader(tile);
  OutputBlock<K> block(tile, tile.job.source, reader.access(Source::kSlack));
  FrameGradient gradient(tile.frame);
  alignas(64) float upstream[F::kGroup][kBlockWidth];
  alignas(64) float du[kBlockWidth];
  alignas(64) float dv[kBlockWidth];

  const auto run_row = [&](Ahead& reads) HWY_ATTR {
    const auto planes = reader.row(block);
    const ptrdiff_t y_step = block.y_step;
    const bool partial = block.partial;
    for (ptrdiff_t i = 0, lanes = block.pitch; i < lanes; i += kLanes) {
      reads.step();
      const Offsets offsets(block.offsets + i);
      // The slopes are linear in the taps, so the channels are added up first. Each is measured
      // from its first tap, so that a high level does not swamp a small slope.
      VF taps[K][K];
      taps[0][0] = hn::Zero(d);
      ONEOP_UNROLL
      for (int p = 0; p < F::kPlanes; ++p) {
        const Source runs(planes.first + p * planes.step, y_step, offsets);
        ONEOP_UNROLL
        for (int c = 0; c < F::kChannels; ++c) {
          const VF weight = hn::Load(d, upstream[p + c] + i);
          const VF level = runs.template tap<typename F::Type>(0, 0, c);
          ONEOP_UNROLL
          for (int k = 1; k < K * K; ++k) {
            const VF tap = hn::Sub(runs.template tap<typename F::Type>(k / K, k % K, c), level);
            VF& total = taps[k / K][k % K];
            total = p + c == 0 ? hn::Mul(weight, tap) : hn::MulAdd(weight, tap, total);
          }
        }
      }
      const Slopes<K> slopes(hn::Load(d, block.fx + i), hn::Load(d, block.fy + i));
      const VF u = slopes.across(taps);
      const VF v = slopes.down(taps);
      hn::Store(partial ? hn::IfThenElseZero(block.live(i), u) : u, d, du + i);
      hn::Store(partial ? hn::IfThenElseZero(block.live(i), v) : v, d, dv + i);
    }
  };

  block.cover([&]() HWY_ATTR {
    const Rect& rect = block.rect;
    const NextBlock next(tile, rect);
    for (int64_t first = begin; first < end; first += F::kGroup) {
      reader.read(block, first);
      Ahead reads(tile.job.source, next.image, first, next.source,
                  block.height * block.pitch / kLanes);
      Prefetcher<F::kGroup> gradients(target, next.item, first, next.target, block.height);
      for (int row = 0; row < block.height; ++row) {
        block.locate(row, block.partial);
        gradients.step();
        load_upstream(tile, rect, row, first, upstream);
        run_row(reads);
        gradient.add(rect.y0 + row, block.dx, du, dv, block.pitch);
      }
    }
  });
  gradient.add_to(sum);
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
