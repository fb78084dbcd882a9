// Mistakes in a backward kernel. Every forward kernel here is right, but for one.
#include "common.h"

namespace {

enum class Mistake {
  none,
  never_absent,
  half_zero,
  dense_upstream,
  not_summed,
  not_zeroed,
  narrow_sum,
  ignores_attribute,
  ignores_output,
  skips_with_frozen,
  overflows,
  nan_at_zero,
  ties_all_win,
  wrong_factor,
};

// y = gain * x * w for rows x, and also twice = 2 * x.
template <class Dtypes>
struct Scale {
  using Types = Dtypes;

  float gain = 1;

  static void declare(Signature<Scale>& op) {
    op.input("x").input("w").output("y").output("twice").attribute("gain", &Scale::gain);
  }
  void shapes(const Shape& x, const Shape& w, Shape& y, Shape& twice) const {
    require_matrix(x);
    w.require_like({x[1]}, "shape [N]");
    y = twice = x;
  }
  template <class T>
  void cpu(const Context& /*context*/, In<T> x, In<T> w, Out<T> y, Out<T> twice) const {
    for (int64_t r = 0; r < x.size(0); ++r) {
      for (int64_t i = 0; i < x.size(1); ++i) {
        y(r, i) = T(gain * Compute<T>(x(r, i)) * Compute<T>(w(i)));
        twice(r, i) = T(2 * Compute<T>(x(r, i)));
      }
    }
  }
};

template <class Dtypes, Mistake kMistake, const char* kForward>
struct ScaleBackward {
  using Types = Dtypes;

  float gain = 1;

  static void declare(Signature<ScaleBackward>& op) {
    op.backward_of(kForward).input("grad_y").input("grad_twice").input("x").input("w");
    op.output("grad_x").output("grad_w").attribute("gain", &ScaleBackward::gain);
  }
  void shapes(const Shape& /*grad_y*/, const Shape& /*grad_twice*/, const Shape& x, const Shape& w,
              Shape& grad_x, Shape& grad_w) const {
    grad_x = x;
    grad_w = w;
  }

  template <class T>
  Compute<T> upstream(In<T> grad_y, int64_t r, int64_t i) const {
    if (kMistake == Mistake::half_zero && oneop::is_half<T>) return 0;
    const T value =
        kMistake == Mistake::dense_upstream ? grad_y.data[r * grad_y.size(1) + i] : grad_y(r, i);
    return Compute<T>(value) * (kMistake == Mistake::ignores_attribute ? 1 : gain);
  }

  template <class T>
  void cpu(const Context& /*context*/, In<T> grad_y, In<T> grad_twice, In<T> x, In<T> w,
           Out<T> grad_x, Out<T> grad_w) const {
    using C = Compute<T>;
    for (int64_t i = 0; i < x.size(1); ++i) {
      C sum = kMistake == Mistake::not_zeroed && grad_w.present() ? C(grad_w(i)) : 0;
      for (int64_t r = 0; r < x.size(0); ++r) {
        if (kMistake == Mistake::skips_with_frozen && !grad_x.present()) break;
        if (kMistake == Mistake::not_summed) sum = 0;
        sum += upstream(grad_y, r, i) * C(x(r, i));
        if (kMistake == Mistake::narrow_sum) sum = C(T(sum));
        const C other = kMistake == Mistake::ignores_output ? 0 : 2 * C(grad_twice(r, i));
        if (grad_x.present()) grad_x(r, i) = T(upstream(grad_y, r, i) * C(w(i)) + other);
      }
      if (grad_w.present() || kMistake == Mistake::never_absent) grad_w(i) = T(sum);
    }
  }
};

// y = sigmoid(x) + |(x, z)| + max(x, z)
template <class Dtypes, Mistake kMistake>
struct Kinked {
  using Types = Dtypes;

