// Arithmetic on values that differ between lanes, so that a kernel's code looks scalar.
//
// They follow C++'s rules for numbers, with these differences. Both sides of && and || are
// evaluated, as are both choices of where(). An integer divided by zero gives 0, since a lane that
// where() will discard may well do that.
#pragma once

#include <oneop/detail/pack.h>

// Operands are converted to one type, which is a copy if they have it already.
// NOLINTBEGIN(performance-unnecessary-copy-initialization)
namespace oneop {

// A local variable with a T for each lane. Half types are held as float.
template <class T, class Lane>
using Varying = std::conditional_t<
    std::is_same_v<T, bool>, detail::Mask<int32_t, typename Lane::Target>,
    Tracked<detail::Pack<detail::Arithmetic<detail::Plain<T>>, typename Lane::Target>, T>>;

namespace detail {

// A value without its derivatives, and with a half type widened.
template <class X, class = NumberOf<X>>
ONEOP_FN auto value_of(const X& x) {
  if constexpr (varies<X>) {
    return x;
  } else {
    return +x;
  }
}

// The Pack in which these operands meet. It is ill-formed unless one of them varies.
template <class... Xs>
using PackOf = Pack<std::common_type_t<NumberOf<Xs>...>, TargetOf<Xs...>>;

// Calls fn(result, a, b) for each register.
template <class Left, class Right, class Fn>
ONEOP_FN auto by_register(const Left& left, const Right& right, const Fn& fn) {
  using Result = PackOf<Left, Right>;
  const Result a(left), b(right);
  return Result::make(min(a.live, b.live),
                      [&](auto& part, int k) { fn(part, a.parts[k], b.parts[k]); });
}

// Calls fn(numbers...) for each lane, with the operands converted to Number.
template <class Number, class Fn, class... Xs>
ONEOP_FN auto by_lane(const Fn& fn, const Xs&... operands) {
  using Target = TargetOf<Xs...>;
  return in_each_lane<Number, Target>(live_in<Target>(operands...), fn,
                                      Pack<Number, Target>(operands).lanes()...);
}

template <Relation kRelation, class Left, class Right>
ONEOP_FN auto compared(const Left& left, const Right& right) {
  using Operand = PackOf<Left, Right>;
  using Target = typename Operand::Target;
  using Bits = BitsOf<typename Operand::Number>;
  const Operand a(left), b(right);
  const int live = min(a.live, b.live);
  const auto set = Pack<Bits, Target>::make(live, [&](auto& part, int k) {
    Target::template compare<kRelation>(part, a.parts[k], b.parts[k]);
  });
  return Mask<Bits, Target>(set, live);
}

// Whether each lane is other than zero.
template <class Target, class X>
ONEOP_FN auto truth(const X& value) {
  if constexpr (is_mask<X>) {
    return value;
  } else if constexpr (varies<X>) {
    return compared<Relation::unequal>(value, 0);
  } else {
    return Mask<int32_t, Target>(value != 0);
  }
}

template <class X>
constexpr bool is_truth = is_mask<X> || std::is_same_v<X, bool>;

// Joins two truths, in the width of one that varies.
template <class Left, class Right, class Fn>
ONEOP_FN auto joined(const Left& left, const Right& right, const Fn& fn) {
  using Target = TargetOf<Left, Right>;
  using Result =
      decltype(truth<Target>(std::declval<std::conditional_t<varies<Left>, Left, Right>>()));
  const Result a(truth<Target>(left)), b(truth<Target>(right));
  return Result(by_register(a.set, b.set, fn), min(a.live, b.live));
}

// The mask of a set of lanes.
template <class Target>
ONEOP_FN Mask<int32_t, Target> mask_of(uint32_t lanes) {
  using Bits = Pack<uint32_t, Target>;
  LaneArray<uint32_t, Target::kLanes> own;
  ONEOP_UNROLL
  for (int lane = 0; lane < Target::kLanes; ++lane) own.at[lane] = 1U << lane;
  const auto both = [](auto& result, const auto& a, const auto& b) { result = a & b; };
  return truth<Target>(by_register(Bits::from(own.at, Target::kLanes), lanes, both));
}

template <class Integer>
ONEOP_FN Integer quotient(Integer a, Integer b) {
  using Unsigned = std::make_unsigned_t<Integer>;
  if (std::is_signed_v<Integer> && b == Integer(-1)) return Integer(0 - Unsigned(a));
  return b == 0 ? 0 : a / b;
}

}  // namespace detail

// The template parameters of a function of two operands, of which at least one varies.
#define ONEOP_EITHER_VARIES \
  template <class Left, class Right, class Result = detail::PackOf<Left, Right>, int = 0>

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take operators
#define ONEOP_BY_REGISTER(op) \
  detail::by_register(a, b, [](auto& result, const auto& x, const auto& y) { result = x op y; })

ONEOP_EITHER_VARIES ONEOP_FN auto operator+(const Left& a, const Right& b) {
  using Target = typename Result::Target;
  if constexpr (detail::is_affine<Left> && detail::is_affine<Right>) {
    constexpr bool kUnit =
        (std::is_same_v<Left, detail::LaneOf<Target>> && !detail::varies<Right>) ||
        (std::is_same_v<Right, detail::LaneOf<Target>> && !detail::varies<Left>);
    return detail::Ramp<Target, kUnit>(detail::first_of(a) + detail::first_of(b),
                                       detail::step_of(a) + detail::step_of(b),
                                       detail::live_in<Target>(a, b));
  } else {
    return ONEOP_BY_REGISTER(+);
  }
}

ONEOP_EITHER_VARIES ONEOP_FN auto operator-(const Left& a, const Right& b) {
  using Target = typename Result::Target;
  if constexpr (detail::is_affine<Left> && detail::is_affine<Right>) {
    constexpr bool kUnit = std::is_same_v<Left, detail::LaneOf<Target>> && !detail::varies<Right>;
    return detail::Ramp<Target, kUnit>(detail::first_of(a) - detail::first_of(b),
                                       detail::step_of(a) - detail::step_of(b),
                                       detail::live_in<Target>(a, b));
  } else {
    return ONEOP_BY_REGISTER(-);
  }
}

ONEOP_EITHER_VARIES ONEOP_FN auto operator*(const Left& a, const Right& b) {
  using Target = typename Result::Target;
  if constexpr (detail::is_affine<Left> && detail::is_affine<Right> &&
                detail::varies<Left> != detail::varies<Right>) {
    const int64_t x = detail::first_of(a), y = detail::first_of(b);
    return detail::Ramp<Target, false>(x * y, detail::step_of(a) * y + x * detail::step_of(b),
                                       detail::live_in<Target>(a, b));
  } else {
    return ONEOP_BY_REGISTER(*);
  }
}

ONEOP_EITHER_VARIES ONEOP_FN Result operator/(const Left& a, const Right& b) {
  using Number = typename Result::Number;
  if constexpr (std::is_integral_v<Number>) {
    return detail::by_lane<Number>([](Number x, Number y) { return detail::quotient(x, y); }, a, b);
  } else {
    return ONEOP_BY_REGISTER(/);
  }
}

ONEOP_EITHER_VARIES ONEOP_FN Result operator%(const Left& a, const Right& b) {
  using Number = typename Result::Number;
  const auto rest = [](Number x, Number y) {
    return y == 0 || (std::is_signed_v<Number> && y == Number(-1)) ? 0 : x % y;
  };
  return detail::by_lane<Number>(rest, a, b);
}

#define ONEOP_BITWISE(op)                                                                         \
  ONEOP_EITHER_VARIES ONEOP_FN auto operator op(const Left& a, const Right& b) {                  \
    if constexpr (detail::is_truth<Left> && detail::is_truth<Right>) {                            \
      return detail::joined(a, b,                                                                 \
                            [](auto& result, const auto& x, const auto& y) { result = x op y; }); \
    } else {                                                                                      \
      return ONEOP_BY_REGISTER(op);                                                               \
    }                                                                                             \
  }
ONEOP_BITWISE(&)
ONEOP_BITWISE(|)
ONEOP_BITWISE(^)
#undef ONEOP_BITWISE

// A shift has the type of its left operand.
#define ONEOP_SHIFT(op)                                                                    \
  ONEOP_EITHER_VARIES ONEOP_FN auto operator op(const Left& left, const Right& right) {    \
    const detail::Pack<detail::NumberOf<Left>, typename Result::Target> a(left), b(right); \
    return ONEOP_BY_REGISTER(op);                                                          \
  }
ONEOP_SHIFT(<<)
ONEOP_SHIFT(>>)
#undef ONEOP_SHIFT
#undef ONEOP_BY_REGISTER

// A Left that is no lvalue is an output's element, which place.h deals with.
#define ONEOP_COMPOUND(op)                                                                 \
  template <class Left, class Right, class = detail::PackOf<Left, Right>,                  \
            std::enable_if_t<!is_narrow_float<Left>, int> = 0>                             \
  ONEOP_FN Left& operator op## = (Left & a, const Right& b) {                              \
    static_assert(                                                                         \
        detail::varies<Left>,                                                              \
        "oneop: one number cannot gather a value that differs between lanes. Declare "     \
        "it as oneop::Varying<T, Lane>, or add up the lanes with team.sum() or a SumOut"); \
    return a = a op b;                                                                     \
  }
