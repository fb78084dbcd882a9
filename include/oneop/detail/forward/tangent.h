// The values of a tangent kernel, which is the forward kernel run with a slope beside each value.
//
// Both parts may be traced. The backward kernel that is then derived gives second derivatives.
#pragma once

#include <oneop/detail/steps.h>

namespace oneop {

// The base of such values. It lets a call such as exp(x) find oneop's functions.
struct HasTangent {};

namespace detail {

// The two parts of any value. A plain one has a slope of 0.
template <class X>
ONEOP_FN const auto& primal(const X& x) {
  if constexpr (has_tangent<X>) {
    return x.value;
  } else {
    return x;
  }
}
template <class X>
ONEOP_FN decltype(auto) slope_of(const X& x) {
  if constexpr (has_tangent<X>) {
    return (x.slope);
  } else if constexpr (varies<X>) {
    Pack<float, typename X::Target> zero;
    zero.live = x.live;
    return zero;
  } else {
    return 0.0F;
  }
}

// With two variables for its parts, it is a variable, and what a tangent kernel's T is.
template <class V, class D>
struct Tangent : HasTangent {
  V value;
  D slope;

  ONEOP_FN Tangent() : value(0), slope(0) {}
  ONEOP_FN Tangent(const V& result, const D& change) : value(result), slope(change) {}
  template <class X, class = ValueOf<X>>
  ONEOP_FN Tangent(const X& x) : value(primal(x)), slope(slope_of(x)) {}

  ONEOP_FN explicit operator int() const { return cast<int>(value); }
  ONEOP_FN explicit operator int64_t() const { return cast<int64_t>(value); }

