// Multi-scale deformable attention: each head of a query adds up bilinear samples of its channels.
#include <oneop/oneop.h>

namespace oneop::ops {

// The pixels around one sampling point.
template <class C>
struct Sample {
  int64_t level, point, start, height, width, top, left;
  C down, right;  // how far the point is from the top left pixel

  // Calls fn(pixel, share, slope_x, slope_y) for those that lie inside the level.
  template <class Fn>
  ONEOP_FN void taps(const Fn& fn) const {
    const int64_t pixel = start + top * width + left;
    const bool upper = top >= 0, lower = top + 1 < height;
    const bool near = left >= 0, far = left + 1 < width;
    if (upper && near) fn(pixel, (1 - down) * (1 - right), down - 1, right - 1);
    if (upper && far) fn(pixel + 1, (1 - down) * right, 1 - down, -right);
    if (lower && near) fn(pixel + width, down * (1 - right), -down, 1 - right);
    if (lower && far) fn(pixel + width + 1, down * right, down, right);
  }
};

// Calls fn(sample) for each point of one head of one query that touches its level. For any other it
// calls miss(level, point, sampled), where `sampled` is NaN for a NaN location, and otherwise 0.
template <class C, class Fn, class Miss>
ONEOP_FN void for_each_sample(const Index& i, const Layout& value, const Tensor& sizes,
                              const Tensor& locations, const Fn& fn, const Miss& miss) {
  for (int64_t level = 0, start = 0; level < locations.shape[3]; ++level) {
    const auto height = sizes.get<int64_t>(level, 0), width = sizes.get<int64_t>(level, 1);
    if (height <= 0 || width <= 0) continue;
    if (double(height) * double(width) > double(value.shape[1] - start)) return;
    for (int64_t point = 0; point < locations.shape[4]; ++point) {
      const C x = locations.get<C>(i[0], i[1], i[2], level, point, 0) * C(width) - C(0.5);
      const C y = locations.get<C>(i[0], i[1], i[2], level, point, 1) * C(height) - C(0.5);
      if (!(x >= -1 && y >= -1 && x < C(width) && y < C(height))) {
        miss(level, point, x != x ? x : y != y ? y : C(0));
        continue;
      }
      const C top = floor(y), left = floor(x);
      fn(Sample<C>{level, point, start, height, width, int64_t(top), int64_t(left), y - top,
                   x - left});
    }
    start += height * width;
  }
}

// A GPU cannot refuse these without waiting, so for_each_sample() skips such levels.
inline void check_levels(const Layout& value, const Tensor& sizes) {
  double pixels = 0;
  for (int64_t level = 0; level < sizes.shape[0]; ++level) {
    const auto height = sizes.get<int64_t>(level, 0), width = sizes.get<int64_t>(level, 1);
    pixels += double(height) * double(width);
    if (height >= 0 && width >= 0 && pixels <= double(value.shape[1])) continue;
    reject("spatial_shapes",
           text("sizes from 0 that add up to at most ", value.shape[1], " pixels"), height, " by ",
           width, " for level ", level);
  }
}

constexpr TypeVariable kSizeType = Types<int32_t, int64_t>::named("S");
constexpr TypeVariable kLocationType = Floating::named("L"), kWeightType = Floating::named("W");

struct DeformableAttention {
  static constexpr int kInnerRank = 3;

  static void declare(Signature<DeformableAttention>& op) {
    op.input("value").contiguous().batch_axes("b_h").input("spatial_shapes", kSizeType);
    op.input("sampling_locations", kLocationType).batch_axes("bqh").indexes();
    op.input("attention_weights", kWeightType).batch_axes("bqh").output("y").batch_axes("bqh");
    op.doc(
        "Multi-scale deformable attention. `value` is [B, S, H, D], `spatial_shapes` [L, 2],\n"
        "`sampling_locations` [B, Q, H, L, P, 2] and `attention_weights` [B, Q, H, L, P].\n"
        "Returns [B, Q, H * D].");
  }

  void shapes(const Shape& value, const Shape& sizes, const Shape& locations, const Shape& weights,
              Shape& y) const {
    value.require(value.rank() == 4, "shape [B, S, H, D]");
    sizes.require(sizes.rank() == 2, "shape [L, 2]");
    sizes.require(sizes[1] == 2, "shape [L, 2]");
    locations.require(locations.rank() == 6, "shape [B, Q, H, L, P, 2]");
    const Extent queries = locations[1], points = locations[4];
    locations.require_like({value[0], queries, value[2], sizes[0], points, 2},
                           "shape [B, Q, H, L, P, 2] for a value of [B, S, H, D] and L levels");
    weights.require_like({value[0], queries, value[2], sizes[0], points},
                         "the shape of sampling_locations without its last axis");
    y = {value[0], queries, value[2] * value[3]};
  }