ONEOP_COMPOUND(+)
ONEOP_COMPOUND(-)
ONEOP_COMPOUND(*)
ONEOP_COMPOUND(/)
ONEOP_COMPOUND(%)
ONEOP_COMPOUND(&)
ONEOP_COMPOUND(|)
ONEOP_COMPOUND(^)
ONEOP_COMPOUND(<<)
ONEOP_COMPOUND(>>)
#undef ONEOP_COMPOUND

#define ONEOP_COMPARE(op, relation, first, second)                               \
  ONEOP_EITHER_VARIES ONEOP_FN auto operator op(const Left& a, const Right& b) { \
    return detail::compared<detail::Relation::relation>(first, second);          \
  }
ONEOP_COMPARE(<, less, a, b)
ONEOP_COMPARE(>, less, b, a)
ONEOP_COMPARE(<=, at_most, a, b)
ONEOP_COMPARE(>=, at_most, b, a)
ONEOP_COMPARE(==, equal, a, b)
ONEOP_COMPARE(!=, unequal, a, b)
#undef ONEOP_COMPARE
// NOLINTEND(bugprone-macro-parentheses)

ONEOP_EITHER_VARIES ONEOP_FN auto operator&&(const Left& a, const Right& b) {
  using Target = typename Result::Target;
  return detail::truth<Target>(a) & detail::truth<Target>(b);
}
ONEOP_EITHER_VARIES ONEOP_FN auto operator||(const Left& a, const Right& b) {
  using Target = typename Result::Target;
  return detail::truth<Target>(a) | detail::truth<Target>(b);
}