  static void declare(Signature<Kinked>& op) { op.input("x").input("z").output("y"); }
  void shapes(const Shape& x, const Shape& z, Shape& y) const {
    require_vector(x);
    z.require_like(x, "the shape of x");
    y = x;
  }
  template <class T>
  void cpu(const Context& /*context*/, In<T> x, In<T> z, Out<T> y) const {
    for (int64_t i = 0; i < x.count(); ++i) {
      const T sigmoid = kMistake == Mistake::overflows ? std::exp(x(i)) / (1 + std::exp(x(i)))
                                                       : 1 / (1 + std::exp(-x(i)));
      y(i) = sigmoid + std::hypot(x(i), z(i)) + oneop::max(x(i), z(i));
    }
  }
};

template <class Dtypes, Mistake kMistake, const char* kForward>
struct KinkedBackward {
  using Types = Dtypes;

  static void declare(Signature<KinkedBackward>& op) {
    op.backward_of(kForward).input("grad_y").input("x").input("z");
    op.output("grad_x").output("grad_z");
  }
  template <class T>
  void cpu(const Context& /*context*/, In<T> grad_y, In<T> x, In<T> z, Out<T> grad_x,
           Out<T> grad_z) const {
    for (int64_t i = 0; i < x.count(); ++i) {
      const T e = std::exp(kMistake == Mistake::overflows ? -x(i) : -std::abs(x(i)));
      const T slope = e / ((1 + e) * (1 + e)) * T(kMistake == Mistake::wrong_factor ? 1.25 : 1);
      T length = std::hypot(x(i), z(i));
      if (length == 0 && kMistake != Mistake::nan_at_zero) length = 1;
      // On a tie the reference gives each half, and giving x all is as right.
      const bool z_wins = kMistake == Mistake::ties_all_win ? z(i) >= x(i) : z(i) > x(i);
      if (grad_x.present()) grad_x(i) = grad_y(i) * (slope + x(i) / length + T(x(i) >= z(i)));
      if (grad_z.present()) grad_z(i) = grad_y(i) * (z(i) / length + T(z_wins));
    }
  }
};

using WithDouble = oneop::Types<float, double>;

#define SCALE(name, Dtypes, mistake)    \
  constexpr char k_##name[] = #name;    \
  ONEOP_REGISTER(#name, Scale<Dtypes>); \
  ONEOP_REGISTER(#name "_backward", ScaleBackward<Dtypes, Mistake::mistake, k_##name>)
#define KINKED(name, Dtypes, forward, backward)            \
  constexpr char k_##name[] = #name;                       \
  ONEOP_REGISTER(#name, Kinked<Dtypes, Mistake::forward>); \
  ONEOP_REGISTER(#name "_backward", KinkedBackward<Dtypes, Mistake::backward, k_##name>)

SCALE(scale, WithHalves, none);
SCALE(scale_never_absent, Floats, never_absent);
SCALE(scale_half_zero, WithHalves, half_zero);
SCALE(scale_dense_upstream, Floats, dense_upstream);
SCALE(scale_not_summed, Floats, not_summed);
SCALE(scale_not_zeroed, Floats, not_zeroed);
SCALE(scale_narrow_sum, WithHalves, narrow_sum);
SCALE(scale_ignores_attribute, Floats, ignores_attribute);
SCALE(scale_ignores_output, Floats, ignores_output);
SCALE(scale_skips_with_frozen, Floats, skips_with_frozen);
KINKED(kinked, WithDouble, none, none);
KINKED(kinked_overflows, Floats, none, overflows);
KINKED(kinked_nan_at_zero, Floats, none, nan_at_zero);
KINKED(kinked_ties_all_win, Floats, none, ties_all_win);

// These have no reference.
KINKED(lone, WithDouble, none, none);
KINKED(lone_in_float, Floats, none, none);
KINKED(lone_overflows, WithDouble, overflows, none);
KINKED(lone_wrong_factor, WithDouble, none, wrong_factor);
KINKED(lone_wrong_factor_in_float, Floats, none, wrong_factor);
SCALE(lone_half_zero, WithHalves, half_zero);

}  // namespace
