// What an output gives at coordinates that differ between lanes, in place of a reference.
#pragma once

#include <oneop/detail/access.h>

namespace oneop::detail {

// An output's elements. As an expression it assigns to them, and kept in a variable it is a copy of
// their values. The compiler drops the read if nothing uses it.
template <class Where>
class Place : public Where::Value {
  using Value = typename Where::Value;

 public:
  ONEOP_FN explicit Place(const Where& elements) : Value(elements.read_or_zero()), at_(elements) {}
  Place(const Place&) = default;

  // NOLINTBEGIN(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)
  template <class X>
  ONEOP_FN void operator=(const X& value) && {
    at_.keep_first(live_in<typename Value::Target>(value));
    if constexpr (std::is_same_v<typename Where::Stored, bool>) {
      at_.write(Value(truth<typename Value::Target>(value)));
    } else {
      at_.write(Value(value));
    }
  }
  ONEOP_FN void operator=(const Place& other) && { std::move(*this) = Value(other); }
  // It could be a reference, which should write, or a copy, which should not.
  template <class X>
  ONEOP_FN Place& operator=(const X& /*value*/) & {
    static_assert(sizeof(X) == 0,
                  "oneop: an output's elements cannot be changed through a variable. Assign to "
                  "y(...) itself, or copy them to a oneop::Varying<T, Lane>");
    return *this;
  }
  ONEOP_FN Place& operator=(const Place& other) & { return *this = Value(other); }
  // NOLINTEND(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_COMPOUND(op)                                                                       \
  template <class X>                                                                             \
  ONEOP_FN void operator op## = (const X& value) && {                                            \
    static_assert(decltype(at_.offsets)::kEven,                                                  \
                  "oneop: at an index from the data, several lanes may be at one element. Take " \
                  "the output as oneop::SumOut<T>");                                             \
    refuse_accumulating_in<typename Where::Stored>();                                            \
    std::move(*this) = static_cast<const Value&>(*this) op value;                                \
  }
  ONEOP_COMPOUND(+)
  ONEOP_COMPOUND(-)
  ONEOP_COMPOUND(*)
  ONEOP_COMPOUND(/)
#undef ONEOP_COMPOUND
  // NOLINTEND(bugprone-macro-parentheses)

 private:
  Where at_;
};

}  // namespace oneop::detail