template <class X, class = detail::TargetOf<X>>
ONEOP_FN auto operator!(const X& x) {
  return detail::truth<typename X::Target>(x) ^ true;
}
template <class X, class Result = detail::PackOf<X>>
ONEOP_FN Result operator+(const X& x) {
  return Result(x);
}
template <class X, class Result = detail::PackOf<X>>
ONEOP_FN Result operator~(const X& x) {
  return x ^ ~typename Result::Number(0);
}
template <class X, class Result = detail::PackOf<X>>
ONEOP_FN auto operator-(const X& x) {
  return -typename Result::Number(0) - x;  // from -0, so that zeros change their sign too
}

// `a` where the condition holds, and `b` elsewhere. Any of the three may be a plain number.
template <
    class Condition, class Left, class Right,
    std::enable_if_t<!detail::has_derivatives<Left> && !detail::has_derivatives<Right>, int> = 0>
ONEOP_FN auto where(const Condition& condition, const Left& a, const Right& b) {
  if constexpr (detail::varies<Condition> || detail::varies<Left> || detail::varies<Right>) {
    using Target = detail::TargetOf<Condition, Left, Right>;
    using Number = std::common_type_t<detail::NumberOf<Left>, detail::NumberOf<Right>>;
    const detail::Mask<detail::BitsOf<Number>, Target> mask(detail::truth<Target>(condition));
    const detail::Pack<Number, Target> x(a), y(b);
    return decltype(x)::make(detail::live_in<Target>(mask, x, y), [&](auto& part, int k) {
      Target::select(part, mask.set.parts[k], x.parts[k], y.parts[k]);
    });
  } else {
    using Number = decltype(a + b);
    return condition ? Number(a) : Number(b);
  }
}

