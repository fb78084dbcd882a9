// The first stage of the vectorised kernels: positions and weights for one row of a tile.
//
// Compiled once for each instruction set. A "lane" is one output pixel of the row.
#pragma once

#include "tile.h"
// Last, as it asks.
#include <oneop/simd.h>

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using VF = hn::Vec<Floats>;
using VI = hn::Vec<Ints>;
using VW = hn::Vec<Words>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats{}));
// Loops run on to the end of their last vector, from any starting lane.
constexpr int kRoom = kTileWidth + 2 * kLanes;

using Vectorizable = Types<uint8_t, uint16_t, Half, BFloat16, float>;

// A constant that the compiler must load. Left to itself, it rebuilds integer constants inside busy
// loops, on the very ports that limit them.
template <int32_t kValue>
HWY_INLINE VI splat() {
  static constexpr int32_t kStored = kValue;
  const int32_t* hidden = &kStored;
  asm("" : "+r"(hidden));
  return hn::Set(Ints{}, *hidden);
}

// Rounds to even. Highway's NearestInt spends instructions on values out of range, which no lane
// that matters has. Adding 1.5 * 2^23 leaves the rounded value in the low bits.
HWY_INLINE VI nearest_int(VF value) {
  const VF rounder = hn::Set(Floats{}, 0x1.8p23F);
  return hn::Sub(hn::BitCast(Ints{}, hn::Add(value, rounder)), hn::BitCast(Ints{}, rounder));
}

HWY_INLINE VI floor_int(VF value) { return hn::ConvertInRangeTo(Ints{}, hn::Floor(value)); }

// Offsets within a tile must fit in 32 bits.
inline bool fits(const Tile& tile, const Images& images) {
  const int64_t stride = max(images.x_stride, images.y_stride);
  return tile.frame.valid && stride * size_of(images.dtype) < (int64_t{1} << 20);
}

// Inclusive bounds on a first tap, measured from the frame's origin.
struct Box {
  int low_x, high_x, low_y, high_y;

  static Box from(const Frame& frame, int64_t low_x, int64_t high_x, int64_t low_y,
                  int64_t high_y) {
    const auto near = [](int64_t distance) {
      return static_cast<int>(clamp<int64_t>(distance, -4096, 4096));
    };
    return {near(low_x - frame.origin_x), near(high_x - frame.origin_x),
            near(low_y - frame.origin_y), near(high_y - frame.origin_y)};
  }

  bool contains(const Box& other) const {
    return low_x <= other.low_x && other.high_x <= high_x && low_y <= other.low_y &&
           other.high_y <= high_y;
  }
  bool meets(const Box& other) const {
    return low_x <= other.high_x && other.low_x <= high_x && low_y <= other.high_y &&
           other.low_y <= high_y;
  }
  HWY_INLINE auto holds(VI x, VI y) const {
    const Ints d;
    return hn::And(hn::And(hn::Gt(x, hn::Set(d, low_x - 1)), hn::Lt(x, hn::Set(d, high_x + 1))),
                   hn::And(hn::Gt(y, hn::Set(d, low_y - 1)), hn::Lt(y, hn::Set(d, high_y + 1))));
  }
};

// Positions from the frame's origin, and the reciprocals of their divisors, for lanes whose rows
// are `dy` from its centre.
struct Line {
  VF u0, u1, v0, v1, d0, d1;

  HWY_INLINE Line(const Frame& frame, VF dy) {
    const Floats d;
    u0 = hn::Set(d, frame.u[0]),
    u1 = hn::MulAdd(hn::Set(d, frame.u[1]), dy, hn::Set(d, frame.u[2]));
    v0 = hn::Set(d, frame.v[0]),
    v1 = hn::MulAdd(hn::Set(d, frame.v[1]), dy, hn::Set(d, frame.v[2]));
    d0 = hn::Set(d, frame.d[0]), d1 = hn::MulAdd(hn::Set(d, frame.d[1]), dy, hn::Set(d, 1));
  }
  HWY_INLINE Line(const Frame& frame, int64_t row)
      : Line(frame, hn::Set(Floats{}, static_cast<float>(row - frame.centre_y))) {}

  HWY_INLINE VF reciprocal(VF dx) const {
    return hn::Div(hn::Set(Floats{}, 1), hn::MulAdd(d0, dx, d1));
  }
  HWY_INLINE VF u(VF dx) const { return hn::MulAdd(u0, dx, u1); }
  HWY_INLINE VF v(VF dx) const { return hn::MulAdd(v0, dx, v1); }
};

