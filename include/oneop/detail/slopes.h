// The derivatives of math.h's functions, for dual numbers and for traced values alike.
#pragma once

#include <oneop/varying.h>

// X(name, slope) for each function of one argument. The slope is in terms of the argument x, the
// result y, and their number type N.
// clang-format off
#define ONEOP_SLOPES(X)                                      \
  X(abs, where(x > 0, N(1), N(0)) - where(x < 0, N(1), N(0))) \
  X(sqrt, N(0.5) / y)                                        \
  X(rsqrt, N(-0.5) * y * y * y)                              \
  X(exp, y)                                                  \
  X(exp2, y * N(0.6931471805599453))                         \
  X(expm1, y + 1)                                            \
  X(log, 1 / x)                                              \
  X(log2, N(1.4426950408889634) / x)                         \
  X(log1p, 1 / (1 + x))                                      \
  X(sin, cos(x))                                             \
  X(cos, -sin(x))                                            \
  X(tanh, 1 - y * y)                                         \
  X(erf, N(1.1283791670955126) * exp(-x * x))                \
  X(sigmoid, y * (1 - y))                                    \
  X(softplus, sigmoid(x))
// clang-format on

// X(name) for each function whose slope is 0 wherever it has one.
#define ONEOP_STEP_FUNCTIONS(X) X(floor) X(ceil) X(round)

namespace oneop::detail {

// As in PyTorch, a power of 0 has no slope in its base, and a base of 0 none in its power.
template <class Base, class Power>
ONEOP_FN auto pow_by_base(const Base& base, const Power& power) {
  const auto overflows = (power == 0) & !(abs(base) >= 1e-30F);  // && may not vectorise
  return power * pow(base, where(overflows, 0, power - 1));
}
template <class Base, class Power, class Result>
ONEOP_FN auto pow_by_power(const Base& base, const Power& power, const Result& result) {
  return result * log(where(base == 0 && power >= 0, 1, base));
}

// The slopes of atan2 are run and -rise times this.
template <class Rise, class Run>
ONEOP_FN auto atan2_scale(const Rise& rise, const Run& run) {
  const auto square = run * run + rise * rise;
  return where(square == 0, 0, 1 / square);
}

}  // namespace oneop::detail
