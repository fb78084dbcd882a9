// Multi-scale deformable attention: each head of a query adds up bilinear samples of its channels.
#include <oneop/oneop.h>

namespace oneop::ops {

// A GPU cannot refuse these without waiting, so the kernel skips such levels.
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
  static constexpr int kResidentBlocks = 4;  // a GPU needs many threads to hide these reads

  static void declare(Signature<DeformableAttention>& op) {
    op.input("value").shape("B S H D").contiguous().input("spatial_shapes", kSizeType).shape("L 2");
    op.input("sampling_locations", kLocationType).shape("B Q H L P 2");
    op.input("attention_weights", kWeightType).shape("B Q H L P");
    op.output("y").shape("B Q H*D").batch("B Q H").over("B Q H D").apart("D").differentiable();
    op.doc(
        "Multi-scale deformable attention. `value` is [B, S, H, D], `spatial_shapes` [L, 2],\n"
        "`sampling_locations` [B, Q, H, L, P, 2] and `attention_weights` [B, Q, H, L, P].\n"
        "Returns [B, Q, H * D].");
  }

  bool cpu(const Context&, Tensor value, Tensor sizes, Tensor, Tensor, Tensor) const {
    check_levels(value, sizes);
    return false;  // so at() runs
  }

  template <class T, class Lane, class Any = Tracked<Tensor, T>, class C = Compute<T>>
  ONEOP_FN void at(int64_t b, int64_t q, int64_t h, Lane d, In<T> value, Tensor sizes,
                   Any locations, Any weights, Out<T> y) const {
    Varying<T, Lane> total = 0;
    for (int64_t level = 0, start = 0; level < locations.size(3); ++level) {
      const auto height = sizes.get<int64_t>(level, 0), width = sizes.get<int64_t>(level, 1);
      if (height <= 0 || width <= 0) continue;
      if (double(height) * double(width) > double(value.size(1) - start)) break;
      for (int64_t point = 0; point < locations.size(4); ++point) {
        const auto weight = weights.template get<C>(b, q, h, level, point);
        const auto u = locations.template get<C>(b, q, h, level, point, 0) * width - 0.5F;
        const auto v = locations.template get<C>(b, q, h, level, point, 1) * height - 0.5F;
        if (!(u >= -1 && v >= -1 && u < width && v < height)) {
          // A NaN reaches the result and the gradients, as it does in grid_sample.
          if (is_nan(u) || is_nan(v)) total += weight * (u + v) * NAN;
          if (!is_finite(weight)) total += NAN;
          continue;
        }
        const auto top = floor(v), left = floor(u);
        const auto down = v - top, right = u - left;
        const auto i = int64_t(top), j = int64_t(left);
        const auto add = [&](int64_t row, int64_t column, const auto& share) {
          if (row < 0 || row >= height || column < 0 || column >= width) return;
          total += weight * share * value(b, start + row * width + column, h, d);
        };
        add(i, j, (1 - down) * (1 - right));
        add(i, j + 1, (1 - down) * right);
        add(i + 1, j, down * (1 - right));
        add(i + 1, j + 1, down * right);
      }
      start += height * width;
    }
    y(b, q, h * value.size(3) + d) = total;
  }
};

ONEOP_REGISTER("deformable_attention", DeformableAttention);

}  // namespace oneop::ops