// A number or a varying value as a T. To an integer it rounds towards zero. A number that is beyond
// a signed T's range becomes one near that end of it, and NaN one near the negative end.
template <class T, class X, class From = detail::NumberOf<X>>
ONEOP_FN auto cast(const X& x) {
  using To = Compute<detail::Plain<T>>;
  static_assert(sizeof(To) >= 4, "oneop: cast to a type of 32 or 64 bits");
  const auto plainly = [](const auto& value) {
    if constexpr (detail::varies<X>) {
      return detail::Pack<To, typename X::Target>(value);
    } else {
      return detail::converted<To>(+value);
    }
  };
  if constexpr (std::is_same_v<To, int32_t> && std::is_same_v<From, int64_t> &&
                !detail::is_ramp<X>) {
    constexpr From kFar = detail::kFarOutside<To>;
    return plainly(where(x > INT32_MAX, kFar, where(x < INT32_MIN, -kFar, x)));
  } else {
    return plainly(x);
  }
}

namespace detail {
// The type of a variable that adds up terms of type X.
template <class X, class = void>
struct Accumulator {
  using Type = X;
};
}  // namespace detail

// The sum of fn(0) to fn(count - 1), added in that order. Each lane has its own.
template <class Fn>
ONEOP_FN auto sum(int64_t count, const Fn& fn) {
  typename detail::Accumulator<decltype(+fn(int64_t{}))>::Type total(0);
  for (int64_t k = 0; k < count; ++k) total += fn(k);
  return total;
}

// The functions of math.h.

ONEOP_EITHER_VARIES ONEOP_FN Result min(const Left& left, const Right& right) {
  const Result a(left), b(right);
  return where(b < a, b, a);
}
ONEOP_EITHER_VARIES ONEOP_FN Result max(const Left& left, const Right& right) {
  const Result a(left), b(right);
  return where(a < b, b, a);
}

template <class X, class Result = detail::PackOf<X>>
ONEOP_FN Result abs(const X& x) {
  using Number = typename Result::Number;
  return detail::by_lane<Number>([](Number lane) { return std::abs(lane); }, x);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_BY_LANE(name)                                                                    \
  template <class... Xs, class Number = detail::Real<typename detail::PackOf<Xs...>::Number>>  \
  ONEOP_FN auto name(const Xs&... operands) {                                                  \
    return detail::by_lane<Number>([](auto... lanes) { return name(lanes...); }, operands...); \
  }
ONEOP_UNARY_FUNCTIONS(ONEOP_BY_LANE)
ONEOP_BY_LANE(pow)
ONEOP_BY_LANE(atan2)
ONEOP_BY_LANE(fma)
ONEOP_BY_LANE(sqrt)
ONEOP_BY_LANE(rsqrt)
ONEOP_BY_LANE(floor)
ONEOP_BY_LANE(ceil)
ONEOP_BY_LANE(round)
#undef ONEOP_BY_LANE
// NOLINTEND(bugprone-macro-parentheses)
#undef ONEOP_EITHER_VARIES

}  // namespace oneop
// NOLINTEND(performance-unnecessary-copy-initialization)