  bool cpu(const Context&, Tensor value, Tensor sizes, Tensor, Tensor, Tensor) const {
    return check_levels(value, sizes), false;
  }

  template <class T, class C = Compute<T>>
  ONEOP_FN void at(const Lanes& lanes, In<T> value, Tensor sizes, Tensor locations, Tensor weights,
                   Out<T> y) const {
    const Index& i = lanes.index;
    lanes.split(value.shape[3], [&](int64_t first, int count) {
      PerLane<C> sum{};
      C missed = 0;  // or NaN
      const auto add = [&](const Sample<C>& sample) {
        const C weight = weights.get<C>(i[0], i[1], i[2], sample.level, sample.point);
        sample.taps([&](int64_t pixel, C share, C, C) {
          const T* channels = &value(i[0], pixel, i[2], first);
          lanes.each(count, [&](int lane) { sum[lane] += weight * share * channels[lane]; });
        });
      };
      const auto miss = [&](int64_t level, int64_t point, C sampled) {
        missed += weights.get<C>(i[0], i[1], i[2], level, point) * sampled;
      };
      for_each_sample<C>(i, value, sizes, locations, add, miss);
      T* result = &y(i[0], i[1], i[2] * value.shape[3] + first);
      lanes.each(count, [&](int lane) { result[lane] = sum[lane] + missed; });
    });
  }
};

struct DeformableAttentionBackward {
  static constexpr int kInnerRank = 3;

  static void declare(Signature<DeformableAttentionBackward>& op) {
    op.backward_of("deformable_attention").input("grad_y").contiguous();
    op.input("value").contiguous().input("spatial_shapes", kSizeType);
    op.input("sampling_locations", kLocationType).indexes().input("attention_weights", kWeightType);
    op.output("grad_value").output("grad_sampling_locations", kLocationType).zeroed();
    op.output("grad_attention_weights", kWeightType).zeroed();
  }

  void shapes(const Shape& grad_y, const Shape& value, const Shape& sizes, const Shape& locations,
              const Shape& weights, Shape& grad_value, Shape& grad_locations,
              Shape& grad_weights) const {
    DeformableAttention{}.shapes(value, sizes, locations, weights, grad_value);
    grad_y.require_like(grad_value, "the shape of the output");
    grad_value = value, grad_locations = locations, grad_weights = weights;
  }

  template <class T, class C = Compute<T>>
  ONEOP_FN void at(const Lanes& lanes, In<T> grad_y, In<T> value, Tensor sizes, Tensor locations,
                   Tensor weights, SumOut<T> grad_value, Tensor grad_locations,
                   Tensor grad_weights) const {
    const int64_t b = lanes.index[0], q = lanes.index[1], h = lanes.index[2];
    const auto store = [&](int64_t level, int64_t point, C by_weight, C by_x, C by_y) {
      lanes.once([&] {
        if (grad_weights.present()) grad_weights.set(by_weight, b, q, h, level, point);
        if (!grad_locations.present()) return;
        grad_locations.set(by_x, b, q, h, level, point, 0);
        grad_locations.set(by_y, b, q, h, level, point, 1);
      });
    };
    const auto differentiate = [&](const Sample<C>& sample) {
      const int64_t level = sample.level, point = sample.point;
      const C weight = weights.get<C>(b, q, h, level, point);
      PerLane<C> by_weight{}, by_x{}, by_y{};
      lanes.split(value.shape[3], [&](int64_t first, int count) {
        const T* upstream = &grad_y(b, q, h * value.shape[3] + first);
        sample.taps([&](int64_t pixel, C share, C slope_x, C slope_y) {
          const T* channels = &value(b, pixel, h, first);
          lanes.each(count, [&](int lane) {
            const C product = upstream[lane] * channels[lane];
            by_weight[lane] += share * product;
            by_x[lane] += slope_x * product, by_y[lane] += slope_y * product;
          });
          if (!grad_value.present()) return;
          const auto target = grad_value(b, pixel, h, first);
          lanes.each(count, [&](int lane) { target[lane] += weight * share * upstream[lane]; });
        });
      });
      const C total = lanes.sum(by_weight), x = lanes.sum(by_x), y = lanes.sum(by_y);
      store(level, point, total, weight * x * C(sample.width), weight * y * C(sample.height));
    };
    const auto miss = [&](int64_t level, int64_t point, C sampled) {
      if (sampled != 0) store(level, point, sampled, sampled, sampled);
    };
    for_each_sample<C>(lanes.index, value, sizes, locations, differentiate, miss);
  }
};

ONEOP_REGISTER("deformable_attention", DeformableAttention);
ONEOP_REGISTER("deformable_attention_backward", DeformableAttentionBackward);

}  // namespace oneop::ops
