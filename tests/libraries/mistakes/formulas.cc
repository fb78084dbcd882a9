// Mistakes in a formula of two numbers, which only some values show.
#include "common.h"

namespace {

template <class T, T (*kFormula)(T, T, float)>
struct Formula {
  using Types = oneop::Types<T>;

  float limit = 0.75F;

  static void declare(Signature<Formula>& op) {
    op.input("x").input("z").output("y").attribute("limit", &Formula::limit);
  }
  void shapes(const Shape& x, const Shape& z, Shape& y) const {
    require_vector(x);
    z.require_like(x, "the shape of x");
    y = x;
  }
  void cpu(const Context& /*context*/, In<T> x, In<T> z, Out<T> y) const {
    for (int64_t i = 0; i < y.count(); ++i) y(i) = kFormula(x(i), z(i), limit);
  }
};

#define FORMULA(name, T, expression)                                                     \
  T name(T x, [[maybe_unused]] T z, [[maybe_unused]] float limit) { return expression; } \
  ONEOP_REGISTER(#name, Formula<T, name>)

FORMULA(tanh_overflows, float, std::expm1(2 * x) / (std::exp(2 * x) + 1));
FORMULA(softplus_overflows, float, std::log1p(std::exp(x)));
FORMULA(log1p_cancels, float, std::log(1 + x * x) + std::log(1 + std::abs(x)));
FORMULA(hypot_overflows, float, std::sqrt(x* x + z * z));
FORMULA(relu_hides_nan, float, x > 0 ? x : 0);
FORMULA(mask_leaks_nan, float, float(z > 0) * x);
FORMULA(sign_of_zero, float, x >= 0 ? 1.0F : x < 0 ? -1.0F : 0.0F);
FORMULA(sinc_at_zero, float, std::sin(x) / x);
FORMULA(round_half_away, float, std::round(x));
FORMULA(scaled_half_away, float, std::round(x / (limit * limit)));
FORMULA(floor_truncates, float, std::trunc(x));
FORMULA(floor_through_int, float, std::isfinite(x) ? float(int32_t(int64_t(std::floor(x)))) : x);
FORMULA(threshold_takes_bound, float, x < limit ? 0 : x);
FORMULA(threshold_ignores_attribute, float, x <= 0.75F ? 0 : x);
FORMULA(tenth_in_float, double, x * 0.1F);
FORMULA(third_truncates, int32_t, x / 3);
FORMULA(third_through_float, int32_t, int32_t(std::floor(float(x) / 3)));
FORMULA(quotient_by_zero, int32_t, int32_t(int64_t(x) / z));
FORMULA(brighten_wraps, uint8_t, uint8_t(x + z));
// reference.py gives it two examples of one shape, and only the first shows the mistake.
FORMULA(one_wrong_value, float, x == 123.25F ? 0 : x);

// These are right, though their arithmetic is not their references'.
FORMULA(steep, float, std::sin(x * (1 / limit) * 100));
FORMULA(cancelling, float, x* x - 2 * x * z + z * z);
FORMULA(stepped, float, std::floor(x * 0.25F + z * 0.25F));
FORMULA(stable_softplus, double, x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x)));
FORMULA(midpoint, uint8_t, uint8_t((x + z) / 2));
FORMULA(quick_log, float, x > 0 ? std::log(x) : -1000);

}  // namespace
