// Functions of one element that work on the CPU and the GPU.
//
// On the CPU, a toolkit loop over any of them vectorises for float and the half types. Doubles go
// to the C library, as do sin, cos and fma on a processor with no fused multiply-add. On the GPU
// they are CUDA's own. The CPU's errors, in units of a float's last place, are within:
//
//   0.5   sqrt, fma
//   1.5   rsqrt, exp, exp2
//   2.5   log, log1p, sin, cos, pow
//   3.5   expm1, log2, erf, tanh, sigmoid, softplus, atan2
//
// Those hold for subnormal numbers and for any angle. NaN, infinities and zeros give what C's do.
#pragma once

#include <oneop/atomic.h>
#include <oneop/detail/elementary.h>
#include <oneop/dtype.h>

#include <cmath>
#include <limits>

namespace oneop {

using std::abs;
using std::ceil;
using std::floor;
using std::sqrt;

struct DiffersBetweenLanes;
struct DependsOnInputs;
struct HasTangent;

namespace detail {

// Whether an X has a value for each lane. varying.h has these functions for those.
template <class X>
constexpr bool varies = std::is_base_of_v<DiffersBetweenLanes, X>;

// Whether an X belongs to a derived backward kernel, and whether to any derived `at` or `row`.
// Those too have these functions elsewhere.
template <class X>
constexpr bool is_traced = std::is_base_of_v<DependsOnInputs, X>;
template <class X>
constexpr bool has_tangent = std::is_base_of_v<HasTangent, X>;
template <class X>
constexpr bool has_derivatives = is_traced<X> || has_tangent<X>;

// Calls fn(0) to fn(N - 1). Unlike a loop, it gives constant subscripts before the compiler decides
// which arrays can live in registers.
template <int N, class Fn>
ONEOP_FN void unrolled([[maybe_unused]] const Fn& fn) {
  if constexpr (N > 0) {
    unrolled<N - 1>(fn);
    fn(N - 1);
  }
}

// The number that a T converts to. It is ill-formed if there is none.
template <class T, class Promoted = decltype(+std::declval<T>())>
using Arithmetic = std::enable_if_t<std::is_arithmetic_v<Promoted>, Promoted>;

// The type in which a function of such arguments computes. Integers alone give double.
template <class... Ts>
using Real = std::conditional_t<std::is_integral_v<std::common_type_t<Arithmetic<Ts>...>>, double,
                                std::common_type_t<Arithmetic<Ts>...>>;

// The functions in their library forms.
namespace library {
using std::atan2, std::cos, std::erf, std::exp, std::exp2, std::expm1, std::log, std::log1p,
    std::log2, std::pow, std::sin, std::tanh;

template <class T>
ONEOP_FN T sigmoid(T x) {
  const T small = exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}
template <class T>
ONEOP_FN T softplus(T x) {
  return (x < 0 ? 0 : x) + log1p(exp(-std::abs(x)));
}
}  // namespace library

#ifdef __CUDA_ARCH__
namespace of_floats = library;
#else
namespace of_floats = elementary;
#endif

}  // namespace detail

#define ONEOP_UNARY(name)                                     \
  template <class T, class Result = detail::Real<T>>          \
  ONEOP_FN Result name(T x) {                                 \
    if constexpr (std::is_same_v<Result, float>) {            \
      return detail::of_floats::name(static_cast<Result>(x)); \
    } else {                                                  \
      return detail::library::name(static_cast<Result>(x));   \
    }                                                         \
  }
// sigmoid is 1 / (1 + e^-x), and softplus is log(1 + e^x) with no overflow.
// clang-format off
#define ONEOP_UNARY_FUNCTIONS(X) \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log1p) X(sin) X(cos) X(tanh) X(erf) X(sigmoid) X(softplus)
// clang-format on
ONEOP_UNARY_FUNCTIONS(ONEOP_UNARY)
#undef ONEOP_UNARY

#define ONEOP_BINARY(name)                                                            \
  template <class Left, class Right, class Result = detail::Real<Left, Right>>        \
  ONEOP_FN Result name(Left a, Right b) {                                             \
    if constexpr (std::is_same_v<Result, float>) {                                    \
      return detail::of_floats::name(static_cast<Result>(a), static_cast<Result>(b)); \
    } else {                                                                          \
      return detail::library::name(static_cast<Result>(a), static_cast<Result>(b));   \
    }                                                                                 \
  }
ONEOP_BINARY(pow)
ONEOP_BINARY(atan2)
#undef ONEOP_BINARY

// 1 / sqrt(x).
template <class T, class Result = detail::Real<T>>
ONEOP_FN Result rsqrt(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Result, float>) return ::rsqrtf(x);
#endif
  return 1 / std::sqrt(static_cast<Result>(x));
}

