// The values of a derived backward kernel that depend on its inputs, and their arithmetic.
#pragma once

#include <oneop/detail/reverse/sources.h>
#include <oneop/detail/slopes.h>

namespace oneop {

// The base of such values. It lets a call such as exp(x) find oneop's functions.
struct DependsOnInputs {
  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || is_narrow_float<T>, int> = 0>
  ONEOP_FN operator T() const {
    static_assert(sizeof(T) == 0,
                  "oneop: this value depends on an input, so a plain number would lose its "
                  "gradient. Keep it in an auto, choose with oneop::where in place of ?:, and "
                  "make an integer with oneop::cast<int>(x). oneop::detach(x) drops the gradient");
    return T();
  }
};

namespace detail {

// A V, which is a number or a Pack, with its Source. A Variable becomes one whenever it is read.
template <class V, class Source>
struct Traced : DependsOnInputs {
  using Value = V;

  V value;
  Source source;
  Frame* frame;                  // null if it turns out to be a constant
  ONEOP_IN_REGISTERS int level;  // the highest of the sums that it came from

  ONEOP_FN Traced(const V& result, const Source& origin, Frame* call, int highest = 0)
      : value(result), source(origin), frame(call), level(highest) {}
  ONEOP_FN Traced(const Traced& other)
      : Traced(other.value, other.source, other.frame, other.level) {}

  ONEOP_FN const Traced& traced() const { return *this; }
  ONEOP_FN bool moves() const { return !may_be_constant<Source> || frame != nullptr; }

  ONEOP_FN explicit operator int() const { return cast<int>(value); }
  ONEOP_FN explicit operator int64_t() const { return cast<int64_t>(value); }