  template <class X>
  ONEOP_FN Tangent& operator+=(const X& term) {
    value += primal(term);
    if constexpr (has_tangent<X>) slope += term.slope;
    return *this;
  }
  template <class X>
  ONEOP_FN Tangent& operator-=(const X& term) {
    return *this += -term;
  }
  // The backward kernel has refused any other.
  template <class X, class = NumberOf<X>>
  ONEOP_FN Tangent& operator=(const X& constant) {
    value = constant;
    slope = 0;
    return *this;
  }
};

template <class X, std::enable_if_t<has_tangent<X>, char> = 0>
ONEOP_FN auto value_of(const X& x) {
  return value_of(x.value);
}

// A variable gives its value.
template <class V, class D>
ONEOP_FN auto tangent(const V& value, const D& slope) {
  return Tangent<std::decay_t<decltype(+value)>, std::decay_t<decltype(+slope)>>(+value, +slope);
}

template <class V, class D>
struct Accumulator<Tangent<V, D>> {
  using Part = typename Accumulator<decltype(std::declval<V>() + std::declval<D>())>::Type;
  using Type = Tangent<Part, Part>;
};

template <class X>
class TangentAny;

template <class X>
struct Marked<Tangent<X, X>> {
  using Plain = detail::Plain<X>;
  template <class Other>
  using Like = std::conditional_t<std::is_same_v<Other, Tensor>, TangentAny<Tracked<Tensor, X>>,
                                  Tangent<Tracked<Other, X>, Tracked<Other, X>>>;
};

// What an operand's slope adds to that of a function with `partial` in it. A slope of 0 hides an
// infinite partial.
template <class D, class Partial>
ONEOP_FN auto along(const D& slope, const Partial& partial) {
  return slope * where(slope == 0 && !is_finite(+partial), 0, partial);
}

// The chain rule: `result`, which has `partial` in `operand`, and so on for each further pair.
template <class V, class X, class Partial, class... Rest>
ONEOP_FN auto carried(const V& result, [[maybe_unused]] const X& operand,
                      [[maybe_unused]] const Partial& partial, const Rest&... rest) {
  if constexpr (!has_tangent<X>) {
    return carried(result, rest...);
  } else if constexpr ((has_tangent<Rest> || ...)) {
    return tangent(result, along(operand.slope, partial) + carried(result, rest...).slope);
  } else {
    return tangent(result, along(operand.slope, partial));
  }
}

template <class... Xs>
using IfTangent = std::enable_if_t<(has_tangent<Xs> || ...), std::void_t<ValueOf<Xs>...>>**;

// min or max, given where `b` beats `a`. A value that sits on a constant bound is a constant too.
template <class V, class Left, class Right, class Truth>
ONEOP_FN auto winning(const V& result, const Left& a, const Right& b, const Truth& beaten) {
  const auto own = where(has_tangent<Right> || a != b, slope_of(a), 0);
  return tangent(result, where(beaten, slope_of(b), own));
}

// The steps run twice, so the second time they write nothing.
template <class Loop, class Fn>
ONEOP_FN auto sum_with_slope(const Loop& loop, const Fn& fn) {
  const auto total = reduce_steps(loop, [&](const auto& j) { return +fn(j).value; }, Sum{});
  return tangent(total, without_writes(loop.caller(), [&] {
                   return reduce_steps(loop, [&](const auto& j) { return +fn(j).slope; }, Sum{});
                 }));
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take operators and names
#define ONEOP_OF_TWO(name)                                                     \
  template <class Left, class Right, detail::IfTangent<Left, Right> = nullptr> \
  ONEOP_FN auto name(const Left& a, const Right& b)
#define ONEOP_OF_ONE(name)                           \
  template <class X, detail::IfTangent<X> = nullptr> \
  ONEOP_FN auto name(const X& operand)

ONEOP_OF_ONE(operator+) { return detail::tangent(operand.value, operand.slope); }
ONEOP_OF_ONE(operator-) { return detail::tangent(-operand.value, -operand.slope); }

ONEOP_OF_TWO(operator+) {
  using detail::primal, detail::slope_of;
  return detail::tangent(primal(a) + primal(b), slope_of(a) + slope_of(b));
}
ONEOP_OF_TWO(operator-) {
  using detail::primal, detail::slope_of;
  return detail::tangent(primal(a) - primal(b), slope_of(a) - slope_of(b));
}
ONEOP_OF_TWO(operator*) {
  using detail::primal;
  return detail::carried(primal(a) * primal(b), a, primal(b), b, primal(a));
}
ONEOP_OF_TWO(operator/) {
  using detail::primal;
  const auto quotient = primal(a) / primal(b);
  const auto reciprocal = detail::NumberOf<detail::ValueOf<decltype(quotient)>>(1) / primal(b);
  return detail::carried(quotient, a, reciprocal, b, -quotient * reciprocal);
}

#define ONEOP_COMPARE(op) \
  ONEOP_OF_TWO(operator op) { return detail::value_of(a) op detail::value_of(b); }
ONEOP_COMPARE(==)
ONEOP_COMPARE(!=)
ONEOP_COMPARE(<)
ONEOP_COMPARE(<=)
ONEOP_COMPARE(>)
ONEOP_COMPARE(>=)
#undef ONEOP_COMPARE

#define ONEOP_FUNCTION(name, slope)                                  \
  ONEOP_OF_ONE(name) {                                               \
    using N [[maybe_unused]] = detail::NumberOf<detail::ValueOf<X>>; \
    const auto x = +operand.value;                                   \
    const auto y = name(x);                                          \
    return detail::carried(y, operand, slope);                       \
  }
ONEOP_SLOPES(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION

#define ONEOP_FUNCTION(name) \
  ONEOP_OF_ONE(name) { return name(detail::value_of(operand)); }
ONEOP_STEP_FUNCTIONS(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION
// NOLINTEND(bugprone-macro-parentheses)

ONEOP_OF_TWO(min) {
  return detail::winning(min(detail::primal(a), detail::primal(b)), a, b, b < a);
}
ONEOP_OF_TWO(max) {
  return detail::winning(max(detail::primal(a), detail::primal(b)), a, b, a < b);
}

ONEOP_OF_TWO(pow) {
  const auto result = pow(detail::primal(a), detail::primal(b));
  using N = detail::NumberOf<detail::ValueOf<decltype(result)>>;
  const auto base = cast<N>(detail::primal(a));
  const auto power = cast<N>(detail::primal(b));
  return detail::carried(result, a, detail::pow_by_base(base, power), b,
                         detail::pow_by_power(base, power, result));
}

ONEOP_OF_TWO(atan2) {
  const auto rise = +detail::primal(a);
  const auto run = +detail::primal(b);
  const auto scale = detail::atan2_scale(rise, run);
  return detail::carried(atan2(rise, run), a, run * scale, b, -rise * scale);
}
#undef ONEOP_OF_TWO
#undef ONEOP_OF_ONE

template <class Left, class Right, class C, detail::IfTangent<Left, Right, C> = nullptr>
ONEOP_FN auto fma(const Left& a, const Right& b, const C& c) {
  using detail::primal;
  return detail::carried(fma(primal(a), primal(b), primal(c)), a, primal(b), b, primal(a), c, 1);
}

template <class Condition, class Left, class Right, detail::IfTangent<Left, Right> = nullptr>
ONEOP_FN auto where(const Condition& condition, const Left& a, const Right& b) {
  using detail::primal, detail::slope_of;
  const auto holds = !!detail::value_of(condition);
  return detail::tangent(where(holds, primal(a), primal(b)),
                         where(holds, slope_of(a), slope_of(b)));
}

template <class T, class X, detail::IfTangent<X> = nullptr>
ONEOP_FN auto cast(const X& x) {
  if constexpr (std::is_integral_v<T>) {
    return cast<T>(x.value);
  } else {
    return detail::tangent(cast<T>(x.value), cast<T>(x.slope));
  }
}

}  // namespace oneop

template <class X>
struct std::numeric_limits<oneop::detail::Tangent<X, X>> : std::numeric_limits<X> {};