// The sampler's weigh() or slope() for each lane. The compiler vectorises the loop.
template <int K, void (*kFunction)(float, float (&)[K]) = weigh<K, float>>
HWY_INLINE void weigh_lanes(VF fractions, VF (&weights)[K]) {
  const Floats d;
  if constexpr (K == 2 && kFunction == weigh<K, float>) {
    weights[0] = hn::Sub(hn::Set(d, 1), fractions);
    weights[1] = fractions;
  } else {
    alignas(64) float in[kLanes];
    alignas(64) float out[K][kLanes];
    hn::Store(fractions, d, in);
    _Pragma("GCC unroll 1") for (int i = 0; i < kLanes; ++i) {
      float values[K];
      kFunction(in[i], values);
      for (int k = 0; k < K; ++k) out[k][i] = values[k];
    }
    for (int k = 0; k < K; ++k) weights[k] = hn::Load(d, out[k]);
  }
}

// The lanes of a row fall into three kinds.
// - Dead lanes, at either end, touch nothing.
// - Inner lanes have all their taps in the image, at `offset` bytes from the anchor.
// - Edge lanes are the rest, and are listed with their folded taps. Their offset is 0, which is
// safe
//   to read, so that loops over the inner lanes need no test.
template <int K>
class Span {
 public:
  struct Edge {
    int lane;
    Taps<K> taps;
  };

  // Only rows [top, bottom) of `images` count. A wide access touches `slack` pixels after the taps.
  Span(const Tile& tile, const Images& images, int64_t top, int64_t bottom, int slack)
      : tile_(tile),
        width_(static_cast<int>(tile.rect.x1 - tile.rect.x0)),
        x_step_(static_cast<int>(images.x_stride * size_of(images.dtype))),
        y_step_(static_cast<int>(images.y_stride * size_of(images.dtype))) {
    const Frame& frame = tile.frame;
    const Box reach{frame.low_x - kLead<K>, frame.high_x - kLead<K>, frame.low_y - kLead<K>,
                    frame.high_y - kLead<K>};
    const int64_t last_x = images.width - K - slack;
    const int64_t last_y = bottom - K;
    inner_ = Box::from(frame, 0, last_x, top, last_y);
    live_ = Box::from(frame, 1 - K, images.width - 1, top + 1 - K, bottom - 1);
    if (tile.job.border != Border::constant) {
      const Box rows = Box::from(frame, 0, 0, 0, images.height - K);
      const bool folds = reach.low_y < rows.low_y || reach.high_y > rows.high_y;
      live_ = {reach.low_x, reach.high_x, folds ? reach.low_y : live_.low_y,
               folds ? reach.high_y : live_.high_y};
    }
    any_live = live_.meets(reach);
    any_inner = last_x >= 0 && last_y >= top && inner_.meets(reach);
    all_inner_ = inner_.contains(reach);
    if (!any_inner) return;
    const int64_t x = clamp<int64_t>(frame.origin_x, 0, last_x);
    const int64_t y = clamp<int64_t>(frame.origin_y, top, last_y);
    anchor = y * images.y_stride + x * images.x_stride;
    origin_offset_ =
        static_cast<int>((frame.origin_y - y) * y_step_ + (frame.origin_x - x) * x_step_);
  }

  int width() const { return width_; }
  int x_step() const { return x_step_; }
  int y_step() const { return y_step_; }

  // The distances from the frame's centre of the lanes from `lane` on.
  HWY_INLINE VF columns(int lane) const {
    return hn::Iota(Floats{}, static_cast<float>(tile_.rect.x0 - tile_.frame.centre_x + lane));
  }

  void locate(int64_t row) {
    if (all_inner_) return tile_.frame.affine ? locate<true, true>(row) : locate<true, false>(row);
    return tile_.frame.affine ? locate<false, true>(row) : locate<false, false>(row);
  }

  // The weights for the kLanes lanes from `lane`, or with slope() their slopes.
  template <void (*kFunction)(float, float (&)[K]) = weigh<K, float>>
  HWY_INLINE void weights(int lane, VF (&x)[K], VF (&y)[K]) const {
    weigh_lanes<K, kFunction>(hn::LoadU(Floats{}, fx + lane), x);
    weigh_lanes<K, kFunction>(hn::LoadU(Floats{}, fy + lane), y);
  }

