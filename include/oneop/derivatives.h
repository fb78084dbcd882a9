// What an author can say about a derived gradient. In the forward kernel these cost nothing.
#pragma once

#include <oneop/detail/reverse/variable.h>
#include <oneop/dual.h>

namespace oneop {

// The value alone, as a constant: no gradient goes back through it.
template <class X>
ONEOP_FN auto detach(const X& x) {
  return detail::value_of(x);
}

// `result`, with the derivative `slope` in `operand`, and so on for each further pair. It replaces
// whatever derivatives `result` had.
template <class Result>
ONEOP_FN auto with_slopes(const Result& result) {
  return detach(result);
}
template <class Result, class Operand, class Slope, class... Rest>
ONEOP_FN auto with_slopes(const Result& result, [[maybe_unused]] const Operand& operand,
                          [[maybe_unused]] const Slope& slope, const Rest&... rest) {
  const auto others = with_slopes(result, rest...);
  if constexpr (detail::has_tangent<Operand>) {
    return operand.with_slope(others, slope, result);
  } else if constexpr (detail::is_traced<Operand>) {
    return detail::chained(detach(result), operand, detach(slope), others, detail::One{});
  } else if constexpr (detail::is_dual<Operand>) {
    return Operand::joined(detach(result), operand.through(0, detach(slope)), Operand(others));
  } else {
    return others;
  }
}

}  // namespace oneop
