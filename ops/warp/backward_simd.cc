// The vectorised backward kernels: a tile's share of the matrix's gradient and of the source's.
#include "stage.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {
namespace {

// The gradient of one channel's samples, for the live lanes of a row. Zeros pad the last vector.
template <int K>
void load_gradient(const Tile& tile, const Span<K>& span, int64_t y, int64_t channel,
                   float* HWY_RESTRICT into) {
  const Images& target = tile.job.target;
  const int count = span.end - span.begin;
  const float scale = tile.channels[channel].scale;
  const int64_t stride = target.x_stride;
  Vectorizable::visit(target.dtype, [&](auto zero) HWY_ATTR {
    const auto* from = static_cast<const decltype(zero)*>(target.data) +
                       target.offset(tile.item, channel, y, tile.rect.x0 + span.begin);
    if (stride == 1) {
      for (int i = 0; i < count; ++i) into[i] = static_cast<float>(from[i]) * scale;
    } else {
      for (int i = 0; i < count; ++i) into[i] = static_cast<float>(from[i * stride]) * scale;
    }
  });
  hn::StoreU(hn::Zero(Floats{}), Floats{}, into + count);
}

// Turns sums over (dx, dy, 1), for the positions measured from the frame's origin, into the
// gradient for the homography itself.
void add_from_frame(const Frame& frame, const double (&local)[3][3], Nine& sum) {
  double rows[3][3];
  for (int j = 0; j < 3; ++j) {
    rows[0][j] = local[0][j];
    rows[1][j] = local[1][j];
    rows[2][j] = -(local[2][j] + double(frame.origin_x) * local[0][j] +
                   double(frame.origin_y) * local[1][j]);
  }
  for (int i = 0; i < 3; ++i) {
    sum[3 * i] += (rows[i][0] + double(frame.centre_x) * rows[i][2]) / frame.w;
    sum[3 * i + 1] += (rows[i][1] + double(frame.centre_y) * rows[i][2]) / frame.w;
    sum[3 * i + 2] += rows[i][2] / frame.w;
  }
}

template <class T, int K>
void matrix_gradient(const Tile& tile, Nine& sum) {
  const Floats d;
  const Images& source = tile.job.source;
  Stage<T, K, 1> stage;
  Span<K> span(tile, source, 0, source.height, stage.kSlack);
  if (!span.any_live) return;
  alignas(64) float upstream[kRoom];
  alignas(64) float du[kRoom];
  alignas(64) float dv[kRoom];
  VF sums[3][3];
  for (auto& row : sums) row[0] = row[1] = row[2] = hn::Zero(d);

  for (int64_t y = tile.rect.y0; y < tile.rect.y1; ++y) {
    span.locate(y);
    const int begin = span.begin;
    const int count = span.end - begin;
    if (count == 0) continue;
    for (int i = 0; i < count; i += kLanes)
      hn::Store(hn::Zero(d), d, du + i), hn::Store(hn::Zero(d), d, dv + i);

    for (int64_t c = 0; c < source.channels; ++c) {
      const T border = T(tile.channels[c].border);
      stage.fill(span, source, static_cast<const T*>(source.data) + source.offset(tile.image, c),
                 &border);
      load_gradient(tile, span, y, c, upstream);
      for (int i = 0; i < count; i += kLanes) {
        VF wx[K], wy[K], across[K], down[K];  // NOLINT(readability-isolate-declaration)
        span.weights(begin + i, wx, wy);
        span.template weights<slope<K, float>>(begin + i, across, down);
        const auto group = stage.group(i / kLanes);
        const auto tap = [&](int row, int k) HWY_ATTR { return group.tap(row, k, 0); };
        const VF gradient = hn::Load(d, upstream + i);
        hn::Store(hn::MulAdd(gradient, combine(across, wy, tap), hn::Load(d, du + i)), d, du + i);
        hn::Store(hn::MulAdd(gradient, combine(wx, down, tap), hn::Load(d, dv + i)), d, dv + i);
      }
    }
    for (int i = 0; i < span.edge_count; ++i) {
      const auto& [lane, taps] = span.edges[i];
      if (!varies(taps.x)) du[lane - begin] = 0;
      if (!varies(taps.y)) dv[lane - begin] = 0;
    }

    const Line line(tile.frame, y);
    const VF dy = hn::Set(d, static_cast<float>(y - tile.frame.centre_y));
    for (int i = 0; i < count; i += kLanes) {
      const auto live = hn::FirstN(d, static_cast<size_t>(count - i));
      const VF dx = span.columns(begin + i);
      const VF reciprocal = hn::IfThenElseZero(live, line.reciprocal(dx));
      const VF a = hn::Mul(hn::IfThenElseZero(live, hn::Load(d, du + i)), reciprocal);
      const VF b = hn::Mul(hn::IfThenElseZero(live, hn::Load(d, dv + i)), reciprocal);
      const VF terms[3] = {a, b,
                           hn::Mul(hn::MulAdd(a, line.u(dx), hn::Mul(b, line.v(dx))), reciprocal)};
      for (int row = 0; row < 3; ++row) {
        sums[row][0] = hn::MulAdd(terms[row], dx, sums[row][0]);
        sums[row][1] = hn::MulAdd(terms[row], dy, sums[row][1]);
        sums[row][2] = hn::Add(terms[row], sums[row][2]);
      }
    }
  }
  double local[3][3];
  for (int i = 0; i < 9; ++i) local[i / 3][i % 3] = hn::ReduceSum(d, sums[i / 3][i % 3]);
  add_from_frame(tile.frame, local, sum);
}

// Adds each lane's K by K shares to the plane at `anchor`, a row of K at a time if they are
// adjacent.
template <int K, bool kAdjacent>
HWY_INLINE void scatter(const Span<K>& span, const float (*across)[K], const float (*shares)[kRoom],
                        char* anchor) {
  const hn::CappedTag<float, K> d;
  const ptrdiff_t x_step = span.x_step();
  const ptrdiff_t y_step = span.y_step();
  const int32_t* offsets = span.offset + span.begin;
  const int count = span.end - span.begin;
  // A load that overlaps part of a recent store stalls, so neighbouring lanes take separate passes.
  constexpr int kPasses = K == 1 ? 1 : 2 * K;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (int i = pass; i < count; i += kPasses) {
      char* first = anchor + offsets[i];
      const auto weights = hn::LoadU(d, across[i]);
      ONEOP_UNROLL
      for (int row = 0; row < K; ++row) {
        if constexpr (kAdjacent) {
          auto* run = reinterpret_cast<float*>(first + row * y_step);
          hn::StoreU(hn::MulAdd(weights, hn::Set(d, shares[row][i]), hn::LoadU(d, run)), d, run);
        } else {
          for (int k = 0; k < K; ++k) {
            *reinterpret_cast<float*>(first + row * y_step + k * x_step) +=
                across[i][k] * shares[row][i];
          }
        }
      }
    }
  }
}

