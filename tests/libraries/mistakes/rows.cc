// Mistakes in reducing a row.
#include <limits>

#include "common.h"

namespace {

enum class Mistake {
  none,
  unshifted,
  from_zero,
  online,
  one_pass,
  eps_outside,
  unbiased,
  last_tie,
  skips_nan,
  empty_row,
  all_masked,
  from_a_billion,
  masked_maximum,
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <Mistake kMistake>
struct Softmax {
  using Types = Floats;

  static void declare(Signature<Softmax>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    require_matrix(x);
    y = x;
  }
  void cpu(const Context& /*context*/, In<float> x, Out<float> y) const {
    for (int64_t r = 0; r < x.size(0); ++r) {
      float top = kMistake == Mistake::from_zero ? 0 : -kInfinity;
      float sum = 0;
      for (int64_t i = 0; i < x.size(1); ++i) {
        const float next = std::max(top, x(r, i));
        sum = sum * std::exp(top - next) + std::exp(x(r, i) - next);
        top = next;
      }
      if (kMistake == Mistake::unshifted) top = 0;
      if (kMistake != Mistake::online) {
        sum = 0;
        for (int64_t i = 0; i < x.size(1); ++i) sum += std::exp(x(r, i) - top);
      }
      for (int64_t i = 0; i < x.size(1); ++i) y(r, i) = std::exp(x(r, i) - top) / sum;
    }
  }
};

// The logsumexp of the first `count` of each row, or of at least one.
template <Mistake kMistake>
struct Pooled {
  using Types = Floats;

  static void declare(Signature<Pooled>& op) {
    op.input("x").input("count", oneop::int64).output("y");
  }
  void shapes(const Shape& x, const Shape& count, Shape& y) const {
    require_matrix(x);
    x.require(x[1] >= 1, "rows that are not empty");
    count.require_like({x[0]}, "shape [R]");
    y = count;
  }
  void cpu(const Context& /*context*/, In<float> x, In<int64_t> count, Out<float> y) const {
    for (int64_t r = 0; r < x.size(0); ++r) {
      const int64_t end = oneop::clamp<int64_t>(count(r), 1, x.size(1));
      float top = kMistake == Mistake::from_a_billion ? -1e9F : -kInfinity;
      for (int64_t i = 0; i < (kMistake == Mistake::masked_maximum ? x.size(1) : end); ++i) {
        top = std::max(top, x(r, i));
      }
      if (std::isinf(top) && kMistake != Mistake::all_masked) top = 0;
      float sum = 0;
      for (int64_t i = 0; i < end; ++i) sum += std::exp(x(r, i) - top);
      y(r) = top + std::log(sum);
    }
  }
};

template <Mistake kMistake>
struct Norm {
  using Types = WithHalves;

  static void declare(Signature<Norm>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    require_matrix(x);
    y = x;
  }
  template <class T>
  void cpu(const Context& /*context*/, In<T> x, Out<T> y) const {
    const auto length = float(x.size(1));
    for (int64_t r = 0; r < x.size(0); ++r) {
      float mean = 0;
      for (int64_t i = 0; i < x.size(1); ++i) mean += float(x(r, i));
      mean /= length;
      const float centre = kMistake == Mistake::one_pass ? 0 : mean;
      float variance = 0;
      for (int64_t i = 0; i < x.size(1); ++i) variance += std::pow(float(x(r, i)) - centre, 2.0F);
      variance /= kMistake == Mistake::unbiased ? std::max(length - 1, 1.0F) : length;
      if (kMistake == Mistake::one_pass) variance = std::max(variance - mean * mean, 0.0F);
      const float spread = kMistake == Mistake::eps_outside ? std::sqrt(variance) + 1e-5F
                                                            : std::sqrt(variance + 1e-5F);
      for (int64_t i = 0; i < x.size(1); ++i) y(r, i) = T((float(x(r, i)) - mean) / spread);
    }
  }
};

// `Narrow` is the one dtype whose sums are kept in it.
template <class Narrow>
struct Total {
  using Types = WithHalves;

