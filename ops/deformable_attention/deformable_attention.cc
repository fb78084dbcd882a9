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
ONEOP_FN void for_each_sample(int64_t b, int64_t q, int64_t h, const Layout& value,
                              const Tensor& sizes, const Tensor& locations, const Fn& fn,
                              const Miss& miss) {
  for (int64_t level = 0, start = 0; level < locations.shape[3]; ++level) {
    const auto height = sizes.get<int64_t>(level, 0), width = sizes.get<int64_t>(level, 1);
    if (height <= 0 || width <= 0) continue;
    if (double(height) * double(width) > double(value.shape[1] - start)) return;
    for (int64_t point = 0; point < locations.shape[4]; ++point) {
      const C x = locations.get<C>(b, q, h, level, point, 0) * C(width) - C(0.5);
      const C y = locations.get<C>(b, q, h, level, point, 1) * C(height) - C(0.5);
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
  static void declare(Signature<DeformableAttention>& op) {
    op.input("value").shape("B S H D").contiguous().input("spatial_shapes", kSizeType).shape("L 2");
    op.input("sampling_locations", kLocationType).shape("B Q H L P 2");
    op.input("attention_weights", kWeightType).shape("B Q H L P");
    op.output("y").shape("B Q H*D").batch("B Q H").over("B Q H D");
    op.doc(
        "Multi-scale deformable attention. `value` is [B, S, H, D], `spatial_shapes` [L, 2],\n"
        "`sampling_locations` [B, Q, H, L, P, 2] and `attention_weights` [B, Q, H, L, P].\n"
        "Returns [B, Q, H * D].");
  }

  bool cpu(const Context&, Tensor value, Tensor sizes, Tensor, Tensor, Tensor) const {
    return check_levels(value, sizes), false;
  }

  template <class T, class Lane, class C = Compute<T>>
  ONEOP_FN void at(int64_t b, int64_t q, int64_t h, Lane d, In<T> value, Tensor sizes,
                   Tensor locations, Tensor weights, Out<T> y) const {
    Varying<T, Lane> total = 0;
    C missed = 0;  // or NaN
    const auto add = [&](const Sample<C>& sample) {
      const C weight = weights.get<C>(b, q, h, sample.level, sample.point);
      sample.taps(
          [&](int64_t pixel, C share, C, C) { total += weight * share * value(b, pixel, h, d); });
    };
    const auto miss = [&](int64_t level, int64_t point, C sampled) {
      missed += weights.get<C>(b, q, h, level, point) * sampled;
    };
    for_each_sample<C>(b, q, h, value, sizes, locations, add, miss);
    y(b, q, h * value.size(3) + d) = total + missed;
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
    for_each_sample<C>(b, q, h, value, sizes, locations, differentiate, miss);
  }
};

ONEOP_REGISTER("deformable_attention", DeformableAttention);
ONEOP_REGISTER("deformable_attention_backward", DeformableAttentionBackward);

}  // namespace oneop::ops