template <int K>
void source_gradient(const Tile& tile, const Strip& strip) {
  const Floats d;
  const Images& sums = strip.sums;
  Span<K> span(tile, sums, strip.top, strip.bottom, 0);
  if (!span.any_live) return;
  alignas(64) float upstream[kRoom];
  alignas(64) float across[kRoom][K];  // a lane's weights side by side
  alignas(64) float shares[K][kRoom];  // the gradient times each row's weight

  for (int64_t y = tile.rect.y0; y < tile.rect.y1; ++y) {
    span.locate(y);
    const int begin = span.begin;
    const int count = span.end - begin;
    if (count == 0) continue;
    VF wx[K];
    VF wy[K];
    for (int i = 0; i < count; i += kLanes) {
      span.weights(begin + i, wx, wy);
      if constexpr (K == 1) hn::Store(wx[0], d, across[i]);
      if constexpr (K == 2) hn::StoreInterleaved2(wx[0], wx[1], d, across[i]);
      if constexpr (K == 4) hn::StoreInterleaved4(wx[0], wx[1], wx[2], wx[3], d, across[i]);
    }
    for (int64_t c = 0; c < sums.channels; ++c) {
      float* plane = static_cast<float*>(sums.data) + sums.offset(tile.image, c);
      load_gradient(tile, span, y, c, upstream);
      for (int i = 0; i < count; i += kLanes) {
        span.weights(begin + i, wx, wy);
        for (int row = 0; row < K; ++row)
          hn::Store(hn::Mul(hn::Load(d, upstream + i), wy[row]), d, shares[row] + i);
      }
      for (int e = 0; e < span.edge_count; ++e) {
        const auto& [lane, taps] = span.edges[e];
        for (int row = 0; row < K; ++row) {
          float& share = shares[row][lane - begin];
          for (int k = 0; k < K && taps.y[row] >= strip.top && taps.y[row] < strip.bottom; ++k) {
            if (taps.x[k] >= 0) plane[taps.offset(sums, row, k)] += across[lane - begin][k] * share;
          }
          share = 0;  // the loop over all lanes then adds nothing at the anchor
        }
      }
      if (!span.any_inner) continue;
      auto* anchor = reinterpret_cast<char*>(plane + span.anchor);
      sums.x_stride == 1 ? scatter<K, true>(span, across, shares, anchor)
                         : scatter<K, false>(span, across, shares, anchor);
    }
  }
}

}  // namespace

bool add_matrix_gradient(const Tile& tile, Nine& sum) {
  return fits(tile, tile.job.source) &&
         dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
           if constexpr (decltype(taps)::value > 1)
             matrix_gradient<decltype(zero), decltype(taps)::value>(tile, sum);
         });
}

bool add_source_gradient(const Tile& tile, const Strip& strip) {
  return fits(tile, strip.sums) &&
         dispatch<Vectorizable>(tile.job, [&](auto /*zero*/, auto taps) HWY_ATTR {
           source_gradient<decltype(taps)::value>(tile, strip);
         });
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
