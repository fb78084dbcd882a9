// Dual numbers: a value with its derivatives, on which op.differentiable() runs element().
#pragma once

#include <oneop/math.h>

namespace oneop {

// It converts from a plain number, but not to a float, which would drop the derivatives.
template <class T, int N>
struct Dual {
  T value;
  // The derivative with respect to each input. Where the value does not depend on an input at all,
  // nothing multiplies that slope, so no infinity can turn it into NaN. It is then -0, which the
  // compiler drops from sums.
  T slopes[N];
  int depends[N];

  ONEOP_FN Dual() : Dual(T(0)) {}

  template <class U, class = std::enable_if_t<std::is_convertible_v<U, T>>>
  ONEOP_FN Dual(U constant) : value(converted(constant)) {
    detail::unrolled<N>([&](int k) { slopes[k] = -T(0), depends[k] = 0; });
  }

  // GCC vectorises no conversion of a bool, as in x * (x > 0), but it does a choice.
  template <class U>
  static ONEOP_FN T converted(U constant) {
    if constexpr (std::is_same_v<U, bool>) return constant ? T(1) : T(0);
    return static_cast<T>(constant);
  }

  // Member by member, since a compiler may leave a copy of the whole struct in memory.
  ONEOP_FN Dual(const Dual& other) { *this = other; }  // NOLINT(*-member-init)
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  ONEOP_FN Dual& operator=(const Dual& other) { return operator= <T>(other); }
  template <class U>
  ONEOP_FN Dual& operator=(const Dual<U, N>& other) {
    value = static_cast<T>(other.value);
    detail::unrolled<N>(
        [&](int k) { slopes[k] = static_cast<T>(other.slopes[k]), depends[k] = other.depends[k]; });
    return *this;
  }

  // Only one direction can be implicit, or `x > 0 ? x : 0.01 * x` would have no type.
  template <class U, std::enable_if_t<(sizeof(U) > sizeof(T)), int> = 0>
  ONEOP_FN Dual(const Dual<U, N>& wider) {  // NOLINT(*-member-init)
    *this = wider;
  }
  template <class U, std::enable_if_t<(sizeof(U) < sizeof(T)), int> = 0>
  ONEOP_FN explicit Dual(const Dual<U, N>& narrower) {  // NOLINT(*-member-init)
    *this = narrower;
  }

  static ONEOP_FN Dual input(T value, int position) {
    Dual x(value);
    x.slopes[position] = 1, x.depends[position] = 1;
    return x;
  }

  // The chain rule: f(this), given f and its derivative at this value.
  ONEOP_FN Dual through(T result, T derivative) const {
    Dual y = *this;
    y.value = result;
    detail::unrolled<N>(
        [&](int k) { y.slopes[k] = depends[k] != 0 ? slopes[k] * derivative : -T(0); });
    return y;
  }

  // A result to which both a and b contribute the slopes that they have.
  static ONEOP_FN Dual joined(T result, const Dual& a, const Dual& b) {
    Dual y(result);
    detail::unrolled<N>([&](int k) {
      y.slopes[k] = a.slopes[k] + b.slopes[k];
      y.depends[k] = a.depends[k] | b.depends[k];
    });
    return y;
  }

  // f(a, b), given f and its two derivatives.
  static ONEOP_FN Dual of(T result, const Dual& a, T by_a, const Dual& b, T by_b) {
    return joined(result, a.through(result, by_a), b.through(result, by_b));
  }

  // This, as the result of min or max. A value that sits on a constant bound is a constant too.
  ONEOP_FN Dual against(const Dual& bound) const {
    int moves = value != bound.value ? 1 : 0;
    detail::unrolled<N>([&](int k) { moves |= bound.depends[k]; });
    return moves != 0 ? *this : Dual(value);
  }

  template <class U, class = std::enable_if_t<std::is_integral_v<U>>>
  ONEOP_FN explicit operator U() const {
    return static_cast<U>(value);
  }

  ONEOP_FN Dual operator+() const { return *this; }
  ONEOP_FN Dual operator-() const { return through(-value, -1); }
};

namespace detail {

template <class T, int N>
inline constexpr bool is_dual<Dual<T, N>> = true;

template <class T, int N>
ONEOP_FN T value_of(const Dual<T, N>& x) {
  return x.value;
}
template <class U>
ONEOP_FN Arithmetic<U> value_of(U constant) {
  return constant;
}

template <class T>
constexpr int kSlopes = 0;
template <class T, int N>
inline constexpr int kSlopes<Dual<T, N>> = N;

// The Dual in which these operands meet. Its precision is that of the same expression on plain
// numbers, so a bare 1.0 widens both passes alike. It is ill-formed if no operand is a Dual.
template <class... Ts>
using DualOf = std::enable_if_t<
    (is_dual<Ts> || ...),
    Dual<std::common_type_t<decltype(value_of(std::declval<Ts>()))...>, (kSlopes<Ts> | ...)>>;

}  // namespace detail

template <class Left, class Right, class Number = detail::DualOf<Left, Right>>
ONEOP_FN Number operator+(const Left& left, const Right& right) {
  const Number a(left), b(right);
  return Number::joined(a.value + b.value, a, b);
}

template <class Left, class Right, class Number = detail::DualOf<Left, Right>>
ONEOP_FN Number operator-(const Left& left, const Right& right) {
  return left + -Number(right);
}

template <class Left, class Right, class Number = detail::DualOf<Left, Right>>
ONEOP_FN Number operator*(const Left& left, const Right& right) {
  const Number a(left), b(right);
  return Number::of(a.value * b.value, a, b.value, b, a.value);
}

template <class Left, class Right, class Number = detail::DualOf<Left, Right>>
ONEOP_FN Number operator/(const Left& left, const Right& right) {
  const Number a(left), b(right);
  const auto reciprocal = 1 / b.value;
  return Number::of(a.value / b.value, a, reciprocal, b, -(a.value * reciprocal) * reciprocal);
}

#define ONEOP_COMPOUND(op)                                                    \
  template <class T, int N, class Right>                                      \
  ONEOP_FN Dual<T, N>& operator op## = (Dual<T, N> & x, const Right& right) { \
    return x = x op right;                                                    \
  }
