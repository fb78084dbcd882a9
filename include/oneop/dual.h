// Dual numbers: a value with its derivatives, on which op.differentiable() runs element().
#pragma once

#include <oneop/detail/slopes.h>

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
    x.slopes[position] = 1;
    x.depends[position] = 1;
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
    return moves != 0 ? *this : Dual(detail::unbeaten(value, bound.value));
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

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_FUNCTION(name, slope)                                 \
  template <class N, int kInputs>                                   \
  ONEOP_FN Dual<N, kInputs> name(const Dual<N, kInputs>& operand) { \
    const N x = operand.value;                                      \
    const N y = name(x);                                            \
    return operand.through(y, slope);                               \
  }
ONEOP_SLOPES(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION

#define ONEOP_FUNCTION(name)                      \
  template <class T, int N>                       \
  ONEOP_FN Dual<T, N> name(const Dual<T, N>& x) { \
    return name(x.value);                         \
  }
ONEOP_STEP_FUNCTIONS(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION
// NOLINTEND(bugprone-macro-parentheses)

template <class Left, class Right>
ONEOP_FN detail::DualOf<Left, Right> pow(Left base, Right power) {
  using Number = detail::DualOf<Left, Right>;
  const auto a = static_cast<Number>(base), b = static_cast<Number>(power);
  const auto y = oneop::pow(a.value, b.value);
  return Number::of(y, a, detail::pow_by_base(a.value, b.value), b,
                    detail::pow_by_power(a.value, b.value, y));
}

template <class Left, class Right>
ONEOP_FN detail::DualOf<Left, Right> atan2(Left rise, Right run) {
  using Number = detail::DualOf<Left, Right>;
  const auto y = static_cast<Number>(rise), x = static_cast<Number>(run);
  const auto scale = detail::atan2_scale(y.value, x.value);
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