// The nearest whole number, and from half way the even one, as in PyTorch and NumPy but not in C.
template <class T, class Result = detail::Real<T>>
ONEOP_FN Result round(T x) {
  return std::rint(static_cast<Result>(x));
}

// a * b + c, rounded once. On the CPU, no product that you write is fused unless you call this.
template <class Left, class Right, class C, class Result = detail::Real<Left, Right, C>>
ONEOP_FN Result fma(Left a, Right b, C c) {
  return std::fma(static_cast<Result>(a), static_cast<Result>(b), static_cast<Result>(c));
}

namespace detail {
template <class T>
constexpr bool is_dual = false;

// What min and max give when `b` has not beaten `a`.
template <class T>
ONEOP_FN constexpr T unbeaten(const T& a, [[maybe_unused]] const T& b) {
  if constexpr (is_dual<T>) {
    return a.against(b);
  } else {
    return a;
  }
}
}  // namespace detail

// Both return `a` when the operands are equal, or either is NaN.
template <class T, std::enable_if_t<!detail::varies<T> && !detail::has_derivatives<T>, int> = 0>
ONEOP_FN constexpr T min(T a, T b) {
  return b < a ? b : detail::unbeaten(a, b);
}
template <class T, std::enable_if_t<!detail::varies<T> && !detail::has_derivatives<T>, int> = 0>
ONEOP_FN constexpr T max(T a, T b) {
  return a < b ? b : detail::unbeaten(a, b);
}

template <class T>
ONEOP_FN constexpr auto clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

namespace detail {
// The type of a + b, if the operands differ and it has fractions.
template <class Left, class Right,
          class Sum = decltype(std::declval<Left>() + std::declval<Right>())>
using Mixed = std::enable_if_t<!std::is_same_v<Left, Right> && !has_derivatives<Sum> &&
                                   std::numeric_limits<Sum>::is_iec559,
                               Sum>;
}  // namespace detail

// For max(x, 0) and the like. The empty pack leaves a call such as max<float>(...) to those above.
template <int..., class Left, class Right, class Result = detail::Mixed<Left, Right>>
ONEOP_FN constexpr Result min(Left a, Right b) {
  return min<Result>(static_cast<Result>(a), static_cast<Result>(b));
}
template <int..., class Left, class Right, class Result = detail::Mixed<Left, Right>>
ONEOP_FN constexpr Result max(Left a, Right b) {
  return max<Result>(static_cast<Result>(a), static_cast<Result>(b));
}
template <int..., class T, class Low, class High,
          class = std::enable_if_t<!std::is_same_v<T, Low> || !std::is_same_v<T, High>>>
ONEOP_FN constexpr auto clamp(T x, Low low, High high) {
  return min(max(x, low), high);
}

template <class T>
ONEOP_FN auto is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class T>
ONEOP_FN auto is_finite(T x) {
  return x - x == 0;  // NOLINT(misc-redundant-expression): NaN for infinity and NaN
}

// For a count that is not negative and a positive step.
ONEOP_FN constexpr int64_t ceil_div(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

}  // namespace oneop