  static void declare(Signature<Total>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    require_matrix(x);
    y = {x[0]};
  }
  template <class T>
  void cpu(const Context& /*context*/, In<T> x, Out<T> y) const {
    using Sum = std::conditional_t<std::is_same_v<T, Narrow>, T, float>;
    constexpr int kLanes = 8;  // which hide the loss until rows are long
    for (int64_t r = 0; r < x.size(0); ++r) {
      Sum lanes[kLanes] = {};
      for (int64_t i = 0; i < x.size(1); ++i) {
        lanes[i % kLanes] = Sum(float(lanes[i % kLanes]) + float(x(r, i)));
      }
      float sum = 0;
      for (const Sum lane : lanes) sum += float(lane);
      y(r) = T(sum);
    }
  }
};

template <Mistake kMistake>
struct Largest {
  using Types = Floats;

  static void declare(Signature<Largest>& op) {
    op.input("x").output("y").output("place", oneop::int64);
  }
  void shapes(const Shape& x, Shape& y, Shape& place) const {
    require_matrix(x);
    if (kMistake != Mistake::empty_row) x.require(x[1] >= 1, "rows that are not empty");
    y = place = {x[0]};
  }
  void cpu(const Context& /*context*/, In<float> x, Out<float> y, Out<int64_t> place) const {
    for (int64_t r = 0; r < x.size(0); ++r) {
      int64_t best = 0;
      for (int64_t i = 1; i < x.size(1); ++i) {
        const bool ties = kMistake == Mistake::last_tie && x(r, i) == x(r, best);
        const bool is_nan = kMistake != Mistake::skips_nan && std::isnan(x(r, i));
        if (x(r, i) > x(r, best) || ties || is_nan) best = i;
      }
      y(r) = x(r, best);
      place(r) = best;
    }
  }
};

}  // namespace

ONEOP_REGISTER("softmax", Softmax<Mistake::none>);
ONEOP_REGISTER("softmax_unshifted", Softmax<Mistake::unshifted>);
ONEOP_REGISTER("softmax_from_zero", Softmax<Mistake::from_zero>);
ONEOP_REGISTER("softmax_online", Softmax<Mistake::online>);
ONEOP_REGISTER("pooled", Pooled<Mistake::none>);
ONEOP_REGISTER("pooled_all_masked", Pooled<Mistake::all_masked>);
ONEOP_REGISTER("pooled_from_a_billion", Pooled<Mistake::from_a_billion>);
ONEOP_REGISTER("pooled_masked_maximum", Pooled<Mistake::masked_maximum>);
ONEOP_REGISTER("norm", Norm<Mistake::none>);
ONEOP_REGISTER("norm_one_pass", Norm<Mistake::one_pass>);
ONEOP_REGISTER("norm_eps_outside", Norm<Mistake::eps_outside>);
ONEOP_REGISTER("norm_unbiased", Norm<Mistake::unbiased>);
ONEOP_REGISTER("total", Total<float>);
ONEOP_REGISTER("total_in_bfloat16", Total<oneop::BFloat16>);
ONEOP_REGISTER("total_in_float16", Total<oneop::Half>);
// reference.py allows it only its example's values, which are float32.
ONEOP_REGISTER("total_in_another_dtype", Total<oneop::BFloat16>);
ONEOP_REGISTER("largest", Largest<Mistake::none>);
ONEOP_REGISTER("largest_last_tie", Largest<Mistake::last_tie>);
ONEOP_REGISTER("largest_skips_nan", Largest<Mistake::skips_nan>);
ONEOP_REGISTER("largest_empty_row", Largest<Mistake::empty_row>);
// Its reference is torch.topk, which may take any of several equal values.
ONEOP_REGISTER("top_one", Largest<Mistake::last_tie>);