  bool any_live;
  bool any_inner;
  int64_t anchor = 0;  // in elements, from the start of a plane

  // After locate(): lanes [begin, end) are live.
  int begin = 0, end = 0;
  int edge_count = 0;
  alignas(64) int32_t offset[kRoom];
  alignas(64) float fx[kRoom], fy[kRoom];
  Edge edges[kTileWidth];

 private:
  template <bool kAllInner, bool kAffine>
  void locate(int64_t row) {
    const Floats df;
    const Ints di;
    const Line line(tile_.frame, row);
    const VI x_step = hn::Set(di, x_step_);
    const VI y_step = hn::Set(di, y_step_);
    const VI start = hn::Set(di, origin_offset_ - kLead<K> * (x_step_ + y_step_));
    const Box inner = inner_;
    const Box live = live_;
    const int width = width_;
    alignas(64) int32_t xs[kRoom];
    alignas(64) int32_t ys[kRoom];
    uint64_t outer[kRoom / kLanes];  // a bit for each lane that is not inner
    int first = kAllInner ? 0 : width;
    int last = kAllInner ? width : 0;

    VF dx = columns(0);
    int lane = 0;
    for (; lane < width; lane += kLanes, dx = hn::Add(dx, hn::Set(df, kLanes))) {
      VF u = line.u(dx);
      VF v = line.v(dx);
      if constexpr (!kAffine) {
        const VF reciprocal = line.reciprocal(dx);
        u = hn::Mul(u, reciprocal);
        v = hn::Mul(v, reciprocal);
      }
      VI x = K == 1 ? nearest_int(u) : floor_int(u);
      VI y = K == 1 ? nearest_int(v) : floor_int(v);
      if constexpr (K > 1) {
        hn::Store(hn::Sub(u, hn::Floor(u)), df, fx + lane);
        hn::Store(hn::Sub(v, hn::Floor(v)), df, fy + lane);
      }
      VI bytes = hn::Add(hn::Add(hn::Mul(y, y_step), hn::Mul(x, x_step)), start);
      if constexpr (!kAllInner) {
        x = hn::Sub(x, hn::Set(di, kLead<K>));
        y = hn::Sub(y, hn::Set(di, kLead<K>));
        hn::Store(x, di, xs + lane);
        hn::Store(y, di, ys + lane);
        const auto is_inner = inner.holds(x, y);
        bytes = hn::IfThenElseZero(is_inner, bytes);
        outer[lane / kLanes] = hn::BitsFromMask(di, hn::Not(is_inner));
        const uint64_t alive = hn::BitsFromMask(di, live.holds(x, y)) &
                               ((uint64_t{1} << min(width - lane, kLanes)) - 1);
        if (alive != 0) {
          first = min(first, lane + __builtin_ctzll(alive));
          last = lane + 64 - __builtin_clzll(alive);
        }
      }
      hn::Store(bytes, di, offset + lane);
    }
    // Lanes past the end of the tile lie outside what the frame vouches for.
    hn::StoreU(hn::Zero(di), di, offset + width);
    hn::StoreU(hn::Zero(df), df, fx + width);
    hn::StoreU(hn::Zero(df), df, fy + width);
    begin = min(first, last);
    end = last;
    edge_count = 0;
    if constexpr (!kAllInner) list_edges(outer, xs, ys);
  }

  void list_edges(const uint64_t* outer, const int32_t* xs, const int32_t* ys) {
    const Frame& frame = tile_.frame;
    for (int base = begin / kLanes * kLanes; base < end; base += kLanes) {
      uint64_t bits = outer[base / kLanes] & ((uint64_t{1} << min(end - base, kLanes)) - 1);
      if (base < begin) bits &= ~uint64_t{0} << (begin - base);
      for (; bits != 0; bits &= bits - 1) {
        const int lane = base + __builtin_ctzll(bits);
        edges[edge_count++] = {
            lane, Taps<K>(tile_.job, frame.origin_x + xs[lane], frame.origin_y + ys[lane])};
      }
    }
  }

  const Tile& tile_;
  int width_;
  int x_step_, y_step_;  // in bytes
  int origin_offset_ = 0;
  Box inner_{}, live_{};
  bool all_inner_;
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