  // NOLINTBEGIN(*-unconventional-assign-operator, bugprone-macro-parentheses)
#define ONEOP_REFUSE(op)                                                                  \
  template <class X>                                                                      \
  ONEOP_FN void operator op(const X& /*other*/) const {                                   \
    static_assert(                                                                        \
        sizeof(X) == 0,                                                                   \
        "oneop: an auto that depends on an input cannot change. Give the new value a "    \
        "name of its own. For a sum, declare it as oneop::Varying<T, Lane> or "           \
        "oneop::Compute<T>, and use +=. For a recurrence or a maximum, use oneop::scan"); \
  }
  ONEOP_REFUSE(=)
  ONEOP_REFUSE(+=)
  ONEOP_REFUSE(-=)
  ONEOP_REFUSE(*=)
  ONEOP_REFUSE(/=)
#undef ONEOP_REFUSE
  // NOLINTEND(*-unconventional-assign-operator, bugprone-macro-parentheses)
};

template <class X, std::enable_if_t<is_traced<X>, int> = 0>
ONEOP_FN const auto& value_of(const X& x) {
  return x.value;
}

template <class X>
using ValueOf = std::decay_t<decltype(value_of(std::declval<X>()))>;

// Ill-formed unless one of them is traced, and the rest are plain.
template <class... Xs>
using IfTraced = std::enable_if_t<(is_traced<Xs> || ...) && !(has_tangent<Xs> || ...),
                                  std::void_t<ValueOf<Xs>...>>*;

// Gives a value its gradient, if it can have one.
template <class X, class V>
ONEOP_FN void give([[maybe_unused]] Frame& frame, [[maybe_unused]] const X& x,
                   [[maybe_unused]] const Adjoint<V>& adjoint) {
  if constexpr (is_traced<X>) send<ValueOf<X>>(frame, x.traced().source, adjoint);
}

template <class X>
ONEOP_FN int level_of([[maybe_unused]] const X& x) {
  if constexpr (is_traced<X>) {
    return x.traced().level;
  } else {
    return 0;
  }
}

// The chain rule: `result`, whose slope is `slope` in `operand`, and so on for each further pair.
template <class V>
ONEOP_FN V chained(const V& result) {
  return result;
}
template <class V, class X, class Slope, class... Rest>
ONEOP_FN auto chained(const V& result, [[maybe_unused]] const X& operand,
                      [[maybe_unused]] const Slope& slope, const Rest&... rest) {
  if constexpr (!is_traced<X>) {
    return chained(result, rest...);
  } else {
    const auto& x = operand.traced();
    using Own = Through<ValueOf<X>, std::decay_t<decltype(x.source)>, Slope>;
    if constexpr (!(is_traced<Rest> || ...)) {
      return Traced<V, Own>(result, Own{{}, x.source, slope}, x.frame, x.level);
    } else {
      const auto others = chained(result, rest...);
      using All = Both<Own, decltype(others.source)>;
      const bool own = may_be_constant<decltype(others.source)> && x.moves();
      return Traced<V, All>(result, All{{}, Own{{}, x.source, slope}, others.source},
                            own ? x.frame : others.frame, max(x.level, others.level));
    }
  }
}

template <class Truth>
ONEOP_FN OneWhere<Truth> one_where(const Truth& holds) {
  return {holds};
}

// Whether a value depends on an input after all.
template <class X>
ONEOP_FN bool moves([[maybe_unused]] const X& x) {
  if constexpr (is_traced<X>) {
    return x.traced().moves();
  } else {
    return false;
  }
}

// min or max, given where `b` beats `a`. A value that sits on a constant bound is a constant too.
template <class Left, class Right, class Truth>
ONEOP_FN auto winner(const Left& a, const Right& b, const Truth& beaten) {
  const auto& x = value_of(a);
  const auto& y = value_of(b);
  return chained(where(beaten, y, x), a, one_where(!beaten && (moves(b) || x != y)), b,
                 one_where(beaten));
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take operators and names
#define ONEOP_OF_TWO(name)                                                    \
  template <class Left, class Right, detail::IfTraced<Left, Right> = nullptr> \
  ONEOP_FN auto name(const Left& a, const Right& b)
#define ONEOP_OF_ONE(name)                          \
  template <class X, detail::IfTraced<X> = nullptr> \
  ONEOP_FN auto name(const X& operand)

ONEOP_OF_TWO(operator+) {
  using detail::One, detail::value_of;
  return detail::chained(value_of(a) + value_of(b), a, One{}, b, One{});
}
ONEOP_OF_TWO(operator-) {
  using detail::value_of;
  return detail::chained(value_of(a) - value_of(b), a, detail::One{}, b, -1);
}
ONEOP_OF_TWO(operator*) {
  using detail::value_of;
  return detail::chained(value_of(a) * value_of(b), a, value_of(b), b, value_of(a));
}
ONEOP_OF_TWO(operator/) {
  const auto quotient = detail::value_of(a) / detail::value_of(b);
  const auto reciprocal =
      detail::NumberOf<std::decay_t<decltype(quotient)>>(1) / detail::value_of(b);
  return detail::chained(quotient, a, reciprocal, b,
                         -(detail::value_of(a) * reciprocal) * reciprocal);
}
ONEOP_OF_ONE(operator+) { return operand.traced(); }
ONEOP_OF_ONE(operator-) { return detail::chained(-operand.value, operand, -1); }

#define ONEOP_COMPARE(op) \
  ONEOP_OF_TWO(operator op) { return detail::value_of(a) op detail::value_of(b); }
ONEOP_COMPARE(==)
ONEOP_COMPARE(!=)
ONEOP_COMPARE(<)
ONEOP_COMPARE(<=)
ONEOP_COMPARE(>)
ONEOP_COMPARE(>=)
#undef ONEOP_COMPARE

#define ONEOP_FUNCTION(name, slope)                                 \
  ONEOP_OF_ONE(name) {                                              \
    using N [[maybe_unused]] = detail::NumberOf<typename X::Value>; \
    const typename X::Value& x = operand.value;                     \
    const typename X::Value y = name(x);                            \
    return detail::chained(y, operand, slope);                      \
  }
ONEOP_SLOPES(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION

#define ONEOP_FUNCTION(name) \
  ONEOP_OF_ONE(name) { return name(operand.value); }
ONEOP_STEP_FUNCTIONS(ONEOP_FUNCTION)
#undef ONEOP_FUNCTION
// NOLINTEND(bugprone-macro-parentheses)

ONEOP_OF_TWO(min) { return detail::winner(a, b, b < a); }
ONEOP_OF_TWO(max) { return detail::winner(a, b, a < b); }

ONEOP_OF_TWO(pow) {
  const auto result = pow(detail::value_of(a), detail::value_of(b));
  using N = detail::NumberOf<std::decay_t<decltype(result)>>;
  const auto base = cast<N>(detail::value_of(a));
  const auto power = cast<N>(detail::value_of(b));
  return detail::chained(result, a, detail::pow_by_base(base, power), b,
                         detail::pow_by_power(base, power, result));
}

ONEOP_OF_TWO(atan2) {
  const auto& rise = detail::value_of(a);
  const auto& run = detail::value_of(b);
  const auto scale = detail::atan2_scale(rise, run);
  return detail::chained(atan2(rise, run), a, run * scale, b, -rise * scale);
}
#undef ONEOP_OF_TWO
#undef ONEOP_OF_ONE

template <class Left, class Right, class C, detail::IfTraced<Left, Right, C> = nullptr>
ONEOP_FN auto fma(const Left& a, const Right& b, const C& c) {
  using detail::value_of;
  return detail::chained(fma(value_of(a), value_of(b), value_of(c)), a, value_of(b), b, value_of(a),
                         c, detail::One{});
}

template <class Condition, class Left, class Right, detail::IfTraced<Left, Right> = nullptr>
ONEOP_FN auto where(const Condition& condition, const Left& a, const Right& b) {
  const auto fails = !detail::value_of(condition);
  return detail::chained(where(fails, detail::value_of(b), detail::value_of(a)), a,
                         detail::one_where(!fails), b, detail::one_where(fails));
}

// To an integer, it gives one with no gradient.
template <class T, class X, detail::IfTraced<X> = nullptr>
ONEOP_FN auto cast(const X& x) {
  if constexpr (std::is_integral_v<T>) {
    return cast<T>(x.value);
  } else {
    return detail::chained(cast<T>(x.value), x, detail::One{});
  }
}

}  // namespace oneop
