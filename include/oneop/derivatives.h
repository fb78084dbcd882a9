// What an author can say about a derived gradient. In the forward kernel these cost nothing.
#pragma once

#include <oneop/detail/forward/tangent.h>
#include <oneop/dual.h>

namespace oneop {

// The value alone, as a constant: no gradient goes back through it.
template <class X>
ONEOP_FN auto detach(const X& x) {
  if constexpr (detail::is_dual<X>) {
    return detach(x.value);
  } else {
    return detail::value_of(x);
  }
}

namespace detail {

// `result`, which also has the derivative `slope` in `operand`.
template <class Result, class Operand, class Slope>
ONEOP_FN auto also_through(const Result& result, [[maybe_unused]] const Operand& operand,
                           [[maybe_unused]] const Slope& slope) {
  if constexpr (has_tangent<Operand>) {
    return tangent(also_through(primal(result), operand.value, primal(slope)),
                   slope_of(result) + along(operand.slope, primal(slope)));
  } else if constexpr (is_traced<Operand>) {
    return chained(detach(result), operand, detach(slope), result, One{});
  } else if constexpr (is_dual<Operand>) {
    const Operand own(result), partial(slope);
    return Operand::joined(also_through(own.value, operand.value, partial.value),
                           operand.through(0, partial.value), own);
  } else {
    return result;
  }
}

}  // namespace detail

// `result`, with the derivative `slope` in `operand`, and so on for each further pair. It replaces
// whatever derivatives `result` had. Second derivatives are those of the slopes.
template <class Result>
ONEOP_FN auto with_slopes(const Result& result) {
  return detach(result);
}
template <class Result, class Operand, class Slope, class... Rest>
ONEOP_FN auto with_slopes(const Result& result, const Operand& operand, const Slope& slope,
                          const Rest&... rest) {
  return detail::also_through(with_slopes(result, rest...), operand, slope);
}

}  // namespace oneop