ONEOP_COMPOUND(+)
ONEOP_COMPOUND(-)
ONEOP_COMPOUND(*)
ONEOP_COMPOUND(/)
#undef ONEOP_COMPOUND

#define ONEOP_COMPARE(op)                                                 \
  template <class Left, class Right, class = detail::DualOf<Left, Right>> \
  ONEOP_FN bool operator op(const Left& a, const Right& b) {              \
    return detail::value_of(a) op detail::value_of(b);                    \
  }
ONEOP_COMPARE(==)
ONEOP_COMPARE(!=)
ONEOP_COMPARE(<)
ONEOP_COMPARE(<=)
ONEOP_COMPARE(>)
ONEOP_COMPARE(>=)
#undef ONEOP_COMPARE

// Each function's derivative, in terms of its argument x and its result y.
#define ONEOP_DERIVATIVE(name, derivative)              \
  template <class T, int N>                             \
  ONEOP_FN Dual<T, N> name(const Dual<T, N>& operand) { \
    const T x = operand.value;                          \
    const T y = oneop::name(x);                         \
    return operand.through(y, derivative);              \
  }
ONEOP_DERIVATIVE(abs, T(x > 0 ? 1 : 0) - T(x < 0 ? 1 : 0))
ONEOP_DERIVATIVE(sqrt, T(0.5) / y)
ONEOP_DERIVATIVE(rsqrt, T(-0.5) * y * y * y)
ONEOP_DERIVATIVE(exp, y)
ONEOP_DERIVATIVE(exp2, y* T(0.6931471805599453))
ONEOP_DERIVATIVE(expm1, y + 1)
ONEOP_DERIVATIVE(log, 1 / x)
ONEOP_DERIVATIVE(log2, T(1.4426950408889634) / x)
ONEOP_DERIVATIVE(log1p, 1 / (1 + x))
ONEOP_DERIVATIVE(sin, oneop::cos(x))
ONEOP_DERIVATIVE(cos, -oneop::sin(x))
ONEOP_DERIVATIVE(tanh, 1 - y * y)
ONEOP_DERIVATIVE(erf, T(1.1283791670955126) * oneop::exp(-x * x))
ONEOP_DERIVATIVE(sigmoid, y * (1 - y))
ONEOP_DERIVATIVE(softplus, oneop::sigmoid(x))
#undef ONEOP_DERIVATIVE

template <class T, int N>
ONEOP_FN Dual<T, N> floor(const Dual<T, N>& x) {
  return std::floor(x.value);
}
template <class T, int N>
ONEOP_FN Dual<T, N> ceil(const Dual<T, N>& x) {
  return std::ceil(x.value);
}

template <class T, int N>
ONEOP_FN Dual<T, N> round(const Dual<T, N>& x) {
  return oneop::round(x.value);
}

// As in PyTorch, a power of 0 has no slope in its base, and a base of 0 none in its power.
template <class Left, class Right>
ONEOP_FN detail::DualOf<Left, Right> pow(Left base, Right power) {
  using Number = detail::DualOf<Left, Right>;
  const auto a = static_cast<Number>(base), b = static_cast<Number>(power);
  const auto y = oneop::pow(a.value, b.value);
  const auto by_base = b.value * oneop::pow(a.value, b.value == 0 ? 0 : b.value - 1);
  return Number::of(y, a, by_base, b, y * oneop::log(a.value == 0 && b.value >= 0 ? 1 : a.value));
}

template <class Left, class Right>
ONEOP_FN detail::DualOf<Left, Right> atan2(Left rise, Right run) {
  using Number = detail::DualOf<Left, Right>;
  const auto y = static_cast<Number>(rise), x = static_cast<Number>(run);
  const auto square = x.value * x.value + y.value * y.value;
  const auto scale = square == 0 ? 0 : 1 / square;
  return Number::of(oneop::atan2(y.value, x.value), y, x.value * scale, x, -y.value * scale);
}

template <class Left, class Right, class C>
ONEOP_FN detail::DualOf<Left, Right, C> fma(Left a, Right b, C c) {
  using Number = detail::DualOf<Left, Right, C>;
  return Number::joined(oneop::fma(Number(a).value, Number(b).value, Number(c).value),
                        Number(a) * Number(b), Number(c));
}

}  // namespace oneop

// Without this, a dual's epsilon() and infinity() would be 0.
template <class T, int N>
struct std::numeric_limits<oneop::Dual<T, N>> : std::numeric_limits<T> {};
